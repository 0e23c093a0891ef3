/* How a checkpoint stores the weights of a model's GEMMs. */
#ifndef SMF_CONFIG_MODEL_QUANTISATION_FORMAT_H
#define SMF_CONFIG_MODEL_QUANTISATION_FORMAT_H

#include <smforge/op.h>

/* The fields of smf_op_desc that describe one module's weights. All are zero for dense weights. */
typedef struct smf_module_format {
    smf_weight_format weights;
    int32_t group_size;
    smf_activation_scales activations;
    bool zero_points, act_order;
} smf_module_format;

static inline bool smf_same_format(smf_module_format a, smf_module_format b) {
    return a.weights == b.weights && a.group_size == b.group_size && a.activations == b.activations &&
           a.zero_points == b.zero_points && a.act_order == b.act_order;
}

typedef enum smf_model_gemm {
    SMF_GEMM_QKV,
    SMF_GEMM_ATTN_OUT,
    SMF_GEMM_MLP_UP,
    SMF_GEMM_MLP_DOWN,
    SMF_GEMM_ROUTER,
    SMF_GEMM_EXPERT_UP,
    SMF_GEMM_EXPERT_DOWN,
    SMF_GEMM_SHARED_UP,
    SMF_GEMM_SHARED_DOWN,
    SMF_GEMM_LM_HEAD,
    SMF_GEMM_PROJECT_IN,
    SMF_GEMM_PROJECT_OUT,
    SMF_GEMM_SHARED_GATE,
    SMF_GEMM_EXPERT_PROJECT_IN,
    SMF_GEMM_EXPERT_PROJECT_OUT,
    SMF_GEMM_QKV_A,
    SMF_GEMM_Q_B,
    SMF_GEMM_INDEXER_Q,
    SMF_GEMM_INDEXER_K,
    SMF_GEMM_INDEXER_WEIGHTS,
    SMF_GEMM_RECURRENT_IN,
    SMF_GEMM_RECURRENT_GATES,
    SMF_GEMM_RECURRENT_OUT,
    SMF_GEMM_LAYER_INPUT_PROJECT,
    SMF_GEMM_LAYER_INPUT_GATE,
    SMF_GEMM_LAYER_INPUT_OUT,
    SMF_GEMM_RETRIEVAL,
    /* These take the modules of others, in layers where those have another shape. */
    SMF_GEMM_LOCAL_QKV,
    SMF_GEMM_LOCAL_ATTN_OUT,
    SMF_GEMM_QUERY,
    SMF_GEMM_LOCAL_QUERY,
    SMF_GEMM_WIDE_UP,
    SMF_GEMM_WIDE_DOWN,
    SMF_GEMM_COUNT
} smf_model_gemm;

enum {
    SMF_MOST_FUSED = 3 /* q, k and v */
};

typedef struct smf_layer_range {
    int64_t first, last;
} smf_layer_range;

/* A format, and the number of layers or experts that have it. */
typedef struct smf_format_use {
    smf_module_format format;
    int slice; /* 0 for the whole GEMM; else, from 1, which of its fused modules, since they differ */
    int64_t count;
    smf_layer_range *layers; /* ascending */
    size_t range_count;
} smf_format_use;

/* The distinct formats of one GEMM, in the order of the layers. An empty list means dense weights. */
typedef struct smf_format_uses {
    smf_format_use *items;
    size_t count;
} smf_format_uses;

#endif
