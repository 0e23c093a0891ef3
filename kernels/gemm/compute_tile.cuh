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

template <class Pipeline, class Stores>
SMF_DEVICE void compute_tile(Problem p, const Work &work, Pipeline &pipeline, WarpPlace warp, Stores stores) {
    Sums sums{};
    if constexpr (kReplay) {
        for (int left = p.k; left > 0; left -= p.segment_k) {
            Sums segment{};
            run_chain(pipeline, stages_in(min(left, p.segment_k)), warp, segment);
            sums.add(segment);
        }
    } else {
        run_chain(pipeline, stages_in(work.k_end - work.k_begin), warp, sums);
        // Where k is split, y is the workspace: one f32 matrix for each segment.
        p.y = static_cast<float *>(p.y) + i64(work.segment) * p.m * p.y_stride;
    }
    store_sums(p, sums, SumPlace{work.m0, work.n0, warp}, stores);
}

} // namespace smf
