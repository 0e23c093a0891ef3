#include "formats/formats.h"
#include "support/support.h"

#include <math.h>

Test(formats, the_public_types_are_the_rows_that_profiles_can_name) {
    int public = 0, rows = 0;
#define COMPARE(dtype, value, text, bytes)                                                                   \
    cr_assert_str_eq(smf_dtype_name(dtype), text);                                                           \
    cr_assert_eq(smf_dtype_size(dtype), bytes);                                                              \
    public++;
    SMF_DTYPES(COMPARE)
#undef COMPARE
    for (int number = -1; number <= SMF_FORMAT_END; number++) {
        const smf_number_format *format = smf_number_format_of(number);
        cr_assert(!format || format->number == number);
        rows += smf_is_dtype(number);
    }
    cr_assert_eq(rows, public);
}

Test(formats, fp4_holds_two_values_in_a_byte_with_the_first_in_its_low_half) {
    static const uint8_t codes[] = {0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE};
    static const float magnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    const smf_number_format *fp4 = smf_number_format_of(SMF_FORMAT_E2M1);
    float values[16];
    uint8_t again[sizeof codes];
    fp4->to_f32(values, codes, 16);
    for (int i = 0; i < 16; i++)
        cr_assert(fabsf(values[i]) == magnitudes[i % 8] && (signbit(values[i]) != 0) == (i >= 8), "code %d",
                  i);
    fp4->from_f32(again, values, 16);
    cr_assert_arr_eq(again, codes, sizeof codes);
    cr_assert_eq(smf_bytes_of(fp4, 15), 8);
}

Test(formats, fp4_rounds_to_nearest_even_and_saturates) {
    static const float given[] = {0.25F, 0.26F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5, 5.01F, -1e9F, INFINITY};
    static const float expected[] = {0, 0.5F, 1, 1, 2, 2, 4, 4, 6, -6, 6};
    const smf_number_format *fp4 = smf_number_format_of(SMF_FORMAT_E2M1);
    uint8_t bytes[6];
    float rounded[11];
    fp4->from_f32(bytes, given, 11);
    fp4->to_f32(rounded, bytes, 11);
    cr_assert_arr_eq(rounded, expected, sizeof expected);
}
