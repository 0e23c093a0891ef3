// One tile on the CUDA cores, for any type, shape and alignment. Each output is one chain of fused
// multiply-adds from +0, k ascending, whatever the tile.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/schedule.cuh"
#include "ptx/memory.cuh"
#include "ptx/sync.cuh"
#if GEMM_UNPACKS
#include "gemm/packed.cuh"
#endif

namespace smf {

constexpr int kTileM = GEMM_TILE_M;
constexpr int kTileN = GEMM_TILE_N;
constexpr int kTileK = GEMM_K_BYTES / sizeof(float);
constexpr int kRowFloats = SMF_GEMM_PLAIN_ROW_FLOATS(kTileK);

// A warp is 4 threads along m by 8 along n, and a thread's outputs lie a whole grid of threads apart.
constexpr int kThreadsM = GEMM_WARPS_M * 4;
constexpr int kThreadsN = GEMM_WARPS_N * 8;
constexpr int kThreads = kThreadsM * kThreadsN;
constexpr int kEachM = kTileM / kThreadsM;
constexpr int kEachN = kTileN / kThreadsN;

constexpr int kTileBytes = SMF_GEMM_PLAIN_BYTES(kTileM, kTileN, kTileK);

// Rows of an input that lie anywhere.
struct GatheredOperand {
    const In *data;
    const i64 *offsets;
    int rows;
};

// One thread's share of a tile on its way from global to shared memory.
template <int Rows>
struct Staged {
    static constexpr int kRowStep = kThreads / kTileK;
    static constexpr int kCount = Rows / kRowStep;
    static_assert(kThreads % kTileK == 0 && Rows % kRowStep == 0, "threads must share the tile evenly");

    In values[kCount];

    SMF_DEVICE void load(const Operand &operand, int first_row, int k0, int k) {
        const int row = first_row + threadIdx.x / kTileK;
        const int column = k0 + threadIdx.x % kTileK;
        const int rows = column < k ? operand.rows - row : 0;
        // One pointer that steps; an offset kept for each row would make the largest tile spill on sm_100.
        const In *source = operand.data + row * operand.stride + column;
#pragma unroll
        for (int i = 0; i < kCount; ++i, source += kRowStep * operand.stride) {
            values[i] = i * kRowStep < rows ? *source : In{};
        }
    }

    SMF_DEVICE void load(const GatheredOperand &operand, int first_row, int k0, int k) {
        const int column = k0 + threadIdx.x % kTileK;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            const int row = first_row + threadIdx.x / kTileK + i * kRowStep;
            values[i] = column < k && row < operand.rows ? operand.data[operand.offsets[row] + column] : In{};
        }
    }

#if GEMM_UNPACKS
    // Packed weights are unpacked straight into the tile, since they would not fit the registers.
    static SMF_DEVICE void unpack(const PackedWeights &w, int first_row, int n, int k0, int k, float *tile) {
        const int column = threadIdx.x % kTileK;
#pragma unroll 4
        for (int row = threadIdx.x / kTileK; row < Rows; row += kRowStep) {
            tile[row * kRowFloats + column] =
                first_row + row < n && k0 + column < k ? w.at(first_row + row, k0 + column) : 0.0f;
        }
    }
#endif

    SMF_DEVICE void store(float *tile) const {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            tile[(threadIdx.x / kTileK + i * kRowStep) * kRowFloats + threadIdx.x % kTileK] =
                to_float(values[i]);
        }
    }
};

// `x` and `w` point at this thread's first rows in shared memory.
SMF_DEVICE void multiply(float (&sums)[kEachM * kEachN], const float *x, const float *w) {
#pragma unroll 4
    for (int k = 0; k < kTileK; k += 4) {
        float4 b[kEachN];
#pragma unroll
        for (int j = 0; j < kEachN; ++j) {
            b[j] = *reinterpret_cast<const float4 *>(w + j * kThreadsN * kRowFloats + k);
        }
#pragma unroll
        for (int i = 0; i < kEachM; ++i) {
            const float4 a = *reinterpret_cast<const float4 *>(x + i * kThreadsM * kRowFloats + k);
#pragma unroll
            for (int j = 0; j < kEachN; ++j) {
                float &sum = sums[i * kEachN + j];
                sum = __fmaf_rn(a.y, b[j].y, __fmaf_rn(a.x, b[j].x, sum));
                sum = __fmaf_rn(a.w, b[j].w, __fmaf_rn(a.z, b[j].z, sum));
            }
        }
    }
}

template <class Input, class Weights>
SMF_DEVICE void compute_plain_tile(const Problem &p, const Work &work, const Input &x, const Weights &w) {
    float *const x_tile = shared_at<float>(0);
    float *const w_tile = x_tile + kTileM * kRowFloats;
    const int k = p.k;
    const int warp = threadIdx.x / kWarpSize;
    const int row = warp % GEMM_WARPS_M * 4 + lane_index() / 8;
    const int column = warp / GEMM_WARPS_M * 8 + lane_index() % 8;

    Staged<kTileM> x_next;
    Staged<kTileN> w_next;
    const auto load = [&](int k0) {
        x_next.load(x, work.m0, k0, k);
#if !GEMM_UNPACKS
        w_next.load(w, work.n0, k0, k);
#endif
    };
    float sums[kEachM * kEachN] = {};
    load(0);
    for (int k0 = 0; k0 < k; k0 += kTileK) {
        x_next.store(x_tile);
#if GEMM_UNPACKS
        w_next.unpack(w, work.n0, p.n, k0, k, w_tile);
#else
        w_next.store(w_tile);
#endif
        __syncthreads();
        load(k0 + kTileK);
        multiply(sums, x_tile + row * kRowFloats, w_tile + column * kRowFloats);
        __syncthreads();
    }

    // A sum can underflow to -0, which the zeros that pad k turn into +0 in some tiles and not in others.
#pragma unroll
    for (float &sum : sums) {
        sum = __fadd_rn(sum, 0.0f);
    }
    const auto place = [&](int i) {
        return int2{work.m0 + row + i / kEachN * kThreadsM, work.n0 + column + i % kEachN * kThreadsN};
    };
    scale_and_bias(p, sums, place);
    store_each(p, sums, place);
}

} // namespace smf
