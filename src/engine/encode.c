/* Writing a plan as an engine file. The bytes depend on the plan's values alone. */
#include "base/utf8.h"
#include "engine/features.h"
#include "engine/format.h"
#include "engine/schema.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct numbered_blob {
    const smf_blob *blob;
    size_t number;
    struct numbered_blob *next;
} numbered_blob;

/* The file being written. After a failed allocation, further writes do nothing. */
typedef struct writer {
    uint8_t *bytes;
    size_t size, capacity;
    uint32_t section_count;
    numbered_blob *blobs, **blobs_end; /* distinct, in the order of first use */
    void *blob_tree;                   /* the same blobs, searchable by content */
    size_t blob_count;
    smf_arena arena;
} writer;

/* Appends the bytes, or zeros to be filled in later if they are NULL. Returns their offset. */
static size_t append(writer *w, const void *bytes, size_t size) {
    size_t start = w->size;
    if (!w->arena.failed && start + size > w->capacity) {
        w->capacity = 2 * (start + size);
        uint8_t *grown = realloc(w->bytes, w->capacity);
        if (grown)
            w->bytes = grown;
        w->arena.failed = !grown;
    }
    if (w->arena.failed || size == 0)
        return start;
    if (bytes)
        memcpy(w->bytes + start, bytes, size);
    else
        memset(w->bytes + start, 0, size);
    w->size += size;
    return start;
}

static void patch(writer *w, size_t offset, size_t size, uint64_t value) {
    if (!w->arena.failed)
        smf_store_le(w->bytes + offset, size, value);
}

static void patch_checksum(writer *w, size_t offset, size_t from, size_t to) {
    if (!w->arena.failed)
        patch(w, offset, sizeof(uint64_t), smf_checksum(w->bytes + from, to - from));
}

static void append_integer(writer *w, uint64_t value) {
    size_t size = 0;
    while (size < sizeof value && value >> (8 * size) != 0)
        size++;
    patch(w, append(w, NULL, size), size, value);
}

static uint64_t integer_at(const void *value, size_t size) {
    if (size == sizeof(bool))
        return *(const bool *)value;
    if (size == sizeof(uint32_t))
        return *(const uint32_t *)value;
    uint64_t bits = 0;
    memcpy(&bits, value, sizeof bits);
    return bits;
}

/* A path or a device's name may be in any encoding. */
static void append_text(writer *w, const char *text) {
    for (size_t span; text[span = smf_utf8_span(text)]; text += span + 1) {
        append(w, text, span);
        append(w, SMF_UTF8_REPLACEMENT, strlen(SMF_UTF8_REPLACEMENT));
    }
    append(w, text, strlen(text));
}

static int compare_blobs(const void *first, const void *second) {
    const smf_blob *a = ((const numbered_blob *)first)->blob, *b = ((const numbered_blob *)second)->blob;
    if (a->stored_size != b->stored_size)
        return a->stored_size < b->stored_size ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->stored_size);
}

static size_t blob_number(writer *w, const smf_blob *blob) {
    numbered_blob *fresh =
        smf_arena_copy(&w->arena, &(numbered_blob){.blob = blob, .number = w->blob_count}, 1, sizeof *fresh);
    numbered_blob *const *found = fresh ? tsearch(fresh, &w->blob_tree, compare_blobs) : NULL;
    w->arena.failed |= !found;
    if (!found)
        return 0;
    if (*found == fresh) {
        *w->blobs_end = fresh;
        w->blobs_end = &fresh->next;
        w->blob_count++;
    }
    return (*found)->number;
}

static void leave_to_arena(void *blob) {
    (void)blob;
}

static void write_record(writer *w, const smf_stored_field *fields, const char *record);

static void write_payload(writer *w, const smf_stored_field *field, const void *value) {
    switch (field->type) {
    case SMF_STORED_INTEGER:
    case SMF_STORED_REAL: append_integer(w, integer_at(value, field->size)); break;
    case SMF_STORED_TEXT:
    case SMF_STORED_REQUIRED_TEXT: append_text(w, *(const char *const *)value); break;
    case SMF_STORED_BLOB: append_integer(w, blob_number(w, value)); break;
    default: write_record(w, field->fields, value); break;
    }
}

static void write_field(writer *w, const smf_stored_field *field, const char *record) {
    for (size_t i = 0; i < smf_stored_count(field, record); i++) {
        const void *value = smf_stored_value(field, record, i);
        if (!value)
            continue;
        size_t start = append(w, NULL, SMF_FIELD_HEADER_BYTES);
        write_payload(w, field, value);
        patch(w, start, sizeof(uint16_t), field->tag + (field->list_limit ? 0 : i));
        patch(w, start + SMF_FIELD_SIZE_AT, sizeof(uint32_t), w->size - start - SMF_FIELD_HEADER_BYTES);
    }
}

static void write_op_fields(writer *w, const smf_stored_field *range, smf_op_desc op) {
    smf_stored_drop_defaults(&op);
    for (size_t tag = range->tag; tag < (size_t)range->tag + range->tag_count; tag++) {
        smf_stored_field field = smf_stored_op_field(&op, tag);
        if (field.name)
            write_field(w, &field, (const char *)&op);
    }
}

static void write_record(writer *w, const smf_stored_field *fields, const char *record) {
    for (const smf_stored_field *field = fields; field->name; field++) {
        if (field->type == SMF_STORED_OP_FIELDS)
            write_op_fields(w, field, *(const smf_op_desc *)(record + field->offset));
        else
            write_field(w, field, record);
    }
}

static size_t begin_section(writer *w, const char *type) {
    size_t start = append(w, NULL, SMF_SECTION_TYPE_AT);
    append(w, type, SMF_SECTION_TYPE_BYTES);
    append(w, NULL, sizeof(uint32_t));
    w->section_count++;
    return start;
}

static void end_section(writer *w, size_t start) {
    patch(w, start + SMF_SECTION_SIZE_AT, sizeof(uint32_t), w->size - start - SMF_SECTION_HEADER_BYTES);
    patch_checksum(w, start, start + SMF_SECTION_TYPE_AT, w->size);
}

static void write_file(writer *w, const smf_plan *plan) {
    append(w, SMF_ENGINE_MAGIC, SMF_MAGIC_BYTES);
    append(w, NULL, SMF_HEADER_BYTES - SMF_MAGIC_BYTES);

    size_t start = begin_section(w, SMF_SECTION_PLAN);
    write_record(w, smf_plan_fields, (const char *)plan);
    end_section(w, start);
    smf_strings features = {0};
    smf_add_plan_features(plan, &w->arena, &features);
    for (size_t i = 0; i < features.count; i++) {
        start = begin_section(w, SMF_SECTION_NEED);
        append(w, features.items[i], strlen(features.items[i]));
        end_section(w, start);
    }
    for (const numbered_blob *image = w->blobs; image; image = image->next) {
        start = begin_section(w, SMF_SECTION_BLOB);
        append(w, image->blob->bytes, image->blob->stored_size);
        end_section(w, start);
    }

    patch(w, SMF_HEADER_VERSION_AT, sizeof(uint32_t), SMF_ENGINE_VERSION);
    patch(w, SMF_HEADER_SECTIONS_AT, sizeof(uint32_t), w->section_count);
    patch(w, SMF_HEADER_SIZE_AT, sizeof(uint64_t), w->size);
    patch_checksum(w, SMF_HEADER_CHECKSUM_AT, 0, SMF_HEADER_CHECKSUM_AT);
}

smf_status smf_engine_encode(const smf_plan *plan, uint8_t **bytes, size_t *size, smf_error *error) {
    writer w = {.blobs_end = &w.blobs};
    write_file(&w, plan);
    tdestroy(w.blob_tree, leave_to_arena);
    smf_status status = smf_arena_status(&w.arena, error);
    smf_arena_release(&w.arena);
    if (status != SMF_OK) {
        free(w.bytes);
        return status;
    }
    *bytes = w.bytes;
    *size = w.size;
    return SMF_OK;
}
