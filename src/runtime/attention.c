/* smf_attention: its argument checks and its variables. */
#include "base/arithmetic.h"
#include "runtime/forced_route.h"
#include "runtime/layout.h"

static smf_status settle_layouts(const smf_op *op, smf_attention_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    smf_layout out = SMF_HEADS_LAYOUT(out, desc->heads, desc->head_dim);
    SMF_TRY(smf_layout_settle(op, &SMF_HEADS_LAYOUT(q, desc->heads, desc->head_dim), op->input, error));
    SMF_TRY(smf_layout_settle(op, &SMF_PAGES_LAYOUT(k, desc->kv_heads, desc->head_dim), op->weight, error));
    SMF_TRY(smf_layout_settle(op, &SMF_PAGES_LAYOUT(v, desc->kv_heads, desc->head_dim), op->weight, error));
    SMF_TRY(smf_layout_settle(op, &out, op->output[args->out_dtype == SMF_DTYPE_F32], error));
    return smf_layout_check_disjoint(op, &out, error);
}

/* A bound of 0 is none. A loose one shrinks to what the call can hold. */
static void tighten(int64_t *bound, int64_t most) {
    *bound = *bound == 0 ? most : smf_min(*bound, most);
}

smf_status smf_attention_settle(const smf_op *op, smf_attention_args *args, smf_error *error) {
    const smf_op_plan *plan = op->plan;
    SMF_TRY(smf_check_count(op, "pages", args->pages, error));
    SMF_TRY(smf_check_count(op, "page_size", args->page_size, error));
    SMF_TRY(smf_check_count(op, "table_stride", args->table_stride, error));
    SMF_TRY(smf_check_size(op, "sequences", args->sequences, plan->max_tokens, "tokens.max", error));
    SMF_TRY(smf_check_size(op, "max_query_len", args->max_query_len, INT64_MAX, "tokens.max", error));
    SMF_TRY(smf_check_size(op, "max_kv_len", args->max_kv_len, plan->max_context, "context", error));
    tighten(&args->max_query_len, args->tokens);
    tighten(&args->max_kv_len, smf_min(args->table_stride * args->page_size, plan->max_context));
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(SMF_CHECK_DTYPE(op, args, weight_dtype, error));
    SMF_TRY(smf_check_out_dtype(op, &args->out_dtype, error));
    return settle_layouts(op, args, error);
}

static smf_status check_pointers(const smf_op *op, const smf_attention_args *args, smf_error *error) {
    SMF_TRY(smf_check_pointer(op, "q", args->q, op->input.pointer_mask, error));
    SMF_TRY(smf_check_pointer(op, "k", args->k, op->weight.pointer_mask, error));
    SMF_TRY(smf_check_pointer(op, "v", args->v, op->weight.pointer_mask, error));
    SMF_TRY(smf_check_pointer(op, "out", args->out, op->output[args->out_dtype == SMF_DTYPE_F32].pointer_mask,
                              error));
    SMF_TRY(smf_check_optional_pointer(op, "lse", args->lse, sizeof(float) - 1, error));
    SMF_TRY(smf_check_pointer(op, "block_table", args->block_table, sizeof(int32_t) - 1, error));
    SMF_TRY(smf_check_pointer(op, "query_starts", args->query_starts, sizeof(int32_t) - 1, error));
    return smf_check_pointer(op, "kv_lengths", args->kv_lengths, sizeof(int32_t) - 1, error);
}

static smf_status check_regions(const smf_op *op, smf_attention_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    int64_t heads = desc->heads, kv_heads = desc->kv_heads, width = desc->head_dim;
    int64_t columns = smf_ceil_div(args->max_kv_len, args->page_size), entry = sizeof(int32_t);
    const smf_region regions[] = {
        smf_layout_region(&SMF_HEADS_LAYOUT(q, heads, width), args->q, desc->input_dtype, SMF_READ),
        smf_layout_region(&SMF_PAGES_LAYOUT(k, kv_heads, width), args->k, desc->weight_dtype, SMF_READ),
        smf_layout_region(&SMF_PAGES_LAYOUT(v, kv_heads, width), args->v, desc->weight_dtype, SMF_READ),
        smf_layout_region(&SMF_HEADS_LAYOUT(out, heads, width), args->out, args->out_dtype, SMF_WRITTEN),
        smf_vector_region("lse", args->lse, SMF_WRITTEN, args->tokens * heads, sizeof(float)),
        {"block_table", args->block_table, .row_bytes = columns * entry,
         .axes = {{args->sequences, args->table_stride * entry}}},
        smf_vector_region("query_starts", args->query_starts, SMF_READ, args->sequences + 1, sizeof(int32_t)),
        smf_vector_region("kv_lengths", args->kv_lengths, SMF_READ, args->sequences, sizeof(int32_t)),
        smf_workspace_region(op, args->workspace, args->workspace_bytes),
    };
    return smf_check_regions(op, regions, SMF_COUNT_OF(regions), error);
}

static smf_status attend_on_cpu(const smf_op *op, const smf_attention_args *args, smf_error *error) {
    smf_status status = smf_cpu_attention(op->context->cpu, &op->plan->desc, args, error);
    if (status != SMF_OK)
        smf_error_prefix(error, "%s: ", op->plan->desc.name);
    return status;
}

void smf_attention_set_variables(const smf_attention_args *args, int64_t slots[SMF_SLOTS]) {
#define SIZE(name) slots[SMF_VAR_##name] = args->name
#define ADDRESS(name) slots[SMF_VAR_##name] = (intptr_t)args->name
    SIZE(tokens), SIZE(sequences), SIZE(pages), SIZE(page_size), SIZE(max_query_len), SIZE(max_kv_len);
    SIZE(q_token_stride), SIZE(q_head_stride), SIZE(out_token_stride), SIZE(out_head_stride),
        SIZE(table_stride);
    SIZE(k_page_stride), SIZE(k_token_stride), SIZE(k_head_stride);
    SIZE(v_page_stride), SIZE(v_token_stride), SIZE(v_head_stride);
    ADDRESS(workspace), ADDRESS(q), ADDRESS(out), ADDRESS(lse);
    ADDRESS(block_table), ADDRESS(query_starts), ADDRESS(kv_lengths);
#undef SIZE
#undef ADDRESS
    slots[SMF_VAR_k_cache] = (intptr_t)args->k;
    slots[SMF_VAR_v_cache] = (intptr_t)args->v;
    slots[SMF_VAR_out_f32] = args->out_dtype == SMF_DTYPE_F32;
}

/* route is NULL unless it is forced. */
static smf_status attention(const smf_op *op, const smf_bound_route *route, const smf_attention_args *given,
                            smf_error *error) {
    smf_attention_args args;
    SMF_TRY(smf_sized_read(&args, sizeof args, given, "smf_attention_args", error));
    SMF_TRY(smf_check_size(op, "tokens", args.tokens, op->plan->max_tokens, "tokens.max", error));
    if (args.tokens == 0 || args.sequences == 0)
        return SMF_OK;
    SMF_TRY(smf_attention_settle(op, &args, error));
    SMF_TRY(check_pointers(op, &args, error));
    SMF_TRY(check_regions(op, &args, error));
    if (op->context->cpu)
        return attend_on_cpu(op, &args, error);

    smf_frame frame;
    smf_attention_set_variables(&args, frame.slots);
    SMF_TRY(smf_route_choose(op, args.tokens, frame.slots, &route, error));
    return smf_route_launch(op, route, &frame, args.workspace_bytes, args.stream, error);
}

smf_status smf_attention(const smf_op *op, const smf_attention_args *args, smf_error *error) {
    SMF_TRY(smf_check_kind(op, args, SMF_OP_ATTENTION, error));
    return attention(op, NULL, args, error);
}

smf_status smf_attention_on_route(const smf_op *op, size_t index, const smf_attention_args *args,
                                  smf_error *error) {
    const smf_bound_route *route = NULL;
    SMF_TRY(smf_check_kind(op, args, SMF_OP_ATTENTION, error));
    SMF_TRY(smf_route_at(op, index, &route, error));
    return attention(op, route, args, error);
}
