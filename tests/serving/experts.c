/* A whole layer of experts in one CUDA graph, replayed while its tokens choose otherwise. */
#include "base/arithmetic.h"
#include "sim/control.h"
#include "support/support.h"

#include <smforge/smforge.h>

#include <cuda.h>
#include <math.h>

#define CUDA(name, ...)                                                                                      \
    cr_assert_eq(((__typeof__(name) *)dlsym(simulator, #name))(__VA_ARGS__), CUDA_SUCCESS, #name ": %s",     \
                 sim.last_error())
#define CALL(kind, name, ...)                                                                                \
    ASSERT_OK(smf_##kind(op_named(name),                                                                     \
                         &(smf_##kind##_args){sizeof(smf_##kind##_args), .stream = stream, __VA_ARGS__},     \
                         &error))
#define WORKSPACE .workspace = on_device->workspace, .workspace_bytes = sizeof on_device->workspace

enum {
    TOKENS = 9,
    EXPERTS = 512,
    TOP_K = 2,
    HIDDEN = 32,
    WIDTH = 16,
    MOST_LAUNCHES = 8, /* each grouped GEMM may first sort its pairs */
};

static const char profile[] =
    "targets: [sm_80, sm_90]\ndtype: f16\ntokens: {max: 18}\nops:\n"
    "- {name: router, gemm: {n: 512, k: 32}}\n"
    "- {name: routing, dtype: f32, routing: {experts: 512, top_k: 2, normalize: true}}\n"
    "- {name: up, grouped_gemm: {n: 32, k: 32, experts: 512, top_k: 2}}\n"
    "- {name: activation, activation: {width: 16, function: silu, gated: true}}\n"
    "- {name: down, grouped_gemm: {n: 32, k: 16, experts: 512, top_k: 2, grouping: by_choice}}\n"
    "- {name: combine, combine: {width: 32, top_k: 2}}\n";

typedef struct tensors {
    _Alignas(256) char workspace[1 << 20];
    uint16_t router[EXPERTS][HIDDEN], up[EXPERTS][2 * WIDTH][HIDDEN], down[EXPERTS][HIDDEN][WIDTH];
    uint16_t x[TOKENS][HIDDEN], y[TOKENS][HIDDEN];
    uint16_t gates[TOKENS][TOP_K][2 * WIDTH], hidden[TOKENS][TOP_K][WIDTH], results[TOKENS][TOP_K][HIDDEN];
    float logits[TOKENS][EXPERTS], weights[TOKENS][TOP_K];
    int32_t ids[TOKENS][TOP_K];
} tensors;

static smf_error error;
static smf_context *context;
static tensors *on_device;
static void *simulator;
static smf_sim_control sim;

static const smf_op *op_named(const char *name) {
    const smf_op *op = NULL;
    ASSERT_OK(smf_op_find(context, name, &op, &error));
    return op;
}

static void launch_layer(int64_t first, int64_t tokens, void *stream) {
    tensors *t = on_device;
    CALL(gemm, "router", .m = tokens, .x = t->x[first], .w = t->router, .y = t->logits,
         .out_dtype = SMF_DTYPE_F32, WORKSPACE);
    CALL(routing, "routing", .tokens = tokens, .logits = t->logits, .expert_ids = *t->ids,
         .weights = *t->weights);
    CALL(grouped_gemm, "up", .tokens = tokens, .x = t->x[first], .w = t->up, .expert_ids = *t->ids,
         .y = t->gates, WORKSPACE);
    CALL(activation, "activation", .tokens = tokens * TOP_K, .x = t->gates, .y = t->hidden);
    CALL(grouped_gemm, "down", .tokens = tokens, .x = t->hidden, .w = t->down, .expert_ids = *t->ids,
         .y = t->results, WORKSPACE);
    CALL(combine, "combine", .tokens = tokens, .x = t->results, .weights = *t->weights, .y = t->y);
}

/* The values repeat after `period`. */
static void fill(void *memory, size_t bytes, size_t period) {
    static uint16_t values[sizeof on_device->up / sizeof(uint16_t)];
    for (size_t i = 0; i < bytes / sizeof *values; i++) {
        float value = sinf((float)(i % period * (i % period + bytes) % 10007));
        smf_convert_from_f32(SMF_DTYPE_F16, &values[i], &value, 1);
    }
    ASSERT_OK(smf_memory_upload(context, memory, values, bytes, &error));
}

static void download(void *to, const void *from, size_t bytes) {
    ASSERT_OK(smf_context_synchronize(context, &error));
    ASSERT_OK(smf_memory_download(context, to, from, bytes, &error));
}

static void bind_layer(const char *card) {
    scratch_file("experts.yaml", profile);
    command_result built = run_command("smforge build experts.yaml -o experts.engine");
    cr_assert_eq(built.status, 0, "%s", built.err);
    use_simulator(card);
    simulator = dlopen(SIMULATOR_PATH, RTLD_NOW);
    cr_assert(simulator && smf_sim_control_load(simulator, &sim));
    smf_engine *engine = NULL;
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(smf_engine_open(scratch_path("experts.engine"), &engine, &error));
    ASSERT_OK(smf_device_probe(NULL, SMF_BACKEND_CUDA, 0, &device, &error));
    ASSERT_OK(smf_context_create(engine, NULL, &device, NULL, &context, &error));
    smf_engine_close(engine);
    ASSERT_OK(smf_memory_alloc(context, sizeof *on_device, (void **)&on_device, &error));
    fill(on_device->router, sizeof on_device->router, SIZE_MAX);
    fill(on_device->up, sizeof on_device->up, SIZE_MAX);
    fill(on_device->down, sizeof on_device->down, SIZE_MAX);
}

/* Returns the number of launches. */
static size_t replay_and_compare(CUgraphExec replay, CUstream stream, bool are_alike) {
    uint16_t together[TOKENS][HIDDEN], alone[HIDDEN];
    int32_t ids[TOKENS][TOP_K];
    fill(on_device->x, sizeof on_device->x, are_alike ? HIDDEN : SIZE_MAX);
    sim.clear_log();
    CUDA(cuGraphLaunch, replay, stream);
    size_t launches = 0;
    while (sim.launch_at(launches))
        launches++;
    download(together, on_device->y, sizeof together);
    download(ids, on_device->ids, sizeof ids);
    cr_assert_eq(ids[0][0] == ids[TOKENS - 1][0], are_alike);
    for (int token = 0; token < TOKENS; token += 4) {
        launch_layer(token, 1, stream);
        download(alone, on_device->y, sizeof alone);
        cr_assert_arr_eq(alone, together[token], sizeof alone, "token %d", token);
        float value = 0;
        smf_convert_to_f32(SMF_DTYPE_F16, &value, alone, 1);
        cr_assert(isnormal(value));
    }
    return launches;
}

static void check_graph(const char *card) {
    bind_layer(card);
    CUcontext primary = NULL;
    CUstream stream = NULL;
    CUgraph graph = NULL;
    CUgraphExec replay = NULL;
    CUDA(cuDevicePrimaryCtxRetain, &primary, 0);
    CUDA(cuCtxSetCurrent, primary);
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    /* A capture fails on any call that waits, and x holds no values yet. */
    CUDA(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    launch_layer(0, TOKENS, stream);
    CUDA(cuStreamEndCapture, stream, &graph);
    cr_assert_null(sim.launch_at(0));
    CUDA(cuGraphInstantiateWithFlags, &replay, graph, 0);

    size_t launches = replay_and_compare(replay, stream, false);
    cr_assert(launches >= 6 && launches <= MOST_LAUNCHES, "%zu launches", launches);
    cr_assert_eq(replay_and_compare(replay, stream, true), launches);
    CUDA(cuGraphExecDestroy, replay);
    CUDA(cuGraphDestroy, graph);
    smf_memory_free(context, on_device);
    smf_context_destroy(context);
}

Test(experts, a_graph_of_the_layer_follows_other_choices_on_sm_90) {
    check_graph("h100");
}

Test(slow_experts, a_graph_of_the_layer_follows_other_choices_on_sm_80) {
    check_graph("a100");
}
