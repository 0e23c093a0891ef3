// Attention without tensor cores, for any type, head size and alignment; for prefill or for decode. A warp
// owns four rows. A lane takes one key of a block for the scores, and every 32nd column for the output.
//
//   DECODE
#include "attention/schedule.cuh"
#include "attention/softmax.cuh"

namespace smf {

constexpr int kWarps = SMF_ATTENTION_PLAIN_WARPS;
constexpr int kWarpRows = kTileRows / kWarps;
constexpr int kColumns = smf_attention_plain_columns(kHeadDim);
constexpr int kPanels = ceil_div(kHeadDim, kColumns);
constexpr int kPanelRegisters = kColumns / kWarpSize;
constexpr int kRegisters = kPanels * kPanelRegisters;
constexpr int kRowsInFlight = kPanels > 2 ? 2 : 8; // as registers allow
static_assert(kBlockKeys == kWarpSize && kWarpRows == 4, "a lane has one key, and a float4 its weights");

// Columns past the head size hold zeros.
struct alignas(16) Shared {
    float queries[kWarps][kWarpRows][kPanels * kColumns];
    float panel[kBlockKeys][smf_attention_plain_pitch(kHeadDim)];
    float4 weights[kWarps][kBlockKeys];
};
static_assert(sizeof(Shared) == smf_attention_plain_shared_bytes(kHeadDim), "the planner sizes this");

SMF_DEVICE Shared &shared() {
    return shared_object<Shared>(0);
}

SMF_DEVICE int column_of(int reg) {
    return reg * kWarpSize + lane_index();
}

// `row` is null for a row of zeros.
template <class T>
SMF_DEVICE float load_column(const T *row, int column) {
    return row != nullptr && column < kHeadDim ? to_float(row[column]) : 0.0f;
}

// One warp's rows of a tile. They are dealt to the warps in turn, so that decode's few keep all warps busy.
class WarpRows {
  public:
    SMF_DEVICE WarpRows(const Call &call, const Tile &tile) : call(call), tile(tile), warp(warp_index()) {
#pragma unroll 1
        for (int r = 0; r < kWarpRows; ++r) {
            const Element *query =
                tile.has_row(row_of(r)) ? call.query(token_of(r), tile.head(row_of(r))) : nullptr;
#pragma unroll
            for (int reg = 0; reg < kRegisters; ++reg) {
                shared().queries[warp][r][column_of(reg)] = load_column(query, column_of(reg));
            }
        }
    }

    SMF_DEVICE void attend_block(int block) {
        const int key = block * kBlockKeys + lane_index();
        const int page = tile.keys().has(key) ? call.page_of(tile.sequence.index, key) : -1;
        float scores[kWarpRows] = {};
#pragma unroll 1
        for (int panel = 0; panel < kPanels; ++panel) {
            stage(call.has_page(page) ? call.cached(false, page, key, tile.kv_head()) : nullptr, panel);
            multiply_keys(scores, panel);
        }
        shared().weights[warp][lane_index()] = {weigh(0, key, scores[0]), weigh(1, key, scores[1]),
                                                weigh(2, key, scores[2]), weigh(3, key, scores[3])};
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            stage(call.has_page(page) ? call.cached(true, page, key, tile.kv_head()) : nullptr, panel);
            multiply_values(panel);
        }
    }

    SMF_DEVICE void open_segment() {
#pragma unroll
        for (int i = 0; i < kWarpRows * kRegisters; ++i) {
            output[i / kRegisters][i % kRegisters] = 0.0f;
        }
    }

    SMF_DEVICE void close_segment(int slot, bool, bool) {
#pragma unroll
        for (int r = 0; r < kWarpRows; ++r) {
            const RowState closed = {state[r].reference, sum_over<kWarpSize>(state[r].sum)};
            if (slot != kNoSlot && tile.has_row(row_of(r))) {
                store_partial(r, slot, closed);
            }
            const Fold fold(call, total_state[r], closed);
            state[r] = {};
#pragma unroll
            for (int reg = 0; reg < kRegisters; ++reg) {
                total[r][reg] = fold(total[r][reg], output[r][reg]);
            }
        }
    }

    SMF_DEVICE void store() const {
#pragma unroll
        for (int r = 0; r < kWarpRows; ++r) {
            if (!tile.has_row(row_of(r))) {
                continue;
            }
            const i64 row = call.out_offset(token_of(r), tile.head(row_of(r)));
            const Normaliser normaliser = {call, total_state[r], tile.head(row_of(r))};
            const float factor = call.output_factor(tile.first_head, normaliser.inverse_sum());
#pragma unroll
            for (int reg = 0; reg < kRegisters; ++reg) {
                if (column_of(reg) < kHeadDim) {
                    call.store_out(row + column_of(reg), normalised(total[r][reg], factor));
                }
            }
            if (lane_index() == 0) {
                call.store_lse(token_of(r), tile.head(row_of(r)), normaliser.log_sum_exp());
            }
        }
    }

  private:
    const Call &call;
    const Tile &tile;
    int warp;
    RowState state[kWarpRows];
    RowState total_state[kWarpRows];
    float output[kWarpRows][kRegisters];
    float total[kWarpRows][kRegisters] = {};

    SMF_DEVICE int row_of(int r) const {
        return r * kWarps + warp;
    }

    SMF_DEVICE int token_of(int r) const {
        return tile.sequence.first_token + tile.token(row_of(r));
    }

    // Fills the shared panel; each lane names the row of its own key.
    SMF_DEVICE void stage(const Cached *own_row, int panel) const {
        __syncthreads();
#pragma unroll kRowsInFlight
        for (int i = 0; i < kBlockKeys / kWarps; ++i) {
            const int key = i * kWarps + warp;
            const auto *row = reinterpret_cast<const Cached *>(from_lane(u64(own_row), key));
#pragma unroll
            for (int reg = 0; reg < kPanelRegisters; ++reg) {
                shared().panel[key][column_of(reg)] = load_column(row, panel * kColumns + column_of(reg));
            }
        }
        __syncthreads();
    }

    SMF_DEVICE void multiply_keys(float (&scores)[kWarpRows], int panel) const {
#pragma unroll(kRowsInFlight / 2)
        for (int column = 0; column < kColumns; column += 4) {
            const float4 k = *reinterpret_cast<const float4 *>(&shared().panel[lane_index()][column]);
#pragma unroll
            for (int r = 0; r < kWarpRows; ++r) {
                const float4 q =
                    *reinterpret_cast<const float4 *>(&shared().queries[warp][r][panel * kColumns + column]);
                scores[r] = __fmaf_rn(q.y, k.y, __fmaf_rn(q.x, k.x, scores[r]));
                scores[r] = __fmaf_rn(q.w, k.w, __fmaf_rn(q.z, k.z, scores[r]));
            }
        }
    }

    // One softmax step of one row. Returns the weight of this lane's key.
    SMF_DEVICE float weigh(int r, int key, float score) {
        score = soft_capped<kSoftcap>(call, score);
        score = tile.keys_of_row(call, row_of(r)).has(key) ? score : minus_infinity();
        const float factor = state[r].follow(call, max_over<kWarpSize>(score));
#pragma unroll
        for (float &value : output[r]) {
            value = __fmul_rn(value, factor);
        }
        const float weight = state[r].weight(call, state[r].centred(call, score));
        state[r].add(weight);
        return weight;
    }

    SMF_DEVICE void multiply_values(int panel) {
#pragma unroll(kRowsInFlight / 2)
        for (int key = 0; key < kBlockKeys; ++key) {
            const float4 packed = shared().weights[warp][key];
            const float weights[kWarpRows] = {packed.x, packed.y, packed.z, packed.w};
#pragma unroll
            for (int reg = 0; reg < kPanelRegisters; ++reg) {
                const float value = shared().panel[key][column_of(reg)];
#pragma unroll
                for (int r = 0; r < kWarpRows; ++r) {
                    float &sum = output[r][panel * kPanelRegisters + reg];
                    sum = __fmaf_rn(weights[r], value, sum);
                }
            }
        }
    }

    SMF_DEVICE void store_partial(int r, int slot, const RowState &closed) const {
        float *partial = call.partial(slot + tile.token(row_of(r)), tile.head(row_of(r)));
#pragma unroll
        for (int reg = 0; reg < kRegisters; ++reg) {
            if (column_of(reg) < kPartialStatistics) {
                partial[column_of(reg)] = output[r][reg];
            }
        }
        if (lane_index() == 0) {
            store_statistics(partial, closed);
        }
    }
};

extern "C" __global__ void __launch_bounds__(kWarps *kWarpSize, 1) SMF_ENTRY(SMF_CALL_PARAMETERS) {
    const Call call = {SMF_CALL_VALUES};
    const auto visit = [&](const Tile &tile, int slot) {
        const Call &own = call.for_head(tile.first_head);
        WarpRows rows(own, tile);
        attend(rows, tile, slot);
    };
    begin_kernel();
    if constexpr (DECODE) {
        for_each_decode_tile(call, visit);
    } else {
        Tile tile;
        for (PrefillSchedule schedule; schedule.next(call, tile);) {
            visit(tile, kNoSlot);
        }
    }
}

} // namespace smf
