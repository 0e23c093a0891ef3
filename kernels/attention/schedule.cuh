// Which block does what. Lengths are in device memory and the host's bounds may be far too large, so grids
// are sized by the device and every warp works out its block's share from the lengths themselves.
#pragma once

#include "attention/batch.cuh"
#include "attention/tile.cuh"
#include "ptx/warp.cuh"

namespace smf {

// Each lane's own sequence out of the 32 from `first`; an empty one past the batch's end, or in place of one
// whose bounds are bad.
SMF_DEVICE Sequence load_sequences(const Call &call, int first) {
    const int index = first + lane_index();
    if (index >= call.sequences) {
        return {index, 0, 0, 0};
    }
    const BatchEntry entry(call, index);
    const bool usable = entry.has_rows(call) && entry.length_fault(call) == SMF_INDEX_OK;
    return {index, entry.first_token, usable ? entry.tokens() : 0, usable ? entry.keys : 0};
}

SMF_DEVICE Sequence sequence_of_lane(const Sequence &own, int lane) {
    return {own.index - lane_index() + lane, from_lane(own.first_token, lane), from_lane(own.tokens, lane),
            from_lane(own.keys, lane)};
}

// Prefill lists each sequence's tiles from the last, which sees most keys, and deals them to the blocks back
// and forth. That evens out the work, and keeps the tiles of one round on the same keys, in the L2 cache.
class PrefillSchedule {
  public:
    SMF_DEVICE bool next(const Call &call, Tile &tile) {
        const int item = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
        const int head_sets = u32(call.heads) / kPackedHeads;
        ++round;
        for (; first_sequence < call.sequences; first_sequence += kWarpSize) {
            const Sequence own = load_sequences(call, first_sequence);
            const int tiles =
                own.tokens > call.decode_limit ? ceil_div(own.tokens * kPackedHeads, kTileRows) : 0;
            int items = earlier_items;
            const int items_after = running_sum(tiles * head_sets, items) + tiles * head_sets - 1 - item;
            if (item < items) {
                const int lane = lowest_lane(lanes_where(items_after >= 0));
                const u32 place = from_lane(items_after, lane);
                tile.sequence = sequence_of_lane(own, lane);
                tile.first_head = place % head_sets * kPackedHeads;
                tile.first_row = place / head_sets * kTileRows;
                tile.find_spans(call);
                tile.blocks = blocks_of(tile.keys());
                return true;
            }
            earlier_items = items;
        }
        return false;
    }

  private:
    int round = 0;
    int first_sequence = 0;
    int earlier_items = 0; // of the sequences before first_sequence
};

// Decode lays the key blocks of all its sequences end to end and gives an equal share to each row of the
// grid, whose columns are the KV heads. A sequence that crosses from one share into the next is cut into
// pieces, if the workspace has slots for them: its segments, or without fixed segments its parts of the
// shares. A piece, or an uncut sequence, belongs to the share in which it starts.
class DecodeSchedule {
  public:
    SMF_DEVICE explicit DecodeSchedule(const Call &call) {
        int total = 0;
        for (int first = 0; first < call.sequences; first += kWarpSize) {
            running_sum(weight(call, load_sequences(call, first)), total);
        }
        share = max(u32(total + gridDim.y - 1) / gridDim.y, kFixedSegments ? 1 : kLeastFreeShare);
        if (writes_split()) {
            call.splits()[blockIdx.y] = {};
        }
    }

    // `slot` is where the first piece of the tile's blocks goes; later pieces follow it.
    SMF_DEVICE bool next(const Call &call, Tile &tile, int &slot) {
        while (pending != 0 || survey(call)) {
            const int lane = lowest_lane(pending);
            pending &= pending - 1;
            if (claim(call, lane, tile, slot)) {
                return true;
            }
        }
        return false;
    }

  private:
    static constexpr int kLeastFreeShare = ceil_div(128, kBlockKeys);

    int share;
    int next_sequence = 0;
    int offsets = 0; // the weight and the slots of the sequences surveyed so far
    int slots = 0;
    u32 pending = 0; // lanes whose sequence reaches into this share
    int own_offset;
    int own_slot;

    static SMF_DEVICE bool writes_split() {
        return blockIdx.x == 0 && threadIdx.x == 0;
    }

    // Starting a sequence costs about as much as one more block.
    static SMF_DEVICE int weight(const Call &call, const Sequence &sequence) {
        const bool decoded = sequence.tokens > 0 && sequence.tokens <= call.decode_limit;
        return decoded ? blocks_of(sequence.live_keys()).size() + 1 : 0;
    }

    SMF_DEVICE int share_of(int offset) const {
        return u32(offset) / u32(share);
    }

    // The piece that holds `block`, of a sequence whose `blocks` start at `offset`.
    SMF_DEVICE int piece_of(int block, const Range &blocks, int offset) const {
        return kFixedSegments ? segment_index(block) - segment_index(blocks.begin)
                              : share_of(offset + block - blocks.begin) - share_of(offset);
    }

    // Finds the next sequences that reach into this share.
    SMF_DEVICE bool survey(const Call &call) {
        const int begin = blockIdx.y * share;
        while (pending == 0 && next_sequence < call.sequences && offsets < begin + share) {
            const Sequence own = load_sequences(call, next_sequence);
            const Range blocks = blocks_of(own.live_keys());
            const int own_weight = weight(call, own);
            own_offset = running_sum(own_weight, offsets);
            const int last = own_offset + blocks.size() - 1;
            const int pieces = piece_of(blocks.end - 1, blocks, own_offset) + 1;
            const bool cut = own_weight > 0 && pieces > 1 && share_of(own_offset) != share_of(last);
            own_slot = running_sum(cut ? pieces * own.tokens : 0, slots);
            own_slot = cut && own_slot + pieces * own.tokens <= call.partial_slots ? own_slot : kNoSlot;
            pending = lanes_where(own_weight > 0 && last >= begin && own_offset < begin + share);
            next_sequence += kWarpSize;
        }
        return pending != 0;
    }

    // Takes this share's part of a lane's sequence, if it has one.
    SMF_DEVICE bool claim(const Call &call, int lane, Tile &tile, int &slot) const {
        const Sequence sequence = sequence_of_lane(load_sequences(call, next_sequence - kWarpSize), lane);
        const int offset = from_lane(own_offset, lane);
        const Range blocks = blocks_of(sequence.live_keys());
        const int begin =
            blocks.begin + int(blockIdx.y) * share - offset; // the share, in the sequence's blocks
        const bool starts_here = begin <= blocks.begin;
        tile = {sequence, int(blockIdx.x) * kPackedHeads, 0, blocks};
        slot = from_lane(own_slot, lane);
        if (slot == kNoSlot) {
            return starts_here;
        }
        if (starts_here && writes_split()) {
            const int pieces = piece_of(blocks.end - 1, blocks, offset) + 1;
            call.splits()[blockIdx.y] = {sequence.index, sequence.tokens, slot, pieces};
        }
        tile.blocks = {starts_here ? blocks.begin : next_cut(begin),
                       min(next_cut(begin + share), blocks.end)};
        slot += piece_of(tile.blocks.begin, blocks, offset) * sequence.tokens;
        return tile.blocks.size() > 0;
    }

    // The first block from `block` on at which a piece may start.
    static SMF_DEVICE int next_cut(int block) {
        return kFixedSegments ? segment_end(block - 1) : block;
    }
};

// Calls visit(tile, slot) for each tile of this block. Rows that overflow one tile take another pass.
template <class Visit>
SMF_DEVICE void for_each_decode_tile(const Call &call, Visit visit) {
    Tile tile;
    int slot;
    for (DecodeSchedule schedule(call); schedule.next(call, tile, slot);) {
        do {
            tile.find_spans(call);
            visit(tile, slot);
            tile.first_row += kTileRows;
        } while (tile.has_row(0));
    }
}

// Takes a tile's rows through its blocks, segment by segment.
template <class Rows>
SMF_DEVICE void attend(Rows &rows, const Tile &tile, int slot) {
    int block = tile.blocks.begin;
    do {
        rows.open_segment();
        do {
            rows.attend_block(block++);
        } while (block < tile.blocks.end && !closes_segment(block - 1));
        rows.close_segment(slot, block <= segment_end(tile.blocks.begin), block == tile.blocks.end);
        slot += slot == kNoSlot ? 0 : tile.sequence.tokens;
    } while (block < tile.blocks.end);
    if (slot == kNoSlot) {
        rows.store();
    }
}

} // namespace smf
