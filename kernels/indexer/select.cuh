// Exact selection of the highest ranks, by a whole CTA. A radix select finds the cut, and a stable compaction
// keeps the order, so that of equal ranks the earlier ones win.
#pragma once

#include "indexer/call.cuh"
#include "ptx/warp.cuh"

namespace smf {

constexpr int kSelectWarps = kThreads / kWarpSize;
constexpr int kDigits = SMF_INDEXER_DIGITS;
constexpr int kQuad = 4; // ranks that a thread loads at once

// The chosen are those of a higher rank, and the first `ties` of this one.
struct Cut {
    u32 rank;
    int ties;
};

struct alignas(16) SelectScratch {
    int counts[kDigits];
    int higher[kWarpSize], equal[kWarpSize]; // by warp
    Cut cut;
};
static_assert(sizeof(SelectScratch) == SMF_INDEXER_SELECT_BYTES, "the planner sizes this");

SMF_DEVICE SelectScratch &scratch() {
    return shared_object<SelectScratch>(0);
}

// Ranks in global memory. They are aligned to 16 bytes, with room up to the next multiple of kQuad.
struct Candidates {
    const u32 *ranks;
    int count;

    struct Quad {
        int first, count;
        uint4 ranks;

        template <class Visit>
        SMF_DEVICE void each(Visit visit) const {
            const u32 all[kQuad] = {ranks.x, ranks.y, ranks.z, ranks.w};
#pragma unroll
            for (int i = 0; i < kQuad; ++i) {
                if (i < count) {
                    visit(first + i, all[i]);
                }
            }
        }
    };

    // Gives each lane of this warp its quads, in order. Each warp has one run of the candidates.
    template <class Visit>
    SMF_DEVICE void walk(Visit visit) const {
        constexpr int kStep = kWarpSize * kQuad, kAhead = 4;
        const int run = ceil_div(count, kSelectWarps * kStep) * kStep;
        const int begin = threadIdx.x / kWarpSize * run, end = min(begin + run, count);
        for (int first = begin; first < end; first += kAhead * kStep) {
            Quad quads[kAhead];
#pragma unroll
            for (int i = 0; i < kAhead; ++i) {
                const int own = first + i * kStep + lane_index() * kQuad;
                quads[i] = {own, end - own, load_global_16(ranks + own, own < end)};
            }
#pragma unroll
            for (int i = 0; i < kAhead; ++i) {
                if (first + i * kStep < end) {
                    visit(quads[i]);
                }
            }
        }
    }
};

// One warp finds the digit at which the counts, from the highest down, reach the ties that are still wanted.
SMF_DEVICE void narrow_cut(Cut cut, int shift) {
    constexpr int kRounds = kDigits / kWarpSize;
    int higher = 0;
#pragma unroll 1
    for (int round = 0; round < kRounds && higher < cut.ties; ++round) {
        const u32 digit = kDigits - 1 - round * kWarpSize - lane_index();
        const int count = scratch().counts[digit], before = running_sum(count, higher);
        if (before < cut.ties && cut.ties <= before + count) {
            scratch().cut = {cut.rank | digit << shift, cut.ties - before};
        }
    }
}

SMF_DEVICE Cut find_cut(const Candidates &candidates, int wanted) {
    Cut cut = {0, wanted};
#pragma unroll 1
    for (int shift = 32 - SMF_INDEXER_DIGIT_BITS; shift >= 0 && candidates.count > wanted;
         shift -= SMF_INDEXER_DIGIT_BITS) {
        if (threadIdx.x < kDigits) {
            scratch().counts[threadIdx.x] = 0;
        }
        __syncthreads();
        candidates.walk([&](const Candidates::Quad &quad) {
            quad.each([&](int, u32 rank) {
                if (const u32 digit = (rank ^ cut.rank) >> shift; digit < kDigits) {
                    atomicAdd(&scratch().counts[digit], 1);
                }
            });
        });
        __syncthreads();
        if (threadIdx.x < kWarpSize) {
            narrow_cut(cut, shift);
        }
        __syncthreads();
        cut = scratch().cut;
    }
    return cut;
}

// Calls take(slot, index, rank) for the best `wanted` candidates, with the slots in their order.
template <class Take>
SMF_DEVICE void select(const Candidates &candidates, int wanted, Take take) {
    const Cut cut = find_cut(candidates, wanted);
    const int warp = threadIdx.x / kWarpSize;
    const auto tally = [&](const Candidates::Quad &quad, int &higher, int &equal) {
        quad.each([&](int, u32 rank) {
            higher += rank > cut.rank;
            equal += rank == cut.rank;
        });
    };
    int own_higher = 0, own_equal = 0;
    candidates.walk([&](const Candidates::Quad &quad) { tally(quad, own_higher, own_equal); });
    int higher = 0, equal = 0;
    running_sum(own_higher, higher);
    running_sum(own_equal, equal);
    if (lane_index() == 0) {
        scratch().higher[warp] = higher;
        scratch().equal[warp] = equal;
    }
    __syncthreads();
    higher = equal = 0;
    running_sum(lane_index() < warp ? scratch().higher[lane_index()] : 0, higher);
    running_sum(lane_index() < warp ? scratch().equal[lane_index()] : 0, equal);
    candidates.walk([&](const Candidates::Quad &quad) {
        int quad_higher = 0, quad_equal = 0, both = 0;
        tally(quad, quad_higher, quad_equal);
        const int before = running_sum(quad_higher | quad_equal << 16, both);
        int higher_before = higher + (before & 0xFFFF), equal_before = equal + (before >> 16);
        quad.each([&](int index, u32 rank) {
            if (rank > cut.rank || (rank == cut.rank && equal_before < cut.ties)) {
                take(higher_before + min(equal_before, cut.ties), index, rank);
            }
            higher_before += rank > cut.rank;
            equal_before += rank == cut.rank;
        });
        higher += both & 0xFFFF;
        equal += both >> 16;
    });
    __syncthreads(); // the next selection overwrites the scratch
}

// Writes a token's results from its last candidates. position_of gives a candidate's position by its index.
template <class PositionOf>
SMF_DEVICE void store_choices(const IndexerCall &call, int token, int keys, const Candidates &candidates,
                              PositionOf position_of) {
    if (call.needs_scores(keys)) {
        select(candidates, call.top_k, [&](int slot, int index, u32 rank) {
            const float score = __uint_as_float(rank >> 31 ? rank & ~(1u << 31) : ~rank);
            call.store_choice(token, slot, position_of(index), __fmul_rn(score, call.score_scale));
        });
    }
    for (int slot = threadIdx.x + (call.needs_scores(keys) ? keys : 0); slot < call.top_k; slot += kThreads) {
        call.store_choice(token, slot, slot < keys ? slot : -1, minus_infinity());
    }
}

} // namespace smf
