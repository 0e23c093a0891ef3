// Exchanges and reductions among the lanes of a converged warp.
#pragma once

#include "ptx/sync.cuh"

namespace smf {

constexpr u32 kAllLanes = 0xFFFFFFFFu;

// threadIdx.x, read anew at every use. What follows from it is then worked out where it is needed, and not
// ahead of a loop that has no registers to keep it in.
SMF_DEVICE u32 thread_index_here() {
    u32 index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    return index;
}

template <class T>
SMF_DEVICE T from_lane(T value, int lane) {
    return __shfl_sync(kAllLanes, value, lane);
}

// The value of the lane whose index differs from this one's in `bits`.
template <class T>
SMF_DEVICE T from_partner(T value, int bits) {
    return __shfl_xor_sync(kAllLanes, value, bits);
}

SMF_DEVICE bool any_lane(bool condition) {
    return __any_sync(kAllLanes, condition) != 0;
}

SMF_DEVICE u32 lanes_where(bool condition) {
    return __ballot_sync(kAllLanes, condition);
}

// `lanes` is not empty.
SMF_DEVICE int lowest_lane(u32 lanes) {
    return __popc(~lanes & (lanes - 1));
}

// Reductions over aligned groups of `Lanes` lanes. Every lane of a group gets the same bits.
template <int Lanes>
SMF_DEVICE float max_over(float value) {
#pragma unroll
    for (int bit = 1; bit < Lanes; bit *= 2) {
        value = fmaxf(value, from_partner(value, bit));
    }
    return value;
}

template <int Lanes>
SMF_DEVICE float sum_over(float value) {
#pragma unroll
    for (int bit = 1; bit < Lanes; bit *= 2) {
        value = __fadd_rn(value, from_partner(value, bit));
    }
    return value;
}

// Returns `total` plus the values of the lanes below this one, and adds all lanes' values to `total`.
SMF_DEVICE int running_sum(int value, int &total) {
    int sum = value;
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) {
        const int below = __shfl_up_sync(kAllLanes, sum, step);
        sum += lane_index() >= step ? below : 0;
    }
    const int before = total + sum - value;
    total += from_lane(sum, kWarpSize - 1);
    return before;
}

} // namespace smf
