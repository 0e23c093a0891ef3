/* The formats of quantised weights, one row each, and the layout that an operation's weights are packed in.
 */
#ifndef SMF_FORMATS_WEIGHTS_H
#define SMF_FORMATS_WEIGHTS_H

#include "formats/formats.h"
#include "formats/layout.h"

/* What the bits of one packed weight mean. */
typedef enum smf_weight_codes {
    SMF_CODES_E4M3,
    SMF_CODES_E2M1,
    SMF_CODES_INT8, /* two's complement, as its zero points are */
    SMF_CODES_INT4, /* unsigned, as its zero points are */
} smf_weight_codes;

static inline bool smf_codes_are_integers(smf_weight_codes codes) {
    return codes == SMF_CODES_INT8 || codes == SMF_CODES_INT4;
}

typedef struct smf_weight_traits {
    smf_weight_codes codes;
    int bits;
    int group_size;             /* 0 if the checkpoint chooses */
    smf_dtype widest_scale;     /* the narrowest type that holds any of its group scales exactly */
    unsigned activation_scales; /* a bit for each smf_activation_scales that it takes */
} smf_weight_traits;

/* By smf_weight_format, up to a NULL. */
extern const char *const smf_weight_format_names[];
/* By smf_activation_scales, up to a NULL. */
extern const char *const smf_activation_scales_names[];
/* All zeros for dense weights, or for an unknown format. */
const smf_weight_traits *smf_weight_traits_of(smf_weight_format format);
/* The packing in which tensor cores take the operation's weights without unpacking them, if there is one. */
smf_packing smf_native_packing(const smf_op_desc *op);

/* Whether x is quantised, for the tensor cores to multiply the weights as they are stored. */
static inline bool smf_quantises_input(const smf_op_desc *op) {
    return op->packing == SMF_PACKING_ROWS || op->packing == SMF_PACKING_TILES;
}

/* Whether that takes a scale from the checkpoint. */
static inline bool smf_uses_input_scale(const smf_op_desc *op) {
    return smf_quantises_input(op) && (op->activation_scales == SMF_ACTIVATIONS_STATIC ||
                                       op->activation_scales == SMF_ACTIVATIONS_NVFP4);
}

/* Weight (i, j) is (code - zero) * group scale * channel scale. The channel scales are f32, and come first.
 */
typedef struct smf_packed_layout {
    smf_weight_codes codes;
    int bits;
    int64_t rows, depth; /* n and k with their padding, whose codes are 0 */
    int64_t row_bytes;

    /* Records are [rows / record_rows][groups]. In SMF_PACKING_ROWS, a record is one f32 for all 16 rows. In
     * SMF_PACKING_TILES four records make a tile, and the channel scales include NVFP4's input scale. */
    int group; /* the values of k that share a record; 0 if there are none */
    smf_dtype scale_dtype;
    bool has_zeros;
    int64_t groups, record_rows, record_bytes;
    int64_t record_pitch; /* the bytes of one block's records */

    /* Offsets in bytes. */
    int64_t input_scale; /* one f32, for static and NVFP4 activation scales */
    int64_t values, records;
    int64_t order; /* with act_order, an int32 for each packed column: the column of x that it multiplies */
    int64_t bytes;
} smf_packed_layout;

/* All zeros for dense weights. */
smf_packed_layout smf_packed_layout_of(const smf_op_desc *op);
/* The bytes of one packed matrix. An expert's are padded, so that the next one is as aligned. */
int64_t smf_packed_matrix_bytes(const smf_op_desc *op);
/* Equal for two operations only if each reads the other's packed weights rightly. It is below 2^52. */
uint64_t smf_packed_layout_id(const smf_op_desc *op);

#endif
