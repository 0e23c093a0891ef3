#include "formats/formats.h"

#include "formats/floats.h"
#include "target/architecture.h"

#include <smforge/memory.h>

#include <float.h>
#include <string.h>

static void f32_to_f32(float *to, const void *from, size_t count) {
    memmove(to, from, count * sizeof *to);
}

static void f32_from_f32(void *to, const float *from, size_t count) {
    memmove(to, from, count * sizeof *from);
}

static const smf_number_format formats[SMF_FORMAT_END] = {
    [SMF_DTYPE_F32] = {SMF_DTYPE_F32, "f32", "f32 fp32 float32 float single", 32, SMF_ENCODING_IEEE, FLT_MIN,
                       .to_f32 = f32_to_f32, .from_f32 = f32_from_f32},
    [SMF_DTYPE_F16] = {SMF_DTYPE_F16, "f16", "f16 fp16 float16 half", 16, SMF_ENCODING_IEEE, 0x1p-14,
                       .to_f32 = smf_f16_widen, .from_f32 = smf_f16_narrow},
    [SMF_DTYPE_BF16] = {SMF_DTYPE_BF16, "bf16", "bf16 bfloat16", 16, SMF_ENCODING_BFLOAT, FLT_MIN,
                        .mma_feature = SMF_FEATURE_BF16_MMA, .to_f32 = smf_bf16_widen,
                        .from_f32 = smf_bf16_narrow},
    [SMF_DTYPE_FP8_E4M3] = {SMF_DTYPE_FP8_E4M3, "fp8", "fp8 e4m3 fp8_e4m3 float8_e4m3fn", 8,
                            SMF_ENCODING_FINITE, 0x1p-6, .scales = SMF_SCALES_TOKEN_CHANNEL,
                            .mma_feature = SMF_FEATURE_FP8_MMA, .to_f32 = smf_e4m3_widen,
                            .from_f32 = smf_e4m3_narrow},
    [SMF_FORMAT_INT32] = {SMF_FORMAT_INT32, "int32", .bits = 32},
    [SMF_FORMAT_INT64] = {SMF_FORMAT_INT64, "int64", .bits = 64},
    [SMF_FORMAT_E2M1] = {SMF_FORMAT_E2M1, "fp4", NULL, 4, SMF_ENCODING_FINITE, 1, .to_f32 = smf_e2m1_widen,
                         .from_f32 = smf_e2m1_narrow},
    [SMF_FORMAT_PACKED] = {SMF_FORMAT_PACKED, "uint8", NULL, 8, .encoding = SMF_ENCODING_OPAQUE},
};

const smf_number_format *smf_number_format_of(int number) {
    return number > 0 && number < SMF_FORMAT_END && formats[number].name ? &formats[number] : NULL;
}

const char *smf_dtype_name(smf_dtype dtype) {
    return smf_is_dtype(dtype) ? formats[dtype].name : dtype == SMF_DTYPE_DEFAULT ? "default" : "unknown";
}

size_t smf_dtype_size(smf_dtype dtype) {
    return smf_is_dtype(dtype) ? (size_t)formats[dtype].bits / 8 : 0;
}

void smf_convert_from_f32(smf_dtype dtype, void *to, const float *from, size_t count) {
    if (count > 0 && smf_is_dtype(dtype))
        formats[dtype].from_f32(to, from, count);
}

void smf_convert_to_f32(smf_dtype dtype, float *to, const void *from, size_t count) {
    if (count > 0 && smf_is_dtype(dtype))
        formats[dtype].to_f32(to, from, count);
}
