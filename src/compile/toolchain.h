/* The NVRTC libraries installed on this machine, and choosing one for a target. */
#ifndef SMF_COMPILE_TOOLCHAIN_H
#define SMF_COMPILE_TOOLCHAIN_H

#include "base/arena.h"
#include "compile/nvrtc.h"
#include "internal/builder.h"

typedef struct smf_toolchain {
    smf_arena arena;
    const char *named; /* the file or folder that the user gave, or NULL */
    smf_strings paths; /* in the order of preference */
    size_t tried;      /* libraries are large, so they are loaded only until one serves */
    smf_nvrtc *loaded;
    size_t loaded_count;
    smf_error first_failure; /* of a library that did not load */
} smf_toolchain;

typedef struct smf_nvrtc_need {
    smf_compute_capability target;
    int min_version;
    const char *min_version_for; /* "sm_120", or "fp8 on sm_89" */
    int min_driver;              /* the oldest that must load the result, or 0 */
    int asked_driver;            /* what the profile said, which may be older than the card */
    bool is_family_specific;
} smf_nvrtc_need;

/* Lists the libraries at path, else at $SMFORGE_NVRTC, else in the usual folders. Release the toolchain
 * whether or not this succeeds. */
smf_status smf_toolchain_find(const char *path, smf_toolchain *toolchain, smf_error *error);
void smf_toolchain_release(smf_toolchain *toolchain);

/* What any code for this target needs. Fails if it is no known target. */
smf_status smf_nvrtc_need_of(smf_compute_capability target, int min_driver, smf_nvrtc_need *need,
                             smf_error *error);
/* The library lives as long as the toolchain. */
smf_status smf_toolchain_choose(smf_toolchain *toolchain, const smf_nvrtc_need *need, smf_nvrtc **nvrtc,
                                smf_error *error);

/* As smf_find_installed, but below one toolkit, environment or folder of packages. */
void smf_find_installed_below(const char *folder, const char *file, smf_arena *arena, smf_strings *paths);

#endif
