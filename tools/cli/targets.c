#include "base/text.h"
#include "cli/report.h"
#include "config/json_writer.h"
#include "target/architecture.h"
#include "target/cuda_version.h"

#include <stdio.h>

/* Those that decide which kernels a target gets. */
enum {
    NOTABLE_FEATURES = SMF_FEATURE_CP_ASYNC | SMF_FEATURE_BF16_MMA | SMF_FEATURE_FP8_MMA | SMF_FEATURE_TMA |
                       SMF_FEATURE_WGMMA
};

static void write_target(smf_json out, const smf_architecture *architecture) {
    smf_json_string(out, "target", architecture->name);
    smf_json_string(out, "family", architecture->family);
    smf_json_string(out, "typical_device", architecture->typical_device);
    smf_json_integer(out, "shared_memory_optin_bytes", architecture->shared_optin_per_block);
    smf_json_string(out, "min_nvrtc", smf_cuda_version_text(architecture->min_nvrtc).text);
    smf_json features = smf_json_array(out, "features");
    for (unsigned feature = 1; feature <= architecture->features; feature <<= 1)
        if (architecture->features & NOTABLE_FEATURES & feature)
            smf_json_string(features, NULL, smf_feature_name((smf_feature)feature));
}

static smf_status write_device(smf_json out, const char *name, smf_error *error) {
    smf_device_properties device = smf_device_properties_default();
    SMF_TRY(smf_device_describe(name, &device, error));
    const smf_architecture *architecture = smf_architecture_find(smf_device_cc(&device));
    smf_json_string(out, "device", name);
    smf_json_string(out, "name", device.name);
    smf_json_string(out, "target", architecture ? architecture->name : "");
    smf_json_integer(out, "sm_count", device.sm_count);
    smf_json_bool(out, "has_tensor_cores", device.has_tensor_cores);
    return SMF_OK;
}

static void print_text(json_object *report) {
    cli_table table = {0};
    cli_table_row(&table, "target\tfamily\tplanned for\tshared KiB\tNVRTC\tinstructions");
    CLI_EACH(target, cli_member(report, "targets")) {
        char buffer[256];
        smf_text features = smf_text_over(buffer, sizeof buffer);
        CLI_EACH(feature, cli_member(target, "features")) {
            smf_text_append_item(&features, ", ", json_object_get_string(feature));
        }
        cli_table_row(&table, "%s\t%s\t%s\t%lld\t%s+\t%s", cli_string(target, "target"),
                      cli_string(target, "family"), cli_string(target, "typical_device"),
                      cli_int(target, "shared_memory_optin_bytes") / 1024, cli_string(target, "min_nvrtc"),
                      buffer);
    }
    cli_table_print(&table, "");
    putchar('\n');
    cli_table_row(&table, "device\tname\ttarget\tSMs\ttensor cores");
    CLI_EACH(device, cli_member(report, "devices")) {
        const char *target = cli_string(device, "target");
        cli_table_row(&table, "%s\t%s\t%s\t%lld\t%s", cli_string(device, "device"),
                      cli_string(device, "name"), *target ? target : "none", cli_int(device, "sm_count"),
                      cli_bool(device, "has_tensor_cores") ? "yes" : "no");
    }
    cli_table_print(&table, "");
}

static smf_status run(const cli_call *call, smf_error *error) {
    bool failed = false;
    smf_json root = smf_json_root(&failed);
    smf_json targets = smf_json_array(root, "targets"), devices = smf_json_array(root, "devices");
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        write_target(smf_json_object(targets, NULL), smf_architecture_find(smf_compute_capability_at(i)));
    for (size_t i = 0; smf_catalogue_name(i); i++) {
        smf_status status = write_device(smf_json_object(devices, NULL), smf_catalogue_name(i), error);
        if (status != SMF_OK) {
            json_object_put(root.node);
            return status;
        }
    }
    return cli_print_report(call, smf_json_finish(root), print_text, error);
}

const cli_command cli_targets_command = {
    .name = "targets",
    .summary = "List the known targets and devices.",
    .details = "Either kind of name works in a profile's targets, in --target and in --sim.",
    .run = run,
};
