/* Measuring an engine beside its peers. */
#ifndef SMF_BENCH_BENCH_H
#define SMF_BENCH_BENCH_H

#include "bench/cases.h"
#include "internal/support.h"

/* Called before each case. */
typedef void bench_progress(size_t done, size_t total, const char *what);

typedef struct bench_options {
    bench_choice choice;
    const smf_context *other; /* another engine to compare with, or NULL */
    bool without_peers;
    const char *python;
    bench_progress *on_progress; /* or NULL */
} bench_options;

/* A zeroed struct is empty. The caller releases its arena. */
typedef struct bench_results {
    smf_arena arena;
    bench_cases cases;
    double copy_rate;                  /* bytes read and written in a second */
    double peak_rates[SMF_FORMAT_END]; /* FLOP/s of the peer's large GEMM, by input type; 0 if unknown */
    bool compares_exactness;           /* this engine is bit-exact, and the other is not */
    smf_strings peers;                 /* names and versions */
    smf_strings notes;                 /* what was left out, and why */
} bench_results;

/* Measures rig->context. A wrong result is recorded in its case and fails the call at the end. After any
 * failure, results holds what was measured until then. */
smf_status bench_run(bench_rig *rig, const bench_options *options, bench_results *results, smf_error *error);

/* Adds the operation and the sizes of one call, as numbers and as a label. */
void bench_report_call(const char *op, const bench_sizes *sizes, smf_json object);
/* Adds the device, the engine's binding and whether they were timed. */
void bench_report_rig(const bench_rig *rig, smf_json report);
/* Adds the cases and a summary of the speed targets. */
void bench_report_results(const bench_rig *rig, const bench_results *results, smf_json report);
/* Adds a figure in four significant digits; null if it is 0 or not finite, which is what was not measured. */
void bench_report_figure(smf_json object, const char *key, double value);
static inline void bench_report_null(smf_json object, const char *key) {
    bench_report_figure(object, key, 0);
}

/* The rate of a copy that is much larger than the caches. */
smf_status bench_measure_copy(bench_rig *rig, double *bytes_per_second, smf_error *error);

#endif
