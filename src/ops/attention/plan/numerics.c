/* The order in which attention sums its keys. It follows from the architecture and the operation alone. */
#include "ops/attention/plan/attention.h"

enum {
    /* Shorter segments spread a short decode over more SMs, and make prefill fold more often. */
    FIRST_SEGMENT_KEYS = 512,
    FAST_FIRST_SEGMENT_KEYS = 1024, /* wgmma and tcgen05 shorten the products but not a fold */
    LEAST_SEGMENT_KEYS = 256,
    SEGMENT_LEVELS = 4,
    SEGMENTS_IN_A_WINDOW = 4,
    NARROW_BLOCK_KEYS = 64,
    WIDE_BLOCK_KEYS = 128,
    WIDE_BLOCK_HEAD_DIM = 128, /* wider heads leave no registers for wide blocks */
    /* Up to this cap, a plain tanh is off by 2^-13 in a score: less than a weight's 16-bit rounding. */
    LARGEST_PLAIN_CAP = 256,
};

bool smf_attention_suits_tcgen05(const smf_op_desc *op) {
    return !smf_has_fp8_cache(op) && (op->head_dim == 64 || op->head_dim == 128);
}

/* Beside wgmma, mma.sync keeps to its order, since the two share a signature. */
static bool has_fast_products(const smf_problem *problem, smf_attention_unit unit) {
    return unit == SMF_ATTENTION_TCGEN05 ||
           (unit != SMF_ATTENTION_PLAIN && (problem->architecture->features & SMF_FEATURE_WGMMA));
}

static int block_keys(const smf_problem *problem, smf_attention_unit unit) {
    if (unit == SMF_ATTENTION_PLAIN)
        return SMF_ATTENTION_PLAIN_KEYS;
    return has_fast_products(problem, unit) && problem->op->head_dim <= WIDE_BLOCK_HEAD_DIM
               ? WIDE_BLOCK_KEYS
               : NARROW_BLOCK_KEYS;
}

static bool suits_window(const smf_op_desc *op, int64_t segment_keys) {
    int reach = smf_attention_reach(op);
    return reach == 0 || segment_keys * SEGMENTS_IN_A_WINDOW <= reach;
}

smf_attention_order smf_attention_order_of(const smf_problem *problem, smf_attention_unit unit,
                                           bool unsegmented) {
    smf_attention_order order = {.block_keys = block_keys(problem, unit)};
    if (unsegmented)
        return order;
    int64_t first = has_fast_products(problem, unit) ? FAST_FIRST_SEGMENT_KEYS : FIRST_SEGMENT_KEYS;
    while (first > LEAST_SEGMENT_KEYS && !suits_window(problem->op, first))
        first /= 2;
    while (order.block_keys << order.segment_shift < first)
        order.segment_shift++;
    order.segment_levels = 1;
    while (order.segment_levels < SEGMENT_LEVELS && suits_window(problem->op, first << order.segment_levels))
        order.segment_levels++;
    return order;
}

int64_t smf_attention_segment_keys(const smf_attention_order *order, int64_t position) {
    int64_t first = (int64_t)order->block_keys << order->segment_shift;
    int level = 0;
    while (level + 1 < order->segment_levels && position >= 8 * first << 2 * level)
        level++;
    return first << level;
}

int smf_attention_cap_form(const smf_op_desc *op) {
    if (op->softcap == 0)
        return SMF_ATTENTION_NO_CAP;
    return op->softcap <= LARGEST_PLAIN_CAP && op->input_dtype != SMF_DTYPE_F32 ? SMF_ATTENTION_PLAIN_CAP
                                                                                : SMF_ATTENTION_PRECISE_CAP;
}

smf_numerics smf_attention_numerics(const smf_problem *problem, smf_attention_unit unit, bool unsegmented) {
    bool tensor_cores = unit != SMF_ATTENTION_PLAIN;
    smf_attention_order order = smf_attention_order_of(problem, unit, unsegmented);
    const char *segments =
        unsegmented ? "unsegmented"
                    : smf_arena_printf(problem->arena, "s%dto%d", (int)smf_attention_segment_keys(&order, 0),
                                       (int)smf_attention_segment_keys(&order, INT32_MAX));
    smf_numerics numerics = {
        .recipe =
            smf_arena_printf(problem->arena, "%s%s-b%d-%s-r2", tensor_cores ? "flash" : "plain",
                             smf_has_fp8_cache(problem->op) ? "-fp8kv" : "", order.block_keys, segments),
        .depends_on_batch = unsegmented,
    };
    if (tensor_cores) {
        numerics.mma = unit == SMF_ATTENTION_TCGEN05 ? SMF_MMA_TCGEN05 : SMF_MMA_WARP;
        numerics.mma_k = problem->architecture->features & SMF_FEATURE_MMA_K16 ? 16 : 8;
    }
    return numerics;
}

smf_numerics smf_attention_exact_numerics(const smf_problem *problem) {
    smf_attention_unit unit = SMF_ATTENTION_PLAIN;
    if (problem->tensor_cores)
        unit = smf_has_tcgen05(problem) && smf_attention_suits_tcgen05(problem->op) ? SMF_ATTENTION_TCGEN05
                                                                                    : SMF_ATTENTION_MMA;
    return smf_attention_numerics(problem, unit, false);
}
