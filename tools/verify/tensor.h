/* A call's outputs in device memory, with guard bytes around them and in every gap. */
#ifndef SMF_VERIFY_TENSOR_H
#define SMF_VERIFY_TENSOR_H

#include "harness/call.h"
#include "verify/rig.h"

/* Outputs start as this byte, which makes no value that a test's inputs could give. */
#define VERIFY_UNWRITTEN 0xFEFEFEFEU

enum {
    VERIFY_TRANSFER_BYTES = 1 << 20 /* the most that one download moves, or one upload of several rows */
};

static inline bool verify_has_heads_outermost(const harness_tensor *tensor) {
    return tensor->rank == SMF_MAX_RANK && tensor->strides[1] < tensor->strides[2];
}

typedef struct verify_output {
    const verify_rig *rig;
    const harness_tensor *tensor;
    int64_t offset; /* the elements by which it is moved off its aligned address */
    size_t element_bytes;
    unsigned char *memory; /* NULL for an output that the call does not have */
    size_t bytes;

    /* The part last downloaded. */
    unsigned char *copy;
    size_t copy_start, copy_bytes;
} verify_output;

/* tensor is NULL for an output that the call lacks. Release the output whether or not this succeeds. */
smf_status verify_output_create(verify_output *output, const verify_rig *rig, const harness_tensor *tensor,
                                int64_t offset, smf_dtype out_dtype, smf_error *error);
void verify_output_release(verify_output *output);
/* The first element, on the device. */
void *verify_output_address(const verify_output *output);

/* Gives count of a row's parts * width values as raw bits, or as those of f32 if out_dtype does not set its
 * type. If the gap after one of them was written, sets *stray to the offset of that byte from the first
 * element, else leaves it. */
smf_status verify_output_read(verify_output *output, int64_t row, int64_t first, int64_t count,
                              uint32_t *bits, int64_t *stray, smf_error *error);
/* The same test for the guard bytes before and after the array. */
smf_status verify_output_read_guards(verify_output *output, int64_t *stray, smf_error *error);

#endif
