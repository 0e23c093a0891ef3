#include "engine/cure.h"

#include "base/arithmetic.h"
#include "internal/engines.h"
#include "target/cards/card.h"
#include "target/cuda_version.h"

enum {
    FIRST_NVRTC_WITH_FP8 = 12040,
    DRIVER_WITHOUT_TOOLKIT = 12070, /* no NVRTC 12.7 was released */
};

int smf_oldest_driver_for(smf_compute_capability cc) {
    return (int)smf_max(smf_architecture_serving(cc)->min_driver, SMF_OLDEST_DRIVER);
}

int smf_target_oldest_nvrtc(const smf_target_plan *target) {
    const smf_architecture *architecture = smf_architecture_serving(target->cc);
    int oldest = architecture ? architecture->min_nvrtc : 0;
    for (size_t i = 0; i < target->op_count; i++)
        if (target->ops[i].desc.input_dtype == SMF_DTYPE_FP8_E4M3)
            return (int)smf_max(oldest, FIRST_NVRTC_WITH_FP8);
    return oldest;
}

static int major_of(int version) {
    return version / 1000 * 1000;
}

/* The NVRTC that a rebuild is likely to find. */
static int nvrtc_of(const smf_plan *plan) {
    int newest = plan->target_count ? 0 : major_of(smf_newest_driver());
    for (size_t i = 0; i < plan->target_count; i++)
        newest = (int)smf_max(newest, plan->targets[i].nvrtc_version);
    return newest;
}

static void append_driver_update(smf_text *text, int version) {
    smf_text_append(text, "update the driver to CUDA %s", smf_cuda_version_text(version).text);
    if (smf_driver_release(version))
        smf_text_append(text, " (release %d)", smf_driver_release(version));
    smf_text_append(text, " or later");
}

/* The newest NVRTC whose PTX the driver compiles. */
static smf_version_text nvrtc_for(int driver) {
    return smf_cuda_version_text(driver == DRIVER_WITHOUT_TOOLKIT ? driver - 10 : driver);
}

/* A rebuild that gives the card its serving target, with all that its driver needs besides. */
static void append_rebuild(smf_text *text, const smf_plan *plan, const smf_refusal *refusal, int driver) {
    smf_compute_capability cc = smf_device_cc(refusal->device);
    const smf_architecture *serving = smf_architecture_serving(cc);
    const smf_target_plan *own = smf_engine_target(refusal->engine, serving->cc);
    bool needs_ptx = !smf_cubin_carries_over(serving->cc, cc);
    const char *joint = " with";
    if (!own && needs_ptx && (serving->features & SMF_FEATURE_TCGEN05)) /* its own plan would not run there */
        smf_text_append(text, "add this card, saved by `smforge probe --json`, to targets and ");
    else if (!own)
        smf_text_append(text, "add %s to targets and ", serving->name);
    smf_text_append(text, "rebuild");
    if (needs_ptx && plan->target_count > 0 && !(own ? own : plan->targets)->keep_ptx) {
        smf_text_append(text, " with ptx: true");
        joint = " and";
    }
    if (driver && needs_ptx && driver < nvrtc_of(plan))
        smf_text_append(text, "%s NVRTC %s", joint, nvrtc_for(driver).text);
    else if (driver && driver < major_of(nvrtc_of(plan)))
        smf_text_append(text, "%s min_driver: %s", joint, smf_cuda_version_text(driver).text);
    else if (serving->min_nvrtc > nvrtc_of(plan))
        smf_text_append(text, "%s NVRTC %s or later", joint, smf_cuda_version_text(serving->min_nvrtc).text);
}

/* min_driver cannot promise PTX: it falls back on any NVRTC of the driver's major version. */
static void append_older_code(smf_text *text, const smf_plan *plan, const smf_refusal *refusal) {
    smf_compute_capability cc = smf_device_cc(refusal->device), serving = smf_architecture_serving(cc)->cc;
    if (refusal->has_cubins) {
        smf_text_append(text, ", or rebuild with min_driver: %s",
                        smf_cuda_version_text(refusal->driver).text);
        return;
    }
    if (!smf_engine_target(refusal->engine, serving) && smf_cubin_carries_over(serving, cc)) {
        smf_text_append(text, ", or ");
        append_rebuild(text, plan, refusal, refusal->driver);
    }
    bool compiles_all = true;
    for (size_t i = 0; i < plan->target_count; i++)
        compiles_all &= smf_target_oldest_nvrtc(&plan->targets[i]) <= refusal->driver;
    if (compiles_all)
        smf_text_append(text, ", or build with NVRTC %s", nvrtc_for(refusal->driver).text);
}

static void append_compat_package(smf_text *text, const smf_refusal *refusal) {
    smf_card card;
    int package = smf_compat_package(refusal->driver, refusal->driver_needed);
    if (package && smf_card_of_device(refusal->device, &card) &&
        (card.product->traits & SMF_PRODUCT_DATA_CENTRE))
        smf_text_append(
            text,
            ", or on Linux install cuda-compat-%d-%d and put its folder in LD_LIBRARY_PATH, which "
            "gives a data-centre card CUDA %s on this driver",
            package / 1000, package % 1000 / 10, smf_cuda_version_text(package).text);
}

void smf_append_cure(smf_text *text, const smf_plan *plan, const smf_refusal *refusal) {
    smf_compute_capability cc = smf_device_cc(refusal->device), serving = smf_architecture_serving(cc)->cc;
    const smf_target_plan *own = smf_engine_target(refusal->engine, serving);
    int driver = refusal->driver;
    bool is_usable = !driver || driver >= smf_oldest_driver_for(cc);
    if (refusal->driver_needed) {
        append_driver_update(text, refusal->driver_needed);
        if (is_usable) {
            append_older_code(text, plan, refusal);
            append_compat_package(text, refusal);
        }
        return;
    }
    if (!is_usable) {
        driver = (int)smf_max(smf_oldest_driver_for(cc), major_of(nvrtc_of(plan)));
        append_driver_update(text, driver);
        smf_text_append(text, ", then ");
    }
    bool binds_other = refusal->options->target != SMF_CC_NONE && refusal->options->target != serving;
    if (own && binds_other)
        smf_text_append(text, "bind the target sm_%d instead", (int)serving);
    else if (own && refusal->is_forbidden)
        smf_text_append(text, "drop the bind options that forbid its code");
    else if (own && smf_target_is_family_specific(own) &&
             own->nvrtc_version < SMF_FIRST_NVRTC_WITH_FAMILIES && serving != cc &&
             smf_cubin_carries_over(serving, cc))
        smf_text_append(text, "rebuild with NVRTC %s or later",
                        smf_cuda_version_text(SMF_FIRST_NVRTC_WITH_FAMILIES).text);
    else if (!own || (!own->keep_ptx && !smf_cubin_carries_over(serving, cc)))
        append_rebuild(text, plan, refusal, driver);
    else
        smf_text_append(text,
                        "rebuild with this card, by name or saved by `smforge probe --json`, in targets");
    if (!own && binds_other)
        smf_text_append(text, ", and bind that target");
}
