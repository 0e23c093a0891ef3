// A team is the threads of a block that share a row. Its size is a power of two that follows from the row's
// width alone, so a row is summed in the same order wherever it stands in a call.
#pragma once

#include "ptx/warp.cuh"
#include "rows/chunk.cuh"

#define ROWS_KERNEL extern "C" __global__ void __launch_bounds__(ROWS_THREADS, ROWS_BLOCKS_PER_SM)

namespace smf {

constexpr int kWarps = ROWS_THREADS / kWarpSize;
constexpr int kHeld = SMF_ROWS_HELD_CHUNKS;

// One of a thread's chunks: which of its held ones (kHeld for none), and the offset in the row.
struct Place {
    int slot;
    u32 offset;
};

struct Team {
    u32 size, member;
    u32 row;
    u32 chunks; // in the row; 0 past the last row

    // Each kernel starts here, and may touch memory afterwards.
    SMF_DEVICE Team(u32 size_log2, u32 rows, u32 row_chunks)
        : size(1u << size_log2), member(threadIdx.x & (size - 1)),
          row(blockIdx.x * (u32(ROWS_THREADS) >> size_log2) + (threadIdx.x >> size_log2)),
          chunks(row < rows ? row_chunks : 0) {
        let_later_kernels_start();
        wait_for_earlier_kernels();
    }

    // For work that needs no whole row: the teams along the grid's y take its chunks in turn.
    template <class F>
    SMF_DEVICE void share_chunks(F visit) const {
#pragma unroll 1
        for (u32 chunk = blockIdx.y * size + member; chunk < chunks; chunk += gridDim.y * size) {
            visit(chunk);
        }
    }

    template <class F>
    SMF_DEVICE void for_held_places(F visit) const {
#pragma unroll
        for (int slot = 0; slot < kHeld; ++slot) {
            const u32 chunk = slot * size + member;
            if (chunk < chunks) {
                visit(Place{slot, chunk * kChunk});
            }
        }
    }

    // One pass of this team alone over its row.
    template <class F>
    SMF_DEVICE void for_places(F visit) const {
        for_held_places(visit);
#pragma unroll 1
        for (u32 chunk = kHeld * size + member; chunk < chunks; chunk += size) {
            visit(Place{kHeld, chunk * kChunk});
        }
    }

    // Combines the members' values in a balanced tree, and gives each the result. Every thread of the block
    // must call. `exchange` is shared memory for this call alone.
    template <class F>
    SMF_DEVICE float reduce(float value, float (&exchange)[kWarps], F combine) const {
        value = reduce_lanes(value, size, combine);
        if (size <= kWarpSize) {
            return value;
        }
        const u32 warp = threadIdx.x / kWarpSize, warps = size / kWarpSize;
        if (lane_index() == 0) {
            exchange[warp] = value;
        }
        __syncthreads();
        return reduce_lanes(exchange[(warp & ~(warps - 1)) | (member & (warps - 1))], warps, combine);
    }

    // Whether the condition holds in any of the threads that must call reduce() together. Every thread of the
    // block must call. Afterwards each `exchange` may be used again.
    SMF_DEVICE bool any_peer(bool condition) const {
        return size <= kWarpSize ? any_lane(condition) : __syncthreads_or(condition);
    }

  private:
    template <class F>
    static SMF_DEVICE float reduce_lanes(float value, u32 lanes, F combine) {
#pragma unroll
        for (int bit = 1; bit < kWarpSize; bit *= 2) {
            const float other = from_partner(value, bit);
            value = bit < lanes ? combine(value, other) : value;
        }
        return value;
    }
};

// A row that is read in several passes. A thread's first chunks stay in registers, and their loads all start
// at once; the rest of a wide row comes from the cache each time.
struct HeldRow {
    const Element *start;
    Chunk<Element> held[kHeld] = {};

    // A row that is not there is never read.
    SMF_DEVICE HeldRow(const Team &team, const Element *base, i64 offset) : start(base + offset) {
        if (base) {
            team.for_held_places([&](Place place) { held[place.slot] = load_chunk(start + place.offset); });
        }
    }

    SMF_DEVICE Values operator[](Place place) const {
        return widen(place.slot < kHeld ? held[place.slot % kHeld] : load_chunk(start + place.offset));
    }
};

} // namespace smf
