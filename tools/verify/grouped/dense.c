/* Each pair must have the bits that a dense GEMM gives its row of x with its expert's matrix. */
#include "verify/grouped/grouped.h"

#include <smforge/memory.h>

#include <string.h>

/* The two take the same operands, but for their sizes. */
static bool has_same_formats(const smf_op_desc *a, const smf_op_desc *b) {
#define SAME(member) (a->member == b->member)
    return SAME(input_dtype) && SAME(weight_dtype) && SAME(output_dtype) && SAME(weight_format) &&
           SAME(group_size) && SAME(zero_points) && SAME(act_order) && SAME(activation_scales) &&
           SAME(packing);
#undef SAME
}

/* Routes hold the number of their segments, and pad a ragged k only if their own is. */
static bool can_lend(const verify_cases *cases, const smf_route *route, const smf_op_plan *dense) {
    const smf_op_desc *own = &cases->op->desc;
    bool needs_own_k = strstr(route->numerics.recipe, "fold") || own->k % 16 != 0 || dense->desc.k % 16 != 0;
    return dense->desc.kind == SMF_OP_GEMM && has_same_formats(own, &dense->desc) &&
           smf_numerics_agree(&route->numerics, &dense->routes->numerics, own->input_dtype, cases->runs_on) &&
           (dense->desc.k == own->k || !needs_own_k);
}

/* The CPU's routes launch nothing, so there the operation lends its own. */
static const smf_op_plan *find_lender(const verify_cases *cases, const smf_route *route) {
    if (route->launch_count == 0)
        return cases->op;
    for (size_t i = 0; cases->target && i < cases->target->op_count; i++)
        if (can_lend(cases, route, &cases->target->ops[i]))
            return &cases->target->ops[i];
    return NULL;
}

bool verify_grouped_add_dense_twin(verify_cases *cases, const smf_route *route, smf_op_desc *shape) {
    const smf_op_plan *lender = find_lender(cases, route);
    if (!lender)
        return false;
    shape->n = smf_min(shape->n, lender->desc.n);
    shape->k = smf_min(shape->k, lender->desc.k);
    verify_shape twin = {*shape, .lender = lender};
    twin.desc.kind = SMF_OP_GEMM;
    twin.desc.experts = twin.desc.top_k = 0;
    twin.desc.grouping = SMF_GROUPING_BY_TOKEN;
    return SMF_APPEND(cases->arena, cases->shapes, cases->shape_count, twin);
}

static const void *element_at(const void *tensor, smf_dtype dtype, int64_t index) {
    return tensor ? (const char *)tensor + index * (int64_t)smf_dtype_size(dtype) : NULL;
}

static smf_gemm_args call_of_pair(const verify_trial *trial, int64_t row, int64_t choice, int64_t expert) {
    const smf_op_desc *desc = &trial->shape->desc;
    const smf_grouped_gemm_args *all = &trial->call.args.as_grouped_gemm;
    int64_t x_rows = harness_tensor_of(&trial->call, "x")->parts, part = smf_min(choice, x_rows - 1);
    return (smf_gemm_args){
        .struct_size = sizeof(smf_gemm_args),
        .m = 1,
        .x = element_at(all->x, desc->input_dtype, row * all->x_token_stride + part * all->x_choice_stride),
        .w = element_at(all->w, desc->weight_dtype, expert * all->w_expert_stride),
        .w_stride = all->w_stride,
        .packed = all->packed ? (const char *)all->packed + expert * smf_packed_matrix_bytes(desc) : NULL,
        .packed_layout = all->packed_layout,
        .bias = element_at(all->bias, desc->output_dtype, expert * desc->n),
        .x_scale = element_at(all->x_scale, SMF_DTYPE_F32, row * x_rows + part),
        .w_scale = element_at(all->w_scale, SMF_DTYPE_F32, expert * desc->n),
        .out_dtype = SMF_DTYPE_F32,
    };
}

typedef struct twin {
    const smf_op *op;
    void *y, *workspace;
    size_t workspace_bytes;
    uint32_t *own_bits, *dense_bits;
} twin;

static smf_status compare_pair(const verify_trial *trial, const twin *dense, verify_output *y, int64_t row,
                               int64_t choice, smf_error *error) {
    int64_t n = trial->shape->desc.n, expert = verify_grouped_expert(trial, row, choice), stray = 0;
    if (expert < 0)
        return SMF_OK;
    smf_gemm_args args = call_of_pair(trial, row, choice, expert);
    args.y = dense->y;
    args.workspace = dense->workspace;
    args.workspace_bytes = dense->workspace_bytes;
    SMF_TRY(smf_gemm(dense->op, &args, error));
    SMF_TRY(smf_memory_download(trial->rig->all_sms, dense->dense_bits, dense->y, (size_t)n * sizeof(float),
                                error));
    SMF_TRY(verify_output_read(y, row, choice * n, n, dense->own_bits, &stray, error));
    verify_results *results = &trial->run->results;
    results->tallies[VERIFY_DENSE_BITS].compared += n;
    for (int64_t column = 0; column < n; column++)
        if (dense->own_bits[column] != dense->dense_bits[column])
            VERIFY_FAIL(results, VERIFY_DENSE_BITS,
                        "y[%lld, %lld, %lld] is 0x%08x, but gemm gives 0x%08x with expert %lld [%s]",
                        (long long)row, (long long)choice, (long long)column, dense->own_bits[column],
                        dense->dense_bits[column], (long long)expert, trial->text);
    return SMF_OK;
}

static smf_status compare_pairs(const verify_trial *trial, twin *dense, verify_output *y, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    smf_call_shape one_row = {.struct_size = sizeof one_row, .rows = 1};
    SMF_TRY(smf_op_workspace_bytes(dense->op, &one_row, &dense->workspace_bytes, error));
    SMF_TRY(smf_memory_alloc(trial->rig->all_sms, dense->workspace_bytes, &dense->workspace, error));
    SMF_TRY(smf_memory_alloc(trial->rig->all_sms, (size_t)desc->n * sizeof(float), &dense->y, error));
    for (int64_t pair = 0; pair < trial->live_rows * desc->top_k; pair++)
        SMF_TRY(compare_pair(trial, dense, y, pair / desc->top_k, pair % desc->top_k, error));
    return SMF_OK;
}

smf_status verify_grouped_compare_dense(const verify_trial *trial, verify_output *y, smf_error *error) {
    size_t shape = 0, n = (size_t)trial->shape->desc.n;
    while (!trial->run->cases.shapes[shape].lender)
        shape++;
    twin dense = {smf_op_at(trial->rig->all_sms, shape),
                  .own_bits = smf_arena_alloc(trial->scratch, 2 * n, sizeof(uint32_t))};
    if (!dense.own_bits)
        return SMF_FAIL_MEMORY(error);
    dense.dense_bits = dense.own_bits + n;
    smf_status status = compare_pairs(trial, &dense, y, error);
    smf_memory_free(trial->rig->all_sms, dense.y);
    smf_memory_free(trial->rig->all_sms, dense.workspace);
    return status;
}
