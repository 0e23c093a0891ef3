// Pairs of a token and a choice, and the row tiles that they are sorted into.
#pragma once

#include "gemm/grouped/layout.h"
#include "ptx/types.cuh"

namespace smf {

struct Pair {
    u32 bits;

    static SMF_DEVICE Pair of(u32 token, u32 choice) {
        return {token << SMF_GROUPED_CHOICE_BITS | choice};
    }

    // From its place in expert_ids.
    static SMF_DEVICE Pair at(u32 index, u32 top_k) {
        return of(index / top_k, index % top_k);
    }

    SMF_DEVICE int token() const {
        return bits >> SMF_GROUPED_CHOICE_BITS;
    }

    SMF_DEVICE int choice() const {
        return bits & ((1 << SMF_GROUPED_CHOICE_BITS) - 1);
    }
};

// Consecutive sorted pairs of one expert. A list of them starts with an entry whose `first` is their count.
struct alignas(8) RowTile {
    u32 first;
    u16 expert, rows;
};

static_assert(sizeof(Pair) == SMF_GROUPED_PAIR_BYTES && sizeof(RowTile) == SMF_GROUPED_TILE_BYTES,
              "the planner sizes the workspace");

// Negative ids and those past the last expert all belong to the group numbered `experts`.
SMF_DEVICE u32 group_of(i32 id, u32 experts) {
    return min(u32(id), experts);
}

} // namespace smf
