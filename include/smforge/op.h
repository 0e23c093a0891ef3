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

typedef enum smf_op_kind {
    SMF_OP_GEMM = 1,
    SMF_OP_ATTENTION = 2,
} smf_op_kind;

SMF_API const char *smf_op_kind_name(smf_op_kind kind);

typedef enum smf_scale_layout {
    SMF_SCALES_NONE = 0,
    SMF_SCALES_TOKEN_CHANNEL = 1, /* one f32 for each row of x and one for each row of w */
} smf_scale_layout;

/* Given to the builder, zero means the default. Read from an engine, every field is settled. */
typedef struct smf_op_desc {
    size_t struct_size;
    const char *name;
    smf_op_kind kind;
    smf_dtype input_dtype;  /* x or q; default: the configuration's type */
    smf_dtype weight_dtype; /* w or the KV cache; default: input_dtype */
    smf_dtype output_dtype; /* y, bias or out; default: input_dtype, or a 16-bit type for fp8 */
    smf_scale_layout scales;

    /* GEMM */
    int64_t n, k;

    /* Attention */
    int32_t heads;
    int32_t kv_heads; /* default: heads */
    int32_t head_dim;
    int32_t window; /* a token sees this many positions, its own included; 0 for all */
    double scale;   /* default: 1 / sqrt(head_dim) */
    double softcap; /* scores become softcap * tanh(score / softcap); 0 for none */
    bool non_causal;
} smf_op_desc;

#endif
