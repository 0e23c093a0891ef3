/* The variants of latent attention, one for each compute unit. */
#include "ops/latent_attention/plan/latent.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    MMA_HEAD_DIM = 640,
    MMA_LATENT_DIM = 512,
    WGMMA_VALUE_STEP = 2 * SMF_ATTENTION_PANEL_COLUMNS,
};

/* Estimates, which only have to rank the units: shares of the tensor cores' peak, and the plain kernel's
 * rate. */
static const double WGMMA_SHARE = 0.6, MMA_SHARE = 0.35, PLAIN_FLOPS_PER_CLOCK = 32;

static smf_latent_unit unit_of(const smf_variant *variant) {
    return *(const smf_latent_unit *)variant->shape;
}

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    smf_text_append(text, "latent_attention_%s_%s", smf_latent_unit_name(unit_of(variant)),
                    smf_latent_types(problem));
}

static bool suits_tensor_cores(const smf_op_desc *op) {
    return op->head_dim <= MMA_HEAD_DIM && op->latent_dim <= MMA_LATENT_DIM;
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    if (unit_of(variant) != SMF_LATENT_PLAIN && !suits_tensor_cores(op))
        return smf_arena_printf(problem->arena,
                                "a tile holds a head_dim of up to %d and a latent_dim of up to %d",
                                MMA_HEAD_DIM, MMA_LATENT_DIM);
    if (unit_of(variant) != SMF_LATENT_WGMMA)
        return NULL;
    if (op->latent_dim % WGMMA_VALUE_STEP != 0)
        return smf_arena_printf(problem->arena, "latent_dim %d is not a multiple of %d", op->latent_dim,
                                WGMMA_VALUE_STEP);
    smf_latent_kernel widest = smf_latent_fit(problem, SMF_LATENT_WGMMA, op->top_k == 0);
    return widest.unit == SMF_LATENT_WGMMA && widest.block_keys == widest.rows
               ? NULL
               : smf_arena_printf(problem->arena,
                                  "wgmma needs tiles of 64 rows and keys, and these have %d and %d",
                                  widest.rows, widest.block_keys);
}

static smf_numerics numerics_on(const smf_problem *problem, bool tensor_cores) {
    return smf_latent_numerics(
        problem, tensor_cores,
        smf_arena_printf(problem->arena, "latent%s%s-b%d-s%d-r1", tensor_cores ? "" : "-plain",
                         smf_has_fp8_cache(problem->op) ? "-fp8kv" : "",
                         tensor_cores ? smf_latent_block_keys(problem, true) : 1, SMF_LATENT_SEGMENT_KEYS));
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    return numerics_on(problem, variant->family->tensor_cores);
}

static smf_numerics exact_numerics(const smf_problem *problem) {
    return numerics_on(problem, problem->tensor_cores && suits_tensor_cores(problem->op));
}

static double cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    const smf_op_desc *op = problem->op;
    bool is_prefill = op->top_k == 0 && workload->rows > SMF_LATENT_DECODE_TOKENS * workload->sequences;
    smf_latent_kernel kernel = smf_latent_fit(problem, unit_of(variant), is_prefill);
    double keys = (double)(op->top_k ? smf_min(op->top_k, workload->kv_len) : workload->kv_len);
    double flops = 2.0 * (op->head_dim + op->latent_dim) * op->heads * keys * (double)workload->rows;
    double per_clock =
        kernel.unit == SMF_LATENT_PLAIN
            ? PLAIN_FLOPS_PER_CLOCK
            : problem->mma_flops_per_sm_clock * (kernel.unit == SMF_LATENT_WGMMA ? WGMMA_SHARE : MMA_SHARE);
    double bytes =
        keys * op->head_dim * (double)smf_dtype_size(op->weight_dtype) * (double)workload->sequences;
    return fmax(flops / (per_clock * problem->device->sm_count * smf_clock_rate(problem)),
                bytes / smf_memory_rate(problem));
}

#define FAMILY(uses_tensor_cores, needed_features)                                                           \
    &(const smf_variant_family) {                                                                            \
        uses_tensor_cores, needed_features, name, objection, numerics, smf_latent_describe, cost             \
    }

static const smf_variant VARIANTS[] = {
    {FAMILY(true, SMF_FEATURE_WGMMA), &(const smf_latent_unit){SMF_LATENT_WGMMA}},
    {FAMILY(true, 0), &(const smf_latent_unit){SMF_LATENT_MMA}},
    {FAMILY(false, 0), &(const smf_latent_unit){SMF_LATENT_PLAIN}},
};

/* Both sizes are the k of a product. The rule is asked about one that breaks it, if either does. */
static smf_mma_shape mma_shape(const smf_op_desc *op) {
    return op->latent_dim % SMF_MMA_TILE
               ? (smf_mma_shape){SMF_MMA_TILE, SMF_MMA_TILE, op->latent_dim, "latent_dim"}
               : (smf_mma_shape){SMF_MMA_TILE, SMF_MMA_TILE, op->head_dim, "head_dim"};
}

static const smf_variant_table table = {
    .variants = VARIANTS,
    .variant_count = SMF_COUNT_OF(VARIANTS),
    .exact_numerics = exact_numerics,
    .regimes = smf_latent_regimes,
    .mma_shape = mma_shape,
};

const smf_kind_planner smf_latent_attention_planner = {.table = &table};
