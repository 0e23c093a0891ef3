#include "config/model/families.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "config/limits.h"
#include "target/spelling.h"

#include <math.h>
#include <string.h>

/* ---- Key names. A family ignores the keys of others, as transformers does. ---- */

#define SIZE_KEYS                                                                                            \
    [SMF_DIM_VOCABULARY] = "vocab_size", [SMF_DIM_HEADS] = "num_attention_heads n_head n_heads",             \
    [SMF_DIM_HIDDEN] = "hidden_size n_embd n_embed d_model",                                                 \
    [SMF_DIM_LAYERS] = "num_hidden_layers n_layer n_layers",                                                 \
    [SMF_DIM_CONTEXT] = "max_position_embeddings n_positions max_seq_len"
#define LLAMA_KEYS                                                                                           \
    SIZE_KEYS, [SMF_DIM_KV_HEADS] = "num_key_value_heads", [SMF_DIM_HEAD_DIM] = "head_dim",                  \
               [SMF_DIM_MLP_WIDTH] = "intermediate_size", [SMF_DIM_WINDOW] = "sliding_window"
#define QWEN_KEYS LLAMA_KEYS, [SMF_DIM_RULE_LAYERS] = "max_window_layers"

typedef const char *const key_names[SMF_DIM_COUNT];

static key_names size_keys = {SIZE_KEYS};
static key_names llama_keys = {LLAMA_KEYS};
static key_names qwen_keys = {QWEN_KEYS};
static key_names pattern_keys = {LLAMA_KEYS, [SMF_DIM_RULE_LAYERS] = "sliding_window_pattern"};
static key_names smollm_keys = {LLAMA_KEYS, [SMF_DIM_RULE_LAYERS] = "no_rope_layer_interval"};
static key_names mixtral_keys = {LLAMA_KEYS, [SMF_DIM_EXPERTS] = "num_local_experts num_experts"};
static key_names phimoe_keys = {LLAMA_KEYS, [SMF_DIM_EXPERTS] = "num_local_experts"};
static key_names qwen2moe_keys = {
    QWEN_KEYS,
    [SMF_DIM_EXPERTS] = "num_experts",
    [SMF_DIM_EXPERT_WIDTH] = "moe_intermediate_size",
};
static key_names qwen3moe_keys = {
    QWEN_KEYS,
    [SMF_DIM_EXPERTS] = "num_experts num_local_experts",
    [SMF_DIM_EXPERT_WIDTH] = "moe_intermediate_size",
};
static key_names bert_keys = {SIZE_KEYS, [SMF_DIM_MLP_WIDTH] = "intermediate_size"};
static key_names gpt2_keys = {SIZE_KEYS, [SMF_DIM_MLP_WIDTH] = "n_inner"};
static key_names opt_keys = {SIZE_KEYS, [SMF_DIM_MLP_WIDTH] = "ffn_dim"};
static key_names falcon_keys = {
    SIZE_KEYS,
    [SMF_DIM_KV_HEADS] = "num_kv_heads",
    [SMF_DIM_MLP_WIDTH] = "ffn_hidden_size",
};

/* ---- What single families do ---- */

static void needs_alibi(smf_model_reader *in) {
    smf_model_lacks(in, "ALiBi position biases");
    in->model->rows.rotary_dim = 0;
}

static void adjust_gpt_oss(smf_model_reader *in) {
    smf_model_lacks(in, "attention sinks and a clamped SwiGLU");
    in->model->rows.has_function = false;
}

static void adjust_gemma(smf_model_reader *in) {
    in->model->non_causal |= smf_model_bool(in, "use_bidirectional_attention", false);
}

static void adjust_scaled_gemma(smf_model_reader *in, double default_softcap) {
    adjust_gemma(in);
    double scalar = smf_model_positive(in, "query_pre_attn_scalar", 256);
    in->model->scale = scalar > 0 ? 1 / sqrt(scalar) : 0;
    in->model->softcap = smf_model_positive(in, "attn_logit_softcapping", default_softcap);
}

static void adjust_gemma2(smf_model_reader *in) {
    adjust_scaled_gemma(in, 50);
}

static void adjust_gemma3(smf_model_reader *in) {
    adjust_scaled_gemma(in, 0);
}

static void adjust_granite(smf_model_reader *in) {
    in->model->scale = smf_model_positive(in, "attention_multiplier", 1);
}

static void adjust_shared_granite(smf_model_reader *in) {
    adjust_granite(in);
    in->model->shared_expert_width = smf_model_integer(in, "shared_intermediate_size", 0, SMF_LIMIT_WIDTH, 0);
}

static void adjust_qwen2_moe(smf_model_reader *in) {
    if (in->model->experts > 0)
        in->model->shared_expert_width =
            smf_model_integer(in, "shared_expert_intermediate_size", 0, SMF_LIMIT_WIDTH, 5632);
}

static void refuse_cross_attention(smf_model_reader *in) {
    if (smf_model_bool(in, "add_cross_attention", false))
        smf_model_lacks(in, "cross-attention layers (add_cross_attention)");
}

/* The key of SantaCoder's own code, which transformers ignores. */
static void read_head_type(smf_model_reader *in) {
    const char *type = smf_model_text(in, "attention_head_type", "");
    if (strcmp(type, "multiquery") == 0)
        in->model->kv_heads = 1;
    else if (*type && strcmp(type, "multihead") != 0)
        SMF_MODEL_FAIL(in, smf_model_find(in, in->config, "attention_head_type")->at,
                       "attention_head_type must be multihead or multiquery, not '%s'; describe other "
                       "attention under ops: in a profile",
                       smf_shown(type).text);
}

static void adjust_gpt2(smf_model_reader *in) {
    refuse_cross_attention(in);
    read_head_type(in);
    if (!smf_model_bool(in, "scale_attn_weights", true))
        in->model->scale = 1;
    if (smf_model_bool(in, "scale_attn_by_inverse_layer_idx", false))
        smf_model_lacks(in, "another attention scale in each layer (scale_attn_by_inverse_layer_idx)");
}

static void adjust_bigcode(smf_model_reader *in) {
    adjust_gpt2(in);
    if (smf_model_bool(in, "multi_query", true))
        in->model->kv_heads = 1;
}

static void adjust_falcon(smf_model_reader *in) {
    if (!smf_model_bool(in, "new_decoder_architecture", false))
        in->model->kv_heads = smf_model_bool(in, "multi_query", true) ? 1 : in->model->heads;
    if (smf_model_bool(in, "alibi", false))
        needs_alibi(in);
}

/* Its authors' later code has these switches. transformers ignores them, and so gives no shapes to follow. */
static void refuse_mpt_extensions(smf_model_reader *in) {
    if (smf_model_bool(in, "attn_config.rope", false))
        smf_model_lacks(in, "MPT's own rotary embedding (attn_config.rope)");
    if (smf_model_integer(in, "attn_config.sliding_window_size", -1, INT32_MAX, -1) > 0)
        smf_model_lacks(in, "MPT's own sliding window (attn_config.sliding_window_size)");
    if (!smf_lists_word("mptmlp te_ln_mlp", smf_model_text(in, "ffn_config.ffn_type", "mptmlp")))
        smf_model_lacks(in, "another kind of MLP (ffn_config.ffn_type)");
    if (strstr(smf_model_text(in, "norm_type", ""), "rms"))
        smf_model_lacks(in, "MPT's own RMS norm (norm_type)");
}

static void adjust_mpt(smf_model_reader *in) {
    smf_model *model = in->model;
    refuse_mpt_extensions(in);
    double ratio = smf_model_positive(in, "expansion_ratio", 4);
    if (ratio > 0)
        model->mlp_width = (int64_t)(ratio * (double)model->hidden);
    model->scale = smf_model_positive(in, "attn_config.softmax_scale", 0);
    const char *attention = smf_model_text(in, "attn_config.attn_type", "");
    if (strcmp(attention, "multiquery_attention") == 0)
        model->kv_heads = 1;
    else if (strcmp(attention, "grouped_query_attention") == 0)
        model->kv_heads = smf_model_integer(in, "attn_config.kv_n_heads", 1, SMF_LIMIT_HEADS, model->heads);
    if (smf_model_bool(in, "attn_config.alibi", true))
        needs_alibi(in);
    if (smf_model_bool(in, "attn_config.prefix_lm", false))
        smf_model_lacks(in, "attention in both directions over a prefix (prefix_lm)");
}

static void adjust_opt(smf_model_reader *in) {
    int64_t width = smf_model_integer(in, "word_embed_proj_dim", 1, SMF_LIMIT_WIDTH, 0);
    if (width > 0)
        in->model->embedding_width = width;
}

static void adjust_bert(smf_model_reader *in) {
    refuse_cross_attention(in);
    in->model->non_causal = !smf_model_bool(in, "is_decoder", false);
    if (in->model->non_causal)
        in->model->vocabulary = 0;
}

/* ---- What any family's config may ask for ---- */

static void check_positions(smf_model_reader *in) {
    const char *type = smf_model_text(in, "position_embedding_type", "");
    const smf_model_rows *rows = &in->model->rows;
    const char *own_names = rows->interleaved ? "rope rotary rope_gptj" : "rope rotary rope_gpt_neox";
    bool is_own_rotary = rows->rotary_dim > 0 && smf_lists_word(own_names, type);
    if (strcmp(type, "alibi") == 0)
        needs_alibi(in);
    else if (strstr(type, "relative"))
        smf_model_lacks(in, "relative position scores (position_embedding_type)");
    else if (*type && strcmp(type, "absolute") != 0 && !is_own_rotary)
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model's position_embedding_type, '%s', is not one that smforge knows for its "
                        "family; list the operations under ops: instead of naming the model",
                        smf_shown(type).text);
}

void smf_model_check_extensions(smf_model_reader *in) {
    check_positions(in);
    if (smf_model_integer(in, "draft_vocab_size", 0, INT32_MAX, 0) > 0)
        smf_strings_add(
            &in->model->unsupported, in->arena,
            "the model is a draft model for speculative decoding (draft_vocab_size), whose shapes "
            "are not its family's; list the operations under ops: instead of naming the model");
    const smf_node *by_layer = smf_model_find(in, in->config, "per_layer_config");
    if (by_layer && by_layer->count > 0)
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model's layers differ from each other (per_layer_config), and only the common "
                        "shapes are planned; list the operations under ops: instead of naming the model");
    if (in->model->non_causal && in->model->window > 0)
        smf_model_lacks(in, "a sliding window on both sides (is_causal or use_bidirectional_attention)");
}

/* ---- The table ---- */

enum {
    GATED = SMF_FAMILY_GATED,
    QWEN = SMF_FAMILY_GATED | SMF_FAMILY_WINDOW_SWITCH,
    MULTI = SMF_FAMILY_GATED | SMF_FAMILY_NESTED, /* multimodal */
    ADOPTED = SMF_FAMILY_ADOPTED,
    BF16 = SMF_FAMILY_BF16,
    NO_F16 = SMF_FAMILY_UNSTABLE_IN_F16,
};

/* clang-format off */
static const smf_family families[] = {
    /* types; keys, traits, sliding layers, row operations; hidden, heads, KV heads, head size, MLP, vocabulary, layers, context, window, the sliding rule's n, experts, expert width */
    {"llama",             llama_keys,    GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_LLAMA,      {4096, 32, 0,  0,   11008, 32000,  32, 2048}, NULL},
    {"smollm3",           smollm_keys,   QWEN,                   SMF_SLIDING_WITHOUT_ROTARY,    SMF_LIKE_LLAMA,      {2048, 16, 4,  0,   11008, 128256, 36, 32768,  0,    4}, NULL},
    {"mistral ministral", llama_keys,    GATED,                  SMF_SLIDING_FROM_N,            SMF_LIKE_LLAMA,      {4096, 32, 8,  0,   14336, 32000,  32, 131072, 4096}, NULL},
    {"ministral3",        llama_keys,    GATED,                  SMF_SLIDING_ALL,               SMF_LIKE_MIXTRAL,    {4096, 32, 8,  128, 14336, 131072, 34, 262144}, NULL},
    {"mixtral",           mixtral_keys,  GATED,                  SMF_SLIDING_ALL,               SMF_LIKE_MIXTRAL,    {4096, 32, 8,  0,   14336, 32000,  32, 131072, 0,    0,  8}, NULL},
    {"minimax_m2",        mixtral_keys,  GATED | ADOPTED | BF16, SMF_SLIDING_NONE,              SMF_LIKE_MINIMAX,    {3072, 48, 8,  128, 1536,  200064, 62, 196608, 0,    0,  256}, NULL},
    {"qwen2",             qwen_keys,     QWEN,                   SMF_SLIDING_FROM_N,            SMF_LIKE_LLAMA,      {4096, 32, 32, 0,   22016, 151936, 32, 32768,  4096, 28}, NULL},
    {"qwen2_moe",         qwen2moe_keys, QWEN,                   SMF_SLIDING_ALTERNATE_BELOW_N, SMF_LIKE_LLAMA,      {2048, 16, 16, 0,   5632,  151936, 24, 32768,  4096, 28, 60,  1408}, adjust_qwen2_moe},
    {"qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text",
                          qwen_keys,     QWEN,                   SMF_SLIDING_FROM_N,            SMF_LIKE_MIXTRAL,    {8192, 64, 8,  0,   29568, 152064, 80, 32768,  4096, 80}, NULL},
    {"qwen3",             qwen_keys,     QWEN,                   SMF_SLIDING_FROM_N,            SMF_LIKE_QWEN3,      {4096, 32, 32, 128, 22016, 151936, 32, 32768,  4096, 28}, NULL},
    {"qwen3_moe",         qwen3moe_keys, QWEN,                   SMF_SLIDING_ALL,               SMF_LIKE_QWEN3,      {2048, 32, 4,  0,   6144,  151936, 24, 32768,  4096, 0,  128, 768}, NULL},
    {"qwen3_vl qwen3_vl_text",
                          llama_keys,    MULTI,                  SMF_SLIDING_NONE,              SMF_LIKE_QWEN3,      {4096, 32, 32, 128, 22016, 151936, 32, 128000}, NULL},
    {"qwen3_vl_moe qwen3_vl_moe_text",
                          qwen3moe_keys, MULTI,                  SMF_SLIDING_NONE,              SMF_LIKE_QWEN3,      {2048, 16, 16, 0,   5632,  151936, 24, 128000, 0,    0,  60,  1408}, NULL},
    {"gemma",             llama_keys,    GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_GEMMA,      {3072, 16, 16, 256, 24576, 256000, 28, 8192}, adjust_gemma},
    {"gemma2",            llama_keys,    GATED | NO_F16,         SMF_SLIDING_BUT_EACH_NTH,      SMF_LIKE_GEMMA2,     {2304, 8,  4,  256, 9216,  256000, 26, 8192,   4096, 2}, adjust_gemma2},
    {"gemma3 gemma3_text",
                          pattern_keys,  MULTI | NO_F16,         SMF_SLIDING_BUT_EACH_NTH,      SMF_LIKE_GEMMA3,     {2304, 8,  4,  256, 9216,  262208, 26, 131072, 4096, 6}, adjust_gemma3},
    {"granite",           llama_keys,    GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_LLAMA,      {4096, 32, 0,  0,   11008, 32000,  32, 2048}, adjust_granite},
    {"granitemoe",        phimoe_keys,   GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_LLAMA,      {4096, 32, 0,  0,   11008, 32000,  32, 2048,   0,    0,  8}, adjust_granite},
    {"granitemoeshared",  phimoe_keys,   GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_LLAMA,      {4096, 32, 0,  0,   11008, 32000,  32, 2048,   0,    0,  8}, adjust_shared_granite},
    {"phi",               llama_keys,    ADOPTED,                SMF_SLIDING_NONE,              SMF_LIKE_PHI,        {2048, 32, 0,  0,   8192,  51200,  24, 2048}, NULL},
    {"phi3",              llama_keys,    GATED | ADOPTED,        SMF_SLIDING_ALL,               SMF_LIKE_MIXTRAL,    {3072, 32, 0,  0,   8192,  32064,  32, 4096}, NULL},
    {"phimoe",            phimoe_keys,   GATED | ADOPTED,        SMF_SLIDING_ALL,               SMF_LIKE_PHIMOE,     {4096, 32, 8,  0,   6400,  32064,  32, 131072, 0,    0,  16}, NULL},
    {"glm",               llama_keys,    GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_GLM,        {4096, 32, 2,  128, 13696, 151552, 40, 131072}, NULL},
    {"glm4",              llama_keys,    GATED | NO_F16,         SMF_SLIDING_NONE,              SMF_LIKE_GLM,        {4096, 32, 2,  128, 13696, 151552, 40, 131072}, NULL},
    {"olmo",              llama_keys,    GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_OLMO,       {4096, 32, 0,  0,   11008, 50304,  32, 2048}, NULL},
    {"olmo2",             llama_keys,    GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_OLMO2,      {4096, 32, 0,  0,   11008, 50304,  32, 2048}, NULL},
    {"olmo3",             llama_keys,    GATED,                  SMF_SLIDING_BUT_EACH_NTH,      SMF_LIKE_OLMO2,      {4096, 32, 0,  0,   11008, 50304,  32, 2048,   4096, 4}, NULL},
    {"olmoe",             mixtral_keys,  GATED,                  SMF_SLIDING_NONE,              SMF_LIKE_OLMO2,      {2048, 16, 0,  0,   2048,  50304,  16, 4096,   0,    0,  64}, NULL},
    {"cohere",            llama_keys,    GATED | ADOPTED,        SMF_SLIDING_NONE,              SMF_LIKE_COHERE,     {8192, 64, 0,  0,   22528, 256000, 40, 8192}, NULL},
    {"cohere2",           pattern_keys,  GATED,                  SMF_SLIDING_BUT_EACH_NTH,      SMF_LIKE_COHERE,     {8192, 64, 0,  0,   22528, 256000, 40, 8192,   4096, 4}, NULL},
    {"stablelm",          llama_keys,    GATED | ADOPTED,        SMF_SLIDING_NONE,              SMF_LIKE_STABLELM,   {2560, 32, 32, 0,   6912,  50304,  32, 4096}, NULL},
    {"starcoder2",        llama_keys,    0,                      SMF_SLIDING_ALL,               SMF_LIKE_STARCODER2, {3072, 24, 2,  0,   12288, 49152,  30, 4096}, NULL},
    {"gpt_oss",           mixtral_keys,  GATED | BF16,           SMF_SLIDING_BUT_EACH_NTH,      SMF_LIKE_MIXTRAL,    {2880, 64, 8,  64,  2880,  201088, 36, 131072, 128,  2,  128}, adjust_gpt_oss},
    {"gpt2",              gpt2_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_GPT2,       {768,  12, 0,  0,   0,     50257,  12, 1024}, adjust_gpt2},
    {"gpt_bigcode",       gpt2_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_GPT2,       {768,  12, 0,  0,   0,     50257,  12, 1024}, adjust_bigcode},
    {"gptj",              gpt2_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_GPTJ,       {4096, 16, 0,  0,   0,     50400,  28, 2048}, NULL},
    {"gpt_neox",          bert_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_NEOX,       {6144, 64, 0,  0,   24576, 50432,  44, 2048}, NULL},
    {"opt",               opt_keys,      0,                      SMF_SLIDING_NONE,              SMF_LIKE_OPT,        {768,  12, 0,  0,   3072,  50272,  12, 2048}, adjust_opt},
    {"falcon",            falcon_keys,   ADOPTED,                SMF_SLIDING_NONE,              SMF_LIKE_FALCON,     {4544, 71, 0,  0,   0,     65024,  32, 2048}, adjust_falcon},
    {"mpt",               size_keys,     ADOPTED,                SMF_SLIDING_NONE,              SMF_LIKE_MPT,        {2048, 16, 0,  0,   0,     50368,  24, 2048}, adjust_mpt},
    {"bloom",             size_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_BLOOM,      {64,   8,  0,  0,   0,     250880, 2}, needs_alibi},
    {"bert xlm-roberta",  bert_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_BERT,       {768,  12, 0,  0,   3072,  30522,  12, 512}, adjust_bert},
    {"roberta",           bert_keys,     0,                      SMF_SLIDING_NONE,              SMF_LIKE_BERT,       {768,  12, 0,  0,   3072,  50265,  12, 512}, adjust_bert},
};
/* clang-format on */

/* Designs outside the scheme, known by their model_type or by a key that gives them away. */
static const struct {
    const char *types, *keys, *design;
} other_designs[] = {
    {"nemotron_h jamba bamba zamba zamba2 falcon_h1 granitemoehybrid",
     "hybrid_override_pattern mamba_d_state", "is a hybrid of state-space (Mamba) and attention layers"},
    {"llama4 llama4_text", "attention_chunk_size", "attends within fixed chunks"},
    {"gemma4 gemma4_text", "global_head_dim", "has heads of another size in its full layers"},
    {"modernbert", "global_attn_every_n_layers", "has a sliding window on both sides"},
    {"deepseek_v4", "compress_ratios", "attends to compressed keys that an indexer picks"},
    {"mamba mamba2 falcon_mamba", "ssm_cfg", "has state-space (Mamba) layers in place of attention"},
    {"deepseek_v2 deepseek_v3", "kv_lora_rank", "uses latent attention (MLA)"},
    {"qwen3_next", "linear_num_key_heads", "has linear attention layers"},
    {"t5 mt5 bart whisper", "", "is an encoder with a decoder"},
    {"chatglm qwen phi3small phi3_v baichuan internlm2 RefinedWeb RefinedWebModel phi-msft", "auto_map",
     "takes its layers from remote code"},
};

const smf_family *smf_family_find(const char *type) {
    for (size_t i = 0; i < SMF_COUNT_OF(families); i++)
        if (smf_lists_word(families[i].types, type))
            return &families[i];
    return NULL;
}

const smf_family *smf_family_of_class(const char *name, char type[SMF_TYPE_SIZE]) {
    for (size_t i = 0; i < SMF_COUNT_OF(families); i++)
        if (smf_type_of_class(name, families[i].types, type))
            return &families[i];
    return NULL;
}

bool smf_family_was_published_as(const char *type, const char *declared_type) {
    return strcmp(type, "minimax_m2") == 0 && strcmp(declared_type, "mixtral") == 0;
}

static const char *other_design(smf_model_reader *in, const char *type) {
    for (size_t i = 0; i < SMF_COUNT_OF(other_designs); i++)
        if (smf_lists_word(other_designs[i].types, type) ||
            smf_model_find(in, in->config, other_designs[i].keys))
            return other_designs[i].design;
    return NULL;
}

/* Suggests only what differs in case or spacing, since a digit more or less makes another model. */
static void append_known_families(const char *type, smf_error *error) {
    char known[1024];
    smf_text list = smf_text_over(known, sizeof known);
    for (size_t i = 0; i < SMF_COUNT_OF(families); i++) {
        const char *types = families[i].types;
        for (char word[32]; smf_next_word(&types, word, sizeof word);) {
            if (smf_same_name(word, type)) {
                smf_error_append(error, ". Did you mean '%s'?", word);
                return;
            }
            smf_text_append_item(&list, ", ", word);
        }
    }
    smf_error_append(error, ". The known types are %s", known);
}

void smf_family_refuse(smf_model_reader *in, const char *type, smf_location at) {
    static const char cure[] = "describe its GEMMs and attention under ops: in a profile";
    const char *design = other_design(in, type);
    if (design && *type) {
        SMF_MODEL_FAIL(in, at, "model_type '%s' is not supported: it %s; %s", smf_shown(type).text, design,
                       cure);
    } else if (design) {
        SMF_MODEL_FAIL(in, at, "this model has no model_type and is not supported: it %s; %s", design, cure);
    } else if (!*type) {
        SMF_MODEL_FAIL(in, at,
                       "there is no model_type, and smforge does not guess a family; check that this is the "
                       "model's config.json, or %s",
                       cure);
    } else if (in->status == SMF_OK) {
        SMF_MODEL_FAIL(in, at,
                       "model_type '%s' is not supported: the family is unknown, and smforge does not guess "
                       "shapes; %s",
                       smf_shown(type).text, cure);
        append_known_families(type, in->error);
    }
}
