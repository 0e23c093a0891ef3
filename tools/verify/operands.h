/* Putting a trial's operands on the device, as its kind describes their values. */
#ifndef SMF_VERIFY_OPERANDS_H
#define SMF_VERIFY_OPERANDS_H

#include "verify/trial.h"

/* Adds gaps to the strides of the named tensor, from its outermost axis in. An awkward case also puts the
 * heads of its caches outermost. */
static inline void verify_spread(verify_trial *trial, const char *name, int64_t outer, int64_t middle,
                                 int64_t inner) {
    harness_call_spread(&trial->call, harness_tensor_of(&trial->call, name),
                        (int64_t[]){outer, middle, inner}, trial->item->layout == VERIFY_AWKWARD);
}

/* Whether the tensor is an fp8 cache's k_scale or v_scale. */
static inline bool verify_is_cache_scale(const verify_trial *trial, const harness_tensor *tensor) {
    return trial->call.kind->has_cache && tensor->rank == 1 && !harness_holds_indices(tensor);
}

/* Gives one entry of such a tensor: between half and twice `typical`, and different for each head. */
verify_window verify_cache_scale(const verify_trial *trial, const harness_tensor *tensor, int64_t kv_head,
                                 float typical, verify_buffer *buffer);

/* Finds the outputs of a laid-out call, and uploads each input that the kind has not placed itself. */
smf_status verify_place_inputs(verify_trial *trial, smf_error *error);
/* Uploads one input. The caller frees *memory, after a failure too. */
smf_status verify_upload_input(const verify_trial *trial, const harness_tensor *tensor, void **memory,
                               smf_error *error);
/* Fills those outputs that the launch also reads, and launches. */
smf_status verify_launch(const verify_trial *trial, const harness_launch *launch,
                         const verify_output *outputs, smf_error *error);
/* Asks the oracle for each value of the piece. */
smf_status verify_expect_all(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                             smf_error *error);

#endif
