#include "plan/rows.h"

static const char *function_of(const smf_op_desc *op) {
    return smf_activation_function_name(op->function);
}

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)chunk;
    smf_strings_add(&draft->kernels[0].defines, draft->arena, "ROWS_FUNCTION=%s", function_of(op));
    smf_draft_arguments(draft, "x; up; x_stride; y; y_stride; out_f32");
}

static const smf_row_kernel kernel = {.recipe = "ex2-rcp-r1", .flavour = function_of, .complete = complete};

const smf_kind_planner smf_activation_planner = {&smf_row_variants, &kernel};
