#include "cpu/cache_scales.h"
#include "cpu/rows.h"

#include <inttypes.h>
#include <string.h>

/* Unlike view_at, this is for tensors that every call has. */
static view head_at(const void *tensor, smf_dtype dtype, int64_t offset) {
    return (view){(char *)tensor + offset * (int64_t)smf_dtype_size(dtype), dtype};
}

static void write_head(const smf_cpu_job *work, view to, view from, float scale) {
    int64_t width = work->op->head_dim;
    if (to.dtype == from.dtype) {
        memcpy(to.bytes, from.bytes, (size_t)width * smf_dtype_size(from.dtype));
        return;
    }
    float values[RUN];
    for (int64_t first = 0; first < width; first += RUN) {
        int64_t count = read_run(work, from, first, width, values);
        for (int64_t i = 0; i < count; i++)
            values[i] /= scale;
        write_run(to, first, values, count);
    }
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_cache_write_args *args = work->args;
    if (args->slots[token] < 0)
        return;
    int64_t page = args->slots[token] / args->page_size, place = args->slots[token] % args->page_size;
    int64_t k_slot = page * args->k_cache_page_stride + place * args->k_cache_token_stride;
    int64_t v_slot = page * args->v_cache_page_stride + place * args->v_cache_token_stride;
    smf_dtype given = work->op->input_dtype, kept = work->op->weight_dtype;
    for (int64_t head = 0; head < work->op->kv_heads; head++) {
        write_head(work, head_at(args->k_cache, kept, k_slot + head * args->k_cache_head_stride),
                   head_at(args->k, given, token * args->k_token_stride + head * args->k_head_stride),
                   cache_scale(args->k_scale, head));
        if (args->v_cache == args->k_cache) /* the call has only keys */
            continue;
        write_head(work, head_at(args->v_cache, kept, v_slot + head * args->v_cache_head_stride),
                   head_at(args->v, given, token * args->v_token_stride + head * args->v_head_stride),
                   cache_scale(args->v_scale, head));
    }
}

static smf_status check_call(const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_cache_write_args *args = arguments;
    SMF_TRY(check_cache_scales(op, "k_scale", args->k_scale, error));
    SMF_TRY(check_cache_scales(op, "v_scale", args->v_scale, error));
    for (int64_t token = 0; token < args->tokens; token++)
        if (args->slots[token] >= args->pages * args->page_size)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "slots[%" PRId64 "] is %" PRId64 ", past the cache's %" PRId64
                            " pages of %" PRId64 "; give -1 to skip a token",
                            token, args->slots[token], args->pages, args->page_size);
    return SMF_OK;
}

const smf_cpu_op smf_cache_write_cpu = {"copy-r1", .check_indices = check_call, .run_token = run_token,
                                        .fp8_cache_recipe = "fp8kv-divide-r1"};
