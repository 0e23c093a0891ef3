/* Moves a layer's codes into the packed layout. The loops over rows are written for the compiler to
 * vectorise. */
#include "formats/pack/layer.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = SMF_PACKED_CHUNK_BYTES,
    LINE_WORDS = 16, /* written to a row at a time, so that each cache line is visited once */
    AWQ_WORDS = SMF_PACK_TASK_ROWS / 8,
};

/* The words from one of a packed row's words to the next. */
static int64_t word_step(const smf_layer *layer) {
    return layer->op->packing == SMF_PACKING_COLUMNS ? SMF_PACKED_BLOCK_ROWS : 1;
}

static uint32_t *packed_row(const smf_layer *layer, char *packed, int64_t row) {
    row += layer->first_row;
    if (layer->op->packing == SMF_PACKING_FRAGMENTS)
        row = SMF_FRAGMENT_ROW(row);
    int64_t lane = row % word_step(layer);
    return (uint32_t *)(packed + layer->layout.values + (row - lane) * layer->layout.row_bytes) + lane;
}

static int64_t source_column(const smf_layer *layer, int64_t column) {
    return layer->order ? layer->order[column] : column;
}

/* The column that a field of a row's word holds. */
static int64_t column_in(const smf_layer *layer, int64_t word, int field) {
    int bits = layer->layout.bits;
    if (layer->op->packing != SMF_PACKING_FRAGMENTS)
        return word * (32 / bits) + field;
    return word / 4 * (128 / bits) + SMF_FRAGMENT_VALUE(bits, word % 4, field);
}

/* Exchanges the bits under the mask with those `distance` above them. */
static uint64_t swap_within(uint64_t x, uint64_t mask, int distance) {
    uint64_t differing = (x >> distance ^ x) & mask;
    return x ^ differing ^ differing << distance;
}

/* Transposes the chunk's 4 x 4 bytes, and then moves each word's even nibbles to its lower half. */
static void arrange_nibbles(uint64_t halves[2]) {
    uint64_t differing = (halves[0] >> 16 ^ halves[1]) & 0x0000FFFF0000FFFF;
    halves[0] ^= differing << 16;
    halves[1] ^= differing;
    for (int i = 0; i < 2; i++)
        halves[i] =
            swap_within(swap_within(swap_within(halves[i], 0x00000000FF00FF00, 24), 0x00F000F000F000F0, 4),
                        0x0000FF000000FF00, 8);
}

static void arrange_row(const smf_layer *layer, uint8_t *row) {
    uint8_t *end = row + layer->layout.row_bytes;
    for (; layer->layout.bits == 4 && row < end; row += CHUNK) {
        uint64_t halves[2];
        memcpy(halves, row, CHUNK);
        arrange_nibbles(halves);
        memcpy(row, halves, CHUNK);
    }
    for (; row < end; row += CHUNK) {
        uint8_t bytes[CHUNK];
        memcpy(bytes, row, CHUNK);
        for (size_t i = 0; i < CHUNK / 2; i++)
            row[2 * i] = bytes[i], row[2 * i + 1] = bytes[CHUNK / 2 + i];
    }
}

static bool holds_nan(const uint8_t *codes, int64_t count) {
    uint8_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found |= (codes[i] & 0x7F) == 0x7F;
    return found;
}

static bool holds_wide_value(const uint8_t *values, int64_t count) {
    uint8_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found |= (uint8_t)(values[i] + SMF_INT4_MIDPOINT);
    return found >> 4;
}

/* Copies `count` codes that each have a byte, in the given order if there is one, and flips these bits. */
static void gather_codes(const uint8_t *restrict from, const int32_t *restrict order, int64_t count,
                         uint8_t flip, uint8_t *restrict to) {
    for (int64_t i = 0; order && i < count; i++)
        to[i] = from[order[i]] ^ flip;
    for (int64_t i = 0; !order && i < count; i++)
        to[i] = from[i] ^ flip;
}

static void spread_nibbles(const uint8_t *restrict from, int64_t bytes, uint8_t *restrict to) {
    for (int64_t i = 0; i < bytes; i++)
        to[2 * i] = from[i] & 0xF, to[2 * i + 1] = from[i] >> 4;
}

static void join_nibbles(const uint8_t *restrict from, int64_t bytes, uint8_t *restrict to) {
    for (int64_t i = 0; i < bytes; i++)
        to[i] = (uint8_t)((from[2 * i] & 0xF) | from[2 * i + 1] << 4);
}

/* A task's room for one row in each of its forms. */
typedef struct row_room {
    uint32_t *words;            /* before they are interleaved with other rows' */
    uint8_t *spread, *gathered; /* 4-bit codes in a byte each */
} row_room;

/* Writes one row's codes in the order of k, with zeros after them. */
static void copy_row(const smf_layer *layer, const uint8_t *source, const row_room *room, uint8_t *to) {
    const smf_stored_codes *stored = &layer->weights;
    int64_t k = layer->op->k, bytes = smf_ceil_div(k * layer->layout.bits, 8);
    uint8_t flip = (uint8_t)(stored->flips_top_bit << (layer->layout.bits - 1));
    memset(to + bytes, 0, (size_t)(layer->layout.row_bytes - bytes));
    if (layer->layout.bits == 8) {
        gather_codes(source, layer->order, k, flip, to);
    } else if (stored->arrangement == SMF_ALONG_ROWS && !layer->order) {
        memcpy(to, source, (size_t)bytes);
    } else {
        if (stored->arrangement == SMF_ALONG_ROWS) {
            spread_nibbles(source, bytes, room->spread);
            source = room->spread;
        }
        room->gathered[2 * bytes - 1] = 0;
        gather_codes(source, layer->order, k, flip, room->gathered);
        join_nibbles(room->gathered, bytes, to);
    }
}

static smf_status pack_by_rows(const smf_layer *layer, int64_t first, int64_t count, char *packed,
                               const row_room *room, smf_error *error) {
    const smf_stored_codes *stored = &layer->weights;
    bool is_interleaved = word_step(layer) > 1;
    for (int64_t row = first; row < first + count; row++) {
        const uint8_t *source = (const uint8_t *)stored->tensor->data + row * stored->pitch;
        uint32_t *words = packed_row(layer, packed, row);
        uint8_t *to = (uint8_t *)(is_interleaved ? room->words : words);
        copy_row(layer, source, room, to);
        bool is_nan = layer->layout.codes == SMF_CODES_E4M3 && holds_nan(to, layer->op->k);
        if (is_nan || (stored->arrangement == SMF_ONE_A_BYTE && holds_wide_value(source, layer->op->k)))
            return SMF_BAD_TENSOR(error, stored->tensor,
                                  "holds %s in row %" PRId64 "; the checkpoint is damaged, or "
                                  "the config is another's",
                                  is_nan ? "a NaN" : "a value past 4 bits", row);
        if (layer->op->packing == SMF_PACKING_FRAGMENTS)
            arrange_row(layer, to);
        for (int64_t i = 0, end = is_interleaved ? layer->layout.row_bytes / 4 : 0; i < end; i++)
            words[i * SMF_PACKED_BLOCK_ROWS] = room->words[i];
    }
    return SMF_OK;
}

/* Makes one packed word of each of `count` rows. */
static void gather_gptq(const smf_layer *layer, int64_t first, int64_t count, int64_t word,
                        uint32_t *restrict to) {
    int bits = layer->layout.bits, per_word = 32 / bits;
    uint32_t mask = (1U << bits) - 1, sign = bits == 8 ? 0x80 : 0;
    memset(to, 0, (size_t)count * sizeof *to);
    for (int field = 0; field < per_word; field++) {
        int64_t column = column_in(layer, word, field);
        if (column >= layer->op->k)
            continue;
        column = source_column(layer, column);
        const char *from =
            (const char *)layer->weights.tensor->data + column / per_word * layer->weights.pitch + first * 4;
        int down = (int)(column % per_word) * bits, up = field * bits;
        for (int64_t row = 0; row < count; row++) {
            uint32_t stored;
            memcpy(&stored, from + row * 4, sizeof stored);
            to[row] |= ((stored >> down & mask) ^ sign) << up;
        }
    }
}

/* The same by transposing 8 x 8 nibbles. to[i][j] is for the row in nibble i of source word j. */
static void gather_awq(const smf_layer *layer, int64_t first, int64_t count, int64_t word, uint32_t *to) {
    uint32_t(*lines)[AWQ_WORDS] = (uint32_t(*)[AWQ_WORDS])to;
    memset(to, 0, SMF_PACK_TASK_ROWS * sizeof *to);
    for (int field = 0; field < 8; field++) {
        int64_t column = column_in(layer, word, field);
        if (column < layer->op->k)
            memcpy(lines[field],
                   (const char *)layer->weights.tensor->data +
                       source_column(layer, column) * layer->weights.pitch + first / 2,
                   (size_t)count / 2);
    }
    static const uint32_t masks[] = {[1] = 0x0F0F0F0F, [2] = 0x00FF00FF, [4] = 0x0000FFFF};
#pragma GCC unroll 3
    for (int step = 1; step < 8; step *= 2) {
#pragma GCC unroll 8
        for (int line = 0; line < 8; line++) {
            for (int j = 0; !(line & step) && j < AWQ_WORDS; j++) {
                uint32_t differing = (lines[line][j] >> 4 * step ^ lines[line | step][j]) & masks[step];
                lines[line][j] ^= differing << 4 * step;
                lines[line | step][j] ^= differing;
            }
        }
    }
}

static void pack_by_columns(const smf_layer *layer, int64_t first, int64_t count, char *packed) {
    bool is_awq = layer->weights.arrangement == SMF_AWQ_WORDS;
    int64_t row_words = layer->layout.row_bytes / 4, step = word_step(layer);
    uint32_t words[LINE_WORDS][SMF_PACK_TASK_ROWS];
    for (int64_t start = 0; start < row_words; start += LINE_WORDS) {
        int64_t width = smf_min(LINE_WORDS, row_words - start);
        for (int64_t word = 0; word < width; word++)
            (is_awq ? gather_awq : gather_gptq)(layer, first, count, start + word, words[word]);
        for (int64_t row = 0; row < count; row++) {
            uint32_t *to = packed_row(layer, packed, first + row) + start * step;
            int64_t place = is_awq ? (row % 2 * 4 + row % 8 / 2) * AWQ_WORDS + row / 8 : row;
            for (int64_t word = 0; word < width; word++)
                to[word * step] = words[word][place];
        }
    }
}

smf_status smf_pack_values(const smf_layer *layer, int64_t first, char *packed, smf_error *error) {
    int64_t count = smf_min(SMF_PACK_TASK_ROWS, layer->rows - first);
    if (smf_layer_is_transposed(layer)) {
        pack_by_columns(layer, first, count, packed);
        return SMF_OK;
    }
    size_t bytes = (size_t)layer->layout.row_bytes;
    row_room room = {malloc(bytes), malloc(2 * bytes), malloc(2 * bytes)};
    smf_status status = room.words && room.spread && room.gathered
                            ? pack_by_rows(layer, first, count, packed, &room, error)
                            : SMF_FAIL_MEMORY(error);
    free(room.words);
    free(room.spread);
    free(room.gathered);
    return status;
}
