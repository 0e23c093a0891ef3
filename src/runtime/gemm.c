/* smf_gemm: its argument checks and its variables. */
#include "base/arithmetic.h"
#include "runtime/forced_route.h"
#include "runtime/layout.h"

SMF_INLINE smf_status check_scales(const smf_op *op, const smf_gemm_args *args, smf_error *error) {
    if (op->plan->desc.scales == SMF_SCALES_NONE)
        return args->x_scale || args->w_scale
                   ? SMF_REFUSE(op, error,
                                "it takes no scales; leave out x_scale and w_scale, or build it for fp8")
                   : SMF_OK;
    SMF_TRY(smf_check_pointer(op, "x_scale", args->x_scale, sizeof(float) - 1, error));
    return smf_check_pointer(op, "w_scale", args->w_scale, sizeof(float) - 1, error);
}

/* Validates args, and replaces each zero stride by the packed one. */
SMF_INLINE smf_status check_tensors(const smf_op *op, smf_gemm_args *args, smf_error *error) {
    int64_t n = op->plan->desc.n, k = op->plan->desc.k;
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(SMF_CHECK_DTYPE(op, args, weight_dtype, error));
    SMF_TRY(smf_check_dtype(op, "bias_dtype", args->bias_dtype, op->plan->desc.output_dtype, error));
    SMF_TRY(smf_check_out_dtype(op, &args->out_dtype, error));
    SMF_TRY(smf_check_pointer(op, "x", args->x, op->input.pointer_mask, error));
    SMF_TRY(smf_check_pointer(op, "w", args->w, op->weight.pointer_mask, error));
    SMF_TRY(smf_check_pointer(op, "y", args->y, op->output[args->out_dtype == SMF_DTYPE_F32].pointer_mask,
                              error));
    SMF_TRY(smf_check_optional_pointer(op, "bias", args->bias, op->output[0].pointer_mask, error));
    SMF_TRY(check_scales(op, args, error));

    args->x_stride = args->x_stride ? args->x_stride : k;
    args->w_stride = args->w_stride ? args->w_stride : k;
    args->y_stride = args->y_stride ? args->y_stride : n;
    SMF_TRY(smf_check_stride(op, "x_stride", args->x_stride, k, op->max_row_stride, op->input.stride_mask,
                             error));
    SMF_TRY(smf_check_stride(op, "w_stride", args->w_stride, k, op->max_weight_stride, op->weight.stride_mask,
                             error));
    return smf_check_stride(op, "y_stride", args->y_stride, n, op->max_row_stride, 0, error);
}

static smf_status check_regions(const smf_op *op, smf_gemm_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    const smf_region regions[] = {
        smf_layout_region(&SMF_ROWS_LAYOUT(x, desc->k, x_stride, args->m), args->x, desc->input_dtype,
                          SMF_READ),
        smf_layout_region(&SMF_ROWS_LAYOUT(w, desc->k, w_stride, desc->n), args->w, desc->weight_dtype,
                          SMF_READ),
        smf_layout_region(&SMF_ROWS_LAYOUT(y, desc->n, y_stride, args->m), args->y, args->out_dtype,
                          SMF_WRITTEN),
        smf_vector_region("bias", args->bias, SMF_READ, desc->n, smf_dtype_size(desc->output_dtype)),
        smf_vector_region("x_scale", args->x_scale, SMF_READ, args->m, sizeof(float)),
        smf_vector_region("w_scale", args->w_scale, SMF_READ, desc->n, sizeof(float)),
        smf_workspace_region(op, args->workspace, args->workspace_bytes),
    };
    return smf_check_regions(op, regions, SMF_COUNT_OF(regions), error);
}

void smf_gemm_set_variables(const smf_gemm_args *args, int64_t slots[SMF_SLOTS]) {
    slots[SMF_VAR_workspace] = (intptr_t)args->workspace;
    slots[SMF_VAR_m] = args->m;
    slots[SMF_VAR_x] = (intptr_t)args->x;
    slots[SMF_VAR_w] = (intptr_t)args->w;
    slots[SMF_VAR_y] = (intptr_t)args->y;
    slots[SMF_VAR_bias] = (intptr_t)args->bias;
    slots[SMF_VAR_x_scale] = (intptr_t)args->x_scale;
    slots[SMF_VAR_w_scale] = (intptr_t)args->w_scale;
    slots[SMF_VAR_y_f32] = args->out_dtype == SMF_DTYPE_F32;
    slots[SMF_VAR_x_stride] = args->x_stride;
    slots[SMF_VAR_w_stride] = args->w_stride;
    slots[SMF_VAR_y_stride] = args->y_stride;
}

/* route is NULL unless it is forced. */
static smf_status gemm(const smf_op *op, const smf_bound_route *route, const smf_gemm_args *given,
                       smf_error *error) {
    smf_gemm_args args;
    if (__builtin_expect(given->struct_size == sizeof args, 1))
        args = *given;
    else
        SMF_TRY(smf_sized_read(&args, sizeof args, given, "smf_gemm_args", error));
    SMF_TRY(smf_check_size(op, "m", args.m, op->plan->max_tokens, "tokens.max", error));
    if (args.m == 0)
        return SMF_OK;
    SMF_TRY(check_tensors(op, &args, error));
    SMF_TRY(check_regions(op, &args, error));
    if (op->context->cpu)
        return smf_cpu_gemm(op->context->cpu, &op->plan->desc, &args, error);

    smf_frame frame;
    smf_gemm_set_variables(&args, frame.slots);
    SMF_TRY(smf_route_choose(op, args.m, frame.slots, &route, error));
    return smf_route_launch(op, route, &frame, args.workspace_bytes, args.stream, error);
}

smf_status smf_gemm(const smf_op *op, const smf_gemm_args *args, smf_error *error) {
    SMF_TRY(smf_check_kind(op, args, SMF_OP_GEMM, error));
    return gemm(op, NULL, args, error);
}

smf_status smf_gemm_on_route(const smf_op *op, size_t index, const smf_gemm_args *args, smf_error *error) {
    const smf_bound_route *route = NULL;
    SMF_TRY(smf_check_kind(op, args, SMF_OP_GEMM, error));
    SMF_TRY(smf_route_at(op, index, &route, error));
    return gemm(op, route, args, error);
}
