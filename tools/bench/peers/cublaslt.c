/* cuBLASLt at its best: its top heuristics race each other first. It is column-major, so it computes the
 * transpose of y, with w as A and x as B. */
#include "bench/library.h"
#include "bench/peers/cublaslt_abi.h"
#include "bench/peers/microscaled.h"
#include "bench/peers/peer.h"
#include "internal/support.h"

enum {
    HEURISTICS = 8,
    WORKSPACE_BYTES = 128 << 20,
};

typedef struct cublaslt cublaslt;

typedef struct algorithm {
    const cublaslt *lt;
    const lt_heuristic *heuristic;
} algorithm;

struct cublaslt {
#define FIELD(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    LT_FUNCTIONS(FIELD)
#undef FIELD
    size_t (*GetVersion)(void);
    void *handle, *preference;
    void *product, *w_layout, *x_layout, *y_layout; /* of the current work */
    bench_microscaled microscaled;                  /* likewise, if its weights are packed */
    lt_heuristic heuristics[HEURISTICS];
    algorithm algorithms[HEURISTICS];
};

static smf_status check(int status, const char *call, smf_error *error) {
    return status == 0
               ? SMF_OK
               : SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "cublasLt%s returned status %d", call, status);
}

#define CALL(lt, error, name, ...) check((lt)->name(__VA_ARGS__), #name, error)

static smf_status open_peer(void *state, bench_rig *rig, const char *python, char version[BENCH_VERSION_SIZE],
                            smf_error *error) {
    (void)python;
    static const char *const files[] = {"libcublasLt.so.13", "libcublasLt.so.12", NULL};
    /* A driver runs no library of a later major version. */
    bench_library library = {"cuBLASLt", "SMFORGE_CUBLASLT", files + (rig->driver->version < 13000)};
    cublaslt *lt = state;
#define SYMBOL(name, parameters) {"cublasLt" #name, (void *)&lt->name},
    const bench_symbol symbols[] = {LT_FUNCTIONS(SYMBOL) SYMBOL(GetVersion, (void))};
#undef SYMBOL
    void *handle = NULL;
    uint64_t workspace_bytes = WORKSPACE_BYTES;
    SMF_TRY(bench_library_open(&library, &handle, error));
    SMF_TRY(bench_library_bind(handle, library.title, symbols, SMF_COUNT_OF(symbols), error));
    size_t number = lt->GetVersion();
    smf_format(version, BENCH_VERSION_SIZE, "cuBLASLt %zu.%zu.%zu", number / 10000, number / 100 % 100,
               number % 100);
    SMF_TRY(bench_reserve_workspace(rig, WORKSPACE_BYTES, error));
    SMF_TRY(CALL(lt, error, Create, &lt->handle));
    SMF_TRY(CALL(lt, error, MatmulPreferenceCreate, &lt->preference));
    return CALL(lt, error, MatmulPreferenceSetAttribute, lt->preference, LT_MAX_WORKSPACE, &workspace_bytes,
                sizeof workspace_bytes);
}

static void forget_work(cublaslt *lt) {
    void **layouts[] = {&lt->w_layout, &lt->x_layout, &lt->y_layout};
    for (size_t i = 0; i < SMF_COUNT_OF(layouts); i++) {
        if (*layouts[i])
            lt->MatrixLayoutDestroy(*layouts[i]);
        *layouts[i] = NULL;
    }
    if (lt->product)
        lt->MatmulDescDestroy(lt->product);
    lt->product = NULL;
    bench_microscaled_release(&lt->microscaled);
}

static void close_peer(void *state) {
    cublaslt *lt = state;
    forget_work(lt);
    if (lt->preference)
        lt->MatmulPreferenceDestroy(lt->preference);
    if (lt->handle)
        lt->Destroy(lt->handle);
}

/* `format` is an smf_dtype, or SMF_FORMAT_E2M1. */
static smf_status describe_matrix(const cublaslt *lt, void **layout, int format, int64_t rows,
                                  int64_t row_length, int64_t stride, smf_error *error) {
    static const int types[SMF_FORMAT_END] = {[SMF_DTYPE_F32] = LT_F32,
                                              [SMF_DTYPE_F16] = LT_F16,
                                              [SMF_DTYPE_BF16] = LT_BF16,
                                              [SMF_DTYPE_FP8_E4M3] = LT_E4M3,
                                              [SMF_FORMAT_E2M1] = LT_E2M1};
    return CALL(lt, error, MatrixLayoutCreate, layout, types[format], (uint64_t)row_length, (uint64_t)rows,
                stride);
}

static smf_status point_at_scales(const cublaslt *lt, int attribute, const void *scales, smf_error *error) {
    return CALL(lt, error, MatmulDescSetAttribute, lt->product, attribute, (const void *)&scales,
                sizeof scales);
}

static smf_status describe_scales(const cublaslt *lt, int32_t mode, const void *of_w, const void *of_x,
                                  smf_error *error) {
    SMF_TRY(CALL(lt, error, MatmulDescSetAttribute, lt->product, LT_A_SCALE_MODE, &mode, sizeof mode));
    SMF_TRY(CALL(lt, error, MatmulDescSetAttribute, lt->product, LT_B_SCALE_MODE, &mode, sizeof mode));
    SMF_TRY(point_at_scales(lt, LT_A_SCALES, of_w, error));
    return point_at_scales(lt, LT_B_SCALES, of_x, error);
}

static smf_status describe_dense(cublaslt *lt, const bench_work *work, smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    SMF_TRY(describe_matrix(lt, &lt->w_layout, (int)op->weight_dtype, op->n, op->k, op->k, error));
    SMF_TRY(
        describe_matrix(lt, &lt->x_layout, (int)op->input_dtype, work->call.shape.rows, op->k, op->k, error));
    if (op->scales == SMF_SCALES_NONE)
        return SMF_OK;
    return describe_scales(lt, LT_SCALE_VECTOR, bench_operand(work, "w_scale", 0),
                           bench_operand(work, "x_scale", 0), error);
}

/* It reads the engine's own packed weights, so a right result also confirms their layout. */
static smf_status describe_microscaled(cublaslt *lt, bench_rig *rig, const bench_work *work,
                                       smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    bench_microscaled *operands = &lt->microscaled;
    int format = op->weight_format == SMF_WEIGHTS_MXFP8 ? SMF_DTYPE_FP8_E4M3 : SMF_FORMAT_E2M1;
    SMF_TRY(bench_microscaled_create(rig, work, operands, error));
    SMF_TRY(describe_matrix(lt, &lt->w_layout, format, op->n, op->k, operands->w_stride, error));
    SMF_TRY(
        describe_matrix(lt, &lt->x_layout, format, work->call.shape.rows, op->k, operands->x_stride, error));
    return describe_scales(lt, op->weight_format == SMF_WEIGHTS_NVFP4 ? LT_SCALE_16_UE4M3 : LT_SCALE_32_UE8M0,
                           (char *)bench_operand(work, "packed", 0) + operands->w_scales, operands->x_scales,
                           error);
}

static smf_status describe_work(cublaslt *lt, bench_rig *rig, const bench_work *work, smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    int32_t transposed = LT_TRANSPOSED;
    forget_work(lt);
    SMF_TRY(describe_matrix(lt, &lt->y_layout, (int)op->output_dtype, work->call.shape.rows, op->n, op->n,
                            error));
    SMF_TRY(CALL(lt, error, MatmulDescCreate, &lt->product, LT_COMPUTE_F32, LT_F32));
    SMF_TRY(
        CALL(lt, error, MatmulDescSetAttribute, lt->product, LT_TRANSPOSE_A, &transposed, sizeof transposed));
    return op->weight_format ? describe_microscaled(lt, rig, work, error) : describe_dense(lt, work, error);
}

static smf_status launch(bench_rig *rig, const void *state, const bench_work *work, int copy,
                         smf_error *error) {
    const algorithm *chosen = state;
    const cublaslt *lt = chosen->lt;
    const bench_microscaled *operands = &lt->microscaled;
    const float scale = operands->x ? operands->global_scale : 1, zero = 0;
    const char *w = bench_operand(work, operands->x ? "packed" : "w", copy);
    const void *x = operands->x ? operands->x : bench_operand(work, "x", copy);
    void *y = bench_operand(work, "y", copy);
    if (operands->x)
        SMF_TRY(point_at_scales(lt, LT_A_SCALES, w + operands->w_scales, error));
    return CALL(lt, error, Matmul, lt->handle, lt->product, &scale, w + operands->w, lt->w_layout, x,
                lt->x_layout, &zero, y, lt->y_layout, y, lt->y_layout, chosen->heuristic->algorithm,
                rig->workspace, WORKSPACE_BYTES, rig->stream);
}

static smf_status enter(void *state, bench_rig *rig, const bench_work *work, bench_contender *contender,
                        smf_error *error) {
    cublaslt *lt = state;
    int count = 0;
    SMF_TRY(describe_work(lt, rig, work, error));
    SMF_TRY(CALL(lt, error, MatmulAlgoGetHeuristic, lt->handle, lt->product, lt->w_layout, lt->x_layout,
                 lt->y_layout, lt->y_layout, lt->preference, HEURISTICS, lt->heuristics, &count));
    bench_contender candidates[HEURISTICS];
    for (int i = 0; i < count; i++) {
        lt->algorithms[i] = (algorithm){.lt = lt, .heuristic = &lt->heuristics[i]};
        candidates[i] = (bench_contender){
            .name = "cuBLASLt", .work = work, .state = &lt->algorithms[i], .launch = launch};
    }
    return bench_enter_fastest(rig, candidates, (size_t)count, contender, error);
}

const bench_peer bench_cublaslt = {.title = "cuBLASLt",
                                   .state_size = sizeof(cublaslt),
                                   .open = open_peer,
                                   .enter = enter,
                                   .close = close_peer};
