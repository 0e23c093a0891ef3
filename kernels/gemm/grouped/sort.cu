// Sorts the pairs by expert, and lists their row tiles: a counting sort in one launch.
//
// Every block counts all the ids, so that none waits for another, and then places its own slice of them. The
// order within a slice follows the timing, but a pair has the same bits wherever it lands.
#include "gemm/grouped/pairs.cuh"
#include "ptx/warp.cuh"

using namespace smf;

constexpr int kThreads = SMF_GROUPED_SORT_THREADS;
constexpr int kGroups = SMF_GROUPED_MOST_EXPERTS + 1;

static_assert(kThreads == kWarpSize * kWarpSize, "one warp adds the totals of all warps");

static SMF_DEVICE void count(u32 *counts, const i32 *ids, u32 begin, u32 end, u32 experts) {
    constexpr int in_flight = 8;
#pragma unroll 1
    for (u32 first = begin + threadIdx.x; first < end; first += in_flight * kThreads) {
        i32 loaded[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; ++i) {
            loaded[i] = first + i * kThreads < end ? ids[first + i * kThreads] : 0;
        }
#pragma unroll
        for (int i = 0; i < in_flight; ++i) {
            if (first + i * kThreads < end) {
                atomicAdd(&counts[group_of(loaded[i], experts)], 1u);
            }
        }
    }
}

// Sets before[i] to the sum of the values of the threads below i, up to i = kThreads.
static SMF_DEVICE void scan(u32 *before, int value, int *of_warps) {
    const int warp = threadIdx.x / kWarpSize;
    int warp_total = 0, total = 0;
    const int in_warp = running_sum(value, warp_total);
    if (lane_index() == 0) {
        of_warps[warp] = warp_total;
    }
    __syncthreads();
    before[threadIdx.x] = in_warp + from_lane(running_sum(of_warps[lane_index()], total), warp);
    if (threadIdx.x == 0) {
        before[kThreads] = total;
    }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    SMF_ENTRY(u32 pair_count, u32 experts, u32 top_k, u32 tile_rows, const i32 *ids, Pair *pairs,
              RowTile *tiles) {
    __shared__ u32 placed[kGroups], counts[kGroups], first_pairs[kGroups], first_tiles[kGroups];
    __shared__ int of_warps[2][kWarpSize];
    for (u32 group = threadIdx.x; group <= experts; group += kThreads) {
        placed[group] = counts[group] = 0;
    }
    __syncthreads();
    let_later_kernels_start();
    wait_for_earlier_kernels();

    const u32 slice = (pair_count - 1) / gridDim.x + 1;
    const u32 begin = min(blockIdx.x * slice, pair_count), end = min(begin + slice, pair_count);
    count(placed, ids, 0, begin, experts);
    count(counts, ids, begin, pair_count, experts);
    __syncthreads();
    for (u32 group = threadIdx.x; group <= experts; group += kThreads) {
        counts[group] += placed[group];
    }
    const auto tiles_for = [&](u32 rows) { return (rows + tile_rows - 1) / tile_rows; };
    const u32 own_count = threadIdx.x < experts ? counts[threadIdx.x] : 0;
    scan(first_pairs, own_count, of_warps[0]);
    scan(first_tiles, tiles_for(own_count), of_warps[1]);
    __syncthreads();

    if (blockIdx.x == 0 && threadIdx.x == 0) {
        tiles[0] = {first_tiles[experts] + tiles_for(counts[experts]), 0, 0};
    }
    for (u32 index = begin + threadIdx.x; index < end; index += kThreads) {
        const u32 group = group_of(ids[index], experts);
        const u32 rank = atomicAdd(&placed[group], 1u), place = first_pairs[group] + rank;
        pairs[place] = Pair::at(index, top_k);
        if (rank % tile_rows == 0) {
            tiles[1 + first_tiles[group] + rank / tile_rows] = {place, u16(group),
                                                                u16(min(tile_rows, counts[group] - rank))};
        }
    }
}
