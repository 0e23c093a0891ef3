#include "cpu/fixture.h"
#include "formats/floats.h"
#include "formats/formats.h"

#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(gemm, .fini = release_fixtures);

/* The operands of one GEMM, with NaN in the gaps between their rows. */
typedef struct product {
    smf_op_desc op;
    int64_t m, stride;
    array x, w, bias, x_scale, w_scale;
} product;

static array random_matrix(smf_dtype dtype, int64_t rows, int64_t length, int64_t stride) {
    array matrix = poisoned_array(dtype, (rows - 1) * stride + length);
    for (int64_t row = 0; row < rows; row++)
        randomize(matrix, row * stride, length, 7);
    return matrix;
}

static product random_product(smf_dtype dtype, int64_t m, int64_t n, int64_t k) {
    bool is_fp8 = dtype == SMF_DTYPE_FP8_E4M3;
    smf_dtype output = is_fp8 ? SMF_DTYPE_BF16 : dtype;
    return (product){.op = {.kind = SMF_OP_GEMM,
                            .input_dtype = dtype,
                            .weight_dtype = dtype,
                            .output_dtype = output,
                            .scales = is_fp8 ? SMF_SCALES_TOKEN_CHANNEL : SMF_SCALES_NONE,
                            .n = n,
                            .k = k},
                     .m = m,
                     .stride = k + 3,
                     .x = random_matrix(dtype, m, k, k + 3),
                     .w = random_matrix(dtype, n, k, k + 3),
                     .bias = random_matrix(output, 1, n, n),
                     .x_scale = random_matrix(SMF_DTYPE_F32, 1, m, m),
                     .w_scale = random_matrix(SMF_DTYPE_F32, 1, n, n)};
}

/* Computes some rows of the product into y, whose row stride is n + 1. */
static smf_status multiply_into(smf_cpu *cpu, const product *p, int64_t first, int64_t rows, array y) {
    smf_gemm_args args = {.m = rows,
                          .x = address_of(p->x, first * p->stride),
                          .w = p->w.bytes,
                          .y = address_of(y, first * (p->op.n + 1)),
                          .bias = p->bias.bytes,
                          .x_stride = p->stride,
                          .w_stride = p->stride,
                          .y_stride = p->op.n + 1,
                          .x_scale = address_of(p->x_scale, first),
                          .w_scale = address_of(p->w_scale, 0),
                          .out_dtype = y.dtype};
    return smf_cpu_call(cpu, &p->op, &args, NULL);
}

static array multiply(smf_cpu *cpu, const product *p, int64_t rows_at_a_time, smf_dtype out) {
    array y = poisoned_array(out, p->m * (p->op.n + 1));
    for (int64_t first = 0; first < p->m; first += rows_at_a_time)
        cr_assert_eq(multiply_into(cpu, p, first, smf_min(rows_at_a_time, p->m - first), y), SMF_OK);
    return y;
}

static bool same_bits(array a, array b) {
    return memcmp(a.bytes, b.bytes, (size_t)a.count * smf_dtype_size(a.dtype)) == 0;
}

static bool is_accurate(const product *p, int64_t row, int64_t column, double got) {
    double sum = 0, magnitude = 0, bias = p->bias.bytes ? value_at(p->bias, column) : 0;
    double scale = p->op.scales ? value_at(p->x_scale, row) * value_at(p->w_scale, column) : 1;
    for (int64_t k = 0; k < p->op.k; k++) {
        double term = value_at(p->x, row * p->stride + k) * value_at(p->w, column * p->stride + k) * scale;
        sum += term;
        magnitude += fabs(term);
    }
    return fabs(got - sum - bias) <= 1e-6 * (magnitude + fabs(bias));
}

static void assert_accurate(const product *p, array y) {
    for (int64_t i = 0; i < y.count; i++) {
        int64_t row = i / (p->op.n + 1), column = i % (p->op.n + 1);
        if (column == p->op.n ? !isnan(value_at(y, i)) : !is_accurate(p, row, column, value_at(y, i)))
            cr_assert_fail("%s, %ld x %ld x %ld: y[%ld][%ld] is %g", smf_dtype_name(p->op.input_dtype), p->m,
                           p->op.n, p->op.k, row, column, value_at(y, i));
    }
}

static const smf_dtype dtypes[] = {SMF_DTYPE_F32, SMF_DTYPE_F16, SMF_DTYPE_BF16, SMF_DTYPE_FP8_E4M3};
/* These sizes lie on both sides of a lane group, a segment, a panel, a task and a pass. */
static const int64_t shapes[][3] = {{1, 1, 1},     {4, 7, 15},     {5, 13, 16},  {17, 95, 17},
                                    {33, 97, 40},  {9, 25, 511},   {6, 14, 512}, {7, 12, 513},
                                    {34, 7, 1100}, {129, 200, 33}, {515, 5, 20}};

Test(gemm, agrees_with_double_precision_and_writes_only_its_values) {
    smf_cpu *cpu = backend_at(0, 1);
    for (size_t type = 0; type < SMF_COUNT_OF(dtypes); type++) {
        for (size_t i = 0; i < SMF_COUNT_OF(shapes); i++) {
            product p = random_product(dtypes[type], shapes[i][0], shapes[i][1], shapes[i][2]);
            if (i % 2)
                p.bias.bytes = NULL;
            assert_accurate(&p, multiply(cpu, &p, p.m, SMF_DTYPE_F32));
        }
    }
}

Test(gemm, bits_do_not_depend_on_rows_or_instruction_set) {
    smf_cpu *cpus[4] = {backend_at(0, 1), backend_at(1, 1), backend_at(2, 1)};
    for (size_t type = 0; type < SMF_COUNT_OF(dtypes); type++) {
        for (size_t i = 0; i < SMF_COUNT_OF(shapes); i++) {
            product p = random_product(dtypes[type], shapes[i][0], shapes[i][1], shapes[i][2]);
            array expected = multiply(cpus[0], &p, p.m, SMF_DTYPE_F32);
            const int64_t chunks[] = {1, 3, 11, 19, p.m};
            for (smf_cpu **cpu = cpus; *cpu; cpu++)
                for (size_t chunk = 0; chunk < SMF_COUNT_OF(chunks); chunk++)
                    cr_assert(same_bits(multiply(*cpu, &p, chunks[chunk], SMF_DTYPE_F32), expected),
                              "%s, shape %zu, %s, %ld rows at a time", smf_dtype_name(dtypes[type]), i,
                              (*cpu)->kernels->name, chunks[chunk]);
        }
    }
}

/* Spells out the CPU's summation order. If this must change, raise the revision in smf_cpu_recipe. */
Test(gemm, bits_are_those_of_the_recipe) {
    product p = random_product(SMF_DTYPE_F32, 1, 40, 1300);
    array y = multiply(backend_at(0, 1), &p, 1, SMF_DTYPE_F32);
    for (int64_t column = 0; column < p.op.n; column++) {
        float total = 0;
        for (int64_t start = 0; start < p.op.k; start += 512) {
            for (int lane = 0; lane < 16; lane++) {
                float chain = 0;
                for (int64_t k = start + lane; k < smf_min(start + 512, p.op.k); k += 16)
                    chain = fmaf((float)value_at(p.x, k), (float)value_at(p.w, column * p.stride + k), chain);
                total += chain;
            }
        }
        cr_assert_eq(value_at(y, column), total + (float)value_at(p.bias, column));
    }
}

Test(gemm, bits_do_not_depend_on_threads_or_the_callers_rounding) {
    product p = random_product(SMF_DTYPE_F32, 130, 300, 600);
    array expected = multiply(backend_at(0, 1), &p, p.m, SMF_DTYPE_F32);
    fesetround(FE_UPWARD);
    for (int threads = 1; threads <= 3; threads++) {
        smf_cpu *cpu = backend_at(0, threads);
        cr_assert(same_bits(multiply(cpu, &p, p.m, SMF_DTYPE_F32), expected));
        cr_assert(same_bits(multiply(cpu, &p, 127, SMF_DTYPE_F32), expected));
    }
    cr_assert_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
}

Test(gemm, rounded_output_is_the_rounded_f32_output) {
    smf_cpu *cpu = backend_at(0, 1);
    for (size_t type = 1; type < SMF_COUNT_OF(dtypes); type++) {
        product p = random_product(dtypes[type], 9, 20, 50);
        array wide = multiply(cpu, &p, p.m, SMF_DTYPE_F32),
              narrow = multiply(cpu, &p, p.m, p.op.output_dtype);
        for (int64_t i = 0; i < wide.count; i++) {
            uint16_t rounded = 0xFFFF;
            if (i % (p.op.n + 1) < p.op.n)
                smf_convert_from_f32(narrow.dtype, &rounded, address_of(wide, i), 1);
            cr_assert(memcmp(&rounded, address_of(narrow, i), sizeof rounded) == 0);
        }
    }
}

Test(gemm, every_narrow_value_widens_exactly) {
    array bits = poisoned_array(SMF_DTYPE_F16, 1 << 16), wide = poisoned_array(SMF_DTYPE_F32, 1 << 16);
    for (int i = 0; i < 1 << 16; i++)
        ((uint16_t *)bits.bytes)[i] = (uint16_t)i;
    for (size_t set = 0; smf_cpu_kernels_at(set); set++) {
        for (int format = SMF_DTYPE_F16; format < SMF_FORMAT_END; format++) {
            if (!smf_is_dtype(format))
                continue;
            bits.dtype = (smf_dtype)format;
            smf_cpu_kernels_at(set)->widen(bits.dtype, address_of(wide, 0), bits.bytes, bits.count);
            for (int64_t i = 0; i < bits.count; i++) {
                float got = (float)value_at(wide, i), expected = (float)value_at(bits, i);
                if (isnan(expected) ? !isnan(got) : smf_f32_bits(got) != smf_f32_bits(expected))
                    cr_assert_fail("%s: %a for %a", smf_cpu_kernels_at(set)->name, got, expected);
            }
        }
    }
}

typedef struct caller {
    smf_cpu *cpu;
    const product *p;
    array y;
} caller;

static void *call(void *argument) {
    const caller *own = argument;
    multiply_into(own->cpu, own->p, 0, own->p->m, own->y);
    return NULL;
}

Test(gemm, many_threads_may_call_at_once) {
    product p = random_product(SMF_DTYPE_BF16, 40, 300, 600);
    smf_cpu *cpu = backend_at(0, 2);
    array expected = multiply(cpu, &p, p.m, SMF_DTYPE_F32);
    caller callers[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        callers[i] = (caller){cpu, &p, poisoned_array(SMF_DTYPE_F32, expected.count)};
        cr_assert_eq(pthread_create(&threads[i], NULL, call, &callers[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        cr_assert(same_bits(callers[i].y, expected));
    }
}

Test(gemm, no_rows_is_no_work) {
    smf_error error;
    smf_op_desc op = {.kind = SMF_OP_GEMM, .n = 8, .k = 8};
    ASSERT_OK(smf_cpu_call(backend_at(0, 1), &op, &(smf_gemm_args){0}, &error));
}

Test(gemm, a_forked_child_gets_the_same_bits_without_the_threads) {
    smf_cpu *cpu = backend_at(0, 2);
    product p = random_product(SMF_DTYPE_F32, 32, 256, 256);
    array expected = multiply(cpu, &p, p.m, SMF_DTYPE_F32);
    pid_t child = fork();
    if (child == 0) {
        alarm(60); /* waiting for the parent's threads would never end */
        _exit(!same_bits(multiply(cpu, &p, p.m, SMF_DTYPE_F32), expected));
    }
    int status = -1;
    waitpid(child, &status, 0);
    cr_assert_eq(status, 0);
}
