// The one thread that issues both products. It keeps the scores two steps ahead of the output, so the tensor
// cores work on one step while the next has its softmax. That runs on from one segment or tile into the next.
#pragma once

#include "attention/tcgen05/handover.cuh"

namespace smf {

// A place in the steps of the queued tiles, and in the stages that one product takes from the cache.
struct Cursor {
    CacheRing stages;
    u32 step = 0;
    u32 tiles = 0;
    Range blocks = {};
    int block = 0;

    SMF_DEVICE int slab() const {
        return step % kSlabs;
    }

    SMF_DEVICE TileRing queue() const {
        return after(tile_ring(), tiles);
    }

    SMF_DEVICE bool ends_tile() const {
        return block + 1 == blocks.end;
    }

    // Whether a step is left. Between tiles it waits for the next.
    SMF_DEVICE bool more() {
        if (block == blocks.end) {
            queue().wait_full();
            blocks = control().queue[queue().stage].tile.blocks;
            block = blocks.begin;
        }
        return block < blocks.end;
    }

    SMF_DEVICE void advance() {
        if (slab() == kSlabs - 1) {
            stages.advance();
            tiles += ends_tile();
            ++block;
        }
        ++step;
    }
};

class Issuer {
  public:
    SMF_DEVICE void run() {
        while (true) {
            while (scoring.step < summing.step + kScoreBuffers && scoring.more()) {
                multiply_keys();
                scoring.advance();
            }
            if (!summing.more()) {
                return;
            }
            multiply_values();
            summing.advance();
        }
    }

  private:
    static constexpr int kSliceValues = kTcgen05SliceBytes / sizeof(Element);

    TensorMemory memory;
    Cursor scoring = {cache_ring(false)};
    Cursor summing = {cache_ring(true)};
    u32 segments = 0;

    template <class Ring>
    static SMF_DEVICE void wait_loaded(const Ring &ring) {
        ring.wait_full();
        fence_proxy_async(); // cp.async may have written it
    }

    // The scores overwrite the weights of two steps ago, whose product is ahead of them in the pipeline.
    SMF_DEVICE void multiply_keys() const {
        const int slab = scoring.slab();
        const SlabRing queries = query_ring(slab, scoring.tiles);
        const ScoreRing scores = score_ring(scoring.step);
        if (scoring.block == scoring.blocks.begin) {
            wait_loaded(queries);
        }
        if (slab == 0) {
            wait_loaded(scoring.stages);
        }
        tcgen05_fence_after_sync();
        const u64 a = tcgen05_descriptor(query_address(slab));
        const u64 b = tcgen05_descriptor(stage_address(false, scoring.stages.stage));
#pragma unroll
        for (int column = 0; column < kHeadDim; column += kSliceValues) {
            const int bytes = column / kPanelColumns * kPanelBytes + column % kPanelColumns * sizeof(Element);
            tcgen05_mma<Element>(memory.scores(scores), a + bytes / 16, b + bytes / 16,
                                 tcgen05_shape<Element>(kSlabRows, kBlockKeys), column > 0);
        }
        tcgen05_commit<1>(scores.full_barrier());
        if (slab == kSlabs - 1) {
            tcgen05_commit<1>(scoring.stages.empty_barrier());
        }
        if (scoring.ends_tile()) {
            tcgen05_commit<1>(queries.empty_barrier());
        }
    }

    SMF_DEVICE void multiply_values() {
        const int slab = summing.slab();
        const bool opens = summing.block == summing.blocks.begin || closes_segment(summing.block - 1);
        const bool closes = summing.ends_tile() || closes_segment(summing.block);
        const SlabRing output = output_ring(slab, segments);
        const ScoreRing weights = score_ring(summing.step);
        if (slab == 0) {
            wait_loaded(summing.stages);
        }
        if (opens) {
            output.wait_empty();
        }
        mbarrier_wait(weights.empty_barrier(), weights.parity);
        tcgen05_fence_after_sync();
        const u64 b = tcgen05_descriptor(stage_address(true, summing.stages.stage), kPanelBytes);
#pragma unroll
        for (int key = 0; key < kBlockKeys; key += kSliceValues) {
            tcgen05_mma_from_tmem<Element>(
                memory.output(slab), memory.scores(weights) + key / 2, b + key * kPanelRowBytes / 16,
                tcgen05_shape<Element>(kSlabRows, kHeadDim, false, true), !opens || key > 0);
        }
        // Before the output, so that no arrival is under way once the last one is handed over.
        if (slab == kSlabs - 1) {
            tcgen05_commit<1>(summing.stages.empty_barrier());
            segments += closes;
        }
        if (closes) {
            tcgen05_commit<1>(output.full_barrier());
        }
        if (slab == kSlabs - 1 && summing.ends_tile()) {
            mbarrier_arrive(summing.queue().empty_barrier());
        }
    }
};

} // namespace smf
