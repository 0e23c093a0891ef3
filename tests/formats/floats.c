#include "formats/floats.h"
#include "support/support.h"

#include <smforge/memory.h>

#include <math.h>

Test(dtype, known_values) {
    cr_assert_eq(smf_f16_from_f32(1.0F), 0x3C00);
    cr_assert_eq(smf_f16_from_f32(-65504.0F), 0xFBFF);
    cr_assert_eq(smf_f16_from_f32(0x1p-24F), 0x0001);
    cr_assert_eq(smf_bf16_from_f32(-2.0F), 0xC000);
    cr_assert_eq(smf_e4m3_from_f32(1.0F), 0x38);
    cr_assert_eq(smf_e4m3_to_f32(0x7E), 448.0F);
    cr_assert_eq(smf_e4m3_to_f32(0x81), -0x1p-9F);
}

Test(dtype, overflow_and_nan) {
    cr_assert_eq(smf_f16_from_f32(65519.0F), 0x7BFF);
    cr_assert_eq(smf_f16_from_f32(65520.0F), 0x7C00);
    cr_assert_eq(smf_f16_from_f32(-INFINITY), 0xFC00);
    cr_assert_eq(smf_e4m3_from_f32(1e9F), 0x7E);
    cr_assert(isnan(smf_f16_to_f32(smf_f16_from_f32(NAN))));
    cr_assert(isnan(smf_bf16_to_f32(smf_bf16_from_f32(smf_f32_from_bits(0x7F800001)))));
    cr_assert(isnan(smf_e4m3_to_f32(smf_e4m3_from_f32(NAN))));
}

static unsigned narrow(smf_dtype dtype, float value) {
    uint16_t bits = 0;
    smf_convert_from_f32(dtype, &bits, &value, 1);
    return bits;
}

static float widen(smf_dtype dtype, unsigned bits) {
    float value = 0;
    smf_convert_to_f32(dtype, &value, &(uint16_t){(uint16_t)bits}, 1);
    return value;
}

static void assert_rounds_to_nearest_even(smf_dtype dtype, unsigned largest) {
    unsigned wrong = 0;
    for (unsigned bits = 0; bits < largest; bits++) {
        float low = widen(dtype, bits), high = widen(dtype, bits + 1), tie = low + (high - low) / 2;
        wrong += !(low < high) || narrow(dtype, low) != bits || narrow(dtype, tie) != bits + (bits & 1) ||
                 narrow(dtype, nextafterf(tie, 0)) != bits ||
                 narrow(dtype, nextafterf(tie, INFINITY)) != bits + 1;
    }
    cr_assert_eq(wrong, 0, "%u %s values", wrong, smf_dtype_name(dtype));
}

Test(dtype, every_value_and_every_tie) {
    assert_rounds_to_nearest_even(SMF_DTYPE_F16, 0x7BFF);
    assert_rounds_to_nearest_even(SMF_DTYPE_BF16, 0x7F7F);
    assert_rounds_to_nearest_even(SMF_DTYPE_FP8_E4M3, 0x7E);
}
