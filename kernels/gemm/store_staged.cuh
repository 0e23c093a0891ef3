// Writes 16-bit output through shared memory and TMA, so that a warp starts its next tile while the stores
// drain. Each warp has its own buffers and needs no barrier with the others.
#pragma once

#include "gemm/pipeline_tma.cuh"
#include "gemm/store_sums.cuh"

namespace smf {

struct StagedStores {
    static constexpr int kBoxColumns = SMF_GEMM_BOX_COLUMNS(kTileN);
    static constexpr int kBoxBytes = SMF_GEMM_BOX_ROWS * kBoxColumns * 2;
    static constexpr int kBoxValues = SMF_GEMM_BOX_ROWS * kBoxColumns / kWarpSize; // in each thread
    static constexpr int kBuffers = kStagingBytes / kMathWarps / kBoxBytes;

    using Box = SwizzledTile<kBoxColumns * 2>;

    const TensorMap &y;

    SMF_DEVICE explicit StagedStores(const TensorMap &map) : y(map) {}

    template <class T>
    static SMF_DEVICE void fill(Box box, const float *values, int lane) {
#pragma unroll
        for (int pair = 0; pair < kBoxColumns / 16; ++pair) {
            u32 r[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                r[i] = pack<T>(values[pair * 8 + 2 * i], values[pair * 8 + 2 * i + 1]);
            }
            stmatrix_x4(box.address(lane % 16, 2 * pair + lane / 16), r);
        }
        fence_proxy_async();
    }

    template <class T>
    SMF_DEVICE void store(const Problem &p, const Sums::Flat &values, SumPlace place) const {
        static_assert(kBlocksB * 8 % kBoxColumns == 0, "boxes must cover a warp's columns");
        const int lane = place.warp.lane;
        const u32 buffers = shared_base() + kStages * kStageBytes + place.warp.warp * kBuffers * kBoxBytes;
        const SumPlace corner{place.m0, place.n0, {place.warp.warp, 0}};
#pragma unroll
        for (int i = 0; i < kBlocksA * kBlocksB * 4 / kBoxValues; ++i) {
            if (i == 0) {
                tma_store_wait_read<0>();
            } else if (i >= kBuffers) {
                tma_store_wait_read<kBuffers - 1>();
            }
            __syncwarp();
            const Box box{buffers + i % kBuffers * kBoxBytes};
            fill<T>(box, values + i * kBoxValues, lane);
            __syncwarp();
            const int2 at = corner(i * kBoxValues);
            if (lane == 0 && at.x < p.m) {
                tma_store(y, box.base, at.y, at.x);
            }
            tma_store_commit();
        }
    }
};

} // namespace smf
