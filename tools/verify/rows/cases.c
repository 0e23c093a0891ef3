/* Which calls verify a row operation. All have its real shape, and few distinct tokens keep them cheap. */
#include "verify/rows/rows.h"

#include "base/arithmetic.h"

enum {
    SIMULATED_VALUES = 1 << 16, /* in the largest call, unless a few tokens have more */
    NATIVE_VALUES = 1 << 21,
    PADDING_PERIOD = 5,
};

int64_t verify_rows_token(const verify_trial *trial, int64_t row) {
    return (trial->item->rows.first_token + row) % VERIFY_ROW_TOKENS;
}

bool verify_rows_is_padding(const verify_trial *trial, int64_t row) {
    return trial->item->rows.extras && row % PADDING_PERIOD == 1;
}

bool verify_rows_identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    const verify_rows_case *item = &trial->item->rows;
    /* Only a norm's optional tensors change its result. */
    int options = trial->shape->desc.kind == SMF_OP_NORM ? item->extras << 1 | item->unweighted : 0;
    *key = (uint64_t)(verify_rows_token(trial, row) << 2 | options);
    return true;
}

void verify_rows_describe_shape(const smf_op_desc *desc, smf_text *text) {
    if (desc->width)
        smf_text_append(text, "width=%lld", (long long)desc->width);
    else
        smf_text_append(text, "kv_heads=%d head_dim=%d", desc->kv_heads, desc->head_dim);
}

void verify_rows_describe_case(const verify_case *item, smf_text *text) {
    smf_text_append(text, " tokens=%lld%s%s%s", (long long)item->rows.tokens,
                    item->rows.extras ? ", every option" : "", item->rows.unweighted ? ", no weight" : "",
                    item->rows.in_place ? ", in place" : "");
}

void verify_rows_name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    int64_t first_width = trial->extents[0].parts * trial->extents[0].width;
    smf_text_append(text, "%soutput[%lld, %lld]", column < first_width ? "" : "second ", (long long)row,
                    (long long)(column < first_width ? column : column - first_width));
}

static void add(verify_cases *cases, verify_case item) {
    item.shape = verify_cases_shape(cases, &cases->op->desc, true);
    item.rows.tokens = smf_min(item.rows.tokens, cases->op->max_tokens);
    verify_cases_add(cases, &item);
}

/* A prefill in both output types, then its tokens one at a time, then a chunk of it. */
static void add_prefill_and_steps(verify_cases *cases) {
    add(cases, (verify_case){
                   .bits_check = VERIFY_DECODE_BITS, .again_narrow = true, .rows.tokens = VERIFY_ROW_TOKENS});
    for (int64_t token = 1; token < VERIFY_ROW_TOKENS; token += 2)
        add(cases,
            (verify_case){.bits_check = VERIFY_DECODE_BITS, .rows = {.tokens = 1, .first_token = token}});
    add(cases, (verify_case){.bits_check = VERIFY_CHUNK_BITS,
                             .layout = VERIFY_PADDED,
                             .rows = {.tokens = 2, .first_token = 4}});
}

/* One row past a block, with gaps and with each optional tensor. */
static void add_variant(verify_cases *cases, const smf_route *route) {
    int64_t tokens = smf_max(verify_sizes_of(route->boundaries.rows, 1).at[0] + 1, 3);
    verify_case item = {.variant = route->variant,
                        .bits_check = VERIFY_ROUTE_BITS,
                        .layout = VERIFY_AWKWARD,
                        .again = true,
                        .again_narrow = true,
                        .rows = {.tokens = tokens, .extras = true, .in_place = true}};
    add(cases, item);
    if (cases->op->desc.kind != SMF_OP_NORM)
        return;
    add(cases, (verify_case){.variant = route->variant,
                             .bits_check = VERIFY_DECODE_BITS,
                             .rows = {.tokens = 1, .first_token = 2, .extras = true}});
    add(cases, (verify_case){.variant = route->variant,
                             .bits_check = VERIFY_ROUTE_BITS,
                             .rows = {.tokens = 1, .unweighted = true}});
}

static void add_large_batch(verify_cases *cases) {
    const smf_op_desc *desc = &cases->op->desc;
    int64_t token_values = smf_max(desc->heads + desc->kv_heads, 1) * (desc->width + desc->head_dim);
    int64_t tokens = smf_max((cases->budget.can_sample ? SIMULATED_VALUES : NATIVE_VALUES) / token_values, 2);
    add(cases, (verify_case){.bits_check = VERIFY_BATCH_BITS,
                             .all_sms = true,
                             .rows = {.tokens = tokens, .first_token = 3}});
    if (tokens < cases->op->max_tokens)
        smf_strings_add(&cases->left_out, cases->arena, "calls of more than %lld tokens",
                        (long long)smf_max(tokens, VERIFY_ROW_TOKENS));
}

void verify_rows_list_cases(verify_cases *cases) {
    add_prefill_and_steps(cases);
    for (size_t i = 0; i < cases->op->route_count; i++)
        if (verify_leads_variant(cases->op, i))
            add_variant(cases, &cases->op->routes[i]);
    add_large_batch(cases);
}
