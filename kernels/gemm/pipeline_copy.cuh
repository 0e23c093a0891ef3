// A pipeline that the math warps fill themselves: with cp.async, or on sm_75 through registers.
#pragma once

#include "gemm/schedule.cuh"
#include "gemm/tiling.cuh"

namespace smf {

constexpr int kThreads = kMathWarps * kWarpSize;

// One thread's share of copying `Rows` rows of an operand whose values have `Bits` bits: the same 16 bytes of
// k in every kRowStep-th row.
template <int Rows, int Bits>
struct RowCopier {
    static constexpr int kBytes = kStageK * Bits / 8;
    static constexpr int kRowChunks = kBytes / kChunkBytes;
    static constexpr int kRowStep = kThreads / kRowChunks;
    static constexpr int kCopies = Rows / kRowStep;
    static constexpr int kPanelBytes = kBytes < SMF_GEMM_PANEL_BYTES ? kBytes : SMF_GEMM_PANEL_BYTES;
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

    SMF_DEVICE RowCopier(const void *data, i64 row_bytes, int rows, int first_row, const Work &work) {
        const int k = work.k_begin + chunk() * (kChunkBytes * 8 / Bits);
        source = static_cast<const u8 *>(data) + (first_row + row()) * row_bytes + u32(k) * Bits / 8;
        step_bytes = kRowStep * row_bytes;
        rows_left = rows - first_row - row();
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
        source += kBytes;
        k_left -= kStageK;
    }

    // Calls write(i, address) for each of them, given the operand's first panel.
    template <class Write>
    static SMF_DEVICE void for_places(u32 first, Write write) {
#pragma unroll
        for (int i = 0; i < kCopies; ++i) {
            write(i, destination(first, i));
        }
    }

    static SMF_DEVICE u32 destination(u32 first, int i) {
        using Tile = SwizzledTile<kPanelBytes>;
        const Tile panel{first + chunk() / Tile::kChunks * Rows * kPanelBytes};
        const int whole_groups = i * kRowStep / 8 * 8; // these leave the swizzle as it is
        return panel.address(row() + i * kRowStep % 8, chunk() % Tile::kChunks) + whole_groups * kPanelBytes;
    }
};

// The same for the records of packed weights, of which the first threads copy one chunk each.
struct RecordCopier {
    static constexpr int kBlockChunks = kStageRecordBytes / kChunkBytes;
    static constexpr int kChunks = kTileN / SMF_PACKED_BLOCK_ROWS * kBlockChunks;
    static_assert(kChunks <= kThreads, "each thread copies at most one chunk of records");

#if GEMM_UNPACKS && GEMM_GROUP
    const u8 *source; // for the first group of k
    int k, k_end;     // this chunk's group holds k

    SMF_DEVICE RecordCopier(const PackedWeights &w, int n, const Work &work) {
        const u32 block = work.n0 / SMF_PACKED_BLOCK_ROWS + threadIdx.x / kBlockChunks;
        const u32 byte = threadIdx.x % kBlockChunks * kChunkBytes;
        source = w.records + block * w.record_pitch + byte % kRecordBytes;
        k = work.k_begin + byte / kRecordBytes * kGroup;
        k_end = block * SMF_PACKED_BLOCK_ROWS < u32(n) ? work.k_end : 0;
    }

    template <class Copy>
    SMF_DEVICE void read_next(Copy copy) {
        if (threadIdx.x < kChunks) {
            copy(0, source + u32(k) / kGroup * kRecordBytes, k < k_end);
        }
        k += kStageK;
    }
#else
    template <class... Ignored>
    SMF_DEVICE RecordCopier(const Ignored &...) {}

    template <class Copy>
    SMF_DEVICE void read_next(Copy) {}
#endif

    template <class Write>
    static SMF_DEVICE void for_places(u32 first, Write write) {
        if (int(threadIdx.x) < kChunks) {
            write(0, destination(first, 0));
        }
    }

    static SMF_DEVICE u32 destination(u32 first, int) {
        return first + threadIdx.x * kChunkBytes;
    }
};

struct CopyPipeline {
    RowCopier<kTileM, 8 * sizeof(In)> x;
    RowCopier<kTileN, kWeightBits> w;
    RecordCopier records;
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

    template <class Copier>
    static SMF_DEVICE void copy_next(Copier &copier, u32 first) {
        copier.read_next([&](int i, const u8 *from, bool valid) {
            cp_async_16(copier.destination(first, i), from, valid);
        });
    }

    SMF_DEVICE void refill() {
        const u32 stage = next_stage();
        copy_next(x, x_panel(stage, 0).base);
        copy_next(w, w_panel(stage, 0).base);
        copy_next(records, records_of(stage, 0));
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

    uint4 x_held[decltype(x)::kCopies];
    uint4 w_held[decltype(w)::kCopies];
    uint4 record_held;

    SMF_DEVICE void start() {
        refill();
    }

    SMF_DEVICE void refill() {
        x.read_next([&](int i, const u8 *from, bool valid) { x_held[i] = load_global_16(from, valid); });
        w.read_next([&](int i, const u8 *from, bool valid) { w_held[i] = load_global_16(from, valid); });
        records.read_next(
            [&](int, const u8 *from, bool valid) { record_held = load_global_16(from, valid); });
    }

    SMF_DEVICE u32 acquire() {
        const u32 stage = next_stage();
        x.for_places(x_panel(stage, 0).base, [&](int i, u32 to) { store_shared(to, x_held[i]); });
        w.for_places(w_panel(stage, 0).base, [&](int i, u32 to) { store_shared(to, w_held[i]); });
        records.for_places(records_of(stage, 0), [&](int, u32 to) { store_shared(to, record_held); });
        __syncthreads();
        return stage;
    }
#endif
};

} // namespace smf
