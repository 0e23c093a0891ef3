/* The words that a table of GEMM variants is written in. Its file defines VARIANT_FAMILIES and
 * VARIANT_GATHERS. */
#ifndef SMF_OPS_GEMM_PLAN_TABLE_H
#define SMF_OPS_GEMM_PLAN_TABLE_H

#include "ops/gemm/plan/gemm.h"

#define ANY .inputs = SMF_GEMM_ANY_INPUT
#define ONLY_16 .inputs = SMF_GEMM_16_BIT_INPUT
#define ONLY_FP8 .inputs = SMF_GEMM_FP8_INPUT
#define ONLY_BLOCKS .inputs = SMF_GEMM_FP8_BLOCK_INPUT
#define NO_BLOCKS .inputs = SMF_GEMM_NO_BLOCK_INPUT
#define MICROSCALED .inputs = SMF_GEMM_MICROSCALED_INPUT
#define PACKED .inputs = SMF_GEMM_PACKED_INPUT, .swap = true
#define SWAP .swap = true
#define PAIRED .paired = true

#define VARIANT(walk, segments, kernel, ...)                                                                 \
    {                                                                                                        \
        &VARIANT_FAMILIES[SMF_GEMM_##kernel], &(const smf_gemm_shape) {                                      \
            {SMF_GEMM_##kernel, __VA_ARGS__, .gathers = VARIANT_GATHERS}, SMF_GEMM_##walk, segments          \
        }                                                                                                    \
    }

/* A row of the table gives a tile's variants. All splits of a tile share its one kernel. */
#define WHOLE(...) VARIANT(WHOLE, 0, __VA_ARGS__)
#define REPLAY(...) VARIANT(REPLAY, 0, __VA_ARGS__)
#define WITH_SPLITK(...) WHOLE(__VA_ARGS__), VARIANT(SPLIT, 0, __VA_ARGS__)
#define WITH_SPLITS(...)                                                                                     \
    WITH_SPLITK(__VA_ARGS__), VARIANT(SPLIT, 2, __VA_ARGS__), VARIANT(SPLIT, 4, __VA_ARGS__)

#endif
