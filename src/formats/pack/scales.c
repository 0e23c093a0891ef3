/* Packs a layer's scales and zero points. */
#include "formats/pack/layer.h"

#include "base/arithmetic.h"
#include "formats/floats.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One row's scales: those of the checkpoint's groups, and the channel's. */
typedef struct row_scales {
    float *groups;
    void *narrow; /* room for the groups' in the layout's type */
    float channel;
} row_scales;

/* Returns the bits of the largest magnitude, in which a NaN is largest of all. */
static uint32_t largest_bits(const float *values, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = (int32_t)(smf_f32_bits(values[i]) & INT32_MAX);
        largest = bits > largest ? bits : largest;
    }
    return (uint32_t)largest;
}

/* Moves a power of two from the groups to the channel, which is exact, so that the largest lies in [1, 2).
 * Then no weight overflows in f16, and few are subnormal. */
static float normalise(float *groups, int64_t count, uint32_t largest) {
    uint32_t exponent = (uint32_t)smf_min(smf_max(largest >> 23, 1), 253);
    float factor = smf_f32_from_bits((254 - exponent) << 23);
    for (int64_t i = 0; i < count; i++)
        groups[i] *= factor;
    return smf_f32_from_bits(exponent << 23);
}

/* The stored zero point as the packed layout holds it. GPTQ's first format can hold a zero of 0 only as all
 * ones, so the sum wraps. */
static unsigned zero_of(const smf_layer *layer, int64_t row, int64_t group) {
    int bits = layer->layout.bits;
    return (smf_stored_code(&layer->zeros, bits, row, group) + (unsigned)layer->zero_offset) &
           ((1U << bits) - 1);
}

static unsigned symmetric_zero(const smf_layer *layer) {
    return layer->layout.codes == SMF_CODES_INT4 ? SMF_INT4_MIDPOINT : 0;
}

static bool holds_only_zeros(const smf_layer *layer, int64_t row, int64_t group) {
    int bits = layer->layout.bits;
    unsigned zero = layer->layout.has_zeros ? zero_of(layer, row, group) : symmetric_zero(layer);
    unsigned sign = smf_codes_are_integers(layer->layout.codes) ? 0 : 1U << (bits - 1);
    int64_t first = group * layer->op->group_size, end = smf_min(first + layer->op->group_size, layer->op->k);
    for (int64_t i = first; i < end; i++)
        if ((smf_stored_code(&layer->weights, bits, row, layer->order ? layer->order[i] : i) & ~sign) != zero)
            return false;
    return true;
}

/* Quantisers give a group of zeros any scale, often 1. If that were the row's largest, the others would lose
 * their bits in f16. Returns the largest that remains. */
static uint32_t clear_idle_scales(const smf_layer *layer, int64_t row, float *groups, uint32_t largest) {
    int64_t top = 0;
    while ((smf_f32_bits(groups[top]) & INT32_MAX) != largest)
        top++;
    if (!holds_only_zeros(layer, row, top))
        return largest;
    for (int64_t group = 0; group < layer->groups; group++)
        groups[group] = holds_only_zeros(layer, row, group) ? 0 : groups[group];
    return largest_bits(groups, layer->groups);
}

static smf_status read_row(const smf_layer *layer, int64_t row, row_scales *to, smf_error *error) {
    const smf_stored_scales *stored = &layer->scales;
    smf_widen_elements(stored->element, stored->tensor->data, row / stored->rows_per_scale * stored->row_step,
                       stored->group_step, layer->groups, to->groups);
    uint32_t largest = largest_bits(to->groups, layer->groups);
    float channel = 1;
    if (layer->op->group_size == 0) {
        channel = to->groups[0];
        to->groups[0] = 1;
    } else if (!smf_quantises_input(layer->op)) {
        channel = normalise(to->groups, layer->groups, clear_idle_scales(layer, row, to->groups, largest));
    }
    to->channel =
        layer->divides_by_global_scale ? channel / layer->global_scale : channel * layer->global_scale;
    if (smf_f32_from_bits(largest) < 0x1p127F && isfinite(to->channel))
        return SMF_OK;
    return SMF_BAD_TENSOR(error, stored->tensor,
                          "holds %g for row %" PRId64 ", and scales must be finite, and below "
                          "2^127; the checkpoint is damaged",
                          smf_f32_from_bits(largest), row);
}

static char *records_of(const smf_layer *layer, char *packed, int64_t packed_row) {
    return packed + layer->layout.records + packed_row / SMF_PACKED_BLOCK_ROWS * layer->layout.record_pitch;
}

/* How many records in a row hold one of the checkpoint's groups. */
static int64_t repeats(const smf_layer *layer) {
    int64_t size = layer->op->group_size, stored = layer->layout.group;
    return size && stored ? size / stored : layer->layout.groups;
}

static void write_scales(const smf_layer *layer, int64_t row, const row_scales *scales, char *packed) {
    const smf_packed_layout *layout = &layer->layout;
    const smf_number_format *format = smf_number_format_of((int)layout->scale_dtype);
    format->from_f32(scales->narrow, scales->groups, (size_t)layer->groups);
    row += layer->first_row;
    char *to = records_of(layer, packed, row) + row % SMF_PACKED_BLOCK_ROWS * format->bits / 8;
    /* Padding takes the last group's, since any finite scale will do. */
    for (int64_t i = 0, group = 0, left = repeats(layer); i < layout->groups;
         i++, to += layout->record_bytes) {
        if (format->bits == 16)
            *(uint16_t *)to = ((const uint16_t *)scales->narrow)[group];
        else
            *(float *)to = ((const float *)scales->narrow)[group];
        if (--left == 0 && group + 1 < layer->groups)
            group++, left = repeats(layer);
    }
}

/* Tensor cores scale whole blocks of rows at once, so only the first of each writes. */
static void write_block_scales(const smf_layer *layer, int64_t row, const row_scales *scales, char *packed) {
    if (row % SMF_PACKED_BLOCK_ROWS == 0)
        memcpy(records_of(layer, packed, layer->first_row + row), scales->groups,
               (size_t)layer->layout.record_pitch);
}

static smf_status check_block_scales(const smf_layer *layer, int64_t row, const row_scales *scales,
                                     char *packed, smf_error *error) {
    const char *held = records_of(layer, packed, layer->first_row + row);
    if (memcmp(held, (const char *)scales->groups, (size_t)layer->layout.record_pitch) == 0)
        return SMF_OK;
    return SMF_BAD_TENSOR(error, layer->scales.tensor,
                          "changes at row %" PRId64 ", within a block of %d; slice "
                          "the layer at a multiple of that",
                          row, SMF_PACKED_BLOCK_ROWS);
}

/* Returns the byte that means this scale to a tensor core, or -1 if there is none. */
static int scale_byte(smf_weight_format format, float scale) {
    if (format == SMF_WEIGHTS_NVFP4) {
        uint8_t byte = smf_e4m3_from_f32(fabsf(scale));
        return smf_e4m3_to_f32(byte) == scale ? byte : -1;
    }
    uint32_t exponent = smf_f32_bits(scale) >> 23 & UINT8_MAX;
    return scale == (exponent ? smf_f32_from_bits(exponent << 23) : 0x1p-127F) ? (int)exponent : -1;
}

/* The sum is multiplied once, by the product of w's global scale and x's. */
static smf_status write_tiled_scales(const smf_layer *layer, int64_t row, const row_scales *scales,
                                     char *packed, smf_error *error) {
    const smf_op_desc *op = layer->op;
    const smf_packed_layout *layout = &layer->layout;
    float *channel = (float *)packed + layer->first_row + row;
    if (smf_uses_input_scale(op))
        *channel *= *(const float *)(packed + layout->input_scale);
    if (!isnormal(*channel))
        return SMF_BAD_TENSOR(error, layer->weights.tensor,
                              "has a global scale and an input scale whose product is %g; the checkpoint is "
                              "damaged, or was not calibrated",
                              *channel);
    char *to = packed + layout->records + SMF_SCALE_OF_ROW(layer->first_row + row, layout->groups);
    for (int64_t group = 0; group < layout->groups; group++) {
        int byte = group < layer->groups ? scale_byte(op->weight_format, scales->groups[group]) : 0;
        if (byte < 0)
            return SMF_BAD_TENSOR(
                error, layer->scales.tensor,
                "holds %g for row %" PRId64 ", and tensor cores take only %s; check that the "
                "config is this checkpoint's, or build %s without activation_scales",
                scales->groups[group], row,
                op->weight_format == SMF_WEIGHTS_NVFP4 ? "E4M3 scales without a sign" : "powers of two",
                op->name);
        to[SMF_SCALE_OF_GROUP(group)] = (char)byte;
    }
    return SMF_OK;
}

static smf_status pack_zeros(const smf_layer *layer, int64_t row, char *packed, smf_error *error) {
    const smf_packed_layout *layout = &layer->layout;
    int64_t packed_row = layer->first_row + row, count = layout->has_zeros ? repeats(layer) : 0, record = 0;
    char *to = records_of(layer, packed, packed_row) + layout->record_bytes - SMF_PACKED_BLOCK_ROWS +
               packed_row % SMF_PACKED_BLOCK_ROWS;
    for (int64_t group = 0; group < layer->groups; group++) {
        unsigned zero = zero_of(layer, row, group);
        if (!layout->has_zeros && zero != symmetric_zero(layer))
            return SMF_BAD_TENSOR(error, layer->zeros.tensor,
                                  "is not symmetric in row %" PRId64 ", and %s has no "
                                  "zero_points; check the config's sym and checkpoint_format",
                                  row, layer->op->name);
        int64_t end = group + 1 < layer->groups || !count ? record + count : layout->groups;
        for (; record < end; record++)
            to[record * layout->record_bytes] = (char)zero;
    }
    return SMF_OK;
}

static smf_status pack_row(const smf_layer *layer, int64_t row, row_scales *scales, char *packed,
                           smf_error *error) {
    SMF_TRY(read_row(layer, row, scales, error));
    ((float *)packed)[layer->first_row + row] = scales->channel;
    if (layer->op->packing == SMF_PACKING_TILES) {
        SMF_TRY(write_tiled_scales(layer, row, scales, packed, error));
    } else if (layer->layout.group && layer->op->packing != SMF_PACKING_ROWS) {
        write_scales(layer, row, scales, packed);
    } else if (layer->layout.group) {
        write_block_scales(layer, row, scales, packed);
        SMF_TRY(check_block_scales(layer, row, scales, packed, error));
    }
    return layer->zeros.tensor ? pack_zeros(layer, row, packed, error) : SMF_OK;
}

smf_status smf_pack_scales(const smf_layer *layer, int64_t first, char *packed, smf_error *error) {
    float *room = malloc(2 * (size_t)layer->groups * sizeof *room);
    if (!room)
        return SMF_FAIL_MEMORY(error);
    row_scales scales = {.groups = room, .narrow = room + layer->groups};
    smf_status status = SMF_OK;
    for (int64_t row = first; status == SMF_OK && row < smf_min(first + SMF_PACK_TASK_ROWS, layer->rows);
         row++)
        status = pack_row(layer, row, &scales, packed, error);
    free(room);
    return status;
}
