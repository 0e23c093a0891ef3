/* Reading the tagged fields of a plan. This checks their form; validate.c checks their meaning. */
#include "base/utf8.h"
#include "engine/screen.h"

#include <inttypes.h>
#include <string.h>

#define MAX_IMAGE_BYTES (UINT64_C(2) << 30)
/* No valid item is this many times smaller in the file than in memory. */
#define MAX_ITEM_GROWTH 24
/* A short list is read whatever it holds, so that the error can say what an item lacks. */
#define SMALL_LIST_BYTES 4096

typedef enum list_policy {
    KEEP_LISTS,
    SKIP_INNER_LISTS,
    DROP_ITEMS,
} list_policy;

typedef struct reader {
    const smf_sections *sections;
    smf_arena *arena;
    list_policy lists;
    bool shares_texts;    /* equal strings are stored once, which pays only in a large arena */
    int depth;            /* nesting of the record being read, from 1 */
    uint64_t image_bytes; /* the total of the images read so far */
    smf_error *error;
} reader;

typedef struct found_field {
    size_t tag;
    smf_bytes payload;
} found_field;

/* Takes the record's next field. Returns false at the end, or if that field overruns the record. */
static bool take_field(smf_bytes *record, found_field *field) {
    if (record->size < SMF_FIELD_HEADER_BYTES)
        return false;
    size_t size = smf_load_le(record->data + SMF_FIELD_SIZE_AT, sizeof(uint32_t));
    if (size > record->size - SMF_FIELD_HEADER_BYTES)
        return false;
    field->tag = smf_load_le(record->data, sizeof(uint16_t));
    field->payload = (smf_bytes){record->data + SMF_FIELD_HEADER_BYTES, size};
    record->data += SMF_FIELD_HEADER_BYTES + size;
    record->size -= SMF_FIELD_HEADER_BYTES + size;
    return true;
}

static smf_status allocate(reader *r, size_t bytes, char **memory) {
    *memory = smf_arena_alloc(r->arena, bytes, 1);
    return *memory ? SMF_OK : SMF_FAIL_MEMORY(r->error);
}

/* Reads a little-endian integer, and refuses it unless it is below end. */
static smf_status read_bits(reader *r, const smf_stored_field *field, smf_bytes payload, uint64_t end,
                            uint64_t *bits) {
    *bits = payload.size <= sizeof *bits ? smf_load_le(payload.data, payload.size) : UINT64_MAX;
    return *bits < end ? SMF_OK : SMF_DAMAGED(r->error, "the field %s is out of range", field->name);
}

static smf_status read_number(reader *r, const smf_stored_field *field, smf_bytes payload, void *value) {
    uint64_t end = field->type == SMF_STORED_REAL ? UINT64_MAX
                   : field->size == sizeof(bool)  ? 2
                                                  : UINT64_C(1) << (8 * field->size - 1);
    uint64_t bits = 0;
    SMF_TRY(read_bits(r, field, payload, end, &bits));
    if (field->size == sizeof(bool))
        *(bool *)value = bits;
    else if (field->size == sizeof(uint32_t))
        *(uint32_t *)value = (uint32_t)bits;
    else
        memcpy(value, &bits, sizeof bits);
    return SMF_OK;
}

static smf_status read_text(reader *r, const smf_stored_field *field, smf_bytes payload, const char **text) {
    char *copy = NULL;
    if (!r->shares_texts)
        SMF_TRY(allocate(r, payload.size + 1, &copy));
    *text = copy ? memcpy(copy, payload.data, payload.size)
                 : smf_arena_share(r->arena, (const char *)payload.data, payload.size);
    SMF_TRY(smf_arena_status(r->arena, r->error));
    if (smf_utf8_span(*text) < payload.size)
        return SMF_DAMAGED(r->error, "the text in the field %s holds a zero byte, or is not UTF-8",
                           field->name);
    return SMF_OK;
}

static smf_status read_blob(reader *r, const smf_stored_field *field, smf_bytes payload, smf_blob *blob) {
    uint64_t index = 0;
    SMF_TRY(read_bits(r, field, payload, r->sections->blob_count, &index));
    *blob = r->sections->blobs[index];
    /* A shared image counts once for each use, since binding, extracting and merging go kernel by kernel. */
    r->image_bytes += blob->size > blob->stored_size ? blob->size : blob->stored_size;
    if (r->image_bytes > MAX_IMAGE_BYTES)
        return SMF_TOO_LARGE(r->error,
                             "its images together unpack to more than the limit of %" PRIu64 " bytes",
                             MAX_IMAGE_BYTES);
    return SMF_OK;
}

static smf_status read_record(reader *r, const smf_stored_field *fields, smf_bytes bytes, char *record);

static smf_status read_value(reader *r, const smf_stored_field *field, smf_bytes payload, void *value) {
    switch (field->type) {
    case SMF_STORED_INTEGER:
    case SMF_STORED_REAL: return read_number(r, field, payload, value);
    case SMF_STORED_TEXT:
    case SMF_STORED_REQUIRED_TEXT: return read_text(r, field, payload, value);
    case SMF_STORED_BLOB: return read_blob(r, field, payload, value);
    case SMF_STORED_OPTIONAL_RECORD:
        SMF_TRY(allocate(r, field->size, value));
        value = *(char **)value;
        break;
    default: break;
    }
    return read_record(r, field->fields, payload, value);
}

static smf_status read_and_drop(reader *r, const smf_stored_field *field, smf_bytes payload) {
    smf_arena *lasting = r->arena, scratch = {0};
    r->arena = &scratch;
    char *value = NULL;
    smf_status status = allocate(r, field->size, &value);
    if (status == SMF_OK)
        status = read_value(r, field, payload, value);
    r->arena = lasting;
    smf_arena_release(&scratch);
    return status;
}

/* Reads the item given and, from rest, those of the same tag after it. */
static smf_status read_list(reader *r, const smf_stored_field *field, found_field item, smf_bytes *rest,
                            char *record) {
    size_t count = 1, payload_bytes = item.payload.size;
    found_field next;
    for (smf_bytes ahead = *rest; take_field(&ahead, &next) && next.tag == item.tag; count++)
        payload_bytes += next.payload.size;
    if (count > field->list_limit)
        return SMF_TOO_LARGE(r->error, "it has %zu %s in one list, past the limit of %zu", count, field->name,
                             field->list_limit);
    if (count * field->size >
        MAX_ITEM_GROWTH * (payload_bytes + count * SMF_FIELD_HEADER_BYTES) + SMALL_LIST_BYTES)
        return SMF_DAMAGED(r->error, "its %s are too short to hold what each must", field->name);
    char **items = (char **)(record + field->offset);
    bool is_kept = r->lists == KEEP_LISTS || (r->lists == SKIP_INNER_LISTS && r->depth == 1);
    if (is_kept) {
        SMF_TRY(allocate(r, count * field->size, items));
        *(size_t *)(record + field->count_offset) = count;
    }
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            take_field(rest, &item);
        if (is_kept)
            SMF_TRY(read_value(r, field, item.payload, *items + i * field->size));
        else if (r->lists == DROP_ITEMS)
            SMF_TRY(read_and_drop(r, field, item.payload));
    }
    return SMF_OK;
}

/* Finds the field with that tag. The result has no name if the tag is unknown. */
static smf_stored_field field_with_tag(const smf_stored_field *fields, size_t tag, const char *record) {
    const smf_stored_field *field = fields;
    while (field->name && (tag < field->tag || tag >= (size_t)field->tag + field->tag_count))
        field++;
    if (field->type != SMF_STORED_OP_FIELDS)
        return *field;
    smf_stored_field own = smf_stored_op_field((const smf_op_desc *)(record + field->offset), tag);
    own.offset += field->offset;
    return own;
}

static smf_status read_record(reader *r, const smf_stored_field *fields, smf_bytes bytes, char *record) {
    size_t last_known_tag = 0;
    r->depth++;
    for (found_field stored; take_field(&bytes, &stored);) {
        smf_stored_field field = field_with_tag(fields, stored.tag, record);
        if (!field.name) /* a later release added it */
            continue;
        if (stored.tag <= last_known_tag)
            return SMF_DAMAGED(r->error, "the field %s is repeated or out of order", field.name);
        last_known_tag = stored.tag;
        char *value = record + field.offset + (stored.tag - field.tag) * field.size;
        SMF_TRY(field.list_limit ? read_list(r, &field, stored, &bytes, record)
                                 : read_value(r, &field, stored.payload, value));
    }
    r->depth--;
    if (bytes.size > 0)
        return SMF_DAMAGED(r->error, "a field runs past the %zu bytes left in its record", bytes.size);
    for (const smf_stored_field *field = fields; field->name; field++) {
        char *value = record + field->offset;
        if (field->type == SMF_STORED_REQUIRED_TEXT && !*(const char **)value)
            return SMF_DAMAGED(r->error, "the field %s is missing", field->name);
        if (field->type == SMF_STORED_OP_FIELDS) {
            ((smf_op_desc *)value)->struct_size = sizeof(smf_op_desc);
            smf_stored_restore_defaults((smf_op_desc *)value);
        }
    }
    return SMF_OK;
}

bool smf_take_value(smf_bytes *record, const smf_stored_field *field, smf_bytes *value) {
    for (found_field found; take_field(record, &found);) {
        *value = found.payload;
        if (found.tag == field->tag)
            return true;
    }
    return false;
}

smf_status smf_record_decode(const smf_sections *sections, const smf_stored_field *fields, smf_bytes bytes,
                             bool is_outline, smf_arena *arena, void *record, smf_error *error) {
    reader r = {sections, arena, is_outline ? SKIP_INNER_LISTS : KEEP_LISTS, .error = error};
    return read_record(&r, fields, bytes, record);
}

smf_status smf_plan_check_form(const smf_sections *sections, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    reader r = {sections, &arena, DROP_ITEMS, .error = error};
    return read_record(&r, smf_plan_fields, sections->plan, (char *)&(smf_plan){0});
}

smf_status smf_plan_decode(const smf_sections *sections, smf_plan *plan, smf_error *error) {
    reader r = {sections, &plan->arena, KEEP_LISTS, .shares_texts = true, .error = error};
    return read_record(&r, smf_plan_fields, sections->plan, (char *)plan);
}
