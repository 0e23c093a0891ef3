/* The parts of verify_gemm_kind. */
#ifndef SMF_VERIFY_GEMM_H
#define SMF_VERIFY_GEMM_H

#include "verify/trial.h"

void verify_gemm_list_cases(verify_cases *cases);
smf_status verify_gemm_reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                                 smf_error *error);

/* The inputs behind one row or column of y. */
verify_window verify_gemm_x(const verify_trial *trial, int64_t row);
verify_window verify_gemm_w(const verify_trial *trial, int64_t column);
verify_window verify_gemm_bias(const verify_trial *trial, int64_t column);
float verify_gemm_x_scale(const verify_trial *trial, int64_t row);
float verify_gemm_w_scale(const verify_trial *trial, int64_t column);

#endif
