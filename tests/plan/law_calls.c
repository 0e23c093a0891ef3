/* Calls go through the real runtime to a driver that only holds them to CUDA's documented limits. */
#include "plan/laws.h"

#include "bench/idle_driver.h"
#include "compile/cubin.h"
#include "engine/engine.h"
#include "internal/calls.h"
#include "plan/calls.h"
#include "support/launch_limits.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    RANDOM_CALLS = 24, /* of each operation, besides those at the ends of its routes */
};

/* The driver's entry points carry no user data. */
static struct {
    const sample *drawn;
    const smf_target_plan *target;
    int launches;
    smf_error fault;
} watch;

/* Whether each parameter takes the whole of its value, as far as the PTX tells. */
static smf_status check_parameters(const smf_kernel *kernel, void **arguments, smf_error *error) {
    char *ptx = NULL;
    SMF_TRY(smf_blob_unpack(&kernel->ptx, &ptx, error));
    smf_arena arena = {0};
    uint32_t *bytes = NULL;
    size_t count = smf_ptx_parameters(ptx, smf_kernel_entry(kernel), &arena, &bytes);
    int cut = -1;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        memcpy(&value, arguments[i], sizeof value);
        if (bytes[i] == sizeof(uint32_t) && value > UINT32_MAX)
            cut = (int)i;
    }
    smf_arena_release(&arena);
    free(ptx);
    REQUIRE(count > 0, "the PTX of %s declares no parameters", kernel->name);
    REQUIRE(cut < 0, "parameter %d of %s has 32 bits, and its argument more", cut, kernel->name);
    return SMF_OK;
}

static smf_status check_launch(const CUlaunchConfig *launch, const smf_kernel *kernel, void **arguments,
                               smf_error *error) {
    const smf_device_properties *device = &watch.drawn->device;
    REQUIRE(launch_is_within_limits(launch),
            "%s has a grid of %u x %u x %u, %u threads and %u B of shared memory", kernel->name,
            launch->gridDimX, launch->gridDimY, launch->gridDimZ, launch->blockDimX, launch->sharedMemBytes);
    REQUIRE(launch->sharedMemBytes + (unsigned)kernel->static_shared_bytes <=
                device->shared_memory_optin_bytes,
            "%s asks for %u B of shared memory", kernel->name, launch->sharedMemBytes);
    REQUIRE(launch->numAttrs == 0 || device->compute_capability_major >= 9, "%s starts early before sm_90",
            kernel->name);
    for (size_t i = 0; i < kernel->defines.count; i++)
        REQUIRE(strcmp(kernel->defines.items[i], "GEMM_CLUSTER=2") != 0 || launch->gridDimX % 2 == 0,
                "%s has %u blocks in clusters of two", kernel->name, launch->gridDimX);
    bool is_compiled = kernel->registers > 0;
    return is_compiled ? check_parameters(kernel, arguments, error) : SMF_OK;
}

static CUresult launch_ex(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    (void)extra;
    watch.launches++;
    const smf_kernel *kernel = smf_target_kernel(watch.target, (const char *)function);
    return check_launch(config, kernel, arguments, &watch.fault) == SMF_OK ? CUDA_SUCCESS
                                                                           : CUDA_ERROR_INVALID_VALUE;
}

static CUresult launch(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                       unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                       void **arguments, void **extra) {
    CUlaunchConfig config = {x, y, z, block_x, block_y, block_z, shared_bytes, stream, NULL, 0};
    return launch_ex(&config, function, arguments, extra);
}

typedef struct tensor_map {
    uint64_t element_bytes, swizzle_bytes;
    unsigned rank;
    uintptr_t base;
    const cuuint64_t *dims, *byte_strides;
    const cuuint32_t *box;
} tensor_map;

static smf_status check_map(const tensor_map *map, smf_error *error) {
    uint64_t row_bytes = map->box[0] * map->element_bytes;
    REQUIRE(watch.drawn->device.compute_capability_major >= 9, "a tensor map before sm_90");
    REQUIRE(map->base % 16 == 0, "a tensor map's address is not aligned");
    REQUIRE(row_bytes % 16 == 0 && (!map->swizzle_bytes || row_bytes <= map->swizzle_bytes),
            "a tensor map's box is %" PRIu64 " B wide", row_bytes);
    for (unsigned i = 0; i < map->rank; i++) {
        uint64_t stride = i ? map->byte_strides[i - 1] : 0;
        REQUIRE(map->dims[i] - 1 <= UINT32_MAX && map->box[i] - 1 < 256 && stride % 16 == 0 &&
                    stride >> 40 == 0,
                "axis %u of a tensor map has size %" PRIu64 ", box %u and stride %" PRIu64, i,
                (uint64_t)map->dims[i], map->box[i], stride);
    }
    return SMF_OK;
}

static CUresult encode(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank, void *base,
                       const cuuint64_t *dims, const cuuint64_t *byte_strides, const cuuint32_t *box,
                       const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                       CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    (void)encoded, (void)steps, (void)interleave, (void)promotion, (void)fill;
    cr_assert(type <= CU_TENSOR_MAP_DATA_TYPE_UINT32 || type == CU_TENSOR_MAP_DATA_TYPE_UINT64);
    tensor_map map = {type == CU_TENSOR_MAP_DATA_TYPE_UINT64 ? 8 : 1U << type,
                      swizzle ? 16U << swizzle : 0,
                      rank,
                      (uintptr_t)base,
                      dims,
                      byte_strides,
                      box};
    return check_map(&map, &watch.fault) == SMF_OK ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static smf_status check_call(const smf_op *op, int64_t rows, dice *random, smf_error *error) {
    watch.launches = 0;
    watch.fault.status = SMF_OK;
    smf_status status = make_random_call(op, rows, random, error);
    if (watch.fault.status != SMF_OK)
        smf_error_append(error, "; %s", watch.fault.message);
    SMF_TRY(status);
    const smf_op_desc *desc = &smf_op_plan_of(op)->desc;
    REQUIRE(watch.launches > 0, "%s: a call of %" PRId64 " rows launches nothing", desc->name, rows);
    return SMF_OK;
}

static smf_status check_calls(const smf_context *context, smf_error *error) {
    dice random = {.seed = ~watch.drawn->seed};
    for (size_t i = 0; i < smf_op_count(context); i++) {
        const smf_op *op = smf_op_at(context, i);
        const smf_op_plan *plan = smf_op_plan_of(op);
        if (plan->desc.n * plan->desc.k * smf_max(plan->desc.experts, 1) > MAX_TENSOR_VALUES)
            continue;
        EACH_ROUTE(route, plan) {
            SMF_TRY(check_call(op, route->min_rows, &random, error));
            SMF_TRY(check_call(op, route->max_rows, &random, error));
        }
        for (int call = 0; call < RANDOM_CALLS; call++)
            SMF_TRY(check_call(op, roll_size(&random, plan->max_tokens), &random, error));
    }
    return SMF_OK;
}

smf_status engine_calls_launch_legally(const sample *drawn, const smf_engine *engine, smf_error *error) {
    smf_driver driver = bench_idle_driver(&drawn->device);
    driver.cuLaunchKernel = launch;
    driver.cuLaunchKernelEx = launch_ex;
    driver.cuTensorMapEncodeTiled = encode;
    watch.drawn = drawn;
    watch.target = smf_engine_plan(engine)->targets;
    smf_context *context = NULL;
    SMF_TRY(smf_context_create(engine, &driver, &drawn->device, NULL, &context, error));
    smf_status status = check_calls(context, error);
    smf_context_destroy(context);
    return status;
}

smf_status valid_calls_launch_legally(const sample *drawn, smf_plan *plan, smf_error *error) {
    smf_engine *engine = NULL;
    SMF_TRY(bench_engine_without_code(plan, &engine, error));
    smf_status status = engine_calls_launch_legally(drawn, engine, error);
    smf_engine_close(engine);
    return status;
}
