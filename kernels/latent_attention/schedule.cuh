// Which block takes which tile. Without lists of keys, the schedules are attention's. With them, a token is a
// sequence of its own whose keys are the slots of its list, so blocks and segments follow the list alone.
//
//   DECODE
#pragma once

#include "attention/schedule.cuh"
#include "latent_attention/call.cuh"

namespace smf {

constexpr int kSegmentBlocks = 1 << SEGMENT_SHIFT;
static_assert(SEGMENT_LEVELS == 1 && kSegmentBlocks * kBlockKeys == SMF_LATENT_SEGMENT_KEYS,
              "the planner counts segments");

// Where a tile's keys lie. Each step gives -1 for what must not be read, and takes that from the step before.
struct KeySource {
    int sequence;
    int slots;
    int positions; // that the tile may see
    const int *list;

    SMF_DEVICE int position(int slot) const {
        return slot >= slots ? -1 : kSparse ? list[slot] : slot;
    }

    SMF_DEVICE int page(const Call &call, int position) const {
        return u32(position) < u32(positions) ? call.page_of(sequence, position) : -1;
    }
};

// A valid list has its padding last, and no more keys than the token sees. The audit finds any other.
SMF_DEVICE int listed_keys(const int *list, int most) {
    if (list[most - 1] >= 0) {
        return most;
    }
    int low = 1;
    for (int high = most; high - low > 1;) {
        const int middle = (low + high) / 2;
        const bool is_padding = list[middle - 1] < 0;
        low = is_padding ? low : middle;
        high = is_padding ? middle : high;
    }
    return low;
}

// If the workspace has slots, every token is cut into its segments, so that a small batch fills the device.
template <class Visit>
SMF_DEVICE void for_each_listed_tile(const LatentCall &call, Visit visit) {
    const bool cuts = call.partial_slots > 0;
    const u32 pieces = cuts ? u32(call.partial_slots) / u32(call.tokens) : 1;
    for (u32 item = blockIdx.y; item < call.tokens * pieces; item += gridDim.y) {
        const int token = item / pieces, piece = item % pieces;
        const TokenPlace place = call.find(token);
        const int *list = call.list_of(token);
        const int keys = place.keys > 0 ? listed_keys(list, min(place.keys, call.top_k)) : 0;
        const int blocks = ceil_div(keys, kBlockKeys);
        if (cuts && piece == 0 && blockIdx.x == 0 && threadIdx.x == 0) {
            call.splits()[token] = {place.sequence, keys > 0, int(item), ceil_div(blocks, kSegmentBlocks)};
        }
        Tile tile = {{place.sequence, token, 1, keys}, int(blockIdx.x) * kPackedHeads, 0};
        tile.blocks = {piece * kSegmentBlocks, cuts ? min((piece + 1) * kSegmentBlocks, blocks) : blocks};
        for (; tile.blocks.size() > 0 && tile.has_row(0); tile.first_row += kTileRows) {
            visit(tile, KeySource{place.sequence, keys, place.keys, list}, cuts ? int(item) : kNoSlot);
        }
    }
}

template <class Rows>
SMF_DEVICE void attend_tiles(const LatentCall &call) {
    const auto visit = [&](const Tile &tile, const KeySource &keys, int slot) {
        Rows rows(call, tile, keys);
        attend(rows, tile, slot);
        __syncthreads(); // the next tile overwrites shared memory
    };
    const auto visit_dense = [&](const Tile &tile, int slot) {
        visit(tile, KeySource{tile.sequence.index, tile.keys().end, tile.keys().end}, slot);
    };
    if constexpr (kSparse) {
        for_each_listed_tile(call, visit);
    } else if constexpr (DECODE) {
        for_each_decode_tile(call, visit_dense);
    } else {
        Tile tile;
        for (PrefillSchedule schedule; schedule.next(call, tile);) {
            visit_dense(tile, kNoSlot);
        }
    }
}

} // namespace smf
