/* One NVRTC library, loaded at run time. */
#ifndef SMF_COMPILE_NVRTC_H
#define SMF_COMPILE_NVRTC_H

#include "base/embedded.h"

#include <smforge/builder.h>

#include <limits.h>

/* What smforge takes from nvrtc.h, so that building does not need it. A test compares the two. */
typedef struct _nvrtcProgram *smf_nvrtc_program;

/* X(name, value) */
#define SMF_NVRTC_RESULTS(X)                                                                                 \
    X(NVRTC_SUCCESS, 0)                                                                                      \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1)                                                                          \
    X(NVRTC_ERROR_INVALID_OPTION, 5)                                                                         \
    X(NVRTC_ERROR_COMPILATION, 6)                                                                            \
    X(NVRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7)

enum {
#define SMF_NVRTC_ENUMERATOR(name, value) SMF_##name = (value),
    SMF_NVRTC_RESULTS(SMF_NVRTC_ENUMERATOR)
#undef SMF_NVRTC_ENUMERATOR
};

/* X(name, parameters); each returns a result. */
#define SMF_NVRTC_ENTRY_POINTS(X)                                                                            \
    X(nvrtcVersion, (int *, int *))                                                                          \
    X(nvrtcCreateProgram,                                                                                    \
      (smf_nvrtc_program *, const char *, const char *, int, const char *const *, const char *const *))      \
    X(nvrtcDestroyProgram, (smf_nvrtc_program *))                                                            \
    X(nvrtcCompileProgram, (smf_nvrtc_program, int, const char *const *))                                    \
    X(nvrtcGetProgramLogSize, (smf_nvrtc_program, size_t *))                                                 \
    X(nvrtcGetProgramLog, (smf_nvrtc_program, char *))                                                       \
    X(nvrtcGetPTXSize, (smf_nvrtc_program, size_t *))                                                        \
    X(nvrtcGetPTX, (smf_nvrtc_program, char *))                                                              \
    X(nvrtcGetCUBINSize, (smf_nvrtc_program, size_t *))                                                      \
    X(nvrtcGetCUBIN, (smf_nvrtc_program, char *))

typedef struct smf_nvrtc {
    void *library;
    char path[PATH_MAX];
    int version;              /* 12080 is 12.8 */
    char build_id[65];        /* tells 13.0.48 from 13.0.88 */
    char numeric_locale[256]; /* the process's, to put back on closing */
    bool is_warm;             /* guarded by the lock of smf_nvrtc_warm_up */
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a name and a parameter list
#define SMF_NVRTC_FIELD(name, parameters) int(*name) parameters;
    SMF_NVRTC_ENTRY_POINTS(SMF_NVRTC_FIELD)
#undef SMF_NVRTC_FIELD
    const char *(*nvrtcGetErrorString)(int);
} smf_nvrtc;

/* Everything that decides a compilation's result, besides the NVRTC build. */
typedef struct smf_translation {
    const char *source;
    const char *file_name;
    const smf_embedded_file *headers; /* may be NULL */
    smf_compute_capability target;
    bool architecture_specific, family_specific; /* the first outranks the second */
    const char *const *options;
    size_t option_count;
    bool is_input; /* a user wrote it, so a fault in it is SMF_ERROR_INPUT */
} smf_translation;

smf_status smf_nvrtc_open(const char *path, smf_nvrtc *nvrtc, smf_error *error);
void smf_nvrtc_close(smf_nvrtc *nvrtc);
/* Call it before any compilation. It gets NVRTC's change of signal handlers over with, and undoes it. Any
 * thread may, but only a call on the user's own keeps that one from taking a signal meanwhile. */
smf_status smf_nvrtc_warm_up(smf_nvrtc *nvrtc, smf_error *error);
/* Many threads may call at once, and need the stack that smf_run_on_threads gives. Release the result whether
 * or not it succeeds. */
smf_status smf_nvrtc_compile(const smf_nvrtc *nvrtc, const smf_translation *translation, smf_compiled *result,
                             smf_error *error);

/* Runs work on as many threads as will start, up to wanted, and waits for them. Fails if none starts. */
smf_status smf_run_on_threads(int64_t wanted, void *(*work)(void *), void *argument, smf_error *error);

#endif
