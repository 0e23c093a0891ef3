/* The memory roof: how fast the device copies. */
#include "bench/bench.h"
#include "bench/race.h"
#include "internal/support.h"

#include <pthreadpool.h>
#include <string.h>

enum {
    GPU_COPY_BYTES = 1 << 30,
    CPU_COPY_BYTES = 256 << 20,
};

typedef struct copy_job {
    bench_tensor from, to;
    pthreadpool_t pool;
} copy_job;

static void copy_slice(void *context, size_t first, size_t count) {
    const copy_job *job = context;
    memcpy(job->to.memory + first, job->from.memory + first, count);
}

static smf_status launch_copy(bench_rig *rig, const void *state, const bench_work *work, int copy,
                              smf_error *error) {
    (void)work, (void)copy;
    const copy_job *job = state;
    size_t bytes = job->from.copy_bytes;
    if (rig->is_gpu)
        return BENCH_CU(rig, error, cuMemcpyDtoDAsync_v2, (CUdeviceptr)job->to.memory,
                        (CUdeviceptr)job->from.memory, bytes, rig->stream);
    pthreadpool_parallelize_1d_tile_1d(job->pool, copy_slice, (void *)job, bytes,
                                       (size_t)smf_ceil_div((int64_t)bytes, rig->threads), 0);
    return SMF_OK;
}

static smf_status time_copy(bench_rig *rig, copy_job *job, double *bytes_per_second, smf_error *error) {
    int64_t bytes =
        smf_min(rig->is_gpu ? GPU_COPY_BYTES : CPU_COPY_BYTES, (int64_t)rig->device.total_memory_bytes / 16);
    SMF_TRY(bench_tensor_random(rig, SMF_DTYPE_F32, bytes / 4, 1, &job->from, error));
    SMF_TRY(bench_tensor_alloc(rig, SMF_DTYPE_F32, bytes / 4, 1, &job->to, error));
    /* In a graph, the driver may give a copy to a copy engine that is slower than memory. */
    bench_contender copier = {.name = "copy",
                              .work = &(bench_work){.copies = 1},
                              .state = job,
                              .launch = launch_copy,
                              .without_graph = true};
    SMF_TRY(bench_race(rig, &copier, 1, BENCH_COMPARE, error));
    *bytes_per_second = 2.0 * (double)job->from.copy_bytes / copier.seconds;
    return SMF_OK;
}

smf_status bench_measure_copy(bench_rig *rig, double *bytes_per_second, smf_error *error) {
    copy_job job = {.pool = pthreadpool_create(rig->is_gpu ? 1 : (size_t)rig->threads)};
    smf_status status = job.pool ? time_copy(rig, &job, bytes_per_second, error) : SMF_FAIL_MEMORY(error);
    smf_memory_free(rig->context, job.from.memory);
    smf_memory_free(rig->context, job.to.memory);
    pthreadpool_destroy(job.pool);
    return status;
}
