#include "target/fields.h"

#include <inttypes.h>
#include <string.h>

const char *smf_device_kind_name(smf_device_kind kind) {
    switch (kind) {
    case SMF_DEVICE_DISCRETE: return "discrete";
    case SMF_DEVICE_INTEGRATED: return "integrated";
    case SMF_DEVICE_CPU: return "cpu";
    case SMF_DEVICE_UNKNOWN: break;
    }
    return "unknown";
}

static const void *member_of(const smf_device_field *field, const void *record) {
    return (const char *)record + field->offset;
}

const char *smf_device_field_text(const smf_device_field *field, const void *record) {
    if (field->type == SMF_DEVICE_FIELD_DEVICE_KIND)
        return smf_device_kind_name((smf_device_kind)smf_device_field_number(field, record));
    return field->type == SMF_DEVICE_FIELD_TEXT ? member_of(field, record) : NULL;
}

int64_t smf_device_field_number(const smf_device_field *field, const void *record) {
    const void *member = member_of(field, record);
    switch (field->type) {
    case SMF_DEVICE_FIELD_BOOL: return *(const bool *)member;
    case SMF_DEVICE_FIELD_INT32: return *(const int32_t *)member;
    case SMF_DEVICE_FIELD_UINT32: return *(const uint32_t *)member;
    case SMF_DEVICE_FIELD_UINT64: return (int64_t)(*(const uint64_t *)member);
    case SMF_DEVICE_FIELD_DEVICE_KIND: return *(const smf_device_kind *)member;
    case SMF_DEVICE_FIELD_TEXT: break;
    }
    return 0;
}

void smf_device_field_set_number(const smf_device_field *field, void *record, int64_t number) {
    void *member = (char *)record + field->offset;
    switch (field->type) {
    case SMF_DEVICE_FIELD_BOOL: *(bool *)member = number != 0; break;
    case SMF_DEVICE_FIELD_INT32: *(int32_t *)member = (int32_t)number; break;
    case SMF_DEVICE_FIELD_UINT32: *(uint32_t *)member = (uint32_t)number; break;
    case SMF_DEVICE_FIELD_UINT64: *(uint64_t *)member = (uint64_t)number; break;
    case SMF_DEVICE_FIELD_DEVICE_KIND: *(smf_device_kind *)member = (smf_device_kind)number; break;
    case SMF_DEVICE_FIELD_TEXT: break;
    }
}

bool smf_fields_equal(const smf_device_field *fields, const void *a, const void *b) {
    for (const smf_device_field *field = fields; field->name; field++) {
        bool is_equal = field->type == SMF_DEVICE_FIELD_TEXT
                            ? strncmp(member_of(field, a), member_of(field, b), field->size) == 0
                            : smf_device_field_number(field, a) == smf_device_field_number(field, b);
        if (!is_equal)
            return false;
    }
    return true;
}

void smf_fields_append(smf_text *text, const smf_device_field *fields, const void *record) {
    for (const smf_device_field *field = fields; field->name; field++) {
        smf_text_append_item(text, " ", field->name);
        if (field->type == SMF_DEVICE_FIELD_TEXT)
            smf_text_append(text, "=\"%.*s\"", (int)field->size, smf_device_field_text(field, record));
        else if (field->type == SMF_DEVICE_FIELD_DEVICE_KIND)
            smf_text_append(text, "=%s", smf_device_field_text(field, record));
        else if (field->type == SMF_DEVICE_FIELD_BOOL)
            smf_text_append(text, "=%s", smf_device_field_number(field, record) ? "true" : "false");
        else
            smf_text_append(text, "=%" PRId64, smf_device_field_number(field, record));
    }
}
