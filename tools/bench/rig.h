/* The device under measurement: its stream, its memory, and random data to fill that with. */
#ifndef SMF_BENCH_RIG_H
#define SMF_BENCH_RIG_H

#include "harness/gpu.h"
#include "internal/engines.h"
#include "internal/support.h"

#include <smforge/smforge.h>

/* The driver entry points that timing needs besides the library's own. */
#undef cuEventElapsedTime /* cuda.h 13 renames it to a symbol that older drivers lack */
/* clang-format off */
#define BENCH_ENTRY_POINTS(X)                                                                                \
    X(cuStreamCreate) X(cuStreamDestroy_v2) X(cuMemcpyDtoDAsync_v2)                                          \
    X(cuStreamBeginCapture_v2) X(cuStreamEndCapture)                                                         \
    X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy)                  \
    X(cuEventCreate) X(cuEventRecord) X(cuEventSynchronize) X(cuEventDestroy_v2)
/* clang-format on */

typedef struct bench_cuda {
#define BENCH_FIELD(name) __typeof__(name) *(name);
    BENCH_ENTRY_POINTS(BENCH_FIELD)
#undef BENCH_FIELD
    CUresult (*cuEventElapsedTime)(float *milliseconds, CUevent start, CUevent end);
} bench_cuda;

#define BENCH_CU(rig, error, name, ...)                                                                      \
    smf_driver_check((rig)->driver, (rig)->cuda.name(__VA_ARGS__), #name, error)

enum {
    /* Random tensors repeat after this many values: 16 times a prime, so that rows still differ. */
    BENCH_PERIOD = 16 * 65537,
};

/* One period of random values, twice over so that it can be read from any phase. */
typedef struct bench_pattern {
    float *values;
    char *stored; /* in the data type */
} bench_pattern;

typedef struct bench_rig {
    smf_device_properties device;
    bool is_gpu, is_simulated;
    bool check_only; /* nothing is timed */
    int threads;     /* on the CPU */

    smf_driver *driver;
    bench_cuda cuda;
    harness_hold hold;
    CUstream stream;
    CUevent start, stop;

    smf_context *context; /* from bench_rig_bind */
    void *workspace;
    size_t workspace_bytes;
    bench_pattern patterns[SMF_FORMAT_END];
    uint64_t random_state;
} bench_rig;

typedef struct bench_rig_options {
    smf_backend backend; /* SMF_BACKEND_NONE: a GPU where there is one, else the CPU */
    int ordinal;
    int threads;
    bool check_only;
} bench_rig_options;

/* Close the rig whether or not this succeeds. A simulated device is refused unless check_only is set. */
smf_status bench_rig_open(bench_rig *rig, const bench_rig_options *options, smf_error *error);
void bench_rig_close(bench_rig *rig);
/* A context on the rig's device. The first is to be kept in rig->context, which then owns it. */
smf_status bench_rig_bind(const bench_rig *rig, const smf_engine *engine, smf_compute_capability target,
                          smf_context **context, smf_error *error);
/* Grows the one workspace that all launches share. */
smf_status bench_reserve_workspace(bench_rig *rig, size_t bytes, smf_error *error);
/* Returns a random number below limit. */
int64_t bench_random(bench_rig *rig, int64_t limit);

/* Several copies of an array in device memory, for launches to rotate through. */
typedef struct bench_tensor {
    char *memory;
    size_t copy_bytes;
    int copies;           /* with only one, every launch uses that */
    const float *pattern; /* with only one, every launch uses the same memory */
    int64_t phase;
} bench_tensor;

smf_status bench_tensor_alloc(bench_rig *rig, int format, int64_t count, int copies, bench_tensor *tensor,
                              smf_error *error);
/* Allocates a tensor and fills it with values that are about normal, and never zero. */
smf_status bench_tensor_random(bench_rig *rig, smf_dtype dtype, int64_t count, int copies,
                               bench_tensor *tensor, smf_error *error);

/* Fills all of its copies with repeats of their first bytes. */
smf_status bench_tensor_repeat(bench_rig *rig, const bench_tensor *tensor, int64_t filled, smf_error *error);

static inline void *bench_tensor_copy(const bench_tensor *tensor, int copy) {
    return tensor->memory ? tensor->memory + (size_t)(copy % tensor->copies) * tensor->copy_bytes : NULL;
}

/* Returns the host's copy of the values from that element on, valid for at least one period. */
static inline const float *bench_tensor_values(const bench_tensor *tensor, int64_t index) {
    return tensor->pattern + (uint64_t)(tensor->phase + index) % BENCH_PERIOD;
}

#endif
