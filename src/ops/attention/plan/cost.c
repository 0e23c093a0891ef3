/* Estimated time of an attention route: prefill is bound by arithmetic, decode by memory. */
#include "ops/attention/plan/attention.h"

#include "base/arithmetic.h"

#include <math.h>

static const double LAUNCH_SECONDS = 2e-6;
/* The cost of starting and storing a tile, and of folding a segment, as an equivalent number of keys. */
static const double TILE_KEYS = 96, FOLD_KEYS = 24;
/* Shares of the tensor cores' peak. Those for sm_90, and the softmax's clocks, are fitted to an H100. */
static const double WGMMA_SHARE = 0.67, MMA_SHARE = 0.85, MMA_SHARE_BESIDE_WGMMA = 0.35;
static const double SOFTMAX_CLOCKS = 0.085, SOFTMAX_WARP_CLOCKS = 0.5; /* for one score */
/* No card has timed tcgen05. These come from NVIDIA's ratings and from the code: an SM takes 16 exponentials
 * a clock, and a warp that has its quarter of the SM to itself also waits for tensor memory and for maxima.
 */
static const double EXPONENTIAL_CLOCKS = 1.0 / 16, LONE_SOFTMAX_CLOCKS = 0.1;
static const double HANDOVER_CLOCKS = 200;           /* from the products to the softmax and back */
static const double MMA_SHARE_BESIDE_TCGEN05 = 0.18; /* the rate of Hopper's mma.sync */
static const double PLAIN_FLOPS_PER_CLOCK = 48;
/* An estimate: a warp's instructions to widen one fp8 value, over the four that an SM issues. */
static const double WIDENING_CLOCKS = 3.0 / 32 / 4;
static const double SHARED_BYTES_PER_CLOCK = 100;
static const double BLOCK_BYTES_PER_CLOCK = 48; /* the most that one decode CTA can load */
static const double MEMORY_SHARE = 0.92;
enum {
    BUSY_WARPS = 8 /* warps that an SM needs to hide its latencies */
};

/* The clocks for one key. A lone slab's softmax overlaps its own products. Two slabs overlap each other, and
 * each waits for its own products. */
static double tcgen05_key_clocks(const smf_attention_kernel *kernel, const smf_problem *problem) {
    const double slab = SMF_ATTENTION_TCGEN05_ROWS, handover = HANDOVER_CLOCKS / kernel->order.block_keys;
    double products = slab * 4 * problem->op->head_dim / problem->mma_flops_per_sm_clock;
    double softmax = (kernel->rows > slab / 2 ? slab : slab / 2) * LONE_SOFTMAX_CLOCKS;
    double loading = 4 * problem->op->head_dim / BLOCK_BYTES_PER_CLOCK;
    if (kernel->rows <= slab)
        return fmax(loading, fmax(products, softmax) + handover);
    return fmax(fmax(loading, 2 * fmax(products, slab * EXPONENTIAL_CLOCKS)), softmax + products) + handover;
}

static double mma_share(const smf_architecture *architecture) {
    if (architecture->features & SMF_FEATURE_TCGEN05)
        return MMA_SHARE_BESIDE_TCGEN05;
    return architecture->features & SMF_FEATURE_WGMMA ? MMA_SHARE_BESIDE_WGMMA : MMA_SHARE;
}

/* The clocks that an SM spends on one row and one key. */
static double score_clocks(const smf_attention_kernel *kernel, const smf_problem *problem) {
    double flops = 4.0 * problem->op->head_dim;
    if (kernel->unit == SMF_ATTENTION_PLAIN)
        return flops / PLAIN_FLOPS_PER_CLOCK;
    if (kernel->unit == SMF_ATTENTION_TCGEN05)
        return tcgen05_key_clocks(kernel, problem) / kernel->rows;
    double at_peak = flops / problem->mma_flops_per_sm_clock;
    if (kernel->unit == SMF_ATTENTION_WGMMA) /* more warpgroups hide more of the softmax */
        return fmax(at_peak / WGMMA_SHARE, SOFTMAX_CLOCKS + SOFTMAX_WARP_CLOCKS / kernel->warps);
    double multiplying = at_peak / mma_share(problem->architecture);
    /* Every warp or team reads each key and value from shared memory, and the block writes them once. */
    int readers = kernel->is_wide ? kernel->warps / SMF_ATTENTION_DECODE_WARPS : kernel->warps;
    double reading = flops * (readers + 1) / kernel->rows / SHARED_BYTES_PER_CLOCK;
    if (smf_has_fp8_cache(problem->op)) { /* half the bytes, but every warp widens them all */
        reading /= 2;
        multiplying += flops / 2 * WIDENING_CLOCKS * readers / kernel->rows;
    }
    if (kernel->is_wide) /* each warp of a team reads the queries for every block */
        reading += flops / 2 * SMF_ATTENTION_DECODE_WARPS / kernel->order.block_keys / SHARED_BYTES_PER_CLOCK;
    double idle = fmax(1, sqrt((double)BUSY_WARPS / (kernel->warps * kernel->blocks_per_sm)));
    return hypot(multiplying, reading) * idle;
}

static double keys_seen(const smf_op_desc *op, double length) {
    if (op->window > 0)
        length = fmin(length, op->non_causal ? 2.0 * op->window : op->window);
    return op->chunk > 0 ? fmin(length, op->chunk) : length;
}

/* Returns the cost of a tile at this position in keys: those that it reads, plus its overheads. */
static double tile_keys(const smf_attention_kernel *kernel, const smf_op_desc *op, double length) {
    double keys = keys_seen(op, length) + kernel->order.block_keys / 2.0;
    double folds = 0;
    if (kernel->order.segment_levels > 0)
        folds = keys / (double)smf_attention_segment_keys(&kernel->order, (int64_t)length / 2);
    return keys + TILE_KEYS + folds * FOLD_KEYS;
}

static double prefill_seconds(const smf_attention_kernel *kernel, const smf_problem *problem,
                              const smf_workload *workload, int64_t tokens) {
    const smf_op_desc *op = problem->op;
    int64_t head_sets = op->heads / kernel->packed_heads;
    int64_t tiles =
        workload->sequences * head_sets * smf_ceil_div(tokens * kernel->packed_heads, kernel->rows);
    double last = (double)workload->kv_len;
    double mean = tile_keys(kernel, op, op->non_causal ? last : last - (double)tokens / 2);
    /* The SM that gets the longest tile fills the rest of its share with the shortest ones. */
    double longest = tile_keys(kernel, op, last), shortest = fmax(2 * mean - longest, 0);
    double tiles_per_sm = (double)tiles / problem->device->sm_count;
    double busiest = fmax(tiles_per_sm * mean, longest + (ceil(tiles_per_sm) - 1) * shortest);
    return LAUNCH_SECONDS + busiest * kernel->rows * score_clocks(kernel, problem) / smf_clock_rate(problem);
}

static double decode_seconds(const smf_attention_kernel *kernel, const smf_problem *problem,
                             const smf_workload *workload) {
    const smf_op_desc *op = problem->op;
    double key_bytes = 2.0 * op->head_dim * (double)smf_dtype_size(op->weight_dtype);
    double keys = keys_seen(op, (double)workload->kv_len);
    double all_keys = keys * (double)workload->sequences * op->kv_heads;
    double longest_piece = all_keys / (problem->device->sm_count * kernel->blocks_per_sm);
    if (kernel->order.segment_levels > 0)
        longest_piece =
            fmax(longest_piece,
                 fmin(keys, (double)smf_attention_segment_keys(&kernel->order, workload->kv_len - 1)));
    double key_clocks = kernel->unit == SMF_ATTENTION_MMA ? key_bytes / BLOCK_BYTES_PER_CLOCK
                                                          : kernel->rows * score_clocks(kernel, problem);
    return 2 * LAUNCH_SECONDS + fmax(all_keys * key_bytes / (MEMORY_SHARE * smf_memory_rate(problem)),
                                     longest_piece * key_clocks / smf_clock_rate(problem));
}

double smf_attention_cost(const smf_variant *variant, const smf_problem *problem,
                          const smf_workload *workload) {
    int64_t tokens = smf_ceil_div(workload->rows, workload->sequences);
    smf_attention_kernel kernel = smf_attention_fit_decode(variant->shape, problem);
    if (tokens <= smf_attention_decode_limit(&kernel))
        return decode_seconds(&kernel, problem, workload);
    kernel = smf_attention_fit_prefill(variant->shape, problem);
    return prefill_seconds(&kernel, problem, workload, tokens);
}
