// Chooses each token's experts. A warp takes a token, and lane l holds experts l, l + 32 and so on in
// registers. Each choice is one reduction over the warp, and lane j keeps choice j.
#include "ptx/math.cuh"
#include "ptx/warp.cuh"
#include "recurrent/softplus.cuh"
#include "routing/layout.h"

using namespace smf;

namespace {

enum class Scoring {
    softmax,
    sigmoid,
    sqrt_softplus,
    top_softmax,
    top_sigmoid,
    sparse_mixer
};

using Element = ROUTING_TYPE;
constexpr Scoring kScoring = Scoring::ROUTING_SCORING;
constexpr int kExperts = ROUTING_EXPERTS;
constexpr int kGroups = ROUTING_GROUPS; // 1 where no group is dropped
constexpr int kGroupSize = kExperts / kGroups;
constexpr int kSlots = ceil_div(kExperts, kWarpSize);

// Keys order as their values do, with -0 equal to +0 and a NaN above all. No value has the key kTaken.
constexpr u32 kTaken = 0;

SMF_DEVICE u32 key_of(float value) {
    const u32 bits = __float_as_uint(__fadd_rn(value, 0.0f));
    return value != value ? ~0u : bits >> 31 ? ~bits : bits | 0x80000000u;
}

SMF_DEVICE float value_of(u32 key) {
    return __uint_as_float(key >> 31 ? key & 0x7FFFFFFFu : ~key);
}

SMF_DEVICE u32 largest_in_warp(u32 value) {
#if __CUDA_ARCH__ >= 800
    asm volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
#else
#pragma unroll
    for (int bit = 1; bit < kWarpSize; bit *= 2) {
        value = max(value, from_partner(value, bit));
    }
#endif
    return value;
}

template <class F>
SMF_DEVICE void for_slots(F visit) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
        visit(slot, slot * kWarpSize + lane_index());
    }
}

struct Choice {
    int expert;
    float score;
};

// One token's experts.
struct Candidates {
    float scores[kSlots]; // the logits, where the weights follow from the chosen alone
    u32 keys[kSlots];

    // Every scoring rises with the logit, so with nothing to add the logits choose, and rounding ties none.
    SMF_DEVICE Candidates(const Element *logits, const float *bias) {
        for_slots([&](int slot, int expert) {
            scores[slot] = expert < kExperts ? to_float(logits[expert]) : minus_infinity();
            keys[slot] = expert < kExperts ? key_of(scores[slot]) : kTaken;
        });
        score();
        if (bias || kGroups > 1) {
            for_slots([&](int slot, int expert) {
                if (expert < kExperts) {
                    keys[slot] = key_of(__fadd_rn(scores[slot], bias ? bias[expert] : 0.0f));
                }
            });
        }
    }

    SMF_DEVICE void keep_best_groups(int count, bool by_max) {
        u32 own = kTaken;
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
            const u32 key = key_of_group(group, by_max);
            own = lane_index() == group ? key : own;
        }
        int rank = 0;
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
            const u32 other = from_lane(own, group);
            rank += other > own || (other == own && group < lane_index());
        }
        const u32 kept = lanes_where(rank < count);
        for_slots([&](int slot, int expert) {
            keys[slot] = kept >> (expert / kGroupSize % kWarpSize) & 1 ? keys[slot] : kTaken;
        });
    }

    SMF_DEVICE Choice best() const {
        u32 key = kTaken;
        Choice own = {0, 0};
        for_slots([&](int slot, int expert) {
            if (keys[slot] > key) {
                key = keys[slot];
                own = {expert, scores[slot]};
            }
        });
        const int expert = ~largest_in_warp(key == largest_in_warp(key) ? ~u32(own.expert) : 0);
        return {expert, from_lane(own.score, expert % kWarpSize)};
    }

    SMF_DEVICE void take(int chosen) {
        for_slots([&](int slot, int expert) { keys[slot] = expert == chosen ? kTaken : keys[slot]; });
    }

    // The sparse mixer's weight: the best logit's softmax among the remaining ones that are close to it.
    SMF_DEVICE float share_among_close(float top, float jitter) const {
        float sum = 0;
        for_slots([&](int slot, int) {
            const float gap = __fsub_rn(top, scores[slot]);
            const bool is_far = __fdiv_rn(gap, fmaxf(fabsf(scores[slot]), top)) > __fmul_rn(2.0f, jitter);
            sum = __fadd_rn(sum, keys[slot] == kTaken || is_far ? 0.0f : exp_approx(-gap));
        });
        return __fdiv_rn(1.0f, sum_over<kWarpSize>(sum));
    }

  private:
    SMF_DEVICE void score() {
        if constexpr (kScoring == Scoring::softmax) {
            float largest = minus_infinity(), sum = 0;
            for_slots([&](int slot, int) { largest = fmaxf(largest, scores[slot]); });
            largest = max_over<kWarpSize>(largest);
            for_slots([&](int slot, int) {
                scores[slot] = exp_approx(__fsub_rn(scores[slot], largest));
                sum = __fadd_rn(sum, scores[slot]);
            });
            const float inverse = reciprocal_approx(sum_over<kWarpSize>(sum));
            for_slots([&](int slot, int) { scores[slot] = __fmul_rn(scores[slot], inverse); });
        } else if constexpr (kScoring == Scoring::sigmoid) {
            for_slots([&](int slot, int) { scores[slot] = logistic(scores[slot]); });
        } else if constexpr (kScoring == Scoring::sqrt_softplus) {
            for_slots([&](int slot, int) { scores[slot] = __fsqrt_rn(softplus(scores[slot])); });
        }
    }

    // The group's best score, or the sum of its two best.
    SMF_DEVICE u32 key_of_group(int group, bool by_max) const {
        const int start = group * kGroupSize, end = start + kGroupSize;
        u32 first = kTaken, second = kTaken;
#pragma unroll
        for (int slot = start / kWarpSize; slot < ceil_div(end, kWarpSize); ++slot) {
            const int expert = slot * kWarpSize + lane_index();
            const u32 key = expert >= start && expert < end ? keys[slot] : kTaken;
            second = max(second, min(first, key));
            first = max(first, key);
        }
        const u32 best = largest_in_warp(first);
        const bool gave_best = lane_index() == lowest_lane(lanes_where(first == best));
        const u32 next = largest_in_warp(gave_best ? second : first);
        return by_max ? best : key_of(__fadd_rn(value_of(best), value_of(next)));
    }
};

SMF_DEVICE float share_of(float weight, bool is_choice, float least_sum) {
    return __fdiv_rn(weight, __fadd_rn(sum_over<kWarpSize>(is_choice ? weight : 0.0f), least_sum));
}

} // namespace

extern "C" __global__ void __launch_bounds__(SMF_ROUTING_WARPS *kWarpSize, SMF_ROUTING_BLOCKS_PER_SM)
    SMF_ENTRY(u32 tokens, const Element *logits, i64 logits_stride, const float *bias,
              const float *expert_scale, i32 *expert_ids, float *weights, int top_k, int top_groups,
              u32 groups_by_max, u32 normalize, float scale, float jitter) {
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const i64 token = i64(blockIdx.x) * SMF_ROUTING_WARPS + warp_index();
    if (token >= tokens) {
        return;
    }
    Candidates candidates(logits + token * logits_stride, bias);
    if constexpr (kGroups > 1) {
        candidates.keep_best_groups(top_groups, groups_by_max);
    }

    Choice own = {0, minus_infinity()};
#pragma unroll 1
    for (int place = 0; place < top_k; ++place) {
        Choice choice = candidates.best();
        if constexpr (kScoring == Scoring::sparse_mixer) {
            choice.score = candidates.share_among_close(choice.score, jitter);
        }
        candidates.take(choice.expert);
        if (place == lane_index()) {
            own = choice;
        }
    }

    const bool is_choice = lane_index() < top_k;
    float weight = own.score;
    if constexpr (kScoring == Scoring::top_softmax) {
        weight = share_of(exp_approx(__fsub_rn(weight, max_over<kWarpSize>(weight))), is_choice, 0.0f);
    } else if constexpr (kScoring == Scoring::top_sigmoid) {
        weight = logistic(weight);
    }
    if (normalize) {
        weight = share_of(weight, is_choice, SMF_ROUTING_LEAST_SUM);
    }
    if (is_choice) {
        expert_ids[token * top_k + lane_index()] = own.expert;
        weights[token * top_k + lane_index()] =
            __fmul_rn(__fmul_rn(weight, scale), expert_scale ? expert_scale[own.expert] : 1.0f);
    }
}
