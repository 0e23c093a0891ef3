/* Timing several ways of doing some work against each other. */
#ifndef SMF_BENCH_RACE_H
#define SMF_BENCH_RACE_H

#include "bench/work.h"

/* Starts the work on one copy of its tensors. SMF_ERROR_UNSUPPORTED means that it does not take this work. */
typedef smf_status bench_launch(bench_rig *rig, const void *state, const bench_work *work, int copy,
                                smf_error *error);

typedef enum bench_standing {
    BENCH_ENTERED,
    BENCH_DECLINED, /* it does not take this work */
    BENCH_WRONG,    /* its result failed the check */
    BENCH_PASSED,
} bench_standing;

enum {
    BENCH_MAX_ROUNDS = 7
};

typedef struct bench_contender {
    const char *name;
    const bench_work *work;
    const void *state;
    bench_launch *launch;
    /* Instead of launch, for another process that checks and times itself: one round's seconds for a call. */
    smf_status (*time_round)(const void *state, double *seconds, smf_error *error);
    bool without_graph;

    bench_standing standing;
    smf_error reason; /* for BENCH_DECLINED and BENCH_WRONG */
    double seconds;   /* for one call: the median of the rounds; 0 where it was not timed */

    /* The race's own. */
    bool is_running;
    int calls; /* in a round */
    CUgraphExec graph;
    double rounds[BENCH_MAX_ROUNDS];
} bench_contender;

typedef enum bench_race_kind {
    BENCH_COMPARE, /* every contender runs every round */
    BENCH_SELECT,  /* fewer rounds, and one call must do for those far behind */
} bench_race_kind;

/* Checks each contender's result, then times those that pass in alternating rounds, so that all of them see
 * the same clocks and temperature. */
smf_status bench_race(bench_rig *rig, bench_contender *contenders, size_t count, bench_race_kind kind,
                      smf_error *error);
/* The fastest that passed, or NULL. */
const bench_contender *bench_winner(const bench_contender *contenders, size_t count);
/* Makes a new contender of the fastest candidate. SMF_ERROR_UNSUPPORTED says why none passed. */
smf_status bench_enter_fastest(bench_rig *rig, bench_contender *candidates, size_t count,
                               bench_contender *contender, smf_error *error);

#endif
