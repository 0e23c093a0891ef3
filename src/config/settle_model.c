/* A model's operations under a profile's settings: ranks, types, and the cache's type. */
#include "config/settle.h"

#include "ops/desc.h"
#include "target/spelling.h"

#include <string.h>

static bool is_sixteen_bit(smf_dtype dtype) {
    return dtype == SMF_DTYPE_F16 || dtype == SMF_DTYPE_BF16;
}

/* Each fp8 GEMM gets the operation that makes its x. */
static void add_quantizers(smf_arena *arena, smf_op_list *ops) {
    for (size_t i = 0, count = ops->count; i < count; i++)
        if (ops->items[i].kind == SMF_OP_GEMM && ops->items[i].input_dtype == SMF_DTYPE_DEFAULT)
            SMF_APPEND(arena, ops->items, ops->count,
                       (smf_op_desc){.struct_size = sizeof *ops->items,
                                     .name = smf_arena_printf(arena, "quantize_%s", ops->items[i].name),
                                     .kind = SMF_OP_QUANTIZE,
                                     .width = ops->items[i].k});
}

static void give_way_to_listed_ops(const smf_config *config, smf_op_list *ops) {
    size_t kept = 0;
    for (const smf_op_desc *op = ops->items; op < ops->items + ops->count; op++)
        if (!smf_model_op_gives_way(op->name) || !smf_config_find_op(config, op->name))
            ops->items[kept++] = *op;
    ops->count = kept;
}

smf_dtype smf_sixteen_bit_type(const smf_config *config, smf_dtype dtype) {
    if (is_sixteen_bit(dtype))
        return dtype;
    return is_sixteen_bit(config->model.dtype) ? config->model.dtype : SMF_DTYPE_BF16;
}

/* A checkpoint's weights are never quantised again, nor the layers that its authors chose to leave alone.
 * Nor are the GEMMs that checkpoints keep in 16 bits: gates, and latent attention's absorptions. */
static void keep_sixteen_bits(const smf_config *config, smf_op_list *ops) {
    static const char sensitive[] = "absorb_q absorb_v indexer_weights recurrent_gates shared_expert_gate";
    for (smf_op_desc *op = ops->items; op < ops->items + ops->count; op++)
        if (op->n > 0 && (config->model.is_quantised || smf_lists_word(sensitive, op->name)))
            op->input_dtype = smf_sixteen_bit_type(config, SMF_DTYPE_FP8_E4M3);
}

static smf_status set_cache_type(const smf_config *config, const smf_settings *settings, smf_op_list *ops,
                                 smf_error *error) {
    smf_dtype cache = settings->kv_cache_dtype.value, own = settings->dtype.value;
    if (own == SMF_DTYPE_FP8_E4M3)
        own = smf_sixteen_bit_type(config, own);
    if (cache == SMF_DTYPE_DEFAULT)
        cache = config->model.has_fp8_cache ? SMF_DTYPE_FP8_E4M3 : own;
    if (cache == own)
        return SMF_OK;
    if (cache != SMF_DTYPE_FP8_E4M3)
        return SMF_FAIL_AT(error, settings->kv_cache_dtype.at,
                           "kv_cache_dtype is %s, but a cache is fp8 or has attention's own type; make it %s",
                           smf_dtype_name(cache), smf_dtype_name(own));
    for (smf_op_desc *op = ops->items; op < ops->items + ops->count; op++)
        if (smf_kind_of(op->kind)->has_cache && strncmp(op->name, "indexer", strlen("indexer")) != 0)
            op->weight_dtype = cache;
    return SMF_OK;
}

smf_status smf_settle_model_ops(const smf_config *config, const smf_settings *settings, smf_arena *arena,
                                smf_op_list *ops, smf_error *error) {
    smf_model model = config->model;
    if (config->text_only && model.spans_are_images)
        model.span_parts = 0;
    smf_status status = smf_model_ops(&model, settings->tensor_parallel.value, settings->vocab_multiple.value,
                                      arena, ops, error);
    SMF_TRY(smf_locate(settings->tensor_parallel.at, status, error));
    if (settings->dtype.value == SMF_DTYPE_FP8_E4M3)
        keep_sixteen_bits(config, ops);
    if (settings->dtype.value == SMF_DTYPE_FP8_E4M3 && !model.is_quantised)
        add_quantizers(arena, ops);
    SMF_TRY(smf_arena_status(arena, error));
    SMF_TRY(set_cache_type(config, settings, ops, error));
    give_way_to_listed_ops(config, ops);
    for (const smf_op_desc *op = ops->items; op < ops->items + ops->count; op++) {
        SMF_TRY(smf_prefix_failure(smf_op_check(op, SMF_ERROR_INPUT, error), error, "the model's "));
        const smf_listed_op *namesake = smf_config_find_op(config, op->name);
        if (namesake)
            return SMF_FAIL_AT(error, namesake->at,
                               "the model already has an operation named '%s'; rename this one", op->name);
    }
    return SMF_OK;
}
