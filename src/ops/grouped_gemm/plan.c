/* The table of grouped GEMM variants, and the ranges of tokens for which they are ranked. */
#include "ops/gemm/plan/table.h"
#include "ops/grouped_gemm/plan/grouped.h"

#include "base/arithmetic.h"

static const smf_variant_family families[SMF_GEMM_KERNEL_COUNT] =
    SMF_GEMM_FAMILIES(smf_grouped_describe, smf_grouped_cost);

#define VARIANT_FAMILIES families
#define VARIANT_GATHERS true

/* clang-format off */
static const smf_variant variants[] = {
    /*          kernel      m    n  k bytes, stages, warps m, n, registers */
    WHOLE(      PLAIN,      8,  16, 512,  1, 2, 2, 168, ANY),
    WHOLE(      PLAIN,     64,  64, 128,  1, 4, 2, 128, ANY),

    /* 64 KiB */
    WITH_SPLITK(BUFFERED,  16,  64, 256,  2, 1, 4, 168, ONLY_16, SWAP),
    WHOLE(      BUFFERED,  64,  64, 128,  2, 2, 2, 168, ONLY_16),
    WHOLE(      BUFFERED, 128, 128,  64,  2, 2, 4, 255, ONLY_16),
    REPLAY(     BUFFERED,  64,  64, 128,  2, 2, 2, 255, ONLY_16),

    /* 99 KiB */
    WITH_SPLITK(ASYNC,     16,  16, 256,  4, 1, 1, 168, ANY, SWAP),
    WHOLE(      ASYNC,     16,  64, 128,  4, 1, 4, 128, ANY, SWAP),
    WHOLE(      ASYNC,     64,  64, 128,  3, 2, 2, 255, ANY),
    WHOLE(      ASYNC,    128, 128,  64,  3, 2, 2, 255, ONLY_16),
    WHOLE(      ASYNC,    128, 128, 128,  3, 2, 4, 255, ONLY_FP8),
    WHOLE(      ASYNC,    128, 256,  64,  4, 2, 4, 255, ONLY_16),
    REPLAY(     ASYNC,     16,  64, 128,  4, 1, 4, 128, ANY, SWAP),
    REPLAY(     ASYNC,     32,  64, 128,  4, 2, 2, 255, ONLY_BLOCKS),
    REPLAY(     ASYNC,     64,  64, 128,  3, 2, 2, 255, ANY),
    REPLAY(     ASYNC,    128, 128, 128,  3, 2, 4, 255, ONLY_16),

    /* 227 KiB, which two of the decode tile share */
    WITH_SPLITK(WGMMA,     16,  64, 256,  5, 1, 4, 128, ANY, SWAP),
    WHOLE(      WGMMA,     64,  32, 256,  9, 4, 1, 168, ANY),
    WHOLE(      WGMMA,     64, 128, 128,  8, 4, 2, 168, ANY),
    WHOLE(      WGMMA,    128, 128, 128,  6, 8, 1, 168, ANY),
    WHOLE(      WGMMA,    128, 256, 128,  4, 8, 1, 168, ONLY_16),
    REPLAY(     WGMMA,     16,  64, 256,  5, 1, 4, 128, ANY, SWAP),
    REPLAY(     WGMMA,    128, 128, 128,  6, 8, 1, 168, ANY),

    /* 227 KiB. Eight warps add up chains. */
    WITH_SPLITK(TCGEN05,   16,  64, 256, 11, 1, 4, 168, ANY, SWAP),
    WHOLE(      TCGEN05,   16, 128, 128, 12, 1, 4, 168, ANY, SWAP),
    WHOLE(      TCGEN05,   64, 128, 128,  9, 1, 4, 168, NO_BLOCKS, SWAP),
    WHOLE(      TCGEN05,  128, 128, 128,  6, 4, 1, 168, NO_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  4, 4, 1, 168, NO_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  6, 4, 1, 168, NO_BLOCKS, PAIRED),
    WHOLE(      TCGEN05,   64, 128, 128,  9, 2, 4, 128, ONLY_BLOCKS, SWAP),
    WHOLE(      TCGEN05,  128, 128, 128,  6, 4, 2, 128, ONLY_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  4, 4, 2, 128, ONLY_BLOCKS),
    WHOLE(      TCGEN05,  128, 256, 128,  6, 4, 2, 128, ONLY_BLOCKS, PAIRED),
    REPLAY(     TCGEN05,   16,  64, 256, 11, 1, 4, 168, ANY, SWAP),
    REPLAY(     TCGEN05,  128, 128, 128,  6, 4, 2, 128, ANY),
    WITH_SPLITK(TCGEN05,   16, 128, 128, 10, 1, 4, 168, MICROSCALED, SWAP),
    WHOLE(      TCGEN05,   64, 128, 128,  7, 1, 4, 168, MICROSCALED, SWAP),
    WHOLE(      TCGEN05,  128, 128, 128,  6, 4, 1, 168, MICROSCALED),
    WHOLE(      TCGEN05,  128, 256, 128,  4, 4, 1, 168, MICROSCALED),
    WHOLE(      TCGEN05,  128, 256, 128,  5, 4, 1, 168, MICROSCALED, PAIRED),
    REPLAY(     TCGEN05,   16, 128, 128, 10, 1, 4, 168, MICROSCALED, SWAP),
    REPLAY(     TCGEN05,  128, 128, 128,  6, 4, 2, 128, MICROSCALED),

    /* These unpack w. */
    WITH_SPLITK(BUFFERED,  16,  64, 256,  2, 1, 4, 168, PACKED),
    WHOLE(      BUFFERED,  64, 128, 128,  2, 1, 8, 255, PACKED),
    REPLAY(     BUFFERED,  64, 128, 128,  2, 1, 8, 255, PACKED),
    WITH_SPLITK(ASYNC,     16,  64, 256,  6, 1, 4, 128, PACKED),
    WHOLE(      ASYNC,     64, 128, 128,  3, 1, 4, 255, PACKED),
    WHOLE(      ASYNC,    128, 128, 128,  3, 2, 4, 255, PACKED),
    REPLAY(     ASYNC,     16,  64, 256,  6, 1, 4, 128, PACKED),
    REPLAY(     ASYNC,     64, 128, 128,  4, 1, 8, 255, PACKED),
    REPLAY(     ASYNC,    128, 128, 128,  3, 2, 4, 255, PACKED),
    WHOLE(      WGMMA,     64, 128, 128,  8, 1, 8, 168, PACKED),
    WHOLE(      WGMMA,    128, 128, 128,  8, 1, 8, 168, PACKED),
    REPLAY(     WGMMA,     64, 128, 128,  8, 1, 8, 168, PACKED),
    REPLAY(     WGMMA,    128, 128, 128,  8, 1, 8, 168, PACKED),

    /* Block-scaled mma.sync, in 99 KiB */
    WITH_SPLITK(ASYNC,     16,  16, 128,  8, 1, 1, 168, MICROSCALED, SWAP),
    WHOLE(      ASYNC,     16,  64, 128,  4, 1, 4, 128, MICROSCALED, SWAP),
    WHOLE(      ASYNC,     64, 128, 128,  3, 2, 4, 255, MICROSCALED),
    WHOLE(      ASYNC,    128, 128, 128,  2, 2, 4, 255, MICROSCALED),
    REPLAY(     ASYNC,     16,  64, 128,  4, 1, 4, 128, MICROSCALED, SWAP),
    REPLAY(     ASYNC,     64, 128, 128,  3, 2, 4, 255, MICROSCALED),
};
/* clang-format on */

/* No count of tokens fills its tiles exactly, so ranges simply double. */
static int64_t range_width(int64_t tokens_before) {
    return smf_max(tokens_before, 1);
}

static size_t regimes(const smf_target_spec *target, smf_regime regimes[SMF_MAX_REGIMES]) {
    return smf_gemm_regimes(target, range_width, regimes);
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

const smf_kind_planner smf_grouped_gemm_planner = {.table = &table};
