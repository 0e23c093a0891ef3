/* Files that the build copies into a library. */
#ifndef SMF_BASE_EMBEDDED_H
#define SMF_BASE_EMBEDDED_H

#include <stddef.h>

/* A list of these ends with a NULL name. */
typedef struct smf_embedded_file {
    const char *name;
    const char *text; /* ends with a NUL */
    size_t size;
} smf_embedded_file;

/* In libsmforge-builder: everything under kernels/, named from there. */
extern const smf_embedded_file smf_kernel_files[];

#endif
