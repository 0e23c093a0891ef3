// The warps that work on tensor memory. They take 16 rows at a time in the layout of mma.sync, so the
// softmax, the fold and the stores are those of every other kernel.
#pragma once

#include "attention/output.cuh"
#include "attention/schedule.cuh"
#include "attention/tcgen05/handover.cuh"

namespace smf {

constexpr int kMovedColumns = 64; // by one load or store of a fragment
constexpr int kMovedValues = kMovedColumns * kFragmentRows / kWarpSize;

template <int Tiles>
SMF_DEVICE void load_fragment(float (&values)[Tiles][4], u32 address) {
#pragma unroll
    for (int column = 0; column < Tiles * 8; column += kMovedColumns) {
        tmem_load_blocks<kMovedValues>(values[column / 8], address + column);
    }
    tmem_wait_for_loads(reinterpret_cast<float(&)[Tiles * 4]>(values));
}

// One warp's rows of a slab: it turns their scores into weights.
class SoftmaxRows {
  public:
    SMF_DEVICE SoftmaxRows(const Call &call, int warp)
        : call(call), warp(warp), slab(kSlabs > 1 && warp >= kSoftmaxWarp + kSlabWarps), step(slab) {}

    SMF_DEVICE void run() {
        for_each_queued_tile([&](const Tile &queued, int slot) {
            tile = queued;
            attend(*this, tile, slot);
        });
    }

    SMF_DEVICE void open_segment() {
        has_output = false;
#pragma unroll
        for (Softmax &own : softmax) {
            own = {};
        }
    }

    SMF_DEVICE void attend_block(int block) {
        const ScoreRing ring = score_ring(step);
        ring.wait_full();
        tcgen05_fence_after_sync();
#pragma unroll
        for (int f = 0; f < kWarpFragments; ++f) {
            if (tile.has_row(first_row_of(slab, warp, f))) {
                weigh(f, memory.scores(ring) + lanes_of(warp, f), block);
            }
        }
        tmem_wait_for_stores();
        tcgen05_fence_before_sync();
        arrive_as_warp(ring.empty_barrier());
        has_output = true;
        step += kSlabs;
    }

    SMF_DEVICE void close_segment(int, bool, bool) {
        const SlabRing ring = output_ring(slab, segments++);
        ring.wait_empty();
#pragma unroll
        for (int f = 0; f < kWarpFragments; ++f) {
            const Softmax closed = softmax[f].closed();
            if (own_column() == 0) {
                closed_state(first_row_of(slab, warp, f)) = {closed.rows[0].reference, closed.rows[0].sum,
                                                             closed.rows[1].reference, closed.rows[1].sum};
            }
        }
        arrive_as_warp(ring.full_barrier());
    }

    SMF_DEVICE void store() const {} // the output warps do

  private:
    const Call &call;
    int warp;
    int slab;
    u32 step;
    u32 segments = 0;
    TensorMemory memory;
    Tile tile;
    bool has_output; // of earlier blocks of the segment
    Softmax softmax[kWarpFragments];

    SMF_DEVICE void weigh(int f, u32 address, int block) {
        Accumulators<kBlockKeys> scores;
        Weights<kBlockKeys> weights;
        load_fragment(scores, address);
        const Rescale rescale = softmax[f].step(scores, call, tile, first_row_of(slab, warp, f), block);
        round_weights(weights, scores);
        tmem_store_operands<kBlockKeys / 4>(address, weights[0]);
        if (rescale.needed && has_output) {
            rescale_output(rescale, memory.output(slab) + lanes_of(warp, f));
        }
    }

    // Rare, since a row's reference has slack. Scores come after the output of two steps ago, which with two
    // slabs is this one's latest. A lone slab's has ended once its stage of values is free.
    SMF_DEVICE void rescale_output(const Rescale &rescale, u32 address) const {
        if constexpr (kSlabs == 1) {
            const CacheRing values = after(cache_ring(true), step - 1);
            mbarrier_wait(values.empty_barrier(), values.parity);
            tcgen05_fence_after_sync();
        }
#pragma unroll 1
        for (int column = 0; column < kHeadDim; column += kMovedColumns) {
            Accumulators<kMovedColumns> output;
            load_fragment(output, address + column);
            rescale.apply(output);
            tmem_store_blocks<kMovedValues>(address + column, output[0]);
        }
    }
};

// One warp's rows of every slab: it takes each closed segment's output, and folds or stores it while the
// next segment is under way.
class OutputRows {
  public:
    SMF_DEVICE OutputRows(const Call &call, int warp) : call(call), warp(warp) {}

    SMF_DEVICE void run() {
        for_each_queued_tile([&](const Tile &queued, int slot) {
            tile = queued;
            attend(*this, tile, slot);
        });
    }

    SMF_DEVICE void open_segment() const {}

    SMF_DEVICE void attend_block(int) const {}

    SMF_DEVICE void close_segment(int slot, bool first, bool last) {
#pragma unroll 1
        for (int slab = 0; slab < kSlabs; ++slab) {
            const SlabRing ring = output_ring(slab, segments);
            ring.wait_full();
            tcgen05_fence_after_sync();
            if (!has_fragment(slab, 0)) {
                arrive_as_warp(ring.empty_barrier());
            }
#pragma unroll 1
            for (int f = 0; has_fragment(slab, f); ++f) {
                const int row = first_row_of(slab, warp, f);
                const float4 state = closed_state(row);
                Accumulators<kHeadDim> output;
                load_fragment(output, memory.output(slab) + lanes_of(warp, f));
                if (!has_fragment(slab, f + 1)) {
                    tcgen05_fence_before_sync();
                    arrive_as_warp(ring.empty_barrier());
                }
                finish(row, {{{state.x, state.y}, {state.z, state.w}}}, output, slot, first, last);
            }
        }
        ++segments;
    }

    SMF_DEVICE void store() const {} // registers hold one fragment, so closing the last segment has done so

  private:
    const Call &call;
    int warp;
    u32 segments = 0;
    TensorMemory memory;
    Tile tile;

    SMF_DEVICE bool has_fragment(int slab, int f) const {
        return f < kWarpFragments && tile.has_row(first_row_of(slab, warp, f));
    }

    SMF_DEVICE void finish(int row, Softmax closed, Accumulators<kHeadDim> &output, int slot, bool first,
                           bool last) const {
        const Placement<> placement = {call, tile, row};
        if (DECODE && slot != kNoSlot) {
            placement.store_partial(slot, closed, output);
            return;
        }
        Total *totals = reinterpret_cast<Total *>(call.workspace + call.totals_offset);
        const u32 block = blockIdx.y * gridDim.x + blockIdx.x;
        totals[(block * kTileRows + row) / kFragmentRows].add(call, closed, output, first, last);
        if (last) {
            placement.store(closed, output);
        }
    }
};

} // namespace smf
