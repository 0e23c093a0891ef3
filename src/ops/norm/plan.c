#include "plan/rows.h"

#include <inttypes.h>

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)chunk;
    smf_draft_arguments(draft,
                        SMF_STRIDED(x) SMF_STRIDED(residual) "weight; bias; " SMF_STRIDED(y) "out_f32");
    smf_draft_arguments(draft, "%d; %" PRId64 "; %d; %d", op->heads, op->weight_per_head ? op->width : 0,
                        op->norm == SMF_NORM_LAYER, op->weight_plus_one);
    smf_draft_float_argument(draft, (float)op->epsilon);
    if (op->gate) {
        smf_draft_define(draft, "NORM_GATE_BEFORE", op->gate == SMF_GATE_BEFORE);
        smf_draft_arguments(draft, "z; z_token_stride; z_head_stride");
    }
}

static const char *gate_of(const smf_op_desc *op) {
    return op->gate == SMF_GATE_BEFORE ? "gate_before" : op->gate ? "gate_after" : NULL;
}

static const smf_row_kernel kernel = {
    .recipe = "tree-r2", .reduces = true, .sums = true, .layout = gate_of, .complete = complete};

const smf_kind_planner smf_norm_planner = {&smf_row_variants, &kernel};
