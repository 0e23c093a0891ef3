#include "rows/bound.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define F32 SMF_DTYPE_F32

TestSuite(log_softmax, .fini = release_op);

static float *log_probabilities(const smf_op *op, const void *x, int64_t tokens, size_t width) {
    smf_log_softmax_args args = {sizeof args, tokens, .x = x,
                                 .y = device_memory((size_t)tokens * width * sizeof(float))};
    ASSERT_OK(smf_log_softmax(op, &args, &error));
    return args.y;
}

Test(log_softmax, known_values_masks_and_extremes) {
    const float half = -(float)M_LN2, no = -INFINITY;
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "log_softmax: {width: 4}");
        assert_values(F32,
                      log_probabilities(op, on_device(F32, FLOATS(5, 5, 5, 5, no, 1e4F, no, 1e4F)), 2, 4),
                      1e-6, FLOATS(2 * half, 2 * half, 2 * half, 2 * half, no, half, no, half));
        assert_values(
            F32,
            log_probabilities(op, on_device(F32, FLOATS(no, no, -FLT_MAX, no, 0, -200, no, -1e30F)), 2, 4), 0,
            FLOATS(no, no, 0, no, 0, -200, no, -1e30F));
        /* These rows have no distribution, and must not disturb the last one. */
        assert_values(
            F32,
            log_probabilities(
                op, on_device(F32, FLOATS(no, no, no, no, 1, NAN, 1, 1, 1, INFINITY, 1, no, 7, no, no, no)),
                4, 4),
            0, FLOATS(NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, 0, no, no, no));
    }
}

Test(log_softmax, replaces_only_an_f32_input) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "log_softmax: {width: 4}");
        smf_log_softmax_args args = {sizeof args, .tokens = 1};
        args.x = args.y = on_device(F32, FLOATS(3, -INFINITY, -INFINITY, -97));
        ASSERT_OK(smf_log_softmax(op, &args, &error));
        assert_values(F32, args.y, 0, FLOATS(0, -INFINITY, -INFINITY, -100));
        op = bind_op(device, "dtype: f16, log_softmax: {width: 4}");
        args.x = args.y = device_memory(16);
        ASSERT_FAILS(smf_log_softmax(op, &args, &error), SMF_ERROR_ARGUMENT,
                     "a result in f32 cannot replace x");
    }
}

/* Logits that rise all along a row make every thread rescale its sum at every step. */
static void check_vocabulary(const char *device, size_t width) {
    const smf_op *op = bind_op(device, test_text("log_softmax: {width: %zu}", width));
    float *x = malloc(2 * width * sizeof *x);
    double sum = 0;
    for (size_t i = 0; i < width; i++) {
        x[i] = 8 * sinf((float)i);
        x[width + i] = (float)i * 0x1p-17F;
        sum += exp((double)x[width + i]);
    }
    const float *logits = on_device(F32, x, 2 * width);
    const float *batched = log_probabilities(op, logits, 2, width) + width,
                *alone = log_probabilities(op, logits + width, 1, width);
    for (size_t i = width - 1; i < width; i -= 9973) {
        cr_assert_float_eq(value_on_device(F32, alone, i), x[width + i] - log(sum), 5e-6, "%s, column %zu",
                           device, i);
        cr_assert_eq(value_on_device(F32, alone, i), value_on_device(F32, batched, i));
    }
    free(x);
}

Test(log_softmax, large_vocabularies_are_accurate_alone_and_in_a_batch) {
    ON_EACH_BACKEND {
        check_vocabulary(device, 262208);
        check_vocabulary(device, 262145);
    }
}
