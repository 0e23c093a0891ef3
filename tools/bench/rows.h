/* The work of a row operation. Its result is one tensor: rotary's q and k, or a slot's K and V, lie side by
 * side. */
#ifndef SMF_BENCH_ROWS_H
#define SMF_BENCH_ROWS_H

#include "bench/work.h"

/* Sets row_length and bytes. */
void bench_rows_count(bench_work *work);
/* Makes the inputs, once copies is set. */
smf_status bench_rows_create(bench_rig *rig, bench_work *work, smf_error *error);
smf_status bench_rows_launch(bench_rig *rig, const bench_launcher *launcher, const bench_work *work, int copy,
                             smf_error *error);
/* Fills in the sample of a row's first head. */
void bench_rows_expect(const bench_work *work, bench_sample *sample);

#endif
