// Tensor cores keep few bits of an fp8 sum, so each panel of 128 k is summed apart and then added in fp32.
// With block scales, that addition is one fused multiply-add by the product of x's scale and w's.
#pragma once

#include "gemm/store_sums.cuh"

namespace smf {

#if GEMM_BLOCK_SCALES
// x_scale is [m][blocks of k], and w_scale [n / 16][blocks of k].
struct Promotion {
    struct Scales {
        float a[kBlocksA][2], b[kBlocksB][2];
    };

    const Problem &p;
    SumPlace place;
    int block;

    SMF_DEVICE Promotion(const Problem &problem, SumPlace sums, int k_begin)
        : p(problem), place(sums), block(k_begin / kPanelK) {}

    // Call it once for each panel, before the products, so that the loads have time to return.
    SMF_DEVICE Scales next() {
        const u32 blocks = u32(p.k - 1) / kPanelK + 1, at = min(u32(block++), blocks - 1);
        const auto of_x = [&](int row) {
            return p.x_scale[u64(p.scale_row(min(place.m0 + row, p.m - 1))) * blocks + at];
        };
        const auto of_w = [&](int row) {
            return p.w_scale[u64(u32(min(place.n0 + row, p.n - 1)) / SMF_PACKED_BLOCK_ROWS) * blocks + at];
        };
        const WarpPlace warp = place.warp;
        Scales scales;
#pragma unroll
        for (int i = 0; i < 2 * kBlocksA; ++i) {
            scales.a[i / 2][i % 2] =
                kSwap ? of_w(warp.a_row(i / 2)) : of_x(warp.a_row(i / 2) + warp.lane / 4 + i % 2 * 8);
        }
#pragma unroll
        for (int i = 0; i < 2 * kBlocksB; ++i) {
            scales.b[i / 2][i % 2] =
                kSwap ? of_x(warp.b_row(i / 2) + warp.lane % 4 * 2 + i % 2) : of_w(warp.b_row(i / 4 * 2));
        }
        return scales;
    }

    static SMF_DEVICE void add(Sums &sums, int block, const SumRow &part, const Scales &scales) {
#pragma unroll
        for (int i = 0; i < kBlocksB * 4; ++i) {
            float &total = sums.row[block][i / 4][i % 4];
            total = __fmaf_rn(part[i / 4][i % 4],
                              __fmul_rn(scales.a[block][i % 4 / 2], scales.b[i / 4][i % 2]), total);
        }
    }
};
#else
struct Promotion {
    struct Scales {};

    SMF_DEVICE Promotion(const Problem &, SumPlace, int) {}

    SMF_DEVICE Scales next() {
        return {};
    }

    static SMF_DEVICE void add(Sums &sums, int block, const SumRow &part, Scales) {
        add_row(sums.row[block], part);
    }
};
#endif

} // namespace smf
