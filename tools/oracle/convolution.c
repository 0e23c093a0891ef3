/* It judges y alone. A state shows in the tokens that continue from it. */
#include "oracle/states.h"

#include <math.h>

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    int64_t taps = call->call->desc.taps;
    oracle_sequence sequence = oracle_sequence_of(call, run.row);
    float buffers[2][ORACLE_RUN];
    for (int64_t i = 0; i < run.count; i++) {
        const float *bias = oracle_read(call, "bias", (oracle_run){run.first + i, 0, 0, 1}, buffers[0]);
        expected[i] = bias ? (oracle_value){*bias, fabsf(*bias)} : (oracle_value){0, 0};
    }
    /* Until the end, a bound holds the sum of the terms' magnitudes. */
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t row = run.row - (taps - 1) + tap, saved_row = taps - 1 - (sequence.first_row - row);
        if (row < sequence.first_row && sequence.read_slot < 0)
            continue;
        const float *x =
            row < sequence.first_row
                ? oracle_read(call, "state",
                              (oracle_run){sequence.read_slot, saved_row, run.first, run.count}, buffers[0])
                : oracle_read(call, "x", (oracle_run){row, 0, run.first, run.count}, buffers[0]);
        for (int64_t i = 0; i < run.count; i++) {
            double term = (double)x[i] *
                          *oracle_read(call, "weight", (oracle_run){run.first + i, 0, tap, 1}, buffers[1]);
            expected[i].value += term;
            expected[i].bound += fabs(term);
        }
    }
    for (int64_t i = 0; i < run.count; i++) {
        double sum = expected[i].value, sigmoid = 1 / (1 + exp(-sum));
        double slope = sigmoid * (1 + fabs(sum) * (1 - sigmoid));
        double roundings =
            slope * (double)taps * expected[i].bound + fabs(sum * sigmoid) * (10 + 2 * fabs(sum));
        /* A sigmoid below the least normal number may be 0. */
        expected[i] =
            (oracle_value){sum * sigmoid, roundings * ORACLE_F32_ROUNDING + (1 + fabs(sum)) * 0x1p-125};
    }
    return SMF_OK;
}

const oracle oracle_convolution = {expect, oracle_choose_slots, .choose_index = oracle_choose_state_index};
