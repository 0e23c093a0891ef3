#include "plan/rows.h"

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)chunk;
    smf_draft_arguments(draft, "%d; x; x_token_stride; x_choice_stride; weights; expert_ids", op->top_k);
    smf_draft_arguments(draft, "shared; shared_stride; shared_gate; y; y_stride; out_f32");
}

static const smf_row_kernel kernel = {.recipe = "fma-chain-ex2-rcp-r1", .complete = complete};

const smf_kind_planner smf_combine_planner = {&smf_row_variants, &kernel};
