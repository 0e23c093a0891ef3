#include "bench/work.h"

#include "internal/support.h"
#include "oracle/oracle.h"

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
        smf_text_append(&text, "%s%" PRId64 " x %" PRId64, i ? " + " : "", group->sequences,
                        group->query_len);
        if (group->kv_len)
            smf_text_append(&text, " on %" PRId64, group->kv_len);
    }
    if (sizes->groups[0].kv_len && sizes->page_size != BENCH_USUAL_PAGE_SIZE)
        smf_text_append(&text, ", pages of %" PRId64, sizes->page_size);
    if (sizes->kv_bound)
        smf_text_append(&text, ", bound %" PRId64, sizes->kv_bound);
}

static int copies_to_defeat_cache(const bench_rig *rig, double bytes) {
    double cache = rig->is_gpu ? (double)rig->device.l2_cache_bytes : CPU_CACHE_BYTES;
    return rig->check_only ? 1 : (int)fmin(MAX_COPIES, fmax(1, ceil(CACHE_MULTIPLE * cache / bytes)));
}

/* A row operation's weights and tables are small, and stay in the cache as they do in a model. */
static bool is_streamed(const bench_work *work, const harness_tensor *tensor) {
    return tensor->is_present && (tensor->rank > 1 || harness_is_packed(tensor)) &&
           !harness_holds_indices(tensor) &&
           (tensor->is_per_token || bench_is_output(tensor) || bench_is_state(tensor) ||
            work->call.kind->has_free_types);
}

/* The share of a grouped GEMM's weights that the call reads, or 1 for another kind. */
static double share_in_use(const harness_call *call) {
    const smf_op_desc *desc = &call->desc;
    if (desc->kind != SMF_OP_GROUPED_GEMM || desc->grouping == SMF_GROUPING_BY_HEAD)
        return 1;
    bool is_used[SMF_GROUPED_MOST_EXPERTS] = {0};
    double used = 0;
    for (int64_t pair = 0; pair < call->shape.rows * desc->top_k; pair++) {
        int64_t token = pair / desc->top_k;
        int64_t expert = oracle_grouped_gemm.choose_index(call, NULL, token, pair % desc->top_k, token);
        used += !is_used[expert];
        is_used[expert] = true;
    }
    return used / desc->experts;
}

/* Counts FLOPs and bytes for all kinds but attention. A cache write stores as many values as it loads. */
static void count_whole_tensors(bench_work *work) {
    const smf_op_desc *desc = &work->call.desc;
    work->flops =
        2.0 * (double)work->call.shape.rows * (double)desc->n * (double)desc->k * fmax(desc->top_k, 1);
    double in_use = share_in_use(&work->call);
    HARNESS_EACH(tensor, &work->call) {
        const harness_tensor *moved =
            tensor->operand->role == SMF_WRITTEN_BY_PAGE ? work->call.tensors : tensor;
        if (is_streamed(work, tensor))
            work->bytes += (double)smf_bytes_of(tensor->format, harness_span(moved)) *
                           (tensor->is_per_token ? 1 : in_use);
    }
}

static smf_status create_packed(bench_rig *rig, bench_work *work, const harness_tensor *tensor,
                                smf_error *error) {
    bench_tensor *memory = &work->tensors[tensor - work->call.tensors];
    const smf_op *op = NULL;
    SMF_TRY(smf_op_find(rig->context, work->call.desc.name, &op, error));
    SMF_TRY(
        bench_tensor_alloc(rig, tensor->format->number, harness_span(tensor), work->copies, memory, error));
    harness_weights weights = bench_weights(work);
    uint64_t layout = 0;
    SMF_TRY(harness_weights_upload(&weights, rig->context, op, memory->memory, &layout, error));
    harness_set_layout(&work->call, layout);
    return bench_tensor_repeat(rig, memory, (int64_t)memory->copy_bytes, error);
}

static smf_status create_tensor(bench_rig *rig, bench_work *work, const harness_tensor *tensor,
                                smf_error *error) {
    size_t index = (size_t)(tensor - work->call.tensors);
    int format = tensor->format->number, copies = is_streamed(work, tensor) ? work->copies : 1;
    if (harness_is_packed(tensor))
        return create_packed(rig, work, tensor, error);
    if (harness_reads_indices(tensor) &&
        !(work->indices[index] = calloc((size_t)harness_span(tensor), sizeof(int64_t))))
        return SMF_FAIL_MEMORY(error);
    if (bench_is_output(tensor) || harness_holds_indices(tensor))
        return bench_tensor_alloc(rig, format, harness_span(tensor), copies, &work->tensors[index], error);
    return bench_tensor_random(rig, format, harness_span(tensor), copies, &work->tensors[index], error);
}

/* Fills the tensors of indices, with a distinct token in each row. */
static void choose_indices(bench_work *work) {
    HARNESS_EACH(tensor, &work->call) {
        int64_t *indices = work->indices[tensor - work->call.tensors];
        for (int64_t i = 0; indices && i < harness_span(tensor); i++)
            indices[i] = oracle_of(work->call.desc.kind)
                             ->choose_index(&work->call, tensor, i / tensor->width, i % tensor->width,
                                            i / tensor->width);
    }
}

static smf_status upload_indices(bench_rig *rig, const bench_work *work, const harness_tensor *tensor,
                                 smf_error *error) {
    size_t bytes = (size_t)smf_bytes_of(tensor->format, harness_span(tensor));
    SMF_SCOPED_ARENA(arena);
    void *stored = smf_arena_alloc(&arena, bytes, 1);
    if (!stored)
        return SMF_FAIL_MEMORY(error);
    for (int64_t i = 0; i < harness_span(tensor); i++)
        harness_store_index(tensor, stored, i, work->indices[tensor - work->call.tensors][i]);
    return smf_memory_upload(rig->context, bench_memory_of(work, tensor)->memory, stored, bytes, error);
}

smf_status bench_work_create(bench_rig *rig, const smf_op_desc *desc, const bench_sizes *sizes,
                             bench_work *work, smf_error *error) {
    *work = (bench_work){.sizes = *sizes};
    harness_call *call = &work->call;
    harness_call_start(call, desc, bench_call_shape(sizes));
    bool is_batch = bench_is_paged(desc);
    if (is_batch)
        bench_batch_count(work);
    else if (oracle_of(desc->kind)->choose_sizes)
        oracle_of(desc->kind)->choose_sizes(call, call->shape.rows);
    SMF_TRY(harness_call_lay_out(
        call, is_batch ? bench_batch_options(work) : harness_usual_options(call->kind), error));
    if (!is_batch)
        count_whole_tensors(work);
    work->copies = copies_to_defeat_cache(rig, work->bytes);
    HARNESS_EACH(tensor, call)
        if (tensor->is_present)
            SMF_TRY(create_tensor(rig, work, tensor, error));
    if (is_batch)
        SMF_TRY(bench_batch_fill(rig, work, error));
    else
        choose_indices(work);
    HARNESS_EACH(tensor, call)
        if (work->indices[tensor - call->tensors])
            SMF_TRY(upload_indices(rig, work, tensor, error));
    SMF_TRY(bench_draw_samples(rig, work, error));
    return smf_context_synchronize(rig->context, error);
}

void bench_work_release(bench_rig *rig, bench_work *work) {
    for (size_t i = 0; i < work->call.count; i++) {
        smf_memory_free(rig->context, work->tensors[i].memory);
        free(work->indices[i]);
    }
    for (int i = 0; i < BENCH_SAMPLES; i++)
        free(work->samples[i].expected);
    *work = (bench_work){0};
}

smf_status bench_launcher_reserve(bench_rig *rig, const bench_launcher *launcher, const bench_work *work,
                                  smf_error *error) {
    size_t bytes = 0;
    SMF_TRY(smf_route_workspace_bytes(launcher->op, launcher->route, &work->call.shape, &bytes, error));
    return bench_reserve_workspace(rig, bytes, error);
}

smf_status bench_launch_op(bench_rig *rig, const void *state, const bench_work *work, int copy,
                           smf_error *error) {
    const bench_launcher *launcher = state;
    smf_any_args args = work->call.args;
    HARNESS_EACH(tensor, &work->call)
        harness_place(&args, tensor, bench_tensor_copy(bench_memory_of(work, tensor), copy));
    harness_launch launch = {launcher->route, SMF_DTYPE_DEFAULT, rig->workspace, rig->stream,
                             rig->workspace_bytes};
    return harness_call_launch(launcher->op, &args, &launch, error);
}
