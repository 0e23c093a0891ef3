#include "verify/tensor.h"

#include "internal/engines.h"
#include "internal/support.h"

#include <smforge/memory.h>

#include <stdlib.h>

enum {
    UNWRITTEN_BYTE = VERIFY_UNWRITTEN & 0xFF,
    GUARD_BYTES = 256,
};

static size_t first_element(const verify_output *output) {
    return GUARD_BYTES + (size_t)output->offset * output->element_bytes;
}

static size_t row_bytes(const verify_output *output) {
    return (size_t)output->tensor->strides[0] * output->element_bytes;
}

smf_status verify_output_create(verify_output *output, const verify_rig *rig, const harness_tensor *tensor,
                                int64_t offset, smf_dtype out_dtype, smf_error *error) {
    *output = (verify_output){.rig = rig, .tensor = tensor, .offset = offset};
    if (!tensor)
        return SMF_OK;
    output->element_bytes = tensor->operand->format == SMF_RESULT_TYPE
                                ? smf_dtype_size(out_dtype)
                                : (size_t)smf_bytes_of(tensor->format, 1);
    output->bytes = first_element(output) + (size_t)tensor->rows * row_bytes(output) + GUARD_BYTES;
    output->copy = malloc((size_t)smf_min((int64_t)output->bytes, VERIFY_TRANSFER_BYTES));
    if (!output->copy)
        return SMF_FAIL_MEMORY(error);
    void *memory = NULL;
    SMF_TRY(smf_memory_alloc(rig->all_sms, output->bytes, &memory, error));
    output->memory = memory;
    return harness_fill(rig->machine->driver, memory, UNWRITTEN_BYTE, output->bytes, NULL, error);
}

void verify_output_release(verify_output *output) {
    if (output->memory)
        smf_memory_free(output->rig->all_sms, output->memory);
    free(output->copy);
    *output = (verify_output){0};
}

void *verify_output_address(const verify_output *output) {
    return output->memory ? output->memory + first_element(output) : NULL;
}

/* Downloads ahead, since most reads walk upwards. At most VERIFY_TRANSFER_BYTES at a time. */
static smf_status fetch(verify_output *output, size_t start, size_t bytes, const unsigned char **copy,
                        smf_error *error) {
    if (start < output->copy_start || start + bytes > output->copy_start + output->copy_bytes) {
        output->copy_start = output->bytes <= VERIFY_TRANSFER_BYTES ? 0 : start;
        output->copy_bytes =
            (size_t)smf_min((int64_t)(output->bytes - output->copy_start), VERIFY_TRANSFER_BYTES);
        SMF_TRY(smf_memory_download(output->rig->all_sms, output->copy, output->memory + output->copy_start,
                                    output->copy_bytes, error));
    }
    *copy = output->copy + (start - output->copy_start);
    return SMF_OK;
}

static smf_status read_gap(verify_output *output, size_t start, size_t end, int64_t *stray,
                           smf_error *error) {
    const unsigned char *copy = NULL;
    SMF_TRY(fetch(output, start, end - start, &copy, error));
    for (size_t i = end - start; i-- > 0;)
        if (copy[i] != UNWRITTEN_BYTE)
            *stray = (int64_t)(start + i) - (int64_t)first_element(output);
    return SMF_OK;
}

static void widen(const verify_output *output, uint32_t *bits, const unsigned char *bytes, size_t count) {
    size_t size = output->element_bytes;
    if (size == sizeof *bits) {
        memcpy(bits, bytes, count * sizeof *bits);
        for (size_t i = 0; harness_holds_indices(output->tensor) && i < count; i++)
            bits[i] = bits[i] == VERIFY_UNWRITTEN ? bits[i] : smf_f32_bits((float)(int32_t)bits[i]);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        bits[i] = bytes[size * i] | (size > 1 ? (uint32_t)bytes[size * i + 1] << 8 : 0);
        if (output->tensor->operand->format == SMF_RESULT_TYPE)
            continue;
        output->tensor->format->to_f32(&value, bytes + size * i, 1);
        bits[i] = smf_f32_bits(value);
    }
}

smf_status verify_output_read(verify_output *output, int64_t row, int64_t first, int64_t count,
                              uint32_t *bits, int64_t *stray, smf_error *error) {
    const harness_tensor *tensor = output->tensor;
    /* Parts are numbered in the order in which they lie in memory. */
    int64_t part_stride =
        tensor->rank > 2 ? tensor->strides[verify_has_heads_outermost(tensor) ? 1 : tensor->rank - 2] : 0;
    size_t size = output->element_bytes, row_start = first_element(output) + (size_t)row * row_bytes(output);
    for (int64_t done = 0, run = 0; done < count; done += run) {
        int64_t part = (first + done) / tensor->width, column = (first + done) % tensor->width;
        run = smf_min(smf_min(count - done, tensor->width - column), VERIFY_TRANSFER_BYTES / (int64_t)size);
        size_t start = row_start + (size_t)(part * part_stride + column) * size;
        const unsigned char *copy = NULL;
        SMF_TRY(fetch(output, start, (size_t)run * size, &copy, error));
        widen(output, bits + done, copy, (size_t)run);
        if (column + run < tensor->width)
            continue;
        int64_t next = part + 1 < tensor->parts ? (part + 1) * part_stride : tensor->strides[0];
        SMF_TRY(read_gap(output, start + (size_t)run * size, row_start + (size_t)next * size, stray, error));
    }
    return SMF_OK;
}

smf_status verify_output_read_guards(verify_output *output, int64_t *stray, smf_error *error) {
    SMF_TRY(read_gap(output, output->bytes - GUARD_BYTES, output->bytes, stray, error));
    return read_gap(output, 0, first_element(output), stray, error);
}
