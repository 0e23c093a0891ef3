/* Judging results. Through the ledger, every call is compared with all before it, whatever their batches,
 * chunks and routes were. */
#ifndef SMF_VERIFY_JUDGE_H
#define SMF_VERIFY_JUDGE_H

#include "verify/trial.h"

/* Checks f32 outputs: guards, accuracy, and bits against the ledger. */
smf_status verify_judge(const verify_trial *trial, verify_output *outputs, smf_error *error);
/* A second launch of the same call must give the first one's bits, or those rounded to its narrower type. */
smf_status verify_judge_repeat(const verify_trial *trial, verify_output *first, verify_output *second,
                               smf_error *error);

#endif
