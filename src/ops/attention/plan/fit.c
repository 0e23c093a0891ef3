/* Fits a kernel's stages to the device's shared memory. Nothing chosen here changes a bit of the result. */
#include "ops/attention/plan/attention.h"

#include "base/arithmetic.h"

enum {
    WARP = 32,
    WARPGROUP_THREADS = 128,
    COPY_ROWS = 4, /* the fewest rows of a stage that a warp can load */
    FP8_COPY_ROWS = 8,
    MAX_REGISTERS = 255,
    REGISTER_STEP = 8,
    STAGE_BYTES = 16384,
    LINE_BYTES = 128, /* the least of a head that a stage takes */
    HELD_STAGE_HEAD_DIM = 128,
    HELD_STAGE_REGISTERS = 48,
    PREFILL_STAGES = 3,
    DECODE_STAGES = 6,
    DECODE_ROW_REGISTERS = 150, /* what a decode thread can spare for the state of its rows */
    DECODE_PASSES = 2,          /* with more passes over a sequence's cache, prefill is faster */
};

static int shared_budget(const smf_problem *problem, int blocks_per_sm) {
    int64_t share = problem->sm.shared_bytes / blocks_per_sm;
    return (int)smf_min(share - problem->architecture->shared_reserved_per_block,
                        problem->sm.shared_bytes_per_block);
}

static int cached_bytes(const smf_problem *problem) {
    return smf_has_fp8_cache(problem->op) ? 1 : 2;
}

static int staged_bytes(const smf_attention_kernel *kernel, const smf_problem *problem, int stages) {
    bool has_teams = kernel->decode || kernel->is_wide;
    return smf_attention_sliced_bytes(kernel->rows, kernel->stage_keys, stages, problem->op->head_dim,
                                      kernel->stage_columns, cached_bytes(problem)) +
           (has_teams ? smf_attention_exchange_bytes(kernel->rows, kernel->order.block_keys) : 0) +
           (kernel->decode ? 0 : SMF_ATTENTION_CONTROL_BYTES);
}

/* Without cp.async the stage in flight waits in registers, and large whole heads leave none for that. */
static int most_stages(const smf_attention_kernel *kernel, const smf_problem *problem) {
    if (smf_attention_copies_async(problem))
        return kernel->decode || kernel->is_wide ? DECODE_STAGES : PREFILL_STAGES;
    return kernel->is_wide || problem->op->head_dim <= HELD_STAGE_HEAD_DIM ? 2 : 1;
}

/* Cuts a wide head into slices, which are halved until the least stages fit. */
static void fit_slices(smf_attention_kernel *kernel, const smf_problem *problem, int stage_bytes,
                       int budget) {
    kernel->stage_columns = stage_bytes / kernel->stage_keys / cached_bytes(problem);
    while (kernel->stage_columns * cached_bytes(problem) > LINE_BYTES &&
           staged_bytes(kernel, problem, kernel->stages) > budget)
        kernel->stage_columns /= 2;
}

/* A team's stage holds a whole block of keys. Other stages are halved until they fit in shared memory. */
static bool fit_stages(smf_attention_kernel *kernel, const smf_problem *problem, int budget) {
    int most = most_stages(kernel, problem);
    int stage_bytes = smf_attention_copies_async(problem) ? STAGE_BYTES : STAGE_BYTES / 2;
    int copy_rows = smf_has_fp8_cache(problem->op) ? FP8_COPY_ROWS : COPY_ROWS;
    kernel->stages = (int)smf_min(most, 2);
    kernel->stage_keys = kernel->order.block_keys;
    if (kernel->is_wide)
        fit_slices(kernel, problem, kernel->decode ? STAGE_BYTES : stage_bytes, budget);
    while (!kernel->decode && !kernel->is_wide && kernel->stage_keys > kernel->warps * copy_rows &&
           (smf_attention_tile_bytes(kernel->stage_keys, problem->op->head_dim, cached_bytes(problem)) >
                stage_bytes ||
            staged_bytes(kernel, problem, kernel->stages) > budget))
        kernel->stage_keys /= 2;
    while (kernel->stages < most && staged_bytes(kernel, problem, kernel->stages + 1) <= budget)
        kernel->stages++;
    kernel->shared_bytes = staged_bytes(kernel, problem, kernel->stages);
    return kernel->shared_bytes <= budget;
}

static void fit_mma(smf_attention_kernel *kernel, const smf_problem *problem) {
    int blocks_per_sm = problem->sm.registers / (kernel->threads * (MAX_REGISTERS + 1));
    if (blocks_per_sm <= 1 || !fit_stages(kernel, problem, shared_budget(problem, blocks_per_sm)))
        fit_stages(kernel, problem, shared_budget(problem, 1));
}

/* For kernels that have an SM to themselves. */
static int all_registers(const smf_attention_kernel *kernel, const smf_problem *problem) {
    return problem->architecture->registers_per_sm / kernel->threads / REGISTER_STEP * REGISTER_STEP;
}

static void fit_wgmma(smf_attention_kernel *kernel, const smf_problem *problem) {
    /* TMA loads whole tokens, so the packed heads must divide a warpgroup's rows. */
    kernel->packed_heads =
        (int)smf_min(kernel->packed_heads & -kernel->packed_heads, SMF_ATTENTION_WGMMA_ROWS);
    kernel->threads += WARPGROUP_THREADS;
    kernel->registers = all_registers(kernel, problem);
    kernel->stage_keys = kernel->order.block_keys;
    kernel->stages = 2;
    kernel->shared_bytes = staged_bytes(kernel, problem, 2 * kernel->stages);
    if (kernel->order.segment_levels > 0)
        kernel->shared_bytes += smf_attention_totals_bytes(kernel->rows, problem->op->head_dim);
}

static void fit_tcgen05(smf_attention_kernel *kernel, const smf_problem *problem) {
    kernel->threads = smf_attention_tcgen05_warps(kernel->rows) * WARP;
    kernel->registers = all_registers(kernel, problem);
    kernel->stage_keys = kernel->order.block_keys;
    kernel->stages = (kernel->decode ? DECODE_STAGES : PREFILL_STAGES) + 1;
    do {
        kernel->shared_bytes =
            smf_attention_tcgen05_shared_bytes(kernel->rows, --kernel->stages, problem->op->head_dim);
    } while (kernel->stages > 2 && kernel->shared_bytes > shared_budget(problem, 1));
}

static smf_attention_kernel fit(const smf_attention_shape *shape, const smf_problem *problem, bool decode) {
    smf_attention_kernel kernel = {
        .unit = shape->unit,
        .decode = decode,
        .order = smf_attention_order_of(problem, shape->unit, shape->unsegmented),
        .rows = shape->rows,
        .packed_heads = smf_attention_group(problem),
        .warps = shape->warps,
        .threads = shape->warps * WARP,
        .is_wide = shape->unit == SMF_ATTENTION_MMA && problem->op->head_dim > SMF_ATTENTION_WARP_HEAD_DIM,
        .stage_columns = problem->op->head_dim,
        .registers = MAX_REGISTERS,
    };
    switch (shape->unit) {
    case SMF_ATTENTION_PLAIN:
        kernel.shared_bytes = smf_attention_plain_shared_bytes(problem->op->head_dim);
        break;
    case SMF_ATTENTION_MMA: fit_mma(&kernel, problem); break;
    case SMF_ATTENTION_WGMMA: fit_wgmma(&kernel, problem); break;
    case SMF_ATTENTION_TCGEN05: fit_tcgen05(&kernel, problem); break;
    }
    kernel.blocks_per_sm =
        (int)smf_max(smf_blocks_per_sm(problem, kernel.threads, kernel.registers, kernel.shared_bytes), 1);
    return kernel;
}

smf_attention_kernel smf_attention_fit_prefill(const smf_attention_shape *shape, const smf_problem *problem) {
    return fit(shape, problem, false);
}

/* A decode CTA takes as many of a KV head's query heads as registers allow: all of them in most models. */
static int decode_rows(const smf_problem *problem) {
    int scores = smf_attention_order_of(problem, SMF_ATTENTION_MMA, false).block_keys / 8;
    int outputs = smf_attention_round_up(problem->op->head_dim, SMF_ATTENTION_PANEL_COLUMNS) / 8;
    int spare = DECODE_ROW_REGISTERS - (smf_attention_copies_async(problem) ? 0 : HELD_STAGE_REGISTERS);
    int most = (int)smf_max(spare / (scores + 2 * outputs + 16), 1) * SMF_ATTENTION_FRAGMENT_ROWS;
    int group = smf_attention_group(problem);
    return (int)smf_round_up(smf_ceil_div(group, smf_ceil_div(group, most)), SMF_ATTENTION_FRAGMENT_ROWS);
}

/* Rows cost tcgen05 no registers, so one pass takes as many as mma.sync's two. */
static int tcgen05_decode_rows(const smf_problem *problem) {
    int64_t rows =
        smf_max(smf_attention_group(problem), (int64_t)DECODE_PASSES * SMF_ATTENTION_FRAGMENT_ROWS);
    return (int)smf_min(smf_round_up(rows, SMF_ATTENTION_FRAGMENT_ROWS), SMF_ATTENTION_TCGEN05_ROWS);
}

smf_attention_kernel smf_attention_fit_decode(const smf_attention_shape *shape, const smf_problem *problem) {
    smf_attention_shape decode = *shape;
    if (shape->unit == SMF_ATTENTION_TCGEN05) {
        decode.rows = tcgen05_decode_rows(problem);
        decode.warps = SMF_ATTENTION_DECODE_WARPS;
    } else if (shape->unit != SMF_ATTENTION_PLAIN) {
        decode.unit = SMF_ATTENTION_MMA;
        decode.rows = decode_rows(problem);
        decode.warps = SMF_ATTENTION_DECODE_WARPS;
    }
    return fit(&decode, problem, true);
}

int smf_attention_decode_limit(const smf_attention_kernel *decode) {
    int passes = decode->unit == SMF_ATTENTION_TCGEN05 ? 1 : DECODE_PASSES;
    return (int)smf_max(passes * decode->rows / decode->packed_heads, 1);
}
