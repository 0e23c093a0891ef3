/* The engine file, as docs/engine-format.md specifies it. */
#ifndef SMF_ENGINE_FORMAT_H
#define SMF_ENGINE_FORMAT_H

#include "internal/engines.h"

#define SMF_SECTION_PLAN "PLAN"
#define SMF_SECTION_BLOB "BLOB"
#define SMF_SECTION_NEED "NEED"

enum {
    SMF_ENGINE_VERSION = 1,
    SMF_MAX_ENGINE_BYTES = 256 << 20,
    SMF_MAX_SECTIONS = 1 << 16,
    SMF_MAX_BLOB_BYTES = 64 << 20, /* unpacked */

    /* The header: magic, u32 version, u32 sections, u64 file size, u64 checksum of all that. */
    SMF_HEADER_VERSION_AT = 8,
    SMF_HEADER_SECTIONS_AT = 12,
    SMF_HEADER_SIZE_AT = 16,
    SMF_HEADER_CHECKSUM_AT = 24,
    SMF_HEADER_BYTES = 32,

    /* A section: u64 checksum of all that follows in it, type, u32 payload size, payload. */
    SMF_SECTION_TYPE_AT = 8,
    SMF_SECTION_TYPE_BYTES = 4,
    SMF_SECTION_SIZE_AT = 12,
    SMF_SECTION_HEADER_BYTES = 16,

    /* A field: u16 tag, u32 payload size, payload. */
    SMF_FIELD_SIZE_AT = 2,
    SMF_FIELD_HEADER_BYTES = 6,
};

typedef struct smf_bytes {
    const uint8_t *data;
    size_t size;
} smf_bytes;

static inline uint64_t smf_load_le(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static inline void smf_store_le(uint8_t *bytes, size_t size, uint64_t value) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

uint64_t smf_checksum(const void *bytes, size_t size);

/* Serialises the plan as an engine file. The caller frees the bytes. */
smf_status smf_engine_encode(const smf_plan *plan, uint8_t **bytes, size_t *size, smf_error *error);

/* Checks as much of the header as start holds, and gives the file size that the header states. */
smf_status smf_header_read(smf_bytes start, size_t *file_size, smf_error *error);

/* A file whose framing and checksums are right. */
typedef struct smf_sections {
    smf_bytes plan;
    smf_blob *blobs;
    size_t blob_count;
} smf_sections;

/* Each of these three steps trusts the one before. Their results point into the file and the arena. */
smf_status smf_sections_read(smf_bytes file, smf_arena *arena, smf_sections *sections, smf_error *error);
smf_status smf_plan_decode(const smf_sections *sections, smf_plan *plan, smf_error *error);
smf_status smf_plan_validate(const smf_plan *plan, smf_error *error);

/* Makes a blob that points at one zstd frame, without unpacking it. */
smf_status smf_blob_over(smf_bytes frame, smf_blob *blob, smf_error *error);

#define SMF_DAMAGED(error, format, ...)                                                                      \
    SMF_FAIL(error, SMF_ERROR_INPUT, "the engine is damaged: " format "; copy or build it again", __VA_ARGS__)
#define SMF_TOO_LARGE(error, format, ...)                                                                    \
    SMF_FAIL(error, SMF_ERROR_INPUT, "the engine is too large: " format "; build less into one", __VA_ARGS__)

#endif
