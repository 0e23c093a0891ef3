#include "plan/rows.h"

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)op, (void)chunk;
    smf_draft_arguments(draft, "x; x_stride; y; y_stride; out_f32; scale");
}

static const smf_row_kernel kernel = {.recipe = "amax-r1", .reduces = true, .complete = complete};

const smf_kind_planner smf_quantize_planner = {&smf_row_variants, &kernel};
