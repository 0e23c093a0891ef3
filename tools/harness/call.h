/* The call maker: it lays out a valid call of any kind from that kind's tables. verify, bench, tune, the
 * fuzzers and the property tests differ only in the sizes that they choose and in the memory that they place.
 *
 * Start a call, set any size that smf_call_shape lacks, and lay the call out. Then add gaps to any tensor's
 * strides, place each tensor, and launch. */
#ifndef SMF_HARNESS_CALL_H
#define SMF_HARNESS_CALL_H

#include "internal/calls.h"

/* An operand of one call. Strides count elements. */
typedef struct harness_tensor {
    const smf_operand *operand;
    const smf_number_format *format; /* a result's is the operation's own type */
    bool is_present;
    bool is_per_token; /* its first axis counts the call's rows */
    int rank;
    int64_t shape[SMF_MAX_RANK], strides[SMF_MAX_RANK];
    /* The shape as [rows, parts, width], where parts joins the middle axes. A vector has width 1. */
    int64_t rows, parts, width;
} harness_tensor;

typedef struct harness_call {
    const smf_kind *kind;
    smf_op_desc desc;
    smf_call_shape shape;
    smf_any_args args;
    harness_tensor tensors[SMF_MAX_OPERANDS];
    size_t count;
} harness_call;

#define HARNESS_EACH(tensor, call)                                                                           \
    for (__typeof__ (&(call)->tensors[0])(tensor) = (call)->tensors;                                         \
         (tensor) < (call)->tensors + (call)->count; (tensor)++)

/* Sets each size that the shape has. A page_size of 0 stands for 16, and any other 0 for the rows. */
void harness_call_start(harness_call *call, const smf_op_desc *desc, smf_call_shape shape);
/* The size of that name among the arguments. The kind must have it. */
int64_t *harness_size(const harness_call *call, const char *name);

#define HARNESS_EVERY_OPTION UINT32_MAX
#define HARNESS_FEWEST_OPERANDS (UINT32_C(1) << 31) /* no option, and not the nullable operands either */
/* Gives each tensor its shape and packed strides. Bit i of options asks for operand i, where that is optional
 * and the operation allows it. An output that is in place by default gets memory of its own. */
smf_status harness_call_lay_out(harness_call *call, uint32_t options, smf_error *error);
/* States the layout of the call's packed weights. Laying it out states the right one. */
void harness_set_layout(harness_call *call, uint64_t layout);
/* The optional operands that most calls have, such as a norm's weight. */
uint32_t harness_usual_options(const smf_kind *kind);
/* The tensor of that name. The kind must have it. */
const harness_tensor *harness_tensor_of(const harness_call *call, const char *name);

/* Adds gaps[i] elements to the stride of axis i. With heads_outermost, a tensor of four axes swaps its two
 * middle ones in memory. Operands that share its strides follow, and a contiguous one is unchanged. */
void harness_call_spread(harness_call *call, const harness_tensor *tensor,
                         const int64_t gaps[SMF_MAX_RANK - 1], bool heads_outermost);
/* The elements from the start of a row to one of its parts. */
int64_t harness_part_offset(const harness_tensor *tensor, int64_t part);
/* Counts the elements from the tensor's first value to its last, gaps included. */
int64_t harness_span(const harness_tensor *tensor);

static inline bool harness_holds_indices(const harness_tensor *tensor) {
    return tensor->format->encoding == SMF_ENCODING_INTEGER;
}

static inline bool harness_reads_indices(const harness_tensor *tensor) {
    return tensor->is_present && tensor->operand->role != SMF_WRITTEN && harness_holds_indices(tensor);
}

static inline bool harness_is_packed(const harness_tensor *tensor) {
    return tensor->format->encoding == SMF_ENCODING_OPAQUE;
}

/* Converts values of a tensor in host memory to f32, which holds the indices that kernels give exactly. */
void harness_widen(const harness_tensor *tensor, float *to, const void *from, size_t count);
/* Writes element i of a tensor of indices in host memory. */
void harness_store_index(const harness_tensor *tensor, void *memory, int64_t i, int64_t value);

/* These two change args, which may be the call's own arguments or a copy of them. */
void harness_place(smf_any_args *args, const harness_tensor *tensor, const void *address);
/* Makes the input that the output may replace the very same tensor, at that address. */
void harness_place_in_place(const harness_call *call, smf_any_args *args, const harness_tensor *output,
                            void *address);

typedef struct harness_launch {
    size_t route; /* or SMF_DISPATCH */
    smf_dtype out_dtype;
    void *workspace, *stream;
    size_t workspace_bytes;
} harness_launch;

/* Sets those of the launch's values that the kind takes, and makes the call as smf_call_on_route does. */
smf_status harness_call_launch(const smf_op *op, smf_any_args *args, const harness_launch *launch,
                               smf_error *error);

#endif
