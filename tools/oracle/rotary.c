#include "oracle/oracle.h"

#include <math.h>

enum {
    LEAST_TABLE_ROWS = 11
};

static oracle_value sum_of(double first, double second) {
    return (oracle_value){first + second, 3 * ORACLE_F32_ROUNDING * (fabs(first) + fabs(second))};
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)error;
    const smf_op_desc *op = &call->call->desc;
    int64_t pairs = op->rotary_dim / 2, distance = op->interleaved ? 1 : pairs;
    float buffers[3][ORACLE_RUN];
    const char *input = output == harness_tensor_of(call->call, "q_out") ? "q" : "k";
    const float *head =
        oracle_read(call, input, (oracle_run){run.row, run.part, 0, op->head_dim}, buffers[0]);
    oracle_run angles = {oracle_index(call, "positions", run.row, 0), 0, 0, pairs};
    const float *cosines = oracle_read(call, "cos", angles, buffers[1]);
    const float *sines = oracle_read(call, "sin", angles, buffers[2]);
    for (int64_t column = run.first; column < run.first + run.count; column++) {
        if (column >= op->rotary_dim) {
            *expected++ = (oracle_value){head[column], 0};
            continue;
        }
        bool is_second = op->interleaved ? column % 2 : column >= pairs;
        int64_t pair = op->interleaved ? column / 2 : column % pairs;
        double partner = is_second ? head[column - distance] : -head[column + distance];
        *expected++ = sum_of((double)head[column] * cosines[pair], partner * sines[pair]);
    }
    return SMF_OK;
}

static void choose_sizes(harness_call *call, int64_t tokens) {
    *harness_size(call, "table_rows") = tokens > LEAST_TABLE_ROWS ? tokens : LEAST_TABLE_ROWS;
}

/* The first token takes the table's first row, and the others count down from its last. */
static int64_t choose_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token) {
    (void)tensor, (void)row, (void)column;
    return token == 0 ? 0 : *harness_size(call, "table_rows") - token;
}

const oracle oracle_rotary = {expect, choose_sizes, .choose_index = choose_index};
