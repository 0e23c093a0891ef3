// A tile of query rows, the keys that they see, and the segments into which those keys fall.
//
//   GROUP          query heads for each KV head       CAUSAL, WINDOW, SOFTCAP (see layout.h)
//   PACKED_HEADS   heads that share a tile; divides GROUP
//   TILE_ROWS      BLOCK_KEYS   keys in one softmax step
//   SEGMENT_SHIFT, SEGMENT_LEVELS   see layout.h; with 0 levels there are no fixed segments
#pragma once

#include "attention/call.cuh"

namespace smf {

constexpr int kGroup = GROUP;
constexpr bool kCausal = CAUSAL;
constexpr int kWindow = WINDOW;
constexpr bool kMasksEarlierKeys = kWindow > 0 || kChunkKeys > 0;
constexpr int kSoftcap = SOFTCAP;
constexpr int kPackedHeads = PACKED_HEADS;
constexpr int kTileRows = TILE_ROWS;
constexpr int kBlockKeys = BLOCK_KEYS;
constexpr bool kFixedSegments = SEGMENT_LEVELS > 0;

static_assert(kGroup % kPackedHeads == 0, "the heads of a tile share one KV head");

SMF_DEVICE int segment_level(int block) {
    return min((31 - __clz(block >> (SEGMENT_SHIFT + 1) | 1)) / 2, max(SEGMENT_LEVELS - 1, 0));
}

SMF_DEVICE int segment_index(int block) {
    const int level = segment_level(block);
    return (block >> (SEGMENT_SHIFT + level)) + smf_attention_segment_bias(level);
}

// The first block of the next segment.
SMF_DEVICE int segment_end(int block) {
    return (block | ((1 << (SEGMENT_SHIFT + segment_level(block))) - 1)) + 1;
}

SMF_DEVICE bool closes_segment(int block) {
    return kFixedSegments && segment_end(block) == block + 1;
}

// From `begin` up to, but without, `end`.
struct Range {
    int begin;
    int end;

    SMF_DEVICE int size() const {
        return end - begin;
    }

    SMF_DEVICE bool has(int value) const {
        return value >= begin && value < end;
    }
};

// The blocks that hold `keys`; one even for no keys, so that every row gets an output.
SMF_DEVICE Range blocks_of(const Range &keys) {
    const int begin = u32(keys.begin) / kBlockKeys;
    return {begin, max(ceil_div(keys.end, kBlockKeys), begin + 1)};
}

struct Sequence {
    int index;
    int first_token; // in q and out
    int tokens;      // new ones, which are the last of the keys
    int keys;

    // The keys that any of the new tokens from `first` to `last` sees, spans aside. Neither bound ever falls
    // from one token to the next.
    SMF_DEVICE Range keys_seen(int first, int last) const {
        const int past = keys - tokens;
        Range seen = {kWindow > 0 ? max(past + first + 1 - kWindow, 0) : 0,
                      kCausal ? min(past + last + 1, keys) : keys};
        if constexpr (kChunkKeys > 0) {
            seen.begin = max(seen.begin, chunk_start(past + first));
        }
        if constexpr (!kCausal && kWindow > 0) {
            seen.end = past + last + min(kWindow, tokens - last);
        }
        if constexpr (!kCausal && kChunkKeys > 0) {
            const int start = chunk_start(past + last);
            seen.end = start + min(kChunkKeys, seen.end - start);
        }
        return seen;
    }

    // Outside these the cache may hold anything.
    SMF_DEVICE Range live_keys() const {
        return keys_seen(0, tokens - 1);
    }
};

#ifdef SPANS
constexpr int kTileAlignment = 8; // or three tiles would outgrow the wgmma kernel's control block
#else
constexpr int kTileAlignment = 16;
#endif

// The rows of a sequence and a set of packed heads run through the heads first, then through the tokens.
struct alignas(kTileAlignment) Tile {
    Sequence sequence;
    int first_head;
    int first_row;
    Range blocks;

    SMF_DEVICE int kv_head() const {
        return u32(first_head) / kGroup;
    }

    SMF_DEVICE int token(int row) const {
        return u32(first_row + row) / kPackedHeads;
    }

    SMF_DEVICE int head(int row) const {
        return first_head + u32(first_row + row) % kPackedHeads;
    }

    SMF_DEVICE bool has_row(int row) const {
        return row < kTileRows && token(row) < sequence.tokens;
    }

    SMF_DEVICE Range keys_seen(int first, int last) const {
        return sequence.keys_seen(token(first), token(last));
    }

#ifdef SPANS
    // The audit refuses a span that ends after a later token's, so the first row sees least and the last
    // most.
    int span_ends[2];

    // 0 outside any span. Even a bad span stays within its sequence.
    SMF_DEVICE int span_end(const Call &call, int row) const {
        const int own = sequence.first_token + min(token(row), sequence.tokens - 1);
        return call.span_ends == nullptr ? 0 : min(call.span_ends[own], sequence.keys);
    }

    // Follows each change of the rows.
    SMF_DEVICE void find_spans(const Call &call) {
        span_ends[0] = span_end(call, 0);
        span_ends[1] = span_end(call, kTileRows - 1);
    }

    // Extends keys through the span of the first or the last row.
    SMF_DEVICE Range through_span(const Range &keys, bool of_last_row) const {
        return {keys.begin, max(keys.end, span_ends[of_last_row])};
    }

    SMF_DEVICE Range keys_of_row(const Call &call, int row) const {
        const Range keys = keys_seen(row, row);
        return {keys.begin, max(keys.end, span_end(call, row))};
    }
#else
    SMF_DEVICE void find_spans(const Call &) {}

    SMF_DEVICE Range through_span(const Range &keys, bool) const {
        return keys;
    }

    SMF_DEVICE Range keys_of_row(const Call &, int row) const {
        return keys_seen(row, row);
    }
#endif

    SMF_DEVICE Range keys() const {
        return through_span(keys_seen(0, kTileRows - 1), true);
    }

    // Whether any of the rows from `first` to `last` may miss a key of a block.
    SMF_DEVICE bool needs_mask(int first, int last, int block) const {
        const Range common = through_span(keys_seen(last, first), false);
        return block * kBlockKeys < common.begin || (block + 1) * kBlockKeys > common.end;
    }
};

// The slot of a tile whose results go straight to the output.
constexpr int kNoSlot = -1;

} // namespace smf
