// A ring of shared-memory stages between a producer and consumers, guarded by mbarriers (sm_90 and later).
// Each side keeps its own copy and advances it once per stage.
#pragma once

#include "ptx/sync.cuh"

namespace smf {

template <int Stages>
struct StageRing {
    static constexpr int kBytes = 2 * Stages * kMbarrierBytes;

    u32 barriers; // kBytes of shared memory
    int stage = 0;
    u32 parity = 0;

    SMF_DEVICE u32 full_barrier() const {
        return barriers + stage * kMbarrierBytes;
    }

    SMF_DEVICE u32 empty_barrier() const {
        return full_barrier() + Stages * kMbarrierBytes;
    }

    // By one thread, before a barrier among all users.
    SMF_DEVICE void init(int producer_arrivals, int consumer_arrivals) const {
#pragma unroll
        for (int i = 0; i < Stages; ++i) {
            mbarrier_init(barriers + i * kMbarrierBytes, producer_arrivals);
            mbarrier_init(barriers + (Stages + i) * kMbarrierBytes, consumer_arrivals);
        }
        fence_mbarrier_init();
    }

    SMF_DEVICE void wait_empty() const {
        mbarrier_wait(empty_barrier(), parity ^ 1);
    }

    SMF_DEVICE void wait_full() const {
        mbarrier_wait(full_barrier(), parity);
    }

    SMF_DEVICE void advance() {
        if (++stage == Stages) {
            stage = 0;
            parity ^= 1;
        }
    }
};

} // namespace smf
