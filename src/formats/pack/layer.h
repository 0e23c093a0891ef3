/* One linear layer of a checkpoint, read in whichever convention its quantiser wrote. */
#ifndef SMF_FORMATS_PACK_LAYER_H
#define SMF_FORMATS_PACK_LAYER_H

#include "base/error.h"
#include "formats/weights.h"

#include <smforge/pack.h>

enum {
    SMF_PACK_TASK_ROWS = 256
};

typedef enum smf_element {
    SMF_ELEMENT_F32,
    SMF_ELEMENT_F16,
    SMF_ELEMENT_BF16,
    SMF_ELEMENT_E4M3,
    SMF_ELEMENT_E8M0,
    SMF_ELEMENT_I8,
    SMF_ELEMENT_U8,
    SMF_ELEMENT_I32,
    SMF_ELEMENT_I64,
} smf_element;

/* How a tensor holds a small integer or a code for each row of w and each column or group. */
typedef enum smf_arrangement {
    SMF_ALONG_ROWS,  /* [n][columns], filling each byte from its lowest bit */
    SMF_ONE_A_BYTE,  /* [n][columns] of int8, although the values have 4 bits */
    SMF_WORDS_OF_K,  /* [columns / 8][n]: GPTQ's weights */
    SMF_WORDS_OF_N,  /* [columns][n / 8]: GPTQ's zero points */
    SMF_AWQ_WORDS,   /* the same, with the even rows in each word's lower half */
    SMF_STACKED_ROWS /* [n / 8][columns]: compressed-tensors' zero points */
} smf_arrangement;

typedef struct smf_stored_codes {
    const smf_checkpoint_tensor *tensor; /* NULL if the layer has none */
    smf_arrangement arrangement;
    int64_t pitch;      /* the bytes from one index of its outer axis to the next */
    bool flips_top_bit; /* packed int4 has the midpoint added and packed int8 is signed, and this is the other
                         */
} smf_stored_codes;

typedef struct smf_stored_scales {
    const smf_checkpoint_tensor *tensor;
    smf_element element;
    int64_t rows_per_scale, row_step, group_step; /* steps count elements */
} smf_stored_scales;

typedef struct smf_layer {
    const smf_op_desc *op;
    smf_packed_layout layout;
    int64_t first_row, rows; /* among the operation's n */
    int64_t groups;          /* of the checkpoint, along k */
    smf_stored_codes weights, zeros;
    int zero_offset; /* GPTQ's first format stores each zero point less 1 */
    smf_stored_scales scales;
    float global_scale;
    bool divides_by_global_scale;
    float input_scale;
    const smf_checkpoint_tensor *g_idx;
    const int32_t *order; /* with act_order: the column that each packed one comes from */
} smf_layer;

/* AWQ and GPTQ store their tensors with n as the last axis. */
static inline bool smf_layer_is_transposed(const smf_layer *layer) {
    return layer->weights.arrangement == SMF_AWQ_WORDS || layer->weights.arrangement == SMF_WORDS_OF_K;
}

/* layer.c */
/* Finds what each tensor is and checks its type and shape. op, layout and first_row must be set. */
smf_status smf_layer_read(smf_layer *layer, const smf_checkpoint_layer *given, bool is_gptq_v2,
                          smf_error *error);
/* 0 for a type or a shape that no layer's tensor has. */
int64_t smf_tensor_bytes(const smf_checkpoint_tensor *tensor);
/* Checks g_idx, and sorts the columns by group. order has room for k, or is NULL without act_order. */
smf_status smf_layer_order(const smf_layer *layer, int32_t *order, smf_error *error);

/* elements.c */
/* Returns a stored integer or code as the packed layout holds it, in the low bits. */
unsigned smf_stored_code(const smf_stored_codes *stored, int bits, int64_t row, int64_t column);
void smf_widen_elements(smf_element element, const void *data, int64_t first, int64_t step, int64_t count,
                        float *to);

/* values.c and scales.c. Each packs at most SMF_PACK_TASK_ROWS rows of the layer, from `first` on. The
 * operation's input scale must already be in `packed`. */
smf_status smf_pack_values(const smf_layer *layer, int64_t first, char *packed, smf_error *error);
smf_status smf_pack_scales(const smf_layer *layer, int64_t first, char *packed, smf_error *error);

#define SMF_BAD_TENSOR(error, tensor, format, ...)                                                           \
    SMF_FAIL(error, SMF_ERROR_INPUT, "%s " format, (tensor)->name, __VA_ARGS__)

#endif
