/* Cutting a case into calls, and making them on one pool of states. */
#include "verify/recurrent/recurrent.h"

#include "verify/operands.h"

#include <smforge/memory.h>

#include <stdlib.h>

enum {
    SLOTS = 2 * VERIFY_RECURRENT_SEQUENCES + 1
};

const verify_steps *verify_recurrent_steps(const verify_trial *trial) {
    const verify_recurrent_case *batch = &trial->item->recurrent;
    verify_steps steps = {0};
    int64_t done[VERIFY_RECURRENT_SEQUENCES] = {0}, all_rows = 0, limit = trial->run->cases.op->max_tokens;
    for (int64_t i = 0; i < VERIFY_RECURRENT_SEQUENCES; i++) {
        all_rows += batch->lengths[i];
        steps.sequences = batch->lengths[i] ? i + 1 : steps.sequences;
    }
    while (steps.rows < all_rows) {
        verify_step step = {.first_row = steps.rows};
        for (int64_t i = 0; i < steps.sequences && step.sequences < limit; i++) {
            int64_t wanted = done[i] && batch->step ? batch->step : batch->first_step;
            int64_t count = smf_min(smf_min(wanted, batch->lengths[i] - done[i]), limit - step.rows);
            if (count || limit >= steps.sequences) /* the limit is on sequences without tokens too */
                step.spans[step.sequences++] = (verify_span){i, done[i], count};
            done[i] += count;
            step.rows += count;
            step.longest = smf_max(step.longest, count);
        }
        steps.rows += step.rows;
        if (!SMF_APPEND(trial->scratch, steps.items, steps.count, step))
            return NULL;
    }
    return smf_arena_copy(trial->scratch, &steps, 1, sizeof steps);
}

typedef struct tables {
    int32_t query_starts[VERIFY_RECURRENT_SEQUENCES + 1];
    int32_t read_slots[VERIFY_RECURRENT_SEQUENCES], write_slots[VERIFY_RECURRENT_SEQUENCES];
} tables;

typedef struct pool {
    const verify_trial *trial;
    const harness_tensor *state;
    smf_context *context;
    void *states, *tables; /* on the device */
    bool has_moved[VERIFY_RECURRENT_SEQUENCES];
    bool may_change[SLOTS];
} pool;

/* Returns whether the tables have a bad slot. */
static bool fill_tables(pool *on, const verify_step *step, bool with_fault, tables *made) {
    const verify_recurrent_case *batch = &on->trial->item->recurrent;
    bool is_bad = false;
    *made = (tables){0};
    for (int64_t i = 0; i < step->sequences; i++) {
        const verify_span *span = &step->spans[i];
        int64_t home = verify_home_slot(span->sequence);
        int64_t read =
            span->first || verify_has_saved_state(span->sequence) ? home + on->has_moved[span->sequence] : -1;
        on->has_moved[span->sequence] ^= batch->moves && span->count;
        int64_t written = home + on->has_moved[span->sequence];
        if (batch->fault && span->sequence == VERIFY_FAULTY_SEQUENCE) {
            is_bad = with_fault && span->count;
            read = is_bad && batch->fault == VERIFY_SLOT_OF_ANOTHER ? verify_home_slot(0) : read;
            written = !is_bad ? -1 : batch->fault == VERIFY_SLOT_PAST_THE_POOL ? on->state->rows : written;
        } else if (span->count) {
            on->may_change[written] = true;
        }
        made->query_starts[i + 1] = made->query_starts[i] + (int32_t)span->count;
        made->read_slots[i] = (int32_t)read;
        made->write_slots[i] = (int32_t)written;
    }
    return is_bad;
}

static smf_status call(const pool *on, const verify_step *step, const tables *made,
                       const harness_launch *launch, const verify_output *y, smf_error *error) {
    harness_call own = on->trial->call;
    *harness_size(&own, "tokens") = step->rows;
    *harness_size(&own, "sequences") = step->sequences;
    if (smf_size_named(own.kind, "max_query_len"))
        *harness_size(&own, "max_query_len") = step->longest;
    HARNESS_EACH(tensor, &own) {
        bool is_result = tensor->operand->role == SMF_WRITTEN;
        int64_t skipped = step->first_row * tensor->strides[0];
        char *start = is_result ? verify_output_address(y) : on->trial->inputs[tensor - own.tensors];
        if (tensor->is_present && tensor->is_per_token)
            harness_place(&own.args, tensor,
                          start + (is_result ? skipped * (int64_t)y->element_bytes
                                             : smf_bytes_of(tensor->format, skipped)));
    }
    const tables *placed = on->tables;
    harness_place(&own.args, harness_tensor_of(&own, "query_starts"), placed->query_starts);
    harness_place(&own.args, harness_tensor_of(&own, "read_slots"), placed->read_slots);
    harness_place(&own.args, harness_tensor_of(&own, "write_slots"), placed->write_slots);
    harness_place(&own.args, on->state, on->states);
    SMF_TRY(smf_memory_upload(on->context, on->tables, made, sizeof *made, error));
    SMF_TRY(harness_call_launch(on->trial->op, &own.args, launch, error));
    return smf_context_synchronize(on->context, error);
}

static smf_status run_step(pool *on, const verify_step *step, const harness_launch *launch,
                           const verify_output *y, smf_error *error) {
    tables made;
    bool is_bad = fill_tables(on, step, true, &made);
    smf_status status = call(on, step, &made, launch, y, error);
    if (!is_bad || (status != SMF_OK && status != SMF_ERROR_ARGUMENT))
        return status;
    if (status == SMF_OK)
        VERIFY_FAIL(&on->trial->run->results, VERIFY_GUARDS, "a bad slot was not reported [%s]",
                    on->trial->text);
    if (on->trial->rig->machine->driver)
        return SMF_OK;
    fill_tables(on, step, false, &made); /* the CPU has refused the whole call */
    return call(on, step, &made, launch, y, error);
}

/* Only the values of the slots that were written may have changed. This overwrites those in `before`. */
static void check_pool(const pool *on, unsigned char *before, const unsigned char *after, size_t bytes) {
    const harness_tensor *state = on->state;
    for (int64_t slot = 0; slot < state->rows; slot++)
        for (int64_t part = 0; on->may_change[slot] && part < state->parts; part++) {
            int64_t start =
                smf_bytes_of(state->format, slot * state->strides[0] + harness_part_offset(state, part));
            memcpy(before + start, after + start, (size_t)smf_bytes_of(state->format, state->width));
        }
    if (memcmp(before, after, bytes) == 0)
        return;
    size_t stray = 0;
    while (before[stray] == after[stray])
        stray++;
    VERIFY_FAIL(
        &on->trial->run->results, VERIFY_GUARDS,
        "byte %zu from the start of state is in no slot that the calls may write, but has changed [%s]",
        stray, on->trial->text);
}

static smf_status run_steps(pool *on, unsigned char *copies, size_t bytes, const harness_launch *launch,
                            const verify_output *y, smf_error *error) {
    const verify_steps *steps = on->trial->kind_state;
    SMF_TRY(verify_upload_input(on->trial, on->state, &on->states, error));
    SMF_TRY(smf_memory_alloc(on->context, sizeof(tables), &on->tables, error));
    SMF_TRY(smf_memory_download(on->context, copies, on->states, bytes, error));
    for (size_t i = 0; i < steps->count; i++)
        SMF_TRY(run_step(on, &steps->items[i], launch, y, error));
    SMF_TRY(smf_memory_download(on->context, copies + bytes, on->states, bytes, error));
    check_pool(on, copies, copies + bytes, bytes);
    return SMF_OK;
}

smf_status verify_recurrent_launch(const verify_trial *trial, const harness_launch *launch,
                                   const verify_output *outputs, smf_error *error) {
    pool on = {trial, harness_tensor_of(&trial->call, "state"),
               .context = trial->item->all_sms ? trial->rig->all_sms : trial->rig->few_sms};
    size_t bytes = (size_t)smf_bytes_of(on.state->format, harness_span(on.state));
    unsigned char *copies = malloc(2 * bytes);
    smf_status status =
        copies ? run_steps(&on, copies, bytes, launch, outputs, error) : SMF_FAIL_MEMORY(error);
    free(copies);
    smf_memory_free(on.context, on.tables);
    smf_memory_free(trial->rig->all_sms, on.states);
    return status;
}
