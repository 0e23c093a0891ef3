/* The checkpoint is in compressed-tensors' convention, and has two layers, as a fused GEMM does. */
#include "harness/weights.h"

#include "internal/support.h"

#include <smforge/memory.h>
#include <smforge/pack.h>

#include <math.h>
#include <stdlib.h>

enum {
    LAYERS = 2,
    BLOCK_SIZE = 128,
    MOST_TENSORS = 6,
    SCATTERING_PRIME = 16777259, /* above any k, so that multiplying by it permutes the columns */
};

typedef enum stream {
    CODES,
    SCALES,
    ZEROS,
    ROW_SCALES,
    STREAM_COUNT
} stream;

/* The finaliser of SplitMix64. */
uint64_t harness_hash(uint64_t a, uint64_t b) {
    uint64_t mixed = a * 0x9E3779B97F4A7C15ULL + b + 0x632BE59BD9B4E019ULL;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9ULL;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBULL;
    return mixed ^ (mixed >> 31);
}

static uint64_t draw(const harness_weights *weights, stream which, int64_t row, int64_t index) {
    return harness_hash(weights->seed + (uint64_t)weights->expert * STREAM_COUNT + which,
                        (uint64_t)row << 32 | (uint64_t)index);
}

static const smf_weight_traits *traits_of(const harness_weights *weights) {
    return smf_weight_traits_of(weights->op->weight_format);
}

static int64_t layer_start(const harness_weights *weights, int layer) {
    return layer == 0 ? 0 : layer == 1 ? weights->op->n / 32 * 16 : weights->op->n;
}

static int layer_of(const harness_weights *weights, int64_t row) {
    return row >= layer_start(weights, 1);
}

static int64_t group_of(const harness_weights *weights, int64_t column) {
    const smf_op_desc *op = weights->op;
    int64_t place = op->act_order ? (column + weights->expert) * SCATTERING_PRIME % op->k : column;
    return op->group_size ? place / op->group_size : 0;
}

/* Eight bytes of a row as they are stored. No fp8 code is a NaN. */
static uint64_t stored_word(const harness_weights *weights, int64_t row, int64_t index) {
    const uint64_t bytes = 0x0101010101010101;
    uint64_t word = draw(weights, CODES, row, index);
    if (traits_of(weights)->codes != SMF_CODES_E4M3)
        return word;
    word |= weights->is_typical ? 0x20 * bytes : 0;
    return weights->is_exact ? (word & 0x8C * bytes) | 0x40 * bytes
                             : word ^ (((word & 0x7F * bytes) + bytes) >> 7 & bytes);
}

/* From 1/4 to 4, with no more significant bits than every kernel keeps. */
static float random_scale(const harness_weights *weights, uint64_t random, int fraction_bits) {
    float fraction = weights->is_exact
                         ? 0
                         : (float)(random >> 8 & ((1U << fraction_bits) - 1)) / (float)(1 << fraction_bits);
    return (1 + fraction) * (float)(1 << random % 4) / 4;
}

/* Keeps results within the range of f16. */
static float usual_scale(const harness_weights *weights) {
    return traits_of(weights)->bits == 8 ? 0x1p-7F : 0x1p-3F;
}

static float group_scale(const harness_weights *weights, int64_t row, int64_t group) {
    static const int fraction_bits[] = {
        [SMF_WEIGHTS_FP8] = 7,  [SMF_WEIGHTS_FP8_BLOCK] = 11, [SMF_WEIGHTS_INT8] = 7,
        [SMF_WEIGHTS_INT4] = 7, [SMF_WEIGHTS_NVFP4] = 3,      [SMF_WEIGHTS_MXFP8] = 0};
    smf_weight_format format = weights->op->weight_format;
    if (weights->op->group_size == 0)
        return 1;
    if (format == SMF_WEIGHTS_FP8_BLOCK)
        row -= (row - layer_start(weights, layer_of(weights, row))) % BLOCK_SIZE;
    return usual_scale(weights) *
           random_scale(weights, draw(weights, SCALES, row, group), fraction_bits[format]);
}

static int zero_point(const harness_weights *weights, int64_t row, int64_t group) {
    int levels = 1 << traits_of(weights)->bits;
    return weights->op->zero_points ? (int)(draw(weights, ZEROS, row, group) % (uint64_t)levels) - levels / 2
                                    : 0;
}

float harness_row_scale(const harness_weights *weights, int64_t row) {
    int layer = weights->is_typical ? 0 : layer_of(weights, row);
    if (weights->op->weight_format == SMF_WEIGHTS_NVFP4)
        return random_scale(weights, draw(weights, ROW_SCALES, layer, 0), 23);
    return weights->op->group_size
               ? 1
               : usual_scale(weights) * random_scale(weights, draw(weights, ROW_SCALES, row, 0), 23);
}

/* The largest test inputs exceed it, and are clamped. */
float harness_input_scale(const harness_weights *weights) {
    smf_weight_codes codes = traits_of(weights)->codes;
    float scale = codes == SMF_CODES_INT8 ? 0.05F : codes == SMF_CODES_E2M1 ? 0.0025F : 0.015F;
    return scale * (1 + (float)(weights->expert % 5) / 8);
}

/* Packed integers are stored with the midpoint added. */
static float value_of(smf_weight_codes codes, unsigned code) {
    static const float e2m1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    switch (codes) {
    case SMF_CODES_E4M3: return smf_e4m3_to_f32((uint8_t)code);
    case SMF_CODES_E2M1: return code & 8 ? -e2m1[code & 7] : e2m1[code];
    case SMF_CODES_INT8: return (float)code - 128;
    case SMF_CODES_INT4: break;
    }
    return (float)code - 8;
}

void harness_weights_read(const harness_weights *weights, int64_t row, int64_t first, int64_t count,
                          float *codes, float *scales) {
    const smf_weight_traits *traits = traits_of(weights);
    int64_t per_word = 64 / traits->bits;
    uint64_t word = 0;
    float zero = 0, scale = 0;
    for (int64_t column = first; column < first + count; column++, word >>= traits->bits) {
        if (column == first || (column & (per_word - 1)) == 0)
            word = stored_word(weights, row, column / per_word) >> column % per_word * traits->bits;
        if (column == first || weights->op->act_order || column % SMF_PACKED_LEAST_GROUP == 0) {
            int64_t group = group_of(weights, column);
            zero = (float)zero_point(weights, row, group);
            scale = group_scale(weights, row, group);
        }
        *codes++ = value_of(traits->codes, (unsigned)word & ((1U << traits->bits) - 1)) - zero;
        *scales++ = scale;
    }
}

typedef struct made_layer {
    smf_checkpoint_tensor tensors[MOST_TENSORS];
    int64_t shapes[MOST_TENSORS][2];
    size_t count;
    smf_arena memory;
} made_layer;

/* Returns the tensor's memory, with eight bytes to spare, or NULL. */
static void *add_tensor(made_layer *layer, const char *name, const char *type, int64_t rows, int64_t columns,
                        int64_t element_bytes) {
    void *data =
        smf_arena_alloc(&layer->memory, (size_t)(rows * columns * element_bytes) + sizeof(uint64_t), 1);
    int64_t *shape = layer->shapes[layer->count];
    shape[0] = rows, shape[1] = columns;
    layer->tensors[layer->count++] = (smf_checkpoint_tensor){name, type, shape, 2, data};
    return data;
}

static void add_scalar(made_layer *layer, const char *name, float value) {
    float *scalar = add_tensor(layer, name, "F32", 1, 1, sizeof value);
    if (scalar)
        *scalar = value;
}

static void add_codes(made_layer *layer, const harness_weights *weights, int64_t first, int64_t rows) {
    const smf_weight_traits *traits = traits_of(weights);
    int64_t element = smf_codes_are_integers(traits->codes) ? 4 : 1;
    int64_t pitch = smf_round_up(smf_ceil_div(weights->op->k * traits->bits, 8), element);
    char *codes =
        add_tensor(layer, "weight_packed", element == 4 ? "I32" : "U8", rows, pitch / element, element);
    for (int64_t row = 0; codes && row < rows; row++)
        for (int64_t byte = 0; byte < pitch; byte += 8)
            memcpy(codes + row * pitch + byte, &(uint64_t){stored_word(weights, first + row, byte / 8)}, 8);
}

static void make_layer(made_layer *layer, const harness_weights *weights, int64_t first, int64_t rows) {
    const smf_op_desc *op = weights->op;
    int64_t groups = op->group_size ? smf_ceil_div(op->k, op->group_size) : 1;
    add_codes(layer, weights, first, rows);
    float *scales = add_tensor(layer, "weight_scale", "F32", rows, groups, sizeof *scales);
    int8_t *zeros = op->zero_points ? add_tensor(layer, "weight_zero_point", "I8", rows, groups, 1) : NULL;
    for (int64_t row = first; scales && row < first + rows; row++) {
        for (int64_t group = 0; group < groups; group++) {
            *scales++ = op->group_size ? group_scale(weights, row, group) : harness_row_scale(weights, row);
            if (zeros)
                *zeros++ = (int8_t)zero_point(weights, row, group);
        }
    }
    int32_t *g_idx = op->act_order ? add_tensor(layer, "weight_g_idx", "I32", 1, op->k, sizeof *g_idx) : NULL;
    for (int64_t column = 0; g_idx && column < op->k; column++)
        g_idx[column] = (int32_t)group_of(weights, column);
    if (op->weight_format == SMF_WEIGHTS_NVFP4)
        add_scalar(layer, "weight_scale_2", harness_row_scale(weights, first));
    add_scalar(layer, "input_scale", harness_input_scale(weights) / (first + rows < op->n ? 2.0F : 1.0F));
}

static smf_status upload_matrix(const harness_weights *weights, const smf_context *context, const smf_op *op,
                                void *memory, uint64_t *layout, smf_error *error) {
    made_layer made[LAYERS] = {0};
    smf_checkpoint_layer layers[LAYERS];
    smf_pack_args args = {sizeof args, layers, .packed_bytes = smf_op_packed_matrix_bytes(op)};
    for (int i = 0; i < LAYERS; i++) {
        int64_t first = layer_start(weights, i), rows = layer_start(weights, i + 1) - first;
        if (rows == 0)
            continue;
        make_layer(&made[i], weights, first, rows);
        layers[args.layer_count++] = (smf_checkpoint_layer){made[i].tensors, made[i].count};
    }
    args.packed = malloc(args.packed_bytes);
    smf_status status = !args.packed || made[0].memory.failed || made[1].memory.failed
                            ? SMF_FAIL_MEMORY(error)
                            : smf_pack(op, &args, layout, error);
    for (int i = 0; i < LAYERS; i++)
        smf_arena_release(&made[i].memory);
    if (status == SMF_OK)
        status = smf_memory_upload(context, memory, args.packed, args.packed_bytes, error);
    free(args.packed);
    return status;
}

smf_status harness_weights_upload(const harness_weights *weights, const smf_context *context,
                                  const smf_op *op, void *memory, uint64_t *layout, smf_error *error) {
    for (harness_weights own = *weights; own.expert < smf_max(weights->op->experts, 1); own.expert++)
        SMF_TRY(upload_matrix(&own, context, op,
                              (char *)memory + (size_t)own.expert * smf_op_packed_matrix_bytes(op), layout,
                              error));
    return SMF_OK;
}
