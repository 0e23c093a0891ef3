/* A struct's fields as a table, which drives its equality, its text and its JSON. */
#ifndef SMF_TARGET_FIELDS_H
#define SMF_TARGET_FIELDS_H

#include "base/text.h"

#include <smforge/device.h>

typedef enum smf_device_field_type {
    SMF_DEVICE_FIELD_BOOL,
    SMF_DEVICE_FIELD_INT32,
    SMF_DEVICE_FIELD_UINT32,
    SMF_DEVICE_FIELD_UINT64,
    SMF_DEVICE_FIELD_TEXT,
    SMF_DEVICE_FIELD_DEVICE_KIND,
} smf_device_field_type;

/* A table of these ends with a NULL name. */
typedef struct smf_device_field {
    const char *name;
    smf_device_field_type type;
    size_t offset, size;
} smf_device_field;

#define SMF_DEVICE_FIELD(record, member, type)                                                               \
    { #member, SMF_DEVICE_FIELD_##type, offsetof(record, member), sizeof((record){0}.member) }

extern const smf_device_field smf_capabilities_fields[];
/* The fields of smf_device_properties, except backend, capabilities and flags, which JSON keeps apart. */
extern const smf_device_field smf_properties_fields[];

/* Returns the value of a text or device-kind field, or NULL for the other types. */
const char *smf_device_field_text(const smf_device_field *field, const void *record);
/* Returns the value of any field that is not text. */
int64_t smf_device_field_number(const smf_device_field *field, const void *record);
void smf_device_field_set_number(const smf_device_field *field, void *record, int64_t number);

bool smf_fields_equal(const smf_device_field *fields, const void *a, const void *b);
/* Appends name=value for each field. */
void smf_fields_append(smf_text *text, const smf_device_field *fields, const void *record);

/* Copies a caller's properties into this release's struct, with zeros for what a shorter struct or NULL
 * lacks. A struct without a struct_size counts as complete. */
smf_device_properties smf_known_properties(const smf_device_properties *given);

#endif
