/* The architecture table: the one source of each compute capability's limits and instructions. */
#ifndef SMF_TARGET_ARCHITECTURE_H
#define SMF_TARGET_ARCHITECTURE_H

#include <smforge/device.h>

typedef enum smf_feature {
    SMF_FEATURE_CP_ASYNC = 1 << 0,
    SMF_FEATURE_MMA_K16 = 1 << 1, /* mma.m16n8k16 */
    SMF_FEATURE_BF16_MMA = 1 << 2,
    SMF_FEATURE_FP8_MMA = 1 << 3, /* mma.sync takes fp8, natively or not */
    SMF_FEATURE_CLUSTERS = 1 << 4,
    SMF_FEATURE_TMA = 1 << 5,
    SMF_FEATURE_WGMMA = 1 << 6,
    SMF_FEATURE_DEPENDENT_LAUNCH = 1 << 7,
    SMF_FEATURE_FP16 = 1 << 8,
    SMF_FEATURE_TENSOR_CORES = 1 << 9, /* some sm_75 cards lack them all the same; ask the device */
    SMF_FEATURE_RT_CORES = 1 << 10,    /* likewise */
    SMF_FEATURE_WARP_REDUCE = 1 << 11, /* redux.sync */
    SMF_FEATURE_TCGEN05 = 1 << 12,
    SMF_FEATURE_SCALED_MMA = 1 << 13, /* mma.sync with block scales */
} smf_feature;

enum {
    SMF_MAX_ARCHITECTURES = 16,            /* no fewer than the table has rows */
    SMF_FIRST_NVRTC_WITH_FAMILIES = 12090, /* targets such as sm_100f */
};

/* A tensor core adds group products at a time, each cut to fraction_bits below the largest. */
typedef struct smf_mma_rounding {
    int group, fraction_bits;
} smf_mma_rounding;

/* CUDA versions are numbers as the driver reports them: 12080 is 12.8. */
typedef struct smf_architecture {
    smf_compute_capability cc;
    const char *name;           /* "sm_86" */
    const char *family;         /* "Ampere" */
    const char *typical_device; /* in the catalogue */
    bool is_tegra;
    unsigned features; /* smf_feature bits */
    int max_threads_per_sm, max_blocks_per_sm, registers_per_sm;
    int shared_per_sm, shared_optin_per_block, shared_reserved_per_block;
    int min_nvrtc, min_driver;
    smf_mma_rounding rounding_16bit;
    smf_mma_rounding rounding_fp8; /* of the native instruction; zeros if there is none or it is unknown */
    int mma_flops_per_sm_clock;    /* dense 16-bit with fp32 sums, for a card of unknown name */
} smf_architecture;

/* NULL if no target serves it. */
const smf_architecture *smf_architecture_find(smf_compute_capability cc);
/* The architecture itself; for one that is newer than the table, the highest whose PTX it runs. NULL for one
 * that is older than every target. */
const smf_architecture *smf_architecture_serving(smf_compute_capability cc);
/* Today's number for a compute capability: CUDA 13 renamed Thor from 101 to 110. */
int smf_architecture_renumbered(int cc);
bool smf_is_tegra(smf_compute_capability cc);
/* Whether a cubin without architecture-specific instructions runs on another compute capability. Code for
 * a family, cubin or PTX, runs on just the same ones. */
bool smf_cubin_carries_over(smf_compute_capability from, smf_compute_capability to);
/* The smf_feature bits of any device, served or not. */
unsigned smf_device_features(const smf_device_properties *device);
/* Those of the architecture that a plan for this card may use. */
unsigned smf_planned_features(const smf_architecture *architecture, const smf_device_properties *device);
/* "cp.async", "wgmma" and so on. */
const char *smf_feature_name(smf_feature feature);

static inline smf_compute_capability smf_device_cc(const smf_device_properties *device) {
    return (smf_compute_capability)(10 * device->compute_capability_major + device->compute_capability_minor);
}

/* How well an NVRTC suits a target, from worst to best. A build takes the first best one that it finds. */
typedef enum smf_nvrtc_fit {
    SMF_NVRTC_UNFIT,
    SMF_NVRTC_FITS_OWN_DEVICE, /* code for a family runs only on the target's own compute capability */
    SMF_NVRTC_FITS_CUBINS, /* the oldest driver loads cubins of its own major version, but not newer PTX */
    SMF_NVRTC_FITS,
} smf_nvrtc_fit;

/* min_driver is the profile's, or 0. */
smf_nvrtc_fit smf_nvrtc_fit_for(smf_compute_capability target, int min_driver, bool is_family_specific,
                                int nvrtc_version);

#endif
