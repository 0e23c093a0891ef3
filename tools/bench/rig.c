#include "bench/rig.h"

#include "bench/library.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static smf_status load_entry_points(bench_rig *rig, smf_error *error) {
#define SYMBOL(name) {#name, (void *)&rig->cuda.name},
    const bench_symbol symbols[] = {BENCH_ENTRY_POINTS(SYMBOL) SYMBOL(cuEventElapsedTime)};
#undef SYMBOL
    return bench_library_bind(rig->driver->library, "the driver", symbols, SMF_COUNT_OF(symbols), error);
}

static smf_status open_gpu(bench_rig *rig, int ordinal, smf_error *error) {
    rig->is_gpu = true;
    rig->is_simulated = harness_is_simulator(rig->driver);
    if (rig->is_simulated && !rig->check_only)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "a simulated device has no clock, so nothing can be timed on it; run this on a real "
                        "GPU, or add --check-only to run the same calls without timing them");
    SMF_TRY(smf_device_probe(rig->driver, SMF_BACKEND_CUDA, ordinal, &rig->device, error));
    SMF_TRY(load_entry_points(rig, error));
    SMF_TRY(harness_hold_context(&rig->hold, rig->driver, ordinal, error));
    SMF_TRY(BENCH_CU(rig, error, cuStreamCreate, &rig->stream, CU_STREAM_NON_BLOCKING));
    SMF_TRY(BENCH_CU(rig, error, cuEventCreate, &rig->start, CU_EVENT_DEFAULT));
    return BENCH_CU(rig, error, cuEventCreate, &rig->stop, CU_EVENT_DEFAULT);
}

smf_status bench_rig_open(bench_rig *rig, const bench_rig_options *options, smf_error *error) {
    *rig = (bench_rig){.device = smf_device_properties_default(),
                       .check_only = options->check_only,
                       .threads = options->threads ? options->threads : smf_usable_cpus(),
                       .random_state = 1};
    if (options->backend != SMF_BACKEND_CPU) {
        smf_status status = smf_driver_open(NULL, &rig->driver, error);
        if (status == SMF_OK)
            return open_gpu(rig, options->ordinal, error);
        if (options->backend == SMF_BACKEND_CUDA)
            return status;
    }
    return smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &rig->device, error);
}

void bench_rig_close(bench_rig *rig) {
    for (int dtype = 0; dtype < SMF_FORMAT_END; dtype++)
        free(rig->patterns[dtype].values);
    if (rig->workspace)
        smf_memory_free(rig->context, rig->workspace);
    smf_context_destroy(rig->context);
    if (rig->start)
        rig->cuda.cuEventDestroy_v2(rig->start);
    if (rig->stop)
        rig->cuda.cuEventDestroy_v2(rig->stop);
    if (rig->stream)
        rig->cuda.cuStreamDestroy_v2(rig->stream);
    harness_drop_context(&rig->hold);
    smf_driver_close(rig->driver);
}

/* Each call is checked before it is timed, and a wrong variant must not keep the others from their turn. */
smf_status bench_rig_bind(const bench_rig *rig, const smf_engine *engine, smf_compute_capability target,
                          smf_context **context, smf_error *error) {
    smf_bind_options options = {.struct_size = sizeof options,
                                .target = target,
                                .cpu_threads = rig->threads,
                                .self_check = SMF_SELF_CHECK_OFF};
    return smf_context_create(engine, rig->driver, &rig->device, &options, context, error);
}

smf_status bench_reserve_workspace(bench_rig *rig, size_t bytes, smf_error *error) {
    if (bytes <= rig->workspace_bytes)
        return SMF_OK;
    void *larger = NULL;
    SMF_TRY(smf_memory_alloc(rig->context, bytes, &larger, error));
    smf_memory_free(rig->context, rig->workspace);
    rig->workspace = larger;
    rig->workspace_bytes = bytes;
    return SMF_OK;
}

int64_t bench_random(bench_rig *rig, int64_t limit) {
    rig->random_state = rig->random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int64_t)((rig->random_state >> 24) % (uint64_t)limit);
}

/* Returns a sum of four uniform values, with variance 1, kept far enough from zero for fp8. */
static float about_normal(bench_rig *rig) {
    int64_t bits = bench_random(rig, 1LL << 40), sum = -2 * 1023;
    for (int i = 0; i < 4; i++)
        sum += (bits >> (10 * i)) & 1023;
    float value = (float)sum / 591.2F;
    return value + copysignf(0x1p-8F, value);
}

static smf_status make_pattern(bench_rig *rig, smf_dtype dtype, smf_error *error) {
    size_t size = smf_dtype_size(dtype);
    float *values = malloc(2 * (sizeof(float) + size) * BENCH_PERIOD);
    if (!values)
        return SMF_FAIL_MEMORY(error);
    char *stored = (char *)(values + 2 * BENCH_PERIOD);
    for (int i = 0; i < BENCH_PERIOD; i++)
        values[i] = about_normal(rig);
    smf_convert_from_f32(dtype, stored, values, BENCH_PERIOD);
    smf_convert_to_f32(dtype, values, stored, BENCH_PERIOD);
    memcpy(values + BENCH_PERIOD, values, BENCH_PERIOD * sizeof(float));
    memcpy(stored + BENCH_PERIOD * size, stored, BENCH_PERIOD * size);
    rig->patterns[dtype] = (bench_pattern){.values = values, .stored = stored};
    return SMF_OK;
}

smf_status bench_tensor_alloc(bench_rig *rig, int format, int64_t count, int copies, bench_tensor *tensor,
                              smf_error *error) {
    void *memory = NULL;
    size_t copy_bytes = (size_t)smf_round_up(smf_bytes_of(smf_number_format_of(format), count), 256);
    SMF_TRY(smf_memory_alloc(rig->context, copy_bytes * (size_t)copies, &memory, error));
    *tensor = (bench_tensor){.memory = memory, .copy_bytes = copy_bytes, .copies = copies};
    return SMF_OK;
}

smf_status bench_tensor_random(bench_rig *rig, smf_dtype dtype, int64_t count, int copies,
                               bench_tensor *tensor, smf_error *error) {
    if (!rig->patterns[dtype].values)
        SMF_TRY(make_pattern(rig, dtype, error));
    SMF_TRY(bench_tensor_alloc(rig, dtype, count, copies, tensor, error));
    int64_t size = (int64_t)smf_dtype_size(dtype), phase = bench_random(rig, BENCH_PERIOD);
    int64_t total = (int64_t)tensor->copy_bytes * copies, filled = smf_min(total, BENCH_PERIOD * size);
    tensor->pattern = rig->patterns[dtype].values;
    tensor->phase = phase;
    SMF_TRY(smf_memory_upload(rig->context, tensor->memory, rig->patterns[dtype].stored + phase * size,
                              (size_t)filled, error));
    return bench_tensor_repeat(rig, tensor, filled, error);
}

smf_status bench_tensor_repeat(bench_rig *rig, const bench_tensor *tensor, int64_t filled, smf_error *error) {
    int64_t total = (int64_t)tensor->copy_bytes * tensor->copies;
    SMF_TRY(smf_context_synchronize(rig->context, error));
    /* Doubling on the device fills gigabytes in a millisecond. */
    for (; filled < total; filled *= 2) {
        size_t bytes = (size_t)smf_min(filled, total - filled);
        if (rig->is_gpu)
            SMF_TRY(BENCH_CU(rig, error, cuMemcpyDtoDAsync_v2, (CUdeviceptr)(tensor->memory + filled),
                             (CUdeviceptr)tensor->memory, bytes, rig->stream));
        else
            memcpy(tensor->memory + filled, tensor->memory, bytes);
    }
    return SMF_OK;
}
