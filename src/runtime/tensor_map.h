/* Encoding the TMA tensor maps of a launch from the values in its frame. */
#ifndef SMF_RUNTIME_TENSOR_MAP_H
#define SMF_RUNTIME_TENSOR_MAP_H

#include "runtime/call.h"

/* Reads a map's shape from the frame's slots. Returns false if a side of the box is out of range. */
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
        /* The constant rank lets the compiler unroll the loop for matrices. */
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

#endif
