// Scores keys for a tile of neighbouring tokens, and leaves the ranks of those scores in the workspace. Every
// score has the same arithmetic, whichever tile, warp and lane it falls to.
//
// A tile's rows are whole tokens: PACKED_HEADS is the number of heads.
#pragma once

#include "attention/schedule.cuh"
#include "indexer/call.cuh"
#include "ptx/mma.cuh"

namespace smf {

constexpr int kHeads = kPackedHeads;
constexpr int kTileTokens = kTileRows / kHeads;
constexpr int kStepKeys = SMF_INDEXER_STEP_KEYS;

// Up to kTileTokens tokens of one sequence.
struct Tokens {
    int sequence;
    int first; // in q
    int count;
    int first_keys; // that the first one sees

    SMF_DEVICE Tokens(const Sequence &own, int skipped)
        : sequence(own.index), first(own.first_token + skipped),
          count(min(own.tokens - skipped, kTileTokens)), first_keys(own.keys - own.tokens + skipped + 1) {}

    SMF_DEVICE int last_keys() const {
        return first_keys + count - 1;
    }
};

// Adding +0 gives both zeros one rank.
SMF_DEVICE u32 rank_of(float score) {
    return smf_indexer_rank(__float_as_uint(__fadd_rn(score, 0.0f)));
}

SMF_DEVICE float add_head(float sum, float weight, float dot) {
    return __fmaf_rn(weight, fmaxf(dot, 0.0f), sum);
}

#if TENSOR_CORES

// The compiler splits some plain loads in two, whose halves have bank conflicts.
SMF_DEVICE uint4 load_shared_16(u32 address) {
    uint4 value;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
                 : "r"(address)
                 : "memory");
    return value;
}

// A warp holds 32 keys as the rows of two products, straight from the cache, and takes the tokens' heads from
// shared memory as columns. A lane loads eight neighbouring values of either, which permutes k alike in both.
class Scorer {
  public:
    // The whole CTA calls this.
    SMF_DEVICE Scorer(const IndexerCall &call, const Tokens &tokens) : call(call), tokens(tokens) {
        __syncthreads();
        for (int i = threadIdx.x; i < tokens.count * kPaddedHeads * kRowOctets; i += kThreads) {
            const int row = i / kRowOctets, column = i % kRowOctets * 8, head = row % kPaddedHeads;
            cp_async_16(shared_base() + kQueries + row * kPitch + 2 * column,
                        call.query(tokens.first + row / kPaddedHeads, head) + column,
                        head < kHeads && column < kKeyDim);
        }
        cp_async_commit();
        for (int row = threadIdx.x; row < tokens.count * kPaddedHeads; row += kThreads) {
            const int head = row % kPaddedHeads;
            shared_object<float>(kWeights + 4 * row) =
                head < kHeads ? call.weights[(tokens.first + row / kPaddedHeads) * call.weights_stride + head]
                              : 0.0f;
        }
        cp_async_wait<0>();
        __syncthreads();
    }

    // Puts the first token's rank of key k at ranks[k - keys.begin], and the next token's a row further.
    SMF_DEVICE void score(Range keys, u32 *ranks) {
        const auto page_of = [&](int first) {
            const int key = first + lane_index();
            return key < keys.end ? call.page_of(tokens.sequence, key) : -1;
        };
        int first = keys.begin + threadIdx.x / kWarpSize * kWarpSize;
        int page = page_of(first + kStepKeys);
        request(first, page_of(first));
        for (; first < keys.end; first += kStepKeys) {
            u32 a[2][2 * kRuns][4];
            arrange(a);
            request(first + kStepKeys, page);
            page = page_of(first + 2 * kStepKeys);
            const int key = first + lane_index() / 4 + lane_index() % 4 * 8;
#pragma unroll 1
            for (int token = 0; token < tokens.count; ++token) {
                const u32 rank = rank_of(sum_heads(a, token));
                if (key < keys.end) {
                    ranks[i64(token) * call.row_values + (key - keys.begin)] = rank;
                }
            }
        }
    }

  private:
    static constexpr int kPaddedHeads = smf_attention_round_up(kHeads, 8);
    static constexpr int kRuns = ceil_div(kKeyDim, 32);
    static constexpr int kRowOctets = 4 * kRuns;
    static constexpr int kPitch = smf_indexer_query_pitch(kKeyDim);
    static constexpr int kQueries = SMF_INDEXER_SELECT_BYTES;
    static constexpr int kWeights = kQueries + kTileTokens * kPaddedHeads * kPitch;

    const IndexerCall &call;
    const Tokens &tokens;
    Octet<Stored> coming[4][kRuns]; // of this lane's keys, which are 8 apart

    // Each lane gives the page of its own key from `first` on.
    SMF_DEVICE void request(int first, int page) {
        const u64 looked_up = u64(call.cached_row(page, first + lane_index()));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const auto *row =
                reinterpret_cast<const Stored *>(from_lane(looked_up, lane_index() / 4 + 8 * i));
#pragma unroll
            for (int run = 0; run < kRuns; ++run) {
                const int column = 32 * run + lane_index() % 4 * 8;
                coming[i][run].load(row + column,
                                    row != nullptr && (32 * run + 32 <= kKeyDim || column < kKeyDim));
            }
        }
    }

    SMF_DEVICE void arrange(u32 (&a)[2][2 * kRuns][4]) const {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
#pragma unroll
            for (int run = 0; run < kRuns; ++run) {
                const uint4 pairs = coming[i][run].widened();
                a[i / 2][2 * run][i % 2] = pairs.x;
                a[i / 2][2 * run][i % 2 + 2] = pairs.y;
                a[i / 2][2 * run + 1][i % 2] = pairs.z;
                a[i / 2][2 * run + 1][i % 2 + 2] = pairs.w;
            }
        }
    }

    // A lane chains two of every eight heads, and four lanes then add their sums in pairs.
    SMF_DEVICE float sum_heads(const u32 (&a)[2][2 * kRuns][4], int token) const {
        const int quad = lane_index() / 4, place = lane_index() % 4;
        float sums[4] = {};
#pragma unroll 4
        for (int head = 0; head < kPaddedHeads; head += 8) {
            const int row = token * kPaddedHeads + head;
            float dots[2][4] = {};
#pragma unroll
            for (int run = 0; run < kRuns; ++run) {
                const uint4 b =
                    load_shared_16(shared_base() + kQueries + (row + quad) * kPitch + 64 * run + 16 * place);
#pragma unroll
                for (int f = 0; f < 2; ++f) {
                    mma<Element>(dots[f], a[f][2 * run], b.x, b.y);
                    mma<Element>(dots[f], a[f][2 * run + 1], b.z, b.w);
                }
            }
            const float2 weights = shared_object<float2>(kWeights + 4 * (row + 2 * place));
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                sums[i] = add_head(sums[i], weights.x, dots[i / 2][i % 2 * 2]);
                sums[i] = add_head(sums[i], weights.y, dots[i / 2][i % 2 * 2 + 1]);
            }
        }
        float own = 0.0f;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const float sum = sum_over<4>(sums[i]);
            own = i == place ? sum : own;
        }
        return own;
    }
};

#else

// For any type, size and alignment. A thread takes one key, and chains its columns and then its heads.
class Scorer {
  public:
    SMF_DEVICE Scorer(const IndexerCall &call, const Tokens &tokens) : call(call), tokens(tokens) {}

    SMF_DEVICE void score(Range keys, u32 *ranks) const {
        for (int key = keys.begin + threadIdx.x; key < keys.end; key += kStepKeys) {
            const Stored *row = call.cached_row(call.page_of(tokens.sequence, key), key);
            ranks[key - keys.begin] = rank_of(row == nullptr ? 0.0f : sum_heads(row));
        }
    }

  private:
    static constexpr int kHeadsAtOnce = kHeads < 8 ? kHeads : 8;
    static_assert(kTileTokens == 1, "tokens would share nothing");

    const IndexerCall &call;
    const Tokens &tokens;

    SMF_DEVICE float sum_heads(const Stored *row) const {
        float sum = 0.0f;
#pragma unroll 1
        for (int first = 0; first < kHeads; first += kHeadsAtOnce) {
            float dots[kHeadsAtOnce] = {};
#pragma unroll 4
            for (int column = 0; column < kKeyDim; ++column) {
                const float value = to_float(row[column]);
#pragma unroll
                for (int i = 0; i < kHeadsAtOnce; ++i) {
                    const Element *query = call.query(tokens.first, min(first + i, kHeads - 1));
                    dots[i] = __fmaf_rn(to_float(query[column]), value, dots[i]);
                }
            }
#pragma unroll
            for (int i = 0; i < kHeadsAtOnce; ++i) {
                if (first + i < kHeads) {
                    sum =
                        add_head(sum, call.weights[tokens.first * call.weights_stride + first + i], dots[i]);
                }
            }
        }
        return sum;
    }
};

#endif

} // namespace smf
