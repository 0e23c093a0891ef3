// The values of a KV cache, which are the kernel's own type unless FP8_CACHE is defined.
#pragma once

#include "ptx/math.cuh"

namespace smf {

#ifdef FP8_CACHE
constexpr bool kFp8Cache = true;
template <class T>
using CachedAs = e4m3;
#else
constexpr bool kFp8Cache = false;
template <class T>
using CachedAs = T;
#endif

// The host cannot check a scale in device memory, so a bad one becomes NaN, which the results then show.
SMF_DEVICE float cache_scale(const float *scales, int kv_head) {
    const float scale = scales == nullptr ? 1.0f : scales[kv_head];
    return scale >= 0x1p-126f && scale <= kLargestFloat ? scale : not_a_number();
}

} // namespace smf
