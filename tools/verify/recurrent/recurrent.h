/* A case of a convolution or a recurrence, cut into the calls that carry its sequences' states. */
#ifndef SMF_VERIFY_RECURRENT_RECURRENT_H
#define SMF_VERIFY_RECURRENT_RECURRENT_H

#include "verify/trial.h"

/* The sequence that gets a case's bad slot. */
enum {
    VERIFY_FAULTY_SEQUENCE = 1
};

typedef struct verify_step {
    verify_span spans[VERIFY_RECURRENT_SEQUENCES];
    int64_t sequences, first_row, rows, longest;
} verify_step;

/* The trial's tensors hold the rows of all steps, one step after the other. */
typedef struct verify_steps {
    verify_step *items;
    size_t count;
    int64_t sequences, rows;
} verify_steps;

/* Odd sequences continue from a saved state. Even ones start fresh, with NaN in their slot. */
static inline bool verify_has_saved_state(int64_t sequence) {
    return sequence % 2 == 1;
}

/* Where a sequence starts. It has the next slot too, and slot 0 is nobody's. */
static inline int64_t verify_home_slot(int64_t sequence) {
    return 2 * sequence + 1;
}

/* Returns NULL without memory. */
const verify_steps *verify_recurrent_steps(const verify_trial *trial);
smf_status verify_recurrent_launch(const verify_trial *trial, const harness_launch *launch,
                                   const verify_output *outputs, smf_error *error);

#endif
