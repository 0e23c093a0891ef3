#include "runtime/index_reports.h"

#include "engine/features.h"
#include "report/layout.h"
#include "runtime/call.h"

static smf_status clear(const smf_context *context, size_t first, size_t count, CUstream stream,
                        smf_error *error) {
    SMF_TRY(SMF_CU(context->driver, error, cuMemsetD8Async,
                   context->index_reports->words + first * sizeof(uint64_t), 0, count * sizeof(uint64_t),
                   stream));
    /* Wait here, or a launch on a non-blocking stream could overtake the memset. */
    return SMF_CU(context->driver, error, cuStreamSynchronize, stream);
}

static bool reports_indices(const smf_target_plan *target) {
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++)
        for (size_t i = 0; i < op->route_count; i++)
            if (smf_route_reports_indices(&op->routes[i]))
                return true;
    return false;
}

smf_status smf_index_reports_create(smf_context *context, CUstream stream, smf_error *error) {
    if (!reports_indices(context->target))
        return SMF_OK;
    size_t count = context->target->op_count;
    smf_index_reports *reports = smf_arena_alloc(&context->arena, 1, sizeof *reports);
    uint64_t *copy = smf_arena_alloc(&context->arena, count, sizeof *copy);
    if (!reports || !copy)
        return SMF_FAIL_MEMORY(error);
    *reports = (smf_index_reports){.copy = copy, .lock = PTHREAD_MUTEX_INITIALIZER};
    SMF_TRY(SMF_CU(context->driver, error, cuMemAlloc_v2, &reports->words, count * sizeof *copy));
    context->index_reports = reports;
    return clear(context, 0, count, stream, error);
}

void smf_index_reports_destroy(smf_context *context) {
    if (context->index_reports)
        context->driver->cuMemFree_v2(context->index_reports->words);
}

static void explain(const smf_op *op, uint64_t word, smf_error *error) {
    int index = SMF_REPORT_MAX_INDEX - (int)(word >> SMF_REPORT_INDEX_SHIFT), value = (int32_t)(uint32_t)word;
    switch (word >> SMF_REPORT_FAULT_SHIFT & SMF_REPORT_FAULT_MASK) {
#define EXPLAIN(fault, ...)                                                                                  \
    case fault: smf_explain_call(op, error, "in an earlier call, " __VA_ARGS__); break
        EXPLAIN(
            SMF_INDEX_POSITION,
            "positions[%d] was %d, past the table, so that token became NaN; give longer cos and sin tables",
            index, value);
        EXPLAIN(SMF_INDEX_SLOT,
                "slots[%d] was %d%s, past the cache, so that token was not stored; give a slot below pages * "
                "page_size, or -1 to skip a token",
                index, value, value == INT32_MAX ? " or more" : "");
        EXPLAIN(SMF_INDEX_PAGE,
                "block_table gave sequence %d the page %d, outside the cache, so its rows are NaN; give each "
                "position that it sees a page from 0 to pages - 1",
                index, value);
        EXPLAIN(
            SMF_INDEX_LONG_LENGTH,
            "kv_lengths[%d] was %d, so that sequence's rows are NaN; keep it within max_kv_len, the engine's "
            "context and a row of block_table",
            index, value);
        EXPLAIN(SMF_INDEX_SHORT_LENGTH,
                "kv_lengths[%d] was %d, so that sequence's rows are NaN; it must include the new tokens",
                index, value);
        EXPLAIN(
            SMF_INDEX_LONG_QUERY,
            "sequence %d had %d new tokens, more than max_query_len, so its rows are NaN; raise that bound",
            index, value);
        EXPLAIN(SMF_INDEX_QUERY_START,
                "query_starts[%d] was %d, so the rows in doubt are NaN; it must rise within 0 to tokens",
                index, value);
        EXPLAIN(SMF_INDEX_SPAN,
                "span_ends[%d] was %d, so that sequence's rows are NaN; give 0, or for all of a span's "
                "tokens the "
                "position after its last, which is at most kv_lengths",
                index, value);
        EXPLAIN(SMF_INDEX_EXPERT,
                "expert_ids gave token %d the expert %d, past the last, so that row is NaN; give an id below "
                "experts, or -1 to skip a choice",
                index, value);
        EXPLAIN(
            SMF_INDEX_STATE_SLOT,
            "sequence %d had the slot %d, past the state, so its rows are NaN and its state was not stored; "
            "give one below slots, or -1 for none",
            index, value);
        EXPLAIN(
            SMF_INDEX_SHARED_STATE,
            "sequence %d used the slot %d, which another one writes, so its rows are NaN and its state was "
            "not stored; give each sequence a slot of its own to write",
            index, value);
        EXPLAIN(SMF_INDEX_KEY,
                "token %d had %d among its indices, so its rows are NaN; give it one or more rising "
                "positions up to its own, and then -1",
                index, value);
    default:
        smf_explain_call(op, error, "in an earlier call, entry %d of a table had the bad value %d", index,
                         value);
#undef EXPLAIN
    }
}

static smf_status take(const smf_context *context, smf_error *error) {
    const smf_index_reports *reports = context->index_reports;
    size_t count = context->target->op_count;
    SMF_TRY(SMF_CU(context->driver, error, cuMemcpyDtoH_v2, reports->copy, reports->words,
                   count * sizeof *reports->copy));
    smf_status status = SMF_OK;
    for (size_t i = 0; i < count; i++) {
        if (reports->copy[i] == 0)
            continue;
        /* One word at a time, since another thread's kernel may be raising a neighbour. */
        SMF_TRY(clear(context, i, 1, CU_STREAM_LEGACY, error));
        if (status == SMF_OK)
            explain(&context->ops[i], reports->copy[i], error);
        else
            smf_error_append(error, "; %s had a bad index too", context->ops[i].plan->desc.name);
        status = SMF_ERROR_ARGUMENT;
    }
    return status;
}

smf_status smf_index_reports_take(const smf_context *context, smf_error *error) {
    if (!context->index_reports)
        return SMF_OK;
    pthread_mutex_lock(&context->index_reports->lock);
    smf_status status = take(context, error);
    pthread_mutex_unlock(&context->index_reports->lock);
    return status;
}
