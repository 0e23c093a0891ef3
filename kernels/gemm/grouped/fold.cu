// The kernel that ends a split grouped GEMM. The sums have a row for each pair, in the order of expert_ids.
#include "gemm/fold.cuh"
#include "gemm/grouped/call.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(SMF_GEMM_FOLD_THREADS, 4)
    SMF_ENTRY(GROUPED_PARAMETERS, const float4 *parts, i64 part_stride) {
    const Call call = GROUPED_CALL;
    const FoldPlace at(n);
    const Pair pair = Pair::at(at.row, top_k);
    let_later_kernels_start();
    wait_for_earlier_kernels();
    if (at.quad * 4 >= u32(n)) {
        return;
    }
    const i32 id = call.id_of(pair);
    if (group_of(id, experts) == experts) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            call.store_absent(pair, id, at.quad * 4 + i);
        }
        return;
    }
    const i64 y_offset = call.y_offset_of(pair);
    const int scale_row = call.scale_row_of(pair);
    fold(call.problem_of(id, 1, &y_offset, &scale_row), parts, part_stride, m * top_k, at, 0);
}
