/* How the structs of a plan map to the tagged fields of an engine file. The writer and the reader both follow
 * these tables, and know no struct by name. */
#ifndef SMF_ENGINE_SCHEMA_H
#define SMF_ENGINE_SCHEMA_H

#include <smforge/op.h>

typedef enum smf_stored_type {
    SMF_STORED_INTEGER, /* not negative; a bool if its size is 1 */
    SMF_STORED_REAL,
    SMF_STORED_TEXT,          /* NULL if absent */
    SMF_STORED_REQUIRED_TEXT, /* a reader refuses a record without it */
    SMF_STORED_BLOB,
    SMF_STORED_RECORD,
    SMF_STORED_OPTIONAL_RECORD, /* held by a pointer */
    SMF_STORED_OP_FIELDS, /* a range of tags in an smf_op_desc, to which its kind's fields give a meaning */
} smf_stored_type;

typedef struct smf_stored_field {
    const char *owner, *name; /* of the struct and of its member */
    uint16_t tag;
    uint16_t tag_count; /* an array takes one tag for each element */
    smf_stored_type type;
    size_t offset;
    size_t size; /* of one value */
    /* Of a record, in the order of their tags, up to one without a name. */
    const struct smf_stored_field *fields;
    size_t list_limit; /* not 0 for a list: a pointer to values, and their number */
    size_t count_offset;
    bool is_advisory; /* no call depends on it, so a runtime that does not know it may skip it */
} smf_stored_field;

/* The fields of smf_plan. */
extern const smf_stored_field smf_plan_fields[];

/* Returns how many values a record can hold in that field: its list's length, or one for each tag. */
size_t smf_stored_count(const smf_stored_field *field, const void *record);
/* Returns one such value, or NULL if a file omits it. For an optional record, it follows the pointer. */
const void *smf_stored_value(const smf_stored_field *field, const void *record, size_t index);

/* Returns the field of smf_op_desc that has this tag in the operation's kind. The result has no name if the
 * kind has no such field. */
smf_stored_field smf_stored_op_field(const smf_op_desc *op, size_t tag);
/* A field that release 0.1.0 lacks is stored only if it is off its default, so that the engines of that
 * release can be written again byte for byte. These turn such defaults into zeros, and back. */
void smf_stored_drop_defaults(smf_op_desc *op);
void smf_stored_restore_defaults(smf_op_desc *op);

#endif
