// The tensor memory accelerator (sm_90 and later). One thread starts a copy of a whole box; coordinates are
// in elements, innermost first. What lies outside the tensor is read as zeros and never written.
#pragma once

#include "ptx/types.cuh"

// Blackwell GeForce parts are slow with the cluster form, and compilers before 12.8 know no other.
#if __CUDA_ARCH__ >= 1200
#define SMF_TMA_TO_SHARED ".shared::cta.global.mbarrier::complete_tx::bytes"
#else
#define SMF_TMA_TO_SHARED ".shared::cluster.global.mbarrier::complete_tx::bytes"
#endif
#define SMF_TMA_LOAD(RANK) "cp.async.bulk.tensor." RANK SMF_TMA_TO_SHARED

namespace smf {

// A CUtensorMap. Kernels take it as `const __grid_constant__ TensorMap`.
struct alignas(64) TensorMap {
    u64 opaque[16];
};

SMF_DEVICE void tma_prefetch_map(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

SMF_DEVICE void tma_load(u32 destination, const TensorMap &map, u32 barrier, int c0, int c1) {
    asm volatile(SMF_TMA_LOAD("2d") " [%0], [%1, {%3, %4}], [%2];" ::"r"(destination), "l"(&map),
                 "r"(barrier), "r"(c0), "r"(c1)
                 : "memory");
}

SMF_DEVICE void tma_load(u32 destination, const TensorMap &map, u32 barrier, int c0, int c1, int c2) {
    asm volatile(SMF_TMA_LOAD("3d") " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(destination), "l"(&map),
                 "r"(barrier), "r"(c0), "r"(c1), "r"(c2)
                 : "memory");
}

SMF_DEVICE void tma_load(u32 destination, const TensorMap &map, u32 barrier, int c0, int c1, int c2, int c3) {
    asm volatile(SMF_TMA_LOAD("4d") " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(destination), "l"(&map),
                 "r"(barrier), "r"(c0), "r"(c1), "r"(c2), "r"(c3)
                 : "memory");
}

// Consecutive bytes, without a map. Their count and both addresses are multiples of 16.
SMF_DEVICE void tma_load_bytes(u32 destination, const void *source, u32 bytes, u32 barrier) {
    asm volatile("cp.async.bulk" SMF_TMA_TO_SHARED " [%0], [%1], %2, [%3];" ::"r"(destination),
                 "l"(__cvta_generic_to_global(source)), "r"(bytes), "r"(barrier)
                 : "memory");
}

// Delivers the box, and signals `barrier`, at the same addresses in every block of the mask `ranks`.
SMF_DEVICE void tma_load_multicast(u32 destination, const TensorMap &map, u32 barrier, u16 ranks, int c0,
                                   int c1) {
    asm volatile(SMF_TMA_LOAD("2d") ".multicast::cluster [%0], [%1, {%4, %5}], [%2], %3;" ::"r"(destination),
                 "l"(&map), "r"(barrier), "h"(ranks), "r"(c0), "r"(c1)
                 : "memory");
}

SMF_DEVICE void tma_store(const TensorMap &map, u32 source, int c0, int c1) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];" ::"l"(&map),
                 "r"(source), "r"(c0), "r"(c1)
                 : "memory");
}

SMF_DEVICE void tma_store_commit() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until at most `Pending` of this thread's committed stores still read shared memory.
template <int Pending>
SMF_DEVICE void tma_store_wait_read() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

} // namespace smf
