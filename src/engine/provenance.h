/* Where an engine comes from. No call depends on any of it, and diff --fail-on ignores it. */
#ifndef SMF_ENGINE_PROVENANCE_H
#define SMF_ENGINE_PROVENANCE_H

#include "base/arena.h"

#include <smforge/engine.h>

enum {
    SMF_MAX_METADATA_ENTRIES = 256,
    SMF_MAX_METADATA_KEY_BYTES = 127,
    SMF_MAX_METADATA_VALUE_BYTES = 4096,
};

typedef struct smf_metadata_entry {
    const char *key, *value;
} smf_metadata_entry;

/* By ascending key, so that the order in which it was given leaves no trace. A zeroed one is empty. */
typedef struct smf_metadata {
    smf_metadata_entry *items;
    size_t count;
} smf_metadata;

/* A target of the profile that the engine lacks, or holds for another card than the profile names. */
typedef struct smf_absent_target {
    smf_compute_capability cc;
    const char *device_name; /* NULL unless the profile names a card */
    bool is_optional;        /* only `all` names it, so a build whose NVRTC is too old leaves it out */
} smf_absent_target;

typedef struct smf_provenance {
    uint64_t merge_key;         /* of the profile and the release; only parts that agree in it merge */
    const char *profile_digest; /* NULL in an engine of release 0.1.0 */
    smf_metadata metadata;
    smf_absent_target *absent_targets; /* in ascending order */
    size_t absent_target_count;
} smf_provenance;

/* NULL if the key is not there. */
const char *smf_metadata_find(const smf_metadata *metadata, const char *key);
/* Copies both texts into the arena, or with a NULL value removes the key. The entries must have come from
 * this call alone. Nothing changes if it fails. */
smf_status smf_metadata_set(smf_metadata *metadata, smf_arena *arena, const char *key, const char *value,
                            smf_error *error);
/* The same for "KEY=VALUE". */
smf_status smf_metadata_assign(smf_metadata *metadata, smf_arena *arena, const char *assignment,
                               smf_error *error);
/* Sets each entry of more. */
smf_status smf_metadata_set_all(smf_metadata *metadata, smf_arena *arena, const smf_metadata *more,
                                smf_error *error);

/* What a decoded one must satisfy. */
smf_status smf_provenance_check(const smf_provenance *provenance, smf_error *error);

#endif
