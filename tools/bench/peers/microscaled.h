/* A GEMM on NVFP4, MXFP4 or MXFP8 as a library takes it: both operands quantised, with tiles of scales. */
#ifndef SMF_BENCH_PEERS_MICROSCALED_H
#define SMF_BENCH_PEERS_MICROSCALED_H

#include "bench/work.h"

typedef struct bench_microscaled {
    const smf_context *context;
    char *x, *x_scales;         /* on the device, in one allocation */
    int64_t w, w_scales;        /* offsets in the packed weights */
    int64_t x_stride, w_stride; /* in values */
    float global_scale;
} bench_microscaled;

/* Runs the engine's operation once, and keeps the x that it quantised. Release it even if this fails. */
smf_status bench_microscaled_create(bench_rig *rig, const bench_work *work, bench_microscaled *operands,
                                    smf_error *error);
void bench_microscaled_release(bench_microscaled *operands);

#endif
