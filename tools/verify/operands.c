#include "verify/operands.h"

#include "internal/support.h"

#include <smforge/memory.h>

#include <math.h>
#include <stdlib.h>

enum {
    NAN_BYTE = 0xFF /* all-ones bytes are NaN in every data type */
};

verify_window verify_cache_scale(const verify_trial *trial, const harness_tensor *tensor, int64_t kv_head,
                                 float typical, verify_buffer *buffer) {
    /* Steps of the golden ratio keep neighbouring heads, and K and V, far apart. */
    double turn = 0.618034 * (double)(2 * kv_head + (tensor - trial->call.tensors));
    buffer->values[0] = typical * (float)(0.5 + 1.5 * fmod(turn, 1));
    return verify_buffer_round(buffer, tensor->format, 1);
}

static void fill_row(const verify_trial *trial, const harness_tensor *tensor, const harness_tensor *layout,
                     int64_t row, unsigned char *bytes) {
    if (harness_holds_indices(tensor)) {
        for (int64_t column = 0; column < tensor->width; column++)
            harness_store_index(tensor, bytes, column,
                                trial->run->kind->read_index(trial, tensor, row, column));
        return;
    }
    verify_buffer buffer;
    for (int64_t part = 0; part < tensor->parts; part++) {
        ORACLE_EACH_RUN(run, row, part, tensor->width) {
            const unsigned char *values = trial->run->kind->read(trial, tensor, run, &buffer).bytes;
            if (values)
                memcpy(bytes + smf_bytes_of(tensor->format, harness_part_offset(layout, part) + run.first),
                       values, (size_t)smf_bytes_of(tensor->format, run.count));
        }
    }
}

/* Uploads a tensor's values with the strides of layout, which is that tensor or another of the same shape.
 * Each byte that holds no value is set to filler. */
static smf_status upload(const verify_trial *trial, const harness_tensor *tensor,
                         const harness_tensor *layout, int filler, char *memory, smf_error *error) {
    int64_t stride = smf_bytes_of(tensor->format, layout->strides[0]);
    int64_t total = smf_bytes_of(tensor->format, harness_span(layout));
    int64_t batch = smf_min(layout->rows, smf_ceil_div(VERIFY_TRANSFER_BYTES, stride));
    unsigned char *staged = malloc((size_t)(batch * stride));
    smf_status status = staged ? SMF_OK : SMF_FAIL_MEMORY(error);
    for (int64_t first = 0; status == SMF_OK && first < layout->rows; first += batch) {
        size_t bytes = (size_t)smf_min(batch * stride, total - first * stride);
        memset(staged, filler, bytes);
        for (int64_t row = first; row < smf_min(first + batch, layout->rows); row++)
            fill_row(trial, tensor, layout, row, staged + (row - first) * stride);
        status = smf_memory_upload(trial->rig->all_sms, memory + first * stride, staged, bytes, error);
    }
    free(staged);
    return status;
}

/* The allocation ends with the last value, so that a read past it is out of bounds. */
smf_status verify_upload_input(const verify_trial *trial, const harness_tensor *tensor, void **memory,
                               smf_error *error) {
    size_t bytes = (size_t)smf_bytes_of(tensor->format, harness_span(tensor));
    SMF_TRY(smf_memory_alloc(trial->rig->all_sms, bytes, memory, error));
    return upload(trial, tensor, tensor, NAN_BYTE, *memory, error);
}

static bool is_placed(const verify_trial *trial, const harness_tensor *tensor) {
    if (trial->run->kind->launch && (harness_holds_indices(tensor) || tensor->operand->role == SMF_UPDATED))
        return true;
    return *(const void *const *)((const char *)&trial->call.args + tensor->operand->pointer.offset) != NULL;
}

smf_status verify_place_inputs(verify_trial *trial, smf_error *error) {
    for (int follows_out_dtype = 1; follows_out_dtype >= 0; follows_out_dtype--)
        HARNESS_EACH(tensor, &trial->call)
            if (tensor->is_present && tensor->operand->role != SMF_READ && !is_placed(trial, tensor) &&
                (tensor->operand->format == SMF_RESULT_TYPE) == follows_out_dtype)
                trial->outputs[trial->outputs[0] != NULL] = tensor;
    HARNESS_EACH(tensor, &trial->call) {
        if (!tensor->is_present || tensor->operand->role != SMF_READ || is_placed(trial, tensor))
            continue;
        void **memory = &trial->inputs[tensor - trial->call.tensors];
        SMF_TRY(verify_upload_input(trial, tensor, memory, error));
        harness_place(&trial->call.args, tensor, *memory);
    }
    return SMF_OK;
}

/* Returns the input that this launch overwrites, or NULL. One that shares its strides cannot be moved. */
static const harness_tensor *replaced_input(const verify_trial *trial, const harness_tensor *output,
                                            smf_dtype out_dtype) {
    const harness_call *call = &trial->call;
    const smf_operand *operand = smf_operand_replaced(call->kind, output->operand);
    if (!trial->item->in_place || !operand)
        return NULL;
    const harness_tensor *input = &call->tensors[operand - call->kind->operands];
    HARNESS_EACH(other, call)
        if (other != input && other->is_present &&
            other->operand->strides[0].offset == operand->strides[0].offset)
            return NULL;
    bool fits = input->format == smf_operand_format(output->operand, &call->desc, out_dtype) &&
                input->width == output->width;
    return fits ? input : NULL;
}

smf_status verify_launch(const verify_trial *trial, const harness_launch *launch,
                         const verify_output *outputs, smf_error *error) {
    if (trial->run->kind->launch)
        return trial->run->kind->launch(trial, launch, outputs, error);
    smf_any_args args = trial->call.args;
    for (int i = 0; i < VERIFY_OUTPUTS && trial->outputs[i]; i++) {
        const harness_tensor *output = trial->outputs[i];
        bool is_updated = output->operand->role != SMF_WRITTEN;
        const harness_tensor *before = is_updated ? output : replaced_input(trial, output, launch->out_dtype);
        void *address = verify_output_address(&outputs[i]);
        harness_place(&args, output, address);
        if (before)
            SMF_TRY(upload(trial, before, output, VERIFY_UNWRITTEN & 0xFF, address, error));
        if (before && !is_updated)
            harness_place_in_place(&trial->call, &args, output, address);
    }
    return harness_call_launch(trial->op, &args, launch, error);
}

smf_status verify_expect_all(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                             smf_error *error) {
    int64_t first_width = trial->outputs[0]->parts * trial->outputs[0]->width;
    for (int64_t done = 0; done < piece.count;) {
        int64_t column = piece.first + done;
        const harness_tensor *output = trial->outputs[column >= first_width];
        column -= column >= first_width ? first_width : 0;
        oracle_run run = {piece.row, column / output->width, column % output->width, 0};
        run.count = smf_min(smf_min(ORACLE_RUN, piece.count - done), output->width - run.first);
        if (verify_has_heads_outermost(output))
            run.part = run.part % output->shape[1] * output->shape[2] + run.part / output->shape[1];
        SMF_TRY(oracle_of(trial->call.desc.kind)->expect(trial->oracle, output, run, expected + done, error));
        done += run.count;
    }
    return SMF_OK;
}
