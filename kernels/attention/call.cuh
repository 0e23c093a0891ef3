// The operation that a kernel is compiled for, and the arguments of one call.
//
//   ELEMENT   f32, f16 or bf16        HEAD_DIM        FP8_CACHE   defined if the cache is fp8
//   SINKS, SPANS, CHUNK_KEYS   each defined only if the operation has that form
#pragma once

#include "attention/layout.h"
#include "formats/cache.cuh"
#include "ptx/memory.cuh"
#include "ptx/sync.cuh"

namespace smf {

using Element = ELEMENT;
using Cached = CachedAs<Element>;
constexpr int kHeadDim = HEAD_DIM;
#ifdef CHUNK_KEYS
constexpr int kChunkKeys = CHUNK_KEYS;
#else
constexpr int kChunkKeys = 0;
#endif

// The first position of the chunk that holds this one; 0 without chunks.
SMF_DEVICE int chunk_start(int position) {
    return u32(position) / u32(max(kChunkKeys, 1)) * kChunkKeys;
}

template <class T>
SMF_DEVICE T &shared_object(int offset) {
    return *reinterpret_cast<T *>(static_cast<u8 *>(__cvta_shared_to_generic(shared_base())) + offset);
}

SMF_DEVICE u32 shared_address(const void *pointer) {
    return u32(__cvta_generic_to_shared(pointer));
}

// Comes before any access to global memory.
SMF_DEVICE void begin_kernel() {
    wait_for_earlier_kernels();
    let_later_kernels_start();
}

// A sequence that decode has cut into pieces, each with `tokens` slots of partial results.
struct alignas(SMF_ATTENTION_SPLIT_BYTES) Split {
    int sequence;
    int tokens;
    int first_slot;
    int pieces;
};

#define SMF_FIELD(TYPE, NAME) TYPE NAME;
#define SMF_PARAMETER(TYPE, NAME) TYPE NAME,
#define SMF_VALUE(TYPE, NAME) NAME,
#ifdef FP8_CACHE
#define SMF_CACHE_ARGUMENTS(X) SMF_ATTENTION_FP8_ARGUMENTS(X)
#else
#define SMF_CACHE_ARGUMENTS(X)
#endif
#ifdef SINKS
#define SMF_SINK_ARGUMENTS(X) X(const float *, sink_logits)
#else
#define SMF_SINK_ARGUMENTS(X)
#endif
#ifdef SPANS
#define SMF_SPAN_ARGUMENTS(X) X(const int *, span_ends)
#else
#define SMF_SPAN_ARGUMENTS(X)
#endif
#define SMF_ARGUMENTS(X)                                                                                     \
    SMF_ATTENTION_CALL_ARGUMENTS(X)                                                                          \
    SMF_ATTENTION_DERIVED_ARGUMENTS(X) SMF_CACHE_ARGUMENTS(X) SMF_SINK_ARGUMENTS(X) SMF_SPAN_ARGUMENTS(X)
#define SMF_CALL_PARAMETERS SMF_ARGUMENTS(SMF_PARAMETER) u8 *workspace
#define SMF_CALL_VALUES SMF_ARGUMENTS(SMF_VALUE) workspace

constexpr int kPartialFloats = smf_attention_partial_floats(kHeadDim);
constexpr int kPartialStatistics = smf_attention_round_up(kHeadDim, 8);

struct Call {
    SMF_ARGUMENTS(SMF_FIELD)
    u8 *workspace;

#ifdef FP8_CACHE
    float key_scale;

    // The call as one head sees it. The keys' scale joins that of the scores, unless a cap comes between
    // them.
    SMF_DEVICE Call for_head(int head) const {
        Call own = *this;
        own.key_scale = cache_scale(k_scale, u32(head) / u32(group));
        own.score_scale = capped ? score_scale : __fmul_rn(score_scale, own.key_scale);
        return own;
    }

    SMF_DEVICE float score_to_cap(float score) const {
        return __fmul_rn(score, key_scale);
    }

    SMF_DEVICE float output_factor(int head, float inverse_sum) const {
        return __fmul_rn(inverse_sum, cache_scale(v_scale, u32(head) / u32(group)));
    }
#else
    SMF_DEVICE const Call &for_head(int) const {
        return *this;
    }

    SMF_DEVICE float score_to_cap(float score) const {
        return score;
    }

    SMF_DEVICE float output_factor(int, float inverse_sum) const {
        return inverse_sum;
    }
#endif

    SMF_DEVICE Split *splits() const {
        return reinterpret_cast<Split *>(workspace);
    }

    SMF_DEVICE float *partial(int slot, int head) const {
        return reinterpret_cast<float *>(workspace + partials_offset) +
               (i64(slot) * heads + head) * kPartialFloats;
    }

    SMF_DEVICE const Element *query(int token, int head) const {
        return q + token * q_token_stride + head * q_head_stride;
    }

    SMF_DEVICE i64 out_offset(int token, int head) const {
        return token * out_token_stride + head * out_head_stride;
    }

    SMF_DEVICE void store_out(i64 offset, float value) const {
        if (out_f32) {
            static_cast<float *>(out)[offset] = value;
        } else {
            static_cast<Element *>(out)[offset] = from_float<Element>(value);
        }
    }

    SMF_DEVICE void store_lse(int token, int head, float value) const {
        if (lse != nullptr) {
            lse[i64(token) * heads + head] = value;
        }
    }

    // key / page_size. The product is at most one too low.
    SMF_DEVICE u32 table_index(u32 key) const {
        const u32 index = __umulhi(key, page_reciprocal);
        return index + (key - index * page_size >= u32(page_size));
    }

    SMF_DEVICE int page_of(int sequence, int key) const {
        return block_table[sequence * table_stride + table_index(key)];
    }

    SMF_DEVICE bool has_page(int page) const {
        return u32(page) < u32(pages);
    }

    SMF_DEVICE int place_in_page(int key) const {
        return key - int(table_index(key)) * page_size;
    }

    SMF_DEVICE const Cached *cached(bool values, int page, int key, int kv_head) const {
        const int place = place_in_page(key);
        return values ? v_cache + page * v_page_stride + place * v_token_stride + kv_head * v_head_stride
                      : k_cache + page * k_page_stride + place * k_token_stride + kv_head * k_head_stride;
    }
};

} // namespace smf
