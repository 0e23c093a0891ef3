/* The checks of a grouped GEMM that make calls of their own. */
#ifndef SMF_VERIFY_GROUPED_GROUPED_H
#define SMF_VERIFY_GROUPED_GROUPED_H

#include "verify/gemm/gemm.h"

/* call.c */
/* The expert of a row's choice, which is negative for padding. */
int64_t verify_grouped_expert(const verify_trial *trial, int64_t row, int64_t choice);

/* dense.c */
/* Narrows the shape to one that a dense GEMM of the engine can take too, and adds that GEMM's shape. Returns
 * false if the engine has none with the same arithmetic. */
bool verify_grouped_add_dense_twin(verify_cases *cases, const smf_route *route, smf_op_desc *shape);
smf_status verify_grouped_compare_dense(const verify_trial *trial, verify_output *y, smf_error *error);

/* bad_id.c */
smf_status verify_grouped_try_bad_id(const verify_trial *trial, verify_output *y, smf_error *error);

#endif
