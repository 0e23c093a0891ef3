/* GEMM on packed weights. verify judges its values; this holds it to one set of bits, and to its memory. */
#include "cpu/fixture.h"
#include "formats/weights.h"

#include <math.h>

TestSuite(packed, .fini = release_fixtures);

static array random_weights(const smf_op_desc *op) {
    smf_packed_layout layout = smf_packed_layout_of(op);
    array packed = poisoned_array(SMF_DTYPE_FP8_E4M3, layout.bytes);
    for (int64_t i = 0; i < layout.bytes; i++)
        packed.bytes[i] = (char)((uint64_t)i * (uint64_t)i * 0x9E3779B97F4A7C15 >> 56);
    randomize((array){SMF_DTYPE_F32, packed.bytes, layout.rows}, 0, layout.rows, 2);
    for (int64_t at = layout.records; layout.group && at < layout.order; at += layout.record_bytes)
        randomize((array){layout.scale_dtype, packed.bytes + at, SMF_PACKED_BLOCK_ROWS}, 0,
                  SMF_PACKED_BLOCK_ROWS, 2);
    return packed;
}

static array multiply(smf_cpu *cpu, const smf_op_desc *op, array x, array w, int64_t rows_at_a_time) {
    int64_t m = x.count / op->k;
    array y = poisoned_array(SMF_DTYPE_F32, m * op->n);
    for (int64_t first = 0; first < m; first += rows_at_a_time) {
        smf_gemm_args args = {.m = smf_min(rows_at_a_time, m - first),
                              .x = address_of(x, first * op->k),
                              .packed = w.bytes,
                              .y = address_of(y, first * op->n),
                              .x_stride = op->k,
                              .y_stride = op->n,
                              .out_dtype = SMF_DTYPE_F32};
        cr_assert_eq(smf_cpu_call(cpu, op, &args, NULL), SMF_OK);
    }
    return y;
}

static void assert_one_set_of_bits(const smf_op_desc *op, int64_t m) {
    array x = poisoned_array(op->input_dtype, m * op->k), w = random_weights(op);
    randomize(x, 0, x.count, 4);
    array expected = multiply(backend_at(0, 1), op, x, w, 1);
    for (int64_t i = 0; i < expected.count; i++)
        if (!isfinite(value_at(expected, i)))
            cr_assert_fail("%s: y[%ld] is not finite", smf_weight_format_names[op->weight_format], i);
    for (size_t set = 0; smf_cpu_kernels_at(set); set++) {
        const int64_t batches[] = {3, m};
        for (size_t i = 0; i < SMF_COUNT_OF(batches); i++)
            cr_assert_arr_eq(multiply(backend_at(set, 2), op, x, w, batches[i]).bytes, expected.bytes,
                             (size_t)expected.count * sizeof(float), "%s, %ld x %ld x %ld, on %s",
                             smf_weight_format_names[op->weight_format], batches[i], op->n, op->k,
                             smf_cpu_kernels_at(set)->name);
    }
}

Test(packed, the_bits_do_not_depend_on_rows_threads_or_instruction_set) {
    /* The random order of act_order mostly points outside x, which must not be read. */
    static const smf_op_desc formats[] = {
        {.weight_format = SMF_WEIGHTS_INT4, .group_size = 128, .zero_points = true},
        {.weight_format = SMF_WEIGHTS_INT4, .group_size = 48, .act_order = true},
        {.weight_format = SMF_WEIGHTS_INT8},
        {.weight_format = SMF_WEIGHTS_INT8, .group_size = 32, .zero_points = true},
        {.weight_format = SMF_WEIGHTS_FP8},
        {.weight_format = SMF_WEIGHTS_FP8_BLOCK, .group_size = 128},
        {.weight_format = SMF_WEIGHTS_NVFP4, .group_size = 16},
        {.weight_format = SMF_WEIGHTS_MXFP4, .group_size = 32},
        {.weight_format = SMF_WEIGHTS_MXFP8, .group_size = 32}};
    static const smf_dtype dtypes[] = {SMF_DTYPE_F32, SMF_DTYPE_F16, SMF_DTYPE_BF16};
    static const int64_t shapes[][3] = {{5, 1, 1}, {17, 101, 300}, {531, 17, 20}};
    for (size_t format = 0; format < SMF_COUNT_OF(formats); format++) {
        for (size_t i = 0; i < SMF_COUNT_OF(shapes); i++) {
            smf_op_desc op = formats[format];
            op.kind = SMF_OP_GEMM, op.packing = SMF_PACKING_COLUMNS;
            op.input_dtype = op.output_dtype = dtypes[(format + i) % SMF_COUNT_OF(dtypes)];
            op.n = shapes[i][1], op.k = shapes[i][2];
            assert_one_set_of_bits(&op, shapes[i][0]);
        }
    }
}
