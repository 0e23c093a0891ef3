/* The card that each target is planned for. */
#include "config/settle.h"

#include "base/text.h"
#include "device/driver.h"
#include "device/probe.h"
#include "target/cuda_version.h"
#include "target/derive.h"
#include "target/spelling.h"

#include <string.h>

/* The cost model divides by these, and some devices report none. */
static void fill_rates(smf_device_properties *device, const smf_device_properties *known) {
#define FILL(field) device->field = device->field > 0 ? device->field : known->field
    FILL(clock_khz);
    FILL(l2_cache_bytes);
    FILL(memory_bandwidth_bytes_per_second);
#undef FILL
}

/* A probe's gaps are filled from the product of its name. False if there is none. */
static bool complete_by_name(smf_device_properties *device) {
    smf_card card;
    if (!smf_card_of_device(device, &card))
        return false;
    smf_device_properties product = smf_card_properties(&card);
    if (product.is_integrated) /* their drivers misreport the bus or its clock */
        device->memory_bandwidth_bytes_per_second = 0;
    fill_rates(device, &product);
    return true;
}

static void warn_about_choice(const smf_config *config, const smf_target *listed, smf_arena *arena,
                              smf_target_spec *target) {
    const char *name = smf_architecture_find(listed->cc)->name, *card = target->device.name;
    smf_compute_capability cc = smf_device_cc(&target->device);
    const smf_override *override = smf_overrides_find(&config->overrides_from_profile, listed->cc);
    if (override && override->device_name && strcmp(override->device_name, card) != 0)
        smf_strings_add(&target->warnings, arena,
                        "the override for %s applies to all of %s, and so to this plan for %s; if that is "
                        "meant, name it %s",
                        override->device_name, name, card, name);
    if (smf_architecture_renumbered((int)cc) != (int)cc)
        smf_strings_add(
            &target->warnings, arena,
            "%s is sm_%d, as it was called before CUDA 13, so only the PTX of %s serves it; update "
            "its driver to CUDA 13, and target sm_%d",
            card, (int)cc, name, smf_architecture_renumbered((int)cc));
    else if (cc != listed->cc)
        smf_strings_add(&target->warnings, arena,
                        "%s is sm_%d, which this release does not know; it is served by %s code", card,
                        (int)cc, name);
    if (listed->absent_suffix)
        smf_strings_add(&target->warnings, arena, "there is no %s%c, so %s is planned; drop the %c", name,
                        listed->absent_suffix, name, listed->absent_suffix);
}

smf_status smf_settle_device(const smf_config *config, const smf_target *listed, smf_arena *arena,
                             smf_target_spec *target, smf_error *error) {
    const smf_architecture *architecture = smf_architecture_find(listed->cc);
    smf_device_properties typical = {.struct_size = sizeof typical}, *device = &target->device;
    SMF_TRY(smf_device_describe(architecture->typical_device, &typical, error));
    target->names_device = listed->has_device;
    target->is_optional = listed->is_optional;
    *device = listed->has_device ? listed->device : typical;
    if (!complete_by_name(device))
        smf_strings_add(&target->notes, arena,
                        "no known card is named %s, so the tensor-core rate of an SM of %s is assumed",
                        device->name, architecture->typical_device);
    fill_rates(device, &typical);
    smf_gpu_lower_limits(device, &typical); /* a plan's kernels must fit the target as well as the card */
    if (listed->assumed[0])
        smf_strings_add(&target->notes, arena, "%s: %s", device->name, listed->assumed);
    if (listed->is_shared)
        smf_strings_add(&target->notes, arena,
                        "one plan serves all the %s cards that were named, and its tiles are chosen for %s",
                        architecture->name, device->name);
    if (target->min_driver == 0 && device->driver_version[0]) /* a saved probe's */
        SMF_TRY(smf_cuda_version_parse(device->driver_version, &target->min_driver, error));
    warn_about_choice(config, listed, arena, target);
    return SMF_OK;
}

smf_status smf_resolve_current(smf_driver *driver, smf_targets *targets, smf_error *error) {
    smf_device_properties device;
    smf_selection_request any = smf_selection_request_any();
    SMF_TRY(smf_probe_current(driver, &device, error));
    SMF_TRY(smf_selection_request_check(&any, &device, error));
    *targets = (smf_targets){0};
    return smf_targets_add_device(targets, &device, "", error);
}

/* Whatever kernels the plan takes, their cubins load there. */
static bool is_served(const smf_target_spec *target, const smf_device_properties *other) {
    smf_compute_capability cc = smf_device_cc(other);
    return cc == smf_device_cc(&target->device) ||
           (smf_cubin_carries_over(target->cc, cc) &&
            other->shared_memory_optin_bytes >= target->device.shared_memory_optin_bytes);
}

/* A GPU that does not answer, or that no target could serve, is no reason to change the targets. */
static void warn_about_other_gpus(smf_driver *driver, smf_arena *arena, smf_target_spec *target) {
    char buffer[256];
    smf_text others = smf_text_over(buffer, sizeof buffer);
    for (int ordinal = 0; ordinal < smf_device_count(driver); ordinal++) {
        smf_device_properties gpu = smf_device_properties_default();
        if (ordinal == target->device.ordinal ||
            smf_device_probe(driver, SMF_BACKEND_CUDA, ordinal, &gpu, NULL) != SMF_OK ||
            gpu.unavailable_reason[0] || is_served(target, &gpu))
            continue;
        const char *name = smf_architecture_serving(smf_device_cc(&gpu))->name;
        if (!smf_lists_word(buffer, name))
            smf_text_append_item(&others, ",", name);
    }
    if (others.length > 0)
        smf_strings_add(&target->warnings, arena,
                        "'current' is only GPU %d, and this machine's other GPUs need %s; to serve them too, "
                        "target sm_%d,%s instead, or else hide them with CUDA_VISIBLE_DEVICES",
                        target->device.ordinal, buffer, (int)target->cc, buffer);
}

smf_status smf_settle_current(smf_driver *driver, smf_arena *arena, smf_target_spec *target,
                              smf_error *error) {
    /* The engine must load on the driver that is there, whatever else the profile allows. */
    int installed = 0;
    SMF_TRY(smf_cuda_version_parse(target->device.driver_version, &installed, error));
    if (target->min_driver == 0 || target->min_driver > installed)
        target->min_driver = installed;
    SMF_TRY(smf_driver_acquire(driver, &driver, error));
    warn_about_other_gpus(driver, arena, target);
    smf_driver_close(driver);
    return SMF_OK;
}
