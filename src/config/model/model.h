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
} smf_model_rows;

/* What a profile can say to settle a doubt. */
typedef enum smf_model_answer {
    SMF_ANSWER_DTYPE,
    SMF_ANSWER_CACHE_DTYPE,
    SMF_ANSWER_TEXT_ONLY,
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

    int64_t hidden;
    int64_t heads, kv_heads, head_dim;
    bool has_full_attention;
    int64_t window; /* of the sliding layers */
    double scale;   /* 0 for the usual one */
    double softcap;
    bool non_causal;

    bool is_gated;
    int64_t mlp_width;
    int64_t experts, expert_width, shared_expert_width;
    int64_t vocabulary, embedding_width;
    smf_model_rows rows;

    smf_format_uses formats[SMF_GEMM_COUNT];
    bool is_quantised; /* some GEMM's weights are */
    bool is_gptq_v2;
    bool has_fp8_cache;

    smf_strings unsupported; /* what it needs and no kernel computes, each with the cure */
    smf_strings warnings;
    smf_model_doubts unless[SMF_ANSWER_COUNT]; /* more of both, until the profile gives that answer */
} smf_model;

/* It grows by SMF_APPEND. */
typedef struct smf_op_list {
    smf_op_desc *items;
    size_t count;
    smf_strings notes; /* which layers an operation serves, where they differ */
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
/* Models give this operation only since after the first release, so a profile's own may have its name. */
bool smf_model_op_gives_way(const char *name);

#endif
