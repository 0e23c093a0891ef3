#include "base/arithmetic.h"
#include "base/error.h"
#include "base/system.h"
#include "cpu/backend.h"

#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Below this, waking the threads takes longer than the work. */
#define MIN_THREADED_MULTIPLY_ADDS 32768

#define ROW(number, name) [number] = &smf_##name##_cpu,
static const smf_cpu_op *const ops[SMF_OP_KIND_END] = {SMF_KIND_LIST(ROW)};
#undef ROW

const char *smf_cpu_recipe(const smf_op_desc *op) {
    if (smf_has_fp8_cache(op))
        return ops[op->kind]->fp8_cache_recipe;
    return op->weight_format ? ops[op->kind]->packed_recipes[op->weight_format] : ops[op->kind]->recipe;
}

smf_status smf_cpu_check_indices(const smf_op_desc *op, const void *args, smf_error *error) {
    return ops[op->kind]->check_indices ? ops[op->kind]->check_indices(op, args, error) : SMF_OK;
}

static void token_task(void *job, size_t token, size_t only) {
    (void)only;
    ops[((const smf_cpu_job *)job)->op->kind]->run_token(job, (int64_t)token);
}

smf_status smf_cpu_call(smf_cpu *cpu, const smf_op_desc *op, const void *args, smf_error *error) {
    SMF_TRY(smf_cpu_check_indices(op, args, error));
    if (ops[op->kind]->run)
        return ops[op->kind]->run(cpu, op, args, error);
    int64_t tokens = *(const int64_t *)((const char *)args + smf_kind_of(op->kind)->sizes[0].member.offset);
    double token_values = fmax((double)op->heads + op->kv_heads + op->top_k, 1) *
                          ((double)op->width + op->head_dim + op->experts);
    smf_cpu_run(cpu, token_task, &(smf_cpu_job){cpu->kernels, op, args}, tokens, 1,
                (double)tokens * token_values);
    return SMF_OK;
}

const smf_cpu_kernels *smf_cpu_kernels_at(size_t index) {
    static const smf_cpu_kernels *const sets[] = {
#ifdef __x86_64__
        &smf_cpu_avx512,
        &smf_cpu_avx2,
#elif defined(__aarch64__)
        &smf_cpu_neon,
#endif
        &smf_cpu_portable,
    };
    for (size_t i = 0; i < SMF_COUNT_OF(sets); i++)
        if (sets[i]->is_supported() && index-- == 0)
            return sets[i];
    return NULL;
}

/* A caller that flushes subnormals or rounds another way must not change the bits. */
static fenv_t enter_default_environment(void) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static void *wait_at(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* pthreadpool waits for ever for a thread that the system refuses to start, so this finds out first. It tries
 * one more than the pool starts, since a thread that has been joined may count against a limit for a moment.
 */
static smf_status check_room_for_threads(int count, smf_error *error) {
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    if (!threads)
        return SMF_FAIL_MEMORY(error);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    int started = 0, problem = 0;
    pthread_mutex_lock(&gate);
    while (started < count && (problem = pthread_create(&threads[started], NULL, wait_at, &gate)) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    pthread_mutex_destroy(&gate);
    free(threads);
    return problem == 0 ? SMF_OK
                        : smf_fail_errno(error, problem, SMF_ERROR_SYSTEM,
                                         "ask for fewer with cpu_threads, or raise the process's limits",
                                         "only %d of %d threads start", started, count);
}

smf_status smf_cpu_create(int threads, smf_cpu **cpu, smf_error *error) {
    if (threads < 1)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the CPU backend needs at least 1 thread, not %d",
                        threads);
    if (threads > 1)
        SMF_TRY(check_room_for_threads(threads, error));
    smf_cpu *created = malloc(sizeof *created);
    if (!created)
        return SMF_FAIL_MEMORY(error);
    fenv_t callers = enter_default_environment(); /* which the new threads inherit */
    *created = (smf_cpu){.pool = pthreadpool_create((size_t)threads),
                         .process = getpid(),
                         .threads = threads,
                         .kernels = smf_cpu_kernels_at(0)};
    fesetenv(&callers);
    if (!created->pool) {
        free(created);
        return SMF_FAIL_MEMORY(error);
    }
    *cpu = created;
    return SMF_OK;
}

void smf_cpu_destroy(smf_cpu *cpu) {
    if (cpu && cpu->process == getpid())
        pthreadpool_destroy(cpu->pool);
    free(cpu);
}

void smf_cpu_borrow_threads(smf_cpu *cpu, smf_thread_team *team, unsigned threads) {
    cpu->team = team;
    cpu->team_threads = threads;
    cpu->threads = threads ? (int)threads : smf_usable_cpus();
}

typedef struct task_queue {
    pthreadpool_task_2d_t task;
    void *job;
    size_t j_count, count;
    atomic_size_t next;
} task_queue;

static void drain(void *data) {
    task_queue *queue = data;
    fenv_t callers = enter_default_environment();
    for (size_t taken; (taken = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        queue->task(queue->job, taken / queue->j_count, taken % queue->j_count);
    fesetenv(&callers);
}

void smf_cpu_run(smf_cpu *cpu, pthreadpool_task_2d_t task, void *job, int64_t i_count, int64_t j_count,
                 double multiply_adds) {
    bool is_threaded = multiply_adds >= MIN_THREADED_MULTIPLY_ADDS && cpu->process == getpid();
    if (is_threaded && cpu->team) {
        task_queue queue = {task, job, (size_t)j_count, .count = (size_t)(i_count * j_count)};
        cpu->team(drain, &queue, cpu->team_threads, 0);
        return;
    }
    fenv_t callers = enter_default_environment();
    pthreadpool_parallelize_2d(is_threaded ? cpu->pool : NULL, task, job, (size_t)i_count, (size_t)j_count,
                               0);
    fesetenv(&callers);
}

float *smf_cpu_alloc_floats(int64_t count) {
    int64_t bytes;
    if (!smf_checked_mul(smf_round_up(count, SMF_CPU_LANES), sizeof(float), &bytes))
        return NULL;
    return aligned_alloc(SMF_CPU_CACHE_LINE, (size_t)bytes);
}
