/* The calls that verify attention. All include sequence 0, so that the ledger can compare its tokens. */
#include "verify/attention/attention.h"

#include "internal/support.h"

#include <math.h>

enum {
    PAGE_SIZE = 16,
    DEFAULT_TILE = 16, /* for a route that lists no boundaries */
    MAX_SPANS = 256,
    CROWD = 70, /* sequences in a large batch: more than two warps have lanes */
    REAL_CHUNK = 40,
    PROBES = 16,
    LARGEST_CPU_GROUP = 1 << 17, /* the most query values of one KV head, in a narrowed shape */
    LONG_CONTEXT = 2048,         /* past this, only every LONG_CONTEXT_STEP-th token of a chunk is judged */
    LONG_CONTEXT_STEP = 8,
};

/* The sizes that matter to one operation, from all its routes. */
typedef struct planner {
    verify_cases *cases;
    const smf_op_plan *op;
    int64_t longest_query;
    verify_sizes rows;      /* query tokens at which a route changes path */
    verify_sizes positions; /* context lengths at which a route changes path */
    int64_t prompt;         /* the length of the sequence that is prefilled whole */
    size_t two_kv_heads, one_kv_head;
} planner;

typedef struct batch {
    verify_span spans[MAX_SPANS];
    int64_t count, tokens;
} batch;

/* Adds the `count` tokens that make a sequence `length` long, or as many as the engine's limits allow. */
static void add_span(const planner *plan, batch *list, int64_t sequence, int64_t length, int64_t count) {
    length = smf_min(length, plan->op->max_context);
    count = smf_min(smf_min(count, length), plan->op->max_tokens - list->tokens);
    if (list->count == MAX_SPANS || list->count == plan->op->max_tokens)
        return;
    list->spans[list->count++] = (verify_span){sequence, length - count, count};
    list->tokens += count;
}

/* Adds a case for the batch, and raises its token count and bounds to what the batch needs. */
static void add(const planner *plan, const batch *list, verify_case item) {
    if (list->tokens == 0)
        return;
    verify_attention_case *call = &item.attention;
    call->spans = smf_arena_copy(plan->cases->arena, list->spans, (size_t)list->count, sizeof(verify_span));
    call->span_count = list->count;
    call->page_size = call->page_size ? call->page_size : PAGE_SIZE;
    for (int64_t i = 0; i < list->count; i++) {
        call->max_query_len = smf_max(call->max_query_len, list->spans[i].count);
        call->max_kv_len = smf_max(call->max_kv_len, list->spans[i].first + list->spans[i].count);
    }
    call->max_kv_len = smf_min(smf_max(call->max_kv_len, call->max_query_len), plan->op->max_context);
    call->tokens =
        smf_min(smf_max(smf_max(call->tokens, list->tokens), smf_max(call->max_query_len, list->count)),
                plan->op->max_tokens);
    call->max_query_len = smf_min(call->max_query_len, smf_min(call->tokens, call->max_kv_len));
    verify_cases_add(plan->cases, &item);
}

static void add_alone(const planner *plan, int64_t length, int64_t count, verify_case item) {
    batch list = {0};
    add_span(plan, &list, 0, length, count);
    add(plan, &list, item);
}

static void add_prompt_steps(const planner *plan, const char *variant) {
    verify_sizes lengths = {0};
    verify_sizes_add_around(&lengths, 1, 1, plan->prompt);
    verify_sizes_add_around(&lengths, PAGE_SIZE, 1, plan->prompt);
    verify_sizes_add(&lengths, plan->prompt, plan->prompt);
    for (size_t i = 0; i < plan->positions.count; i++)
        verify_sizes_add_around(&lengths, plan->positions.at[i], 1, plan->prompt);
    batch list = {0};
    for (size_t i = lengths.count; i-- > 0;)
        add_span(plan, &list, 0, lengths.at[i], 1);
    add(plan, &list,
        (verify_case){.shape = plan->two_kv_heads,
                      .variant = variant,
                      .bits_check = VERIFY_DECODE_BITS,
                      .again_narrow = true});
}

/* Adds chunks of every length at a boundary: each alone, under a tight bound, and then all in one batch. */
static void add_prompt_chunks(const planner *plan, const char *variant) {
    verify_sizes counts = verify_condition_sizes(plan->op, "max_query_len", plan->prompt);
    for (size_t i = 0; i < plan->rows.count; i++)
        verify_sizes_add_around(&counts, plan->rows.at[i], 1, plan->prompt);
    verify_case item = {.shape = plan->two_kv_heads, .variant = variant, .bits_check = VERIFY_CHUNK_BITS};
    batch together = {0};
    for (size_t i = 0; i < counts.count; i++) {
        /* Without a causal mask, a chunk matches the whole prompt's results only if both end together. */
        int64_t length = plan->op->desc.non_causal
                             ? plan->prompt
                             : smf_min(plan->prompt, counts.at[i] + plan->positions.at[0] - 3);
        add_alone(plan, smf_max(length, counts.at[i]), counts.at[i], item);
        add_span(plan, &together, 0, smf_max(length, counts.at[i]), counts.at[i]);
    }
    item.bits_check = VERIFY_BATCH_BITS;
    add(plan, &together, item);
}

/* Adds a ragged batch of decodes, chunks, a fresh prompt and empty entries. `turn` rotates their order. */
static void add_ragged(const planner *plan, int64_t longest, size_t turn, verify_case item) {
    int64_t block = plan->positions.at[0];
    const verify_span entries[] = {
        {1, 0, 0},
        {1, 7, longest},
        {0, plan->prompt - 1, 1},
        {2, 9, 0},
        {0, block - 2, smf_min(longest, plan->rows.at[0])},
        {2, 0, smf_min(longest, plan->rows.at[0] + 1)},
        {3, block, 1},
    };
    batch list = {0};
    for (size_t i = 0; i < SMF_COUNT_OF(entries); i++) {
        const verify_span *entry = &entries[(i + turn) % SMF_COUNT_OF(entries)];
        add_span(plan, &list, entry->sequence, smf_max(entry->first, 0) + entry->count, entry->count);
    }
    item.shape = plan->two_kv_heads;
    item.bits_check = VERIFY_BATCH_BITS;
    item.attention.tokens += list.tokens;
    add(plan, &list, item);
}

static void add_ragged_batches(const planner *plan, const char *variant) {
    int64_t context = plan->op->max_context, longest = verify_sizes_last(&plan->rows) + 1;
    /* In these settings, `tokens` is the number of padding tokens. */
    const verify_case settings[] = {
        {.again = true, .again_narrow = true, .attention = {.tokens = 3}},
        {.layout = VERIFY_PADDED, .attention = {.page_size = 1}},
        {.layout = VERIFY_AWKWARD, .attention = {.page_size = 5, .max_kv_len = context}},
        {.layout = VERIFY_AWKWARD,
         .all_sms = true,
         .attention = {.page_size = 24, .tokens = 1, .max_kv_len = context}},
        {.layout = VERIFY_PADDED, .again_narrow = true, .attention = {.page_size = 64, .without_lse = true}},
        {.attention =
             {.page_size = 256, .tokens = 2 * longest, .max_query_len = 2 * longest, .max_kv_len = context}},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(settings); i++) {
        verify_case item = settings[i];
        item.variant = variant;
        add_ragged(plan, longest, i, item);
        add_ragged(plan, 1, i + 1, item);
    }
}

static void fill_crowd(const planner *plan, batch *list, int64_t sequences, int64_t chunk) {
    for (int64_t i = 0; i < sequences; i++) {
        int64_t count = i % 23 == 5 ? chunk : i % 17 != 3;
        add_span(plan, list, i % 3, count + i * 7 % 20, count);
    }
}

static void add_crowds(const planner *plan, const char *variant) {
    const int64_t chunks[] = {1, verify_sizes_last(&plan->rows) + 1};
    for (size_t i = 0; i < SMF_COUNT_OF(chunks); i++) {
        batch list = {0};
        fill_crowd(plan, &list, CROWD, chunks[i]);
        add(plan, &list,
            (verify_case){.shape = plan->one_kv_head, .variant = variant, .bits_check = VERIFY_BATCH_BITS});
    }
}

/* Covers the tokens on both sides of a position: in a prefill chunk, in a decode chunk, and one by one. */
static void add_long_context(const planner *plan, const char *variant, int64_t position, bool all_sms) {
    verify_case item = {.shape = plan->one_kv_head, .variant = variant, .bits_check = VERIFY_CHUNK_BITS};
    int64_t length = smf_min(position + 1, plan->op->max_context);
    item.attention.probe_step = length > LONG_CONTEXT ? LONG_CONTEXT_STEP : 0;
    add_alone(plan, length, verify_sizes_last(&plan->rows) + 1, item);
    add_alone(plan, length, smf_min(plan->rows.at[0], 3), item);

    batch list = {0};
    for (int64_t back = 0; back < smf_min(3, length); back++)
        add_span(plan, &list, 0, length - back, 1);
    item.bits_check = VERIFY_DECODE_BITS;
    item.all_sms = item.again = all_sms;
    add(plan, &list, item);
}

/* Returns the longest context at which `tokens` queries stay within a quarter of the budget. */
static int64_t affordable_context(const planner *plan, const smf_op_desc *desc, int64_t tokens) {
    const verify_budget *budget = &plan->cases->budget;
    double products = 2.0 * desc->head_dim * desc->heads * (double)tokens;
    double bytes = 2.0 * desc->head_dim * desc->kv_heads * (double)smf_dtype_size(desc->weight_dtype);
    int64_t context = plan->op->max_context;
    while (context > 1 &&
           (4 * products * (double)context > budget->products || 4 * bytes * (double)context > budget->bytes))
        context /= 2;
    return context;
}

static void add_long_contexts(const planner *plan, const char *variant, int64_t longest) {
    for (size_t i = 0; i < plan->positions.count; i++)
        if (plan->positions.at[i] >= plan->prompt && plan->positions.at[i] < longest)
            add_long_context(plan, variant, plan->positions.at[i], i % 2);
    add_long_context(plan, variant, longest - 1, true);
}

/* Tests dispatch on both sides of each route's condition. Padding and loose bounds make large sizes cheap. */
static void add_route_edges(const planner *plan) {
    const smf_op_plan *op = plan->op;
    verify_case item = {.shape = plan->one_kv_head, .bits_check = VERIFY_BATCH_BITS, .all_sms = true};
    verify_sizes rows = verify_route_rows(op, "tokens");
    const smf_op_desc *desc = &plan->cases->shapes[item.shape].desc;
    for (size_t i = 0; i < rows.count; i++) {
        if ((double)rows.at[i] * desc->heads * desc->head_dim * 2 * sizeof(float) >
            plan->cases->budget.bytes) {
            verify_cases_leave_out_rows(plan->cases, rows.at[i]);
            break;
        }
        item.attention = (verify_attention_case){.tokens = rows.at[i], .max_query_len = rows.at[i]};
        add_alone(plan, PAGE_SIZE + 3, smf_min(rows.at[i], PAGE_SIZE), item);
        item.attention.max_query_len = 1;
        add_alone(plan, PAGE_SIZE + 3, 1, item);
    }
    verify_sizes queries = verify_condition_sizes(op, "max_query_len", plan->longest_query);
    verify_sizes contexts = verify_condition_sizes(op, "max_kv_len", op->max_context);
    verify_sizes pages = verify_condition_sizes(op, "page_size", op->max_context);
    for (size_t i = 0; i < queries.count; i++)
        add_ragged(plan, 1, i, (verify_case){.attention.max_query_len = queries.at[i]});
    for (size_t i = 0; i < contexts.count; i++) {
        item.attention = (verify_attention_case){.max_kv_len = contexts.at[i]};
        add_alone(plan, smf_min(contexts.at[i], plan->prompt), 1, item);
    }
    for (size_t i = 0; i < pages.count; i++)
        add_ragged(plan, verify_sizes_last(&plan->rows) + 1, i,
                   (verify_case){.attention.page_size = pages.at[i]});
}

static void note_shortfall(const planner *plan, const char *what, int64_t reached, int64_t limit) {
    if (reached < limit)
        smf_strings_add(&plan->cases->left_out, plan->cases->arena, "%s past %lld tokens", what,
                        (long long)reached);
}

/* Returns how many tokens, with their queries and two results, take half of the memory budget. */
static int64_t affordable_tokens(const planner *plan, const smf_op_desc *desc) {
    double bytes = (double)desc->heads * desc->head_dim * 3 * sizeof(float);
    return (int64_t)fmax(plan->cases->budget.bytes / 2 / bytes, 2);
}

/* Uses tiny pages if the unused tail of each sequence's last page would take too much of the budget. */
static int64_t affordable_page_size(const planner *plan, const smf_op_desc *desc, int64_t sequences) {
    double token_bytes = 2.0 * desc->head_dim * desc->kv_heads * (double)smf_dtype_size(desc->weight_dtype);
    return 2 * token_bytes * PAGE_SIZE * (double)sequences > plan->cases->budget.bytes ? 2 : PAGE_SIZE;
}

/* Tests the real shape by dispatch: a whole prompt, its probes as a decode batch, and a long context. */
static void add_real_shape(const planner *plan) {
    const smf_op_desc *desc = &plan->op->desc;
    int64_t chunk = smf_min(REAL_CHUNK, affordable_tokens(plan, desc));
    int64_t prompt = plan->longest_query, context = affordable_context(plan, desc, chunk);
    while (prompt > 1 &&
           (affordable_context(plan, desc, prompt) < prompt || affordable_tokens(plan, desc) < prompt))
        prompt /= 2;
    int64_t step = prompt / PROBES | 1;
    verify_case item = {.shape = verify_cases_shape(plan->cases, desc, true),
                        .bits_check = VERIFY_DECODE_BITS,
                        .all_sms = true,
                        .attention = {.probe_step = step,
                                      .page_size = affordable_page_size(
                                          plan, desc, PROBES + smf_min(prompt / 8, MAX_SPANS))}};
    add_alone(plan, prompt, prompt, item);
    add_alone(plan, context, 1, item);

    batch list = {0};
    for (int64_t length = step; length <= prompt; length += 3 * step)
        add_span(plan, &list, 0, length, 1);
    fill_crowd(plan, &list, smf_min(prompt / 8, MAX_SPANS), 1);
    add(plan, &list, item);

    list = (batch){0};
    add_span(plan, &list, 0, context, chunk);
    add_span(plan, &list, 0, prompt, 1);
    add_span(plan, &list, 0, prompt / 2 + 1, prompt / 4);
    item.bits_check = VERIFY_CHUNK_BITS;
    item.again_narrow = !plan->cases->budget.can_sample;
    add(plan, &list, item);
    note_shortfall(plan, "the real head count with prompts", prompt, plan->longest_query);
    note_shortfall(plan, "the real head count with contexts", context, plan->op->max_context);
}

static size_t narrow_shape(verify_cases *cases, int32_t kv_heads) {
    smf_op_desc desc = cases->op->desc;
    desc.kv_heads = (int32_t)smf_min(kv_heads, desc.kv_heads);
    int32_t group = cases->op->desc.heads / cases->op->desc.kv_heads;
    if (cases->runs_on == SMF_CC_NONE) /* GPU launches may hold the group as a constant */
        group = (int32_t)smf_min(group, LARGEST_CPU_GROUP / desc.head_dim);
    desc.heads = group * desc.kv_heads;
    return verify_cases_shape(cases, &desc, false);
}

static void gather_sizes(planner *plan) {
    const smf_op_plan *op = plan->op;
    for (size_t i = 0; i < op->route_count; i++) {
        verify_sizes rows = verify_sizes_of(op->routes[i].boundaries.rows, DEFAULT_TILE);
        verify_sizes depths = verify_sizes_of(op->routes[i].boundaries.depth, DEFAULT_TILE);
        for (size_t j = 0; j < rows.count; j++)
            verify_sizes_add(&plan->rows, rows.at[j], INT32_MAX);
        for (size_t j = 0; j < depths.count; j++)
            verify_sizes_add(&plan->positions, depths.at[j], INT32_MAX);
    }
    int64_t block = plan->positions.at[0], tile = verify_sizes_last(&plan->rows);
    plan->prompt = smf_min(2 * smf_max(block, tile) + 5, plan->longest_query);
    /* Add the ends of two chunks, and a place where a tile has several tokens on each side of the first. */
    const int64_t chunk = op->desc.chunk,
                  chunk_edges[] = {chunk, chunk + plan->rows.at[0] / 2 + 1, 2 * chunk};
    for (size_t i = 0; chunk && i < SMF_COUNT_OF(chunk_edges); i++)
        verify_sizes_add(&plan->positions, chunk_edges[i], INT32_MAX);
    if (op->desc.window == 0)
        return;
    /* Add where the window starts to slide, and where it leaves the first block and the last segment. */
    const int64_t starts[] = {0, block, verify_sizes_last(&plan->positions)};
    for (size_t i = 0; i < SMF_COUNT_OF(starts); i++)
        verify_sizes_add(&plan->positions, starts[i] + op->desc.window, INT32_MAX);
}

void verify_attention_list_cases(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    planner plan = {.cases = cases,
                    .op = op,
                    .longest_query = smf_min(op->max_tokens, op->max_context),
                    .two_kv_heads = narrow_shape(cases, 2)};
    plan.one_kv_head = narrow_shape(cases, 1);
    if (cases->arena->failed)
        return;
    gather_sizes(&plan);
    int64_t longest = affordable_context(&plan, &cases->shapes[plan.one_kv_head].desc, DEFAULT_TILE);
    note_shortfall(&plan, "contexts", longest, op->max_context);

    for (size_t i = 0; i < op->route_count; i++) {
        if (!verify_leads_variant(op, i))
            continue;
        const char *variant = op->routes[i].variant;
        add_alone(
            &plan, plan.prompt, plan.prompt,
            (verify_case){.shape = plan.two_kv_heads, .variant = variant, .bits_check = VERIFY_ROUTE_BITS});
        add_prompt_steps(&plan, variant);
        add_prompt_chunks(&plan, variant);
        add_ragged_batches(&plan, variant);
        add_crowds(&plan, variant);
        add_long_contexts(&plan, variant, longest);
    }
    add_route_edges(&plan);
    add_real_shape(&plan);
}
