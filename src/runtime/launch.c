/* Following a route on a GPU. Whatever can be wrong with a call is found before anything is launched. */
#include "runtime/call.h"

#include <inttypes.h>

static SMF_COLD void explain_workspace(const smf_op *op, const smf_bound_route *route, const int64_t *slots,
                                       size_t given, smf_error *error) {
    smf_explain_call(
        op, error,
        "the route %s needs a workspace of %" PRId64 " bytes, and this call has %zu; pass one of the "
        "size that smf_op_workspace_bytes gives",
        route->plan->variant, slots[route->program.workspace_bytes], slots[SMF_VAR_workspace] ? given : 0);
}

SMF_INLINE smf_status check_workspace(const smf_op *op, const smf_bound_route *route, const int64_t *slots,
                                      size_t given, smf_error *error) {
    uint64_t needed = (uint64_t)slots[route->program.workspace_bytes];
    if ((uint64_t)slots[route->program.zeroed_bytes] > needed)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "%s: the route %s clears more than its workspace; rebuild the engine",
                        op->plan->desc.name, route->plan->variant);
    if (needed == 0)
        return SMF_OK;
    const void *workspace = (const void *)(uintptr_t)slots[SMF_VAR_workspace];
    if (workspace && needed <= given)
        return smf_check_optional_pointer(op, "workspace", workspace, SMF_WORKSPACE_ALIGNMENT - 1, error);
    explain_workspace(op, route, slots, given, error);
    return SMF_ERROR_ARGUMENT;
}

/* The driver's enumerations count up from none in steps that double the bytes. */
static int steps_from(int32_t bytes, int32_t smallest) {
    return bytes == 0 ? 0 : 1 + __builtin_ctz((unsigned)(bytes / smallest));
}

static smf_status encode_map(const smf_driver *driver, const smf_map_program *program, const int64_t *slots,
                             CUtensorMap *encoded, smf_error *error) {
    static const CUtensorMapDataType types[] = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                                CU_TENSOR_MAP_DATA_TYPE_UINT32,
                                                CU_TENSOR_MAP_DATA_TYPE_UINT64};
    static const cuuint32_t element_strides[SMF_MAX_TENSOR_RANK] = {1, 1, 1, 1, 1};
    const smf_tensor_map *map = program->map;
    cuuint64_t dims[SMF_MAX_TENSOR_RANK], byte_strides[SMF_MAX_TENSOR_RANK - 1];
    cuuint32_t box[SMF_MAX_TENSOR_RANK];
    for (int i = 0; i < map->rank; i++) {
        dims[i] = (cuuint64_t)slots[program->dims[i]];
        uint64_t side = (uint64_t)slots[program->box[i]];
        box[i] = side < UINT32_MAX ? (cuuint32_t)side : UINT32_MAX;
        if (i > 0)
            byte_strides[i - 1] = (cuuint64_t)slots[program->byte_strides[i - 1]];
    }
    return SMF_CU(driver, error, cuTensorMapEncodeTiled, encoded,
                  types[steps_from(map->element_bytes, 1) - 1], (cuuint32_t)map->rank,
                  (void *)(uintptr_t)slots[program->base], dims, byte_strides, box, element_strides,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, (CUtensorMapSwizzle)steps_from(map->swizzle_bytes, 32),
                  (CUtensorMapL2promotion)steps_from(map->l2_promotion_bytes, 64),
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static __attribute__((noinline)) smf_status encode_maps(const smf_op *op, const smf_bound_route *route,
                                                        const smf_bound_launch *launch, smf_frame *frame,
                                                        smf_error *error) {
    CUtensorMap *encoded = frame->maps[launch - route->launches];
    for (size_t i = 0; i < launch->program.map_count; i++) {
        const smf_map_program *map = &launch->program.maps[i];
        smf_status status = encode_map(op->context->driver, map, frame->slots, &encoded[i], error);
        if (status != SMF_OK) {
            smf_error_prefix(error, "%s: the tensor at `%s` does not suit TMA: ", op->plan->desc.name,
                             map->map->base);
            return status;
        }
    }
    return SMF_OK;
}

/* A launch that will happen. */
typedef struct ready_launch {
    const smf_bound_launch *bound;
    unsigned grid[3];
} ready_launch;

/* Lists the launches that have work, with their tensor maps encoded, and moves *end past them. */
SMF_INLINE smf_status prepare(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                              ready_launch **end, smf_error *error) {
    const int64_t *slots = frame->slots;
    for (const smf_bound_launch *launch = route->launches; launch != route->launches_end; launch++) {
        const smf_launch_program *program = &launch->program;
        int64_t x = slots[program->grid[0]], y = slots[program->grid[1]], z = slots[program->grid[2]];
        if (!slots[program->when] || x == 0 || y == 0 || z == 0)
            continue;
        if ((uint64_t)x > SMF_MAX_GRID_X || (uint64_t)(y | z) > SMF_MAX_GRID_YZ)
            return SMF_REFUSE(op, error,
                              "the kernel %s would need a grid of %" PRId64 " x %" PRId64 " x %" PRId64
                              " blocks, past what CUDA allows; make a smaller call",
                              launch->kernel->name, x, y, z);
        *(*end)++ = (ready_launch){launch, {(unsigned)x, (unsigned)y, (unsigned)z}};
        if (program->map_count > 0)
            SMF_TRY(encode_maps(op, route, launch, frame, error));
    }
    return SMF_OK;
}

SMF_INLINE CUresult start_kernel(const smf_driver *driver, const ready_launch *ready, smf_frame *frame,
                                 bool may_overlap, CUstream stream) {
    const smf_bound_launch *launch = ready->bound;
    void *parameters[SMF_MAX_ARGUMENTS];
    for (size_t group = 0; group < launch->parameter_count; group += SMF_PARAMETER_GROUP)
        for (size_t i = 0; i < SMF_PARAMETER_GROUP; i++)
            parameters[group + i] = (char *)frame + launch->parameter_offsets[group + i];

    const unsigned *grid = ready->grid;
    unsigned threads = (unsigned)launch->kernel->threads,
             shared_bytes = (unsigned)launch->kernel->shared_bytes;
    if (!launch->is_dependent || !may_overlap)
        return driver->cuLaunchKernel(launch->function, grid[0], grid[1], grid[2], threads, 1, 1,
                                      shared_bytes, stream, parameters, NULL);
    static const CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                              .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {
        grid[0], grid[1], grid[2], threads, 1, 1, shared_bytes, stream, (CUlaunchAttribute *)&overlap, 1};
    return driver->cuLaunchKernelEx(&config, launch->function, parameters, NULL);
}

static SMF_COLD smf_status launch_failed(const smf_op *op, const smf_bound_launch *launch, CUresult result,
                                         smf_error *error) {
    smf_status status = smf_driver_check(op->context->driver, result, "cuLaunchKernel", error);
    smf_error_prefix(error, "%s: kernel %s: ", op->plan->desc.name, launch->kernel->name);
    return status;
}

SMF_INLINE smf_status enqueue(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                              CUstream stream, smf_error *error) {
    const smf_driver *driver = op->context->driver;
    ready_launch ready[SMF_MAX_LAUNCHES], *end = ready;
    SMF_TRY(prepare(op, route, frame, &end, error));

    size_t zeroed_bytes = (size_t)frame->slots[route->program.zeroed_bytes];
    if (zeroed_bytes > 0)
        SMF_TRY(SMF_CU(driver, error, cuMemsetD8Async, (CUdeviceptr)frame->slots[SMF_VAR_workspace], 0,
                       zeroed_bytes, stream));
    /* A kernel may start early only behind another kernel. */
    bool may_overlap = zeroed_bytes == 0;
    for (const ready_launch *next = ready; next != end; next++) {
        CUresult result = start_kernel(driver, next, frame, may_overlap, stream);
        if (result != CUDA_SUCCESS)
            return launch_failed(op, next->bound, result, error);
        may_overlap = true;
    }
    return SMF_OK;
}

smf_status smf_route_launch(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                            size_t workspace_bytes, CUstream stream, smf_error *error) {
    SMF_TRY(smf_route_run(op, route, &route->program.body, frame->slots, error));
    SMF_TRY(check_workspace(op, route, frame->slots, workspace_bytes, error));
    bool pushed = false;
    SMF_TRY(smf_gpu_enter(op->context, &pushed, error));
    return smf_gpu_leave(op->context, pushed, enqueue(op, route, frame, stream, error), error);
}
