#include "formats/weights.h"

#include "base/arithmetic.h"

#include <smforge/memory.h>

#include <xxhash.h>

enum {
    SECTOR_BYTES = 32,
    LINE_BYTES = 128,
    LONGEST_INT32_SUM = 1 << 16, /* products of up to 2^14 */
};

#define BY_ROW (1U << SMF_ACTIVATIONS_STATIC | 1U << SMF_ACTIVATIONS_TOKEN)
#define BY_BLOCK (1U << SMF_ACTIVATIONS_BLOCK | 1U << SMF_ACTIVATIONS_BLOCK_UE8M0)
#define MICROSCALED (1U << SMF_ACTIVATIONS_NVFP4 | 1U << SMF_ACTIVATIONS_MXFP4 | 1U << SMF_ACTIVATIONS_MXFP8)

/* X(format, name, codes, bits, group_size, widest_scale, activation_scales) */
#define FORMATS(X)                                                                                           \
    X(SMF_WEIGHTS_FP8, "fp8", SMF_CODES_E4M3, 8, 0, SMF_DTYPE_F32, BY_ROW)                                   \
    X(SMF_WEIGHTS_FP8_BLOCK, "fp8_block", SMF_CODES_E4M3, 8, 128, SMF_DTYPE_F32, BY_BLOCK)                   \
    X(SMF_WEIGHTS_INT8, "int8", SMF_CODES_INT8, 8, 0, SMF_DTYPE_F32, BY_ROW)                                 \
    X(SMF_WEIGHTS_INT4, "int4", SMF_CODES_INT4, 4, 0, SMF_DTYPE_F32, 0)                                      \
    X(SMF_WEIGHTS_NVFP4, "nvfp4", SMF_CODES_E2M1, 4, 16, SMF_DTYPE_BF16, 1U << SMF_ACTIVATIONS_NVFP4)        \
    X(SMF_WEIGHTS_MXFP4, "mxfp4", SMF_CODES_E2M1, 4, 32, SMF_DTYPE_BF16, 1U << SMF_ACTIVATIONS_MXFP4)        \
    X(SMF_WEIGHTS_MXFP8, "mxfp8", SMF_CODES_E4M3, 8, 32, SMF_DTYPE_BF16, 1U << SMF_ACTIVATIONS_MXFP8)

#define NAME(format, name, ...) [format] = (name),
const char *const smf_weight_format_names[] = {[SMF_WEIGHTS_DENSE] = "dense", FORMATS(NAME) NULL};
const char *const smf_activation_scales_names[] = {"none",  "static", "token", "block", "block_ue8m0",
                                                   "nvfp4", "mxfp4",  "mxfp8", NULL};

const smf_weight_traits *smf_weight_traits_of(smf_weight_format format) {
#define TRAITS(format, name, ...) [format] = {__VA_ARGS__},
    static const smf_weight_traits traits[] = {FORMATS(TRAITS)};
    return &traits[(size_t)format < SMF_COUNT_OF(traits) ? format : SMF_WEIGHTS_DENSE];
}

smf_packing smf_native_packing(const smf_op_desc *op) {
    if (!op->activation_scales || op->zero_points)
        return SMF_PACKING_NONE;
    if (1U << op->activation_scales & MICROSCALED)
        return SMF_PACKING_TILES;
    bool fits = (op->group_size == 0 || op->weight_format == SMF_WEIGHTS_FP8_BLOCK) &&
                (op->weight_format != SMF_WEIGHTS_INT8 || op->k <= LONGEST_INT32_SUM);
    return fits ? SMF_PACKING_ROWS : SMF_PACKING_NONE;
}

/* Returns the largest power of two, up to the limit, that divides the operation's groups. */
static int stored_group(const smf_op_desc *op) {
    int group = op->group_size || op->zero_points ? SMF_PACKED_LARGEST_GROUP : 0;
    while (group > SMF_PACKED_LEAST_GROUP && op->group_size % group != 0)
        group /= 2;
    return group;
}

/* Group scales have x's type, like a checkpoint's other tensors. Block scales stay in f32. */
static smf_dtype scale_dtype(const smf_op_desc *op) {
    bool is_wide = op->input_dtype == SMF_DTYPE_F32 || op->weight_format == SMF_WEIGHTS_FP8_BLOCK;
    return is_wide ? smf_weight_traits_of(op->weight_format)->widest_scale : op->input_dtype;
}

static int64_t record_bytes(const smf_op_desc *op) {
    if (op->packing == SMF_PACKING_TILES)
        return SMF_SCALE_TILE_ROWS;
    if (op->packing == SMF_PACKING_ROWS)
        return sizeof(float);
    return SMF_PACKED_RECORD_BYTES((int64_t)smf_dtype_size(scale_dtype(op)), op->zero_points);
}

smf_packed_layout smf_packed_layout_of(const smf_op_desc *op) {
    const smf_weight_traits *traits = smf_weight_traits_of(op->weight_format);
    if (traits->bits == 0)
        return (smf_packed_layout){0};
    smf_packed_layout layout = {
        .codes = traits->codes,
        .bits = traits->bits,
        .rows = smf_round_up(op->n, SMF_PACKED_BLOCK_ROWS),
        .depth = smf_round_up(op->k, SECTOR_BYTES * 8 / traits->bits),
        .group = stored_group(op),
        .scale_dtype = scale_dtype(op),
        .has_zeros = op->zero_points,
    };
    layout.row_bytes = layout.depth * layout.bits / 8;
    bool has_tiles = op->packing == SMF_PACKING_TILES;
    int64_t scaled_depth = has_tiles ? smf_round_up(op->k, SMF_SCALED_DEPTH_UNIT) : layout.depth;
    layout.groups = layout.group ? smf_ceil_div(scaled_depth, layout.group) : 0;
    layout.record_rows = has_tiles ? SMF_SCALE_TILE_ROWS : SMF_PACKED_BLOCK_ROWS;
    layout.record_bytes = record_bytes(op);
    layout.record_pitch = layout.groups * layout.record_bytes;

    layout.input_scale = layout.rows * (int64_t)sizeof(float);
    layout.values = smf_round_up(layout.input_scale + (int64_t)sizeof(float), LINE_BYTES);
    layout.records = layout.values + layout.rows * layout.row_bytes;
    layout.order = layout.records + smf_ceil_div(layout.rows, layout.record_rows) * layout.record_pitch;
    layout.bytes = layout.order + (op->act_order ? layout.depth * (int64_t)sizeof(int32_t) : 0);
    return layout;
}

int64_t smf_packed_matrix_bytes(const smf_op_desc *op) {
    return smf_round_up(smf_packed_layout_of(op).bytes, op->experts ? LINE_BYTES : 1);
}

uint64_t smf_packed_layout_id(const smf_op_desc *op) {
    int group = stored_group(op);
    bool is_static = op->packing == SMF_PACKING_ROWS && op->activation_scales == SMF_ACTIVATIONS_STATIC;
    const int32_t facts[] = {op->packing,
                             op->weight_format,
                             (int32_t)op->n,
                             (int32_t)op->k,
                             group,
                             op->zero_points,
                             op->act_order,
                             is_static,
                             group && op->packing != SMF_PACKING_TILES ? (int32_t)scale_dtype(op) : 0};
    return XXH3_64bits(facts, sizeof facts) >> 12;
}
