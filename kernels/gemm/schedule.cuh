// Numbers the tiles of a GEMM so that those in flight together share rows of x and w in the L2 cache.
#pragma once

#include "gemm/problem.cuh"

namespace smf {

struct Work {
    int m0, n0;
    int k_begin, k_end;
    int segment;
};

// With Split, each segment of k is a piece of work of its own; without, a piece covers all of k.
template <int TileM, int TileN, bool Split>
struct Schedule {
    const Problem &p;
    u32 tiles_m, tiles_n;

    SMF_DEVICE explicit Schedule(const Problem &problem)
        : p(problem), tiles_m(u32(p.m - 1) / TileM + 1), tiles_n(u32(p.n - 1) / TileN + 1) {}

    SMF_DEVICE u32 count() const {
        return tiles_m * tiles_n * (Split ? u32(p.k - 1) / u32(p.segment_k) + 1 : 1);
    }

    SMF_DEVICE Work operator[](u32 index) const {
        const u32 segment = Split ? index / (tiles_m * tiles_n) : 0;
        const u32 tile = index - segment * tiles_m * tiles_n;
        const u32 first_m = tile / (p.group_m * tiles_n) * p.group_m;
        const u32 height = min(u32(p.group_m), tiles_m - first_m);
        const u32 in_group = tile - first_m * tiles_n;
        const int k_begin = segment * p.segment_k;
        const int k_end = Split ? k_begin + min(p.segment_k, p.k - k_begin) : p.k;
        return {int(first_m + in_group % height) * TileM, int(in_group / height) * TileN, k_begin, k_end,
                int(segment)};
    }
};

} // namespace smf
