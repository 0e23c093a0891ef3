// Stores that stay whole. The compiler splits those of rows/chunk.cuh where it merges the two output types.
#pragma once

#include "ptx/memory.cuh"
#include "rows/chunk.cuh"

namespace smf {

template <class T>
SMF_DEVICE void store_whole(T *to, const Chunk<T> &chunk) {
    using Part = typename Chunk<T>::Part;
#pragma unroll
    for (int i = 0; i < Chunk<T>::kParts; ++i) {
        Part *place = reinterpret_cast<Part *>(to) + i;
        if constexpr (is_same<Part, uint4>) {
            float words[4];
            memcpy(words, &chunk.parts[i], sizeof words);
            store_global_16(place, words);
        } else if constexpr (is_same<Part, uint2>) {
            store_global_8(place, chunk.parts[i].x, chunk.parts[i].y);
        } else {
            *place = chunk.parts[i];
        }
    }
}

// Into y, which has the input's type, or f32 where the call asks for that.
SMF_DEVICE void store_y(void *y, bool is_f32, i64 offset, const Values &values) {
    if (is_same<Element, float> || is_f32) {
        store_whole(static_cast<float *>(y) + offset, narrow<float>(values));
    } else {
        store_whole(static_cast<Element *>(y) + offset, narrow<Element>(values));
    }
}

} // namespace smf
