/* What an engine computes: data types and the description of an operation. */
#ifndef SMFORGE_OP_H
#define SMFORGE_OP_H

#include <smforge/status.h>

/* X(name, value, text, bytes) */
#define SMF_DTYPES(X)                                                                                        \
    X(SMF_DTYPE_F32, 1, "f32", 4)                                                                            \
    X(SMF_DTYPE_F16, 2, "f16", 2)                                                                            \
    X(SMF_DTYPE_BF16, 3, "bf16", 2)                                                                          \
    X(SMF_DTYPE_FP8_E4M3, 4, "fp8", 1)

typedef enum smf_dtype {
    SMF_DTYPE_DEFAULT = 0,
#define SMF_DTYPE_ENUMERATOR(name, value, text, bytes) name = (value),
    SMF_DTYPES(SMF_DTYPE_ENUMERATOR)
#undef SMF_DTYPE_ENUMERATOR
} smf_dtype;

SMF_API const char *smf_dtype_name(smf_dtype dtype);
/* Bytes in one element; 0 for SMF_DTYPE_DEFAULT or an unknown value. */
SMF_API size_t smf_dtype_size(smf_dtype dtype);

/* X(name, value, text). The call that launches a kind is smf_ and its text. */
#define SMF_OP_KINDS(X)                                                                                      \
    X(SMF_OP_GEMM, 1, "gemm")                                                                                \
    X(SMF_OP_ATTENTION, 2, "attention")                                                                      \
    X(SMF_OP_NORM, 3, "norm")                                                                                \
    X(SMF_OP_ROTARY, 4, "rotary")                                                                            \
    X(SMF_OP_ACTIVATION, 5, "activation")                                                                    \
    X(SMF_OP_CACHE_WRITE, 6, "cache_write")                                                                  \
    X(SMF_OP_QUANTIZE, 7, "quantize")                                                                        \
    X(SMF_OP_LOG_SOFTMAX, 8, "log_softmax")                                                                  \
    X(SMF_OP_ROUTING, 9, "routing")                                                                          \
    X(SMF_OP_COMBINE, 10, "combine")                                                                         \
    X(SMF_OP_GROUPED_GEMM, 11, "grouped_gemm")                                                               \
    X(SMF_OP_CONVOLUTION, 12, "convolution")                                                                 \
    X(SMF_OP_RECURRENCE, 13, "recurrence")                                                                   \
    X(SMF_OP_LATENT_ATTENTION, 14, "latent_attention")                                                       \
    X(SMF_OP_INDEXER, 15, "indexer")

typedef enum smf_op_kind {
#define SMF_OP_KIND_ENUMERATOR(name, value, text) name = (value),
    SMF_OP_KINDS(SMF_OP_KIND_ENUMERATOR)
#undef SMF_OP_KIND_ENUMERATOR
} smf_op_kind;

SMF_API const char *smf_op_kind_name(smf_op_kind kind);

typedef enum smf_norm_type {
    SMF_NORM_RMS = 0,
    SMF_NORM_LAYER = 1, /* subtracts the mean first */
} smf_norm_type;

/* "rms" or "layer". */
SMF_API const char *smf_norm_type_name(smf_norm_type type);

typedef enum smf_activation_function {
    SMF_ACTIVATION_SILU = 0,
    SMF_ACTIVATION_GELU = 1, /* by erf */
    SMF_ACTIVATION_GELU_TANH = 2,
    SMF_ACTIVATION_RELU = 3,
    SMF_ACTIVATION_RELU2 = 4, /* its square */
    SMF_ACTIVATION_SIGMOID = 5,
    SMF_ACTIVATION_SWIGLU_OAI = 6, /* gpt-oss's: x * sigmoid(1.702 x), times up + 1 */
} smf_activation_function;

/* As in a profile, such as "silu" or "gelu_tanh". */
SMF_API const char *smf_activation_function_name(smf_activation_function function);

/* Where a norm multiplies by the SiLU of its gate. */
typedef enum smf_norm_gate {
    SMF_GATE_NONE = 0,
    SMF_GATE_AFTER = 1,  /* norm(x) * silu(z), as in a gated delta net */
    SMF_GATE_BEFORE = 2, /* norm(x * silu(z)), as in Mamba 2 */
} smf_norm_gate;

/* How a router's logits become the weights of the experts that it chooses. */
typedef enum smf_scoring {
    SMF_SCORING_SOFTMAX = 0, /* over all experts */
    SMF_SCORING_SIGMOID = 1,
    SMF_SCORING_SQRT_SOFTPLUS = 2,
    SMF_SCORING_TOP_SOFTMAX = 3,  /* chooses by the logits, and takes the softmax of those alone */
    SMF_SCORING_TOP_SIGMOID = 4,  /* chooses by the logits, and takes their sigmoid */
    SMF_SCORING_SPARSE_MIXER = 5, /* Phi-3.5-MoE's, without its noise */
} smf_scoring;

/* As in a profile, such as "softmax" or "top_sigmoid". */
SMF_API const char *smf_scoring_name(smf_scoring scoring);

/* Which row of x, and which matrix, a grouped GEMM takes for each of a token's choices. */
typedef enum smf_grouping {
    SMF_GROUPING_BY_TOKEN = 0,  /* the token's one row, and the chosen expert */
    SMF_GROUPING_BY_CHOICE = 1, /* the choice's own row, and the chosen expert */
    SMF_GROUPING_BY_HEAD = 2,   /* row j and matrix j: every token takes them all, so there are no indices */
} smf_grouping;

/* How a token updates a recurrent layer's state. */
typedef enum smf_recurrence_rule {
    SMF_RULE_GATED_DELTA = 0,
    SMF_RULE_MAMBA2 = 1,
} smf_recurrence_rule;

typedef enum smf_scale_layout {
    SMF_SCALES_NONE = 0,
    SMF_SCALES_TOKEN_CHANNEL = 1, /* one f32 for each row of x and one for each row of w */
} smf_scale_layout;

/* How a checkpoint stores a GEMM's weights. smf_pack turns quantised ones into what the kernels read. */
typedef enum smf_weight_format {
    SMF_WEIGHTS_DENSE = 0,     /* w is [n, k] in weight_dtype */
    SMF_WEIGHTS_FP8 = 1,       /* E4M3, scaled by tensor, channel or group */
    SMF_WEIGHTS_FP8_BLOCK = 2, /* E4M3, scaled by blocks of 128 x 128 */
    SMF_WEIGHTS_INT8 = 3,
    SMF_WEIGHTS_INT4 = 4,
    SMF_WEIGHTS_NVFP4 = 5, /* E2M1, with an E4M3 scale for each 16 and one for the tensor */
    SMF_WEIGHTS_MXFP4 = 6, /* E2M1, with a power of two for each 32 */
    SMF_WEIGHTS_MXFP8 = 7, /* E4M3, likewise */
} smf_weight_format;

/* How a GEMM quantises its x to the weights' type, on a target that multiplies that type. */
typedef enum smf_activation_scales {
    SMF_ACTIVATIONS_NONE = 0,        /* it never does */
    SMF_ACTIVATIONS_STATIC = 1,      /* by the checkpoint's input_scale */
    SMF_ACTIVATIONS_TOKEN = 2,       /* by each row's largest magnitude */
    SMF_ACTIVATIONS_BLOCK = 3,       /* by that of each 128 values of a row */
    SMF_ACTIVATIONS_BLOCK_UE8M0 = 4, /* the same, rounded up to a power of two */
    SMF_ACTIVATIONS_NVFP4 = 5, /* by the checkpoint's input_scale, and then an E4M3 for each 16 values */
    SMF_ACTIVATIONS_MXFP4 = 6, /* by a power of two for each 32 */
    SMF_ACTIVATIONS_MXFP8 = 7, /* likewise */
} smf_activation_scales;

/* The layout of packed weights. A changed layout takes a new value. */
typedef enum smf_packing {
    SMF_PACKING_NONE = 0,
    SMF_PACKING_FRAGMENTS = 1, /* kernels unpack the weights to x's type */
    SMF_PACKING_ROWS = 2,      /* tensor cores multiply them as they are, with x quantised */
    SMF_PACKING_COLUMNS = 3,   /* the CPU's */
    SMF_PACKING_TILES = 4,     /* as rows, with tiles of scales that the tensor cores apply themselves */
} smf_packing;

/* Given to the builder, zero means the default. Read from an engine, every field is settled. */
typedef struct smf_op_desc {
    size_t struct_size;
    const char *name;
    smf_op_kind kind;
    smf_dtype input_dtype;  /* x or q; default: the configuration's type */
    smf_dtype weight_dtype; /* w, the KV cache, or a norm's weight and bias; default: input_dtype */
    smf_dtype output_dtype; /* y, bias or out; default: input_dtype, or a 16-bit type for fp8 */
    smf_scale_layout scales;

    /* GEMM */
    int64_t n, k;

    /* Attention. Rotary has the first three too, a cache write kv_heads and head_dim, and a norm heads. */
    int32_t heads;
    int32_t kv_heads; /* default: heads */
    int32_t head_dim;
    int32_t window; /* a token sees the positions that are nearer than this; 0 for all */
    double scale;   /* default: 1 / sqrt(head_dim) */
    double softcap; /* scores become softcap * tanh(score / softcap); 0 for none */
    bool non_causal;

    /* Norm, activation, quantize and log-softmax: the values in a row of y. A norm takes each of its heads
     * (default: 1) alone. */
    int64_t width;

    /* Norm */
    smf_norm_type norm;
    double epsilon;       /* default: 1e-5 */
    bool weight_plus_one; /* scales by 1 + weight, as Gemma does */
    bool weight_per_head; /* weight and bias are [heads, width], not [width] */

    /* Rotary */
    int32_t rotary_dim; /* how many of a head's values turn, from its first; default: head_dim */
    bool interleaved;   /* pair i is values 2i and 2i + 1, not i and i + rotary_dim / 2 */

    /* Activation. With interleaved, the gate is a row's even values and up its odd ones. */
    smf_activation_function function;
    bool gated;

    /* GEMM: the width of the fused, unsharded weight of which these n columns are a slice; default: n. GEMMs
     * with equal types, k and whole_n give a column the same bits. */
    int64_t whole_n;

    /* GEMM with quantised weights. x and y keep their ordinary types. */
    smf_weight_format weight_format;
    int32_t group_size; /* the values of k that share a scale; default: the format's own, or else all */
    smf_activation_scales activation_scales;
    smf_packing packing; /* the builder chooses it for each target */
    bool zero_points;    /* int4 or int8 weights are asymmetric */
    bool act_order;      /* g_idx scatters each group along k */
    bool gptq_v2;        /* the checkpoint's qzeros hold each zero point itself, and not less 1 */

    /* Attention's other forms */
    bool sinks;    /* each head has a stored logit that joins its softmax */
    bool spans;    /* a call may give spans of tokens that see each other */
    int32_t chunk; /* a token sees only its own run of this many positions; 0 for all */

    /* Routing, grouped GEMM and combining. The indexer and latent attention count keys in top_k. */
    int32_t experts;
    int32_t top_k;
    smf_grouping grouping;
    smf_scoring scoring;
    int32_t groups, top_groups; /* experts are chosen within the best groups; default: all of 1 */
    bool normalize;             /* the weights of the chosen are divided by their sum */

    /* Activation: x is at most this, and up within plus or minus this; 0 for no limit */
    double limit;

    /* Norm */
    smf_norm_gate gate;

    /* Convolution: the tokens that one output sees, its own included */
    int32_t taps;

    /* Recurrence: the values in a head of the output, where head_dim is a key's */
    int32_t value_dim;

    /* Recurrence */
    smf_recurrence_rule rule;
    double step_min, step_max; /* Mamba 2 clamps its time step to these; 0 for no bound */

    /* Routing: a group is scored by its best expert, as in DeepSeek V2, and not by the sum of its two best */
    bool groups_by_max;

    /* Latent attention: how many of a cached row's head_dim values, from its first, are the latent */
    int32_t latent_dim;
} smf_op_desc;

#endif
