/* Reading an engine file's header and sections. */
#include "engine/features.h"
#include "engine/format.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum {
    FEATURE_NAME_SHOWN = 64
};

typedef struct section {
    const uint8_t *type;
    smf_bytes payload;
} section;

uint64_t smf_checksum(const void *bytes, size_t size) {
    return XXH64(bytes, size, 0);
}

static size_t section_count(smf_bytes file) {
    return smf_load_le(file.data + SMF_HEADER_SECTIONS_AT, sizeof(uint32_t));
}

smf_status smf_header_read(smf_bytes start, size_t *file_size, smf_error *error) {
    if (start.size == 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "the engine is empty; make one with `smforge build`");
    if (memcmp(start.data, SMF_ENGINE_MAGIC, start.size < SMF_MAGIC_BYTES ? start.size : SMF_MAGIC_BYTES) !=
        0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "this is not an smforge engine; make one with `smforge build`");
    if (start.size < SMF_HEADER_BYTES)
        return SMF_DAMAGED(error, "it is truncated after %zu bytes", start.size);
    if (smf_load_le(start.data + SMF_HEADER_CHECKSUM_AT, sizeof(uint64_t)) !=
        smf_checksum(start.data, SMF_HEADER_CHECKSUM_AT))
        return SMF_DAMAGED(error, "the checksum of its %s is wrong", "header");

    uint64_t version = smf_load_le(start.data + SMF_HEADER_VERSION_AT, sizeof(uint32_t));
    if (version != SMF_ENGINE_VERSION)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the engine has format version %" PRIu64 ", and smforge %s reads version %d; upgrade "
                        "smforge, or build the engine with this release",
                        version, SMF_VERSION, SMF_ENGINE_VERSION);
    uint64_t size = smf_load_le(start.data + SMF_HEADER_SIZE_AT, sizeof(uint64_t));
    if (size > SMF_MAX_ENGINE_BYTES)
        return SMF_TOO_LARGE(error, "it has %" PRIu64 " bytes, past the limit of %d", size,
                             SMF_MAX_ENGINE_BYTES);
    if (section_count(start) > SMF_MAX_SECTIONS)
        return SMF_TOO_LARGE(error, "it has %zu sections, past the limit of %d", section_count(start),
                             SMF_MAX_SECTIONS);
    *file_size = size;
    return SMF_OK;
}

/* Takes the file's next section. Returns false at the end, or if that section overruns the file. */
static bool take_section(smf_bytes file, size_t *offset, section *found) {
    const uint8_t *start = file.data + *offset;
    size_t left = file.size - *offset;
    if (left < SMF_SECTION_HEADER_BYTES)
        return false;
    size_t size = smf_load_le(start + SMF_SECTION_SIZE_AT, sizeof(uint32_t));
    if (size > left - SMF_SECTION_HEADER_BYTES)
        return false;
    *found = (section){start + SMF_SECTION_TYPE_AT, {start + SMF_SECTION_HEADER_BYTES, size}};
    *offset += SMF_SECTION_HEADER_BYTES + size;
    return true;
}

static bool has_type(section found, const char *type) {
    return memcmp(found.type, type, SMF_SECTION_TYPE_BYTES) == 0;
}

static smf_status check_feature(smf_bytes name, smf_error *error) {
    if (smf_knows_feature((const char *)name.data, name.size))
        return SMF_OK;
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

/* Reads no payload except the names of features, since a feature may change what other payloads mean. */
static smf_status check_framing(smf_bytes file, smf_error *error) {
    size_t end = SMF_HEADER_BYTES;
    for (size_t i = 0; i < section_count(file); i++) {
        size_t start = end;
        section found;
        if (!take_section(file, &end, &found))
            return SMF_DAMAGED(error, "the section at byte %zu runs past the end", start);
        if (smf_load_le(file.data + start, sizeof(uint64_t)) !=
            smf_checksum(found.type, end - start - SMF_SECTION_TYPE_AT))
            return SMF_DAMAGED(error, "the checksum of the section at byte %zu is wrong", start);
        if (has_type(found, SMF_SECTION_NEED))
            SMF_TRY(check_feature(found.payload, error));
    }
    return end == file.size ? SMF_OK
                            : SMF_DAMAGED(error, "%zu bytes follow its last section", file.size - end);
}

static smf_status keep_section(section found, smf_sections *sections, smf_error *error) {
    if (has_type(found, SMF_SECTION_BLOB))
        return smf_blob_over(found.payload, &sections->blobs[sections->blob_count++], error);
    if (has_type(found, SMF_SECTION_PLAN)) {
        if (sections->plan.data)
            return SMF_DAMAGED(error, "it has two %s sections", SMF_SECTION_PLAN);
        sections->plan = found.payload;
    }
    return SMF_OK;
}

smf_status smf_sections_read(smf_bytes file, smf_arena *arena, smf_sections *sections, smf_error *error) {
    size_t size = 0;
    SMF_TRY(smf_header_read(file, &size, error));
    if (file.size < size)
        return SMF_DAMAGED(error, "it is truncated, with %zu bytes of %zu", file.size, size);
    if (file.size > size)
        return SMF_DAMAGED(error, "it is too long, and should end after %zu bytes", size);
    SMF_TRY(check_framing(file, error));

    *sections = (smf_sections){.blobs = smf_arena_alloc(arena, section_count(file), sizeof(smf_blob))};
    if (!sections->blobs)
        return SMF_FAIL_MEMORY(error);
    section found;
    for (size_t offset = SMF_HEADER_BYTES; take_section(file, &offset, &found);)
        SMF_TRY(keep_section(found, sections, error));
    return sections->plan.data ? SMF_OK : SMF_DAMAGED(error, "it has no %s section", SMF_SECTION_PLAN);
}
