/* The parts of verify_attention_kind. */
#ifndef SMF_VERIFY_ATTENTION_H
#define SMF_VERIFY_ATTENTION_H

#include "verify/trial.h"

/* A query token, and how long its sequence is in this call. */
typedef struct verify_token {
    int64_t sequence, position, length;
} verify_token;

void verify_attention_list_cases(verify_cases *cases);
smf_status verify_attention_reference(const verify_trial *trial, int64_t row, verify_expected *expected,
                                      smf_error *error);

verify_token verify_attention_token(const verify_trial *trial, int64_t row);
/* The first position that a token sees. */
int64_t verify_attention_first_key(const smf_op_desc *desc, int64_t position);
/* Writes one head's query in the operation's input type. */
void verify_attention_query(const verify_trial *trial, verify_token token, int64_t head, void *bytes);
verify_window verify_attention_key(const verify_trial *trial, int64_t sequence, int64_t position,
                                   int64_t kv_head);
verify_window verify_attention_value(const verify_trial *trial, int64_t sequence, int64_t position,
                                     int64_t kv_head);

/* Lays the case's sequences out in shuffled pages, uploads caches and tables, and sets their arguments. */
smf_status verify_attention_upload_cache(verify_trial *trial, smf_error *error);

#endif
