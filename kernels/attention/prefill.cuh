// The loop over tiles of the prefill kernels on mma.sync.
#pragma once

#include "attention/schedule.cuh"

namespace smf {

// What stays in shared memory to leave the registers to the accumulators.
struct Control {
    Tile tile;
    PrefillSchedule schedule;
    bool more;
};
static_assert(sizeof(Control) <= SMF_ATTENTION_CONTROL_BYTES, "the planner sizes this");

// The first warp finds the block's next tile.
SMF_DEVICE bool advance(const Call &call, Control &control, bool first) {
    __syncthreads(); // everyone is done with the tile before
    if (warp_index() == 0) {
        Control next = first ? Control{} : control;
        next.more = next.schedule.next(call, next.tile);
        __syncwarp();
        if (lane_index() == 0) {
            control = next;
        }
    }
    __syncthreads();
    return control.more;
}

// Rows is one warp's part of a tile. The control block follows its shared memory.
template <class Rows>
SMF_DEVICE void prefill(const Call &call) {
    Control &control = shared_object<Control>(Rows::kSharedBytes);
    begin_kernel();
    for (bool more = advance(call, control, true); more; more = advance(call, control, false)) {
        const Call &own = call.for_head(control.tile.first_head);
        Rows rows(own, control.tile);
        attend(rows, control.tile, kNoSlot);
    }
}

} // namespace smf
