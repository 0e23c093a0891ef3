/* Binding whatever engine has opened, and calling it as its own descriptions say. */
#include "fuzz/readers/properties.h"
#include "fuzz/readers/readers.h"

#include "base/arithmetic.h"
#include "bench/idle_driver.h"
#include "engine/engine.h"
#include "oracle/oracle.h"
#include "support/launch_limits.h"

enum {
    CPU_ROWS = 2,
    MAX_CUSTOM_ARGUMENTS = 4,
    MAX_CPU_ELEMENTS = 1 << 16,
};

/* On the CPU each tensor is a block of zeros of just its size, so that ASan sees any access beyond it. On a
 * GPU it is only an address, far from the others. */
typedef struct call {
    const smf_op *op;
    const smf_op_desc *desc;
    int64_t rows;
    bool on_cpu;
    smf_arena memory;
    uintptr_t gpu_tensors;
} call;

/* Returns a tensor's memory, or NULL if it is too large to compute with; the call is then refused. */
static void *memory_for(call *c, const harness_call *made, const harness_tensor *tensor) {
    if (!c->on_cpu)
        return (void *)(++c->gpu_tensors << 44);
    int64_t count = harness_span(tensor);
    void *memory = count > MAX_CPU_ELEMENTS
                       ? NULL
                       : smf_arena_alloc(&c->memory, (size_t)smf_bytes_of(tensor->format, count), 1);
    for (int64_t i = 0; memory && harness_reads_indices(tensor) && i < count; i++)
        harness_store_index(
            tensor, memory, i,
            oracle_of(c->desc->kind)
                ->choose_index(made, tensor, i / tensor->width, i % tensor->width, i / tensor->width));
    return memory;
}

static smf_status make_call(call *c, smf_error *error) {
    harness_call made;
    harness_call_start(&made, c->desc,
                       (smf_call_shape){.rows = c->rows, .sequences = 1, .max_kv_len = CPU_ROWS + 1});
    if (oracle_of(c->desc->kind)->choose_sizes)
        oracle_of(c->desc->kind)->choose_sizes(&made, c->rows);
    SMF_TRY(harness_call_lay_out(&made, c->rows % 3 ? HARNESS_EVERY_OPTION : 0, error));
    if (!c->on_cpu && c->rows % 2 == 1)
        harness_call_spread(&made, made.tensors, (int64_t[SMF_MAX_RANK - 1]){made.tensors[0].width}, false);
    HARNESS_EACH(tensor, &made)
        if (tensor->is_present)
            harness_place(&made.args, tensor, memory_for(c, &made, tensor));
    harness_launch launch = {SMF_DISPATCH, .workspace = c->on_cpu ? NULL : (void *)(++c->gpu_tensors << 44),
                             .workspace_bytes = c->on_cpu ? 0 : UINT32_MAX};
    return harness_call_launch(c->op, &made.args, &launch, error);
}

static void count(fuzz_calls *counts, bool succeeded) {
    counts->made++;
    counts->succeeded += succeeded;
}

static bool query_and_call(call c) {
    smf_error error;
    smf_call_shape shape = {.struct_size = sizeof shape, .rows = c.rows};
    smf_op_details details = {.struct_size = sizeof details};
    size_t bytes = 0;
    if (ACCEPTS(smf_op_info(c.op, &shape, &details, &error)))
        REQUIRE(details.variant && details.numerics);
    ACCEPTS(smf_op_workspace_bytes(c.op, &shape, &bytes, &error));
    bool succeeded = ACCEPTS(make_call(&c, &error));
    smf_arena_release(&c.memory);
    return succeeded;
}

static void call_operations(const smf_context *context, const smf_target_plan *target, fuzz_calls *counts) {
    for (size_t i = 0; i < target->op_count; i++) {
        smf_error error;
        const smf_op_plan *plan = &target->ops[i];
        call c = {.desc = &plan->desc, .rows = CPU_ROWS, .on_cpu = target->cc == SMF_CC_NONE};
        REQUIRE_OK(smf_op_find(context, plan->desc.name, &c.op, &error));
        REQUIRE(c.op == smf_op_at(context, i));
        count(counts, query_and_call(c));
        for (size_t r = 0; !c.on_cpu && r < 2 * plan->route_count; r++) {
            const smf_route *route = &plan->routes[r / 2];
            c.rows = smf_max(1, r % 2 ? route->max_rows : route->min_rows);
            count(counts, query_and_call(c));
        }
    }
}

static void call_custom_kernels(const smf_context *context, fuzz_calls *counts) {
    const smf_custom_kernel *kernel = NULL, *found = NULL;
    for (size_t i = 0; (kernel = smf_custom_kernel_at(context, i)); i++) {
        smf_error error;
        smf_custom_kernel_details details = {.struct_size = sizeof details};
        REQUIRE_OK(smf_custom_kernel_info(kernel, &details, &error));
        REQUIRE_OK(smf_custom_kernel_find(context, details.name, &found, &error));
        REQUIRE(found == kernel);
        void *arguments[MAX_CUSTOM_ARGUMENTS] = {&details, &details, &details, &details};
        smf_custom_kernel_args args = {
            .arguments = arguments,
            .argument_count = (size_t)smf_min((int64_t)details.parameter_count, MAX_CUSTOM_ARGUMENTS),
            .struct_size = sizeof args,
            .grid = {1},
            .block = {32},
            .shared_bytes = details.max_shared_bytes};
        count(counts, ACCEPTS(smf_custom_kernel_launch(kernel, &args, &error)));
    }
}

/* The runtime must refuse what CUDA's limits do not allow. */
static CUresult check_configured_launch(const CUlaunchConfig *config, CUfunction function, void **parameters,
                                        void **extra) {
    (void)parameters, (void)extra;
    REQUIRE(function && launch_is_within_limits(config));
    return CUDA_SUCCESS;
}

static CUresult check_launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                             CUstream stream, void **parameters, void **extra) {
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, NULL,    0};
    return check_configured_launch(&config, function, parameters, extra);
}

static void bind_and_call(const smf_engine *engine, const smf_device_properties *device, fuzz_calls *counts) {
    smf_error error;
    smf_context *context = NULL;
    const smf_bind_options options = {.struct_size = sizeof options, .cpu_threads = 1};
    smf_driver driver = bench_idle_driver(device);
    driver.cuLaunchKernel = check_launch;
    driver.cuLaunchKernelEx = check_configured_launch;
    bool passes_check = ACCEPTS(smf_engine_check(engine, device, &options, NULL, &error));
    if (!ACCEPTS(smf_context_create(engine, &driver, device, &options, &context, &error)))
        return;
    REQUIRE(passes_check);
    call_operations(context, smf_engine_target(engine, smf_context_binding(context).target), counts);
    call_custom_kernels(context, counts);
    smf_context_destroy(context);
}

fuzz_calls fuzz_call_everything(const smf_engine *engine) {
    /* An exact cubin, a compatible one, one that takes PTX, and one without tensor cores. */
    static const char *const cards[] = {"h100", "l4", "rtx-5090", "gtx-1650"};
    static smf_device_properties devices[SMF_COUNT_OF(cards) + 1];
    smf_error error;
    fuzz_calls counts = {0};
    for (size_t i = 0; i < SMF_COUNT_OF(devices); i++) {
        if (devices[i].struct_size == 0) {
            devices[i].struct_size = sizeof devices[i];
            REQUIRE_OK(i < SMF_COUNT_OF(cards)
                           ? smf_device_describe(cards[i], &devices[i], &error)
                           : smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &devices[i], &error));
        }
        bind_and_call(engine, &devices[i], &counts);
    }
    return counts;
}
