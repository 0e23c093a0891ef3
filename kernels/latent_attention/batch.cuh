// A batch over a cache with one row for each token. It is attention's call with another cache, so attention's
// softmax, schedules and audit serve it.
//
//   STORED     the cache's type: ELEMENT or e4m3
//   KEY_DIM    the values in a cached row; attention's HEAD_DIM is the width of the output
#pragma once

#include "attention/batch.cuh"
#include "latent_attention/layout.h"
#include "ptx/fp8.cuh"
#include "ptx/warp.cuh"

namespace smf {

using Stored = STORED;
constexpr int kKeyDim = KEY_DIM;
constexpr bool kIsScaled = is_same<Stored, e4m3>;

#define SMF_LATENT_ARGUMENTS(X)                                                                              \
    SMF_LATENT_BATCH_ARGUMENTS(X) SMF_LATENT_CACHE_ARGUMENTS(X) X(u32, page_reciprocal) X(float, score_scale)

// For lists of arguments. SMF_ASSIGN needs a `call`.
#define SMF_LISTED(TYPE, NAME) , TYPE NAME
#define SMF_AFTER_FIRST(FIRST, ...) __VA_ARGS__
#define SMF_EXPANDED(MACRO, ...) MACRO(__VA_ARGS__)
#define SMF_PARAMETERS_OF(LIST) SMF_EXPANDED(SMF_AFTER_FIRST, none LIST(SMF_LISTED))
#define SMF_ASSIGN(TYPE, NAME) call.NAME = NAME;

// A new token's sequence, and the keys up to its own; none for padding, or in a sequence with bad lengths.
struct TokenPlace {
    int sequence;
    int keys;
};

struct LatentCall : Call {
    SMF_LATENT_CACHE_ARGUMENTS(SMF_FIELD)
    float value_scale;

    // Comes before any access to global memory.
    SMF_DEVICE void begin() {
        begin_kernel();
        if constexpr (kIsScaled) {
            value_scale = smf::cache_scale(cache_scale, 0);
            score_scale = __fmul_rn(score_scale, value_scale);
        }
    }

    // What an output is divided by.
    SMF_DEVICE float divisor(float sum) const {
        return kIsScaled ? __fdiv_rn(sum, value_scale) : sum;
    }

    // Null for a page outside the cache.
    SMF_DEVICE const Stored *cached_row(int page, int position) const {
        return has_page(page)
                   ? cache + page * cache_page_stride + place_in_page(position) * cache_token_stride
                   : nullptr;
    }

    SMF_DEVICE int *list_of(int token) const {
        return indices + token * indices_stride;
    }

    // A whole warp calls this. A bisection would lose sound sequences beyond one bad start.
    SMF_DEVICE TokenPlace find(int token) const {
#pragma unroll 1
        for (int first = 0; first < sequences; first += kWarpSize) {
            const BatchEntry entry(*this, min(first + lane_index(), sequences - 1));
            const u32 owners =
                lanes_where(entry.has_rows(*this) && entry.length_fault(*this) == SMF_INDEX_OK &&
                            token >= entry.first_token && token < entry.end_token);
            if (owners != 0) {
                const int lane = lowest_lane(owners);
                return {first + lane,
                        from_lane(entry.keys, lane) - (from_lane(entry.end_token, lane) - 1 - token)};
            }
        }
        return {0, 0};
    }
};

// Eight neighbouring values of a cached row, on their way to the tensor cores.
template <class T>
struct Octet {
    uint4 bits;

    // Zeros without touching `source`, unless it is wanted.
    SMF_DEVICE void load(const T *source, bool wanted) {
        bits = load_global_16(source, wanted);
    }

    SMF_DEVICE uint4 widened() const {
        return bits;
    }
};

#if TENSOR_CORES
template <>
struct Octet<e4m3> {
    uint2 codes;

    SMF_DEVICE void load(const e4m3 *source, bool wanted) {
        codes = wanted ? *reinterpret_cast<const uint2 *>(source) : uint2{0, 0};
    }

    SMF_DEVICE uint4 widened() const {
        const uint2 low = widen_e4m3<Element>(codes.x), high = widen_e4m3<Element>(codes.y);
        return {low.x, low.y, high.x, high.y};
    }
};
#endif

} // namespace smf
