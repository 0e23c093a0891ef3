/* The keys that give each dimension, for families.c. A family ignores the keys of others, as transformers
 * does. */
#ifndef SMF_CONFIG_MODEL_KEYS_H
#define SMF_CONFIG_MODEL_KEYS_H

#include "config/model/families.h"

/* clang-format off */
#define SIZE_KEYS \
    [SMF_DIM_VOCABULARY] = "vocab_size", [SMF_DIM_HEADS] = "num_attention_heads n_head n_heads", \
    [SMF_DIM_HIDDEN] = "hidden_size n_embd n_embed d_model", [SMF_DIM_LAYERS] = "num_hidden_layers n_layer n_layers", \
    [SMF_DIM_CONTEXT] = "max_position_embeddings n_positions max_seq_len"
#define HEAD_KEYS SIZE_KEYS, [SMF_DIM_KV_HEADS] = "num_key_value_heads", [SMF_DIM_HEAD_DIM] = "head_dim"
#define MLP_KEY [SMF_DIM_MLP_WIDTH] = "intermediate_size"
#define LLAMA_KEYS HEAD_KEYS, MLP_KEY, [SMF_DIM_WINDOW] = "sliding_window"
#define QWEN_KEYS LLAMA_KEYS, [SMF_DIM_RULE_LAYERS] = "max_window_layers"

#define EXPERT_KEYS(count) [SMF_DIM_EXPERTS] = (count), [SMF_DIM_TOP_K] = "num_experts_per_tok"
#define NARROW_EXPERT_KEYS(count) EXPERT_KEYS(count), [SMF_DIM_EXPERT_WIDTH] = "moe_intermediate_size"
#define QWEN_SHARED_KEY [SMF_DIM_SHARED_WIDTH] = "shared_expert_intermediate_size"
#define GRANITE_KEYS LLAMA_KEYS, EXPERT_KEYS("num_local_experts"), [SMF_DIM_SHARED_WIDTH] = "shared_intermediate_size"
#define GROUPED_KEYS \
    NARROW_EXPERT_KEYS("n_routed_experts num_local_experts num_experts"), [SMF_DIM_GROUPS] = "n_group", "topk_group"
#define DEEPSEEK_EXPERT_KEYS MLP_KEY, GROUPED_KEYS, [SMF_DIM_SHARED_EXPERTS] = "n_shared_experts"
#define FIRST_DENSE_KEY [SMF_DIM_DENSE_LAYERS] = "first_k_dense_replace"

#define LATENT_KEYS \
    SIZE_KEYS, DEEPSEEK_EXPERT_KEYS, \
    [SMF_DIM_Q_RANK] = "q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"
#define DELTA_KEYS \
    HEAD_KEYS, MLP_KEY, [SMF_DIM_RULE_LAYERS] = "full_attention_interval", [SMF_DIM_STATE_HEADS] = "linear_num_value_heads", \
    "linear_num_key_heads", "linear_key_head_dim", "linear_value_head_dim", "linear_conv_kernel_dim"

typedef const char *const key_names[SMF_DIM_COUNT];

static key_names size_keys      = {SIZE_KEYS};
static key_names llama_keys     = {LLAMA_KEYS};
static key_names qwen_keys      = {QWEN_KEYS};
static key_names pattern_keys   = {LLAMA_KEYS, [SMF_DIM_RULE_LAYERS] = "sliding_window_pattern"};
static key_names smollm_keys    = {LLAMA_KEYS, [SMF_DIM_RULE_LAYERS] = "no_rope_layer_interval"};
static key_names bert_keys      = {SIZE_KEYS, MLP_KEY};
static key_names modern_keys    = {SIZE_KEYS, MLP_KEY, [SMF_DIM_WINDOW] = "local_attention", "global_attn_every_n_layers"};
static key_names gpt2_keys      = {SIZE_KEYS, [SMF_DIM_MLP_WIDTH] = "n_inner"};
static key_names opt_keys       = {SIZE_KEYS, [SMF_DIM_MLP_WIDTH] = "ffn_dim"};
static key_names falcon_keys    = {SIZE_KEYS, [SMF_DIM_KV_HEADS] = "num_kv_heads", [SMF_DIM_MLP_WIDTH] = "ffn_hidden_size"};

static key_names mixtral_keys   = {LLAMA_KEYS, EXPERT_KEYS("num_local_experts num_experts")};
static key_names phimoe_keys    = {LLAMA_KEYS, EXPERT_KEYS("num_local_experts")};
static key_names granite_keys   = {GRANITE_KEYS};
static key_names qwen2moe_keys  = {QWEN_KEYS, NARROW_EXPERT_KEYS("num_experts"), QWEN_SHARED_KEY};
static key_names qwen3moe_keys  = {QWEN_KEYS, NARROW_EXPERT_KEYS("num_experts num_local_experts")};
static key_names glm_moe_keys   = {HEAD_KEYS, DEEPSEEK_EXPERT_KEYS, FIRST_DENSE_KEY};
static key_names gemma4_keys    = {LLAMA_KEYS, [SMF_DIM_EXPERTS] = "num_experts", "moe_intermediate_size expert_intermediate_size",
                                   "top_k_experts"};
static key_names llama4_keys    = {HEAD_KEYS, [SMF_DIM_MLP_WIDTH] = "intermediate_size_mlp", EXPERT_KEYS("num_local_experts"),
                                   [SMF_DIM_EXPERT_WIDTH] = "intermediate_size", [SMF_DIM_SHARED_WIDTH] = "intermediate_size",
                                   [SMF_DIM_WINDOW] = "attention_chunk_size", "no_rope_layer_interval"};

static key_names glm_lite_keys  = {LATENT_KEYS};
static key_names deepseek_keys  = {LATENT_KEYS, FIRST_DENSE_KEY};
static key_names indexer_keys   = {LATENT_KEYS, FIRST_DENSE_KEY, [SMF_DIM_INDEX_HEADS] = "index_n_heads", "index_head_dim", "index_topk"};

static key_names qwen3_5_keys   = {DELTA_KEYS};
static key_names qwen_next_keys = {DELTA_KEYS, NARROW_EXPERT_KEYS("num_experts"), QWEN_SHARED_KEY};
static key_names granite_h_keys = {GRANITE_KEYS, [SMF_DIM_STATE_HEADS] = "mamba_n_heads", "mamba_n_groups", "mamba_d_state",
                                   [SMF_DIM_TAPS] = "mamba_d_conv"};
static key_names nemotron_keys  = {HEAD_KEYS, MLP_KEY, GROUPED_KEYS, [SMF_DIM_SHARED_WIDTH] = "moe_shared_expert_intermediate_size",
                                   [SMF_DIM_EXPERT_INPUT] = "moe_latent_size", [SMF_DIM_STATE_HEADS] = "mamba_num_heads",
                                   "mamba_n_groups n_groups", "ssm_state_size", "mamba_head_dim", "mamba_d_conv conv_kernel"};
/* clang-format on */

#endif
