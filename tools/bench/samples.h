/* Checking a few values of a call's result against the oracle, before the call is timed. */
#ifndef SMF_BENCH_SAMPLES_H
#define SMF_BENCH_SAMPLES_H

#include "bench/work.h"

smf_status bench_draw_samples(bench_rig *rig, bench_work *work, smf_error *error);
/* Fills the first copy of each output with NaN. */
smf_status bench_clear_outputs(bench_rig *rig, const bench_work *work, smf_error *error);
/* Compares the first copy of the outputs with the samples. Every value in their rows must be finite. A wrong
 * result fills *wrong, and is no failure of this call. */
smf_status bench_check_output(bench_rig *rig, const bench_work *work, smf_error *wrong, smf_error *error);

#endif
