#include "bench/cases.h"

#include "harness/names.h"

#include <stdlib.h>
#include <string.h>

#define SECTION_NAME(id, name) name,
const char *const bench_section_names[BENCH_SECTION_COUNT] = {BENCH_SECTIONS(SECTION_NAME)};

#define LOOSE_BOUND 131072
#define LAYER_PROMPT 2048

/* Groups are {sequences, new tokens, all tokens}. */
static const struct {
    bench_section section;
    bench_sizes sizes;
} attention_cases[] = {
    {BENCH_PREFILL, {.groups = {{1, 1024, 1024}}}},
    {BENCH_PREFILL, {.groups = {{1, 2048, 2048}}}},
    {BENCH_PREFILL, {.groups = {{1, 4096, 4096}}}},
    {BENCH_PREFILL, {.groups = {{1, 8192, 8192}}}},
    {BENCH_PREFILL, {.groups = {{1, 16384, 16384}}}},
    {BENCH_DECODE, {.groups = {{1, 1, 2048}}}},
    {BENCH_DECODE, {.groups = {{64, 1, 1024}}}},
    {BENCH_DECODE, {.groups = {{8, 1, 8192}}}},
    {BENCH_DECODE, {.groups = {{64, 1, 8192}}}},
    {BENCH_DECODE, {.groups = {{1, 1, 32768}}}},
    {BENCH_DECODE, {.groups = {{8, 1, 32768}}}},
    {BENCH_DECODE, {.groups = {{1, 1, 131072}}}},
    {BENCH_MIXED, {.groups = {{1, 2048, 2048}, {32, 1, 4096}}}},
    {BENCH_MIXED, {.groups = {{1, 512, 4096}, {64, 1, 2048}}}},
    {BENCH_MIXED, {.groups = {{2, 256, 256}, {4, 1, 32768}}}},
    {BENCH_BOUND, {.groups = {{1, 1, 512}}, .kv_bound = LOOSE_BOUND}},
    {BENCH_BOUND, {.groups = {{8, 1, 1024}}, .kv_bound = LOOSE_BOUND}},
    {BENCH_BOUND, {.groups = {{128, 1, 256}}, .kv_bound = LOOSE_BOUND}},
    {BENCH_BOUND, {.groups = {{4, 512, 512}}, .kv_bound = LOOSE_BOUND}},
};

/* The cases of one operation, as they are added. */
typedef struct listing {
    const bench_choice *choice;
    bool is_gpu;
    const smf_op *op;
    const smf_op_plan *plan;
    smf_arena *arena;
    bench_cases *cases;
    size_t first;
} listing;

static bool wants(const listing *list, bench_section section) {
    return list->choice->sections >> section & 1;
}

static smf_status variant_for(const listing *list, const bench_sizes *sizes, const char **variant,
                              smf_error *error) {
    smf_call_shape shape = bench_call_shape(sizes);
    smf_op_details details = {.struct_size = sizeof details};
    SMF_TRY(smf_op_info(list->op, &shape, &details, error));
    *variant = details.variant;
    return SMF_OK;
}

static smf_status add_case(listing *list, bench_section section, const bench_sizes *sizes, smf_error *error) {
    bench_cases *cases = list->cases;
    for (size_t i = list->first; i < cases->count; i++)
        if (cases->items[i].section == section && memcmp(&cases->items[i].sizes, sizes, sizeof *sizes) == 0)
            return SMF_OK;
    bench_case added = {.section = section, .op = list->op, .desc = &list->plan->desc, .sizes = *sizes};
    SMF_TRY(variant_for(list, sizes, &added.variant, error));
    return SMF_APPEND(list->arena, cases->items, cases->count, added) ? SMF_OK : SMF_FAIL_MEMORY(error);
}

static smf_status add_rows(listing *list, bench_section section, int64_t rows, smf_error *error) {
    return add_case(list, section, &(bench_sizes){.rows = rows}, error);
}

static bool has_case_for(const listing *list, const smf_route *route) {
    for (size_t i = list->first; i < list->cases->count; i++) {
        const bench_case *listed = &list->cases->items[i];
        int64_t rows = bench_call_shape(&listed->sizes).rows;
        if (strcmp(listed->variant, route->variant) == 0 && rows >= route->min_rows &&
            rows <= route->max_rows)
            return true;
    }
    return false;
}

static int compare_rows(const void *left, const void *right) {
    int64_t a = ((const bench_case *)left)->sizes.rows, b = ((const bench_case *)right)->sizes.rows;
    return (a > b) - (a < b);
}

/* Lists the cases of a GEMM or of a row operation, which differ only in their row counts. */
static smf_status list_by_rows(listing *list, smf_error *error) {
    static const int64_t gpu_rows[] = {1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 0};
    static const int64_t cpu_rows[] = {1, 16, 512, 0}, row_op_rows[] = {1, 64, 8192, 0};
    const smf_op_plan *plan = list->plan;
    static const int64_t gpu_expert_rows[] = {1, 4, 16, 64, 512, 2048, 8192, 0};
    bench_section section = plan->desc.kind == SMF_OP_GEMM           ? BENCH_GEMM
                            : plan->desc.kind == SMF_OP_GROUPED_GEMM ? BENCH_EXPERTS
                                                                     : BENCH_ROWS;
    const int64_t *usual_rows = section == BENCH_ROWS   ? row_op_rows
                                : !list->is_gpu         ? cpu_rows
                                : section == BENCH_GEMM ? gpu_rows
                                                        : gpu_expert_rows;
    if (!wants(list, section))
        return SMF_OK;
    for (size_t i = 0; i < list->choice->row_count; i++)
        SMF_TRY(add_rows(list, section, list->choice->rows[i], error));
    if (list->choice->row_count)
        return SMF_OK;
    for (const int64_t *rows = usual_rows; *rows; rows++)
        SMF_TRY(add_rows(list, section, smf_min(*rows, plan->max_tokens), error));
    for (size_t i = 0; section != BENCH_ROWS && i < plan->route_count; i++)
        if (!has_case_for(list, &plan->routes[i]))
            SMF_TRY(add_rows(list, section, smf_min(plan->routes[i].max_rows, plan->max_tokens), error));
    qsort(list->cases->items + list->first, list->cases->count - list->first, sizeof(bench_case),
          compare_rows);
    return SMF_OK;
}

/* Shrinks a batch to the engine's limits, keeping a whole prompt whole. Returns false if nothing fits. */
static bool shrink_to_limits(const smf_op_plan *plan, bench_sizes *sizes) {
    int groups = sizes->groups[1].sequences ? 2 : 1;
    int64_t tokens = plan->max_tokens / groups;
    for (bench_group *group = sizes->groups; tokens && group < sizes->groups + groups; group++) {
        bool is_prompt = group->query_len == group->kv_len;
        group->query_len = smf_min(group->query_len, smf_min(tokens, plan->max_context));
        group->kv_len = is_prompt ? group->query_len : smf_min(group->kv_len, plan->max_context);
        group->sequences = smf_min(group->sequences, tokens / smf_max(group->query_len, 1));
    }
    sizes->kv_bound = smf_min(sizes->kv_bound, plan->max_context);
    return tokens > 0;
}

/* A route's condition is data, so this tries a prompt and a decode step at several page sizes. */
static smf_status add_cases_for(listing *list, const smf_route *route, smf_error *error) {
    static const bench_group groups[] = {{1, 4096, 4096}, {8, 1, 8192}};
    const int64_t page_sizes[] = {list->choice->page_size, 1, 256};
    for (size_t page = 0; page < SMF_COUNT_OF(page_sizes) && !has_case_for(list, route); page++) {
        for (size_t i = 0; i < SMF_COUNT_OF(groups); i++) {
            bench_sizes sizes = {.groups = {groups[i]}, .page_size = page_sizes[page]};
            const char *variant = NULL;
            shrink_to_limits(list->plan, &sizes);
            SMF_TRY(variant_for(list, &sizes, &variant, error));
            if (strcmp(variant, route->variant) == 0)
                SMF_TRY(add_case(list, BENCH_ROUTES, &sizes, error));
        }
    }
    return SMF_OK;
}

static smf_status list_attention(listing *list, smf_error *error) {
    for (size_t i = 0; i < SMF_COUNT_OF(attention_cases); i++) {
        bench_sizes sizes = attention_cases[i].sizes;
        sizes.page_size = list->choice->page_size;
        if (wants(list, attention_cases[i].section) && shrink_to_limits(list->plan, &sizes))
            SMF_TRY(add_case(list, attention_cases[i].section, &sizes, error));
    }
    for (size_t i = 0; wants(list, BENCH_ROUTES) && i < list->plan->route_count; i++)
        SMF_TRY(add_cases_for(list, &list->plan->routes[i], error));
    return SMF_OK;
}

int bench_layer_prefix(const smf_op_desc *op) {
    static const struct {
        smf_op_kind kind;
        const char *name;
    } layer[] = {{SMF_OP_GEMM, "recurrent_in"},       {SMF_OP_GEMM, "recurrent_gates"},
                 {SMF_OP_CONVOLUTION, "convolution"}, {SMF_OP_RECURRENCE, "recurrence"},
                 {SMF_OP_NORM, "recurrent_norm"},     {SMF_OP_GEMM, "recurrent_out"}};
    for (size_t i = 0; i < SMF_COUNT_OF(layer); i++) {
        int prefix = (int)strlen(op->name) - (int)strlen(layer[i].name);
        if (op->kind == layer[i].kind && prefix >= 0 && strcmp(op->name + prefix, layer[i].name) == 0)
            return prefix;
    }
    return -1;
}

static smf_status list_with_states(listing *list, smf_error *error) {
    static const bench_group groups[] = {{1, 1, 0},   {16, 1, 0},           {64, 1, 0},
                                         {256, 1, 0}, {1, LAYER_PROMPT, 0}, {8, LAYER_PROMPT / 8, 0}};
    for (size_t i = 0; wants(list, BENCH_RECURRENT) && i < SMF_COUNT_OF(groups); i++) {
        bench_group group = groups[i];
        group.query_len = smf_min(group.query_len, list->plan->max_tokens);
        group.sequences = smf_min(group.sequences, list->plan->max_tokens / group.query_len);
        SMF_TRY(add_case(list, BENCH_RECURRENT, &(bench_sizes){.groups = {group}}, error));
    }
    return SMF_OK;
}

static smf_status list_op(listing *list, smf_error *error) {
    const smf_op_desc *op = &list->plan->desc;
    if (bench_is_paged(op))
        return list_attention(list, error);
    if (op->kind == SMF_OP_CONVOLUTION || op->kind == SMF_OP_RECURRENCE)
        return list_with_states(list, error);
    SMF_TRY(list_by_rows(list, error));
    return wants(list, BENCH_RECURRENT) && bench_layer_prefix(op) >= 0
               ? add_rows(list, BENCH_RECURRENT, smf_min(LAYER_PROMPT, list->plan->max_tokens), error)
               : SMF_OK;
}

static smf_status check_choice(const smf_context *context, const bench_choice *choice, smf_arena *arena,
                               smf_error *error) {
    smf_strings names = {0};
    for (size_t i = 0; i < smf_op_count(context); i++)
        smf_strings_add(&names, arena, "%s", smf_op_plan_of(smf_op_at(context, i))->desc.name);
    SMF_TRY(smf_arena_status(arena, error));
    if (names.count == 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "the engine has only your own kernels, which bench does not know how to call; "
                        "measure an engine with a model or ops");
    return harness_check_patterns(&choice->ops, &names, error);
}

smf_status bench_list_cases(const smf_context *context, bool is_gpu, const bench_choice *choice,
                            smf_arena *arena, bench_cases *cases, smf_error *error) {
    SMF_TRY(check_choice(context, choice, arena, error));
    for (size_t i = 0; i < smf_op_count(context); i++) {
        const smf_op *op = smf_op_at(context, i);
        listing list = {choice, is_gpu, op, smf_op_plan_of(op), arena, cases, cases->count};
        if (harness_is_chosen(&choice->ops, list.plan->desc.name))
            SMF_TRY(list_op(&list, error));
    }
    if (cases->count == 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "no chosen operation has work in the chosen sections; change --op or --section");
    return SMF_OK;
}
