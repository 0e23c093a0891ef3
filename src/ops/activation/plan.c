#include "plan/rows.h"

#include <math.h>

static const char *function_of(const smf_op_desc *op) {
    return smf_activation_function_name(op->function);
}

static const char *layout_of(const smf_op_desc *op) {
    return op->interleaved ? "interleaved" : NULL;
}

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)chunk;
    smf_strings_add(&draft->kernels[0].defines, draft->arena, "ROWS_FUNCTION=%s", function_of(op));
    smf_draft_define(draft, "ROWS_INTERLEAVED", op->interleaved);
    smf_draft_define(draft, "ROWS_UP_PLUS_ONE", op->function == SMF_ACTIVATION_SWIGLU_OAI);
    smf_draft_arguments(draft, "x; up; x_stride; y; y_stride; out_f32");
    smf_draft_float_argument(draft, op->limit > 0 ? (float)op->limit : INFINITY);
}

static const smf_row_kernel kernel = {
    .recipe = "ex2-rcp-r1", .flavour = function_of, .layout = layout_of, .complete = complete};

const smf_kind_planner smf_activation_planner = {&smf_row_variants, &kernel};
