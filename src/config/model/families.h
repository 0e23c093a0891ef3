/* The model families: which keys each uses, and what transformers assumes where they are absent. */
#ifndef SMF_CONFIG_MODEL_FAMILIES_H
#define SMF_CONFIG_MODEL_FAMILIES_H

#include "config/limits.h"
#include "config/model/reader.h"

/* The tables list each of these paragraphs in order, from its first. */
typedef enum smf_dimension {
    SMF_DIM_HIDDEN,
    SMF_DIM_HEADS,
    SMF_DIM_KV_HEADS,  /* 0: as many as heads */
    SMF_DIM_HEAD_DIM,  /* 0: hidden / heads */
    SMF_DIM_MLP_WIDTH, /* 0: 4 * hidden */
    SMF_DIM_VOCABULARY,
    SMF_DIM_LAYERS,
    SMF_DIM_CONTEXT,
    SMF_DIM_WINDOW,
    SMF_DIM_RULE_LAYERS, /* the n in smf_layer_rule */

    SMF_DIM_EXPERTS,
    SMF_DIM_EXPERT_WIDTH, /* without a key: the MLP's width */
    SMF_DIM_TOP_K,
    SMF_DIM_EXPERT_INPUT, /* 0: hidden */
    SMF_DIM_SHARED_WIDTH,
    SMF_DIM_SHARED_EXPERTS, /* that width, in experts */
    SMF_DIM_DENSE_LAYERS,   /* the first layers, which have no experts */
    SMF_DIM_GROUPS,
    SMF_DIM_TOP_GROUPS,

    SMF_DIM_Q_RANK, /* 0: q is projected from hidden */
    SMF_DIM_KV_RANK,
    SMF_DIM_NOPE,
    SMF_DIM_ROPE,
    SMF_DIM_LATENT_VALUE,

    SMF_DIM_INDEX_HEADS,
    SMF_DIM_INDEX_HEAD_DIM,
    SMF_DIM_INDEX_TOP_K,

    SMF_DIM_STATE_HEADS,
    SMF_DIM_STATE_KEY_HEADS,
    SMF_DIM_STATE_KEY_DIM,
    SMF_DIM_STATE_VALUE_DIM, /* without a key: mamba_expand * hidden / heads */
    SMF_DIM_TAPS,

    SMF_DIM_COUNT
} smf_dimension;

/* Which layers have something else than full attention. But for the first two, the config may list them. */
typedef enum smf_layer_rule {
    SMF_NO_SLIDING,
    SMF_SLIDING_ALL,
    SMF_SLIDING_FROM_N,       /* from layer n on */
    SMF_SLIDING_BUT_NTH,      /* all but the last of every n */
    SMF_SLIDING_BETWEEN_NTH,  /* all but the first of every n */
    SMF_SLIDING_EVEN_BELOW_N, /* every second one below layer n */
    SMF_SLIDING_NO_ROTARY,    /* those with a 0 in no_rope_layers, else every n-th */
    SMF_CHUNKS_WITH_ROTARY,   /* the others, in chunks */
    SMF_RECURRENT_BUT_NTH,
    SMF_RECURRENT_ALL,
    SMF_ONE_PART_EACH, /* a layer is recurrent, attention, an MLP or experts, and nothing else */
} smf_layer_rule;

/* Whose norms, rotary embedding and activation a family has; row_styles.c describes each. */
typedef enum smf_row_style {
    SMF_LIKE_LLAMA,
    SMF_LIKE_LLAMA4,
    SMF_LIKE_MIXTRAL,
    SMF_LIKE_QWEN3,
    SMF_LIKE_QWEN3_NEXT,
    SMF_LIKE_MINIMAX,
    SMF_LIKE_GEMMA,
    SMF_LIKE_GEMMA2,
    SMF_LIKE_GEMMA3,
    SMF_LIKE_GEMMA4,
    SMF_LIKE_OLMO,
    SMF_LIKE_OLMO2,
    SMF_LIKE_PHI,
    SMF_LIKE_PHIMOE,
    SMF_LIKE_GLM,
    SMF_LIKE_GLM_MOE,
    SMF_LIKE_GLM_LATENT,
    SMF_LIKE_LATENT,
    SMF_LIKE_NEMOTRON,
    SMF_LIKE_COHERE,
    SMF_LIKE_STABLELM,
    SMF_LIKE_STARCODER2,
    SMF_LIKE_GPT2,
    SMF_LIKE_GPTJ,
    SMF_LIKE_NEOX,
    SMF_LIKE_OPT,
    SMF_LIKE_FALCON,
    SMF_LIKE_MPT,
    SMF_LIKE_BLOOM,
    SMF_LIKE_BERT,
    SMF_LIKE_MODERNBERT,
} smf_row_style;

enum {
    SMF_FAMILY_GATED = 1 << 0,
    SMF_FAMILY_WINDOW_SWITCH = 1 << 1, /* sliding_window counts only with use_sliding_window */
    SMF_FAMILY_NESTED = 1 << 2,        /* but for its _text type, it reads text_config alone */
    SMF_FAMILY_ADOPTED = 1 << 3,       /* it began as remote code, so its configs have a leftover auto_map */
    SMF_FAMILY_BF16 = 1 << 4,          /* its checkpoints are bf16, and their configs do not say so */
    SMF_FAMILY_UNSTABLE_IN_F16 = 1 << 5,
    SMF_FAMILY_MAMBA = 1 << 6,          /* its recurrent layers are Mamba 2, not a gated delta net */
    SMF_FAMILY_ROTARY_SWITCH = 1 << 7,  /* it has rotary embedding only if position_embedding_type is rope */
    SMF_FAMILY_HEADS_BY_LAYER = 1 << 8, /* its own code reads per_layer_config */
    SMF_FAMILY_SHARES_INDICES = 1 << 9, /* a layer may reuse the keys that an earlier indexer picked */
    SMF_FAMILY_INTERLEAVED_INDEXER = 1 << 10,
};

enum {
    SMF_ROUTER_NORMALIZES = 1 << 0,
    SMF_ROUTER_NORMALIZE_KEY = 1 << 1, /* norm_topk_prob overrides that */
    SMF_ROUTER_METHOD_KEY = 1 << 2,    /* topk_method says whether there are groups */
    SMF_ROUTER_SHARED_GATE = 1 << 3,
    SMF_ROUTER_BESIDE_MLP = 1 << 4,      /* enable_moe_block adds experts to every layer's MLP */
    SMF_ROUTER_SPARSE_STEP = 1 << 5,     /* decoder_sparse_step and mlp_only_layers pick the layers */
    SMF_ROUTER_MLP_LAYER_TYPES = 1 << 6, /* mlp_layer_types may */
    SMF_ROUTER_MOE_LAYERS = 1 << 7,      /* moe_layers or interleave_moe_layer_step does */
};

typedef struct smf_router {
    smf_scoring scoring;
    unsigned traits;
    double scale; /* the default of routed_scaling_factor; 0 if the family has none */
} smf_router;

enum {
    SMF_TYPE_SIZE = 32 /* holds any known model_type */
};

typedef struct smf_family {
    const char *types;       /* values of model_type, with spaces between */
    const char *const *keys; /* by dimension, for smf_model_find; NULL where the family reads none */
    unsigned traits;
    smf_layer_rule layers;
    smf_row_style rows;
    int64_t defaults[SMF_DIM_COUNT];
    smf_router router;
    void (*adjust)(smf_model_reader *in); /* what only this family does, or NULL */
} smf_family;

/* families.c. Each gives NULL for what is not in the table. */
const smf_family *smf_family_at(size_t index);
const smf_family *smf_family_find(const char *type);
/* The family that a class of transformers belongs to, and its type. */
const smf_family *smf_family_of_class(const char *name, char type[SMF_TYPE_SIZE]);
/* Whether the authors of that type published it under this other model_type. */
bool smf_family_was_published_as(const char *type, const char *declared_type);

/* dimensions.c */
/* The dimension as the config gives it, else the family's default. */
int64_t smf_model_dimension(smf_model_reader *in, smf_dimension which);
/* The same for one that the model cannot do without. A default is pointed out. */
int64_t smf_model_main_dimension(smf_model_reader *in, smf_dimension which);
/* Where the config gives it, or else where the config starts. */
smf_location smf_model_place_of(smf_model_reader *in, smf_dimension which);

/* The steps of reading a model, in their order; each has a file of its own. */
void smf_model_read_layer_parts(smf_model_reader *in);
void smf_model_read_experts(smf_model_reader *in);
void smf_model_read_rows(smf_model_reader *in);
void smf_model_read_latent(smf_model_reader *in);
void smf_model_read_recurrent(smf_model_reader *in);

/* quirks.c, gemma4.c and latent.c */
void smf_adjust_bert(smf_model_reader *in);
void smf_adjust_bigcode(smf_model_reader *in);
void smf_adjust_falcon(smf_model_reader *in);
void smf_adjust_gemma(smf_model_reader *in);
void smf_adjust_gemma2(smf_model_reader *in);
void smf_adjust_gemma3(smf_model_reader *in);
void smf_adjust_gemma4(smf_model_reader *in);
void smf_adjust_gpt2(smf_model_reader *in);
void smf_adjust_gpt_oss(smf_model_reader *in);
void smf_adjust_granite(smf_model_reader *in);
void smf_adjust_hybrid_granite(smf_model_reader *in);
void smf_adjust_hybrid_qwen(smf_model_reader *in);
void smf_adjust_mistral4(smf_model_reader *in);
void smf_adjust_modernbert(smf_model_reader *in);
void smf_adjust_mpt(smf_model_reader *in);
void smf_adjust_opt(smf_model_reader *in);
void smf_model_needs_alibi(smf_model_reader *in);

/* refusals.c */
/* Fails the reader with what the model has that smforge lacks, or that its family is unknown. */
void smf_family_refuse(smf_model_reader *in, const char *type, smf_location at);
/* Records what any family's config may ask for and no kernel computes, once the rows are known. */
void smf_model_check_extensions(smf_model_reader *in);

/* classes.c */
/* Whether transformers would give a class of that model_type this name. */
bool smf_is_class_of(const char *name, const char *type);
/* The same for a list of types, of which it copies the first that fits. */
bool smf_type_of_class(const char *name, const char *types, char type[SMF_TYPE_SIZE]);
/* The first of the config's architectures, or "". */
const char *smf_model_class(smf_model_reader *in, const smf_node *config);
/* Records code that is not transformers', which architectures or auto_map gives away. */
void smf_model_check_classes(smf_model_reader *in);

/* wrappers.c */
bool smf_is_wrapper_class(const char *name);
/* The model_type of a text_config that gives none. */
const char *smf_wrapped_type(const char *outer_type);
/* Applies what a multimodal model changes in its language model, or records that it may. */
void smf_model_read_wrapper(smf_model_reader *in, const char *outer_type);

/* quantisation/layers.c. It sets the formats of the weights and the cache. The path is NULL for a config in
 * memory. */
void smf_model_read_formats(smf_model_reader *in, const char *config_path);

#endif
