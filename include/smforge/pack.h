/* Packing quantised weights: a checkpoint's tensors go in, and what a GEMM's kernels read comes out. */
#ifndef SMFORGE_PACK_H
#define SMFORGE_PACK_H

#include <smforge/runtime.h>

/* A contiguous tensor in host memory, at any address. */
typedef struct smf_checkpoint_tensor {
    const char *name; /* its last part says what it is, as in "model.layers.0.mlp.up_proj.qweight" */
    const char
        *type; /* as safetensors names it: "F32", "F16", "BF16", "F8_E4M3", "F8_E8M0", "I8", "U8", "I32" */
    const int64_t *shape;
    size_t rank;
    const void *data;
} smf_checkpoint_tensor;

/* The tensors of one linear layer, in any order. A bias among them is ignored. */
typedef struct smf_checkpoint_layer {
    const smf_checkpoint_tensor *tensors;
    size_t count;
} smf_checkpoint_layer;

typedef struct smf_pack_args {
    size_t struct_size;
    /* The layers that the operation fuses, such as q, k and v, in the order of its columns. Each keeps its
     * own scales. */
    const smf_checkpoint_layer *layers;
    size_t layer_count;
    const char *checkpoint_format; /* "gptq" or "gptq_v2"; NULL goes by the operation's gptq_v2 */
    void *packed;                  /* host memory, aligned to 16 bytes */
    size_t packed_bytes;
} smf_pack_args;

/* The size of a GEMM's packed weights, with all of its experts; 0 if they are not quantised. */
SMF_API size_t smf_op_packed_bytes(const smf_op *op);
/* The size of what one call of smf_pack writes. A grouped GEMM's experts are packed one at a time, and lie
 * this far apart. */
SMF_API size_t smf_op_packed_matrix_bytes(const smf_op *op);
/* Fills args->packed, on several threads, and sets *layout, which each call must pass with those bytes. They
 * can be copied to the device, or stored. An error names the tensor at fault. */
SMF_API smf_status smf_pack(const smf_op *op, const smf_pack_args *args, uint64_t *layout, smf_error *error);

#endif
