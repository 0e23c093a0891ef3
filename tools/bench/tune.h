/* Measuring every eligible variant on the workloads that the planner ranks by. */
#ifndef SMF_BENCH_TUNE_H
#define SMF_BENCH_TUNE_H

#include "bench/bench.h"
#include "internal/builder.h"

/* Narrows spec to the target of the rig's device and to the tuned operations among ops (names or globs; none
 * for all), and plans one route for each of their eligible variants. */
smf_status tune_plan(const bench_rig *rig, const smf_strings *ops, smf_build_spec *spec, smf_arena *arena,
                     smf_plan **plan, smf_error *error);
/* Measures rig->context, which is bound to the engine of that plan. Adds to timings, whose items grow in the
 * arena, and to the report. A wrong result fails the call at the end. */
smf_status tune_run(bench_rig *rig, const smf_target_spec *target, bench_progress *on_progress,
                    smf_arena *arena, smf_timings *timings, smf_json report, smf_error *error);
/* Adds the earlier timings of every target and shape that the new ones do not have. */
smf_status tune_keep_earlier(const smf_timings *earlier, smf_arena *arena, smf_timings *timings,
                             smf_error *error);

#endif
