/* Decode steps take the direct kernel, and every other call the staged one. Both run the same arithmetic. */
#include "base/arithmetic.h"
#include "plan/rows.h"
#include "plan/states.h"
#include "recurrent/layout.h"
#include "rows/layout.h"

#include <math.h>

enum {
    SMALL_HEAD_BYTES = 256, /* of q; larger heads need more registers */
    /* Estimates for a block. Only their order matters, since the direct kernel has a condition of its own. */
    DIRECT_CLOCKS = 2000,
    STAGED_CLOCKS = 3000,
};

typedef struct shape {
    const char *name;
    bool is_staged;
    int blocks_per_sm[2]; /* with a small head, and with a large one */
} shape;

static const shape direct = {"direct", false, {4, 2}}, staged = {"staged", true, {3, 2}};

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    const smf_op_desc *op = problem->op;
    smf_text_append(text, "recurrence_%s_%s_%s_d%d", ((const shape *)variant->shape)->name,
                    op->rule == SMF_RULE_GATED_DELTA ? "delta" : "mamba2", smf_dtype_name(op->input_dtype),
                    op->head_dim);
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    (void)variant, (void)problem;
    return NULL;
}

static smf_numerics exact_numerics(const smf_problem *problem) {
    (void)problem;
    return (smf_numerics){.recipe = "steps-lanes8-r1"};
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    (void)variant;
    return exact_numerics(problem);
}

static void describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    const smf_op_desc *op = problem->op;
    const shape *own = variant->shape;
    int padded = (int)smf_round_up(op->head_dim, (int64_t)SMF_RECURRENCE_LANES * SMF_RECURRENCE_RUN);
    smf_state_kernel kernel = {
        .source = SMF_DRAFT_TEXT(draft, "recurrence/%s.cu", own->name),
        .chunk = SMF_RECURRENCE_RUN,
        .blocks_per_sm =
            own->blocks_per_sm[op->head_dim * (int)smf_dtype_size(op->input_dtype) > SMALL_HEAD_BYTES],
        .shared_bytes = own->is_staged ? SMF_RECURRENCE_STAGE_BYTES(padded) : 0,
        .parts = SMF_DRAFT_TEXT(draft, "heads * ceil_div(value_dim, %d)", SMF_RECURRENCE_ROWS),
        .places = "sequences",
    };
    smf_draft_state_launch(draft, problem, &kernel);
    smf_draft_define(draft, "RECURRENCE_GATED_DELTA", op->rule == SMF_RULE_GATED_DELTA);
    smf_draft_define(draft, "RECURRENCE_HEAD_DIM", op->head_dim);
    smf_draft_arguments(draft, SMF_STRIDED(q) SMF_STRIDED(k) SMF_STRIDED(v) SMF_STRIDED(y) "out_f32");
    smf_draft_arguments(draft, "a; a_stride; b; b_stride; a_log; dt_bias; d; state; state_slot_stride; "
                               "state_head_stride; state_row_stride; heads / kv_heads; value_dim");
    smf_draft_float_argument(draft, (float)(1 / sqrt(op->head_dim)));
    smf_draft_float_argument(draft, (float)op->step_min);
    smf_draft_float_argument(draft, op->step_max != 0 ? (float)op->step_max : INFINITY);
    draft->route.when = own->is_staged ? NULL : "max_query_len == 1";
    draft->route.boundaries.rows[0] = own->is_staged ? SMF_RECURRENCE_STAGE : 0;
}

static double cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    (void)workload;
    return (variant->shape == &staged ? STAGED_CLOCKS : DIRECT_CLOCKS) / smf_clock_rate(problem);
}

static int32_t alignment(const smf_problem *problem) {
    (void)problem;
    return SMF_ROWS_CHUNK_BYTES;
}

static const smf_variant_family family = {
    .name = name, .objection = objection, .numerics = numerics, .describe = describe, .cost = cost};
static const smf_variant variants[] = {{&family, &direct}, {&family, &staged}};

static const smf_variant_table table = {
    .variants = variants,
    .variant_count = SMF_COUNT_OF(variants),
    .exact_numerics = exact_numerics,
    .regimes = smf_row_regimes,
    .alignment = alignment,
};

const smf_kind_planner smf_recurrence_planner = {.table = &table};
