#include "bench/race.h"

#include "internal/support.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define GPU_ROUND_SECONDS 0.5e-3
#define CPU_ROUND_SECONDS 30e-3
/* A round this many times longer than usual needs no warm-up run. */
#define LONG_ROUND 10
/* Only MIN_ROUNDS are run if one contender's full set would take longer than this many usual rounds. */
#define ROUND_BUDGET 40
#define MIN_ROUNDS 3
/* One call takes up to this much longer than a call in a graph. */
#define LAUNCH_SECONDS 15e-6
#define FAR_BEHIND 1.5

static double round_seconds(const bench_rig *rig) {
    return rig->is_gpu ? GPU_ROUND_SECONDS : CPU_ROUND_SECONDS;
}

/* Rotates through the tensor copies and ends on the last, so each has left the cache before its reuse. */
static smf_status launch_calls(bench_rig *rig, const bench_contender *contender, smf_error *error) {
    int copies = contender->work->copies;
    for (int call = 0; call < contender->calls; call++) {
        int copy = copies - 1 - (contender->calls - 1 - call) % copies;
        SMF_TRY(contender->launch(rig, contender->state, contender->work, copy, error));
    }
    return SMF_OK;
}

static smf_status capture_graph(bench_rig *rig, bench_contender *contender, smf_error *error) {
    CUgraph graph = NULL;
    SMF_TRY(BENCH_CU(rig, error, cuStreamBeginCapture_v2, rig->stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    smf_status status = launch_calls(rig, contender, error);
    CUresult ended = rig->cuda.cuStreamEndCapture(rig->stream, &graph);
    if (status == SMF_OK)
        status = smf_driver_check(rig->driver, ended, "cuStreamEndCapture", error);
    if (status == SMF_OK)
        status = BENCH_CU(rig, error, cuGraphInstantiateWithFlags, &contender->graph, graph, 0);
    if (graph)
        rig->cuda.cuGraphDestroy(graph);
    return status;
}

static smf_status run_calls(bench_rig *rig, const bench_contender *contender, smf_error *error) {
    return contender->graph ? BENCH_CU(rig, error, cuGraphLaunch, contender->graph, rig->stream)
                            : launch_calls(rig, contender, error);
}

static smf_status time_calls(bench_rig *rig, const bench_contender *contender, double *seconds,
                             smf_error *error) {
    if (!rig->is_gpu) {
        double started = smf_seconds_now();
        SMF_TRY(run_calls(rig, contender, error));
        *seconds = (smf_seconds_now() - started) / contender->calls;
        return SMF_OK;
    }
    float milliseconds = 0;
    SMF_TRY(BENCH_CU(rig, error, cuEventRecord, rig->start, rig->stream));
    SMF_TRY(run_calls(rig, contender, error));
    SMF_TRY(BENCH_CU(rig, error, cuEventRecord, rig->stop, rig->stream));
    SMF_TRY(BENCH_CU(rig, error, cuEventSynchronize, rig->stop));
    SMF_TRY(BENCH_CU(rig, error, cuEventElapsedTime, &milliseconds, rig->start, rig->stop));
    *seconds = milliseconds / 1e3 / contender->calls;
    return SMF_OK;
}

static smf_status time_round(bench_rig *rig, bench_contender *contender, double *seconds, smf_error *error) {
    if (contender->time_round) {
        if (contender->time_round(contender->state, seconds, &contender->reason) != SMF_OK) {
            contender->standing = BENCH_DECLINED; /* the others' rounds are still good */
            contender->is_running = false;
        }
        return SMF_OK;
    }
    /* The last contender's idle threads spin for a while before they sleep. */
    if (!rig->is_gpu && rig->threads > 1)
        nanosleep(&(struct timespec){.tv_nsec = 60000000}, NULL);
    /* An untimed run first: it wakes the threads, or keeps the GPU busy while the timed one is queued. */
    if (contender->seconds * contender->calls < LONG_ROUND * round_seconds(rig))
        SMF_TRY(run_calls(rig, contender, error));
    return time_calls(rig, contender, seconds, error);
}

/* Sets the standing and, unless the rig only checks, a first rough time. */
static smf_status qualify(bench_rig *rig, bench_contender *contender, smf_error *error) {
    const bench_work *work = contender->work;
    SMF_TRY(bench_clear_outputs(rig, work, error));
    smf_status status = contender->launch(rig, contender->state, work, 0, error);
    if (status == SMF_ERROR_UNSUPPORTED) {
        contender->standing = BENCH_DECLINED;
        contender->reason = *error;
        return SMF_OK;
    }
    SMF_TRY(status);
    SMF_TRY(bench_check_output(rig, work, &contender->reason, error));
    contender->standing = contender->reason.status == SMF_OK ? BENCH_PASSED : BENCH_WRONG;
    contender->calls = 1;
    if (contender->standing != BENCH_PASSED || rig->check_only)
        return SMF_OK;
    SMF_TRY(time_calls(rig, contender, &contender->seconds, error));
    /* One stall of the host must not put a short call out of the race. */
    double again = contender->seconds;
    if (contender->seconds < LONG_ROUND * round_seconds(rig))
        SMF_TRY(time_calls(rig, contender, &again, error));
    contender->seconds = fmin(contender->seconds, again);
    return SMF_OK;
}

static smf_status line_up(bench_rig *rig, bench_contender *contender, smf_error *error) {
    contender->is_running = true;
    if (contender->time_round)
        return SMF_OK;
    int copies = contender->work->copies;
    contender->calls = copies * (int)ceil(round_seconds(rig) / fmax(contender->seconds * copies, 1e-6));
    return rig->is_gpu && !contender->without_graph ? capture_graph(rig, contender, error) : SMF_OK;
}

static int compare_seconds(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static smf_status run_rounds(bench_rig *rig, bench_contender *contenders, size_t count, int rounds,
                             smf_error *error) {
    for (int round = 0; round < rounds; round++)
        for (bench_contender *next = contenders; next < contenders + count; next++)
            if (next->is_running)
                SMF_TRY(smf_prefix_failure(time_round(rig, next, &next->rounds[round], error), error,
                                           "%s: ", next->name));
    for (bench_contender *next = contenders; next < contenders + count; next++) {
        qsort(next->rounds, (size_t)rounds, sizeof next->rounds[0], compare_seconds);
        if (next->is_running)
            next->seconds = next->rounds[rounds / 2];
    }
    return SMF_OK;
}

static smf_status run_race(bench_rig *rig, bench_contender *contenders, size_t count, bench_race_kind kind,
                           smf_error *error) {
    for (bench_contender *next = contenders; next < contenders + count; next++) {
        if (next->time_round)
            next->standing = BENCH_PASSED;
        else
            SMF_TRY(smf_prefix_failure(qualify(rig, next, error), error, "%s: ", next->name));
    }
    const bench_contender *leader = bench_winner(contenders, count);
    if (!leader || rig->check_only)
        return SMF_OK;
    double cutoff = kind == BENCH_SELECT ? FAR_BEHIND * leader->seconds + LAUNCH_SECONDS : INFINITY;
    int rounds = kind == BENCH_SELECT ? MIN_ROUNDS : BENCH_MAX_ROUNDS;
    for (bench_contender *next = contenders; next < contenders + count; next++) {
        if (next->standing != BENCH_PASSED || next->seconds > cutoff)
            continue;
        SMF_TRY(smf_prefix_failure(line_up(rig, next, error), error, "%s: ", next->name));
        if (next->seconds * next->calls * BENCH_MAX_ROUNDS > ROUND_BUDGET * round_seconds(rig))
            rounds = MIN_ROUNDS;
    }
    return run_rounds(rig, contenders, count, rounds, error);
}

smf_status bench_race(bench_rig *rig, bench_contender *contenders, size_t count, bench_race_kind kind,
                      smf_error *error) {
    smf_status status = run_race(rig, contenders, count, kind, error);
    for (size_t i = 0; i < count; i++) {
        if (contenders[i].graph)
            rig->cuda.cuGraphExecDestroy(contenders[i].graph);
        contenders[i].graph = NULL;
    }
    return status;
}

const bench_contender *bench_winner(const bench_contender *contenders, size_t count) {
    const bench_contender *best = NULL;
    for (size_t i = 0; i < count; i++)
        if (contenders[i].standing == BENCH_PASSED && (!best || contenders[i].seconds < best->seconds))
            best = &contenders[i];
    return best;
}

smf_status bench_enter_fastest(bench_rig *rig, bench_contender *candidates, size_t count,
                               bench_contender *contender, smf_error *error) {
    const bench_contender *best = candidates;
    if (count != 1) {
        SMF_TRY(bench_race(rig, candidates, count, BENCH_SELECT, error));
        best = bench_winner(candidates, count);
    }
    if (!best)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s",
                        count ? candidates[0].reason.message : "it has no kernel for these types and sizes");
    *contender = (bench_contender){
        .name = best->name, .work = best->work, .state = best->state, .launch = best->launch};
    return SMF_OK;
}
