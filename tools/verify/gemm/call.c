/* A GEMM case's inputs, and the sample of its results that is judged. */
#include "verify/gemm/gemm.h"

#include "internal/support.h"
#include "verify/operands.h"

#include <smforge/memory.h>
#include <smforge/pack.h>

#include <math.h>

enum {
    MAX_JUDGED_VALUES = 1 << 20, /* in a real shape; past that, rows are sampled */
    EDGE_ROWS = 4,
    SAMPLED_COLUMNS = 256, /* of a real shape, besides its edges */
    EDGE_COLUMNS = 16,
};

/* Returns a random scale from 1/4 to 4, which is a power of two where the result must be exact. */
static float scale_at(const verify_trial *trial, uint64_t stream, int64_t index) {
    uint64_t random = harness_hash(harness_hash(trial->run->pools.seed, stream), (uint64_t)index);
    float fraction = trial->item->values == VERIFY_INTEGERS ? 0 : (float)(random >> 41) * 0x1p-23F;
    return ldexpf(1 + fraction, (int)(random % 4) - 2);
}

verify_window verify_gemm_read(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                               verify_buffer *buffer) {
    uint64_t stream = (uint64_t)(tensor - trial->call.tensors);
    int64_t index = tensor->is_per_token ? verify_gemm_token(trial, run.row) : run.row;
    bool is_scale = tensor->operand->format == SMF_DTYPE_F32;
    if (is_scale) {
        for (int64_t i = 0; i < run.count; i++)
            buffer->values[i] = scale_at(trial, stream, index * tensor->width + run.first + i);
        return verify_buffer_round(buffer, tensor->format, run.count);
    }
    verify_window row = verify_pool_row(trial->pools[stream], stream, index * tensor->parts + run.part);
    return (verify_window){row.values + run.first, row.bytes + smf_bytes_of(tensor->format, run.first)};
}

static smf_status upload_packed(verify_trial *trial, smf_error *error) {
    verify_rig *rig = trial->rig;
    SMF_TRY(smf_memory_alloc(rig->all_sms, smf_op_packed_bytes(trial->op), &rig->weights, error));
    return harness_weights_upload(&trial->oracle->weights, rig->all_sms, trial->op, rig->weights,
                                  &rig->layout, error);
}

/* Keeps the weights on the device, since the next case often has the same ones and they may be gigabytes. */
smf_status verify_gemm_place_weights(verify_trial *trial, smf_error *error) {
    verify_rig *rig = trial->rig;
    const harness_tensor *w =
        harness_tensor_of(&trial->call, trial->call.desc.weight_format ? "packed" : "w");
    const verify_case *held = rig->weights_of, *item = trial->item;
    if (!held || held->shape != item->shape || held->values != item->values || held->layout != item->layout) {
        smf_memory_free(rig->all_sms, rig->weights);
        rig->weights = NULL;
        rig->weights_of = NULL;
        SMF_TRY(harness_is_packed(w) ? upload_packed(trial, error)
                                     : verify_upload_input(trial, w, &rig->weights, error));
        rig->weights_of = item;
    }
    harness_place(&trial->call.args, w, rig->weights);
    harness_set_layout(&trial->call, rig->layout);
    return SMF_OK;
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_case *item = trial->item;
    harness_call *call = &trial->call;
    harness_call_start(call, desc, (smf_call_shape){.rows = item->gemm.m});
    SMF_TRY(harness_call_lay_out(call, item->gemm.bias ? HARNESS_EVERY_OPTION : 0, error));
    trial->output_offset = item->layout == VERIFY_AWKWARD;
    int64_t y_stride =
        item->layout == VERIFY_DENSE ? desc->n : smf_round_up(desc->n + 1, 8) + trial->output_offset;
    verify_spread(trial, "x", verify_trial_gap(trial, desc->input_dtype), 0, 0);
    verify_spread(trial, "w", 2 * verify_trial_gap(trial, desc->weight_dtype), 0, 0);
    verify_spread(trial, "y", y_stride - desc->n, 0, 0);
    trial->oracle->weights =
        (harness_weights){desc, trial->run->pools.seed, .is_exact = item->values == VERIFY_INTEGERS};
    trial->live_rows = item->gemm.m;
    trial->result_width = desc->n;
    return SMF_OK;
}

static bool is_sampled(const verify_trial *trial, int64_t column) {
    int64_t n = trial->shape->desc.n;
    return !trial->shape->is_real || column < EDGE_COLUMNS || column >= n - EDGE_COLUMNS ||
           harness_hash(trial->run->pools.seed, (uint64_t)column) % (uint64_t)n < SAMPLED_COLUMNS;
}

smf_status verify_gemm_reference(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                                 smf_error *error) {
    for (int64_t i = 0; i < piece.count; i++) {
        if (!is_sampled(trial, (piece.first + i) % trial->shape->desc.n))
            continue;
        SMF_TRY(verify_expect_all(trial, (verify_piece){piece.row, piece.first + i, 1}, &expected[i], error));
        if (trial->item->values == VERIFY_INTEGERS && !smf_quantises_input(&trial->shape->desc))
            expected[i].bound = 0;
    }
    return SMF_OK;
}

bool verify_gemm_judges(const verify_trial *trial, int64_t row) {
    const verify_case *item = trial->item;
    if (!trial->shape->is_real || item->sample_blocks || row < EDGE_ROWS || row >= item->gemm.m - EDGE_ROWS)
        return true;
    uint64_t one_in = (uint64_t)smf_ceil_div(item->gemm.m * trial->result_width, MAX_JUDGED_VALUES);
    return harness_hash(trial->run->pools.seed, (uint64_t)row) % one_in == 0;
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    const verify_case *item = trial->item;
    *key = (uint64_t)verify_gemm_token(trial, row) << 2 | (uint64_t)item->values << 1 | item->gemm.bias;
    return verify_gemm_judges(trial, row);
}

static void describe_shape(const smf_op_desc *desc, smf_text *text) {
    smf_text_append(text, "n=%lld k=%lld", (long long)desc->n, (long long)desc->k);
}

static void describe_case(const verify_case *item, smf_text *text) {
    smf_text_append(text, " m=%lld%s", (long long)item->gemm.m, item->gemm.bias ? ", bias" : "");
}

static void name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    smf_text_append(text, "y[%lld, %lld] (token %lld)", (long long)row, (long long)column,
                    (long long)verify_gemm_token(trial, row));
}

const verify_kind verify_gemm_kind = {
    .list_cases = verify_gemm_list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .place_lasting = verify_gemm_place_weights,
    .read = verify_gemm_read,
    .identify = identify,
    .reference = verify_gemm_reference,
    .name_element = name_element,
};
