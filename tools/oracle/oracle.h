/* What each kind of operation should give, in double precision and with a bound on each value's error. An
 * oracle shares no arithmetic with the library. It also chooses valid indices for its kind's test calls. */
#ifndef SMF_ORACLE_ORACLE_H
#define SMF_ORACLE_ORACLE_H

#include "harness/weights.h"
#include "internal/support.h"

enum {
    ORACLE_RUN = 1024 /* the most values in one run; no head is larger */
};

/* The rounding error of one fp32 operation, relative to its result. */
#define ORACLE_F32_ROUNDING 0x1p-24

/* Consecutive values within one part of one row of a harness_tensor. */
typedef struct oracle_run {
    int64_t row, part, first, count;
} oracle_run;

/* Loops over a whole part, in runs. */
#define ORACLE_EACH_RUN(run, row_index, part_index, width)                                                   \
    for (oracle_run run = {row_index, part_index, 0, 0};                                                     \
         ((run).count = (width) - (run).first < ORACLE_RUN ? (width) - (run).first : ORACLE_RUN) > 0;        \
         (run).first += (run).count)

typedef struct oracle_value {
    double value;
    double bound; /* bounds the error of a result in f32 */
} oracle_value;

/* One call, whose inputs are made when they are read, since they may be huge. */
typedef struct oracle_call {
    const harness_call *call;
    bool uses_mma; /* some route that the results may come from has tensor cores */
    const void *source;
    /* Gives an operand's values before the call. They may or may not be in the buffer. */
    const float *(*read)(const void *source, const harness_tensor *tensor, oracle_run run,
                         float buffer[ORACLE_RUN]);
    int64_t (*read_index)(const void *source, const harness_tensor *tensor, int64_t row, int64_t column);

    harness_weights weights; /* of a GEMM with a weight_format */

    /* What the oracle found in a pass over one part of a row, kept for that part's other runs. */
    struct {
        bool is_set;
        int64_t row, part;
        double values[4];
    } summary;
    /* An oracle whose sums may cancel adds the squares of their terms here. */
    double term_squares;
} oracle_call;

typedef struct oracle {
    smf_status (*expect)(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error);

    /* The rest is optional. */
    /* Sets the sizes that smf_call_shape lacks, for a call whose rows hold so many distinct tokens. */
    void (*choose_sizes)(harness_call *call, int64_t tokens);
    /* A valid entry of a tensor of indices. token says which of the distinct ones that row holds. */
    int64_t (*choose_index)(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token);
    /* Turns one token's values into the extreme ones that this kind must still get right. */
    float (*make_extreme)(const smf_op_desc *op, int64_t column, float value);
} oracle;

#define ORACLE_DECLARE(kind, name) extern const oracle oracle_##name;
SMF_KIND_LIST(ORACLE_DECLARE)
#undef ORACLE_DECLARE

static inline const oracle *oracle_of(smf_op_kind kind) {
#define ORACLE_ROW(number, name) [number] = &oracle_##name,
    static const oracle *const oracles[SMF_OP_KIND_END] = {SMF_KIND_LIST(ORACLE_ROW)};
#undef ORACLE_ROW
    return oracles[kind];
}

/* Returns the first position that attention lets a token at this position see. */
static inline int64_t oracle_first_key(const smf_op_desc *op, int64_t position) {
    int64_t behind = op->chunk ? position % op->chunk : position;
    return position - (op->window ? smf_min(behind, op->window - 1) : behind);
}

/* Returns the position after the last that it sees, spans aside, in a sequence of that length. */
static inline int64_t oracle_end_key(const smf_op_desc *op, int64_t position, int64_t length) {
    int64_t ahead = op->non_causal ? length - 1 - position : 0;
    ahead = op->window ? smf_min(ahead, op->window - 1) : ahead;
    return position + 1 + (op->chunk ? smf_min(ahead, op->chunk - 1 - position % op->chunk) : ahead);
}

/* Reads a run of the named operand. Returns NULL if the call leaves that operand out. */
static inline const float *oracle_read(const oracle_call *call, const char *name, oracle_run run,
                                       float buffer[ORACLE_RUN]) {
    const harness_tensor *tensor = harness_tensor_of(call->call, name);
    return tensor->is_present ? call->read(call->source, tensor, run, buffer) : NULL;
}

/* Reads one KV head's entry of k_scale or v_scale, which is 1 if the call leaves that out. */
static inline float oracle_cache_scale(const oracle_call *call, const char *name, int64_t kv_head) {
    float buffer[ORACLE_RUN];
    const float *scale = oracle_read(call, name, (oracle_run){kv_head, 0, 0, 1}, buffer);
    return scale ? *scale : 1;
}

static inline int64_t oracle_index(const oracle_call *call, const char *name, int64_t row, int64_t column) {
    return call->read_index(call->source, harness_tensor_of(call->call, name), row, column);
}

/* Whether the summary is for this run's part. If not, assigns it to that part, for the oracle to fill in. */
static inline bool oracle_has_summary(oracle_call *call, oracle_run run) {
    bool has_it = call->summary.is_set && call->summary.row == run.row && call->summary.part == run.part;
    call->summary.is_set = true;
    call->summary.row = run.row;
    call->summary.part = run.part;
    return has_it;
}

#endif
