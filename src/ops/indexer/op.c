#define ARG(member) SMF_MEMBER(smf_indexer_args, member)
#include "ops/latent_attention/tables.h"

#include "base/arithmetic.h"

#include <math.h>

static double usual_scale(const smf_op_desc *op) {
    return 1 / sqrt(op->head_dim);
}

static const smf_field fields[] = {
    {SMF_DESC(heads), 9, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .is_required = true, .is_timed = true,
     .mistaken_names = "num_heads index_n_heads"},
    {SMF_DESC(head_dim), 11, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .is_required = true, .is_timed = true,
     .mistaken_names = "head_size index_head_dim d"},
    {SMF_DESC(top_k), 34, SMF_FIELD_INTEGER, 1, SMF_LIMIT_CHOSEN_KEYS, .is_required = true, .is_timed = true,
     .mistaken_names = "index_topk topk", .meaning = "The most keys that a token gets"},
    {SMF_DESC(scale), 13, SMF_FIELD_REAL, .default_of = usual_scale, .default_text = "1 / sqrt(head_dim)",
     .mistaken_names = "softmax_scale sm_scale"},
    {.member.name = NULL},
};

static const smf_operand operands[] = {
    SMF_LATENT_QUERY,
    {ARG(weights),
     SMF_READ,
     SMF_DTYPE_F32,
     {"tokens", "heads"},
     {ARG(weights_stride)},
     .alignment = SMF_ELEMENT_ALIGNED},
    SMF_LATENT_CACHE,
    {ARG(indices),
     SMF_WRITTEN,
     SMF_FORMAT_INT32,
     {"tokens", "top_k"},
     {ARG(indices_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .skips_padding = true},
    {ARG(scores),
     SMF_WRITTEN,
     SMF_DTYPE_F32,
     {"tokens", "top_k"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .skips_padding = true},
    {.pointer.name = NULL},
};

/* Clamps max_kv_len, since no sequence can be longer than one row of the block table maps. */
static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    (void)op, (void)error;
    smf_indexer_args *args = arguments;
    args->max_kv_len = smf_min(args->max_kv_len, args->table_stride * args->page_size);
    return SMF_OK;
}

const smf_kind smf_indexer_kind = {
    .name = "indexer",
    .summary = "Scores each token's earlier keys, and gives the positions of the best for latent attention.",
    .mistaken_names = "lightning_indexer",
    .fields = fields,
    .constants = smf_cache_constants,
    .has_cache = true,
    SMF_ARGS(smf_indexer_args),
    .sizes = latent_sizes,
    .operands = operands,
    .workspace = ARG(workspace),
    .workspace_bytes = ARG(workspace_bytes),
    .prepare = prepare,
};
