/* A rotary embedding's calls, and its reference in double precision. */
#include "verify/rows/rows.h"

#include <math.h>

/* Outputs have the same numbers. */
enum input {
    Q,
    K
};

enum {
    TABLE_ROWS = 11
};

/* The first and the last row of the table are among these. */
static int32_t position_of(const verify_trial *trial, int64_t row) {
    return (int32_t)(verify_rows_token(trial, row) * (TABLE_ROWS - 1) % TABLE_ROWS);
}

static double angle_of(const verify_trial *trial, int64_t position, int64_t pair) {
    return (double)(verify_hash(verify_hash(trial->run->pools.seed, (uint64_t)position), (uint64_t)pair) >>
                    40);
}

typedef struct table {
    const verify_trial *trial;
    double (*function)(double angle);
} table;

static void fill_table(const void *source, int64_t position, unsigned char *bytes) {
    const table *of = source;
    for (size_t pair = 0; pair < (size_t)of->trial->shape->desc.rotary_dim / 2; pair++)
        memcpy(bytes + pair * sizeof(float),
               &(float){(float)of->function(angle_of(of->trial, position, (int64_t)pair))}, sizeof(float));
}

static void fill_position(const void *source, int64_t row, unsigned char *bytes) {
    memcpy(bytes, &(int32_t){verify_rows_is_padding(source, row) ? -1 : position_of(source, row)},
           sizeof(int32_t));
}

static smf_status upload_tables(verify_trial *trial, smf_rotary_args *args, smf_error *error) {
    verify_extent extent = verify_rows_extent(trial, 0, TABLE_ROWS, 1, trial->shape->desc.rotary_dim / 2);
    const void *cosines = NULL, *sines = NULL, *positions = NULL;
    verify_rows rows = {TABLE_ROWS, (size_t)extent.row_stride * sizeof(float),
                        (size_t)extent.width * sizeof(float), fill_table, &(table){trial, cos}};
    SMF_TRY(verify_trial_upload_rows(trial, &rows, &cosines, error));
    rows.source = &(table){trial, sin};
    SMF_TRY(verify_trial_upload_rows(trial, &rows, &sines, error));
    rows = (verify_rows){args->tokens, sizeof(int32_t), sizeof(int32_t), fill_position, trial};
    SMF_TRY(verify_trial_upload_rows(trial, &rows, &positions, error));
    args->cos = cosines;
    args->sin = sines;
    args->positions = positions;
    args->table_rows = TABLE_ROWS;
    args->table_stride = extent.row_stride;
    return SMF_OK;
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t tokens = trial->item->rows.tokens;
    verify_extent q = verify_rows_extent(trial, Q, tokens, desc->heads, desc->head_dim);
    verify_extent k = verify_rows_extent(trial, K, tokens, desc->kv_heads, desc->head_dim);
    const verify_extent *q_out = verify_rows_add_output(trial, tokens, q.parts, q.width, SMF_DTYPE_DEFAULT);
    const verify_extent *k_out = verify_rows_add_output(trial, tokens, k.parts, k.width, SMF_DTYPE_DEFAULT);
    const void *queries = NULL, *keys = NULL;
    SMF_TRY(verify_rows_upload_input(trial, Q, &q, &queries, error));
    SMF_TRY(verify_rows_upload_input(trial, K, &k, &keys, error));
    trial->rows.rotary = (smf_rotary_args){
        .struct_size = sizeof(smf_rotary_args),
        .tokens = tokens,
        .q = (void *)queries,
        .k = (void *)keys,
        .q_token_stride = q.row_stride,
        .q_head_stride = q.part_stride,
        .k_token_stride = k.row_stride,
        .k_head_stride = k.part_stride,
        .q_out_token_stride = q_out->row_stride,
        .q_out_head_stride = q_out->part_stride,
        .k_out_token_stride = k_out->row_stride,
        .k_out_head_stride = k_out->part_stride,
    };
    return upload_tables(trial, &trial->rows.rotary, error);
}

static smf_status launch(const verify_trial *trial, const verify_launch *how, smf_error *error) {
    smf_rotary_args args = trial->rows.rotary;
    args.out_dtype = how->out_dtype;
    if (verify_rows_runs_in_place(trial, how)) {
        SMF_TRY(verify_rows_preload(trial, how, Q, Q, error));
        SMF_TRY(verify_rows_preload(trial, how, K, K, error));
        args.q = how->outputs[Q];
        args.q_token_stride = args.q_out_token_stride;
        args.q_head_stride = args.q_out_head_stride;
        args.k = how->outputs[K];
        args.k_token_stride = args.k_out_token_stride;
        args.k_head_stride = args.k_out_head_stride;
    } else {
        args.q_out = how->outputs[Q];
        args.k_out = how->outputs[K];
    }
    return harness_launch(trial->op, how->route, &args, error);
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    return !verify_rows_is_padding(trial, row) && verify_rows_identify(trial, row, key);
}

static verify_expected sum_of(double first, double second) {
    return (verify_expected){first + second, 3 * VERIFY_F32_ROUNDING * (fabs(first) + fabs(second))};
}

static float input_at(const verify_trial *trial, enum input tensor, int64_t row, int64_t index) {
    float value = 0;
    verify_rows_read(trial, tensor, (verify_piece){row, index, 1}, &value);
    return value;
}

static verify_expected turned(const verify_trial *trial, enum input tensor, int64_t row, int64_t index) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t column = index % desc->head_dim, pairs = desc->rotary_dim / 2;
    float own = input_at(trial, tensor, row, index);
    if (column >= desc->rotary_dim)
        return (verify_expected){own, 0};
    bool is_second = desc->interleaved ? column % 2 : column >= pairs;
    int64_t distance = desc->interleaved ? 1 : pairs;
    float other = input_at(trial, tensor, row, is_second ? index - distance : index + distance);
    double angle = angle_of(trial, position_of(trial, row), desc->interleaved ? column / 2 : column % pairs);
    double cosine = (float)cos(angle), sine = (float)sin(angle);
    return sum_of(own * cosine, (is_second ? other : -other) * sine);
}

static smf_status reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error) {
    (void)error;
    int64_t queries = trial->extents[Q].parts * trial->extents[Q].width;
    for (int64_t i = piece.first; i < piece.first + piece.count; i++)
        *expected++ = i < queries ? turned(trial, Q, piece.row, i) : turned(trial, K, piece.row, i - queries);
    return SMF_OK;
}

const verify_kind verify_rotary_kind = VERIFY_ROWS_KIND(prepare, launch, identify, reference);
