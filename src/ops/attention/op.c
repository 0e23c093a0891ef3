#include "ops/kind.h"

#include "base/arithmetic.h"

#include <math.h>

#define ARG(member) SMF_MEMBER(smf_attention_args, member)

static double query_heads(const smf_op_desc *op) {
    return op->heads;
}

static double usual_scale(const smf_op_desc *op) {
    return 1 / sqrt(op->head_dim);
}

static const smf_field fields[] = {
    {SMF_DESC(heads), 9, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .is_required = true, .is_timed = true,
     .mistaken_names = "num_heads num_attention_heads q_heads"},
    {SMF_DESC(kv_heads), 10, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .default_of = query_heads,
     .default_text = "heads", .is_timed = true, .mistaken_names = "num_kv_heads num_key_value_heads"},
    {SMF_DESC(head_dim), 11, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .is_required = true, .is_timed = true,
     .mistaken_names = "head_size d"},
    {SMF_DESC(window), 12, SMF_FIELD_INTEGER, 0, INT32_MAX, .is_timed = true,
     .mistaken_names = "sliding_window window_size",
     .meaning = "A token sees the positions that are nearer than this; 0 for all"},
    {SMF_DESC(softcap), 14, SMF_FIELD_REAL, .is_timed = true,
     .mistaken_names = "attn_logit_softcapping logits_soft_cap",
     .meaning = "Scores become softcap * tanh(score / softcap); 0 for no cap"},
    {SMF_DESC(scale), 13, SMF_FIELD_REAL, .default_of = usual_scale, .default_text = "1 / sqrt(head_dim)",
     .mistaken_names = "softmax_scale sm_scale"},
    {SMF_DESC(non_causal), 15, SMF_FIELD_NEGATED_FLAG, .key = "causal", .is_timed = true,
     .mistaken_names = "is_causal non_causal"},
    {SMF_DESC(chunk), 47, SMF_FIELD_INTEGER, 0, INT32_MAX, .is_timed = true, .is_timed_if_set = true,
     .mistaken_names = "attention_chunk_size chunk_size",
     .meaning = "A token sees only its own run of this many positions; 0 for all"},
    {SMF_DESC(sinks), 48, SMF_FIELD_FLAG, .mistaken_names = "s_aux attention_sinks",
     .meaning = "Each head has a logit that joins its softmax and has no value"},
    {SMF_DESC(spans), 49, SMF_FIELD_FLAG, .is_timed = true, .mistaken_names = "prefix_lm",
     .meaning = "A call may give spans of tokens that see each other"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->heads % op->kv_heads != 0)
        return SMF_BROKEN_RULE(error, "heads (%d) must be a multiple of kv_heads (%d)", op->heads,
                               op->kv_heads);
    if (op->spans && op->non_causal)
        return SMF_BROKEN_RULE(error, "spans extend a causal mask; drop them, or make it causal");
    if (op->spans && op->chunk)
        return SMF_BROKEN_RULE(error, "no kernel has spans within chunks; drop one of the two");
    return SMF_OK;
}

static const smf_size sizes[] = {
    {ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)},
    {ARG(sequences), SMF_SIZE_ROWS, SMF_IN_SHAPE(sequences)},
    {ARG(pages), .role = SMF_SIZE_COUNT},
    {ARG(page_size), SMF_SIZE_COUNT, SMF_IN_SHAPE(page_size)},
    {ARG(table_stride), .role = SMF_SIZE_COUNT},
    {ARG(max_query_len), SMF_SIZE_ROWS_BOUND, SMF_IN_SHAPE(max_query_len)},
    {ARG(max_kv_len), SMF_SIZE_CONTEXT_BOUND, SMF_IN_SHAPE(max_kv_len)},
    {.member.name = NULL},
};

static const smf_operand operands[] = {
    {ARG(q),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads", "head_dim"},
     {ARG(q_token_stride), ARG(q_head_stride)},
     .stated_dtype = ARG(input_dtype)},
    {ARG(k),
     SMF_READ,
     SMF_WEIGHT_TYPE,
     {"pages", "page_size", "kv_heads", "head_dim"},
     {ARG(k_page_stride), ARG(k_token_stride), ARG(k_head_stride)},
     .stated_dtype = ARG(weight_dtype),
     .variable = "k_cache"},
    {ARG(v),
     SMF_READ,
     SMF_WEIGHT_TYPE,
     {"pages", "page_size", "kv_heads", "head_dim"},
     {ARG(v_page_stride), ARG(v_token_stride), ARG(v_head_stride)},
     .variable = "v_cache"},
    {ARG(block_table),
     SMF_READ,
     SMF_FORMAT_INT32,
     {"sequences", "ceil_div(max_kv_len, page_size)"},
     {ARG(table_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .has_spare_columns = true},
    {ARG(query_starts), SMF_READ, SMF_FORMAT_INT32, {"sequences + 1"}, .alignment = SMF_ELEMENT_ALIGNED},
    {ARG(kv_lengths), SMF_READ, SMF_FORMAT_INT32, {"sequences"}, .alignment = SMF_ELEMENT_ALIGNED},
    SMF_CACHE_SCALE(ARG(k_scale)),
    SMF_CACHE_SCALE(ARG(v_scale)),
    {ARG(sink_logits),
     SMF_READ,
     SMF_DTYPE_F32,
     {"heads"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "sinks",
     .refusal = "it has no sinks; leave out sink_logits, or build it with sinks: true"},
    {ARG(span_ends),
     SMF_READ,
     SMF_FORMAT_INT32,
     {"tokens"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .only_if = "spans",
     .refusal = "it has no spans; leave out span_ends, or build it with spans: true"},
    {ARG(out),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "heads", "head_dim"},
     {ARG(out_token_stride), ARG(out_head_stride)},
     .skips_padding = true},
    {ARG(lse),
     SMF_WRITTEN,
     SMF_DTYPE_F32,
     {"tokens", "heads"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .skips_padding = true},
    {.pointer.name = NULL},
};

/* Clamps max_kv_len, since no sequence can be longer than one row of the block table maps. */
static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    (void)op, (void)error;
    smf_attention_args *args = arguments;
    args->max_kv_len = smf_min(args->max_kv_len, args->table_stride * args->page_size);
    return SMF_OK;
}

const smf_kind smf_attention_kind = {
    .name = "attention",
    .summary = "Attention for a ragged batch, over a paged cache that already holds the new tokens.",
    .mistaken_names = "attn",
    .fields = fields,
    .check = check,
    .constants = smf_cache_constants,
    .has_free_types = true,
    .has_cache = true,
    SMF_ARGS(smf_attention_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .workspace = ARG(workspace),
    .workspace_bytes = ARG(workspace_bytes),
    .prepare = prepare,
};
