/* The CUDA toolkit's headers for users' kernels. As with nvcc, they are those that came with the compiler. */
#ifndef SMF_COMPILE_TOOLKIT_HEADERS_H
#define SMF_COMPILE_TOOLKIT_HEADERS_H

#include "compile/nvrtc.h"
#include "config/custom/sources.h"

/* What one build has read, so that kernels and targets share it. A zeroed one is empty. */
typedef struct smf_toolkit_headers {
    struct smf_completed_sources *items;
    size_t count;
} smf_toolkit_headers;

/* If the toolkit beside this NVRTC has a header that the sources miss, replaces them by ones read with its
 * folders. */
smf_status smf_toolkit_complete(smf_toolkit_headers *headers, const smf_nvrtc *nvrtc, smf_arena *arena,
                                const smf_sources **sources, smf_error *error);

#endif
