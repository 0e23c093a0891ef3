/* What every layer needs to know about the kinds of operation. */
#ifndef SMF_BASE_OP_KIND_H
#define SMF_BASE_OP_KIND_H

#include <smforge/op.h>

enum {
    SMF_OP_KIND_END = SMF_OP_QUANTIZE + 1, /* the size of a table with a row for each kind */
    SMF_NORM_TYPE_END = SMF_NORM_LAYER + 1,
    SMF_ACTIVATION_FUNCTION_END = SMF_ACTIVATION_RELU + 1,
};

/* The kinds of smforge/rows.h. They multiply no matrices, so tensor cores and tuning do not concern them. */
static inline bool smf_is_row_kind(smf_op_kind kind) {
    return kind >= SMF_OP_NORM && kind <= SMF_OP_QUANTIZE;
}

/* A set of kinds. */
#define SMF_KIND(name) (1U << SMF_OP_##name)

/* By value, and ending with NULL. */
extern const char *const smf_norm_type_names[SMF_NORM_TYPE_END + 1];
extern const char *const smf_activation_function_names[SMF_ACTIVATION_FUNCTION_END + 1];

#endif
