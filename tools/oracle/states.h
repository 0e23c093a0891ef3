/* What the oracles of the kinds with a pool of states share. */
#ifndef SMF_ORACLE_STATES_H
#define SMF_ORACLE_STATES_H

#include "oracle/oracle.h"

typedef struct oracle_sequence {
    int64_t first_row, read_slot;
} oracle_sequence;

/* The sequence that has this row. */
static inline oracle_sequence oracle_sequence_of(const oracle_call *call, int64_t row) {
    int64_t index = 0;
    while (oracle_index(call, "query_starts", index + 1, 0) <= row)
        index++;
    return (oracle_sequence){oracle_index(call, "query_starts", index, 0),
                             oracle_index(call, "read_slots", index, 0)};
}

/* The sequences share the rows evenly. Each reads one slot and writes another, so that a call can be
 * repeated. */
static inline void oracle_choose_slots(harness_call *call, int64_t tokens) {
    (void)tokens;
    *harness_size(call, "slots") = 2 * *harness_size(call, "sequences");
}

static inline int64_t oracle_choose_state_index(const harness_call *call, const harness_tensor *tensor,
                                                int64_t row, int64_t column, int64_t token) {
    (void)column, (void)token;
    if (tensor == harness_tensor_of(call, "query_starts"))
        return row * *harness_size(call, "tokens") / *harness_size(call, "sequences");
    return 2 * row + (tensor == harness_tensor_of(call, "write_slots"));
}

#endif
