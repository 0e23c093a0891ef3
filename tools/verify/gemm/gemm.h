/* The parts of verify_gemm_kind. */
#ifndef SMF_VERIFY_GEMM_H
#define SMF_VERIFY_GEMM_H

#include "verify/trial.h"

void verify_gemm_list_cases(verify_cases *cases);

#endif
