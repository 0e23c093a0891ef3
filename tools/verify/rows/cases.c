/* Which calls verify a row operation. Few distinct tokens keep them cheap. */
#include "verify/cases.h"

#include "internal/support.h"

enum {
    SIMULATED_VALUES = 1 << 16, /* values in the largest simulated call, unless two tokens have more */
    NATIVE_VALUES = 1 << 21,
    BYTES_PER_VALUE = 20,   /* at most: an input, and two outputs in each of two launches, all in f32 */
    WIDEST_TOKEN = 1 << 24, /* values; two such tokens stay within 1 GiB */
};

typedef struct planner {
    verify_cases *cases;
    size_t shape;
    int64_t most_tokens; /* in one call */
    uint32_t usual_options;
    bool has_options;
} planner;

static void add(const planner *plan, verify_case item) {
    item.shape = plan->shape;
    item.rows.options |= item.rows.is_bare ? 0 : plan->usual_options;
    item.rows.tokens = smf_min(smf_min(item.rows.tokens, plan->most_tokens), plan->cases->op->max_tokens);
    verify_cases_add(plan->cases, &item);
}

/* Adds a prefill in both output types, split into calls as its size needs, then some of its tokens one at a
 * time, then a chunk of it. */
static void add_prefill_and_steps(const planner *plan) {
    for (int64_t first = 0; first < VERIFY_ROW_TOKENS; first += plan->most_tokens)
        add(plan, (verify_case){.bits_check = VERIFY_DECODE_BITS,
                                .again_narrow = true,
                                .rows = {.tokens = VERIFY_ROW_TOKENS - first, .first_token = first}});
    for (int64_t token = 1; token < VERIFY_ROW_TOKENS; token += 2)
        add(plan,
            (verify_case){.bits_check = VERIFY_DECODE_BITS, .rows = {.tokens = 1, .first_token = token}});
    add(plan, (verify_case){.bits_check = VERIFY_CHUNK_BITS,
                            .layout = VERIFY_PADDED,
                            .rows = {.tokens = 2, .first_token = 4}});
}

/* Tests one variant at one row more than a CTA takes, with gaps and with every optional tensor. */
static void add_variant(const planner *plan, const smf_route *route) {
    int64_t tokens = smf_max(verify_sizes_of(route->boundaries.rows, 1).at[0] + 1, 3);
    verify_case item = {.variant = route->variant,
                        .bits_check = VERIFY_ROUTE_BITS,
                        .layout = VERIFY_AWKWARD,
                        .again = true,
                        .again_narrow = true,
                        .in_place = true,
                        .rows = {.tokens = tokens, .options = HARNESS_EVERY_OPTION}};
    add(plan, item);
    if (!plan->has_options)
        return;
    add(plan, (verify_case){.variant = route->variant,
                            .bits_check = VERIFY_DECODE_BITS,
                            .rows = {.tokens = 1,
                                     .first_token = smf_min(2, plan->most_tokens - 1),
                                     .options = HARNESS_EVERY_OPTION}});
    add(plan, (verify_case){.variant = route->variant,
                            .bits_check = VERIFY_ROUTE_BITS,
                            .rows = {.tokens = 1, .options = HARNESS_FEWEST_OPERANDS, .is_bare = true}});
}

/* Counts one token's values in the outputs, or else in the first input. Returns 0 without memory. */
static int64_t measure_token(const smf_op_desc *desc, bool *has_options) {
    harness_call call;
    harness_call_start(&call, desc, (smf_call_shape){.rows = 1});
    if (harness_call_lay_out(&call, HARNESS_EVERY_OPTION, NULL) != SMF_OK)
        return 0;
    int64_t values = 0;
    HARNESS_EACH(tensor, &call) {
        *has_options |= tensor->is_present && (tensor->operand->presence == SMF_OPTIONAL ||
                                               tensor->operand->presence == SMF_NULLABLE);
        values +=
            tensor->operand->role == SMF_WRITTEN && tensor->rank > 1 ? tensor->parts * tensor->width : 0;
    }
    return values ? values : call.tensors[0].parts * call.tensors[0].width;
}

/* Adds the cases of one shape, and returns the most tokens that one of its calls has. */
static int64_t add_shape(verify_cases *cases, const smf_op_desc *desc, bool is_real) {
    planner plan = {cases, verify_cases_shape(cases, desc, is_real),
                    .usual_options = harness_usual_options(smf_kind_of(desc->kind))};
    int64_t token_values = measure_token(desc, &plan.has_options);
    cases->arena->failed |= token_values == 0;
    if (token_values == 0)
        return 0;
    plan.most_tokens = smf_max((int64_t)(cases->budget.bytes / BYTES_PER_VALUE) / token_values, 2);
    add_prefill_and_steps(&plan);
    for (size_t i = 0; i < cases->op->route_count; i++)
        if (verify_leads_variant(cases->op, i))
            add_variant(&plan, &cases->op->routes[i]);
    int64_t batch = smf_max((cases->budget.can_sample ? SIMULATED_VALUES : NATIVE_VALUES) / token_values, 2);
    add(&plan, (verify_case){.bits_check = VERIFY_BATCH_BITS,
                             .all_sms = true,
                             .rows = {.tokens = batch, .first_token = 3}});
    return smf_min(smf_max(batch, VERIFY_ROW_TOKENS), plan.most_tokens);
}

/* On the CPU, a norm that is too large runs once with fewer heads and once with narrower ones. A GPU's
 * launches hold both sizes as constants. */
void verify_rows_list_cases(verify_cases *cases) {
    const smf_op_desc *desc = &cases->op->desc;
    int64_t tokens = 0;
    if (cases->runs_on == SMF_CC_NONE && desc->heads > 1 && desc->heads * desc->width > WIDEST_TOKEN) {
        smf_op_desc fewer = *desc, narrower = *desc;
        fewer.heads = (int32_t)smf_max(WIDEST_TOKEN / desc->width, 1);
        narrower.width = NATIVE_VALUES / desc->heads;
        tokens = add_shape(cases, &fewer, false);
        add_shape(cases, &narrower, false);
        smf_strings_add(&cases->left_out, cases->arena, "the real width with more than %d of its heads",
                        fewer.heads);
    } else {
        tokens = add_shape(cases, desc, true);
    }
    if (tokens < cases->op->max_tokens)
        smf_strings_add(&cases->left_out, cases->arena, "calls of more than %lld tokens", (long long)tokens);
}
