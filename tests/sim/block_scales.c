// Block scales: their rounding against a plain statement of the model, and mma.sync's selectors.
#include "sim/harness.h"

#include "support/bits.h"
#include "tensor/product.h"

#include <math.h>

typedef struct form {
    const char *text; // of mma.sync, from the shape on
    const sim_format *a, *b;
    unsigned scales;
    bool ue4m3;
} form;

static const form forms[] = {
    {"m16n8k32.kind::f8f6f4.f32.e2m1.e3m2.f32", &sim_e2m1, &sim_e3m2, 0, false},
    {"m16n8k32.kind::mxf8f6f4.block_scale.f32.e2m3.e2m1.f32.ue8m0", &sim_e2m3, &sim_e2m1, 1, false},
    {"m16n8k32.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e5m2.e4m3.f32.ue8m0", &sim_e5m2, &sim_e4m3, 1,
     false},
    {"m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", &sim_e2m1, &sim_e2m1, 2, false},
    {"m16n8k64.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", &sim_e2m1, &sim_e2m1, 4,
     true},
};

// A row of A or a column of B.
typedef struct vector {
    uint8_t bytes[32];
    uint32_t scales;
} vector;

static double value_of(const form *f, const sim_format *format, const vector *v, unsigned k) {
    return sim_format_decode(format, f->scales > 1 ? v->bytes[k / 2] >> k % 2 * 4
                                                   : v->bytes[k] >> (format == &sim_e2m1 ? 2 : 0));
}

static double scale_of(const form *f, const vector *v, unsigned index) {
    uint8_t byte = (uint8_t)(v->scales >> 8 * index);
    return !f->scales    ? 1
           : f->ue4m3    ? sim_format_decode(&sim_e4m3, byte & 0x7F)
           : byte == 255 ? NAN
                         : ldexp(1, byte - 127);
}

static int exponent_of(double value, int lowest) {
    return value == 0 || !isfinite(value) ? -1000 : ilogb(value) < lowest ? lowest : ilogb(value);
}

static uint32_t expected_sum(const form *f, const vector *a, const vector *b, uint32_t accumulator) {
    bool is_packed = f->scales > 1;
    double terms[33] = {[32] = sim_float(accumulator)};
    int largest = (int)fmax(exponent_of(terms[32], -126), -133);
    for (unsigned k = 0; k < (is_packed ? 64U : 32U); k++) {
        double x = value_of(f, f->a, a, k), y = value_of(f, f->b, b, k);
        double s = scale_of(f, a, k * f->scales / 64), t = scale_of(f, b, k * f->scales / 64);
        int exponent = exponent_of(s, f->ue4m3 ? -6 : -127) + exponent_of(t, f->ue4m3 ? -6 : -127);
        exponent += is_packed ? 0
                              : exponent_of(x, sim_format_min_exponent(f->a)) +
                                    exponent_of(y, sim_format_min_exponent(f->b));
        largest = exponent > largest ? exponent : largest;
        terms[is_packed ? k / 16 : k] += x * y * s * t;
    }
    double unit = ldexp(1, largest - (is_packed ? 35 : 25));
    double sum = 0;
    for (unsigned i = 0; i < 33; i++) {
        sum += trunc(terms[i] / unit) * unit;
    }
    uint32_t bits =
        sim_format_encode(&sim_f32, sum, fabs(sum) < 0x1p128 ? SIM_TO_ZERO : SIM_TO_NEAREST, false);
    return bits << 1 ? bits : 0;
}

// Thread t has words[16t] on: four of A, two of B, the scales of A and of B, and four accumulators. The
// number decides how far the scales and accumulators range, and how many values are zero.
static void randomise(uint32_t *words, uint64_t number) {
    static const uint32_t kept[] = {0x07070707, 0x1F1F1F1F, UINT32_MAX, 0x0F0F0F0F};
    static const uint32_t least[] = {0x7C7C7C7C, 0x70707070, 0, 0x34343434};
    for (unsigned i = 0; i < 16 * 32; i++) {
        uint32_t random = (uint32_t)sim_mix(number, i);
        if (i % 16 < 6) {
            words[i] = number % 5 == 0 && random % 4 ? 0 : number % 7 ? random & 0xBBBBBBBB : random;
        } else if (i % 16 < 8) {
            words[i] = (random & kept[number % 4]) + least[number % 4];
        } else {
            words[i] = number % 3 == 0 ? 0 : number % 3 == 1 ? random : (random & 0x87FFFFFF) | 0x40000000;
        }
    }
}

static vector gather(const uint32_t *quad, unsigned first, unsigned second, uint32_t scales) {
    vector v = {.scales = scales};
    for (size_t thread = 0; thread < 4; thread++) {
        memcpy(v.bytes + 4 * thread, &quad[16 * thread + first], 4);
        memcpy(v.bytes + 16 + 4 * thread, &quad[16 * thread + second], 4);
    }
    return v;
}

static void assert_trial(const form *f, unsigned number) {
    static uint32_t input[DATA_WORDS];
    randomise(input, number);
    uint64_t random = sim_mix(99, number);
    unsigned step = f->scales ? f->scales : 4;
    unsigned a_byte = random % 4 / step * step, a_thread = random / 4 % 2;
    unsigned b_byte = random / 8 % 4 / step * step, b_thread = random / 32 % 4;
    const char *body = test_text(
        "%s mma.sync.aligned.row.col.%s %s%s; st.global.v4.f32 [%%rd1+32], {%%f0, %%f1, %%f2, %%f3};",
        "mad.wide.u32 %rd1, %t, 64, %data; ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%rd1];"
        "ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%rd1+16]; ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%rd1+32];",
        f->text, "{%f0, %f1, %f2, %f3}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%f0, %f1, %f2, %f3}",
        f->scales ? test_text(", %%r6, {%u, %u}, %%r7, {%u, %u}", a_byte, a_thread, b_byte, b_thread) : "");
    const uint32_t *data = run_for_data((trial){body, .target = "sm_120a", .input = input});
    for (size_t i = 0; i < 128; i++) {
        size_t lane = i / 4, half = i / 2 % 2, column = lane % 4 * 2 + i % 2, at = 16 * lane + 8 + i % 4;
        const uint32_t *rows = &input[lane / 4 * 64], *columns = &input[column * 64];
        vector a = gather(rows, (unsigned)half, (unsigned)half + 2,
                          rows[16 * (2 * a_thread + half) + 6] >> 8 * a_byte);
        vector b = gather(columns, 4, 5, columns[16 * b_thread + 7] >> 8 * b_byte);
        uint32_t wanted = expected_sum(f, &a, &b, input[at]);
        if (data[at] != wanted) {
            cr_assert_fail("%s, trial %u, value %zu: 0x%08x, not 0x%08x", f->text, number, i, data[at],
                           wanted);
        }
    }
}

Test(block_scales, every_kind_and_selector_rounds_as_the_model_says) {
    for (size_t i = 0; i < SIM_COUNT_OF(forms); i++) {
        for (unsigned number = 0; number < 84; number++) {
            assert_trial(&forms[i], number);
        }
    }
}

Test(block_scales, a_selector_out_of_range_is_caught) {
    assert_caught((trial){"mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 "
                          "{%f0, %f1, %f2, %f3}, "
                          "{%t, %t, %t, %t}, {%t, %t}, {%f0, %f1, %f2, %f3}, %t, {<<2, 0}, %t, {2, 3}; "
                          "//>>1, 0}, %t, {0, 0}; // here",
                          .target = "sm_120f"},
                  CUDA_ERROR_ILLEGAL_INSTRUCTION, "the selector {1, 0} of A's scales");
}
