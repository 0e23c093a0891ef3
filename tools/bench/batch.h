/* The batch of an attention call, on a cache whose pages are shuffled. */
#ifndef SMF_BENCH_BATCH_H
#define SMF_BENCH_BATCH_H

#include "bench/work.h"

/* Sets the work's flops and bytes, and the pages of its call. */
void bench_batch_count(bench_work *work);
/* Fills the work's tables of indices on the host. */
smf_status bench_batch_fill(bench_rig *rig, bench_work *work, smf_error *error);

#endif
