// Copies a tile's rows of x to the stages, from wherever they lie.
#pragma once

#include "gemm/grouped/schedule.cuh"
#include "gemm/row_share.cuh"

namespace smf {

// One thread's share of that, as RowCopier has it for consecutive rows.
template <int Threads, int FirstThread = 0>
struct RowGatherer {
    using Share = RowShare<kTileM, kValueBits, Threads, FirstThread>;

    const In *sources[Share::kCopies];
    int rows_left, k, k_end;

    SMF_DEVICE RowGatherer(const In *x, const PieceTable &table, int rows, const Work &work)
        : rows_left(rows - Share::row()), k(work.k_begin + Share::first_k()), k_end(work.k_end) {
#pragma unroll
        for (int i = 0; i < Share::kCopies; ++i) {
            sources[i] = x + table.x_offsets[Share::row() + i * Share::kRowStep];
        }
    }

    SMF_DEVICE bool has_row(int i) const {
        return i * Share::kRowStep < rows_left;
    }

    template <class Copy>
    SMF_DEVICE void read_next(Copy copy) {
#pragma unroll
        for (int i = 0; i < Share::kCopies; ++i) {
            copy(i, reinterpret_cast<const u8 *>(sources[i] + u32(k) / kElementValues),
                 has_row(i) && k < k_end);
        }
        k += kStageK;
    }
};

} // namespace smf
