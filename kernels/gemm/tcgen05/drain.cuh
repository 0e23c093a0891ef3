// What the math warps do with one piece of work: they take its sums from tensor memory, in the layout that
// the other kernels keep them in, and end with the same epilogue. A Sums is one chunk of a warp's columns.
#pragma once

#include "gemm/promotion.cuh"
#include "gemm/tcgen05/accumulators.cuh"

namespace smf {

constexpr int kRoundColumns = kWarpsB * kBlocksB * 8; // that all warps take together
constexpr int kRounds = kRowsB / kRoundColumns;

// Where w gives the lanes, each 8x8 block is transposed first. A quad then holds 32 columns of one row of y.
struct TransposedStores {
    template <class T>
    SMF_DEVICE void store(const Problem &p, const Sums::Flat &values, SumPlace place) const {
        const WarpPlace warp = place.warp;
#pragma unroll
        for (int block = 0; block < kBlocksB; ++block) {
            u32 r[4];
#pragma unroll
            for (int run = 0; run < 4; ++run) {
                const int i = (run / 2 * kBlocksB + block) * 4 + run % 2 * 2;
                r[run] = transpose_block(pack<T>(values[i], values[i + 1]));
            }
            transpose_quad(r, warp.lane % 4);
            const int2 at{place.m0 + warp.b_row(block) + warp.lane / 4,
                          place.n0 + warp.a_row(0) + warp.lane % 4 * 8};
            if (at.x < p.m && at.y < p.n) {
                *output_at<uint4, T>(p, at) = uint4{r[0], r[1], r[2], r[3]};
            }
        }
    }

    static SMF_DEVICE u32 transpose_block(u32 pair) {
        u32 moved;
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved) : "r"(pair));
        return moved;
    }
};

#if GEMM_SWAP && GEMM_TILE_N == 128
using ChunkStores = TransposedStores;
#else
using ChunkStores = DirectStores;
#endif

struct Drain {
    WarpPlace warp;
    int width; // of a tile
    Accumulators sums{tmem_base()};

    SMF_DEVICE void finish(Problem p, const Work &work) {
        // Where k is split, y is the workspace: one f32 matrix for each segment.
        p.y = static_cast<float *>(p.y) + i64(work.segment) * p.m * p.y_stride;
        if constexpr (kSwap) { // all lanes have sums, however few rows of w were loaded
            p.n = min(p.n, work.n0 + width);
        }
        if constexpr (kAddsChains) {
            add_and_store(p, work);
        } else {
            store_one_chain(p, work);
        }
    }

  private:
    SMF_DEVICE bool has_columns(int round) const {
        return round * kRoundColumns + warp.b_row(0) < columns_of(width);
    }

    SMF_DEVICE SumPlace place_of(const Work &work, int round) const {
        const int skipped = round * kRoundColumns;
        return {work.m0 + (kSwap ? skipped : 0), work.n0 + (kSwap ? 0 : skipped), warp};
    }

    SMF_DEVICE Sums load(int round) const {
        const u32 first = sums.address() + tmem_lanes_of(warp.warp) + round * kRoundColumns + warp.b_row(0);
        Sums chunk;
#pragma unroll
        for (int block = 0; block < kBlocksA; ++block) {
            tmem_load_blocks<kBlocksB * 4>(chunk.flat() + block * kBlocksB * 4, first + (block * 16 << 16));
        }
        tmem_wait_for_loads(chunk.flat());
        return chunk;
    }

    SMF_DEVICE void store_one_chain(const Problem &p, const Work &work) {
        static_assert(kAddsChains || kWarpsB == 1, "every warp must have a chunk in each round");
        constexpr int shared_rounds = kSharedColumns / kRoundColumns;
        const int rounds = ceil_div(columns_of(width), kRoundColumns);
        const int first = kOverlaps && !sums.is_second_of_overlapping() ? kRounds - shared_rounds : 0;
        sums.wait_summed();
#pragma unroll 1
        for (int i = 0; i < rounds; ++i) {
            const int round = u32(first + i) % kRounds;
            Sums chunk = load(round);
            if (i + 1 == (kOverlaps ? shared_rounds : rounds)) {
                sums.give_back(warp.lane);
            }
            store_sums(p, chunk, place_of(work, round), ChunkStores{});
        }
        sums.ring.advance();
    }

    struct Scales {
        Promotion::Scales of[kRounds];
    };

    SMF_DEVICE Scales scales_at(const Problem &p, const Work &work, int k) const {
        Scales scales;
#pragma unroll
        for (int round = 0; round < kRounds; ++round) {
            scales.of[round] = Promotion(p, place_of(work, round), k).next();
        }
        return scales;
    }

    // Adds the chains of `chain_k` values from k to `end`, from left to right.
    SMF_DEVICE void add_chains(const Problem &p, const Work &work, int k, int end, int chain_k,
                               Sums (&total)[kRounds]) {
        for (Scales ahead = scales_at(p, work, k); k < end; sums.ring.advance()) {
            const Scales scales = ahead;
            k += chain_k;
            ahead = scales_at(p, work, k);
            sums.wait_summed();
#pragma unroll
            for (int round = 0; round < kRounds; ++round) {
                if (has_columns(round)) {
                    const Sums chunk = load(round);
#pragma unroll
                    for (int block = 0; block < kBlocksA; ++block) {
                        Promotion::add(total[round], block, chunk.row[block], scales.of[round]);
                    }
                }
            }
            sums.give_back(warp.lane);
        }
    }

    SMF_DEVICE void add_and_store(const Problem &p, const Work &work) {
        Sums total[kRounds] = {};
        if constexpr (kReplay && GEMM_BLOCK_SCALES) {
            for (int k = 0; k < p.k; k += p.segment_k) {
                Sums segment[kRounds] = {};
                add_chains(p, work, k, min(k + p.segment_k, p.k), kPanelK, segment);
#pragma unroll
                for (int round = 0; round < kRounds; ++round) {
                    total[round].add(segment[round]);
                }
            }
        } else {
            add_chains(p, work, work.k_begin, work.k_end, chain_length(p), total);
        }
        // Moving the chunks down costs less than a copy of the epilogue for each.
#pragma unroll 1
        for (int round = 0; round < kRounds && has_columns(round); ++round) {
            store_sums(p, total[0], place_of(work, round), ChunkStores{});
#pragma unroll
            for (int i = 1; i < kRounds; ++i) {
                total[i - 1] = total[i];
            }
        }
    }
};

} // namespace smf
