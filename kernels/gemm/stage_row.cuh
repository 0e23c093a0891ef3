// Writes x into the workspace as a GEMM on packed weights needs it: in aligned rows that end in zeros, and
// either gathered into the weights' order of k, or quantised. One block takes one row.
#pragma once

#include "formats/layout.h"
#include "gemm/layout.h"
#include "ptx/fp8.cuh"
#include "ptx/warp.cuh"
#include "rows/layout.h"

namespace smf {

using From = STAGE_FROM;
using To = STAGE_TO;

constexpr int kRun = SMF_GEMM_STAGED_RUN; // the values that a thread takes at a time
constexpr int kThreads = SMF_GEMM_STAGING_THREADS;
constexpr float kLargest = is_same<To, e4m3> ? SMF_FP8_LARGEST : 127.0f;

enum Scaling : int {
    kUnscaled,
    kStatic,
    kByToken,
    kByBlock,
    kByBlockRoundedUp
}; // as smf_activation_scales, whose later ones stage_microscaled.cuh takes
constexpr Scaling kScaling = Scaling(STAGE_SCALING);

template <class T>
struct alignas(kRun * sizeof(T) < 16 ? kRun * sizeof(T) : 16) Run {
    T at[kRun];
};

SMF_DEVICE Run<From> load_stored_run(const From *row, const u32 *order, u32 first, u32 k) {
    if (!order && first + kRun <= k && reinterpret_cast<u64>(row) % alignof(Run<From>) == 0) {
        return *reinterpret_cast<const Run<From> *>(row + first);
    }
    Run<From> run;
#pragma unroll
    for (u32 i = 0; i < kRun; ++i) {
        // The order is the caller's memory, so it must not lead outside x.
        run.at[i] = first + i < k ? row[order ? min(order[first + i], k - 1) : first + i] : From{};
    }
    return run;
}

// A row of x. Its order of k, and a factor that is applied first, may each be null.
struct InputRow {
    const From *values;
    u32 k;
    const u32 *order;
    const float *weight;

    SMF_DEVICE Run<From> load_run(u32 first) const {
        Run<From> run = load_stored_run(values, kScaling == kUnscaled ? order : nullptr, first, k);
        if (weight != nullptr) {
            const float factor = *weight;
#pragma unroll
            for (int i = 0; i < kRun; ++i) {
                run.at[i] = from_float<From>(__fmul_rn(to_float(run.at[i]), factor));
            }
        }
        return run;
    }
};

// Magnitudes are compared as integers, so that a NaN wins and reaches y through the scale.
SMF_DEVICE u32 largest_in(const Run<From> &run, u32 largest) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
        largest = max(largest, __float_as_uint(fabsf(to_float(run.at[i]))));
    }
    return largest;
}

template <int Lanes>
SMF_DEVICE u32 largest_over(u32 largest) {
#pragma unroll
    for (int bit = 1; bit < Lanes; bit *= 2) {
        largest = max(largest, from_partner(largest, bit));
    }
    return largest;
}

SMF_DEVICE u32 largest_in_row(const InputRow &row) {
    __shared__ u32 of_warps[kThreads / kWarpSize];
    u32 largest = 0;
    for (u32 first = threadIdx.x * kRun; first < row.k; first += kThreads * kRun) {
        largest = largest_in(row.load_run(first), largest);
    }
    largest = largest_over<kWarpSize>(largest);
    if (lane_index() == 0) {
        of_warps[threadIdx.x / kWarpSize] = largest;
    }
    __syncthreads();
    return largest_over<kThreads / kWarpSize>(of_warps[threadIdx.x % (kThreads / kWarpSize)]);
}

SMF_DEVICE float scale_for(u32 largest, const float *static_scale) {
    constexpr u32 infinity = 0x7F800000u;
    if (largest > infinity) {
        return __uint_as_float(largest);
    }
    if constexpr (kScaling == kStatic) {
        return *static_scale;
    }
    const float scale = fmaxf(__fdiv_rn(__uint_as_float(largest), kLargest), SMF_LEAST_SCALE);
    return kScaling == kByBlockRoundedUp ? __uint_as_float((__float_as_uint(scale) + 0x7FFFFFu) & infinity)
                                         : scale;
}

SMF_DEVICE uint2 quantise(const Run<From> &run, float scale) {
    const float inverse = __frcp_rn(scale);
    const auto scaled = [&](int i) { return __fmul_rn(to_float(run.at[i]), inverse); };
    const auto byte = [&](int i) {
        return u32(__float2int_rn(fminf(fmaxf(scaled(i), -128.0f), 127.0f))) & 0xFF;
    };
    u32 words[2] = {};
#pragma unroll
    for (int i = 0; i < kRun; i += 2) {
        const u32 pair = is_same<To, e4m3> ? pack_e4m3(scaled(i), scaled(i + 1)) : byte(i) | byte(i + 1) << 8;
        words[i / 4] |= pair << i % 4 * 8;
    }
    return {words[0], words[1]};
}

// `width` is k rounded up to whole blocks. A warp's lanes enter the last loop together, since they shuffle.
SMF_DEVICE void stage_row(const InputRow &row, To *staged, u32 width, float *scales,
                          const float *static_scale) {
    constexpr int block_k = SMF_PACKED_LARGEST_GROUP;
    staged += u64(blockIdx.x) * width;
    float scale = 1;
    if constexpr (kScaling == kStatic || kScaling == kByToken) {
        scale = scale_for(largest_in_row(row), static_scale);
        if (threadIdx.x == 0) {
            scales[blockIdx.x] = scale;
        }
    }
    for (u32 first = threadIdx.x * kRun; first - lane_index() * kRun < width; first += kThreads * kRun) {
        const Run<From> run = row.load_run(first);
        if constexpr (kScaling >= kByBlock) {
            scale = scale_for(largest_over<block_k / kRun>(largest_in(run, 0)), nullptr);
            if (first % block_k == 0 && first < width) {
                scales[(u64(blockIdx.x) * width + first) / block_k] = scale;
            }
        }
        if (first < width && kScaling == kUnscaled) {
            *reinterpret_cast<Run<From> *>(staged + first) = run;
        } else if (first < width) {
            *reinterpret_cast<uint2 *>(staged + first) = quantise(run, scale);
        }
    }
}

} // namespace smf
