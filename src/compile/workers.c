#include "compile/workers.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

enum {
    MAX_WORKERS = 256,
    WORKER_STACK_BYTES = 8 << 20, /* NVRTC recurses deeply, and the default follows ulimit */
};

typedef struct queue {
    smf_kernel_job *jobs;
    size_t count;
    const smf_build_options *options;

    pthread_mutex_t lock; /* guards what follows, and the progress callback */
    size_t taken, done;
    const smf_kernel_job *failed;
    smf_error failure;
} queue;

static void record(queue *q, const smf_kernel_job *job, smf_status status, const smf_error *error) {
    if (status != SMF_OK && (!q->failed || job < q->failed)) {
        q->failed = job;
        q->failure = *error;
    }
    if (status == SMF_OK && q->options->on_progress) {
        smf_build_progress progress = {sizeof progress, ++q->done,         q->count,
                                       job->target->cc, job->kernel->name, job->was_cached};
        q->options->on_progress(&progress, q->options->user);
    }
}

static void *work(void *argument) {
    queue *q = argument;
    pthread_mutex_lock(&q->lock);
    while (!q->failed && q->taken < q->count) {
        smf_kernel_job *job = &q->jobs[q->taken++];
        pthread_mutex_unlock(&q->lock);
        smf_error error;
        smf_status status = smf_kernel_build(job, &error);
        pthread_mutex_lock(&q->lock);
        record(q, job, status, &error);
    }
    pthread_mutex_unlock(&q->lock);
    return NULL;
}

/* Returns an errno value. Workers block every signal, which leaves those to the caller's own threads. */
static int start_worker(pthread_t *thread, queue *q) {
    pthread_attr_t attributes;
    int problem = pthread_attr_init(&attributes);
    if (problem)
        return problem;
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    problem = pthread_create(thread, &attributes, work, q);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return problem;
}

smf_status smf_run_jobs(smf_kernel_job *jobs, size_t count, const smf_build_options *options,
                        smf_error *error) {
    queue q = {.jobs = jobs, .count = count, .options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    int64_t wanted =
        smf_min(options->jobs ? options->jobs : smf_usable_cpus(), smf_min((int64_t)count, MAX_WORKERS));
    pthread_t threads[MAX_WORKERS];
    int started = 0, problem = 0;
    while (started < wanted && (problem = start_worker(&threads[started], &q)) == 0)
        started++;
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    pthread_mutex_destroy(&q.lock);

    if (started == 0 && problem)
        return SMF_FAIL(error, SMF_ERROR_SYSTEM,
                        "cannot start a thread to compile on: %s; raise the process's limits",
                        strerror(problem));
    return q.failed ? SMF_FAIL(error, q.failure.status, "%s", q.failure.message) : SMF_OK;
}
