/* A quick check of what is about to be timed. `smforge verify` is the thorough one. */
#include "bench/work.h"

#include "internal/support.h"
#include "oracle/oracle.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    GEMM_SAMPLE_COLUMNS = 48,
    NAN_BYTE = 0xFF, /* all-ones bytes are NaN in every data type */
};

/* Gives the oracle an operand's values before the call. Outputs start as NaN. */
static const float *read_values(const void *source, const harness_tensor *tensor, oracle_run run,
                                float buffer[ORACLE_RUN]) {
    const bench_work *work = source;
    if (tensor->operand->role == SMF_READ || bench_is_state(tensor))
        return bench_tensor_values(bench_memory_of(work, tensor),
                                   (run.row * tensor->parts + run.part) * tensor->width + run.first);
    for (int64_t i = 0; i < run.count; i++)
        buffer[i] = NAN;
    return buffer;
}

static int64_t read_index(const void *source, const harness_tensor *tensor, int64_t row, int64_t column) {
    const bench_work *work = source;
    return work->indices[tensor - work->call.tensors][row * tensor->width + column];
}

static bool is_cache(const harness_tensor *tensor) {
    return tensor->operand->role == SMF_WRITTEN_BY_PAGE;
}

/* Picks the first choice for sample 0, the last for sample 1, and a random one after that. */
static int64_t pick(bench_rig *rig, int sample, int64_t choices) {
    return sample == 0 ? 0 : sample == 1 ? choices - 1 : bench_random(rig, choices);
}

/* Picks a cache's page, a few columns of a GEMM, or else one head. Samples rotate through the outputs. */
static bench_sample choose(bench_rig *rig, const bench_work *work, int number) {
    size_t outputs[SMF_MAX_OPERANDS] = {0}, count = 0;
    HARNESS_EACH(tensor, &work->call)
        if (bench_is_output(tensor))
            outputs[count++] = (size_t)(tensor - work->call.tensors);
    bench_sample sample = {.output = outputs[(size_t)number % (count ? count : 1)]};
    const harness_tensor *output = &work->call.tensors[sample.output];
    sample.row = pick(rig, number, output->rows);
    sample.count = is_cache(output) ? output->parts * output->width : output->width;
    if (work->call.desc.k) {
        sample.count = smf_min(GEMM_SAMPLE_COLUMNS, output->width);
        sample.first_column = pick(rig, number, output->width - sample.count + 1);
        sample.first_column += output->parts > 1 ? pick(rig, number, output->parts) * output->width : 0;
    } else if (!is_cache(output)) {
        sample.first_column = pick(rig, number, output->parts) * output->width;
    }
    return sample;
}

static smf_status expect(const bench_work *work, bench_sample *sample, smf_error *error) {
    const harness_tensor *output = &work->call.tensors[sample->output];
    oracle_call call = {&work->call, .source = work, .read = read_values, .read_index = read_index,
                        .weights = bench_weights(work)};
    sample->expected = calloc((size_t)sample->count, sizeof *sample->expected);
    if (!sample->expected)
        return SMF_FAIL_MEMORY(error);
    double squares = 0;
    for (int64_t done = 0; done < sample->count;) {
        int64_t column = sample->first_column + done;
        oracle_run run = {sample->row, column / output->width, column % output->width, 0};
        run.count = smf_min(smf_min(ORACLE_RUN, sample->count - done), output->width - run.first);
        oracle_value values[ORACLE_RUN];
        SMF_TRY(oracle_of(work->call.desc.kind)->expect(&call, output, run, values, error));
        for (int64_t i = 0; i < run.count; i++) {
            bool is_in_doubt = harness_holds_indices(output) && values[i].bound < 0;
            sample->expected[done++] = is_in_doubt ? INFINITY : values[i].value;
            squares += isnan(values[i].value) ? 0 : values[i].value * values[i].value;
        }
    }
    /* Errors are scaled by the norm of the terms, so that cancellation does not make the test stricter. */
    sample->size = sqrt(call.term_squares > 0 ? call.term_squares : squares);
    return SMF_OK;
}

smf_status bench_draw_samples(bench_rig *rig, bench_work *work, smf_error *error) {
    for (int i = 0; i < BENCH_SAMPLES; i++) {
        work->samples[i] = choose(rig, work, i);
        SMF_TRY(expect(work, &work->samples[i], error));
    }
    return SMF_OK;
}

smf_status bench_clear_outputs(bench_rig *rig, const bench_work *work, smf_error *error) {
    HARNESS_EACH(tensor, &work->call) {
        const bench_tensor *memory = bench_memory_of(work, tensor);
        if (bench_is_output(tensor))
            SMF_TRY(
                harness_fill(rig->driver, memory->memory, NAN_BYTE, memory->copy_bytes, rig->stream, error));
    }
    return SMF_OK;
}

static double rounded(double value, const smf_number_format *format) {
    if (format->encoding == SMF_ENCODING_INTEGER)
        return round(value);
    float wide = (float)value, narrow = 0;
    format->from_f32(&narrow, &wide, 1);
    format->to_f32(&wide, &narrow, 1);
    return wide;
}

/* Returns the distance to the nearest rounding of the expected value, allowing for a tie. A NaN is expected
 * where a cache is not written. */
static double error_of(double value, double expected, const smf_number_format *format) {
    if (isinf(expected) && format->encoding == SMF_ENCODING_INTEGER) /* a choice that rounding decides */
        return 0;
    if (isnan(expected) || isnan(value))
        return isnan(expected) && isnan(value) ? 0 : INFINITY;
    return fmin(fabs(value - rounded(expected * (1 - 0x1p-21), format)),
                fabs(value - rounded(expected * (1 + 0x1p-21), format)));
}

static void compare_row(const bench_work *work, const bench_sample *sample, const float *row,
                        smf_error *wrong) {
    /* Each tolerance is a few times its type's rounding error. */
    static const double tolerances[SMF_FORMAT_END] = {
        [SMF_DTYPE_F32] = 1e-4, [SMF_DTYPE_F16] = 3e-3, [SMF_DTYPE_BF16] = 1e-2, [SMF_DTYPE_FP8_E4M3] = 2e-2};
    const harness_tensor *output = &work->call.tensors[sample->output];
    for (int64_t column = 0; !is_cache(output) && column < output->parts * output->width; column++) {
        if (!isfinite(row[column])) {
            smf_error_set(wrong, SMF_ERROR_UNSUPPORTED,
                          "row %" PRId64 ", column %" PRId64 " is unwritten or not finite", sample->row,
                          column);
            return;
        }
    }
    double squares = 0;
    for (int64_t i = 0; i < sample->count; i++)
        squares += pow(error_of(row[sample->first_column + i], sample->expected[i], output->format), 2);
    smf_dtype multiplied =
        work->call.desc.packing == SMF_PACKING_ROWS ? SMF_DTYPE_FP8_E4M3 : work->call.desc.input_dtype;
    double tolerance =
        harness_holds_indices(output) ? 0 : fmax(tolerances[multiplied], tolerances[output->format->number]);
    if (sqrt(squares) > tolerance * sample->size)
        smf_error_set(wrong, SMF_ERROR_UNSUPPORTED,
                      "row %" PRId64 " has a relative error of %.2g from column %" PRId64
                      " on; %.2g is allowed",
                      sample->row, sqrt(squares) / sample->size, sample->first_column, tolerance);
}

static smf_status check_sample(bench_rig *rig, const bench_work *work, const bench_sample *sample,
                               smf_error *wrong, smf_error *error) {
    const harness_tensor *output = &work->call.tensors[sample->output];
    size_t length = (size_t)(output->parts * output->width),
           row_bytes = (size_t)smf_bytes_of(output->format, (int64_t)length);
    SMF_SCOPED_ARENA(arena);
    float *row = smf_arena_alloc(&arena, length * sizeof(float) + row_bytes, 1);
    if (!row)
        return SMF_FAIL_MEMORY(error);
    const char *on_device = bench_memory_of(work, output)->memory + (size_t)sample->row * row_bytes;
    SMF_TRY(smf_memory_download(rig->context, row + length, on_device, row_bytes, error));
    harness_widen(output, row, row + length, length);
    compare_row(work, sample, row, wrong);
    return SMF_OK;
}

smf_status bench_check_output(bench_rig *rig, const bench_work *work, smf_error *wrong, smf_error *error) {
    SMF_TRY(smf_context_synchronize(rig->context, error));
    for (int i = 0; i < BENCH_SAMPLES && work->samples[i].expected && wrong->status == SMF_OK; i++)
        SMF_TRY(check_sample(rig, work, &work->samples[i], wrong, error));
    return SMF_OK;
}
