// Prefill on sm_90a: persistent, with one warpgroup that loads and two or three that compute 64 rows each.
// A consumer starts the scores of one block and the output of the block before it together, and takes the
// softmax while the tensor cores work. That overlap runs on from one segment or tile into the next.
#include "attention/output.cuh"
#include "attention/producers.cuh"

namespace smf {

constexpr int kThreads = (kConsumers + 1) * kWarpgroupSize;
constexpr int kProducerRegisters = kConsumers == 2 ? 40 : 32;
constexpr int kConsumerRegisters = kConsumers == 2 ? 232 : 160;
constexpr int kStepBytes = 32; // of k, in one wgmma

// The consumers take turns at the tensor cores, so that one's softmax falls into the others' products.
struct Turns {
    static constexpr int kFirstBarrier = 1;

    int consumer;

    SMF_DEVICE void take() const {
        barrier_sync(kFirstBarrier + consumer, 2 * kWarpgroupSize);
    }

    SMF_DEVICE void pass() const {
        barrier_arrive(kFirstBarrier + (consumer + 1 == kConsumers ? 0 : consumer + 1), 2 * kWarpgroupSize);
    }
};

SMF_DEVICE void release(u32 empty_barrier) {
    if (elect_one()) {
        mbarrier_arrive(empty_barrier);
    }
}

class Consumer {
  public:
    SMF_DEVICE Consumer(const Call &call, int warp)
        : call(call), index(warp / kWarpgroupWarps), first_row(warp * kFragmentRows), turns{index},
          queries(query_ring(index)) {}

    SMF_DEVICE void run() {
        if (!next_tile()) {
            return;
        }
        if (index == kConsumers - 1) {
            turns.pass();
        }
        start_scores();
        turns.pass();
        finish_scores<0>();
        round_weights(weights, scores);
        do {
            while (block + 1 < stop) {
                continue_segment();
            }
        } while (cross_boundary());
        if (index == 0) {
            turns.take(); // the last one passed
        }
    }

  private:
    const Call &call;
    int index;
    int first_row;
    Turns turns;
    QueryRing queries;
    Ring keys = cache_ring(false);
    Ring values = cache_ring(true);
    Tile tile;
    int block;            // whose weights are the latest
    int stop;             // the end of its segment or tile
    bool started = false; // whether `output` holds anything of this segment
    Softmax softmax;
    Accumulators<kBlockKeys> scores = {};
    Weights<kBlockKeys> weights;
    Accumulators<kHeadDim> output = {};

    SMF_DEVICE bool next_tile() {
        queries.wait_full();
        tile = control().tiles[index];
        __syncwarp(); // one lane releases the description for all
        enter(tile.blocks.begin);
        return tile.blocks.size() > 0;
    }

    SMF_DEVICE void enter(int first_block) {
        block = first_block;
        stop = kFixedSegments ? min(segment_end(block), tile.blocks.end) : tile.blocks.end;
    }

    SMF_DEVICE void continue_segment() {
        ++block;
        start_scores();
        start_output();
        turns.pass();
        const Rescale rescale = finish_scores<1>();
        finish_output();
        rescale.apply(output);
        round_weights(weights, scores);
        started = true;
    }

    // Ends a segment or a tile, and starts the next if there is one.
    SMF_DEVICE bool cross_boundary() {
        const Tile ended = tile;
        const bool last = !kFixedSegments || stop == tile.blocks.end;
        const bool first = !kFixedSegments || stop <= segment_end(tile.blocks.begin);
        Softmax closed = softmax.closed();
        softmax = {};
        bool more = true;
        if (last) {
            more = next_tile();
        } else {
            enter(stop);
        }
        if (more) {
            start_scores();
            start_output();
            turns.pass();
            finish_scores<1>();
            finish_output();
            round_weights(weights, scores);
        } else {
            start_output();
            finish_output();
        }
        started = false;
        total().add(call, closed, output, first, last);
        if (last) {
            Placement<>{call, ended, first_row}.store(closed, output);
        }
        return more;
    }

    SMF_DEVICE Total &total() const {
        return shared_object<Total>(kStagingBytes + first_row / kFragmentRows * sizeof(Total));
    }

    SMF_DEVICE void start_scores() {
        const u64 a = wgmma_descriptor(query_address(index));
        const u64 b = wgmma_descriptor(stage_address(false, keys.stage));
        keys.wait_full();
        turns.take();
        wgmma_pin(scores);
        wgmma_fence();
#pragma unroll
        for (int byte = 0; byte < kHeadDim * sizeof(Element); byte += kStepBytes) {
            const int panel = byte / kPanelRowBytes;
            const int within = byte % kPanelRowBytes;
            Wgmma<kBlockKeys>::ss<Element>(scores, a + (panel * (kQueryBytes / kPanels) + within) / 16,
                                           b + (panel * (kStageBytes / kPanels) + within) / 16, byte > 0);
        }
        wgmma_commit();
    }

    // `Later` products were started after the scores.
    template <int Later>
    SMF_DEVICE Rescale finish_scores() {
        wgmma_wait<Later>();
        wgmma_pin(scores);
        release(keys.empty_barrier());
        keys.advance();
        if (block + 1 == tile.blocks.end) {
            release(queries.empty_barrier());
            queries.advance();
        }
        const Rescale rescale = softmax.step(scores, call, tile, first_row, block);
        wgmma_pin(scores);
        return rescale;
    }

    SMF_DEVICE void start_output() {
        const u64 b = wgmma_descriptor(stage_address(true, values.stage), kStageBytes / kPanels);
        values.wait_full();
        wgmma_pin(output);
        wgmma_fence();
#pragma unroll
        for (int step = 0; step < kBlockKeys / 16; ++step) {
            Wgmma<kHeadDim>::rs<Element, true>(output, weights[step], b + step * kPanelRowBytes,
                                               started || step > 0);
        }
        wgmma_commit();
    }

    SMF_DEVICE void finish_output() {
        wgmma_wait<0>();
        wgmma_pin(output);
        release(values.empty_barrier());
        values.advance();
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    SMF_ENTRY(SMF_CALL_PARAMETERS, const __grid_constant__ TensorMap q_map,
              const __grid_constant__ TensorMap k_map, const __grid_constant__ TensorMap v_map) {
    const Call call = {SMF_CALL_VALUES};
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        tma_prefetch_map(q_map);
        tma_prefetch_map(k_map);
        tma_prefetch_map(v_map);
        init_barriers();
    }
    __syncthreads();
    begin_kernel();
    if (warp < kWarpgroupWarps) {
        registers_shrink<kProducerRegisters>();
        if (warp == 0) {
            produce_cache(call, k_map, false);
        } else if (warp == 1) {
            produce_cache(call, v_map, true);
        } else if (warp == 2) {
            produce_queries(call, q_map);
        }
    } else {
        registers_grow<kConsumerRegisters>();
        Consumer(call, warp - kWarpgroupWarps).run();
    }
}

} // namespace smf
