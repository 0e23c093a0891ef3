/* Running a build's jobs on threads. */
#include "compile/kernel.h"

#include "base/arithmetic.h"
#include "base/system.h"
#include "compile/nvrtc.h"

#include <pthread.h>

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

/* Warms up on this thread, unless the cache has all that an NVRTC would compile. */
static smf_status warm_up_for(smf_kernel_job *jobs, size_t count, smf_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!jobs[i].nvrtc->is_warm && !smf_kernel_is_cached(&jobs[i]))
            SMF_TRY(smf_nvrtc_warm_up(jobs[i].nvrtc, error));
    return SMF_OK;
}

smf_status smf_run_jobs(smf_kernel_job *jobs, size_t count, const smf_build_options *options,
                        smf_error *error) {
    SMF_TRY(warm_up_for(jobs, count, error));
    queue q = {.jobs = jobs, .count = count, .options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    int64_t threads = smf_min(options->jobs ? options->jobs : smf_usable_cpus(), (int64_t)count);
    smf_status status = smf_run_on_threads(threads, work, &q, error);
    pthread_mutex_destroy(&q.lock);
    return q.failed ? smf_error_copy(error, &q.failure) : status;
}
