/* Arrays in device memory: inputs with NaN in every gap, and outputs with guard bytes around them. */
#ifndef SMF_VERIFY_TENSOR_H
#define SMF_VERIFY_TENSOR_H

#include "verify/rig.h"

/* Outputs start as this byte, which makes no value that a test's inputs could give. */
#define VERIFY_UNWRITTEN 0xFEFEFEFEU

typedef struct verify_rows {
    int64_t count;
    size_t stride_bytes;
    size_t row_bytes; /* the allocation ends with the last row, so that a read past it is out of bounds */
    /* Writes the parts of a row that hold values; the rest is NaN. */
    void (*fill)(const void *source, int64_t row, unsigned char *bytes);
    const void *source;
} verify_rows;

/* The caller frees *memory, after a failure too. */
smf_status verify_upload_rows(const verify_rig *rig, const verify_rows *rows, void **memory,
                              smf_error *error);

/* Rows of `parts` runs of `width` values. Strides and the offset count elements. */
typedef struct verify_extent {
    int64_t rows, row_stride;
    int64_t parts, part_stride;
    int64_t width;
    int64_t offset;
    smf_dtype dtype; /* SMF_DTYPE_DEFAULT for the call's out_dtype */
} verify_extent;

typedef struct verify_output {
    const verify_rig *rig;
    verify_extent extent;
    size_t element_bytes;
    unsigned char *memory; /* NULL for an output that the call does not have */
    size_t bytes;

    /* The part last downloaded. */
    unsigned char *copy;
    size_t copy_start, copy_bytes;
} verify_output;

/* dtype serves unless the extent has its own. Release the output whether or not this succeeds. */
smf_status verify_output_create(verify_output *output, const verify_rig *rig, const verify_extent *extent,
                                smf_dtype dtype, smf_error *error);
void verify_output_release(verify_output *output);
/* The first element, on the device. */
void *verify_output_address(const verify_output *output);

/* Gives count of a row's parts * width values as raw bits, or as those of f32 if the extent has its own type.
 * If the gap after one of them was written, sets *stray to the offset of that byte from the first element,
 * else leaves it. */
smf_status verify_output_read(verify_output *output, int64_t row, int64_t first, int64_t count,
                              uint32_t *bits, int64_t *stray, smf_error *error);
/* The same test for the guard bytes before and after the array. */
smf_status verify_output_read_guards(verify_output *output, int64_t *stray, smf_error *error);

#endif
