#define ARG(member) SMF_MEMBER(smf_latent_attention_args, member)
#include "ops/latent_attention/tables.h"

#include "base/arithmetic.h"

static const smf_field fields[] = {
    {SMF_DESC(heads), 9, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .is_required = true, .is_timed = true,
     .mistaken_names = "num_heads num_attention_heads q_heads"},
    {SMF_DESC(head_dim), 11, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .is_required = true, .is_timed = true,
     .mistaken_names = "head_size d",
     .meaning = "The values in a cached row: the latent, then the rotary key"},
    {SMF_DESC(latent_dim), 56, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .is_required = true,
     .is_timed = true, .mistaken_names = "kv_lora_rank value_dim rank",
     .meaning = "The values in the latent"},
    {SMF_DESC(scale), 13, SMF_FIELD_REAL, .is_required = true, .mistaken_names = "softmax_scale sm_scale",
     .meaning = "The factor on q . k, which follows the model's heads before absorption"},
    {SMF_DESC(top_k), 34, SMF_FIELD_INTEGER, 0, SMF_LIMIT_CHOSEN_KEYS, .is_timed = true,
     .mistaken_names = "index_topk topk",
     .meaning = "The most keys that a call lists for a token; 0 if it sees all earlier ones"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->latent_dim > op->head_dim)
        return SMF_BROKEN_RULE(error, "latent_dim (%d) must be at most head_dim (%d), which includes it",
                               op->latent_dim, op->head_dim);
    /* 1 / sqrt(head_dim) would be wrong for every model. */
    if (op->scale == 0)
        return SMF_BROKEN_RULE(error,
                               "scale has no default; give the model's, such as 1 / sqrt(qk_head_dim)");
    return SMF_OK;
}

static const smf_operand operands[] = {
    SMF_LATENT_QUERY,
    SMF_LATENT_CACHE,
    {ARG(indices),
     SMF_READ,
     SMF_FORMAT_INT32,
     {"tokens", "top_k"},
     {ARG(indices_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "top_k",
     .refusal = "it sees every earlier key; leave out indices, or build it with a top_k"},
    {ARG(out),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "heads", "latent_dim"},
     {ARG(out_token_stride), ARG(out_head_stride)},
     .skips_padding = true},
    {.pointer.name = NULL},
};

/* Clamps max_kv_len, since no sequence can be longer than one row of the block table maps. */
static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    (void)op, (void)error;
    smf_latent_attention_args *args = arguments;
    args->max_kv_len = smf_min(args->max_kv_len, args->table_stride * args->page_size);
    return SMF_OK;
}

static const char *reported_name(const smf_op_desc *op) {
    (void)op;
    return "attention";
}

const smf_kind smf_latent_attention_kind = {
    .name = "latent_attention",
    .summary = "Attention for a ragged batch whose heads all share one cached row as key and value.",
    .mistaken_names = "mla",
    .reported_name = reported_name,
    .fields = fields,
    .check = check,
    .constants = smf_cache_constants,
    .has_cache = true,
    SMF_ARGS(smf_latent_attention_args),
    .sizes = latent_sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .workspace = ARG(workspace),
    .workspace_bytes = ARG(workspace_bytes),
    .prepare = prepare,
};
