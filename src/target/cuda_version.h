/* CUDA versions as the driver numbers them (12080 is 12.8), and the driver releases that bring them. */
#ifndef SMF_TARGET_CUDA_VERSION_H
#define SMF_TARGET_CUDA_VERSION_H

#include <smforge/status.h>

enum {
    SMF_OLDEST_DRIVER = 12000 /* the Driver API that smforge asks for */
};

typedef struct smf_version_text {
    char text[16];
} smf_version_text;

/* "12.8". The result lives to the end of the expression: printf("%s", smf_cuda_version_text(v).text). */
smf_version_text smf_cuda_version_text(int version);
/* Reads a CUDA version (12.8, 13) or a driver's number (570, R570, 535.183.01). */
smf_status smf_cuda_version_parse(const char *text, int *version, smf_error *error);
/* Whether the text is a driver's number that is newer than every known one. It is read as the newest. */
bool smf_driver_is_past_table(const char *text);
/* Whether a driver can have this CUDA version: a known one, or a later one up to the next major version. */
bool smf_cuda_version_is_plausible(int version);
/* The CUDA version of the newest known driver. */
int smf_newest_driver(void);
/* The version of a cuda-compat package that lifts the installed driver to the needed one or later, or 0. */
int smf_compat_package(int installed, int needed);
/* The first driver release with this CUDA version, such as 570 for 12080; 0 if it is not known. */
int smf_driver_release(int version);

#endif
