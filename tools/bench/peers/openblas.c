/* OpenBLAS at its best: the kernels for the processor's widest vectors and, for one row, the faster of its
 * matrix-vector and matrix-matrix products. */
#include "bench/library.h"
#include "bench/peers/peer.h"
#include "internal/support.h"

#include <stdlib.h>

enum {
    ROW_MAJOR = 101,
    AS_IS = 111,
    TRANSPOSED = 112,
};

typedef struct openblas {
    void (*sgemm)(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float *a,
                  int a_stride, const float *b, int b_stride, float beta, float *c, int c_stride);
    void (*sgemv)(int order, int form, int m, int n, float alpha, const float *a, int a_stride,
                  const float *x, int x_step, float beta, float *y, int y_step);
    void (*set_threads)(int threads);
    const char *(*configuration)(void);
} openblas;

/* On a processor newer than itself, OpenBLAS falls back to kernels of half the speed or less. */
static const char *best_core_type(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2"))
        return __builtin_cpu_is("amd") ? "Zen" : "Haswell";
#endif
    return NULL;
}

static smf_status open_peer(void *state, bench_rig *rig, const char *python, char version[BENCH_VERSION_SIZE],
                            smf_error *error) {
    (void)python;
    static const char *const files[] = {"libopenblas.so.0", NULL};
    static const bench_library library = {"OpenBLAS", "SMFORGE_OPENBLAS", files};
    openblas *blas = state;
    const bench_symbol symbols[] = {{"cblas_sgemm", (void *)&blas->sgemm},
                                    {"cblas_sgemv", (void *)&blas->sgemv},
                                    {"openblas_set_num_threads", (void *)&blas->set_threads},
                                    {"openblas_get_config", (void *)&blas->configuration}};
    const char *core_type = best_core_type();
    if (core_type && setenv("OPENBLAS_CORETYPE", core_type, false) != 0)
        return SMF_FAIL_MEMORY(error);
    void *handle = NULL;
    SMF_TRY(bench_library_open(&library, &handle, error));
    SMF_TRY(bench_library_bind(handle, library.title, symbols, SMF_COUNT_OF(symbols), error));
    blas->set_threads(rig->threads);
    smf_format(version, BENCH_VERSION_SIZE, "%s", blas->configuration());
    return SMF_OK;
}

static smf_status launch_sgemm(bench_rig *rig, const void *state, const bench_work *work, int copy,
                               smf_error *error) {
    (void)rig, (void)error;
    const openblas *blas = state;
    int n = (int)work->call.desc.n, k = (int)work->call.desc.k;
    blas->sgemm(ROW_MAJOR, AS_IS, TRANSPOSED, (int)work->call.shape.rows, n, k, 1,
                bench_operand(work, "x", copy), k, bench_operand(work, "w", copy), k, 0,
                bench_operand(work, "y", copy), n);
    return SMF_OK;
}

static smf_status launch_sgemv(bench_rig *rig, const void *state, const bench_work *work, int copy,
                               smf_error *error) {
    (void)rig, (void)error;
    const openblas *blas = state;
    int n = (int)work->call.desc.n, k = (int)work->call.desc.k;
    blas->sgemv(ROW_MAJOR, AS_IS, n, k, 1, bench_operand(work, "w", copy), k, bench_operand(work, "x", copy),
                1, 0, bench_operand(work, "y", copy), 1);
    return SMF_OK;
}

static smf_status enter(void *state, bench_rig *rig, const bench_work *work, bench_contender *contender,
                        smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    if (op->input_dtype != SMF_DTYPE_F32 || op->weight_dtype != SMF_DTYPE_F32 ||
        op->output_dtype != SMF_DTYPE_F32 || op->scales != SMF_SCALES_NONE)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "it is compared in f32 alone; build with --dtype f32");
    bench_contender candidates[] = {
        {.name = "OpenBLAS sgemm", .work = work, .state = state, .launch = launch_sgemm},
        {.name = "OpenBLAS sgemv", .work = work, .state = state, .launch = launch_sgemv},
    };
    return bench_enter_fastest(rig, candidates, work->call.shape.rows == 1 ? 2 : 1, contender, error);
}

const bench_peer bench_openblas = {
    .title = "OpenBLAS", .state_size = sizeof(openblas), .open = open_peer, .enter = enter};
