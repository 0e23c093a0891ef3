// A pipeline that the math warps fill themselves: with cp.async, or on sm_75 through registers.
#pragma once

#include "gemm/schedule.cuh"
#include "gemm/tiling.cuh"

namespace smf {

constexpr int kThreads = kMathWarps * kWarpSize;

// One thread's share of copying `Rows` rows of an operand: the same 16 bytes of k in every kRowStep-th row.
template <int Rows>
struct RowCopier {
    static constexpr int kRowChunks = GEMM_K_BYTES / kChunkBytes;
    static constexpr int kRowStep = kThreads / kRowChunks;
    static constexpr int kCopies = Rows / kRowStep;
    static_assert(kThreads % kRowChunks == 0 && Rows % kRowStep == 0, "threads must share the rows evenly");

    const u8 *source;
    i64 step_bytes;
    int rows_left, k_left;

    static SMF_DEVICE int row() {
        return threadIdx.x / kRowChunks;
    }

    static SMF_DEVICE int chunk() {
        return threadIdx.x % kRowChunks;
    }

    SMF_DEVICE RowCopier(const Operand &operand, int first_row, const Work &work) {
        const int k = work.k_begin + chunk() * int(kChunkBytes / sizeof(In));
        source = reinterpret_cast<const u8 *>(operand.data + (first_row + row()) * operand.stride + k);
        step_bytes = kRowStep * operand.stride * sizeof(In);
        rows_left = operand.rows - first_row - row();
        k_left = work.k_end - k;
    }

    // Calls copy(i, source, valid) for each of this thread's chunks of the next stage.
    template <class Copy>
    SMF_DEVICE void read_next(Copy copy) {
        const int rows = k_left > 0 ? rows_left : 0;
#pragma unroll
        for (int i = 0; i < kCopies; ++i) {
            copy(i, source + i * step_bytes, i * kRowStep < rows);
        }
        source += GEMM_K_BYTES;
        k_left -= kStageK;
    }

    // Where chunk i goes, given the operand's first panel.
    static SMF_DEVICE u32 destination(Panel first, int i) {
        const Panel panel{first.base + x_panel(0, chunk() / Panel::kChunks).base};
        const int whole_groups = i * kRowStep / 8 * 8; // these leave the swizzle as it is
        return panel.address(row() + i * kRowStep % 8, chunk() % Panel::kChunks) + whole_groups * kRowBytes;
    }
};

struct CopyPipeline {
    RowCopier<kTileM> x;
    RowCopier<kTileN> w;
    int filling = 0;

    SMF_DEVICE u32 next_stage() {
        const u32 stage = shared_base() + filling * kStageBytes;
        filling = filling == kStages - 1 ? 0 : filling + 1;
        return stage;
    }

    // The barrier in the next acquire() tells when all warps are done with a stage.
    SMF_DEVICE void release() {}

#if __CUDA_ARCH__ >= 800
    SMF_DEVICE void start() {
#pragma unroll 1
        for (int i = 0; i < kStages - 1; ++i) {
            refill();
        }
    }

    SMF_DEVICE void refill() {
        const u32 stage = next_stage();
        x.read_next([&](int i, const u8 *from, bool valid) {
            cp_async_16(x.destination(x_panel(stage, 0), i), from, valid);
        });
        w.read_next([&](int i, const u8 *from, bool valid) {
            cp_async_16(w.destination(w_panel(stage, 0), i), from, valid);
        });
        cp_async_commit();
    }

    // The ring is full but for one stage, so the oldest is the one after that.
    SMF_DEVICE u32 acquire() {
        cp_async_wait<kStages - 2>();
        __syncthreads();
        return shared_base() + (filling == kStages - 1 ? 0 : filling + 1) * kStageBytes;
    }
#else
    static_assert(kStages == 2, "registers hold only one stage ahead");

    uint4 x_held[RowCopier<kTileM>::kCopies];
    uint4 w_held[RowCopier<kTileN>::kCopies];

    SMF_DEVICE void start() {
        refill();
    }

    SMF_DEVICE void refill() {
        x.read_next([&](int i, const u8 *from, bool valid) { x_held[i] = load_global_16(from, valid); });
        w.read_next([&](int i, const u8 *from, bool valid) { w_held[i] = load_global_16(from, valid); });
    }

    SMF_DEVICE u32 acquire() {
        const u32 stage = next_stage();
#pragma unroll
        for (int i = 0; i < x.kCopies; ++i) {
            store_shared(x.destination(x_panel(stage, 0), i), x_held[i]);
        }
#pragma unroll
        for (int i = 0; i < w.kCopies; ++i) {
            store_shared(w.destination(w_panel(stage, 0), i), w_held[i]);
        }
        __syncthreads();
        return stage;
    }
#endif
};

} // namespace smf
