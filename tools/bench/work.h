/* One call to measure: its sizes, its data on the device, and a sample of the right answer. */
#ifndef SMF_BENCH_WORK_H
#define SMF_BENCH_WORK_H

#include "bench/rig.h"
#include "harness/weights.h"

/* Sequences of one size. */
typedef struct bench_group {
    int64_t sequences, query_len, kv_len; /* kv_len is 0 in a recurrent layer */
} bench_group;

enum {
    BENCH_MAX_GROUPS = 2,
    BENCH_SAMPLES = 4,
    BENCH_USUAL_PAGE_SIZE = 16,
};

typedef struct bench_sizes {
    int64_t rows; /* for every kind that takes no sequences */
    bench_group groups[BENCH_MAX_GROUPS];
    int64_t page_size;
    int64_t kv_bound; /* what the call gives as max_kv_len; 0 for the longest sequence */
} bench_sizes;

/* Some values of one row of an output, in double precision. */
typedef struct bench_sample {
    size_t output; /* an index among the operands */
    int64_t row, first_column, count;
    double *expected;
    double size; /* the norm that errors are compared with */
} bench_sample;

typedef struct bench_work {
    harness_call call;
    bench_sizes sizes;
    double flops, bytes; /* the least that the call must compute and move */
    int copies;          /* copies of those tensors, together several times the last-level cache */
    bench_tensor tensors[SMF_MAX_OPERANDS];
    int64_t *indices[SMF_MAX_OPERANDS]; /* the host's copy of each tensor of indices */
    bench_sample samples[BENCH_SAMPLES];
} bench_work;

static inline const bench_tensor *bench_memory_of(const bench_work *work, const harness_tensor *tensor) {
    return &work->tensors[tensor - work->call.tensors];
}

/* Returns the address of one copy of the named operand, or NULL if the call has none. */
static inline void *bench_operand(const bench_work *work, const char *name, int copy) {
    return bench_tensor_copy(bench_memory_of(work, harness_tensor_of(&work->call, name)), copy);
}

static inline harness_weights bench_weights(const bench_work *work) {
    return (harness_weights){.op = &work->call.desc, .is_typical = true};
}

/* A call reads one half of a pool of states and writes the other, so it can be repeated. */
static inline bool bench_is_state(const harness_tensor *tensor) {
    return tensor->operand->role == SMF_UPDATED && !tensor->is_per_token;
}

static inline bool bench_is_output(const harness_tensor *tensor) {
    return tensor->is_present && tensor->operand->role != SMF_READ && !bench_is_state(tensor);
}

static inline bool bench_is_latent(const smf_op_desc *op) {
    return op->kind == SMF_OP_LATENT_ATTENTION || op->kind == SMF_OP_INDEXER;
}

/* Whether its calls are batches of sequences over a paged cache. */
static inline bool bench_is_paged(const smf_op_desc *op) {
    return op->kind == SMF_OP_ATTENTION || bench_is_latent(op);
}

smf_call_shape bench_call_shape(const bench_sizes *sizes);
/* "512 rows", or "1 x 512 on 2048 + 32 x 1 on 4096": sequences x new tokens on all tokens. */
void bench_sizes_format(const bench_sizes *sizes, char *buffer, size_t size);

/* Release the work whether or not this succeeds. */
smf_status bench_work_create(bench_rig *rig, const smf_op_desc *desc, const bench_sizes *sizes,
                             bench_work *work, smf_error *error);
void bench_work_release(bench_rig *rig, bench_work *work);

/* An engine's operation, on the route that its plan picks or on a forced one. */
typedef struct bench_launcher {
    const smf_op *op;
    size_t route; /* or SMF_DISPATCH */
} bench_launcher;

smf_status bench_launcher_reserve(bench_rig *rig, const bench_launcher *launcher, const bench_work *work,
                                  smf_error *error);
/* A bench_launch for a bench_launcher. */
smf_status bench_launch_op(bench_rig *rig, const void *state, const bench_work *work, int copy,
                           smf_error *error);

/* Sets the flops and bytes of an attention call, and the pages of its cache. */
void bench_batch_count(bench_work *work);
/* Returns the optional operands of the call, as harness_call_lay_out takes them. */
uint32_t bench_batch_options(const bench_work *work);
/* Fills that call's tables of indices on the host. */
smf_status bench_batch_fill(bench_rig *rig, bench_work *work, smf_error *error);

/* Chooses a few values of the result, and asks the oracle what they should be. */
smf_status bench_draw_samples(bench_rig *rig, bench_work *work, smf_error *error);
/* Fills the first copy of each output with NaN. */
smf_status bench_clear_outputs(bench_rig *rig, const bench_work *work, smf_error *error);
/* Compares the first copy of the outputs with the samples. Every value in their rows must be finite. A wrong
 * result fills *wrong, and is no failure of this call. */
smf_status bench_check_output(bench_rig *rig, const bench_work *work, smf_error *wrong, smf_error *error);

#endif
