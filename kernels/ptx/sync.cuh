// Barriers, fences and the other instructions that order the work of threads, blocks and launches.
#pragma once

#include "ptx/types.cuh"

namespace smf {

// Named barriers among `threads` threads (whole warps). __syncthreads() uses id 0.
SMF_DEVICE void barrier_sync(int id, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

SMF_DEVICE void barrier_arrive(int id, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// This thread's warp, in a form that tells the compiler that all lanes agree.
SMF_DEVICE int warp_index() {
    return __shfl_sync(0xFFFFFFFFu, int(threadIdx.x / kWarpSize), 0);
}

SMF_DEVICE int lane_index() {
    return int(threadIdx.x % kWarpSize);
}

// Programmatic dependent launch; both do nothing before sm_90. A kernel launched that way may start before
// the one ahead of it in the stream has ended, and must wait before it touches global memory. The wait does
// not cover __ldg or `const __restrict__` pointers, whose data must not change while the kernel lives.
SMF_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

SMF_DEVICE void let_later_kernels_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Everything below needs sm_90 or later.

// True in one lane of a converged warp, always the same one.
SMF_DEVICE bool elect_one() {
    u32 elected;
    asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.b32 %0, 1, 0, p;\n}" : "=r"(elected));
    return elected != 0;
}

// Orders this thread's ordinary shared-memory accesses, reads too, before later ones by TMA or wgmma.
SMF_DEVICE void fence_proxy_async() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

constexpr int kMbarrierBytes = 8;

SMF_DEVICE void mbarrier_init(u32 barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Follows mbarrier_init, before the block or cluster barrier that hands the mbarriers to their users.
SMF_DEVICE void fence_mbarrier_init() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fence_proxy_async();
}

SMF_DEVICE void mbarrier_arrive(u32 barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Arrives once all of this thread's earlier cp.async copies have landed.
SMF_DEVICE void mbarrier_arrive_after_copies(u32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Arrives, and keeps the phase open until TMA has delivered `bytes` more bytes.
SMF_DEVICE void mbarrier_arrive_expect(u32 barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Waits for the end of the phase of this parity. On a new mbarrier, parity 1 returns at once.
SMF_DEVICE void mbarrier_wait(u32 barrier, u32 parity) {
    asm volatile("{\n.reg .pred done;\nretry:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra retry;\n}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

// Arrives on the mbarrier at the same address in block `rank` of the cluster. Its release has the scope of
// this block alone, so it can tell the other only that a wgmma has been waited for.
SMF_DEVICE void mbarrier_arrive_remote(u32 barrier, int rank) {
    asm volatile("{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, %0, %1;\n"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}" ::"r"(barrier),
                 "r"(rank)
                 : "memory");
}

// A barrier among all threads of the cluster.
SMF_DEVICE void cluster_sync() {
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// Moves registers between the warpgroups of a block (sm_90a). Needs __launch_bounds__(threads, 1).
template <int Count>
SMF_DEVICE void registers_shrink() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
SMF_DEVICE void registers_grow() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

} // namespace smf
