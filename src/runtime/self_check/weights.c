/* Quantised weights for a trial: a made-up checkpoint in compressed-tensors' convention, whose scales are
 * powers of two. It goes through smf_pack, so the trial knows no packed layout. */
#include "runtime/self_check/trial.h"

#include "base/arithmetic.h"
#include "formats/weights.h"

#include <smforge/pack.h>

enum {
    MOST_TENSORS = 6,
    BLOCK_ROWS = 128, /* that share a scale in fp8_block */
};

typedef enum stream {
    CODES,
    SCALES,
    ZEROS,
    STREAM_COUNT
} stream;

typedef struct checkpoint {
    const smf_op_desc *op;
    const smf_weight_traits *traits;
    int64_t expert, groups;
    smf_arena *arena;
    smf_checkpoint_tensor tensors[MOST_TENSORS];
    int64_t shapes[MOST_TENSORS][2];
    size_t count;
} checkpoint;

static uint64_t draw(const checkpoint *made, stream which, int64_t index) {
    return smf_trial_draw((uint64_t)made->expert * STREAM_COUNT + which, (uint64_t)index);
}

/* Returns the tensor's memory, in whole words of 64 bits, or NULL. */
static void *add_tensor(checkpoint *made, const char *name, const char *type, int64_t value_bytes,
                        int64_t rows, int64_t columns) {
    void *data = smf_arena_alloc(made->arena, (size_t)smf_ceil_div(rows * columns * value_bytes, 8), 8);
    int64_t *shape = made->shapes[made->count];
    shape[0] = rows, shape[1] = columns;
    made->tensors[made->count++] = (smf_checkpoint_tensor){name, type, shape, 2, data};
    return data;
}

static void add_scalar(checkpoint *made, const char *name, float value) {
    float *scalar = add_tensor(made, name, "F32", sizeof value, 1, 1);
    if (scalar)
        *scalar = value;
}

/* Any bits are valid integers or fp4. Those of fp8 are kept from 0.5 to 1.875, with either sign. */
static void add_codes(checkpoint *made) {
    const uint64_t each_byte = 0x0101010101010101;
    bool is_fp8 = made->traits->codes == SMF_CODES_E4M3;
    int64_t word_bytes = smf_codes_are_integers(made->traits->codes) ? 4 : 1;
    int64_t words = smf_ceil_div(made->op->k * made->traits->bits, 8 * word_bytes);
    uint64_t *codes =
        add_tensor(made, "weight_packed", word_bytes == 4 ? "I32" : "U8", word_bytes, made->op->n, words);
    for (int64_t i = 0; codes && 8 * i < made->op->n * words * word_bytes; i++)
        codes[i] =
            is_fp8 ? (draw(made, CODES, i) & 0x8F * each_byte) | 0x30 * each_byte : draw(made, CODES, i);
}

static void add_scales(checkpoint *made) {
    int64_t rows =
        smf_ceil_div(made->op->n, made->op->weight_format == SMF_WEIGHTS_FP8_BLOCK ? BLOCK_ROWS : 1);
    float least = made->traits->codes == SMF_CODES_INT8 ? 0x1p-7F : 0x1p-3F; /* results stay within f16 */
    float *scales = add_tensor(made, "weight_scale", "F32", sizeof *scales, rows, made->groups);
    for (int64_t i = 0; scales && i < rows * made->groups; i++)
        scales[i] = least * (float)(1 << draw(made, SCALES, i) % 3);
}

static void add_zero_points(checkpoint *made) {
    int64_t levels = 1 << made->traits->bits;
    int8_t *zeros = add_tensor(made, "weight_zero_point", "I8", 1, made->op->n, made->groups);
    for (int64_t i = 0; zeros && i < made->op->n * made->groups; i++)
        zeros[i] = (int8_t)((int64_t)(draw(made, ZEROS, i) % (uint64_t)levels) - levels / 2);
}

static void add_order(checkpoint *made) {
    int32_t *groups = add_tensor(made, "weight_g_idx", "I32", sizeof *groups, 1, made->op->k);
    for (int64_t i = 0; groups && i < made->op->k; i++)
        groups[i] =
            (int32_t)(smf_trial_scatter(i, made->expert, made->op->k) / smf_max(made->op->group_size, 1));
}

static smf_status pack_matrix(const smf_op *const ops[2], char *const packed[2], int64_t expert,
                              smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    const smf_op_desc *op = &ops[0]->plan->desc;
    checkpoint made = {op, smf_weight_traits_of(op->weight_format), expert,
                       op->group_size ? smf_ceil_div(op->k, op->group_size) : 1, .arena = &arena};
    add_codes(&made);
    add_scales(&made);
    if (op->zero_points)
        add_zero_points(&made);
    if (op->act_order)
        add_order(&made);
    if (op->weight_format == SMF_WEIGHTS_NVFP4)
        add_scalar(&made, "weight_scale_2", expert % 2 ? 2 : 0.5F);
    add_scalar(&made, "input_scale", expert % 2 ? 0.125F : 0.25F); /* each leaves x whole and unclamped */
    SMF_TRY(smf_arena_status(&arena, error));

    smf_checkpoint_layer layer = {made.tensors, made.count};
    for (int side = 0; side < 2; side++) {
        size_t bytes = smf_op_packed_matrix_bytes(ops[side]);
        smf_pack_args args = {sizeof args, &layer, 1, .packed = packed[side] + (size_t)expert * bytes,
                              .packed_bytes = bytes};
        uint64_t layout = 0;
        SMF_TRY(smf_pack(ops[side], &args, &layout, error));
    }
    return SMF_OK;
}

smf_status smf_trial_pack(const smf_op *const ops[2], char *const packed[2], smf_error *error) {
    for (int64_t expert = 0; expert < smf_max(ops[0]->plan->desc.experts, 1); expert++)
        SMF_TRY(pack_matrix(ops, packed, expert, error));
    return SMF_OK;
}
