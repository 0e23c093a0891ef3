/* Seeded quantised weights. Every code, scale and zero point follows from its place alone, so that an oracle
 * needs no copy of them. They reach a kernel as a checkpoint's do, through smf_pack. */
#ifndef SMF_HARNESS_WEIGHTS_H
#define SMF_HARNESS_WEIGHTS_H

#include "harness/call.h"

typedef struct harness_weights {
    const smf_op_desc *op;
    uint64_t seed;
    bool is_exact; /* small codes and scales that are powers of two, so that every order gives the same sum */
    bool is_typical; /* as in most checkpoints: no subnormal fp8 code, and one global scale for all layers */
    int64_t expert;  /* each has its own codes, scales, order of k and input scale */
} harness_weights;

uint64_t harness_hash(uint64_t a, uint64_t b);

/* Gives a run of one row's codes less their zero points, and their groups' scales. A weight is the product of
 * these two and the row's own scale. */
void harness_weights_read(const harness_weights *weights, int64_t row, int64_t first, int64_t count,
                          float *codes, float *scales);
float harness_row_scale(const harness_weights *weights, int64_t row);
float harness_input_scale(const harness_weights *weights);

/* Packs the weights of every expert, and uploads them to `memory`, which has smf_op_packed_bytes. */
smf_status harness_weights_upload(const harness_weights *weights, const smf_context *context,
                                  const smf_op *op, void *memory, uint64_t *layout, smf_error *error);

#endif
