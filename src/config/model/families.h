/* The model families: which keys each uses, and what transformers assumes where they are absent. */
#ifndef SMF_CONFIG_MODEL_FAMILIES_H
#define SMF_CONFIG_MODEL_FAMILIES_H

#include "config/limits.h"
#include "config/model/reader.h"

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
    SMF_DIM_RULE_LAYERS, /* the n in smf_sliding_layers */
    SMF_DIM_EXPERTS,
    SMF_DIM_EXPERT_WIDTH, /* 0: the MLP's width, and then there is no dense MLP */
    SMF_DIM_COUNT
} smf_dimension;

/* Which layers use the sliding window. But for the first two, layer_types may list them instead. */
typedef enum smf_sliding_layers {
    SMF_SLIDING_NONE,
    SMF_SLIDING_ALL,
    SMF_SLIDING_FROM_N,            /* from layer n on */
    SMF_SLIDING_BUT_EACH_NTH,      /* all but every n-th */
    SMF_SLIDING_ALTERNATE_BELOW_N, /* every second one below layer n */
    SMF_SLIDING_WITHOUT_ROTARY,    /* those with a 0 in no_rope_layers, else every n-th */
} smf_sliding_layers;

/* Whose norms, rotary embedding and activation a family has; row_styles.c describes each. */
typedef enum smf_row_style {
    SMF_LIKE_LLAMA,
    SMF_LIKE_MIXTRAL,
    SMF_LIKE_QWEN3,
    SMF_LIKE_MINIMAX,
    SMF_LIKE_GEMMA,
    SMF_LIKE_GEMMA2,
    SMF_LIKE_GEMMA3,
    SMF_LIKE_OLMO,
    SMF_LIKE_OLMO2,
    SMF_LIKE_PHI,
    SMF_LIKE_PHIMOE,
    SMF_LIKE_GLM,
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
} smf_row_style;

enum {
    SMF_FAMILY_GATED = 1 << 0,
    SMF_FAMILY_WINDOW_SWITCH = 1 << 1, /* sliding_window counts only with use_sliding_window */
    SMF_FAMILY_NESTED = 1 << 2,        /* but for its _text type, it reads text_config alone */
    SMF_FAMILY_ADOPTED = 1 << 3,       /* it began as remote code, so its configs have a leftover auto_map */
    SMF_FAMILY_BF16 = 1 << 4,          /* its checkpoints are bf16, and their configs do not say so */
    SMF_FAMILY_UNSTABLE_IN_F16 = 1 << 5,
};

enum {
    SMF_TYPE_SIZE = 32 /* holds any known model_type */
};

typedef struct smf_family {
    const char *types;       /* values of model_type, with spaces between */
    const char *const *keys; /* by dimension, for smf_model_find; NULL where the family reads none */
    unsigned traits;
    smf_sliding_layers sliding;
    smf_row_style rows;
    int64_t defaults[SMF_DIM_COUNT];
    void (*adjust)(smf_model_reader *in); /* what only this family does, or NULL */
} smf_family;

typedef struct smf_layer_set {
    uint8_t bits[SMF_LIMIT_LAYERS / 8];
} smf_layer_set;

static inline bool smf_layer_set_has(const smf_layer_set *set, int64_t layer) {
    return set->bits[layer / 8] >> layer % 8 & 1;
}

/* NULL if it is not in the table. */
const smf_family *smf_family_find(const char *type);
/* The family that a class of transformers belongs to, and its type; else NULL. */
const smf_family *smf_family_of_class(const char *name, char type[SMF_TYPE_SIZE]);
/* Whether the authors of that type published it under this other model_type. */
bool smf_family_was_published_as(const char *type, const char *declared_type);
/* Fails the reader with what the model has that smforge lacks, or that its family is unknown. */
void smf_family_refuse(smf_model_reader *in, const char *type, smf_location at);
/* The dimension as the config gives it, else the family's default. */
int64_t smf_model_dimension(smf_model_reader *in, const smf_family *family, smf_dimension which);
/* Fills an empty set with the layers that have no experts, and counts them. */
int64_t smf_model_find_dense_layers(smf_model_reader *in, int64_t layers, smf_layer_set *dense);
/* Sets the model's window, and whether some layers do without it. */
void smf_model_read_windows(smf_model_reader *in, const smf_family *family);
/* Sets the model's rows, once its heads are known. */
void smf_model_read_rows(smf_model_reader *in, smf_row_style like);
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
void smf_model_check_classes(smf_model_reader *in, const smf_family *family);

/* wrappers.c */
bool smf_is_wrapper_class(const char *name);
/* The model_type of a text_config that gives none. */
const char *smf_wrapped_type(const char *outer_type);
/* Records a mask that the multimodal model lays over its language model's, or that it may. */
void smf_model_check_wrapper(smf_model_reader *in, const char *outer_type);

/* quantisation/layers.c. It sets the formats of the weights and the cache. The path is NULL for a config in
 * memory. */
void smf_model_read_formats(smf_model_reader *in, const smf_family *family, const char *config_path);

#endif
