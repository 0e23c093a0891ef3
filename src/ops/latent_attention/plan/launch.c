/* What every launch over a latent cache has, for latent attention and the indexer alike. */
#include "ops/latent_attention/plan/latent.h"

#include "base/arithmetic.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    PAGE_SIZE = 16
};

const char *smf_latent_types(const smf_problem *problem) {
    return smf_arena_printf(problem->arena, "%s%s", smf_dtype_name(problem->op->input_dtype),
                            smf_has_fp8_cache(problem->op) ? "_fp8kv" : "");
}

smf_launch *smf_latent_start_launch(const smf_problem *problem, smf_draft *draft, smf_kernel kernel,
                                    bool tensor_cores, double score_scale) {
    const smf_op_desc *op = problem->op;
    const char *element = smf_dtype_name(op->input_dtype);
    smf_strings_add(&kernel.defines, draft->arena, "ELEMENT=%s", element);
    smf_strings_add(&kernel.defines, draft->arena, "STORED=%s", smf_has_fp8_cache(op) ? "e4m3" : element);
    smf_launch *launch = smf_draft_launch(draft, &kernel);
    launch->dependent_launch = problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    smf_draft_define(draft, "KEY_DIM", op->head_dim);
    smf_draft_define(draft, "HEAD_DIM", smf_max(op->latent_dim, 1));
    smf_draft_define(draft, "TENSOR_CORES", tensor_cores);
#define ARGUMENT(type, name) smf_draft_arguments(draft, #name);
    SMF_LATENT_BATCH_ARGUMENTS(ARGUMENT)
    SMF_LATENT_CACHE_ARGUMENTS(ARGUMENT)
#undef ARGUMENT
    smf_draft_arguments(draft, "%" PRIu32 " / page_size", UINT32_MAX);
    smf_draft_float_argument(draft, (float)fmin(score_scale, FLT_MAX));
    return launch;
}

void smf_latent_define_tile(smf_draft *draft, int packed_heads, int rows, int block_keys) {
    const struct {
        const char *name;
        int value;
    } defines[] = {
        {"GROUP", packed_heads},
        {"PACKED_HEADS", packed_heads},
        {"TILE_ROWS", rows},
        {"BLOCK_KEYS", block_keys},
        {"SEGMENT_SHIFT", __builtin_ctz((unsigned)(SMF_LATENT_SEGMENT_KEYS / block_keys))},
        {"SEGMENT_LEVELS", 1},
        {"CAUSAL", 1},
        {"WINDOW", 0},
        {"SOFTCAP", SMF_ATTENTION_NO_CAP},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(defines); i++)
        smf_draft_define(draft, defines[i].name, defines[i].value);
}

size_t smf_latent_regimes(const smf_target_spec *target, smf_regime list[SMF_MAX_REGIMES]) {
    int64_t tokens = target->max_tokens, context = target->max_context;
    int64_t prompt = smf_min(smf_min(tokens, context), 2048), batch = smf_min(tokens, 32);
    list[0] = (smf_regime){
        .min_rows = 1,
        .max_rows = tokens,
        .workloads = {{prompt, 1, prompt, PAGE_SIZE},
                      {prompt, 1, smf_min(context, 32768), PAGE_SIZE},
                      {1, 1, smf_min(context, 32768), PAGE_SIZE},
                      {batch, batch, smf_min(context, 4096), PAGE_SIZE}},
        .workload_count = 4,
    };
    return 1;
}

smf_numerics smf_latent_numerics(const smf_problem *problem, bool tensor_cores, const char *recipe) {
    smf_numerics numerics = {.recipe = recipe};
    if (tensor_cores) {
        numerics.mma = SMF_MMA_WARP;
        numerics.mma_k = problem->architecture->features & SMF_FEATURE_MMA_K16 ? 16 : 8;
    }
    return numerics;
}
