// A pipeline that the math warps fill themselves: with cp.async, or on sm_75 through registers.
#pragma once

#include "gemm/row_share.cuh"
#include "gemm/schedule.cuh"
#if GEMM_MICROSCALE
#include "gemm/scale_copier.cuh"
#endif

namespace smf {

constexpr int kThreads = kMathWarps * kWarpSize;

// One thread's share of copying consecutive rows of an operand.
template <int Rows, int Bits>
struct RowCopier {
    using Share = RowShare<Rows, Bits, kThreads>;

    const u8 *source;
    i64 step_bytes;
    int rows_left, k_left;

    SMF_DEVICE RowCopier(const void *data, i64 row_bytes, int rows, int first_row, const Work &work) {
        const int k = work.k_begin + Share::first_k();
        source = static_cast<const u8 *>(data) + (first_row + Share::row()) * row_bytes + u32(k) * Bits / 8;
        step_bytes = Share::kRowStep * row_bytes;
        rows_left = rows - first_row - Share::row();
        k_left = work.k_end - k;
    }

    // Calls copy(i, source, valid) for each of this thread's chunks of the next stage.
    template <class Copy>
    SMF_DEVICE void read_next(Copy copy) {
        const int rows = k_left > 0 ? rows_left : 0;
#pragma unroll
        for (int i = 0; i < Share::kCopies; ++i) {
            copy(i, source + i * step_bytes, i * Share::kRowStep < rows);
        }
        source += Share::kBytes;
        k_left -= kStageK;
    }
};

// The same for the records of packed weights, of which the first threads copy one chunk each.
struct RecordCopier {
    using Share = RecordCopier;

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

// A pipeline's members after x, from GEMM_WEIGHT_PARAMETERS.
// clang-format off
#if GEMM_UNPACKS
#define GEMM_WEIGHT_COPIERS(work)                                                                            \
    {values, row_bytes, ceil_div(n, SMF_PACKED_BLOCK_ROWS) * SMF_PACKED_BLOCK_ROWS, (work).n0, work},        \
    {GEMM_WEIGHTS, n, work}
#elif GEMM_MICROSCALE
#define GEMM_WEIGHT_COPIERS(work) {w, w_stride, n, (work).n0, work}, {}, {p, x_microscales, w_microscales, work}
#else
#define GEMM_WEIGHT_COPIERS(work) {w, w_stride * i64(sizeof(In)), n, (work).n0, work}
#endif
// clang-format on

template <class InputCopier = RowCopier<kTileM, kValueBits>>
struct CopyPipeline {
    using WeightCopier = RowCopier<kTileN, kWeightBits>;

    InputCopier x;
    WeightCopier w;
    RecordCopier records;
#if GEMM_MICROSCALE
    ScaleCopiers<kThreads> scales;
#endif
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
            cp_async_16(Copier::Share::destination(first, i), from, valid);
        });
    }

    SMF_DEVICE void refill() {
        const u32 stage = next_stage();
        copy_next(x, x_panel(stage, 0).base);
        copy_next(w, w_panel(stage, 0).base);
        copy_next(records, records_of(stage, 0));
#if GEMM_MICROSCALE
        scales.copy_next(stage);
#endif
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

    uint4 x_held[InputCopier::Share::kCopies];
    uint4 w_held[WeightCopier::Share::kCopies];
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
        InputCopier::Share::for_places(x_panel(stage, 0).base,
                                       [&](int i, u32 to) { store_shared(to, x_held[i]); });
        WeightCopier::Share::for_places(w_panel(stage, 0).base,
                                        [&](int i, u32 to) { store_shared(to, w_held[i]); });
        records.for_places(records_of(stage, 0), [&](int, u32 to) { store_shared(to, record_held); });
        __syncthreads();
        return stage;
    }
#endif
};

} // namespace smf
