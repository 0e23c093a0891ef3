#include "serving/layer.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/floats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct inputs {
    uint16_t q[TOKENS * WIDTH], k[TOKENS * HEAD_DIM], v[TOKENS * HEAD_DIM], w[COLUMNS * WIDTH];
    int64_t slots[TOKENS];
    int32_t block_table[SEQUENCES][TABLE_STRIDE], query_starts[SEQUENCES + 1], kv_lengths[SEQUENCES];
} inputs;

/* This struct lives in device memory. */
struct tensors {
    results out;
    inputs in;
    _Alignas(16) char k_cache[PAGES * PAGE_BYTES], v_cache[PAGES * PAGE_BYTES];
};

smf_status layer_open(const smf_context *context, layer *opened, smf_error *error) {
    *opened = (layer){.context = context, .pages = PAGES, .first_pages = {TABLE_STRIDE, 0, 2 * TABLE_STRIDE}};
    smf_call_shape largest = {sizeof largest, TOKENS, SEQUENCES, TOKENS, CONTEXT, PAGE_SIZE};
    for (size_t i = 0, bytes = 0; i < smf_op_count(context); i++) {
        SMF_TRY(smf_op_workspace_bytes(smf_op_at(context, i), &largest, &bytes, error));
        opened->workspace_bytes = bytes > opened->workspace_bytes ? bytes : opened->workspace_bytes;
    }
    void *tensors = NULL;
    SMF_TRY(smf_memory_alloc(context, sizeof *opened->tensors, &tensors, error));
    opened->tensors = tensors;
    opened->k_cache = opened->tensors->k_cache;
    opened->v_cache = opened->tensors->v_cache;
    return smf_memory_alloc(context, opened->workspace_bytes, &opened->workspace, error);
}

void layer_close(layer *opened) {
    smf_memory_free(opened->context, opened->tensors);
    smf_memory_free(opened->context, opened->workspace);
}

/* Values in (-1, 1) that follow from the seed. */
static void fill(uint16_t *values, size_t count, uint32_t seed) {
    for (size_t i = 0; i < count; i++) {
        seed = (seed ^ seed >> 15) * 0x2C1B3C6DU + 1;
        values[i] = smf_f16_from_f32((float)(seed >> 8) / (1 << 23) - 1);
    }
}

static smf_status load_past(const layer *on, char *cache, int sequence, int keys, smf_error *error) {
    size_t count = (size_t)keys * HEAD_DIM;
    uint16_t *values = calloc(count + 1, sizeof *values);
    if (!values)
        return SMF_FAIL_MEMORY(error);
    fill(values, count, (uint32_t)(10 * keys + 2 * sequence + (cache == on->k_cache)));
    smf_status status =
        smf_memory_upload(on->context, cache + (int64_t)on->first_pages[sequence] * PAGE_BYTES, values,
                          count * sizeof *values, error);
    free(values);
    return status;
}

smf_status layer_load(const layer *on, const batch *work, smf_error *error) {
    inputs in = {0};
    uint32_t seed = (uint32_t)work->keys[0] << 16;
    fill(in.q, SMF_COUNT_OF(in.q), seed + 1);
    fill(in.k, SMF_COUNT_OF(in.k), seed + 2);
    fill(in.v, SMF_COUNT_OF(in.v), seed + 3);
    fill(in.w, SMF_COUNT_OF(in.w), seed + 4);
    memset(in.slots, -1, sizeof in.slots);
    memset(in.block_table, -1, sizeof in.block_table);
    for (int i = 0; i < SEQUENCES; i++) {
        int past = work->keys[i] - work->tokens[i];
        in.query_starts[i + 1] = in.query_starts[i] + work->tokens[i];
        in.kv_lengths[i] = work->keys[i];
        for (int page = 0; page * PAGE_SIZE < work->keys[i]; page++)
            in.block_table[i][page] = on->first_pages[i] + page;
        for (int token = 0; token < work->tokens[i]; token++)
            in.slots[in.query_starts[i] + token] = (int64_t)on->first_pages[i] * PAGE_SIZE + past + token;
        SMF_TRY(load_past(on, on->k_cache, i, past, error));
        SMF_TRY(load_past(on, on->v_cache, i, past, error));
    }
    return smf_memory_upload(on->context, &on->tensors->in, &in, sizeof in, error);
}

static smf_call_shape shape_of(const batch *work) {
    if (!work)
        return (smf_call_shape){0, TOKENS, SEQUENCES, TOKENS, CONTEXT, PAGE_SIZE};
    smf_call_shape shape = {0};
    for (int i = 0; i < SEQUENCES; i++) {
        shape.rows += work->tokens[i];
        shape.sequences += work->keys[i] > 0;
        shape.max_query_len = smf_max(shape.max_query_len, work->tokens[i]);
        shape.max_kv_len = smf_max(shape.max_kv_len, work->keys[i]);
    }
    return shape;
}

static smf_status write_cache(const layer *on, int64_t tokens, smf_error *error) {
    const smf_op *op = NULL;
    const inputs *in = &on->tensors->in;
    smf_cache_write_args args = {.struct_size = sizeof args,
                                 .tokens = tokens,
                                 .stream = on->stream,
                                 .k = in->k,
                                 .v = in->v,
                                 .slots = in->slots,
                                 .k_cache = on->k_cache,
                                 .v_cache = on->v_cache,
                                 .pages = on->pages,
                                 .page_size = PAGE_SIZE};
    SMF_TRY(smf_op_find(on->context, "cache_write", &op, error));
    return smf_cache_write(op, &args, error);
}

static smf_status attend(const layer *on, smf_call_shape shape, smf_error *error) {
    const smf_op *op = NULL;
    const inputs *in = &on->tensors->in;
    smf_attention_args args = {.struct_size = sizeof args,
                               .tokens = shape.rows,
                               .sequences = shape.sequences,
                               .pages = on->pages,
                               .page_size = PAGE_SIZE,
                               .max_query_len = shape.max_query_len,
                               .max_kv_len = shape.max_kv_len,
                               .q = in->q,
                               .k = on->k_cache,
                               .v = on->v_cache,
                               .out = on->tensors->out.attended,
                               .block_table = in->block_table[0],
                               .query_starts = in->query_starts,
                               .kv_lengths = in->kv_lengths,
                               .table_stride = TABLE_STRIDE,
                               .out_dtype = SMF_DTYPE_F32,
                               .workspace = on->workspace,
                               .workspace_bytes = on->workspace_bytes,
                               .stream = on->stream};
    SMF_TRY(smf_op_find(on->context, "attention", &op, error));
    return smf_attention(op, &args, error);
}

static smf_status project(const layer *on, int64_t rows, smf_error *error) {
    const smf_op *op = NULL;
    smf_gemm_args args = {.struct_size = sizeof args,
                          .m = rows,
                          .x = on->tensors->in.q,
                          .w = on->tensors->in.w,
                          .y = on->tensors->out.projected,
                          .out_dtype = SMF_DTYPE_F32,
                          .workspace = on->workspace,
                          .workspace_bytes = on->workspace_bytes,
                          .stream = on->stream};
    SMF_TRY(smf_op_find(on->context, "project", &op, error));
    return smf_gemm(op, &args, error);
}

smf_status layer_launch(const layer *on, const batch *work, smf_error *error) {
    smf_call_shape shape = shape_of(work);
    SMF_TRY(write_cache(on, shape.rows, error));
    SMF_TRY(attend(on, shape, error));
    return project(on, shape.rows, error);
}

smf_status layer_read(const layer *on, const batch *work, results *got, smf_error *error) {
    size_t rows = (size_t)shape_of(work).rows;
    const results *out = &on->tensors->out;
    memset(got, 0, sizeof *got);
    SMF_TRY(smf_context_synchronize(on->context, error));
    SMF_TRY(
        smf_memory_download(on->context, got->attended, out->attended, rows * sizeof *got->attended, error));
    return smf_memory_download(on->context, got->projected, out->projected, rows * sizeof *got->projected,
                               error);
}

smf_status layer_run(const layer *on, const batch *work, results *got, smf_error *error) {
    SMF_TRY(layer_load(on, work, error));
    SMF_TRY(layer_launch(on, work, error));
    return layer_read(on, work, got, error);
}

static bool rows_agree(const float *a, const float *b, int count) {
    for (int i = 0; i < count; i++)
        if (smf_f32_bits(a[i]) != smf_f32_bits(b[i]) || isnan(a[i]))
            return false;
    return true;
}

bool results_agree(const results *a, const results *b) {
    for (int row = 0; row < TOKENS; row++)
        if (!rows_agree(a->attended[row], b->attended[row], WIDTH) ||
            !rows_agree(a->projected[row], b->projected[row], COLUMNS))
            return false;
    return a->attended[0][0] != 0 && a->projected[0][0] != 0;
}
