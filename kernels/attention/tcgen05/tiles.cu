// Prefill and decode on tcgen05, which differ only in their schedule. Scores, weights and output stay in
// tensor memory. Three warps load, one thread multiplies, four warps for each 128 rows take the softmax, and
// four more fold and store.
#include "attention/tcgen05/issuer.cuh"
#include "attention/tcgen05/producers.cuh"
#include "attention/tcgen05/rows.cuh"

namespace smf {

constexpr bool kMovesRegisters = kSlabs > 1;
constexpr int kProducerRegisters = 56;
constexpr int kRowRegisters = 152;

SMF_DEVICE void sync_tensor_memory() {
    __syncwarp();
    tcgen05_fence_before_sync();
    __syncthreads();
    tcgen05_fence_after_sync();
}

extern "C" __global__ void __launch_bounds__(kWarps *kWarpSize, 1)
    SMF_ENTRY(SMF_CALL_PARAMETERS, const __grid_constant__ TensorMap k_map,
              const __grid_constant__ TensorMap v_map) {
    const Call call = {SMF_CALL_VALUES};
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        tma_prefetch_map(k_map);
        tma_prefetch_map(v_map);
        init_barriers();
    }
    if (warp == kIssuingWarp) {
        tmem_allocate<1>(shared_address(&control().first_column), kAllocatedColumns);
    }
    sync_tensor_memory();
    begin_kernel(); // no sooner, or a later kernel could take the tensor memory and then wait for this one
    if (warp < kOutputWarp) {
        if constexpr (kMovesRegisters) {
            registers_shrink<kProducerRegisters>();
        }
        if (warp == kQueryWarp) {
            QueryProducer(call).run();
        } else if (warp == kKeyWarp) {
            CacheProducer(call, k_map, false).run();
        } else if (warp == kValueWarp) {
            CacheProducer(call, v_map, true).run();
        } else if (elect_one()) {
            Issuer().run();
        }
    } else {
        if constexpr (kMovesRegisters) {
            registers_grow<kRowRegisters>();
        }
        if (warp < kSoftmaxWarp) {
            OutputRows(call, warp).run();
        } else {
            SoftmaxRows(call, warp).run();
        }
    }
    sync_tensor_memory();
    if (warp == kIssuingWarp) {
        tmem_free<1>(control().first_column, kAllocatedColumns);
    }
}

} // namespace smf
