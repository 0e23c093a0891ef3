/* The batch of an attention call, on a cache whose pages are shuffled. */
#include "bench/work.h"

#include "internal/support.h"
#include "oracle/latent.h"

#include <stdlib.h>
#include <string.h>

enum {
    IMAGE_TOKENS = 256
};

static double bytes_of(smf_dtype dtype, int64_t count) {
    return (double)smf_bytes_of(smf_number_format_of(dtype), count);
}

/* With spans, every other run of IMAGE_TOKENS in a prompt is an image. */
static int64_t span_end(const smf_op_desc *op, const bench_group *group, int64_t position) {
    int64_t run = position / IMAGE_TOKENS;
    return op->spans && group->query_len > 1 && run % 2 ? smf_min((run + 1) * IMAGE_TOKENS, group->kv_len)
                                                        : 0;
}

static void count_attention(bench_work *work, const bench_group *group) {
    const smf_op_desc *op = &work->call.desc;
    int64_t past = group->kv_len - group->query_len, token_values = (int64_t)op->heads * op->head_dim;
    for (int64_t position = past; position < group->kv_len; position++) {
        int64_t first = oracle_first_key(op, position),
                end = smf_max(oracle_end_key(op, position, group->kv_len), span_end(op, group, position));
        work->flops += 4.0 * (double)(group->sequences * (end - first) * token_values);
    }
    int64_t cached =
        group->sequences * (group->kv_len - oracle_first_key(op, past)) * op->kv_heads * op->head_dim;
    int64_t queried = group->sequences * group->query_len * token_values;
    work->bytes += 2 * bytes_of(op->weight_dtype, cached) + bytes_of(op->input_dtype, queried) +
                   bytes_of(op->output_dtype, queried);
}

/* An indexer scores only for a token that has a choice. Tokens with lists are taken to share their keys. */
static void count_latent(bench_work *work, const bench_group *group) {
    const smf_op_desc *op = &work->call.desc;
    int64_t pairs = 0, tokens = group->sequences * group->query_len, keys = 0;
    for (int64_t seen = group->kv_len - group->query_len + 1; seen <= group->kv_len; seen++) {
        keys = op->kind == SMF_OP_INDEXER ? (seen > op->top_k ? seen : 0)
               : op->top_k                ? smf_min(seen, op->top_k)
                                          : seen;
        pairs += group->sequences * keys;
    }
    work->flops += 2.0 * (double)pairs * op->heads * (op->head_dim + op->latent_dim);
    work->bytes += bytes_of(op->weight_dtype, group->sequences * keys * op->head_dim) +
                   bytes_of(op->input_dtype, tokens * op->heads * op->head_dim) +
                   bytes_of(op->output_dtype, tokens * op->heads * op->latent_dim) +
                   (double)(tokens * op->top_k) * sizeof(int32_t);
}

void bench_batch_count(bench_work *work) {
    int64_t *pages = harness_size(&work->call, "pages");
    *pages = 0;
    for (int i = 0; i < BENCH_MAX_GROUPS; i++) {
        const bench_group *group = &work->sizes.groups[i];
        (bench_is_latent(&work->call.desc) ? count_latent : count_attention)(work, group);
        *pages += group->sequences * smf_ceil_div(group->kv_len, work->sizes.page_size);
    }
}

uint32_t bench_batch_options(const bench_work *work) {
    const smf_operand *operands = work->call.kind->operands;
    uint32_t options = harness_usual_options(work->call.kind);
    for (int i = 0; operands[i].pointer.name; i++)
        options |= (uint32_t)(strcmp(operands[i].pointer.name, "span_ends") == 0) << i;
    return options;
}

static int64_t *indices_of(const bench_work *work, const char *name) {
    return work->indices[harness_tensor_of(&work->call, name) - work->call.tensors];
}

/* Deals the pages out in random order, as a server's cache ends up. */
smf_status bench_batch_fill(bench_rig *rig, bench_work *work, smf_error *error) {
    int64_t *starts = indices_of(work, "query_starts"), *lengths = indices_of(work, "kv_lengths");
    int64_t *table = indices_of(work, "block_table"),
            columns = harness_tensor_of(&work->call, "block_table")->width;
    const smf_op_desc *op = &work->call.desc;
    int64_t *span_ends = op->spans ? indices_of(work, "span_ends") : NULL;
    int64_t *lists = op->kind == SMF_OP_LATENT_ATTENTION ? indices_of(work, "indices") : NULL;
    int64_t left = *harness_size(&work->call, "pages"),
            *free_pages = calloc((size_t)left, sizeof *free_pages);
    if (!free_pages)
        return SMF_FAIL_MEMORY(error);
    for (int64_t page = 0; page < left; page++)
        free_pages[page] = page;
    for (const bench_group *group = work->sizes.groups; group < work->sizes.groups + BENCH_MAX_GROUPS;
         group++)
        for (int64_t sequence = 0; sequence < group->sequences; sequence++, starts++) {
            starts[1] = starts[0] + group->query_len;
            for (int64_t position = group->kv_len - group->query_len; position < group->kv_len; position++) {
                if (span_ends)
                    *span_ends++ = span_end(op, group, position);
                for (int64_t slot = 0; lists && slot < op->top_k; slot++)
                    *lists++ = oracle_listed_key(op, 0, position, slot);
            }
            *lengths++ = group->kv_len;
            for (int64_t entry = 0; entry < columns; entry++, table++) {
                *table = -1;
                if (entry * work->sizes.page_size < group->kv_len) {
                    int64_t *drawn = &free_pages[bench_random(rig, left)];
                    *table = *drawn;
                    *drawn = free_pages[--left];
                }
            }
        }
    free(free_pages);
    return SMF_OK;
}
