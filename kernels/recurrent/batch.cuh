// A recurrent layer's batch, and the checks of its tables. Every block of a sequence checks that sequence
// itself, and all come to the same verdict, so a bad one stores no part of its state.
#pragma once

#include "ptx/math.cuh"
#include "ptx/sync.cuh"
#include "recurrent/layout.h"
#include "report/report.cuh"

#define RECURRENT_KERNEL                                                                                     \
    extern "C" __global__ void __launch_bounds__(SMF_RECURRENT_THREADS, RECURRENT_BLOCKS_PER_SM)
#define BATCH_PARAMETERS                                                                                     \
    const int *query_starts, const int *read_slots, const int *write_slots, int sequences, int tokens,       \
        int slots, u64 *index_report
#define BATCH_ARGUMENTS query_starts, read_slots, write_slots, sequences, tokens, slots, index_report

namespace smf {

constexpr int kThreads = SMF_RECURRENT_THREADS;

// The grid's y and z count as one axis, since y alone is too short.
SMF_DEVICE int place_in_batch() {
    return blockIdx.z * gridDim.y + blockIdx.y;
}

struct Sequence {
    int index;
    int first, end;
    int read_slot, write_slot;
};

struct Batch {
    const int *query_starts, *read_slots, *write_slots;
    int sequences, tokens, slots;
    u64 *index_report;

    SMF_DEVICE Sequence operator[](int i) const {
        return {i, query_starts[i], query_starts[i + 1], read_slots[i], write_slots[i]};
    }

    SMF_DEVICE bool has_bad_starts(const Sequence &sequence) const {
        return u32(sequence.end) > u32(tokens) || u32(sequence.first) > u32(sequence.end);
    }

    SMF_DEVICE bool has_rows(const Sequence &sequence) const {
        return !has_bad_starts(sequence) && sequence.first < sequence.end;
    }

    SMF_DEVICE bool has_slot(int slot) const {
        return u32(slot) < u32(slots);
    }

    // Whether a sequence that has rows must give NaN. Every thread of the block calls.
    SMF_DEVICE bool is_bad(const Sequence &own) const {
        const bool reports = blockIdx.x == 0;
        const int highest = max(own.read_slot, own.write_slot);
        bool found = highest >= slots;
        if (found && reports && threadIdx.x == 0) {
            report_index(index_report, SMF_INDEX_STATE_SLOT, own.index, highest);
        }
#pragma unroll 1
        for (int i = threadIdx.x; i < sequences; i += kThreads) {
            const Sequence other = (*this)[i];
            const bool counts = i != own.index && has_rows(other);
            const bool shares_slot =
                counts && has_slot(other.write_slot) &&
                (other.write_slot == own.write_slot || other.write_slot == own.read_slot);
            if (shares_slot && reports) {
                report_index(index_report, SMF_INDEX_SHARED_STATE, own.index, other.write_slot);
            }
            // Sequences share rows only where query_starts falls, which is reported there.
            found |= shares_slot || (counts && other.first < own.end && own.first < other.end);
        }
        return __syncthreads_or(found);
    }

    // For a sequence without rows. After bad starts, a row that no sequence has cannot be told from padding,
    // so it gets NaN. Every thread of the block calls.
    template <class F>
    SMF_DEVICE void check_starts(const Sequence &own, F store_nan) const {
        if (!has_bad_starts(own)) {
            return;
        }
        if (blockIdx.x == 0 && threadIdx.x == 0) {
            const bool blames_first = u32(own.first) > u32(tokens);
            report_index(index_report, SMF_INDEX_QUERY_START, own.index + !blames_first,
                         blames_first ? own.first : own.end);
        }
#pragma unroll 1
        for (int token = 0; token < tokens; ++token) {
            if (owner_of(token) < 0) {
                store_nan(token);
            }
        }
    }

    // The last sequence that has this row, or -1. Each warp looks for itself.
    SMF_DEVICE int owner_of(int token) const {
        int owner = -1;
#pragma unroll 1
        for (int first = 0; first < sequences; first += kWarpSize) {
            const Sequence other = (*this)[min(first + lane_index(), sequences - 1)];
            const u32 lanes =
                __ballot_sync(0xFFFFFFFFu, has_rows(other) && other.first <= token && token < other.end);
            owner = lanes ? min(first + kWarpSize - 1 - __clz(lanes), sequences - 1) : owner;
        }
        return owner;
    }
};

} // namespace smf
