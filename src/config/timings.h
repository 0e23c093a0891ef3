/* The timing file that `smforge tune` writes and a profile names with timings:. */
#ifndef SMF_CONFIG_TIMINGS_H
#define SMF_CONFIG_TIMINGS_H

#include "base/arena.h"

#include <smforge/compute_capability.h>
#include <smforge/op.h>

/* One call to cost or to time. GEMM has only rows; attention has equal sequences that share the rows. */
typedef struct smf_workload {
    int64_t rows, sequences, kv_len, page_size;
} smf_workload;

typedef struct smf_timings smf_timings;

smf_status smf_timings_load(const char *path, smf_arena *arena, const smf_timings **timings,
                            smf_error *error);
/* Seconds that the variant took on this workload for an operation of this shape and these types; 0 if that
 * was not measured. */
double smf_timings_find(const smf_timings *timings, smf_compute_capability cc, const smf_op_desc *op,
                        const char *variant, const smf_workload *workload);

#endif
