/* The table of GEMM variants, and the ranges of rows for which they are ranked. */
#include "ops/gemm/plan/table.h"

#include "base/arithmetic.h"

#define VARIANT_FAMILIES smf_gemm_families
#define VARIANT_GATHERS false

/* clang-format off */
static const smf_variant variants[] = {
    /*          kernel      m    n  k bytes, stages, warps m, n, registers */
    WHOLE(      PLAIN,      8,  16, 512,  1, 2, 2, 168, ANY),
    WHOLE(      PLAIN,     32,  32, 128,  1, 4, 2, 128, ANY),
    WHOLE(      PLAIN,     64,  64, 128,  1, 4, 2, 128, ANY),

    /* 64 KiB */
    WITH_SPLITK(BUFFERED,  16,  16, 256,  2, 1, 1, 255, ONLY_16, SWAP),
    WITH_SPLITS(BUFFERED,  32,  32, 256,  2, 2, 2, 168, ONLY_16, SWAP),
    WITH_SPLITS(BUFFERED,  64,  64, 128,  2, 2, 2, 168, ONLY_16),
    WITH_SPLITS(BUFFERED, 128, 128,  64,  2, 2, 4, 255, ONLY_16),
    WHOLE(      BUFFERED, 128, 256,  64,  2, 2, 4, 255, ONLY_16),
    REPLAY(     BUFFERED,  64,  64, 128,  2, 2, 2, 255, ONLY_16),
    REPLAY(     BUFFERED, 128, 128,  64,  2, 2, 4, 255, ONLY_16),

    /* 99 KiB, but for the last whole tile, which needs 163 */
    WITH_SPLITK(ASYNC,     16,  16, 256,  4, 1, 1, 168, ANY, SWAP),
    WITH_SPLITS(ASYNC,     32,  32, 256,  3, 2, 2, 168, ANY, SWAP),
    WITH_SPLITS(ASYNC,     64,  64, 128,  3, 2, 2, 255, ANY),
    WITH_SPLITS(ASYNC,    128,  64, 128,  4, 4, 2, 255, ANY),
    WITH_SPLITS(ASYNC,    128, 128,  64,  3, 2, 2, 255, ONLY_16),
    WHOLE(      ASYNC,    128, 128, 128,  3, 2, 4, 255, ONLY_FP8),
    WHOLE(      ASYNC,    128, 256,  64,  4, 2, 4, 255, ONLY_16),
    WHOLE(      ASYNC,    128, 256, 128,  3, 2, 4, 255, ONLY_16),
    REPLAY(     ASYNC,     32,  64, 128,  4, 2, 2, 255, ONLY_BLOCKS),
    REPLAY(     ASYNC,     64,  64, 128,  3, 2, 2, 255, ANY),
    REPLAY(     ASYNC,    128, 128, 128,  3, 2, 4, 255, ONLY_16),

    /* 99 KiB, but for the deeper decode tile, of which two fit 227 */
    WITH_SPLITK(TMA,       16,  16, 256,  6, 1, 1, 128, ANY, SWAP),
    WITH_SPLITK(TMA,       16,  16, 512,  7, 1, 1, 128, ONLY_16, SWAP),
    WITH_SPLITS(TMA,       64,  64, 128,  6, 2, 2, 255, ANY),
    WHOLE(      TMA,      128, 128, 128,  3, 2, 4, 168, ONLY_16),

    /* 227 KiB */
    WITH_SPLITK(WGMMA,     64,  32, 256,  9, 4, 1, 168, ANY),
    WHOLE(      WGMMA,     64,  48, 256,  8, 4, 1, 168, ANY),
    WITH_SPLITS(WGMMA,     64,  64, 256,  7, 4, 1, 168, ANY, PAIRED),
    WITH_SPLITS(WGMMA,    128,  64, 128,  8, 8, 1, 168, ANY, PAIRED),
    WHOLE(      WGMMA,    128,  96, 128,  7, 8, 1, 168, ANY),
    WITH_SPLITK(WGMMA,    128, 128, 128,  6, 8, 1, 168, ANY, PAIRED),
    WHOLE(      WGMMA,    128, 160, 128,  5, 8, 1, 168, ANY),
    WHOLE(      WGMMA,    128, 192, 128,  4, 8, 1, 168, ANY, PAIRED),
    WHOLE(      WGMMA,    128, 256, 128,  4, 8, 1, 168, ONLY_16, PAIRED),
    WHOLE(      WGMMA,    256, 128, 128,  4, 8, 1, 168, ONLY_FP8),
    REPLAY(     WGMMA,     64,  64, 256,  7, 4, 1, 255, ANY),
    REPLAY(     WGMMA,    128, 128, 128,  6, 8, 1, 168, ANY, PAIRED),

    /* 227 KiB. A launch narrows n to fill its waves, but for microscaled tiles. Eight warps add up chains. */
    WITH_SPLITK(TCGEN05,   16,  64, 256, 11, 1, 4, 255, ANY, SWAP),
    WITH_SPLITK(TCGEN05,   32,  64, 256,  9, 1, 4, 255, ANY, SWAP),
    WITH_SPLITK(TCGEN05,   64,  64, 256,  7, 1, 4, 255, ANY, SWAP),
    WHOLE(      TCGEN05,   64, 128, 128,  9, 1, 4, 255, ANY, SWAP),
    WITH_SPLITS(TCGEN05,  128, 128, 128,  7, 4, 1, 255, NO_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  4, 4, 1, 255, NO_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  7, 4, 1, 255, NO_BLOCKS, PAIRED),
    WITH_SPLITK(TCGEN05,  128, 128, 128,  7, 4, 2, 168, ONLY_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  7, 4, 2, 168, ONLY_BLOCKS, PAIRED),
    REPLAY(     TCGEN05,  128, 128, 128,  7, 4, 2, 168, ANY),
    REPLAY(     TCGEN05,  128, 256, 128,  7, 4, 2, 168, NO_BLOCKS, PAIRED),
    WITH_SPLITK(TCGEN05,  128,  64, 128,  8, 4, 1, 255, MICROSCALED),
    WITH_SPLITK(TCGEN05,  128, 128, 128,  6, 4, 1, 255, MICROSCALED),
    WHOLE(      TCGEN05,  128, 128, 128,  8, 4, 1, 255, MICROSCALED, PAIRED),
    WHOLE(      TCGEN05,  128, 256, 128,  5, 4, 1, 255, MICROSCALED, PAIRED),
    REPLAY(     TCGEN05,  128, 128, 128,  6, 4, 2, 168, MICROSCALED),

    /* These unpack w. Few warps along m share a row of it, since each of them unpacks that row again. */
    WITH_SPLITK(BUFFERED,  16,  64, 256,  2, 1, 4, 128, PACKED),
    WITH_SPLITK(BUFFERED,  64,  64, 128,  2, 1, 4, 168, PACKED),
    WHOLE(      BUFFERED, 128, 128, 128,  2, 2, 4, 255, PACKED),
    REPLAY(     BUFFERED,  64, 128, 128,  2, 1, 8, 255, PACKED),
    WITH_SPLITK(ASYNC,     16,  64, 256,  6, 1, 4, 128, PACKED),
    WITH_SPLITK(ASYNC,     32,  64, 256,  4, 1, 4, 128, PACKED),
    WITH_SPLITK(ASYNC,     64, 128, 128,  3, 1, 4, 255, PACKED),
    WHOLE(      ASYNC,    128, 128, 128,  3, 2, 4, 255, PACKED),
    REPLAY(     ASYNC,     64, 128, 128,  4, 1, 8, 255, PACKED),
    REPLAY(     ASYNC,    128, 128, 128,  3, 2, 4, 255, PACKED),
    WITH_SPLITK(WGMMA,     64, 128, 128,  8, 1, 8, 168, PACKED),
    WITH_SPLITK(WGMMA,    128, 128, 128,  8, 1, 8, 168, PACKED),
    WHOLE(      WGMMA,    256, 128, 128,  5, 1, 8, 168, PACKED),
    REPLAY(     WGMMA,    128, 128, 128,  8, 1, 8, 168, PACKED),

    /* Block-scaled mma.sync, in 99 KiB. One stage of the largest tile lasts longer than a load takes. */
    WITH_SPLITK(ASYNC,     16,  16, 128,  8, 1, 1, 168, MICROSCALED, SWAP),
    WHOLE(      ASYNC,     16,  64, 128,  4, 1, 4, 128, MICROSCALED, SWAP),
    WITH_SPLITK(ASYNC,     32,  32, 128,  5, 2, 2, 168, MICROSCALED, SWAP),
    WITH_SPLITK(ASYNC,     64,  64, 128,  5, 2, 2, 255, MICROSCALED),
    WITH_SPLITK(TMA,      128, 128, 128,  2, 2, 4, 168, MICROSCALED),
    REPLAY(     ASYNC,     64,  64, 128,  5, 2, 2, 255, MICROSCALED),
    REPLAY(     ASYNC,    128, 128, 128,  2, 2, 4, 255, MICROSCALED),
};
/* clang-format on */

bool smf_gemm_applies(const smf_variant *variant, const smf_op_desc *op) {
    const smf_gemm_tile *tile = &((const smf_gemm_shape *)variant->shape)->tile;
    bool has_blocks = op->packing == SMF_PACKING_ROWS && op->weight_format == SMF_WEIGHTS_FP8_BLOCK;
    if (tile->inputs == (has_blocks ? SMF_GEMM_NO_BLOCK_INPUT : SMF_GEMM_FP8_BLOCK_INPUT))
        return false;
    return tile->kernel == SMF_GEMM_PLAIN ||
           ((tile->inputs == SMF_GEMM_PACKED_INPUT) == (op->packing == SMF_PACKING_FRAGMENTS) &&
            (tile->inputs == SMF_GEMM_MICROSCALED_INPUT) == (op->packing == SMF_PACKING_TILES));
}

/* Ranges widen with the rows, and end where some tile's count steps up. */
static int64_t range_width(int64_t rows_before) {
    static const struct {
        int64_t below, width;
    } widths[] = {{16, 8},     {32, 16},    {128, 32},   {256, 64},
                  {1024, 128}, {2048, 256}, {4096, 512}, {8192, 2048}};
    for (size_t i = 0; i < SMF_COUNT_OF(widths); i++)
        if (rows_before < widths[i].below)
            return widths[i].width;
    return rows_before;
}

/* Ranks a range at the profile's typical row counts within it, and at its last, which bounds the rest. */
static smf_regime regime_of(const smf_target_spec *target, int64_t first, int64_t last) {
    smf_regime regime = {
        .min_rows = first, .max_rows = last, .workloads = {{.rows = last}}, .workload_count = 1};
    for (size_t i = 0; i < target->typical_row_count && regime.workload_count < SMF_MAX_REGIME_WORKLOADS; i++)
        if (target->typical_rows[i] >= first && target->typical_rows[i] < last)
            regime.workloads[regime.workload_count++].rows = target->typical_rows[i];
    return regime;
}

size_t smf_gemm_regimes(const smf_target_spec *target, int64_t (*width)(int64_t rows_before),
                        smf_regime regimes[SMF_MAX_REGIMES]) {
    size_t count = 0;
    for (int64_t covered = 0; covered < target->max_tokens; count++) {
        int64_t left = target->max_tokens - covered;
        int64_t rows = count + 1 < SMF_MAX_REGIMES ? smf_min(width(covered), left) : left;
        regimes[count] = regime_of(target, covered + 1, covered + rows);
        covered += rows;
    }
    return count;
}

static size_t regimes(const smf_target_spec *target, smf_regime regimes[SMF_MAX_REGIMES]) {
    return smf_gemm_regimes(target, range_width, regimes);
}

/* Packed weights are padded along k, and x is too where it must be. */
smf_mma_shape smf_gemm_mma_shape(const smf_op_desc *op) {
    return (smf_mma_shape){SMF_MMA_TILE, smf_round_up(op->n, SMF_MMA_TILE),
                           op->weight_format ? smf_round_up(op->k, SMF_MMA_TILE) : op->k, "k"};
}

int32_t smf_gemm_alignment(const smf_problem *problem) {
    bool moves_chunks = problem->tensor_cores && !smf_gemm_stages_input(problem);
    return moves_chunks ? SMF_PACKED_CHUNK_BYTES : (int32_t)smf_dtype_size(problem->op->input_dtype);
}

static const smf_variant_table table = {
    .variants = variants,
    .variant_count = SMF_COUNT_OF(variants),
    .applies = smf_gemm_applies,
    .exact_numerics = smf_gemm_exact_numerics,
    .regimes = regimes,
    .is_tuned = true,
    .mma_shape = smf_gemm_mma_shape,
    .alignment = smf_gemm_alignment,
};

const smf_kind_planner smf_gemm_planner = {.table = &table};
