/* How well a version of NVRTC suits a target. A build takes the first installed one that suits it best. */
#ifndef SMF_TARGET_NVRTC_FIT_H
#define SMF_TARGET_NVRTC_FIT_H

#include <smforge/compute_capability.h>

/* From worst to best. */
typedef enum smf_nvrtc_fit {
    SMF_NVRTC_UNFIT,
    SMF_NVRTC_FITS_CUBINS, /* the oldest driver loads cubins of its own major version, but not newer PTX */
    SMF_NVRTC_FITS,
} smf_nvrtc_fit;

/* min_driver is the profile's, or 0. */
smf_nvrtc_fit smf_nvrtc_fit_for(smf_compute_capability target, int min_driver, int nvrtc_version);

#endif
