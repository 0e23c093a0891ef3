/* A case's paged KV cache. Pages are shuffled. Unused pages, page 0 among them, and the tail of each last
 * page hold NaN, and table entries that no token needs hold -1. */
#include "verify/attention/attention.h"

#include "base/arithmetic.h"

enum {
    SPARE_PAGES = 3
};

typedef struct page_content {
    const verify_span *span; /* NULL if unused */
    int64_t first_position;
} page_content;

typedef struct cache {
    const verify_trial *trial;
    const page_content *pages;
    verify_window (*row)(const verify_trial *, int64_t, int64_t, int64_t);
    int64_t page_stride, token_stride, head_stride;
} cache;

typedef struct tables {
    int32_t *blocks, *query_starts, *kv_lengths;
} tables;

/* The table entries that the span's tokens can see. */
static int64_t first_entry(const verify_trial *trial, const verify_span *span) {
    return verify_attention_first_key(&trial->shape->desc, span->first) / trial->attention.page_size;
}

static int64_t end_entry(const verify_trial *trial, const verify_span *span) {
    return smf_ceil_div(span->first + span->count, trial->attention.page_size);
}

static void list_pages(const verify_trial *trial, page_content *pages) {
    const verify_attention_case *batch = &trial->item->attention;
    int64_t count = SPARE_PAGES;
    for (const verify_span *span = batch->spans; span < batch->spans + batch->span_count; span++) {
        for (int64_t entry = first_entry(trial, span); entry < end_entry(trial, span); entry++, count++) {
            int64_t place =
                1 + (int64_t)(verify_hash(trial->run->pools.seed + (uint64_t)batch->tokens, (uint64_t)count) %
                              (uint64_t)count);
            pages[count] = pages[place];
            pages[place] = (page_content){span, entry * batch->page_size};
        }
    }
}

static void fill_tables(const verify_trial *trial, const page_content *pages, const tables *host) {
    const verify_attention_case *batch = &trial->item->attention;
    const smf_attention_args *args = &trial->attention;
    memset(host->blocks, 0xFF, (size_t)(args->sequences * args->table_stride) * sizeof(int32_t));
    for (int32_t page = 0; page < args->pages; page++)
        if (pages[page].span)
            host->blocks[(pages[page].span - batch->spans) * args->table_stride +
                         pages[page].first_position / args->page_size] = page;
    for (int64_t i = 0; i < batch->span_count; i++) {
        host->query_starts[i + 1] = host->query_starts[i] + (int32_t)batch->spans[i].count;
        host->kv_lengths[i] = (int32_t)(batch->spans[i].first + batch->spans[i].count);
    }
}

static smf_status upload_table(verify_trial *trial, const int32_t *host, int64_t count,
                               const int32_t **device, smf_error *error) {
    const void *memory = NULL;
    SMF_TRY(verify_trial_upload(trial, host, (size_t)count * sizeof *host, &memory, error));
    *device = memory;
    return SMF_OK;
}

static smf_status upload_tables(verify_trial *trial, const page_content *pages, smf_error *error) {
    smf_attention_args *args = &trial->attention;
    int64_t entries = args->sequences * args->table_stride;
    tables host = {smf_arena_alloc(trial->scratch, (size_t)entries, sizeof(int32_t)),
                   smf_arena_alloc(trial->scratch, (size_t)args->sequences + 1, sizeof(int32_t)),
                   smf_arena_alloc(trial->scratch, (size_t)args->sequences, sizeof(int32_t))};
    if (!host.blocks || !host.query_starts || !host.kv_lengths)
        return SMF_FAIL_MEMORY(error);
    fill_tables(trial, pages, &host);
    SMF_TRY(upload_table(trial, host.blocks, entries, &args->block_table, error));
    SMF_TRY(upload_table(trial, host.query_starts, args->sequences + 1, &args->query_starts, error));
    return upload_table(trial, host.kv_lengths, args->sequences, &args->kv_lengths, error);
}

static void fill_page(const void *source, int64_t page, unsigned char *bytes) {
    const cache *layout = source;
    const verify_trial *trial = layout->trial;
    const smf_op_desc *desc = &trial->shape->desc;
    const page_content *content = &layout->pages[page];
    if (!content->span)
        return;
    size_t element = smf_dtype_size(desc->weight_dtype);
    int64_t live = smf_min(trial->attention.page_size,
                           content->span->first + content->span->count - content->first_position);
    for (int64_t token = 0; token < live; token++)
        for (int64_t head = 0; head < desc->kv_heads; head++)
            memcpy(bytes + (size_t)(token * layout->token_stride + head * layout->head_stride) * element,
                   layout->row(trial, content->span->sequence, content->first_position + token, head).bytes,
                   (size_t)desc->head_dim * element);
}

/* K and V take different gaps, so that one's strides cannot serve the other. */
static smf_status upload_pages(verify_trial *trial, cache *layout, int gaps, const void **memory,
                               smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t page_size = trial->attention.page_size;
    int64_t gap =
        trial->item->layout == VERIFY_DENSE ? 0 : gaps * verify_trial_gap(trial, desc->weight_dtype);
    if (trial->item->layout == VERIFY_AWKWARD) {
        layout->token_stride = desc->head_dim;
        layout->head_stride = page_size * desc->head_dim + gap;
        layout->page_stride = desc->kv_heads * layout->head_stride;
    } else {
        layout->head_stride = desc->head_dim + gap;
        layout->token_stride = desc->kv_heads * layout->head_stride + gap;
        layout->page_stride = page_size * layout->token_stride + gap;
    }
    size_t bytes = (size_t)layout->page_stride * smf_dtype_size(desc->weight_dtype);
    return verify_trial_upload_rows(
        trial, &(verify_rows){trial->attention.pages, bytes, bytes, fill_page, layout}, memory, error);
}

smf_status verify_attention_upload_cache(verify_trial *trial, smf_error *error) {
    const verify_attention_case *batch = &trial->item->attention;
    smf_attention_args *args = &trial->attention;
    args->table_stride =
        smf_ceil_div(batch->max_kv_len, batch->page_size) + (trial->item->layout != VERIFY_DENSE);
    args->pages = SPARE_PAGES;
    for (int64_t i = 0; i < batch->span_count; i++)
        args->pages += end_entry(trial, &batch->spans[i]) - first_entry(trial, &batch->spans[i]);
    page_content *pages = smf_arena_alloc(trial->scratch, (size_t)args->pages, sizeof *pages);
    if (!pages)
        return SMF_FAIL_MEMORY(error);
    list_pages(trial, pages);

    cache keys = {.trial = trial, .pages = pages, .row = verify_attention_key};
    cache values = {.trial = trial, .pages = pages, .row = verify_attention_value};
    SMF_TRY(upload_pages(trial, &keys, 1, &args->k, error));
    SMF_TRY(upload_pages(trial, &values, 2, &args->v, error));
    args->k_page_stride = keys.page_stride;
    args->k_token_stride = keys.token_stride;
    args->k_head_stride = keys.head_stride;
    args->v_page_stride = values.page_stride;
    args->v_token_stride = values.token_stride;
    args->v_head_stride = values.head_stride;
    return upload_tables(trial, pages, error);
}
