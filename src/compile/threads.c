/* Threads that NVRTC may run on. */
#include "compile/nvrtc.h"

#include "base/arithmetic.h"
#include "base/error.h"

#include <pthread.h>
#include <signal.h>

enum {
    MAX_THREADS = 256,
    STACK_BYTES = 8 << 20, /* NVRTC recurses deeply, and the default follows ulimit */
};

/* Returns an errno value. The thread blocks every signal, which leaves those to the caller's own. */
static int start(pthread_t *thread, void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    int problem = pthread_attr_init(&attributes);
    if (problem)
        return problem;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    problem = pthread_create(thread, &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return problem;
}

smf_status smf_run_on_threads(int64_t wanted, void *(*work)(void *), void *argument, smf_error *error) {
    pthread_t threads[MAX_THREADS];
    int started = 0, problem = 0;
    while (started < smf_min(wanted, MAX_THREADS) &&
           (problem = start(&threads[started], work, argument)) == 0)
        started++;
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    if (started == 0 && problem)
        return smf_fail_errno(error, problem, SMF_ERROR_SYSTEM, "raise the process's limits",
                              "cannot start a thread to compile on");
    return SMF_OK;
}
