/* Lists of targets as people write them. */
#ifndef SMF_CONFIG_TARGETS_H
#define SMF_CONFIG_TARGETS_H

#include "target/architecture.h"
#include "target/cards/card.h"

typedef struct smf_target {
    smf_compute_capability cc; /* a known target */
    bool has_device;           /* one was named; else the typical card stands in */
    smf_device_properties device;
    char assumed[SMF_CARD_REMARK_BYTES]; /* about that device, or empty */
    bool is_shared;     /* other cards were named too, and the device has only what they all have */
    bool is_optional;   /* only `all` named it, so a build may leave it out */
    char absent_suffix; /* as in 8.0a, or NUL */
} smf_target;

/* Ascending and without repeats. A zeroed one is empty. */
typedef struct smf_targets {
    bool is_current; /* then count is 0 */
    bool has_cpu;    /* it was named; every engine has a plan for it, so alone it means no GPU */
    size_t count;
    size_t entries_read; /* repeats included */
    smf_target items[SMF_MAX_ARCHITECTURES];
} smf_targets;

/* Adds a list such as "8.0;8.6+PTX", "Ampere" or "l4, prod.json". Relative paths start from folder, which is
 * empty or ends with a slash. After a failure the list may hold some of the entries. */
smf_status smf_targets_parse(smf_targets *targets, const char *list, const char *folder, smf_error *error);
/* Adds a known target or SMF_CC_CURRENT. */
smf_status smf_targets_add(smf_targets *targets, smf_compute_capability cc, smf_error *error);
/* Adds the target that serves a device, or fails with the reason that none does. assumed may be empty. */
smf_status smf_targets_add_device(smf_targets *targets, const smf_device_properties *device,
                                  const char *assumed, smf_error *error);
/* NULL if it is not in the list. */
const smf_target *smf_targets_find(const smf_targets *targets, smf_compute_capability cc);

#endif
