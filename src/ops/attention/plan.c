/* The attention rows of the variant table. */
#include "ops/attention/plan/attention.h"

#include "base/arithmetic.h"

enum {
    MMA_HEAD_STEP = 16,
    TALL_BLOCK_KEYS = 64,
    PAGE_SIZE = 16,
    SHORT_CALL_TOKENS = 1536,
};

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    const smf_attention_shape *shape = variant->shape;
    smf_text_append(text, "attention_%s_%s%s_r%d_w%d%s", smf_attention_unit_name(shape->unit),
                    smf_dtype_name(problem->op->input_dtype), smf_attention_cache_suffix(problem->op),
                    shape->rows, shape->warps, shape->unsegmented ? "_unsegmented" : "");
}

/* Whether each warp has two fragments of rows, and so twice the accumulators. */
static bool is_tall(const smf_attention_shape *shape) {
    return shape->unit == SMF_ATTENTION_MMA && shape->rows > shape->warps * SMF_ATTENTION_FRAGMENT_ROWS;
}

static bool has_teams(const smf_attention_shape *shape) {
    return shape->unit == SMF_ATTENTION_MMA && shape->max_head_dim > SMF_ATTENTION_WARP_HEAD_DIM;
}

static int max_head_dim(const smf_attention_shape *shape, const smf_problem *problem) {
    return is_tall(shape) && !smf_attention_copies_async(problem) ? shape->max_head_dim / 2
                                                                  : shape->max_head_dim;
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    const smf_attention_shape *shape = variant->shape;
    const smf_op_desc *op = problem->op;
    int block_keys = smf_attention_order_of(problem, shape->unit, false).block_keys;
    if (op->input_dtype == SMF_DTYPE_FP8_E4M3 ||
        (op->weight_dtype != op->input_dtype && !smf_has_fp8_cache(op)) ||
        op->output_dtype != op->input_dtype)
        return smf_arena_printf(
            problem->arena,
            "q, the cache and the output are %s, %s and %s; they must share f32, f16 or bf16, "
            "but the cache may be fp8",
            smf_dtype_name(op->input_dtype), smf_dtype_name(op->weight_dtype),
            smf_dtype_name(op->output_dtype));
    if (shape->unit == SMF_ATTENTION_WGMMA && smf_has_fp8_cache(op))
        return "wgmma reads the cache from shared memory, so it cannot widen an fp8 one";
    if (shape->unit == SMF_ATTENTION_TCGEN05 && !smf_attention_suits_tcgen05(op))
        return "the tcgen05 kernels take 16-bit caches with heads of 64 or 128 values";
    if (op->head_dim > max_head_dim(shape, problem))
        return smf_arena_printf(problem->arena, "registers hold heads of up to %d values, not %d",
                                max_head_dim(shape, problem), op->head_dim);
    if (has_teams(shape) && op->head_dim <= SMF_ATTENTION_WARP_HEAD_DIM)
        return smf_arena_printf(problem->arena, "warps share their rows only for heads of over %d values",
                                SMF_ATTENTION_WARP_HEAD_DIM);
    if (is_tall(shape) && block_keys > TALL_BLOCK_KEYS)
        return smf_arena_printf(problem->arena, "registers hold blocks of up to %d keys, not %d",
                                TALL_BLOCK_KEYS, block_keys);
    if (shape->unit == SMF_ATTENTION_WGMMA && smf_attention_cap_form(op) == SMF_ATTENTION_PRECISE_CAP)
        return smf_arena_printf(
            problem->arena, "registers do not hold the precise tanh that a softcap of %g needs", op->softcap);
    if (shape->unit != SMF_ATTENTION_PLAIN && op->head_dim % MMA_HEAD_STEP != 0)
        return smf_arena_printf(problem->arena, "head size %d is not a multiple of %d", op->head_dim,
                                MMA_HEAD_STEP);
    return NULL;
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    const smf_attention_shape *shape = variant->shape;
    return smf_attention_numerics(problem, shape->unit, shape->unsegmented);
}

#define FAMILY(uses_tensor_cores, needed_features)                                                           \
    {                                                                                                        \
        uses_tensor_cores, needed_features, name, objection, numerics, smf_attention_describe,               \
            smf_attention_cost                                                                               \
    }

static const smf_variant_family PLAIN = FAMILY(false, 0);
static const smf_variant_family MMA = FAMILY(true, 0);
static const smf_variant_family WGMMA = FAMILY(true, SMF_FEATURE_WGMMA | SMF_FEATURE_TMA);
static const smf_variant_family TCGEN05 = FAMILY(true, SMF_FEATURE_TCGEN05);

#define VARIANT(unit, ...)                                                                                   \
    {                                                                                                        \
        &(unit), &(const smf_attention_shape) {                                                              \
            SMF_ATTENTION_##unit, __VA_ARGS__                                                                \
        }                                                                                                    \
    }
#define WITH_UNSEGMENTED(...) VARIANT(__VA_ARGS__, false), VARIANT(__VA_ARGS__, true)

enum {
    MMA_HEAD_DIM = SMF_ATTENTION_WARP_HEAD_DIM,
    WIDE_HEAD_DIM = 512
};

/* The columns are the compute unit, the rows of a prefill tile, its warps, and the largest head_dim. */
static const smf_variant VARIANTS[] = {
    WITH_UNSEGMENTED(TCGEN05, 256, 8, 128),
    WITH_UNSEGMENTED(TCGEN05, 128, 4, 128),
    WITH_UNSEGMENTED(WGMMA, 192, 12, 64),
    WITH_UNSEGMENTED(WGMMA, 128, 8, 128),
    WITH_UNSEGMENTED(MMA, 128, 4, 128),
    WITH_UNSEGMENTED(MMA, 128, 8, MMA_HEAD_DIM),
    WITH_UNSEGMENTED(MMA, 64, 4, MMA_HEAD_DIM),
    WITH_UNSEGMENTED(MMA, 64, 8, WIDE_HEAD_DIM),
    WITH_UNSEGMENTED(MMA, 32, 4, WIDE_HEAD_DIM),
    VARIANT(PLAIN, SMF_ATTENTION_PLAIN_ROWS, SMF_ATTENTION_PLAIN_WARPS, WIDE_HEAD_DIM, false),
};

/* Every route serves prefill and decode, so one ranking takes a short and a long call of each. But the tall
 * tiles of tcgen05 leave SMs idle in a short prompt, so beside it long calls have a ranking of their own. */
static size_t regimes(const smf_target_spec *target, smf_regime list[SMF_MAX_REGIMES]) {
    int64_t tokens = target->max_tokens, context = target->max_context;
    int64_t short_prompt = smf_min(smf_min(tokens, context), 1024);
    int64_t long_prompt = smf_min(smf_min(tokens, context), 4096);
    int64_t batch = smf_min(tokens, 32);
    list[0] = (smf_regime){
        .min_rows = 1,
        .max_rows = tokens,
        .workloads = {{short_prompt, 1, short_prompt, PAGE_SIZE},
                      {long_prompt, 1, long_prompt, PAGE_SIZE},
                      {1, 1, smf_min(context, 8192), PAGE_SIZE},
                      {batch, batch, smf_min(context, 2048), PAGE_SIZE}},
        .workload_count = 4,
    };
    const smf_architecture *architecture = smf_architecture_find(target->cc);
    if (!architecture || !(architecture->features & SMF_FEATURE_TCGEN05) || long_prompt <= SHORT_CALL_TOKENS)
        return 1;
    list[1] = (smf_regime){SHORT_CALL_TOKENS + 1, tokens, {list[0].workloads[1]}, 1};
    list[0].max_rows = SHORT_CALL_TOKENS;
    list[0].workloads[1] = list[0].workloads[--list[0].workload_count];
    return 2;
}

static smf_mma_shape mma_shape(const smf_op_desc *op) {
    return (smf_mma_shape){SMF_MMA_TILE, SMF_MMA_TILE, op->head_dim, "head_dim"};
}

static const smf_variant_table table = {
    .variants = VARIANTS,
    .variant_count = SMF_COUNT_OF(VARIANTS),
    .exact_numerics = smf_attention_exact_numerics,
    .regimes = regimes,
    .is_tuned = true,
    .mma_shape = mma_shape,
};

const smf_kind_planner smf_attention_planner = {.table = &table};
