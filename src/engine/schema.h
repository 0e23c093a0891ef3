/* How the structs of a plan map to the tagged fields of an engine file. The writer and the reader both follow
 * these tables, and know no struct by name. */
#ifndef SMF_ENGINE_SCHEMA_H
#define SMF_ENGINE_SCHEMA_H

#include <stddef.h>
#include <stdint.h>

typedef enum smf_stored_type {
    SMF_STORED_INTEGER, /* not negative; a bool if its size is 1 */
    SMF_STORED_REAL,
    SMF_STORED_TEXT,          /* NULL if absent */
    SMF_STORED_REQUIRED_TEXT, /* a reader refuses a record without it */
    SMF_STORED_BLOB,
    SMF_STORED_RECORD,
    SMF_STORED_OPTIONAL_RECORD, /* held by a pointer */
} smf_stored_type;

typedef struct smf_stored_field {
    const char *name;
    uint16_t tag;
    uint16_t tag_count; /* an array takes one tag for each element */
    smf_stored_type type;
    size_t offset;
    size_t size; /* of one value */
    /* Of a record, in the order of their tags, up to one without a name. */
    const struct smf_stored_field *fields;
    size_t list_limit; /* not 0 for a list: a pointer to values, and their number */
    size_t count_offset;
    /* Not 0 for an integer that defaults to the one at this offset, and is left out where it equals that. */
    size_t default_offset;
} smf_stored_field;

/* The fields of smf_plan. */
extern const smf_stored_field smf_plan_fields[];

#endif
