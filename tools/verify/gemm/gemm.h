/* What the cases of the dense and the grouped GEMM share. */
#ifndef SMF_VERIFY_GEMM_GEMM_H
#define SMF_VERIFY_GEMM_GEMM_H

#include "verify/cases.h"
#include "verify/trial.h"

/* cases.c */
/* Returns the step in k that every route of the operation can take. */
int64_t verify_gemm_depth_step(const smf_op_plan *op);
/* Returns the first route that promises the same bits, which is the one for the fewest rows. */
const smf_route *verify_gemm_first_agreeing(const verify_cases *cases, const smf_route *route);
const smf_route *verify_gemm_route_for(const smf_op_plan *op, int64_t rows);

/* call.c */
static inline int64_t verify_gemm_token(const verify_trial *trial, int64_t row) {
    return (trial->item->gemm.first_token + row) % trial->item->gemm.tokens;
}

verify_window verify_gemm_read(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                               verify_buffer *buffer);
smf_status verify_gemm_place_weights(verify_trial *trial, smf_error *error);
smf_status verify_gemm_reference(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                                 smf_error *error);
/* Whether the row is among those of a real shape that are judged. */
bool verify_gemm_judges(const verify_trial *trial, int64_t row);

#endif
