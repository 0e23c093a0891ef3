/* Reading a saved probe. Unknown keys and flags are skipped, since a later release may add some. */
#include "config/device_json.h"

#include "base/arithmetic.h"
#include "config/limits.h"
#include "target/cuda_version.h"
#include "target/derive.h"
#include "target/fields.h"

#include <string.h>

enum {
    MAX_SM_COUNT = 1 << 14,
};

static smf_status read_text_field(const smf_node *node, const smf_device_field *field, void *record,
                                  smf_error *error) {
    const char *text = "";
    SMF_TRY(smf_node_text(node, &text, error));
    if (field->type == SMF_DEVICE_FIELD_DEVICE_KIND) {
        for (int kind = SMF_DEVICE_UNKNOWN; kind <= SMF_DEVICE_CPU; kind++)
            if (smf_equal_ignoring_case(text, smf_device_kind_name((smf_device_kind)kind)))
                smf_device_field_set_number(field, record, kind);
    } else if (smf_format((char *)record + field->offset, field->size, "%s", text) >= field->size) {
        return SMF_FAIL_AT(error, node->at, "%s is longer than %zu bytes; shorten it", field->name,
                           field->size - 1);
    }
    return SMF_OK;
}

static smf_status read_field(const smf_node *node, const smf_device_field *field, void *record,
                             smf_error *error) {
    if (smf_device_field_text(field, record))
        return read_text_field(node, field, record, error);
    int64_t number = 0;
    bool flag = false;
    if (field->type == SMF_DEVICE_FIELD_BOOL)
        SMF_TRY(smf_node_bool(node, &flag, error));
    else
        SMF_TRY(smf_node_integer(
            node, 0, field->type == SMF_DEVICE_FIELD_UINT64 ? INT64_C(1) << 53 : INT32_MAX, &number, error));
    smf_device_field_set_number(field, record, number + flag);
    return SMF_OK;
}

static smf_status read_fields(const smf_node *object, const smf_device_field *fields, void *record,
                              smf_error *error) {
    SMF_TRY(smf_node_expect_map(object, error));
    for (const smf_device_field *field = fields; field->name; field++) {
        const smf_node *node = NULL;
        SMF_TRY(smf_node_find_once(object, field->name, &node, error));
        if (node)
            SMF_TRY(read_field(node, field, record, error));
    }
    return SMF_OK;
}

static smf_status find_required(const smf_node *object, const char *key, const smf_node **node,
                                smf_error *error) {
    SMF_TRY(smf_node_find_once(object, key, node, error));
    if (!*node)
        return SMF_FAIL_AT(error, object->at,
                           "'%s' is missing here; write the file with `smforge probe --json`", key);
    return SMF_OK;
}

static smf_status check_essentials(const smf_node *properties, smf_error *error) {
    static const struct {
        const char *key;
        int min, max;
    } essentials[] = {
        {"compute_capability_major", 1, 99},
        {"compute_capability_minor", 0, 9},
        {"sm_count", 1, MAX_SM_COUNT},
    };
    const smf_node *node = NULL;
    SMF_TRY(find_required(properties, "name", &node, error));
    for (size_t i = 0; i < SMF_COUNT_OF(essentials); i++) {
        int64_t value = 0;
        SMF_TRY(find_required(properties, essentials[i].key, &node, error));
        SMF_TRY(smf_node_integer(node, essentials[i].min, essentials[i].max, &value, error));
    }
    return SMF_OK;
}

/* Defaults and derived values depend on the file's fields but must not override them, hence the rereads. */
static smf_status read_properties(const smf_node *properties, smf_device_properties *gpu, smf_error *error) {
    *gpu = (smf_device_properties){.struct_size = sizeof *gpu};
    SMF_TRY(read_fields(properties, smf_properties_fields, gpu, error));
    SMF_TRY(check_essentials(properties, error));
    smf_gpu_assume_limits(gpu);
    SMF_TRY(read_fields(properties, smf_properties_fields, gpu, error));
    smf_gpu_derive(gpu, &smf_lone_server_gpu);
    return read_fields(properties, smf_properties_fields, gpu, error);
}

static smf_status read_flags(const smf_node *list, smf_capability_flags *flags, smf_error *error) {
    *flags = 0;
    for (size_t i = 0; i < smf_node_length(list); i++) {
        smf_node item = smf_node_item(list, i);
        const char *name = "";
        smf_capability_flag flag;
        SMF_TRY(smf_node_text(&item, &name, error));
        if (smf_capability_flag_parse(name, &flag, NULL) == SMF_OK)
            *flags = smf_capability_flags_with(*flags, flag);
    }
    return SMF_OK;
}

static smf_status read_gpu(const smf_node *device, smf_device_properties *gpu, smf_error *error) {
    const smf_node *properties = NULL, *capabilities = NULL, *flags = NULL;
    SMF_TRY(smf_node_find_once(device, "capabilities", &capabilities, error));
    SMF_TRY(smf_node_find_once(device, "flags", &flags, error));
    SMF_TRY(find_required(device, "properties", &properties, error));
    SMF_TRY(read_properties(properties, gpu, error));
    int version = 0;
    if (gpu->driver_version[0])
        SMF_TRY(smf_locate(smf_node_find(properties, "driver_version")->at,
                           smf_cuda_version_parse(gpu->driver_version, &version, error), error));
    if (capabilities)
        SMF_TRY(read_fields(capabilities, smf_capabilities_fields, &gpu->capabilities, error));
    return flags ? read_flags(flags, &gpu->flags, error) : SMF_OK;
}

static bool is_gpu(const smf_node *device) {
    const smf_node *backend = smf_node_find(device, "backend");
    return backend && backend->text && strcmp(backend->text, smf_backend_name(SMF_BACKEND_CUDA)) == 0;
}

static smf_status read_gpus(const smf_node *devices, int64_t selected, smf_arena *arena,
                            smf_saved_probe *probe, smf_error *error) {
    if (smf_node_length(devices) > SMF_LIMIT_PROBE_DEVICES)
        return SMF_FAIL_AT(error, devices->at,
                           "more than the limit of %d devices; save a file for each machine",
                           SMF_LIMIT_PROBE_DEVICES);
    *probe = (smf_saved_probe){.gpus = smf_arena_alloc(arena, smf_node_length(devices), sizeof *probe->gpus),
                               .at = devices->at};
    if (!probe->gpus)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < smf_node_length(devices); i++) {
        smf_node device = smf_node_item(devices, i);
        if (!is_gpu(&device))
            continue;
        if ((int64_t)i == selected)
            probe->selected = probe->count;
        SMF_TRY(read_gpu(&device, &probe->gpus[probe->count++], error));
    }
    if (probe->count == 0)
        return SMF_FAIL_AT(error, devices->at, "this probe lists no GPU; save one on a machine that has one");
    return SMF_OK;
}

smf_status smf_saved_probe_load(const char *path, smf_arena *arena, smf_saved_probe *probe,
                                smf_error *error) {
    smf_node root;
    int64_t selected = -1;
    const smf_node *devices = NULL, *selection = NULL;
    SMF_TRY(smf_json_load(path, "saved probe", arena, &root, error));
    SMF_TRY(smf_node_check_version(&root, "format_version", "saved probe", SMF_PROBE_FORMAT_VERSION, error));
    SMF_TRY(find_required(&root, "devices", &devices, error));
    SMF_TRY(smf_node_find_once(&root, "selected", &selection, error));
    if (selection && selection->kind != SMF_NODE_NULL)
        SMF_TRY(smf_node_integer(selection, -1, INT32_MAX, &selected, error));
    return read_gpus(devices, selected, arena, probe, error);
}
