/* A call on seeded values, whose sequences share its tokens evenly and each have two slots. */
#ifndef SMF_TESTS_RECURRENT_CALLS_H
#define SMF_TESTS_RECURRENT_CALLS_H

#include "harness/call.h"
#include "support/support.h"

typedef struct seeded_call {
    harness_call call; /* on the host's memory */
    void *memory[SMF_MAX_OPERANDS];
    size_t bytes[SMF_MAX_OPERANDS];
} seeded_call;

seeded_call seeded_call_of(const smf_op_desc *op, int64_t sequences, int64_t length, smf_arena *arena);

static inline size_t operand_index(const seeded_call *made, const char *name) {
    return (size_t)(harness_tensor_of(&made->call, name) - made->call.tensors);
}

#endif
