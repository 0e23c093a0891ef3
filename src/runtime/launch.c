/* Following a route on a GPU. Whatever can be wrong with a call is found before anything is launched. */
#include "runtime/tensor_map.h"

#include <inttypes.h>

typedef struct grid_size {
    int64_t x, y, z;
} grid_size;

SMF_INLINE smf_status run_program(const smf_op *op, const smf_bound_route *route, const smf_program *program,
                                  int64_t *slots, smf_error *error) {
    if (smf_program_run(program, slots))
        return SMF_OK;
    return SMF_REFUSE(op, error,
                      "the call's sizes overflow, or divide by zero, in the route %s; make a smaller call",
                      route->plan->variant);
}

smf_status smf_route_at(const smf_op *op, size_t index, const smf_bound_route **route, smf_error *error) {
    if (index >= op->plan->route_count)
        return SMF_REFUSE(op, error, "there is no route %zu among its %zu", index, op->plan->route_count);
    *route = &op->routes[index];
    return SMF_OK;
}

static smf_status admit(const smf_op *op, const smf_bound_route *route, int64_t *slots, smf_error *error) {
    SMF_TRY(run_program(op, route, &route->program.guard, slots, error));
    if (slots[route->program.when])
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s: the route %s takes only calls with %s",
                    op->plan->desc.name, route->plan->variant, route->plan->when);
}

smf_status smf_route_choose(const smf_op *op, smf_frame *frame, const smf_bound_route **chosen,
                            smf_error *error) {
    int64_t *slots = frame->slots, rows = slots[op->rows];
    if (*chosen)
        return admit(op, *chosen, slots, error);
    for (const smf_bound_route *route = op->routes; route != op->routes_end; route++) {
        if (rows > route->max_rows || rows < route->min_rows)
            continue;
        if (route->has_guard)
            SMF_TRY(run_program(op, route, &route->program.guard, slots, error));
        if (!route->has_guard || slots[route->program.when]) {
            *chosen = route;
            return SMF_OK;
        }
    }
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                    "%s: no route takes this call of %lld rows; rebuild the engine", op->plan->desc.name,
                    (long long)rows);
}

smf_status smf_route_evaluate(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                              smf_error *error) {
    return run_program(op, route, &route->program.body, frame->slots, error);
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
    uintptr_t workspace = (uintptr_t)slots[SMF_SLOT_WORKSPACE], mask = SMF_WORKSPACE_ALIGNMENT - 1;
    if (workspace && needed <= given)
        return workspace & mask ? smf_refuse_address(op, "workspace", workspace, mask, error) : SMF_OK;
    return SMF_REFUSE(op, error,
                      "the route %s needs a workspace of %" PRId64
                      " bytes, and this call has %zu; size it by the operation's workspace_bytes",
                      route->plan->variant, (int64_t)needed, workspace ? given : 0);
}

static SMF_COLD smf_status map_failed(const smf_op *op, const smf_bound_map *map, CUresult result,
                                      smf_error *error) {
    /* Alignment was checked already, so only a stride can be past the driver's limits. */
    if (result == CUDA_ERROR_INVALID_VALUE)
        return SMF_REFUSE(op, error,
                          "the tensor at `%s` does not suit TMA, whose strides must be below 2^40 bytes",
                          map->slots.map->base);
    smf_status status = smf_driver_check(op->context->driver, result, "cuTensorMapEncodeTiled", error);
    return smf_prefix_failure(status, error, "%s: the tensor at `%s`: ", op->plan->desc.name,
                              map->slots.map->base);
}

static SMF_COLD smf_status launch_failed(const smf_op *op, const smf_bound_launch *launch, CUresult result,
                                         smf_error *error) {
    smf_status status = smf_driver_check(op->context->driver, result, "cuLaunchKernel", error);
    return smf_prefix_failure(status, error, "%s: kernel %s: ", op->plan->desc.name, launch->kernel->name);
}

/* Checks the grid and encodes the tensor maps. */
SMF_INLINE smf_status prepare_launch(const smf_op *op, const smf_bound_launch *launch, grid_size grid,
                                     smf_frame *frame, smf_error *error) {
    if ((uint64_t)grid.x > SMF_MAX_GRID_X || (uint64_t)(grid.y | grid.z) > SMF_MAX_GRID_YZ)
        return SMF_REFUSE(op, error,
                          "the kernel %s would need a grid of %" PRId64 " x %" PRId64 " x %" PRId64
                          " blocks, past what CUDA allows; make a smaller call",
                          launch->kernel->name, grid.x, grid.y, grid.z);
    const smf_driver *driver = op->context->driver;
    for (const smf_bound_map *map = launch->maps; map != launch->maps_end; map++) {
        CUresult result = smf_map_encode(driver, map, frame);
        if (result != CUDA_SUCCESS)
            return map_failed(op, map, result, error);
    }
    return SMF_OK;
}

SMF_INLINE smf_status start_launch(const smf_op *op, const smf_bound_launch *launch, grid_size grid,
                                   smf_frame *frame, bool may_overlap, CUstream stream, smf_error *error) {
    uintptr_t parameters[SMF_MAX_ARGUMENTS];
    for (size_t group = 0; group < SMF_MAX_ARGUMENTS; group += SMF_PARAMETER_GROUP) {
        for (size_t i = group; i < group + SMF_PARAMETER_GROUP; i++)
            parameters[i] = (uintptr_t)frame + launch->parameter_offsets[i];
        if (group + SMF_PARAMETER_GROUP >= launch->parameter_count)
            break;
    }

    const smf_driver *driver = op->context->driver;
    CUresult result;
    if (launch->is_dependent && may_overlap) {
        CUlaunchConfig config = launch->config;
        config.gridDimX = (unsigned)grid.x;
        config.gridDimY = (unsigned)grid.y;
        config.gridDimZ = (unsigned)grid.z;
        config.hStream = stream;
        result = driver->cuLaunchKernelEx(&config, launch->function, (void **)parameters, NULL);
    } else {
        result = driver->cuLaunchKernel(launch->function, (unsigned)grid.x, (unsigned)grid.y,
                                        (unsigned)grid.z, launch->config.blockDimX, 1, 1,
                                        launch->config.sharedMemBytes, stream, (void **)parameters, NULL);
    }
    return result == CUDA_SUCCESS ? SMF_OK : launch_failed(op, launch, result, error);
}

/* A launch that will happen. */
typedef struct ready_launch {
    const smf_bound_launch *bound;
    grid_size grid;
} ready_launch;

SMF_INLINE smf_status enqueue(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                              CUstream stream, smf_error *error) {
    const int64_t *slots = frame->slots;
    ready_launch ready[SMF_MAX_LAUNCHES], *end = ready;
    for (const smf_bound_launch *launch = route->launches; launch != route->launches_end; launch++) {
        grid_size grid = {slots[launch->grid[0]], slots[launch->grid[1]], slots[launch->grid[2]]};
        if (slots[launch->when] && grid.x && grid.y && grid.z) {
            SMF_TRY(prepare_launch(op, launch, grid, frame, error));
            *end++ = (ready_launch){launch, grid};
        }
    }

    size_t zeroed_bytes = (size_t)frame->slots[route->program.zeroed_bytes];
    if (zeroed_bytes > 0)
        SMF_TRY(SMF_CU(op->context->driver, error, cuMemsetD8Async,
                       (CUdeviceptr)frame->slots[SMF_SLOT_WORKSPACE], 0, zeroed_bytes, stream));
    /* The first kernel cannot be a dependent launch if it follows the memset rather than a kernel. */
    for (const ready_launch *next = ready; next != end; next++)
        SMF_TRY(start_launch(op, next->bound, next->grid, frame, zeroed_bytes == 0 || next != ready, stream,
                             error));
    return SMF_OK;
}

smf_status smf_route_launch(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                            smf_error *error) {
    SMF_TRY(smf_route_choose(op, frame, &route, error));
    SMF_TRY(smf_route_evaluate(op, route, frame, error));
    SMF_TRY(check_workspace(op, route, frame->slots, frame->workspace_bytes, error));
    CUstream stream = *(CUstream *)smf_frame_member(frame, &op->kind->stream);
    bool pushed = false;
    SMF_TRY(smf_gpu_enter(op->context, &pushed, error));
    return smf_gpu_leave(op->context, pushed, enqueue(op, route, frame, stream, error), error);
}
