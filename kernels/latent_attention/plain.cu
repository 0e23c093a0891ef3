// Latent attention without tensor cores, for any type, size and alignment. A warp owns one or two rows, and
// takes their keys one by one. A lane has every 32nd column.
#include "attention/softmax.cuh"
#include "latent_attention/schedule.cuh"

namespace smf {

constexpr int kWarpRows = kTileRows / SMF_LATENT_WARPS;
constexpr int kKeyRegisters = ceil_div(kKeyDim, kWarpSize);
constexpr int kValueRegisters = ceil_div(kHeadDim, kWarpSize);
static_assert(kBlockKeys == kWarpSize, "each lane looks up one key of a block");

SMF_DEVICE int column_of(int reg) {
    return reg * kWarpSize + lane_index();
}

// `row` is null for a row of zeros.
template <class T>
SMF_DEVICE void load_row(float (&values)[kKeyRegisters], const T *row) {
#pragma unroll
    for (int reg = 0; reg < kKeyRegisters; ++reg) {
        values[reg] = row != nullptr && column_of(reg) < kKeyDim ? to_float(row[column_of(reg)]) : 0.0f;
    }
}

struct Row {
    int keys; // that it sees; none for a row that the tile lacks
    float query[kKeyRegisters];
    RowState state, total_state;
    float output[kValueRegisters], total[kValueRegisters] = {};

    SMF_DEVICE void attend(const Call &call, const float (&key)[kKeyRegisters]) {
        float score = 0.0f;
#pragma unroll
        for (int reg = 0; reg < kKeyRegisters; ++reg) {
            score = __fmaf_rn(query[reg], key[reg], score);
        }
        score = sum_over<kWarpSize>(score);
        if (state.lags(call, score)) {
            const float factor = state.follow(call, score);
#pragma unroll
            for (float &value : output) {
                value = __fmul_rn(value, factor);
            }
        }
        const float weight = state.weight(call, state.centred(call, score));
        state.add(weight);
#pragma unroll
        for (int reg = 0; reg < kValueRegisters; ++reg) {
            output[reg] = __fmaf_rn(weight, key[reg], output[reg]);
        }
    }
};

class WarpRows {
  public:
    SMF_DEVICE WarpRows(const LatentCall &call, const Tile &tile, const KeySource &source)
        : call(call), tile(tile), source(source) {
        each([&](Row &own, int row) {
            own.keys = tile.has_row(row) ? tile.keys_seen(row, row).end : 0;
            load_row(own.query, tile.has_row(row) ? call.query(token_of(row), tile.head(row)) : nullptr);
        });
    }

    SMF_DEVICE void open_segment() {
        each([](Row &own, int) {
            own.state = {};
#pragma unroll
            for (float &value : own.output) {
                value = 0.0f;
            }
        });
    }

    SMF_DEVICE void attend_block(int block) {
        const int first = block * kBlockKeys, position = source.position(first + lane_index());
        const u64 looked_up = u64(call.cached_row(source.page(call, position), position));
        const int end = min(max(rows[0].keys, rows[kWarpRows - 1].keys), first + kBlockKeys);
#pragma unroll 1
        for (int slot = first; slot < end; ++slot) {
            float key[kKeyRegisters];
            load_row(key, reinterpret_cast<const Stored *>(from_lane(looked_up, slot - first)));
            each([&](Row &own, int) {
                if (slot < own.keys) {
                    own.attend(call, key);
                }
            });
        }
    }

    SMF_DEVICE void close_segment(int slot, bool, bool) {
        each([&](Row &own, int row) {
            if (slot != kNoSlot && tile.has_row(row)) {
                float *partial = call.partial(slot + tile.token(row), tile.head(row));
                for_columns<kPartialStatistics>([&](int reg) { partial[column_of(reg)] = own.output[reg]; });
                if (lane_index() == 0) {
                    store_statistics(partial, own.state);
                }
            }
            const Fold fold(call, own.total_state, own.state);
            for_columns<kHeadDim>([&](int reg) { own.total[reg] = fold(own.total[reg], own.output[reg]); });
        });
    }

    SMF_DEVICE void store() {
        each([&](Row &own, int row) {
            if (tile.has_row(row)) {
                const i64 offset = call.out_offset(token_of(row), tile.head(row));
                const float inverse = reciprocal_approx(call.divisor(own.total_state.sum));
                for_columns<kHeadDim>([&](int reg) {
                    call.store_out(offset + column_of(reg), normalised(own.total[reg], inverse));
                });
            }
        });
    }

  private:
    const LatentCall &call;
    const Tile &tile;
    const KeySource &source;
    Row rows[kWarpRows];

    SMF_DEVICE int token_of(int row) const {
        return tile.sequence.first_token + tile.token(row);
    }

    template <class Visit>
    SMF_DEVICE void each(Visit visit) {
#pragma unroll
        for (int r = 0; r < kWarpRows; ++r) {
            visit(rows[r], int(threadIdx.x / kWarpSize) * kWarpRows + r);
        }
    }

    template <int Columns, class Visit>
    static SMF_DEVICE void for_columns(Visit visit) {
#pragma unroll
        for (int reg = 0; reg < kValueRegisters; ++reg) {
            if ((reg + 1) * kWarpSize <= Columns || column_of(reg) < Columns) {
                visit(reg);
            }
        }
    }
};

SMF_LATENT_KERNEL(SMF_LATENT_THREADS, attend_tiles<WarpRows>)

} // namespace smf
