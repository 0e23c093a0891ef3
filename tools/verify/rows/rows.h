/* The parts of verify_rows_kind, which serves every kind that takes each token alone. */
#ifndef SMF_VERIFY_ROWS_ROWS_H
#define SMF_VERIFY_ROWS_ROWS_H

#include "verify/trial.h"

enum {
    VERIFY_ROW_TOKENS = 7 /* distinct ones; a prime, so that rows a whole block apart hold different tokens */
};

void verify_rows_list_cases(verify_cases *cases);

#endif
