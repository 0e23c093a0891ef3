#include "latent/rig.h"

#include "internal/support.h"
#include "oracle/latent.h"
#include "verify/engines.h"

#include <smforge/smforge.h>

enum {
    PAGE_SIZE = 24
};

static smf_arena kept;

static place open_place(const rig *on, smf_backend backend) {
    smf_error error;
    place opened = {0};
    smf_device_properties found = smf_device_properties_default();
    ASSERT_OK(smf_device_probe(on->driver, backend, 0, &found, &error));
    ASSERT_OK(smf_context_create(on->engine, on->driver, &found, NULL, &opened.context, &error));
    opened.op = smf_op_at(opened.context, 0);
    return opened;
}

rig rig_open(const char *device, const char *op, const char *globs) {
    smf_error error;
    rig opened = {
        .engine = build_variants(
            test_text("targets: %s\ndtype: f16\ntokens: 8192\ncontext: 131072\nops: [{name: op, %s}]\n",
                      device, op),
            globs)};
    cr_assert(smf_sim_control_load(dlopen(SIMULATOR_PATH, RTLD_NOW), &opened.sim));
    cr_assert(opened.sim.configure(&(smf_sim_settings){.devices = device}));
    ASSERT_OK(smf_driver_open(SIMULATOR_PATH, &opened.driver, &error));
    opened.gpu = open_place(&opened, SMF_BACKEND_CUDA);
    opened.cpu = open_place(&opened, SMF_BACKEND_CPU);
    return opened;
}

void rig_close(rig *opened) {
    smf_context_destroy(opened->gpu.context);
    smf_context_destroy(opened->cpu.context);
    smf_driver_close(opened->driver);
    smf_engine_close(opened->engine);
}

static bool has_name(const harness_tensor *tensor, const char *name) {
    return name && strcmp(tensor->operand->pointer.name, name) == 0;
}

/* The sequences' pages take turns. */
static int64_t index_at(const harness_call *call, batch work, const harness_tensor *tensor, int64_t i) {
    int64_t row = i / tensor->width, column = i % tensor->width;
    if (has_name(tensor, work.changed_index.operand) && i == work.changed_index.at)
        return work.changed_index.value;
    if (has_name(tensor, "indices"))
        return oracle_listed_key(&call->desc, 0, work.keys - work.tokens + row % work.tokens, column);
    if (has_name(tensor, "block_table"))
        return column * work.sequences + row;
    return has_name(tensor, "query_starts") ? i * work.tokens : work.keys;
}

/* Eighths, which every type holds. An indexer's sums of them are exact, and often equal. */
static float value_at(batch work, const harness_tensor *tensor, int64_t i) {
    int64_t row_values = tensor->parts * tensor->width, row = i / row_values;
    int64_t sequence = row / work.tokens, position = work.keys - work.tokens + row % work.tokens;
    int64_t column = i % row_values;
    if (!tensor->is_per_token) {
        sequence = row % work.sequences;
        position = row / work.sequences * PAGE_SIZE + column / tensor->width;
        column = -1 - column % tensor->width;
    }
    uint64_t hash = harness_hash(harness_hash((uint64_t)sequence, (uint64_t)position), (uint64_t)column);
    return (float)((int)(hash % 17) - 8) / 8;
}

static void *placed(const place *on, const harness_call *call, batch work, const harness_tensor *tensor) {
    smf_error error;
    SMF_SCOPED_ARENA(arena);
    size_t bytes = (size_t)smf_bytes_of(tensor->format, harness_span(tensor));
    char *host = smf_arena_alloc(&arena, bytes, 1);
    void *memory = NULL;
    cr_assert(host);
    for (int64_t i = 0; tensor->operand->role == SMF_READ && i < harness_span(tensor); i++) {
        if (harness_holds_indices(tensor))
            harness_store_index(tensor, host, i, index_at(call, work, tensor, i));
        else
            tensor->format->from_f32(host + smf_bytes_of(tensor->format, i),
                                     &(float){value_at(work, tensor, i)}, 1);
    }
    ASSERT_OK(smf_memory_alloc(on->context, bytes, &memory, &error));
    ASSERT_OK(smf_memory_upload(on->context, memory, host, bytes, &error));
    return memory;
}

static void fetch(const place *on, const harness_tensor *output, const void *memory, result *found) {
    smf_error error;
    size_t count = (size_t)harness_span(output);
    float *values = smf_arena_alloc(&kept, 2 * count, sizeof *values);
    cr_assert(values);
    ASSERT_OK(smf_memory_download(on->context, values + count, memory,
                                  (size_t)smf_bytes_of(output->format, (int64_t)count), &error));
    harness_widen(output, values, values + count, count);
    found->values = values;
    found->width = (size_t)(output->parts * output->width);
}

result run_batch(const place *on, batch work) {
    smf_error error;
    harness_call call;
    harness_call_start(&call, &smf_op_plan_of(on->op)->desc,
                       (smf_call_shape){sizeof call.shape, (int64_t)work.sequences * work.tokens,
                                        work.sequences, work.tokens, work.keys, PAGE_SIZE});
    *harness_size(&call, "pages") = work.sequences * smf_ceil_div(work.keys, PAGE_SIZE);
    ASSERT_OK(harness_call_lay_out(&call, 0, &error));
    void *memory[SMF_MAX_OPERANDS] = {0};
    HARNESS_EACH(tensor, &call)
        if (tensor->is_present)
            harness_place(&call.args, tensor,
                          memory[tensor - call.tensors] = placed(on, &call, work, tensor));
    harness_launch launch = {.route = SMF_DISPATCH};
    ASSERT_OK(smf_route_workspace_bytes(on->op, SMF_DISPATCH, &call.shape, &launch.workspace_bytes, &error));
    ASSERT_OK(smf_memory_alloc(on->context, launch.workspace_bytes + 1, &launch.workspace, &error));

    result found = {.cache = (uintptr_t)memory[harness_tensor_of(&call, "cache") - call.tensors]};
    found.status = harness_call_launch(on->op, &call.args, &launch, &found.error);
    if (found.status == SMF_OK)
        found.status = smf_context_synchronize(on->context, &found.error);
    cr_assert(found.status == SMF_OK || work.changed_index.operand, "%s", found.error.message);
    const harness_tensor *output =
        harness_tensor_of(&call, call.desc.kind == SMF_OP_INDEXER ? "indices" : "out");
    fetch(on, output, memory[output - call.tensors], &found);
    for (size_t i = 0; i < call.count; i++)
        smf_memory_free(on->context, memory[i]);
    smf_memory_free(on->context, launch.workspace);
    return found;
}
