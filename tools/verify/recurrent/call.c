/* The inputs of a convolution's or a recurrence's case, and the sample of its results that is judged. */
#include "verify/recurrent/recurrent.h"

#include "verify/operands.h"

enum {
    JUDGED_POSITIONS = 48, /* after these, the oracle is asked only now and then */
    PROBE_STEP = 521,
    SAMPLED_RUNS = 6,
    RUN_VALUES = 16,
};

typedef struct token {
    int64_t sequence, position;
} token;

static token token_of(const verify_trial *trial, int64_t row) {
    const verify_step *step = ((const verify_steps *)trial->kind_state)->items;
    while (row >= step->first_row + step->rows)
        step++;
    const verify_span *span = step->spans;
    for (row -= step->first_row; row >= span->count; span++)
        row -= span->count;
    return (token){span->sequence, span->first + row};
}

static bool is_named(const harness_tensor *tensor, const char *name) {
    return strcmp(tensor->operand->pointer.name, name) == 0;
}

/* Some heads forget within a token and some hardly ever. Some tokens are all zeros, some below a norm's
 * epsilon, and some deep in the tails of the gates. `row` is a token's position, or else the index along the
 * first axis. */
static verify_window draw(const verify_trial *trial, const harness_tensor *tensor, int64_t sequence,
                          oracle_run run, verify_buffer *buffer) {
    static const float factors[] = {1, 1, 0x1p-13F, 1, 1, 0, 1, 6, 1, 1, 1},
                       a_logs[] = {-5, -1, 0.5F, 2.7F, -3};
    uint64_t index = (uint64_t)(tensor - trial->call.tensors);
    uint64_t stream =
        harness_hash(harness_hash(index, (uint64_t)sequence), (uint64_t)(run.first / VERIFY_WINDOW));
    const float *drawn =
        verify_pool_row(trial->pools[index], stream, run.row * tensor->parts + run.part).values;
    float factor = tensor->is_per_token ? factors[((uint64_t)run.row + index) % SMF_COUNT_OF(factors)] : 1;
    float mean = 0;
    if (is_named(tensor, "a_log")) {
        factor = 1.0F / 16;
        mean = a_logs[(size_t)run.row % SMF_COUNT_OF(a_logs)];
    } else if (is_named(tensor, "dt_bias")) {
        factor = 1.0F / 4;
        mean = -2;
    }
    for (int64_t i = 0; i < run.count; i++)
        buffer->values[i] = mean + factor * drawn[(run.first + i) % VERIFY_WINDOW];
    return verify_buffer_round(buffer, tensor->format, run.count);
}

static verify_window read_values(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                                 verify_buffer *buffer) {
    int64_t sequence = 0;
    if (tensor->is_per_token) {
        token own = token_of(trial, run.row);
        sequence = own.sequence;
        run.row = own.position;
    } else if (tensor->operand->role == SMF_UPDATED) {
        sequence = run.row / 2;
        if (run.row != verify_home_slot(sequence) || !verify_has_saved_state(sequence))
            return (verify_window){0};
    }
    return draw(trial, tensor, sequence, run, buffer);
}

/* Each tensor gets a different gap, so that a kernel that uses another tensor's strides fails. */
static smf_status prepare(verify_trial *trial, smf_error *error) {
    const verify_steps *steps = trial->kind_state = verify_recurrent_steps(trial);
    if (!steps)
        return SMF_FAIL_MEMORY(error);
    harness_call *call = &trial->call;
    harness_call_start(call, &trial->shape->desc,
                       (smf_call_shape){0, steps->items->rows, steps->items->sequences,
                                        .max_query_len = steps->items->longest});
    *harness_size(call, "tokens") = trial->live_rows = steps->rows;
    *harness_size(call, "slots") = verify_home_slot(steps->sequences);
    SMF_TRY(harness_call_lay_out(call, trial->item->recurrent.is_bare ? 0 : HARNESS_EVERY_OPTION, error));
    int64_t aligned = verify_trial_gap(trial, call->desc.input_dtype);
    HARNESS_EACH(tensor, call) {
        int64_t unit = tensor->operand->alignment == SMF_ELEMENT_ALIGNED ? aligned != 0 : aligned;
        int64_t gap = (tensor - call->tensors + 1) * unit;
        verify_spread(trial, tensor->operand->pointer.name, gap, gap, unit);
    }
    trial->result_width = harness_tensor_of(call, "y")->parts * harness_tensor_of(call, "y")->width;
    return SMF_OK;
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    const verify_recurrent_case *batch = &trial->item->recurrent;
    token own = token_of(trial, row);
    *key = (uint64_t)((own.position * VERIFY_RECURRENT_SEQUENCES + own.sequence) * 2 + batch->is_bare);
    return !batch->fault || own.sequence != VERIFY_FAULTY_SEQUENCE;
}

/* The oracle sees one sequence as one prefill, however the case cuts it. */
typedef struct whole_sequence {
    const verify_trial *trial;
    int64_t sequence;
} whole_sequence;

static const float *read_whole(const void *source, const harness_tensor *tensor, oracle_run run,
                               float buffer[ORACLE_RUN]) {
    const whole_sequence *whole = source;
    bool is_own = tensor->is_per_token || tensor->operand->role == SMF_UPDATED;
    verify_buffer made;
    draw(whole->trial, tensor, is_own ? whole->sequence : 0, run, &made);
    return memcpy(buffer, made.values, (size_t)run.count * sizeof *buffer);
}

static int64_t read_whole_index(const void *source, const harness_tensor *tensor, int64_t row,
                                int64_t column) {
    (void)column;
    const whole_sequence *whole = source;
    if (is_named(tensor, "query_starts"))
        return row * INT32_MAX;
    return verify_has_saved_state(whole->sequence) ? verify_home_slot(whole->sequence) : -1;
}

/* The oracle starts from the sequence's first token for every run, so it is asked for few: the first, the
 * last and seeded ones. */
static smf_status reference(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                            smf_error *error) {
    token own = token_of(trial, piece.row);
    if (own.position >= JUDGED_POSITIONS && own.position % PROBE_STEP != 0)
        return SMF_OK;
    const harness_tensor *y = trial->outputs[0];
    oracle_call call = {&trial->call, .source = &(whole_sequence){trial, own.sequence}, .read = read_whole,
                        .read_index = read_whole_index};
    for (int64_t i = 0; i < SAMPLED_RUNS; i++) {
        uint64_t seeded =
            harness_hash(harness_hash((uint64_t)own.position, (uint64_t)own.sequence), (uint64_t)i);
        int64_t start = i == 0   ? 0
                        : i == 1 ? piece.count - smf_min(piece.count, smf_min(RUN_VALUES, y->width))
                                 : (int64_t)(seeded % (uint64_t)piece.count);
        int64_t column = piece.first + start;
        oracle_run run = {own.position, column / y->width, column % y->width, 0};
        run.count = smf_min(RUN_VALUES, smf_min(y->width - run.first, piece.count - start));
        SMF_TRY(oracle_of(trial->call.desc.kind)->expect(&call, y, run, expected + start, error));
    }
    return SMF_OK;
}

static void describe_shape(const smf_op_desc *desc, smf_text *text) {
    if (desc->kind == SMF_OP_CONVOLUTION)
        smf_text_append(text, "width=%lld", (long long)desc->width);
    else
        smf_text_append(text, "heads=%d kv_heads=%d", desc->heads, desc->kv_heads);
}

static void describe_case(const verify_case *item, smf_text *text) {
    static const char *const faults[] = {"", ", a slot past the pool", ", a slot of another sequence"};
    const verify_recurrent_case *batch = &item->recurrent;
    smf_text_append(text, ", sequences of");
    for (int i = 0; i < VERIFY_RECURRENT_SEQUENCES; i++)
        if (batch->lengths[i])
            smf_text_append(text, " %lld", (long long)batch->lengths[i]);
    if (batch->step)
        smf_text_append(text, " in steps of %lld and then %lld", (long long)batch->first_step,
                        (long long)batch->step);
    smf_text_append(text, "%s%s%s", batch->moves ? ", changing slots" : "",
                    batch->is_bare ? ", no option" : "", faults[batch->fault]);
}

static void name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    token own = token_of(trial, row);
    smf_text_append(text, "y[%lld, %lld] (position %lld of sequence %lld)", (long long)row, (long long)column,
                    (long long)own.position, (long long)own.sequence);
}

const verify_kind verify_recurrent_kind = {
    .list_cases = verify_recurrent_list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .read = read_values,
    .launch = verify_recurrent_launch,
    .identify = identify,
    .reference = reference,
    .name_element = name_element,
};
