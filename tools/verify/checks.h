/* The properties that are checked, and the tally of one operation's results. */
#ifndef SMF_VERIFY_CHECKS_H
#define SMF_VERIFY_CHECKS_H

#include "internal/support.h"

/* X(name, text) */
#define VERIFY_CHECKS(X)                                                                                     \
    X(VERIFY_BIND, "bind")                                                                                   \
    X(VERIFY_EXECUTION, "execution")                                                                         \
    X(VERIFY_GUARDS, "guards")                                                                               \
    X(VERIFY_ACCURACY, "accuracy")                                                                           \
    X(VERIFY_EXACT_INTEGERS, "exact_integers")                                                               \
    X(VERIFY_ROUNDED_OUTPUT, "rounded_output")                                                               \
    X(VERIFY_DECODE_BITS, "prefill_decode_bits")                                                             \
    X(VERIFY_CHUNK_BITS, "chunked_prefill_bits")                                                             \
    X(VERIFY_BATCH_BITS, "batch_bits")                                                                       \
    X(VERIFY_ROUTE_BITS, "route_bits")                                                                       \
    X(VERIFY_DENSE_BITS, "dense_bits")                                                                       \
    X(VERIFY_SCHEDULE_BITS, "schedule_bits")                                                                 \
    X(VERIFY_SIMULATOR_BITS, "simulator_bits")                                                               \
    X(VERIFY_COVERAGE, "coverage")

typedef enum verify_check {
#define VERIFY_CHECK_ENUMERATOR(name, text) name,
    VERIFY_CHECKS(VERIFY_CHECK_ENUMERATOR)
#undef VERIFY_CHECK_ENUMERATOR
    VERIFY_CHECK_COUNT
} verify_check;

typedef struct verify_finding {
    int64_t count;
    const char *first;
} verify_finding;

typedef struct verify_tally {
    int64_t compared; /* counts values, or calls for a check of whole calls */
    verify_finding failures;
    verify_finding expected_differences; /* between routes that promise no equal bits */
    double worst_error;                  /* as a share of its bound */
} verify_tally;

typedef struct verify_results {
    smf_arena *arena;
    verify_tally tallies[VERIFY_CHECK_COUNT];
} verify_results;

/* Counts one more occurrence of a finding, and keeps the text of the first. */
void verify_find(verify_results *results, verify_finding *finding, const char *format, ...) SMF_PRINTF(3);
#define VERIFY_FAIL(results, check, ...)                                                                     \
    verify_find(results, &(results)->tallies[check].failures, __VA_ARGS__)

/* Adds to the array each check that compared anything. Returns whether all passed. */
bool verify_results_write(const verify_results *results, const char *op, const char *repeat, smf_json checks);

#endif
