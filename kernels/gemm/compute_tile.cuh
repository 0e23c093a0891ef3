// What the math warps of every tensor-core kernel do with one piece of work.
//
// A Pipeline hands over the stages of that work in order:
//   acquire()  waits for the next stage and returns its address;
//   refill()   follows each acquire(), for pipelines whose loads the math warps start themselves;
//   release()  gives back the oldest stage still held.
#pragma once

#include "gemm/schedule.cuh"
#include "gemm/store_sums.cuh"
#if GEMM_WGMMA
#include "gemm/chain_wgmma.cuh"
#else
#include "gemm/chain_mma.cuh"
#endif

namespace smf {

SMF_DEVICE int stages_in(int k) {
    return u32(k - 1) / kStageK + 1;
}

// Sums `k` values into sums that are zero.
template <class Pipeline>
SMF_DEVICE void sum_segment(Pipeline &pipeline, int k, WarpPlace warp, Promotion &promotion, Sums &sums) {
    if constexpr (is_same<In, i8>) {
        IntegerSums exact{};
        run_chain(pipeline, stages_in(k), warp, promotion, exact);
        exact.convert_to(sums);
    } else {
        run_chain(pipeline, stages_in(k), warp, promotion, sums);
    }
}

template <class Pipeline, class Stores>
SMF_DEVICE void compute_tile(Problem p, const Work &work, Pipeline &pipeline, WarpPlace warp, Stores stores) {
    const SumPlace place{work.m0, work.n0, warp};
    Promotion promotion(p, place, work.k_begin);
    Sums sums{};
    if constexpr (kReplay) {
        for (int left = p.k; left > 0; left -= p.segment_k) {
            Sums segment{};
            sum_segment(pipeline, min(left, p.segment_k), warp, promotion, segment);
            sums.add(segment);
        }
    } else {
        sum_segment(pipeline, work.k_end - work.k_begin, warp, promotion, sums);
        // Where k is split, y is the workspace: one f32 matrix for each segment.
        p.y = static_cast<float *>(p.y) + i64(work.segment) * p.m * p.y_stride;
    }
    store_sums(p, sums, place, stores);
}

} // namespace smf
