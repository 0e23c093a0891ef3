/* The batch of a kind with a pool of states. */
#ifndef SMF_CPU_STATES_H
#define SMF_CPU_STATES_H

#include "base/error.h"

typedef struct smf_state_batch {
    const int32_t *query_starts, *read_slots, *write_slots;
    int64_t sequences, tokens, slots;
} smf_state_batch;

#define SMF_STATE_BATCH(args)                                                                                \
    ((smf_state_batch){(args)->query_starts, (args)->read_slots, (args)->write_slots, (args)->sequences,     \
                       (args)->tokens, (args)->slots})

/* Refuses starts that do not rise within the tokens, a slot past the pool, and one that a sequence writes
 * while another uses it. */
smf_status smf_check_state_batch(smf_state_batch batch, smf_error *error);

#endif
