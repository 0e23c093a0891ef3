/* What the recurrence's CPU kernel hands to its inner loops. */
#ifndef SMF_OPS_RECURRENCE_CPU_H
#define SMF_OPS_RECURRENCE_CPU_H

#include "cpu/kernels.h"
#include "recurrent/layout.h"

enum {
    SMF_CPU_STAGE = SMF_CPU_LANES, /* tokens, whose gates fill the lanes */
    SMF_CPU_STATE_ROWS = 32,
};

/* Some tokens of one head, widened to f32, and some rows of its state. Rows of q, k and the state are padded
 * with zeros to a multiple of SMF_CPU_LANES, which is their pitch. */
typedef struct smf_cpu_stage {
    _Alignas(SMF_CPU_CACHE_LINE) float state[SMF_CPU_STATE_ROWS * SMF_RECURRENCE_MAX_HEAD_DIM];
    float q[SMF_CPU_STAGE * SMF_RECURRENCE_MAX_HEAD_DIM], k[SMF_CPU_STAGE * SMF_RECURRENCE_MAX_HEAD_DIM];
    float v[SMF_CPU_STAGE][SMF_CPU_STATE_ROWS], y[SMF_CPU_STAGE][SMF_CPU_STATE_ROWS];
    float a[SMF_CPU_STAGE], b[SMF_CPU_STAGE];
    float a_log, dt_bias, d;
    int64_t tokens, rows, pitch;
} smf_cpu_stage;

#endif
