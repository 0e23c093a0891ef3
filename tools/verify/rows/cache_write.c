/* A cache write's calls. A row of the result is a whole page of K and of V: each value must be the new
 * token's, or what the page held before. */
#include "verify/rows/rows.h"

#include "base/arithmetic.h"

/* Outputs have the numbers of K and V. */
enum input {
    K,
    V,
    OLD_K,
    OLD_V
};

enum {
    NO_ROW = -1
};

static int64_t page_size_of(const verify_case *item) {
    static const int64_t sizes[] = {[VERIFY_DENSE] = 4, [VERIFY_PADDED] = 1, [VERIFY_AWKWARD] = 3};
    return sizes[item->layout];
}

static bool has_heads_outermost(const verify_trial *trial) {
    return trial->item->layout == VERIFY_AWKWARD;
}

/* Tokens take every second slot from the last one down, so that each has neighbours that must not change. */
static int64_t slot_of(const verify_trial *trial, int64_t row) {
    const smf_cache_write_args *args = &trial->rows.cache_write;
    return verify_rows_is_padding(trial, row) ? -1 : args->pages * args->page_size - 1 - 2 * row;
}

static int64_t row_in(const verify_trial *trial, int64_t slot) {
    int64_t row = (slot_of(trial, 0) - slot) / 2;
    return row < trial->item->rows.tokens && slot_of(trial, row) == slot ? row : NO_ROW;
}

static void fill_slot(const void *source, int64_t row, unsigned char *bytes) {
    memcpy(bytes, &(int64_t){slot_of(source, row)}, sizeof(int64_t));
}

static void add_cache(verify_trial *trial, enum input old, int64_t *page_stride, int64_t *token_stride,
                      int64_t *head_stride) {
    const smf_op_desc *desc = &trial->shape->desc;
    const smf_cache_write_args *args = &trial->rows.cache_write;
    const verify_extent *cache = verify_rows_add_output(trial, args->pages, args->page_size * desc->kv_heads,
                                                        desc->head_dim, desc->weight_dtype);
    *page_stride = cache->row_stride;
    *token_stride = cache->part_stride * (has_heads_outermost(trial) ? 1 : desc->kv_heads);
    *head_stride = cache->part_stride * (has_heads_outermost(trial) ? args->page_size : 1);
    verify_rows_add_input(trial, old, cache->parts, cache->width);
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t tokens = trial->item->rows.tokens, page_size = page_size_of(trial->item);
    verify_extent k = verify_rows_extent(trial, K, tokens, desc->kv_heads, desc->head_dim);
    verify_extent v = verify_rows_extent(trial, V, tokens, desc->kv_heads, desc->head_dim);
    smf_cache_write_args *args = &trial->rows.cache_write;
    *args = (smf_cache_write_args){.struct_size = sizeof *args,
                                   .tokens = tokens,
                                   .pages = smf_ceil_div(2 * tokens - 1, page_size),
                                   .page_size = page_size,
                                   .k_token_stride = k.row_stride,
                                   .k_head_stride = k.part_stride,
                                   .v_token_stride = v.row_stride,
                                   .v_head_stride = v.part_stride};
    add_cache(trial, OLD_K, &args->k_cache_page_stride, &args->k_cache_token_stride,
              &args->k_cache_head_stride);
    add_cache(trial, OLD_V, &args->v_cache_page_stride, &args->v_cache_token_stride,
              &args->v_cache_head_stride);
    SMF_TRY(verify_rows_upload_input(trial, K, &k, &args->k, error));
    SMF_TRY(verify_rows_upload_input(trial, V, &v, &args->v, error));
    const void *slots = NULL;
    SMF_TRY(verify_trial_upload_rows(
        trial, &(verify_rows){tokens, sizeof(int64_t), sizeof(int64_t), fill_slot, trial}, &slots, error));
    args->slots = slots;
    return SMF_OK;
}

static smf_status launch(const verify_trial *trial, const verify_launch *how, smf_error *error) {
    smf_cache_write_args args = trial->rows.cache_write;
    args.k_cache = how->outputs[K];
    args.v_cache = how->outputs[V];
    SMF_TRY(verify_rows_preload(trial, how, K, OLD_K, error));
    SMF_TRY(verify_rows_preload(trial, how, V, OLD_V, error));
    return harness_launch(trial->op, how->route, &args, error);
}

/* No page recurs in another call. None needs to, since the reference is exact. */
static bool identify(const verify_trial *trial, int64_t page, uint64_t *key) {
    *key = (uint64_t)(trial->item - trial->run->cases.items) << 32 | (uint64_t)page;
    return true;
}

/* For a run within one head of a page of that cache. */
static void read_expected(const verify_trial *trial, enum input tensor, verify_piece run, float *values) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t page_size = trial->rows.cache_write.page_size, part = run.first / desc->head_dim;
    int64_t head = has_heads_outermost(trial) ? part / page_size : part % desc->kv_heads;
    int64_t place = has_heads_outermost(trial) ? part % page_size : part / desc->kv_heads;
    verify_piece token = {row_in(trial, run.row * page_size + place),
                          head * desc->head_dim + run.first % desc->head_dim, run.count};
    if (token.row == NO_ROW)
        verify_rows_read(trial, tensor == K ? OLD_K : OLD_V, run, values);
    else
        verify_rows_read(trial, tensor, token, values);
}

static smf_status reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error) {
    (void)error;
    int64_t keys = trial->extents[K].parts * trial->extents[K].width;
    float values[VERIFY_ROW_RUN];
    verify_piece run;
    for (int64_t done = 0; done < piece.count; done += run.count) {
        run = verify_rows_run(piece, done, trial->shape->desc.head_dim);
        read_expected(trial, run.first < keys ? K : V, (verify_piece){run.row, run.first % keys, run.count},
                      values);
        for (int64_t i = 0; i < run.count; i++)
            *expected++ = (verify_expected){values[i], 0};
    }
    return SMF_OK;
}

const verify_kind verify_cache_write_kind = VERIFY_ROWS_KIND(prepare, launch, identify, reference);
