#include "target/nvrtc_fit.h"

#include "base/arithmetic.h"
#include "target/architecture.h"

smf_nvrtc_fit smf_nvrtc_fit_for(smf_compute_capability target, int min_driver, int nvrtc_version) {
    const smf_architecture *architecture = smf_architecture_find(target);
    if (architecture && nvrtc_version < architecture->min_nvrtc)
        return SMF_NVRTC_UNFIT;
    /* No such card runs on a driver that does not know it, so that one need not be served. */
    int64_t oldest = smf_max(min_driver, architecture ? architecture->min_driver : 0);
    if (min_driver == 0 || nvrtc_version <= oldest)
        return SMF_NVRTC_FITS;
    return nvrtc_version / 1000 == oldest / 1000 ? SMF_NVRTC_FITS_CUBINS : SMF_NVRTC_UNFIT;
}
