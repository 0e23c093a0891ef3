// A chunk is the run of values that a thread moves at once: one or two vectors of 16 bytes, or one value
// where the shape does not divide into those. Offsets and strides count values.
#pragma once

#include "ptx/fp8.cuh"
#include "rows/layout.h"

namespace smf {

using Element = ROWS_TYPE;
constexpr int kChunk = ROWS_CHUNK;

template <int Bytes>
struct Access {
    using Type = uint4;
};
template <>
struct Access<8> {
    using Type = uint2;
};
template <>
struct Access<4> {
    using Type = u32;
};
template <>
struct Access<2> {
    using Type = u16;
};
template <>
struct Access<1> {
    using Type = u8;
};

// As memory holds it. Nothing waits for a load until the chunk is widened.
template <class T>
struct Chunk {
    using Part = typename Access<kChunk * sizeof(T)>::Type;
    static constexpr int kParts = kChunk * sizeof(T) / sizeof(Part);
    Part parts[kParts];
};

struct Values {
    float at[kChunk];
};

template <class T>
SMF_DEVICE Chunk<T> load_chunk(const T *from) {
    Chunk<T> chunk;
#pragma unroll
    for (int i = 0; i < Chunk<T>::kParts; ++i) {
        chunk.parts[i] = reinterpret_cast<const typename Chunk<T>::Part *>(from)[i];
    }
    return chunk;
}

template <class T>
SMF_DEVICE void store_chunk(T *to, const Chunk<T> &chunk) {
#pragma unroll
    for (int i = 0; i < Chunk<T>::kParts; ++i) {
        reinterpret_cast<typename Chunk<T>::Part *>(to)[i] = chunk.parts[i];
    }
}

// Value i is value_at(i).
template <class F>
SMF_DEVICE Values values_of(F value_at) {
    Values values;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
        values.at[i] = value_at(i);
    }
    return values;
}

// Folds the values into `total` from first to last.
template <class F>
SMF_DEVICE void fold_values(float &total, const Values &values, F combine) {
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
        total = combine(total, values.at[i]);
    }
}

template <class T>
SMF_DEVICE Values widen(const Chunk<T> &chunk) {
    T stored[kChunk];
    memcpy(stored, chunk.parts, sizeof stored);
    return values_of([&](int i) { return to_float(stored[i]); });
}

template <class T>
SMF_DEVICE Chunk<T> narrow(const Values &values) {
    constexpr int kWords = ceil_div(kChunk * sizeof(T), sizeof(u32));
    const auto at = [&](int i) { return values.at[i % kChunk]; }; // a lone value fills its word
    u32 words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
        if constexpr (is_same<T, float>) {
            words[i] = __float_as_uint(at(i));
        } else if constexpr (is_same<T, e4m3>) {
            words[i] = pack_e4m3(at(4 * i), at(4 * i + 1)) | pack_e4m3(at(4 * i + 2), at(4 * i + 3)) << 16;
        } else {
            words[i] = pack<T>(at(2 * i), at(2 * i + 1));
        }
    }
    Chunk<T> chunk;
    memcpy(chunk.parts, words, sizeof chunk.parts);
    return chunk;
}

// Into an output of type T, or of f32 where the call asks for that.
template <class T>
SMF_DEVICE void store_result(void *output, bool is_f32, i64 offset, const Values &values) {
    if (is_same<T, float> || is_f32) {
        store_chunk(static_cast<float *>(output) + offset, narrow<float>(values));
    } else {
        store_chunk(static_cast<T *>(output) + offset, narrow<T>(values));
    }
}

} // namespace smf
