/* The parts of verify_attention_kind. */
#ifndef SMF_VERIFY_ATTENTION_H
#define SMF_VERIFY_ATTENTION_H

#include "verify/trial.h"

void verify_attention_list_cases(verify_cases *cases);

/* Returns the factor on a query's values. Neighbouring turns give scores of very different sizes. */
float verify_query_factor(const smf_op_desc *desc, int64_t turn);

typedef struct verify_page {
    const verify_span *span; /* NULL if the page is unused */
    int64_t first_position;
} verify_page;

/* Where a case's sequences lie. */
typedef struct verify_cache {
    verify_page *pages;
    int64_t page_count, columns;
    int32_t *block_table; /* [sequences, columns] */
    int64_t *query_starts;
} verify_cache;

/* Deals the sequences out to shuffled pages. It lives as long as the trial; NULL without memory. */
const verify_cache *verify_attention_cache(const verify_trial *trial);
/* An entry of block_table, query_starts or kv_lengths, for a trial whose kind_state is that cache. */
int64_t verify_batch_index(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                           int64_t column);

#endif
