/* One kernel moves 16 bytes at a time, and one single values. Channels never meet, so both give the same
 * bits. */
#include "base/arithmetic.h"
#include "plan/rows.h"
#include "plan/states.h"
#include "recurrent/layout.h"
#include "rows/layout.h"

#include <inttypes.h>

enum {
    FEW_TAPS = 4 /* more need more registers */
};

static const bool as_vectors = true, as_scalars = false;

static int64_t vector_length(const smf_op_desc *op) {
    return SMF_ROWS_CHUNK_BYTES / (int64_t)smf_dtype_size(op->input_dtype);
}

static int64_t chunk_of(const smf_variant *variant, const smf_op_desc *op) {
    return variant->shape == &as_vectors ? vector_length(op) : 1;
}

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    smf_text_append(text, "convolution_%s_%s_t%d", variant->shape == &as_vectors ? "vector" : "scalar",
                    smf_dtype_name(problem->op->input_dtype), problem->op->taps);
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    int64_t chunk = chunk_of(variant, problem->op);
    if (problem->op->width % chunk == 0)
        return NULL;
    return smf_arena_printf(problem->arena, "its rows do not divide into runs of %" PRId64 " values", chunk);
}

static smf_numerics exact_numerics(const smf_problem *problem) {
    (void)problem;
    return (smf_numerics){.recipe = "taps-fma-r1"};
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    (void)variant;
    return exact_numerics(problem);
}

static void describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    int64_t chunk = chunk_of(variant, problem->op);
    smf_state_kernel kernel = {
        .source = "convolution/convolution.cu",
        .chunk = chunk,
        .blocks_per_sm = problem->op->taps <= FEW_TAPS ? 4 : 2,
        .parts = SMF_DRAFT_TEXT(draft, "ceil_div(width, %" PRId64 ")", chunk * SMF_RECURRENT_THREADS),
        .places = SMF_DRAFT_TEXT(draft, "sequences + (tokens - 1) / %d", SMF_CONVOLUTION_TILE),
    };
    smf_draft_state_launch(draft, problem, &kernel);
    smf_draft_define(draft, "CONVOLUTION_TAPS", problem->op->taps);
    smf_draft_arguments(draft, "width; x; x_stride; weight; bias; state; state_slot_stride; "
                               "state_token_stride; y; y_stride; out_f32");
    draft->route.boundaries.rows[0] = SMF_CONVOLUTION_TILE;
}

/* A narrow access takes as long as a wide one. */
static double cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    int64_t chunks = problem->op->width / chunk_of(variant, problem->op);
    return 2.0 * (double)workload->rows * (double)chunks * SMF_ROWS_CHUNK_BYTES / smf_memory_rate(problem);
}

static int32_t alignment(const smf_problem *problem) {
    return problem->op->width % vector_length(problem->op) == 0
               ? SMF_ROWS_CHUNK_BYTES
               : (int32_t)smf_dtype_size(problem->op->input_dtype);
}

static const smf_variant_family family = {
    .name = name, .objection = objection, .numerics = numerics, .describe = describe, .cost = cost};
static const smf_variant variants[] = {{&family, &as_vectors}, {&family, &as_scalars}};

static const smf_variant_table table = {
    .variants = variants,
    .variant_count = SMF_COUNT_OF(variants),
    .exact_numerics = exact_numerics,
    .regimes = smf_row_regimes,
    .alignment = alignment,
};

const smf_kind_planner smf_convolution_planner = {.table = &table};
