/* The JSON document of `smforge probe`, which config/device_json.c reads back. */
#include "base/sized.h"
#include "config/device_json.h"
#include "config/json_writer.h"
#include "plan/documents.h"
#include "target/fields.h"

static void write_fields(smf_json object, const smf_device_field *fields, const void *record) {
    for (const smf_device_field *field = fields; field->name; field++) {
        const char *text = smf_device_field_text(field, record);
        if (text)
            smf_json_string(object, field->name, text);
        else if (field->type == SMF_DEVICE_FIELD_BOOL)
            smf_json_bool(object, field->name, smf_device_field_number(field, record));
        else
            smf_json_integer(object, field->name, smf_device_field_number(field, record));
    }
}

static void write_device(smf_json object, const smf_device_properties *device) {
    smf_json_string(object, "backend", smf_backend_name(device->backend));
    write_fields(smf_json_object(object, "properties"), smf_properties_fields, device);
    write_fields(smf_json_object(object, "capabilities"), smf_capabilities_fields, &device->capabilities);
    smf_json flags = smf_json_array(object, "flags");
    for (int flag = 0; flag < SMF_FLAG_COUNT; flag++)
        if (smf_capability_flags_has(device->flags, (smf_capability_flag)flag))
            smf_json_string(flags, NULL, smf_capability_flag_name((smf_capability_flag)flag));
}

/* The caller's structs may be shorter or longer than this release's. */
static smf_status write_devices(smf_json list, const smf_device_properties *devices, size_t count,
                                smf_error *error) {
    for (size_t i = 0; i < count; i++) {
        smf_device_properties device;
        SMF_TRY(
            smf_sized_read(&device, sizeof device, smf_sized_at(devices, i), "smf_device_properties", error));
        write_device(smf_json_object(list, NULL), &device);
    }
    return SMF_OK;
}

smf_status smf_devices_document(const smf_device_properties *devices, size_t count, int selected,
                                json_object **document, smf_error *error) {
    bool failed = false;
    smf_json root = smf_json_report(&failed);
    smf_json_integer(root, "format_version", SMF_PROBE_FORMAT_VERSION);
    smf_json_integer(root, "selected", selected);
    smf_status status = write_devices(smf_json_array(root, "devices"), devices, count, error);
    return smf_json_hand_over(root, status, document, error);
}

smf_status smf_devices_to_json(const smf_device_properties *devices, size_t count, int selected, char **json,
                               smf_error *error) {
    if ((!devices && count > 0) || !json || selected < -1 || selected >= (int64_t)count)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_devices_to_json needs devices, an index among them or -1, and a result");
    json_object *document = NULL;
    SMF_TRY(smf_devices_document(devices, count, selected, &document, error));
    return smf_json_to_text(document, json, error);
}
