/* A transformer's shapes, from a Hugging Face config.json. */
#ifndef SMF_CONFIG_MODEL_MODEL_H
#define SMF_CONFIG_MODEL_MODEL_H

#include "config/document/document.h"
#include "config/model/quantisation/format.h"

#include <smforge/op.h>

typedef enum smf_qk_norm {
    SMF_QK_NORM_NONE,
    SMF_QK_NORM_EACH_HEAD,   /* with one weight for all */
    SMF_QK_NORM_OWN_WEIGHTS, /* each head, with its own weight */
    SMF_QK_NORM_WHOLE,       /* all heads as one row */
} smf_qk_norm;

/* What a model's row operations need. */
typedef struct smf_model_rows {
    smf_norm_type norm;
    double epsilon;
    bool weight_plus_one;
    smf_qk_norm qk_norm;
    int64_t rotary_dim; /* 0 for no rotary embedding */
    bool interleaved;
    bool has_function; /* a kernel computes its activation */
    smf_activation_function function;
    double limit;
} smf_model_rows;

/* What a layer is made of. */
enum {
    SMF_PART_FULL = 1 << 0,  /* attention over all positions */
    SMF_PART_LOCAL = 1 << 1, /* attention within a window or a chunk */
    SMF_PART_RECURRENT = 1 << 2,
    SMF_PART_MLP = 1 << 3,
    SMF_PART_WIDE_MLP = 1 << 4, /* of twice the width */
    SMF_PART_EXPERTS = 1 << 5,
    SMF_PART_INDEXER = 1 << 6,
    SMF_PART_SHARED_KV = 1 << 7, /* its attention reads an earlier layer's cache */
};

typedef struct smf_model_heads {
    int64_t kv_heads, head_dim;
    bool values_are_keys; /* one projection gives both */
} smf_model_heads;

typedef struct smf_model_experts {
    smf_op_desc routing;
    int64_t width;
    int64_t input_width; /* of a projection of x that they work on; 0 for x itself */
    int64_t shared_width;
    bool has_shared_gate;
} smf_model_experts;

typedef struct smf_model_latent {
    int64_t q_rank, rank;
    int64_t nope, rope, value_dim; /* of a head, once the latent is expanded */
} smf_model_latent;

typedef struct smf_model_indexer {
    int64_t heads, head_dim, top_k;
    bool interleaved;
} smf_model_indexer;

/* What a profile can say to settle a doubt. */
typedef enum smf_model_answer {
    SMF_ANSWER_DTYPE,
    SMF_ANSWER_CACHE_DTYPE,
    SMF_ANSWER_TRUST_MODEL_TYPE,
    SMF_ANSWER_COUNT
} smf_model_answer;

/* Ways in which the plan may differ from the model, each with the cure. */
typedef struct smf_model_doubts {
    smf_strings unsupported; /* these also bar a build */
    smf_strings warnings;
} smf_model_doubts;

/* A width of 0 means that the model has no such part. */
typedef struct smf_model {
    const char *type; /* the model_type that it is planned as */
    smf_dtype dtype;  /* SMF_DTYPE_DEFAULT if neither the file nor the family has one */
    int64_t max_context;

    bool is_encoder;
    int64_t hidden;
    uint8_t *layers; /* the parts of each */
    int64_t layer_count;

    int64_t heads, kv_heads, head_dim;
    smf_model_heads full_heads; /* if the full layers have their own */
    int64_t window;             /* of the local layers */
    bool is_chunked;            /* that window is a chunk */
    double scale;               /* 0 for the usual one */
    double softcap;
    bool non_causal, has_sinks, has_output_gate;
    unsigned span_parts; /* the kinds of attention in which some tokens see each other */
    bool spans_are_images;
    smf_model_latent latent;
    smf_model_indexer indexer;

    smf_op_desc recurrence;
    int64_t taps;

    bool is_gated;
    int64_t mlp_width;
    smf_model_experts experts;
    int64_t layer_input_width; /* of an embedding for each layer */
    int64_t vocabulary, embedding_width;
    int64_t retrieval_width; /* of a projection that takes the place of lm_head */
    smf_model_rows rows;

    smf_format_uses formats[SMF_GEMM_COUNT];
    bool is_quantised; /* some GEMM's weights are */
    bool is_gptq_v2;
    bool has_fp8_cache;

    smf_strings unsupported; /* what it needs and no kernel computes, each with the cure */
    smf_strings warnings;
    smf_model_doubts unless[SMF_ANSWER_COUNT]; /* more of both, until the profile gives that answer */
} smf_model;

/* Whether some layer has one of these parts, and none of those. */
static inline bool smf_model_has(const smf_model *model, unsigned one_of, unsigned none_of) {
    for (int64_t layer = 0; layer < model->layer_count; layer++)
        if ((model->layers[layer] & one_of) && !(model->layers[layer] & none_of))
            return true;
    return false;
}

/* It grows by SMF_APPEND. */
typedef struct smf_op_list {
    smf_op_desc *items;
    size_t count;
    smf_strings notes; /* on how to use them, such as which layers each serves */
} smf_op_list;

/* Parses a config.json, or the one in a folder. *file is its path, or NULL for bytes in memory. */
smf_status smf_model_read_config(smf_source source, smf_arena *arena, smf_node *root, const char **file,
                                 smf_error *error);
/* The source is a config.json or its folder; quantisers' files beside it are read too. The model's texts live
 * in the arena. */
smf_status smf_model_load(smf_source source, smf_arena *arena, smf_model *model, smf_error *error);
/* The operations of one of so many ranks, with default types, and without those that fp8 adds. The
 * vocabulary is padded to the multiple before it is split. */
smf_status smf_model_ops(const smf_model *model, int64_t ranks, int64_t vocab_multiple, smf_arena *arena,
                         smf_op_list *ops, smf_error *error);
/* The rows that a token gives the operation of that name: its choices of experts, or 1. */
int32_t smf_model_rows_per_token(const smf_model *model, const char *name);
/* Models give this operation only since after the first release, so a profile's own may have its name. */
bool smf_model_op_gives_way(const char *name);

#endif
