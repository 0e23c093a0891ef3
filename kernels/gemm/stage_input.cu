// The kernel that quantises, gathers or aligns x for packed weights.
#include "gemm/stage_row.cuh"
#ifdef STAGE_MICROSCALE
#include "gemm/stage_microscaled.cuh"
#endif

using namespace smf;

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    SMF_ENTRY(u32 k, const From *x, i64 x_stride, To *staged, u32 width, float *scales, const u32 *order,
              const float *static_scale) {
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const InputRow row{x + blockIdx.x * x_stride, k, order, nullptr};
#ifdef STAGE_MICROSCALE
    stage_microscaled_row<true>(row, staged, width, scales, static_scale);
#else
    stage_row(row, staged, width, scales, static_scale);
#endif
}
