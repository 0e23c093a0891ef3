#include "cpu/rows.h"

#include <inttypes.h>
#include <string.h>

static void copy_head(const smf_op_desc *op, void *to, int64_t to_offset, const void *from,
                      int64_t from_offset) {
    int64_t size = (int64_t)smf_dtype_size(op->input_dtype);
    memcpy((char *)to + to_offset * size, (const char *)from + from_offset * size,
           (size_t)(op->head_dim * size));
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_cache_write_args *args = work->args;
    if (args->slots[token] < 0)
        return;
    int64_t page = args->slots[token] / args->page_size, place = args->slots[token] % args->page_size;
    int64_t k_slot = page * args->k_cache_page_stride + place * args->k_cache_token_stride;
    int64_t v_slot = page * args->v_cache_page_stride + place * args->v_cache_token_stride;
    for (int64_t head = 0; head < work->op->kv_heads; head++) {
        copy_head(work->op, args->k_cache, k_slot + head * args->k_cache_head_stride, args->k,
                  token * args->k_token_stride + head * args->k_head_stride);
        copy_head(work->op, args->v_cache, v_slot + head * args->v_cache_head_stride, args->v,
                  token * args->v_token_stride + head * args->v_head_stride);
    }
}

static smf_status check_slots(const smf_op_desc *op, const void *arguments, smf_error *error) {
    (void)op;
    const smf_cache_write_args *args = arguments;
    for (int64_t token = 0; token < args->tokens; token++)
        if (args->slots[token] >= args->pages * args->page_size)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "slots[%" PRId64 "] is %" PRId64 ", past the cache's %" PRId64
                            " pages of %" PRId64 "; give -1 to skip a token",
                            token, args->slots[token], args->pages, args->page_size);
    return SMF_OK;
}

const smf_cpu_op smf_cache_write_cpu = {"copy-r1", .check_indices = check_slots, .run_token = run_token};
