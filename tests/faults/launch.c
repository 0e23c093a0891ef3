/* Each kind of launch, with real kernels. */
#include "base/arithmetic.h"
#include "faults/fixture.h"
#include "ops/list.h"

enum {
    TOKENS = 8,
    KEYS = 16,
    BYTES = 1 << 16,
};

/* What kernels find in memory. */
typedef struct tensors {
    _Alignas(256) char in[BYTES], out[BYTES], workspace[16 * BYTES];
    int64_t slots[TOKENS];
    int32_t positions[TOKENS], block_table[1], query_starts[2], kv_lengths[1];
} tensors;

static smf_context *context;
static tensors *on_device;

static void bind_to(smf_backend backend, bool check_pointers) {
    static tensors on_host = {
        .slots = {0, 1, 2, 3, 4, 5, 6, 7}, .query_starts = {0, TOKENS}, .kv_lengths = {KEYS}};
    smf_error error;
    load_simulator("h100");
    const char *profile = write_kernel_profile("profile.yaml", "sm_90");
    scratch_file(
        "profile.yaml",
        test_text(
            "%sdtype: f16\ntokens: 8\ncontext: 64\nops:\n"
            "- {name: gemm, gemm: {n: 256, k: 128}}\n"
            "- {name: packed, gemm: {n: 16, k: 32, weight_format: int4, group_size: 16, act_order: true}}\n"
            "- {name: attention, attention: {heads: 2, kv_heads: 1, head_dim: 64}}\n"
            "- {name: norm, norm: {width: 64}}\n"
            "- {name: rotary, rotary: {heads: 1, head_dim: 64}}\n"
            "- {name: activation, activation: {width: 64, function: silu}}\n"
            "- {name: cache_write, cache_write: {kv_heads: 1, head_dim: 64}}\n"
            "- {name: latent_attention, latent_attention: {heads: 2, head_dim: 64, latent_dim: 32, scale: "
            "1}}\n"
            "- {name: indexer, indexer: {heads: 2, head_dim: 64, top_k: 4}}\n"
            "- {name: convolution, convolution: {width: 64, taps: 2}}\n"
            "- {name: recurrence, recurrence: {rule: mamba2, heads: 1, head_dim: 8, value_dim: 8}}\n"
            "- {name: quantize, quantize: {width: 64}}\n"
            "- {name: routing, routing: {experts: 8, top_k: 2}}\n"
            "- {name: grouped_gemm, grouped_gemm: {n: 16, k: 64, experts: 2, top_k: 2}}\n"
            "- {name: combine, combine: {width: 64, top_k: 2}}\n"
            "- {name: log_softmax, log_softmax: {width: 64}}\n",
            read_text_file(profile)));
    smf_engine *engine = build_engine(profile);
    smf_selection_request request = smf_selection_request_pinned(backend);
    smf_device_properties device = smf_device_properties_default();
    smf_bind_options options = {
        .struct_size = sizeof options, .cpu_threads = 1, .check_pointers = check_pointers};
    ASSERT_OK(smf_select_device(NULL, &request, &device, &error));
    ASSERT_OK(smf_context_create(engine, NULL, &device, &options, &context, &error));
    smf_engine_close(engine);
    memset(on_host.in, 0x3C, sizeof on_host.in); /* a small number in every type */
    ASSERT_OK(smf_memory_alloc(context, sizeof on_host, (void **)&on_device, &error));
    ASSERT_OK(smf_memory_upload(context, on_device, &on_host, sizeof on_host, &error));
}

static const smf_op *op_named(const char *name) {
    smf_error error;
    const smf_op *op = NULL;
    ASSERT_OK(smf_op_find(context, name, &op, &error));
    return op;
}

/* After a failure the output may hold anything. */
static smf_status observe_output(smf_status status) {
    static char out[BYTES];
    smf_error error;
    ASSERT_OK(smf_memory_download(context, out, on_device->out, BYTES, &error));
    if (status == SMF_OK)
        observe(out, BYTES);
    memset(out, 0, BYTES);
    ASSERT_OK(smf_memory_upload(context, on_device->out, out, BYTES, &error));
    return status;
}

#define LAUNCH(kind, ...)                                                                                    \
    static smf_status kind(smf_error *error) {                                                               \
        char *in = on_device->in, *out = on_device->out;                                                     \
        smf_##kind##_args args = {.struct_size = sizeof args, __VA_ARGS__};                                  \
        return observe_output(UNDER_FAULTS(smf_##kind(op_named(#kind), &args, error)));                      \
    }
#define WORKSPACE .workspace = on_device->workspace, .workspace_bytes = sizeof on_device->workspace

LAUNCH(gemm, .m = TOKENS, .x = in, .w = in, .y = out, WORKSPACE)
LAUNCH(attention, .tokens = TOKENS, .sequences = 1, .pages = 1, .page_size = KEYS, .q = in, .k = in, .v = in,
       .out = out, .block_table = on_device->block_table, .query_starts = on_device->query_starts,
       .kv_lengths = on_device->kv_lengths, .table_stride = 1, WORKSPACE)
LAUNCH(norm, .tokens = TOKENS, .x = in, .y = out)
LAUNCH(rotary, .tokens = TOKENS, .q = in, .k = in + BYTES / 2, .q_out = out, .k_out = out + BYTES / 2,
       .positions = on_device->positions, .cos = (float *)in, .sin = (float *)in, .table_rows = 1)
LAUNCH(activation, .tokens = TOKENS, .x = in, .y = out)
LAUNCH(cache_write, .tokens = TOKENS, .k = in, .v = in, .slots = on_device->slots, .k_cache = out,
       .v_cache = out + BYTES / 2, .pages = 1, .page_size = KEYS)
#define LATENT_BATCH                                                                                         \
    .tokens = TOKENS, .sequences = 1, .pages = 1, .page_size = KEYS, .q = in, .cache = in,                   \
    .block_table = on_device->block_table, .query_starts = on_device->query_starts,                          \
    .kv_lengths = on_device->kv_lengths, .table_stride = 1, WORKSPACE
LAUNCH(latent_attention, LATENT_BATCH, .out = out)
LAUNCH(indexer, LATENT_BATCH, .weights = (float *)in, .indices = (int32_t *)out)
#define STATE_BATCH                                                                                          \
    .tokens = TOKENS, .sequences = 1, .slots = 1, .query_starts = on_device->query_starts,                   \
    .read_slots = on_device->positions, .write_slots = on_device->positions, .y = out,                       \
    .state = (void *)(out + BYTES / 2)
LAUNCH(convolution, STATE_BATCH, .x = in, .weight = in)
LAUNCH(recurrence, STATE_BATCH, .q = in, .k = in, .v = in, .a = in, .a_log = (float *)in,
       .dt_bias = (float *)in)
LAUNCH(quantize, .tokens = TOKENS, .x = in, .y = out, .scale = (float *)(out + BYTES / 2))
LAUNCH(routing, .tokens = TOKENS, .logits = in, .expert_ids = (int32_t *)out,
       .weights = (float *)(out + BYTES / 2))
LAUNCH(grouped_gemm, .tokens = TOKENS / 2, .x = in, .w = in, .expert_ids = on_device->positions, .y = out,
       WORKSPACE)
LAUNCH(combine, .tokens = TOKENS, .x = in, .y = out)
LAUNCH(log_softmax, .tokens = TOKENS, .x = in, .y = (float *)out)

#define LAUNCH_OF(kind, name) name,

static smf_status custom(smf_error *error) {
    const smf_custom_kernel *kernel = smf_custom_kernel_at(context, 0);
    void *out = on_device->out, *arguments[] = {&out};
    smf_custom_kernel_args args = {
        .struct_size = sizeof args, .grid = {1}, .block = {1}, .arguments = arguments, .argument_count = 1};
    return observe_output(UNDER_FAULTS(smf_custom_kernel_launch(kernel, &args, error)));
}

static smf_status pack_and_multiply(smf_error *error) {
    static const int32_t codes[4][16] = {{0x12345678}},
                         g_idx[32] = {1, 1, 1, 1, 1, 1, 1, 1, [24] = 1, 1, 1, 1, 1, 1, 1, 1};
    static const float scales[2][16] = {{1}, {2}};
    const smf_checkpoint_tensor layer[] = {{"qweight", "I32", (int64_t[]){4, 16}, 2, codes},
                                           {"scales", "F32", (int64_t[]){2, 16}, 2, scales},
                                           {"g_idx", "I32", (int64_t[]){32}, 1, g_idx}};
    _Alignas(16) char packed[2048];
    smf_pack_args packing = {sizeof packing, &(smf_checkpoint_layer){layer, 3}, 1, NULL, packed,
                             sizeof packed};
    smf_gemm_args args = {
        .struct_size = sizeof args, .m = TOKENS, .x = on_device->in, .packed = packed, .y = on_device->out};
    smf_status status = UNDER_FAULTS(smf_pack(op_named("packed"), &packing, &args.packed_layout, error));
    return observe_output(status == SMF_OK ? UNDER_FAULTS(smf_gemm(op_named("packed"), &args, error))
                                           : status);
}

static void sweep_gpu_launches(void) {
    scenario *const launches[] = {SMF_KIND_LIST(LAUNCH_OF) custom};
    for (size_t i = 0; i < SMF_COUNT_OF(launches); i++) {
        cr_expect_eq(count_calls(launches[i], FAULT_ALLOCATION), 0, "launch %zu allocates", i);
        sweep(launches[i], KIND(DRIVER));
    }
}

Test(launch, a_gpu_launch_allocates_nothing_and_reports_the_drivers_failures) {
    bind_to(SMF_BACKEND_CUDA, false);
    sweep_gpu_launches();
}

Test(slow_launch, with_pointer_checks) {
    bind_to(SMF_BACKEND_CUDA, true);
    sweep_gpu_launches();
}

Test(launch, on_the_cpu) {
    bind_to(SMF_BACKEND_CPU, false);
    scenario *const launches[] = {SMF_KIND_LIST(LAUNCH_OF)};
    for (size_t i = 0; i < SMF_COUNT_OF(launches); i++) {
        if (launches[i] == gemm || launches[i] == grouped_gemm || launches[i] == attention ||
            launches[i] == latent_attention || launches[i] == indexer)
            sweep(launches[i], KIND(ALLOCATION));
        else
            cr_expect_eq(count_calls(launches[i], FAULT_ALLOCATION), 0, "launch %zu allocates", i);
    }
    sweep(pack_and_multiply, KIND(ALLOCATION));
}
