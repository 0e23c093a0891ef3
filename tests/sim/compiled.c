// Ordinary CUDA C, through NVRTC, against the same function compiled for the host.
#include "sim/harness.h"

#include "support/bits.h"

#include <math.h>
#include <smforge/builder.h>

#define ALSO_AS_TEXT(...)                                                                                    \
    static const char function_text[] = #__VA_ARGS__;                                                        \
    __VA_ARGS__

// clang-format off
ALSO_AS_TEXT(
static unsigned mix(unsigned x, const unsigned *all) {
    const unsigned char table[8] = {3, 141, 59, 26, 5, 35, 89, 79};
    unsigned history[16];
    for (int i = 0; i < 16; i++) history[i] = all[(x + i) % 256];
    unsigned sum = history[x >> 28] + table[x & 7];
    unsigned long long wide = (unsigned long long)x * 0x9E3779B97F4A7C15ULL;
    for (unsigned n = x % 97 + 1; n != 1; n = n & 1 ? 3 * n + 1 : n / 2) {
        switch (n % 7) {
        case 0: sum += (unsigned)(wide / (n + 3)); break;
        case 1: sum ^= sum << 7 | sum >> 25; break;
        case 2: sum -= (unsigned)((short)sum / 7 + (signed char)n % 5); break;
        case 3: wide += (unsigned long long)((long long)wide >> (n & 63)) % 1000003; continue;
        case 4: sum += (unsigned)((int)sum % (int)n); break;
        case 5: if (sum % 13 == 0) return sum; break;
        default: sum = sum < x ? sum * 3 : sum / 10;
        }
    }
    float narrow = sqrtf((float)(sum >> 8)) / 3.0f + fminf(floorf((float)(int)x * 1e-7f), rintf(fabsf((float)wide * 1e-18f)));
    double precise = fma((double)narrow, 1.0 / 7, (double)(long long)wide * 1e-15);
    return sum + (unsigned)(int)(narrow * 1000) + (unsigned)(long long)(precise * 1e6);
})
// clang-format on

static const char kernel_text[] =
    "struct sizes { int unused; unsigned count; };\n"
    "extern \"C\" __global__ void test(unsigned *data, sizes size) {\n"
    "    __shared__ unsigned all[256];\n"
    "    all[threadIdx.x] = data[threadIdx.x];\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x < size.count) data[threadIdx.x] = mix(all[threadIdx.x], threadIdx.x & 1 ? all : "
    "data + 256);\n"
    "    float x = threadIdx.x / 16.0f - 4, *out = (float *)data + 512 + 4 * threadIdx.x;\n"
    "    out[0] = expf(x), out[1] = logf(x + 5), out[2] = tanhf(x), out[3] = erff(x);\n"
    "}\n";

static CUfunction compile(void) {
    smf_error error;
    smf_compile_request request = {sizeof request,
                                   test_text("__device__ %s\n%s", function_text, kernel_text),
                                   "test.cu",
                                   SMF_CC_SM80,
                                   .options = (const char *[]){"--fmad=false"},
                                   .option_count = 1};
    smf_compiled compiled = {.struct_size = sizeof compiled};
    ASSERT_OK(smf_compile(&request, &compiled, &error));
    CUfunction function = load_kernel(compiled.ptx);
    smf_compiled_release(&compiled);
    return function;
}

Test(compiled, ordinary_code_gives_what_the_host_gives) {
    static uint32_t input[512];
    static uint32_t output[512 + 1024];
    for (unsigned i = 0; i < 512; i++) {
        input[i] = (uint32_t)sim_mix(7, i);
    }
    start_device("a100");
    CUdeviceptr data = 0;
    ASSERT_CU(cuMemAlloc(&data, sizeof output));
    ASSERT_CU(cuMemcpyHtoD(data, input, sizeof input));
    ASSERT_CU(cuLaunchKernel(compile(), 1, 1, 1, 256, 1, 1, 0, NULL, (void *[]){&data, (unsigned[]){0, 250}},
                             NULL));
    ASSERT_CU(cuMemcpyDtoH(output, data, sizeof output));
    for (unsigned i = 0; i < 256; i++) {
        cr_assert_eq(output[i], i < 250 ? mix(input[i], i & 1 ? input : input + 256) : input[i], "thread %u",
                     i);
        double x = i / 16.0 - 4;
        const double expected[] = {exp(x), log(x + 5), tanh(x), erf(x)};
        for (unsigned j = 0; j < 4; j++) {
            cr_assert(fabs(sim_float(output[512 + 4 * i + j]) - expected[j]) <= 3e-7 * fabs(expected[j]),
                      "function %u of %g", j, x);
        }
    }
}
