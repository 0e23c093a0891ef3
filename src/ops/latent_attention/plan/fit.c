/* Fits a kernel's tile and stages to the device's shared memory. */
#include "ops/latent_attention/plan/latent.h"

#include "base/arithmetic.h"

enum {
    MOST_ROWS = 64,
    MOST_STAGES = 4,
    NARROW_BLOCK_KEYS = 32,
    WIDE_BLOCK_KEYS = 64,
    USUAL_HEAD_DIM = 576,
    HELD_LATENT_DIM = 256,
};

const char *smf_latent_unit_name(smf_latent_unit unit) {
    static const char *const names[] = {
        [SMF_LATENT_PLAIN] = "plain", [SMF_LATENT_MMA] = "mma", [SMF_LATENT_WGMMA] = "wgmma"};
    return names[unit];
}

/* It follows from the architecture and not from the card, since it fixes the bits. */
int smf_latent_block_keys(const smf_problem *problem, bool tensor_cores) {
    if (!tensor_cores)
        return SMF_LATENT_PLAIN_KEYS;
    int head_dim = (int)smf_max(problem->op->head_dim, USUAL_HEAD_DIM);
    return smf_latent_shared_bytes(MOST_ROWS, WIDE_BLOCK_KEYS, 2, head_dim) <=
                   problem->architecture->shared_optin_per_block
               ? WIDE_BLOCK_KEYS
               : NARROW_BLOCK_KEYS;
}

/* The most heads that fit a tile and divide the whole. Failing that, all of them take several tiles. */
static int packed_heads(int heads, int rows) {
    for (int packed = (int)smf_min(heads, rows); 2 * packed >= rows; packed--)
        if (heads % packed == 0)
            return packed;
    return heads;
}

static bool fits(const smf_problem *problem, const smf_latent_kernel *kernel, int stages) {
    return smf_latent_shared_bytes(kernel->rows, kernel->block_keys, stages, problem->op->head_dim) <=
           problem->sm.shared_bytes_per_block;
}

smf_latent_kernel smf_latent_fit(const smf_problem *problem, smf_latent_unit unit, bool is_prefill) {
    const smf_op_desc *op = problem->op;
    smf_latent_kernel kernel = {.unit = unit,
                                .rows = MOST_ROWS,
                                .block_keys = smf_latent_block_keys(problem, unit != SMF_LATENT_PLAIN),
                                .stages = 1};
    if (unit == SMF_LATENT_PLAIN) { /* registers hold two rows of the usual size, or one of any */
        kernel.rows = SMF_LATENT_WARPS * (op->head_dim <= USUAL_HEAD_DIM ? 2 : 1);
        kernel.packed_heads = packed_heads(op->heads, kernel.rows);
        return kernel;
    }
    /* On mma.sync, the outputs of the tallest tile leave no registers for a wide block of fp8. */
    if (unit == SMF_LATENT_MMA && smf_has_fp8_cache(op) && kernel.block_keys == WIDE_BLOCK_KEYS &&
        op->latent_dim > HELD_LATENT_DIM)
        kernel.rows -= SMF_ATTENTION_FRAGMENT_ROWS;
    while (kernel.rows > SMF_ATTENTION_FRAGMENT_ROWS && !fits(problem, &kernel, 1))
        kernel.rows -= SMF_ATTENTION_FRAGMENT_ROWS;
    kernel.packed_heads = packed_heads(op->heads, kernel.rows);
    if (!is_prefill)
        kernel.rows =
            (int)smf_min(kernel.rows, smf_round_up(kernel.packed_heads, SMF_ATTENTION_FRAGMENT_ROWS));
    if (kernel.rows < MOST_ROWS)
        kernel.unit = SMF_LATENT_MMA;
    bool copies_async = (problem->architecture->features & SMF_FEATURE_CP_ASYNC) && !smf_has_fp8_cache(op);
    while (copies_async && kernel.stages < MOST_STAGES && fits(problem, &kernel, kernel.stages + 1))
        kernel.stages++;
    kernel.is_held = !copies_async || (kernel.stages == 1 && kernel.block_keys == NARROW_BLOCK_KEYS &&
                                       kernel.rows < MOST_ROWS);
    kernel.shared_bytes =
        smf_latent_shared_bytes(kernel.rows, kernel.block_keys, kernel.stages, op->head_dim);
    return kernel;
}
