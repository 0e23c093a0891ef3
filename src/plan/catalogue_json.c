/* The JSON document of `smforge targets`. */
#include "base/error.h"
#include "config/catalogue.h"
#include "config/json_writer.h"
#include "device/requirements.h"
#include "plan/documents.h"
#include "target/architecture.h"
#include "target/cuda_version.h"

static void write_target(smf_json out, const smf_architecture *architecture) {
    smf_json_string(out, "target", architecture->name);
    smf_json_string(out, "family", architecture->family);
    smf_json_string(out, "typical_device", architecture->typical_device);
    smf_json_integer(out, "shared_memory_optin_bytes", architecture->shared_optin_per_block);
    smf_json_string(out, "min_nvrtc", smf_cuda_version_text(architecture->min_nvrtc).text);
    smf_json_string(out, "min_driver", smf_cuda_version_text(architecture->min_driver).text);
    smf_json names = smf_json_array(out, "features");
    for (unsigned bit = 1; bit <= architecture->features; bit <<= 1) {
        const char *name = smf_requirement_name((smf_feature)bit);
        if (name && architecture->features & bit)
            smf_json_string(names, NULL, name);
    }
}

static smf_status write_device(smf_json out, const char *name, smf_error *error) {
    smf_described described;
    SMF_TRY(smf_describe(name, (smf_card_hint){0}, &described, error));
    const smf_device_properties device = described.device;
    const smf_architecture *architecture = smf_architecture_find(smf_device_cc(&device));
    smf_json_string(out, "device", name);
    smf_json_string(out, "device_name", device.name);
    smf_json_string(out, "target", architecture ? architecture->name : "");
    smf_json_integer(out, "sm_count", device.sm_count);
    smf_json_bool(out, "has_tensor_cores", device.has_tensor_cores);
    smf_json_integer(out, "total_memory_bytes", (int64_t)device.total_memory_bytes);
    smf_json_integer(out, "memory_bandwidth_bytes_per_second",
                     (int64_t)device.memory_bandwidth_bytes_per_second);
    smf_json_integer(out, "tensor_flops_per_second", smf_device_tensor_flops(&device));
    smf_json_string(out, "assumed", described.assumed);
    return SMF_OK;
}

smf_status smf_catalogue_document(json_object **document, smf_error *error) {
    bool failed = false;
    smf_json root = smf_json_report(&failed);
    smf_json targets = smf_json_array(root, "targets"), devices = smf_json_array(root, "devices");
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        write_target(smf_json_object(targets, NULL), smf_architecture_find(smf_compute_capability_at(i)));
    smf_status status = SMF_OK;
    for (size_t i = 0; status == SMF_OK && smf_catalogue_name(i); i++)
        status = write_device(smf_json_object(devices, NULL), smf_catalogue_name(i), error);
    return smf_json_hand_over(root, status, document, error);
}

smf_status smf_catalogue_to_json(char **json, smf_error *error) {
    if (!json)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_catalogue_to_json needs a place for the text, not NULL");
    *json = NULL;
    json_object *document = NULL;
    SMF_TRY(smf_catalogue_document(&document, error));
    return smf_json_to_text(document, json, error);
}
