/* The variant table that all row operations share. */
#include "plan/rows.h"

#include "base/arithmetic.h"
#include "ops/kind.h"
#include "rows/layout.h"

#include <inttypes.h>

enum {
    /* The largest team of a reduction. It sets the order of a row's sum, so changing it changes bits. */
    REDUCING_THREADS = 512,
    ELEMENTWISE_THREADS = 256,
    RESIDENT_THREADS = 1024, /* every target fits this many threads of 64 registers on an SM */
    REGISTERS = 64,
    MAX_GRID_Y = 65535,
};

static const bool as_vectors = true, as_scalars = false;

static const smf_row_kernel *kernel_of(const smf_op_desc *op) {
    return smf_planner_of(op->kind)->row_kernel;
}

static smf_row_work work_of(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    if (kernel_of(op)->work)
        return kernel_of(op)->work(op, chunk, arena);
    return (smf_row_work){.rows_per_token = smf_max(op->heads, 1), .chunks = op->width / chunk};
}

static int64_t vector_length(const smf_op_desc *op) {
    int fixed = kernel_of(op)->vector_length;
    return fixed ? fixed : SMF_ROWS_CHUNK_BYTES / (int64_t)smf_dtype_size(op->input_dtype);
}

static bool fits_vectors(const smf_op_desc *op) {
    return (kernel_of(op)->granule ? kernel_of(op)->granule(op) : op->width) % vector_length(op) == 0;
}

static bool moves_vectors(const smf_variant *variant) {
    return *(const bool *)variant->shape;
}

static int64_t chunk_of(const smf_variant *variant, const smf_op_desc *op) {
    return moves_vectors(variant) ? vector_length(op) : 1;
}

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    const smf_op_desc *op = problem->op;
    const smf_row_kernel *kernel = kernel_of(op);
    smf_text_append(text, "%s_%s_%s", smf_op_kind_name(op->kind),
                    moves_vectors(variant) ? "vector" : "scalar", smf_dtype_name(op->input_dtype));
    if (smf_has_fp8_cache(op))
        smf_text_append(text, "_fp8kv");
    if (kernel->flavour)
        smf_text_append(text, "_%s", kernel->flavour(op));
    if (kernel->layout && kernel->layout(op))
        smf_text_append(text, "_%s", kernel->layout(op));
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    if (!moves_vectors(variant) || fits_vectors(problem->op))
        return NULL;
    return smf_arena_printf(problem->arena, "its rows do not divide into runs of %" PRId64 " values",
                            vector_length(problem->op));
}

static smf_numerics numerics_with(const smf_problem *problem, int64_t chunk) {
    const smf_row_kernel *kernel = kernel_of(problem->op);
    if (smf_has_fp8_cache(problem->op))
        return (smf_numerics){.recipe = kernel->fp8_cache_recipe};
    return (smf_numerics){
        .recipe = kernel->sums ? smf_arena_printf(problem->arena, "runs%" PRId64 "-%s", chunk, kernel->recipe)
                               : kernel->recipe};
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    return numerics_with(problem, chunk_of(variant, problem->op));
}

static smf_numerics exact_numerics(const smf_problem *problem) {
    return numerics_with(problem, fits_vectors(problem->op) ? vector_length(problem->op) : 1);
}

static void start_launch(const smf_variant *variant, const smf_problem *problem, int threads,
                         smf_draft *draft) {
    const char *kind = smf_op_kind_name(problem->op->kind);
    smf_kernel kernel = {.name = draft->route.variant,
                         .source = SMF_DRAFT_TEXT(draft, "%s/%s.cu", kind, kind),
                         .threads = threads,
                         .register_budget = REGISTERS};
    smf_strings_add(&kernel.defines, draft->arena, "ROWS_TYPE=%s", smf_dtype_name(problem->op->input_dtype));
    smf_draft_launch(draft, &kernel)->dependent_launch =
        problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    smf_draft_define(draft, "ROWS_CHUNK", chunk_of(variant, problem->op));
    smf_draft_define(draft, "ROWS_THREADS", threads);
    smf_draft_define(draft, "ROWS_BLOCKS_PER_SM", RESIDENT_THREADS / threads);
}

static void describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    const smf_row_kernel *kernel = kernel_of(problem->op);
    int64_t chunk = chunk_of(variant, problem->op);
    smf_row_work work = work_of(problem->op, chunk, draft->arena);
    smf_expression chunks =
        work.call_chunks ? work.call_chunks : SMF_DRAFT_TEXT(draft, "%" PRId64, work.chunks);
    int threads = kernel->reduces ? REDUCING_THREADS : ELEMENTWISE_THREADS;
    int64_t members = smf_min(threads, smf_ceil_div(work.chunks, kernel->reduces ? SMF_ROWS_HELD_CHUNKS : 1));
    int team_log2 = 0;
    while (1 << team_log2 < members)
        team_log2++;
    int block_rows = threads >> team_log2;

    start_launch(variant, problem, threads, draft);
    smf_expression *grid = draft->launches[0].grid;
    grid[0] = SMF_DRAFT_TEXT(draft, "ceil_div(tokens * %" PRId64 ", %d)", work.rows_per_token, block_rows);
    if (!kernel->reduces)
        grid[1] = SMF_DRAFT_TEXT(draft, "min(ceil_div(%s, %d), %d)", chunks, 1 << team_log2, MAX_GRID_Y);
    smf_draft_arguments(draft, "%d; tokens * %" PRId64 "; %s", team_log2, work.rows_per_token, chunks);
    kernel->complete(problem->op, chunk, draft);
    draft->route.boundaries.rows[0] = smf_ceil_div(block_rows, work.rows_per_token);
}

/* The cost counts memory accesses, not bytes, since a narrow access takes as long as a wide one. */
static double cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    smf_row_work work = work_of(problem->op, chunk_of(variant, problem->op), problem->arena);
    double accesses = 2.0 * (double)workload->rows * (double)(work.rows_per_token * work.chunks);
    return accesses * SMF_ROWS_CHUNK_BYTES / smf_memory_rate(problem);
}

size_t smf_row_regimes(const smf_target_spec *target, smf_regime list[SMF_MAX_REGIMES]) {
    int64_t most = target->max_tokens;
    list[0] =
        (smf_regime){.min_rows = 1, .max_rows = most, .workloads = {{.rows = most}}, .workload_count = 1};
    return 1;
}

static int32_t alignment(const smf_problem *problem) {
    return fits_vectors(problem->op) ? SMF_ROWS_CHUNK_BYTES
                                     : (int32_t)smf_dtype_size(problem->op->input_dtype);
}

static const smf_variant_family family = {
    .name = name, .objection = objection, .numerics = numerics, .describe = describe, .cost = cost};
static const smf_variant variants[] = {{&family, &as_vectors}, {&family, &as_scalars}};

const smf_variant_table smf_row_variants = {
    .variants = variants,
    .variant_count = SMF_COUNT_OF(variants),
    .exact_numerics = exact_numerics,
    .regimes = smf_row_regimes,
    .alignment = alignment,
};
