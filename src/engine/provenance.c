#include "engine/provenance.h"

#include "base/utf8.h"
#include "engine/plan.h"

#include <string.h>

/* The index of the key, or of the entry before which it belongs. */
static size_t place_of(const smf_metadata *metadata, const char *key) {
    size_t at = 0;
    while (at < metadata->count && strcmp(metadata->items[at].key, key) < 0)
        at++;
    return at;
}

const char *smf_metadata_find(const smf_metadata *metadata, const char *key) {
    size_t at = place_of(metadata, key);
    return at < metadata->count && strcmp(metadata->items[at].key, key) == 0 ? metadata->items[at].value
                                                                             : NULL;
}

static smf_status check_entry(const char *key, const char *value, smf_error *error) {
    if (!*key || strlen(key) > SMF_MAX_METADATA_KEY_BYTES || strchr(key, '=') || key[smf_utf8_span(key)])
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "'%.64s' cannot be a key of metadata; use 1 to %d bytes of UTF-8 without '='", key,
                        SMF_MAX_METADATA_KEY_BYTES);
    if (value && strlen(value) > SMF_MAX_METADATA_VALUE_BYTES)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "the metadata '%s' is longer than the limit of %d bytes; shorten it", key,
                        SMF_MAX_METADATA_VALUE_BYTES);
    if (value && value[smf_utf8_span(value)])
        return SMF_FAIL(error, SMF_ERROR_INPUT, "the metadata '%s' is not UTF-8; convert it", key);
    return SMF_OK;
}

static smf_status insert(smf_metadata *metadata, smf_arena *arena, smf_metadata_entry entry,
                         smf_error *error) {
    if (metadata->count == SMF_MAX_METADATA_ENTRIES)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "metadata has more than the limit of %d keys; remove some",
                        SMF_MAX_METADATA_ENTRIES);
    if (!metadata->items)
        metadata->items = smf_arena_alloc(arena, SMF_MAX_METADATA_ENTRIES, sizeof entry);
    if (!metadata->items)
        return SMF_FAIL_MEMORY(error);
    size_t at = place_of(metadata, entry.key);
    memmove(&metadata->items[at + 1], &metadata->items[at], (metadata->count++ - at) * sizeof entry);
    metadata->items[at] = entry;
    return SMF_OK;
}

smf_status smf_metadata_set(smf_metadata *metadata, smf_arena *arena, const char *key, const char *value,
                            smf_error *error) {
    SMF_TRY(check_entry(key, value, error));
    size_t at = place_of(metadata, key);
    bool is_there = smf_metadata_find(metadata, key) != NULL;
    if (!value) {
        if (is_there)
            memmove(&metadata->items[at], &metadata->items[at + 1],
                    (--metadata->count - at) * sizeof *metadata->items);
        return SMF_OK;
    }
    smf_metadata_entry entry = {smf_arena_strdup(arena, key), smf_arena_strdup(arena, value)};
    SMF_TRY(smf_arena_status(arena, error));
    if (!is_there)
        return insert(metadata, arena, entry, error);
    metadata->items[at] = entry;
    return SMF_OK;
}

smf_status smf_metadata_assign(smf_metadata *metadata, smf_arena *arena, const char *assignment,
                               smf_error *error) {
    size_t length = strcspn(assignment, "=");
    if (!assignment[length])
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "'%.64s' gives no value; write KEY=VALUE, as in commit=9f2c1e0", assignment);
    const char *key = smf_arena_printf(arena, "%.*s", (int)length, assignment);
    SMF_TRY(smf_arena_status(arena, error));
    return smf_metadata_set(metadata, arena, key, assignment + length + 1, error);
}

smf_status smf_metadata_set_all(smf_metadata *metadata, smf_arena *arena, const smf_metadata *more,
                                smf_error *error) {
    for (size_t i = 0; i < more->count; i++)
        SMF_TRY(smf_metadata_set(metadata, arena, more->items[i].key, more->items[i].value, error));
    return SMF_OK;
}

smf_status smf_provenance_check(const smf_provenance *provenance, smf_error *error) {
    const smf_metadata_entry *entries = provenance->metadata.items;
    for (size_t i = 0; i < provenance->metadata.count; i++) {
        SMF_TRY(check_entry(entries[i].key, entries[i].value, error));
        if (i > 0 && strcmp(entries[i - 1].key, entries[i].key) >= 0)
            return SMF_FAIL(error, SMF_ERROR_INPUT, "the metadata '%s' is repeated or out of order",
                            entries[i].key);
    }
    const smf_absent_target *absent = provenance->absent_targets;
    for (size_t i = 0; i < provenance->absent_target_count; i++)
        if (absent[i].cc <= (i > 0 ? absent[i - 1].cc : SMF_CC_NONE))
            return SMF_FAIL(error, SMF_ERROR_INPUT, "the absent target sm_%d is repeated or out of order",
                            (int)absent[i].cc);
    return SMF_OK;
}

const char *smf_engine_profile_digest(const smf_engine *engine) {
    const char *digest = engine ? smf_engine_plan(engine)->provenance.profile_digest : NULL;
    return digest ? digest : "";
}

const char *smf_engine_metadata(const smf_engine *engine, const char *key) {
    return engine && key ? smf_metadata_find(&smf_engine_plan(engine)->provenance.metadata, key) : NULL;
}

const char *smf_engine_metadata_key(const smf_engine *engine, size_t index) {
    const smf_metadata *metadata = engine ? &smf_engine_plan(engine)->provenance.metadata : NULL;
    return metadata && index < metadata->count ? metadata->items[index].key : NULL;
}
