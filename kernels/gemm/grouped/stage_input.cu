// The kernel that weighs, quantises, gathers or aligns x for a grouped GEMM. It writes one row for each
// token, or with `by_pair` for each pair, which then has its own weight and its own expert's order and static
// scale.
#include "gemm/grouped/pairs.cuh"
#include "gemm/stage_row.cuh"
#ifdef STAGE_MICROSCALE
#include "gemm/stage_microscaled.cuh"
#endif

using namespace smf;

template <class T>
static SMF_DEVICE const T *moved(const T *address, i64 bytes) {
    return address ? reinterpret_cast<const T *>(reinterpret_cast<const u8 *>(address) + bytes) : nullptr;
}

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    SMF_ENTRY(u32 k, const From *x, i64 x_token_stride, i64 x_choice_stride, To *staged, u32 width,
              float *scales, const u32 *order, const float *static_scale, i64 expert_bytes, int by_pair,
              u32 experts, u32 top_k, const i32 *ids, const float *weights) {
    const Pair pair = Pair::at(blockIdx.x, by_pair ? top_k : 1);
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const u32 expert = by_pair && ids ? group_of(ids[blockIdx.x], experts) : pair.choice();
    if (expert == experts) {
        return;
    }
    const InputRow row{x + pair.token() * x_token_stride + pair.choice() * x_choice_stride, k,
                       moved(order, expert * expert_bytes), weights ? weights + blockIdx.x : nullptr};
#ifdef STAGE_MICROSCALE
    stage_microscaled_row<false>(row, staged, width, scales, moved(static_scale, expert * expert_bytes));
#else
    stage_row(row, staged, width, scales, moved(static_scale, expert * expert_bytes));
#endif
}
