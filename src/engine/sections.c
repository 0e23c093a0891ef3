/* Reading an engine file's header and sections. */
#include "engine/format.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum {
    MAX_SECTIONS = 1 << 16,
    FEATURE_NAME_SHOWN = 64
};

uint64_t smf_checksum(const void *bytes, size_t size) {
    return XXH64(bytes, size, 0);
}

static smf_status read_header(smf_bytes file, size_t *section_count, smf_error *error) {
    if (file.size == 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "the engine is empty; make one with `smforge build`");
    if (memcmp(file.data, SMF_ENGINE_MAGIC, file.size < SMF_MAGIC_BYTES ? file.size : SMF_MAGIC_BYTES) != 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "this is not an smforge engine; make one with `smforge build`");
    if (file.size < SMF_HEADER_BYTES)
        return SMF_DAMAGED(error, "it is truncated after %zu bytes", file.size);
    if (smf_load_le(file.data + SMF_HEADER_CHECKSUM_AT, sizeof(uint64_t)) !=
        smf_checksum(file.data, SMF_HEADER_CHECKSUM_AT))
        return SMF_DAMAGED(error, "the checksum of its %s is wrong", "header");

    uint64_t version = smf_load_le(file.data + SMF_HEADER_VERSION_AT, sizeof(uint32_t));
    if (version != SMF_ENGINE_VERSION)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the engine has format version %" PRIu64 ", and smforge %s reads version %d; upgrade "
                        "smforge, or build the engine with this release",
                        version, SMF_VERSION, SMF_ENGINE_VERSION);
    uint64_t size = smf_load_le(file.data + SMF_HEADER_SIZE_AT, sizeof(uint64_t));
    if (size != file.size)
        return SMF_DAMAGED(error, "it is %s, with %zu bytes instead of %" PRIu64,
                           size > file.size ? "truncated" : "too long", file.size, size);
    *section_count = smf_load_le(file.data + SMF_HEADER_SECTIONS_AT, sizeof(uint32_t));
    if (*section_count > MAX_SECTIONS)
        return SMF_DAMAGED(error, "it has %zu sections, past the limit of %d", *section_count, MAX_SECTIONS);
    return SMF_OK;
}

/* The first release of the format has no optional features, so every name is unknown. */
static smf_status refuse_feature(smf_bytes name, smf_error *error) {
    int shown = 0;
    while (shown < FEATURE_NAME_SHOWN && (size_t)shown < name.size && name.data[shown] >= ' ' &&
           name.data[shown] <= '~')
        shown++;
    return SMF_FAIL(
        error, SMF_ERROR_UNSUPPORTED,
        "the engine needs the feature '%.*s', which smforge %s does not know; upgrade smforge, or "
        "build the engine with this release",
        shown, (const char *)name.data, SMF_VERSION);
}

static smf_status keep_section(const uint8_t *type, smf_bytes payload, smf_sections *sections,
                               smf_error *error) {
    if (memcmp(type, SMF_SECTION_NEED, SMF_SECTION_TYPE_BYTES) == 0)
        return refuse_feature(payload, error);
    if (memcmp(type, SMF_SECTION_BLOB, SMF_SECTION_TYPE_BYTES) == 0)
        return smf_blob_over(payload, &sections->blobs[sections->blob_count++], error);
    if (memcmp(type, SMF_SECTION_PLAN, SMF_SECTION_TYPE_BYTES) == 0) {
        if (sections->plan.data)
            return SMF_DAMAGED(error, "it has two %s sections", SMF_SECTION_PLAN);
        sections->plan = payload;
    }
    return SMF_OK;
}

static smf_status read_section(smf_bytes file, size_t *offset, smf_sections *sections, smf_error *error) {
    const uint8_t *start = file.data + *offset;
    size_t left = file.size - *offset;
    size_t size = SMF_SECTION_HEADER_BYTES;
    if (size <= left)
        size += smf_load_le(start + SMF_SECTION_SIZE_AT, sizeof(uint32_t));
    if (size > left)
        return SMF_DAMAGED(error, "the section at byte %zu runs past the end", *offset);
    if (smf_load_le(start, sizeof(uint64_t)) !=
        smf_checksum(start + SMF_SECTION_TYPE_AT, size - SMF_SECTION_TYPE_AT))
        return SMF_DAMAGED(error, "the checksum of the section at byte %zu is wrong", *offset);
    *offset += size;
    smf_bytes payload = {start + SMF_SECTION_HEADER_BYTES, size - SMF_SECTION_HEADER_BYTES};
    return keep_section(start + SMF_SECTION_TYPE_AT, payload, sections, error);
}

smf_status smf_sections_read(smf_bytes file, smf_arena *arena, smf_sections *sections, smf_error *error) {
    size_t section_count = 0;
    SMF_TRY(read_header(file, &section_count, error));
    *sections = (smf_sections){.blobs = smf_arena_alloc(arena, section_count, sizeof(smf_blob))};
    if (!sections->blobs)
        return SMF_FAIL_MEMORY(error);
    size_t offset = SMF_HEADER_BYTES;
    for (size_t i = 0; i < section_count; i++)
        SMF_TRY(read_section(file, &offset, sections, error));
    if (offset != file.size)
        return SMF_DAMAGED(error, "%zu bytes follow its last section", file.size - offset);
    if (!sections->plan.data)
        return SMF_DAMAGED(error, "it has no %s section", SMF_SECTION_PLAN);
    return SMF_OK;
}
