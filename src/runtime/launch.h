/* The steps of one launch. They are inline, so that the commonest call is one straight run of code. */
#ifndef SMF_RUNTIME_LAUNCH_H
#define SMF_RUNTIME_LAUNCH_H

#include "runtime/call.h"

typedef struct smf_grid {
    int64_t x, y, z;
} smf_grid;

SMF_COLD void smf_explain_grid(const smf_op *op, const smf_bound_launch *launch, int64_t x, int64_t y,
                               int64_t z, smf_error *error);
SMF_COLD smf_status smf_map_failed(const smf_op *op, const smf_bound_map *map, CUresult result,
                                   smf_error *error);
SMF_COLD smf_status smf_launch_failed(const smf_op *op, const smf_bound_launch *launch, CUresult result,
                                      smf_error *error);

/* False if a side of the box is out of range. */
SMF_INLINE bool smf_map_gather(const smf_bound_map *map, cuuint32_t rank, const int64_t *slots,
                               smf_map_shape *shape) {
    uint64_t sides = 0;
    for (cuuint32_t i = 0; i < rank; i++) {
        shape->dims[i] = (cuuint64_t)slots[map->slots.dims[i]];
        sides |= (uint64_t)slots[map->slots.box[i]];
        shape->box[i] = (cuuint32_t)slots[map->slots.box[i]];
        if (i > 0)
            shape->byte_strides[i - 1] = (cuuint64_t)slots[map->slots.byte_strides[i - 1]];
    }
    return sides <= INT32_MAX;
}

/* Does the map's last element start within 128 KiB of its first? */
SMF_INLINE bool smf_map_is_small(const smf_bound_map *map, const smf_map_shape *shape) {
    const uint64_t limit = 128 << 10;
    uint64_t last = 0, stride = (uint64_t)map->slots.map->element_bytes;
    for (cuuint32_t i = 0;; stride = shape->byte_strides[i++]) {
        uint64_t reach = 0;
        if (__builtin_mul_overflow(shape->dims[i] - 1, stride, &reach) || reach >= limit - last)
            return false;
        last += reach;
        if (i + 1 == map->rank)
            return true;
    }
}

/* On Blackwell, the driver's map of a small tensor with gaps or overlaps causes sporadic illegal addresses.
 * NVIDIA's workaround is to clear this bit, which may mean something else on other architectures. */
SMF_INLINE void smf_map_repair(CUtensorMap *encoded) {
    encoded->opaque[1] &= ~(UINT64_C(1) << 21);
}

SMF_INLINE CUresult smf_map_encode(const smf_driver *driver, const smf_bound_map *map, smf_frame *frame) {
    static const cuuint32_t element_strides[SMF_MAX_TENSOR_RANK] = {1, 1, 1, 1, 1};
    smf_map_shape gathered;
    const smf_map_shape *shape = &map->fixed_shape;
    if (!map->has_fixed_shape) {
        shape = &gathered;
        /* A matrix gets a copy of the code without the loop. */
        if (map->rank == 2 ? !smf_map_gather(map, 2, frame->slots, &gathered)
                           : !smf_map_gather(map, map->rank, frame->slots, &gathered))
            return CUDA_ERROR_INVALID_VALUE;
    }
    CUtensorMap *encoded = (CUtensorMap *)((char *)frame + map->offset);
    CUresult result = driver->cuTensorMapEncodeTiled(
        encoded, map->type, map->rank, (void *)(uintptr_t)frame->slots[map->slots.base], shape->dims,
        shape->byte_strides, shape->box, element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE, map->swizzle,
        map->promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (map->may_need_repair && result == CUDA_SUCCESS && smf_map_is_small(map, shape))
        smf_map_repair(encoded);
    return result;
}

/* Checks the grid and encodes the tensor maps. */
SMF_INLINE smf_status smf_launch_prepare(const smf_op *op, const smf_bound_launch *launch, smf_grid grid,
                                         smf_frame *frame, smf_error *error) {
    if ((uint64_t)grid.x > SMF_MAX_GRID_X || (uint64_t)(grid.y | grid.z) > SMF_MAX_GRID_YZ) {
        smf_explain_grid(op, launch, grid.x, grid.y, grid.z, error);
        return SMF_ERROR_ARGUMENT;
    }
    const smf_driver *driver = op->context->driver;
    for (const smf_bound_map *map = launch->maps; map != launch->maps_end; map++) {
        CUresult result = smf_map_encode(driver, map, frame);
        if (result != CUDA_SUCCESS)
            return smf_map_failed(op, map, result, error);
    }
    return SMF_OK;
}

SMF_INLINE smf_status smf_launch_start(const smf_op *op, const smf_bound_launch *launch, smf_grid grid,
                                       smf_frame *frame, bool may_overlap, CUstream stream,
                                       smf_error *error) {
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
    return result == CUDA_SUCCESS ? SMF_OK : smf_launch_failed(op, launch, result, error);
}

#endif
