/* Users' own kernels, as a configuration holds them. */
#ifndef SMF_CONFIG_CUSTOM_KERNEL_H
#define SMF_CONFIG_CUSTOM_KERNEL_H

#include "config/custom/sources.h"
#include "target/architecture.h"

#include <smforge/config.h>

/* One way of building a kernel. */
typedef struct smf_alternative {
    const char *name, *entry, *require;
    const smf_embedded_file *files; /* those of an smf_sources */
    uint64_t files_digest;
    uint64_t source_key; /* equal where a profile names the same source and folders; 0 from a call */
    smf_strings defines;
    smf_compute_capability targets[SMF_MAX_ARCHITECTURES];
    size_t target_count; /* 0 for any */
    int32_t shared_bytes;
    bool architecture_specific;
} smf_alternative;

/* In the order given; those of one name are the alternatives of one kernel. */
typedef struct smf_alternatives {
    smf_alternative *items;
    size_t count;
    smf_source_costs costs;
    size_t target_entries; /* in all their lists, since a card takes time to look up */
} smf_alternatives;

/* folder is the profile's, empty or ending with a slash; NULL for a call. After any failure the list is as it
 * was. */
smf_status smf_alternatives_add(smf_alternatives *list, const smf_custom_kernel_desc *desc,
                                const char *folder, smf_arena *arena, smf_error *error);
/* A failure to allocate stays in the arena. */
smf_alternatives smf_alternatives_copy(const smf_alternatives *list, smf_arena *arena);

#endif
