/* The values are the quotients before they are rounded to fp8. */
#include "oracle/oracle.h"

#include <float.h>
#include <math.h>

static double scale_of(const oracle_call *call, int64_t row) {
    float buffer[ORACLE_RUN], largest = 0;
    ORACLE_EACH_RUN(run, row, 0, call->call->desc.width) {
        const float *x = oracle_read(call, "x", run, buffer);
        for (int64_t i = 0; i < run.count; i++)
            largest = fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
    }
    return fmax(FLT_MIN, largest / 448.0);
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)error;
    if (!oracle_has_summary(call, run))
        call->summary.values[0] = scale_of(call, run.row);
    double scale = call->summary.values[0];
    if (output == harness_tensor_of(call->call, "scale")) {
        *expected = (oracle_value){scale, ORACLE_F32_ROUNDING * scale};
        return SMF_OK;
    }
    float buffer[ORACLE_RUN];
    const float *x = oracle_read(call, "x", run, buffer);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = (oracle_value){x[i] / scale, 4 * ORACLE_F32_ROUNDING * fabsf(x[i]) / scale};
    return SMF_OK;
}

const oracle oracle_quantize = {.expect = expect};
