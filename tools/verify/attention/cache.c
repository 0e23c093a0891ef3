/* A case's paged KV cache. Pages are shuffled. Unused pages, page 0 among them, and the tail of each last
 * page hold NaN, and table entries that no token needs hold -1. */
#include "verify/attention/attention.h"

#include "internal/support.h"

enum {
    SPARE_PAGES = 3
};

/* The table entries that the span's tokens can see. */
static int64_t first_entry(const verify_trial *trial, const verify_span *span) {
    return oracle_first_key(&trial->shape->desc, span->first) / trial->item->attention.page_size;
}

static int64_t end_entry(const verify_trial *trial, const verify_span *span) {
    return smf_ceil_div(span->first + span->count, trial->item->attention.page_size);
}

static void list_pages(const verify_trial *trial, verify_page *pages) {
    const verify_attention_case *batch = &trial->item->attention;
    int64_t count = SPARE_PAGES;
    for (const verify_span *span = batch->spans; span < batch->spans + batch->span_count; span++) {
        for (int64_t entry = first_entry(trial, span); entry < end_entry(trial, span); entry++, count++) {
            int64_t place = 1 + (int64_t)(harness_hash(trial->run->pools.seed + (uint64_t)batch->tokens,
                                                       (uint64_t)count) %
                                          (uint64_t)count);
            pages[count] = pages[place];
            pages[place] = (verify_page){span, entry * batch->page_size};
        }
    }
}

static void fill_tables(const verify_attention_case *batch, const verify_cache *cache) {
    memset(cache->block_table, 0xFF, (size_t)(batch->span_count * cache->columns) * sizeof(int32_t));
    for (int32_t page = 0; page < cache->page_count; page++)
        if (cache->pages[page].span)
            cache->block_table[(cache->pages[page].span - batch->spans) * cache->columns +
                               cache->pages[page].first_position / batch->page_size] = page;
    for (int64_t i = 0; i < batch->span_count; i++)
        cache->query_starts[i + 1] = cache->query_starts[i] + batch->spans[i].count;
}

const verify_cache *verify_attention_cache(const verify_trial *trial) {
    const verify_attention_case *batch = &trial->item->attention;
    verify_cache cache = {.page_count = SPARE_PAGES,
                          .columns = smf_ceil_div(batch->max_kv_len, batch->page_size)};
    for (int64_t i = 0; i < batch->span_count; i++)
        cache.page_count += end_entry(trial, &batch->spans[i]) - first_entry(trial, &batch->spans[i]);
    cache.pages = smf_arena_alloc(trial->scratch, (size_t)cache.page_count, sizeof *cache.pages);
    cache.block_table =
        smf_arena_alloc(trial->scratch, (size_t)(batch->span_count * cache.columns), sizeof(int32_t));
    cache.query_starts = smf_arena_alloc(trial->scratch, (size_t)batch->span_count + 1, sizeof(int64_t));
    if (!cache.pages || !cache.block_table || !cache.query_starts)
        return NULL;
    list_pages(trial, cache.pages);
    fill_tables(batch, &cache);
    return smf_arena_copy(trial->scratch, &cache, 1, sizeof cache);
}

int64_t verify_batch_index(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                           int64_t column) {
    const verify_cache *cache = trial->kind_state;
    const verify_span *spans = trial->item->attention.spans;
    if (tensor->rank == 2)
        return cache->block_table[row * cache->columns + column];
    return tensor == harness_tensor_of(&trial->call, "query_starts") ? cache->query_starts[row]
                                                                     : spans[row].first + spans[row].count;
}
