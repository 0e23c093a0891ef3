/* What the planners of the kinds with a pool of states share. */
#ifndef SMF_PLAN_STATES_H
#define SMF_PLAN_STATES_H

#include "plan/variant.h"

/* A kernel that starts with the arguments of kernels/recurrent/batch.cuh. */
typedef struct smf_state_kernel {
    const char *source;
    int64_t chunk;     /* the values that a thread loads at once */
    int blocks_per_sm; /* which sets its registers */
    int shared_bytes;
    smf_expression parts, places; /* the blocks across a token, and along the batch */
} smf_state_kernel;

/* Starts the launch, and adds the batch's arguments. */
void smf_draft_state_launch(smf_draft *draft, const smf_problem *problem, const smf_state_kernel *kernel);

#endif
