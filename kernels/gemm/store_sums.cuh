// The epilogue for sums in the tensor cores' layout, with wide stores where y allows them.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/tiling.cuh"

namespace smf {

// Where in y a thread's sums belong.
struct SumPlace {
    int m0, n0;
    WarpPlace warp;

    SMF_DEVICE int2 operator()(int index) const {
        const int in_block = kUnpacks ? warp.lane / 4 * 2 + (index & 2) / 2 // see SMF_FRAGMENT_ROW
                                      : warp.lane / 4 + (index & 2) * 4;
        const int a = warp.a_row(index / (kBlocksB * 4)) + in_block;
        const int b = warp.b_row(index / 4 % kBlocksB) + warp.lane % 4 * 2 + index % 2;
        return kSwap ? int2{m0 + b, n0 + a} : int2{m0 + a, n0 + b};
    }
};

// Whether this tile can be stored in aligned runs of `run` values that each lie inside or outside y.
template <class T>
SMF_DEVICE bool can_store_runs(const Problem &p, int n0, int run) {
    const bool aligned = (reinterpret_cast<u64>(p.y) | p.y_stride * sizeof(T)) % (run * sizeof(T)) == 0;
    const bool has_runs = !kSwap || (kUnpacks && run == 2) || (kTcgen05 && kBlocksA == 2 && run == 8);
    return has_runs && aligned && (p.n % run == 0 || n0 <= p.n - kTileN);
}

// Stores each two neighbours in a row of y at once.
template <class T>
SMF_DEVICE void store_pairs(const Problem &p, const Sums::Flat &values, SumPlace place) {
#pragma unroll
    for (int pair = 0; pair < kBlocksA * kBlocksB * 2; ++pair) {
        const int i = kUnpacks ? pair / 2 * 4 + pair % 2 : pair * 2, next = i + (kUnpacks ? 2 : 1);
        const int2 at = place(i);
        if (at.x >= p.m || at.y >= p.n) {
            continue;
        }
        if constexpr (is_same<T, float>) {
            *output_at<float2, T>(p, at) = float2{values[i], values[next]};
        } else {
            *output_at<u32, T>(p, at) = pack<T>(values[i], values[next]);
        }
    }
}

// Exchanges registers among the four lanes of a quad, so that lane t ends with every lane's register t.
SMF_DEVICE void transpose_quad(u32 (&r)[4], int lane) {
#pragma unroll
    for (int bit = 1; bit <= 2; bit *= 2) {
        const bool upper = lane & bit;
#pragma unroll
        for (int pair = 0; pair < 2; ++pair) {
            u32 &low = r[pair * (3 - bit)];
            u32 &high = r[pair * (3 - bit) + bit];
            const u32 received = __shfl_xor_sync(0xFFFFFFFFu, upper ? low : high, bit);
            low = upper ? received : low;
            high = upper ? high : received;
        }
    }
}

// A quad holds eight 16-bit columns of a row, two in each lane. Transposing four such runs gives every lane
// one whole run, so that stores fill their sectors. Runs are taken along a row where its length allows.
struct DirectStores {
    template <class T>
    SMF_DEVICE void store(const Problem &p, const Sums::Flat &values, SumPlace place) const {
        constexpr int along = kBlocksB % 4 == 0 ? 4 : 2;
        const int t = place.warp.lane % 4;
#pragma unroll
        for (int group = 0; group < kBlocksA * kBlocksB / 2; ++group) {
            const int first = along == 4 ? group / 2 * 16 + group % 2 * 2 : group * 8;
            u32 r[4];
#pragma unroll
            for (int run = 0; run < 4; ++run) {
                const int i = first + run % along * 4 + run / along * 2;
                r[run] = pack<T>(values[i], values[i + 1]);
            }
            transpose_quad(r, t);
            const int2 at{place(first).x + t / along * 8, place(first).y - t * 2 + t % along * 8};
            if (at.x < p.m && at.y < p.n) {
                *output_at<uint4, T>(p, at) = uint4{r[0], r[1], r[2], r[3]};
            }
        }
    }
};

// `stores` writes aligned 16-bit output, which is the common case.
template <class Stores, class T = Out>
SMF_DEVICE void store_sums(const Problem &p, Sums &sums, SumPlace place, Stores stores) {
    scale_and_bias(p, sums.flat(), place);
    if constexpr (sizeof(T) == 2 && kUnpacks) {
        if (!p.y_f32 && can_store_runs<T>(p, place.n0, 2)) {
            return store_pairs<T>(p, sums.flat(), place);
        }
    } else if constexpr (sizeof(T) == 2) {
        if (!p.y_f32 && can_store_runs<T>(p, place.n0, 8)) {
            return stores.template store<T>(p, sums.flat(), place);
        }
    }
    if (writes_floats(p) && can_store_runs<float>(p, place.n0, 2)) {
        store_pairs<float>(p, sums.flat(), place);
    } else {
        store_each(p, sums.flat(), place);
    }
}

} // namespace smf
