#include "recurrent/calls.h"

#include "oracle/oracle.h"

#include <math.h>

seeded_call seeded_call_of(const smf_op_desc *op, int64_t sequences, int64_t length, smf_arena *arena) {
    smf_error error;
    seeded_call made = {0};
    harness_call *call = &made.call;
    harness_call_start(call, op, (smf_call_shape){0, sequences * length, sequences, .max_query_len = length});
    oracle_of(op->kind)->choose_sizes(call, call->shape.rows);
    ASSERT_OK(harness_call_lay_out(call, HARNESS_EVERY_OPTION, &error));
    for (size_t index = 0; index < call->count; index++) {
        const harness_tensor *tensor = &call->tensors[index];
        if (!tensor->is_present)
            continue;
        made.bytes[index] = (size_t)smf_bytes_of(tensor->format, harness_span(tensor));
        char *memory = made.memory[index] = smf_arena_alloc(arena, made.bytes[index], 1);
        cr_assert(memory);
        for (int64_t i = 0; i < harness_span(tensor); i++) {
            if (harness_holds_indices(tensor))
                harness_store_index(tensor, memory, i,
                                    oracle_of(op->kind)->choose_index(call, tensor, i, 0, i));
            else
                tensor->format->from_f32(memory + smf_bytes_of(tensor->format, i),
                                         &(float){2 * sinf((float)(i % 1009) * 1.7F + (float)index)}, 1);
        }
        harness_place(&call->args, tensor, memory);
    }
    return made;
}
