// How the threads that fill a stage share its rows.
#pragma once

#include "gemm/tiling.cuh"

namespace smf {

// Of `Rows` rows whose values have `Bits` bits, each of `Threads` threads, from `FirstThread` on, takes the
// same 16 bytes of k in every kRowStep-th row.
template <int Rows, int Bits, int Threads, int FirstThread = 0>
struct RowShare {
    static constexpr int kBytes = kStageK * Bits / 8;
    static constexpr int kRowChunks = kBytes / kChunkBytes;
    static constexpr int kRowStep = Threads / kRowChunks;
    static constexpr int kCopies = Rows / kRowStep;
    static constexpr int kPanelBytes = kBytes < SMF_GEMM_PANEL_BYTES ? kBytes : SMF_GEMM_PANEL_BYTES;
    static_assert(Threads % kRowChunks == 0 && Rows % kRowStep == 0, "threads must share the rows evenly");

    static SMF_DEVICE int row() {
        return (threadIdx.x - FirstThread) / kRowChunks;
    }

    static SMF_DEVICE int chunk() {
        return (threadIdx.x - FirstThread) % kRowChunks;
    }

    static SMF_DEVICE int first_k() {
        return chunk() * (kChunkBytes * 8 / Bits);
    }

    // Calls write(i, address) for each of this thread's chunks, given the operand's first panel.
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

} // namespace smf
