#include "bench/work.h"

#include "base/arithmetic.h"
#include "base/op_kind.h"
#include "base/text.h"
#include "bench/rows.h"
#include "runtime/forced_route.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    CACHE_MULTIPLE = 3,
    MAX_COPIES = 1024,
    CPU_CACHE_BYTES = 64 << 20, /* assumed: a virtual machine does not know its share of the L3 */
};

smf_call_shape bench_call_shape(const bench_sizes *sizes) {
    smf_call_shape shape = {.struct_size = sizeof shape,
                            .rows = sizes->rows,
                            .max_kv_len = sizes->kv_bound,
                            .page_size = sizes->page_size};
    for (int i = 0; i < BENCH_MAX_GROUPS; i++) {
        const bench_group *group = &sizes->groups[i];
        shape.rows += group->sequences * group->query_len;
        shape.sequences += group->sequences;
        shape.max_query_len = smf_max(shape.max_query_len, group->query_len);
        shape.max_kv_len = smf_max(shape.max_kv_len, group->kv_len);
    }
    return shape;
}

void bench_sizes_format(const bench_sizes *sizes, char *buffer, size_t size) {
    smf_text text = smf_text_over(buffer, size);
    if (sizes->rows)
        smf_text_append(&text, "%" PRId64 " row%s", sizes->rows, sizes->rows == 1 ? "" : "s");
    for (int i = 0; i < BENCH_MAX_GROUPS && sizes->groups[i].sequences; i++) {
        const bench_group *group = &sizes->groups[i];
        smf_text_append(&text, "%s%" PRId64 " x %" PRId64 " on %" PRId64, i ? " + " : "", group->sequences,
                        group->query_len, group->kv_len);
    }
    if (!sizes->rows && sizes->page_size != BENCH_USUAL_PAGE_SIZE)
        smf_text_append(&text, ", pages of %" PRId64, sizes->page_size);
    if (sizes->kv_bound)
        smf_text_append(&text, ", bound %" PRId64, sizes->kv_bound);
}

void bench_visible(const smf_op_desc *desc, int64_t position, int64_t kv_len, int64_t *first, int64_t *end) {
    *first = desc->window ? smf_max(0, position + 1 - desc->window) : 0;
    *end = desc->non_causal ? kv_len : position + 1;
}

static double bytes_of(smf_dtype dtype, int64_t count) {
    return (double)count * (double)smf_dtype_size(dtype);
}

static int copies_to_defeat_cache(const bench_rig *rig, double bytes) {
    double cache = rig->is_gpu ? (double)rig->device.l2_cache_bytes : CPU_CACHE_BYTES;
    return rig->check_only ? 1 : (int)fmin(MAX_COPIES, fmax(1, ceil(CACHE_MULTIPLE * cache / bytes)));
}

static smf_status create_gemm(bench_rig *rig, bench_work *work, smf_error *error) {
    const smf_op_desc *op = &work->desc;
    int64_t m = work->shape.rows;
    work->row_length = op->n;
    work->flops = 2.0 * (double)m * (double)op->n * (double)op->k;
    work->bytes = bytes_of(op->input_dtype, m * op->k) + bytes_of(op->weight_dtype, op->n * op->k) +
                  bytes_of(op->output_dtype, m * op->n);
    work->copies = copies_to_defeat_cache(rig, work->bytes);
    SMF_TRY(bench_tensor_random(rig, op->input_dtype, m * op->k, work->copies, &work->x, error));
    SMF_TRY(bench_tensor_random(rig, op->weight_dtype, op->n * op->k, work->copies, &work->w, error));
    if (op->scales == SMF_SCALES_NONE)
        return SMF_OK;
    SMF_TRY(bench_tensor_random(rig, SMF_DTYPE_F32, m, 1, &work->x_scale, error));
    return bench_tensor_random(rig, SMF_DTYPE_F32, op->n, 1, &work->w_scale, error);
}

static void count_group(bench_work *work, const bench_group *group) {
    const smf_op_desc *op = &work->desc;
    int64_t first, end, past = group->kv_len - group->query_len;
    for (int64_t position = past; position < group->kv_len; position++) {
        bench_visible(op, position, group->kv_len, &first, &end);
        work->flops += 4.0 * (double)(group->sequences * (end - first) * work->row_length);
    }
    bench_visible(op, past, group->kv_len, &first, &end);
    int64_t cached = group->sequences * (group->kv_len - first) * op->kv_heads * op->head_dim;
    int64_t queried = group->sequences * group->query_len * work->row_length;
    work->bytes += 2 * bytes_of(op->weight_dtype, cached) + bytes_of(op->input_dtype, queried) +
                   bytes_of(op->output_dtype, queried);
    work->pages += group->sequences * smf_ceil_div(group->kv_len, work->shape.page_size);
}

/* Deals the pages out in random order, as a server's cache ends up. */
static void fill_tables(bench_rig *rig, bench_work *work, int32_t *free_pages) {
    int32_t *starts = work->tables, *lengths = starts + work->shape.sequences + 1;
    int32_t *table = lengths + work->shape.sequences;
    int64_t left = work->pages;
    for (int32_t page = 0; page < left; page++)
        free_pages[page] = page;
    starts[0] = 0;
    for (const bench_group *group = work->sizes.groups; group < work->sizes.groups + BENCH_MAX_GROUPS;
         group++)
        for (int64_t sequence = 0; sequence < group->sequences; sequence++, starts++) {
            starts[1] = starts[0] + (int32_t)group->query_len;
            *lengths++ = (int32_t)group->kv_len;
            for (int64_t entry = 0; entry < work->table_stride; entry++, table++) {
                *table = -1;
                if (entry * work->shape.page_size < group->kv_len) {
                    int32_t *drawn = &free_pages[bench_random(rig, left)];
                    *table = *drawn;
                    *drawn = free_pages[--left];
                }
            }
        }
}

static smf_status create_tables(bench_rig *rig, bench_work *work, smf_error *error) {
    work->table_stride = smf_ceil_div(work->shape.max_kv_len, work->shape.page_size);
    size_t entries = (size_t)(1 + work->shape.sequences * (2 + work->table_stride));
    work->tables = calloc(entries + (size_t)work->pages, sizeof(int32_t));
    if (!work->tables)
        return SMF_FAIL_MEMORY(error);
    fill_tables(rig, work, work->tables + entries);
    SMF_TRY(smf_memory_alloc(rig->context, entries * sizeof(int32_t), &work->device_tables, error));
    return smf_memory_upload(rig->context, work->device_tables, work->tables, entries * sizeof(int32_t),
                             error);
}

static smf_status create_attention(bench_rig *rig, bench_work *work, smf_error *error) {
    const smf_op_desc *op = &work->desc;
    work->row_length = (int64_t)op->heads * op->head_dim;
    for (int i = 0; i < BENCH_MAX_GROUPS; i++)
        count_group(work, &work->sizes.groups[i]);
    int64_t cached = work->pages * work->shape.page_size * op->kv_heads * op->head_dim;
    work->copies = copies_to_defeat_cache(rig, work->bytes);
    SMF_TRY(bench_tensor_random(rig, op->input_dtype, work->shape.rows * work->row_length, work->copies,
                                &work->q, error));
    SMF_TRY(bench_tensor_random(rig, op->weight_dtype, cached, work->copies, &work->k, error));
    SMF_TRY(bench_tensor_random(rig, op->weight_dtype, cached, work->copies, &work->v, error));
    return create_tables(rig, work, error);
}

static smf_status create_rows(bench_rig *rig, bench_work *work, smf_error *error) {
    bench_rows_count(work);
    work->copies = copies_to_defeat_cache(rig, work->bytes);
    return bench_rows_create(rig, work, error);
}

smf_status bench_work_create(bench_rig *rig, const smf_op_desc *desc, const bench_sizes *sizes,
                             bench_work *work, smf_error *error) {
    *work = (bench_work){.desc = *desc, .sizes = *sizes, .shape = bench_call_shape(sizes)};
    if (smf_is_row_kind(desc->kind))
        SMF_TRY(create_rows(rig, work, error));
    else
        SMF_TRY((desc->kind == SMF_OP_GEMM ? create_gemm : create_attention)(rig, work, error));
    SMF_TRY(bench_tensor_alloc(rig, desc->output_dtype, work->shape.rows * work->row_length, work->copies,
                               &work->out, error));
    SMF_TRY(bench_draw_samples(rig, work, error));
    return smf_context_synchronize(rig->context, error);
}

void bench_work_release(bench_rig *rig, bench_work *work) {
    void *memory[] = {work->out.memory,     work->x.memory,       work->w.memory,
                      work->x_scale.memory, work->w_scale.memory, work->q.memory,
                      work->k.memory,       work->v.memory,       work->device_tables};
    for (size_t i = 0; i < SMF_COUNT_OF(memory); i++)
        smf_memory_free(rig->context, memory[i]);
    for (int i = 0; i < BENCH_SAMPLES; i++)
        free(work->samples[i].expected);
    free(work->tables);
    *work = (bench_work){0};
}

smf_status bench_launcher_reserve(bench_rig *rig, const bench_launcher *launcher, const bench_work *work,
                                  smf_error *error) {
    size_t bytes = 0;
    if (launcher->route == BENCH_PLANNED_ROUTE)
        SMF_TRY(smf_op_workspace_bytes(launcher->op, &work->shape, &bytes, error));
    else
        SMF_TRY(
            smf_route_workspace_bytes(launcher->op, (size_t)launcher->route, &work->shape, &bytes, error));
    return bench_reserve_workspace(rig, bytes, error);
}

static smf_status launch_gemm(bench_rig *rig, const bench_launcher *launcher, const bench_work *work,
                              int copy, smf_error *error) {
    smf_gemm_args args = {.struct_size = sizeof args,
                          .m = work->shape.rows,
                          .x = bench_tensor_copy(&work->x, copy),
                          .w = bench_tensor_copy(&work->w, copy),
                          .y = bench_tensor_copy(&work->out, copy),
                          .x_scale = bench_tensor_copy(&work->x_scale, 0),
                          .w_scale = bench_tensor_copy(&work->w_scale, 0),
                          .workspace = rig->workspace,
                          .workspace_bytes = rig->workspace_bytes,
                          .stream = rig->stream};
    return launcher->route == BENCH_PLANNED_ROUTE
               ? smf_gemm(launcher->op, &args, error)
               : smf_gemm_on_route(launcher->op, (size_t)launcher->route, &args, error);
}

static smf_status launch_attention(bench_rig *rig, const bench_launcher *launcher, const bench_work *work,
                                   int copy, smf_error *error) {
    const int32_t *tables = work->device_tables;
    smf_attention_args args = {.struct_size = sizeof args,
                               .tokens = work->shape.rows,
                               .sequences = work->shape.sequences,
                               .pages = work->pages,
                               .page_size = work->shape.page_size,
                               .max_query_len = work->shape.max_query_len,
                               .max_kv_len = work->shape.max_kv_len,
                               .q = bench_tensor_copy(&work->q, copy),
                               .k = bench_tensor_copy(&work->k, copy),
                               .v = bench_tensor_copy(&work->v, copy),
                               .out = bench_tensor_copy(&work->out, copy),
                               .query_starts = tables,
                               .kv_lengths = tables + work->shape.sequences + 1,
                               .block_table = tables + 2 * work->shape.sequences + 1,
                               .table_stride = work->table_stride,
                               .workspace = rig->workspace,
                               .workspace_bytes = rig->workspace_bytes,
                               .stream = rig->stream};
    return launcher->route == BENCH_PLANNED_ROUTE
               ? smf_attention(launcher->op, &args, error)
               : smf_attention_on_route(launcher->op, (size_t)launcher->route, &args, error);
}

smf_status bench_launch_op(bench_rig *rig, const void *launcher, const bench_work *work, int copy,
                           smf_error *error) {
    if (smf_is_row_kind(work->desc.kind))
        return bench_rows_launch(rig, launcher, work, copy, error);
    return (work->desc.kind == SMF_OP_GEMM ? launch_gemm : launch_attention)(rig, launcher, work, copy,
                                                                             error);
}
