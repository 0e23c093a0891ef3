// Latent attention on tensor cores, for prefill and decode alike. No warp has the registers for whole rows of
// the output, so eight share a tile, and hand each other the maxima and the weights of each block.
#include "attention/output.cuh"
#include "latent_attention/products.cuh"

namespace smf {

constexpr int kOutputTiles = kOwnColumns / 8;
constexpr int kExchangeOffset = RowStream::kBytes + kTileRows * kBlockKeys * 2;

struct Exchange {
    float largest[SMF_LATENT_KEY_PARTS][kTileRows];
    float factors[kTileRows]; // for the output so far
    float references[kTileRows];
};
static_assert(kExchangeOffset + sizeof(Exchange) ==
                  smf_latent_shared_bytes(kTileRows, kBlockKeys, kStages, kKeyDim),
              "the planner sizes this");

SMF_DEVICE Exchange &exchange() {
    return shared_object<Exchange>(kExchangeOffset);
}

// One thread's share of the fold of a tile's earlier segments: in registers if they have room.
class Totals {
  public:
    static constexpr int kState = kOutputTiles; // follows a fragment's accumulators

    SMF_DEVICE float4 &at(const Call &call, int fragment, int index) {
        if constexpr (kFragments <= SMF_LATENT_HELD_FRAGMENTS) {
            return held[fragment][index];
        } else {
            const i64 cta = blockIdx.y * gridDim.x + blockIdx.x;
            u8 *own =
                call.workspace + call.totals_offset + cta * smf_latent_totals_bytes(kTileRows, kHeadDim);
            return (reinterpret_cast<float4 *>(own) +
                    threadIdx.x)[(fragment * (kState + 1) + index) * SMF_LATENT_THREADS];
        }
    }

  private:
    float4 held[kOwnFragments][kState + 1];
};

class TileRows {
  public:
    SMF_DEVICE TileRows(const LatentCall &call, const Tile &tile, const KeySource &source)
        : call(call), tile(tile), stream(call, tile, source) {}

    SMF_DEVICE void open_segment() {
        softmax = {};
        clear(sums);
#pragma unroll
        for (int f = 0; f < kOwnFragments; ++f) {
            clear(output[f]);
        }
    }

    SMF_DEVICE void attend_block(int block) {
        const Stage stage = stream.next();
        const bool has_keys = kFragments * kKeyParts == kWarps || key_part() < kKeyParts;
        Accumulators<kPartKeys> scores = {};
        if (has_keys) {
            multiply_keys(scores, stage);
            prepare(scores, call, tile, scored_row(), block, key_part() * kPartKeys);
            share_largest(scores);
        }
        __syncthreads();
        if (has_keys) {
            share_weights(scores);
        }
        publish();
        rescale();
        multiply_values(output, sums, stage);
    }

    SMF_DEVICE void close_segment(int slot, bool first, bool last) {
#pragma unroll
        for (int f = 0; f < kOwnFragments; ++f) {
            const auto state = [&](int half) {
                return RowState{exchange().references[own_row(output_row(f), half)], sums[f][2 * half]};
            };
            Softmax closed = {{state(0), state(1)}};
            if (slot != kNoSlot) {
                placement(f).store_partial(slot, closed, output[f]);
            } else if (!first || !last) {
                join_total(f, closed, first, last);
            }
        }
    }

    SMF_DEVICE void store() const {
#pragma unroll
        for (int f = 0; f < kOwnFragments; ++f) {
            placement(f).store({{{0, call.divisor(sums[f][0])}, {0, call.divisor(sums[f][2])}}}, output[f]);
        }
    }

  private:
    const LatentCall &call;
    const Tile &tile;
    RowStream stream;
    Softmax softmax; // the references of the rows that this warp scores
    float sums[kOwnFragments][4];
    Accumulators<kOwnColumns> output[kOwnFragments];
    Totals totals;

    SMF_DEVICE Placement<kRunStride> placement(int fragment) const {
        return {call, tile, output_row(fragment), output_column()};
    }

    static SMF_DEVICE void share_largest(const Accumulators<kPartKeys> &scores) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            float largest = minus_infinity();
#pragma unroll
            for (int i = 0; i < kPartKeys / 4; ++i) {
                largest = fmaxf(largest, scores[i / 2][2 * half + i % 2]);
            }
            largest = max_over<kRowLanes>(largest);
            if (own_column() == 0) {
                exchange().largest[key_part()][own_row(scored_row(), half)] = largest;
            }
        }
    }

    SMF_DEVICE void share_weights(const Accumulators<kPartKeys> &scores) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int row = own_row(scored_row(), half);
            float largest = exchange().largest[0][row];
#pragma unroll
            for (int part = 1; part < kKeyParts; ++part) {
                largest = fmaxf(largest, exchange().largest[part][row]);
            }
            RowState &state = softmax.rows[half];
            const float factor = state.follow(call, largest);
            if (key_part() == 0 && own_column() == 0) {
                exchange().factors[row] = factor;
                exchange().references[row] = state.reference;
            }
            const auto weight = [&](float score) { return state.weight(call, state.centred(call, score)); };
#pragma unroll
            for (int j = 0; j < kPartKeys / 8; ++j) {
                store_shared(weight_tile().address(row, key_part() * kPartKeys / 8 + j) + 2 * own_column(),
                             pack<Element>(weight(scores[j][2 * half]), weight(scores[j][2 * half + 1])));
            }
        }
    }

    SMF_DEVICE void rescale() {
#pragma unroll
        for (int f = 0; f < kOwnFragments; ++f) {
            const float upper = exchange().factors[own_row(output_row(f), 0)];
            const float lower = exchange().factors[own_row(output_row(f), 1)];
            Rescale{any_lane(upper != 1.0f || lower != 1.0f), {upper, lower}}.apply(output[f]);
            sums[f][0] = __fmul_rn(sums[f][0], upper);
            sums[f][2] = __fmul_rn(sums[f][2], lower);
        }
    }

    // Leaves the fold of the segments so far in the accumulators, and in the totals unless this is the last.
    SMF_DEVICE void join_total(int f, const Softmax &closed, bool first, bool last) {
        constexpr int kBatch = 8;
        const auto keep = [&](int index, float4 values) {
            if (!last) {
                totals.at(call, f, index) = values;
            }
        };
        const float4 kept =
            first ? float4{-kLargestFloat, 0, -kLargestFloat, 0} : totals.at(call, f, Totals::kState);
        RowState upper_total = {kept.x, kept.y}, lower_total = {kept.z, kept.w};
        const Fold upper(call, upper_total, closed.rows[0]), lower(call, lower_total, closed.rows[1]);
        sums[f][0] = upper_total.sum;
        sums[f][2] = lower_total.sum;
#pragma unroll
        for (int batch = 0; batch < kOutputTiles; batch += kBatch) {
            float4 earlier[kBatch];
#pragma unroll
            for (int j = batch; j < min(batch + kBatch, kOutputTiles); ++j) {
                earlier[j - batch] = first ? float4{} : totals.at(call, f, j);
            }
#pragma unroll
            for (int j = batch; j < min(batch + kBatch, kOutputTiles); ++j) {
                float(&own)[4] = output[f][j];
                own[0] = upper(earlier[j - batch].x, own[0]);
                own[1] = upper(earlier[j - batch].y, own[1]);
                own[2] = lower(earlier[j - batch].z, own[2]);
                own[3] = lower(earlier[j - batch].w, own[3]);
                keep(j, {own[0], own[1], own[2], own[3]});
            }
            if constexpr (kFragments > SMF_LATENT_HELD_FRAGMENTS) {
                __syncthreads(); // or ptxas starts more loads than it has registers for
            }
        }
        keep(Totals::kState,
             {upper_total.reference, upper_total.sum, lower_total.reference, lower_total.sum});
    }
};

SMF_LATENT_KERNEL(SMF_LATENT_THREADS, attend_tiles<TileRows>)

} // namespace smf
