/* What the kernels of recurrent layers share with their planners and with the CPU backend. Plain C. */
#ifndef SMF_KERNELS_RECURRENT_LAYOUT_H
#define SMF_KERNELS_RECURRENT_LAYOUT_H

enum {
    SMF_RECURRENT_THREADS = 128,
    SMF_CONVOLUTION_MAX_TAPS = 8,
    SMF_CONVOLUTION_TILE = 16, /* the tokens of a block */

    SMF_RECURRENCE_MAX_HEAD_DIM = 256,
    /* A row of the state is dealt to this many lanes, in runs of this many values. Both fix the bits. */
    SMF_RECURRENCE_LANES = 8,
    SMF_RECURRENCE_RUN = 4,
    SMF_RECURRENCE_ROWS = 32,  /* of one head's state, in a block */
    SMF_RECURRENCE_STAGE = 16, /* the tokens in shared memory */
    /* Floats between two lanes' partial results, which keeps their stores in different banks. */
    SMF_RECURRENCE_PARTIAL_PITCH = SMF_RECURRENCE_ROWS + 4,
};

/* The bytes of a stage: q, k, v, two gates and the partial results of each token, all in f32. */
#define SMF_RECURRENCE_STAGE_BYTES(padded_head_dim)                                                          \
    (4 * SMF_RECURRENCE_STAGE *                                                                              \
     (2 * (padded_head_dim) + SMF_RECURRENCE_ROWS + 2 +                                                      \
      SMF_RECURRENCE_LANES * SMF_RECURRENCE_PARTIAL_PITCH))

#define SMF_L2_NORM_EPSILON 1e-6F

/* log(1 + e) is z * P(z^2) with z = e / (2 + e), within 2^-25 for e up to 1. The highest power is first. */
#define SMF_LOG1P_POLYNOMIAL                                                                                 \
    { 2.F / 13, 2.F / 11, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2.F }

#endif
