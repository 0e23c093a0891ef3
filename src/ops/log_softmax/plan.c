#include "plan/rows.h"

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)op, (void)chunk;
    smf_draft_arguments(draft, "x; x_stride; y; y_stride");
}

/* 16-bit logits and their f32 copy must give the same bits, since a server and a trainer often differ so. */
static const smf_row_kernel kernel = {.recipe = "online-tree-ex2-lg2-r1",
                                      .reduces = true,
                                      .sums = true,
                                      .vector_length = 8,
                                      .complete = complete};

const smf_kind_planner smf_log_softmax_planner = {&smf_row_variants, &kernel};
