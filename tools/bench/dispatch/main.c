/* The program that tools/bench/dispatch-cost runs under callgrind. It plans a profile for each target, binds
 * the plan to a driver that does nothing, and calls smf_gemm for the last row count of every route. Callgrind
 * dumps its counts at each call's first launch, and again at its end under the call's description. */
#include "bench/idle_driver.h"
#include "internal/calls.h"
#include "internal/support.h"

#include <smforge/smforge.h>

#include <stdio.h>
#include <valgrind/callgrind.h>

enum {
    ROW_PADDING = 64
};

static const size_t TENSOR_BYTES = (size_t)1 << 44;
static smf_device_properties device;
static bool has_launched;

static CUresult idle_launch(void) {
    if (!has_launched)
        CALLGRIND_DUMP_STATS_AT("launch");
    has_launched = true;
    return CUDA_SUCCESS;
}

/* Nothing reads the tensors, but they must not overlap. */
static void *tensor(uintptr_t index) {
    return (void *)(index * TENSOR_BYTES);
}

static smf_status measure(const smf_op *op, const smf_route *route, int64_t padding, smf_error *error) {
    const smf_op_desc *desc = &smf_op_plan_of(op)->desc;
    const float *scale = desc->scales == SMF_SCALES_NONE ? NULL : tensor(1);
    smf_gemm_args args = {.struct_size = sizeof args,
                          .m = route->max_rows,
                          .x = tensor(2),
                          .w = tensor(3),
                          .y = tensor(4),
                          .x_stride = desc->k + padding,
                          .w_stride = desc->k,
                          .y_stride = desc->n,
                          .x_scale = scale,
                          .w_scale = scale,
                          .workspace = tensor(5),
                          .workspace_bytes = TENSOR_BYTES};
    char label[256];
    smf_format(label, sizeof label, "call sm_%d %s %s %lld %s", (int)smf_device_cc(&device),
               padding ? "strided" : "dense", desc->name, (long long)args.m, route->variant);
    has_launched = false;
    SMF_TRY(smf_gemm(op, &args, error));
    CALLGRIND_DUMP_STATS_AT(label);
    return SMF_OK;
}

static smf_status measure_context(const smf_context *context, smf_error *error) {
    for (size_t i = 0; i < smf_op_count(context); i++) {
        const smf_op *op = smf_op_at(context, i);
        const smf_op_plan *plan = smf_op_plan_of(op);
        for (size_t r = 0; plan->desc.kind == SMF_OP_GEMM && r < plan->route_count; r++) {
            SMF_TRY(measure(op, &plan->routes[r], 0, error));
            SMF_TRY(measure(op, &plan->routes[r], ROW_PADDING, error));
        }
    }
    return SMF_OK;
}

static smf_status measure_target(const smf_engine *engine, smf_compute_capability cc, smf_error *error) {
    smf_context *context = NULL;
    device = smf_device_properties_default();
    SMF_TRY(smf_device_describe(smf_architecture_serving(cc)->typical_device, &device, error));
    smf_driver driver = bench_idle_driver(&device);
    driver.cuLaunchKernel = (__typeof__(driver.cuLaunchKernel))(void (*)(void))idle_launch;
    driver.cuLaunchKernelEx = (__typeof__(driver.cuLaunchKernelEx))(void (*)(void))idle_launch;
    SMF_TRY(smf_context_create(engine, &driver, &device, NULL, &context, error));
    smf_status status = measure_context(context, error);
    smf_context_destroy(context);
    return status;
}

int main(int count, char **words) {
    smf_error error = {.message = "usage: dispatch-calls PROFILE"};
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    bool is_fine = count == 2 && smf_config_load(words[1], &config, &error) == SMF_OK &&
                   smf_plan_create(config, NULL, &plan, &error) == SMF_OK &&
                   bench_engine_without_code(plan, &engine, &error) == SMF_OK;
    CALLGRIND_START_INSTRUMENTATION;
    for (size_t i = 0; is_fine && i < plan->target_count; i++)
        is_fine = measure_target(engine, plan->targets[i].cc, &error) == SMF_OK;
    if (!is_fine)
        fprintf(stderr, "%s\n", error.message);
    smf_engine_close(engine);
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return !is_fine;
}
