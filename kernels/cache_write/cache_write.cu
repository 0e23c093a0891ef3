// Copies keys and values into their pages, bit for bit, or divided by their head's scale and rounded to fp8.
// A row is one token's heads.
#include "formats/cache.cuh"
#include "report/report.cuh"
#include "rows/team.cuh"

using namespace smf;

using Cached = CachedAs<Element>;

#ifdef FP8_CACHE
#define SCALE_PARAMETERS , const float *k_scale, const float *v_scale

SMF_DEVICE Chunk<Cached> to_cached(const Chunk<Element> &chunk, const float *scales, int head) {
    const Values values = widen(chunk);
    const float scale = cache_scale(scales, head);
    return narrow<Cached>(values_of([&](int i) { return __fdiv_rn(values.at[i], scale); }));
}
#else
#define SCALE_PARAMETERS
constexpr const float *k_scale = nullptr, *v_scale = nullptr;

SMF_DEVICE const Chunk<Cached> &to_cached(const Chunk<Element> &chunk, const float *, int) {
    return chunk;
}
#endif

// The cache has fewer than 2^31 slots.
ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 tokens, u32 row_chunks, const Element *k, i64 k_token_stride,
                      i64 k_head_stride, const Element *v, i64 v_token_stride, i64 v_head_stride,
                      Cached *k_cache, i64 k_cache_page_stride, i64 k_cache_token_stride,
                      i64 k_cache_head_stride, Cached *v_cache, i64 v_cache_page_stride,
                      i64 v_cache_token_stride, i64 v_cache_head_stride, const i64 *slots, i64 slot_count,
                      u32 page_size, u32 head_chunks, u64 *index_report SCALE_PARAMETERS) {
    const Team team(team_log2, tokens, row_chunks);
    const i64 token = team.row;
    team.share_chunks([&](u32 chunk) {
        const i64 head = chunk / head_chunks, offset = chunk % head_chunks * kChunk;
        const i64 slot = slots[token];
        const Chunk<Element> key = load_chunk(k + token * k_token_stride + head * k_head_stride + offset);
        const Chunk<Element> value = load_chunk(v + token * v_token_stride + head * v_head_stride + offset);
        if (slot < 0 || slot >= slot_count) {
            if (slot >= 0 && chunk == 0) {
                report_index(index_report, SMF_INDEX_SLOT, team.row, i32(min(slot, i64(0x7FFFFFFF))));
            }
            return;
        }
        const i64 page = u32(slot) / page_size, place = u32(slot) % page_size;
        store_chunk(k_cache + page * k_cache_page_stride + place * k_cache_token_stride +
                        head * k_cache_head_stride + offset,
                    to_cached(key, k_scale, head));
        if (v_cache == k_cache) { // the call has only keys
            return;
        }
        store_chunk(v_cache + page * v_cache_page_stride + place * v_cache_token_stride +
                        head * v_cache_head_stride + offset,
                    to_cached(value, v_scale, head));
    });
}
