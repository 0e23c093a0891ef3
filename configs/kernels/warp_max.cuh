#pragma once

// The largest of a warp's values, in every lane.
__device__ inline unsigned warp_max(unsigned value) {
#if HAS_REDUX
    return __reduce_max_sync(~0U, value);
#else
    for (int distance = 16; distance > 0; distance /= 2)
        value = max(value, __shfl_xor_sync(~0U, value, distance));
    return value;
#endif
}
