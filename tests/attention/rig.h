/* One attention operation built for a simulated device, and batches to run on it and on the CPU. */
#ifndef SMF_TESTS_ATTENTION_RIG_H
#define SMF_TESTS_ATTENTION_RIG_H

#include "plan/planner.h"
#include "sim/control.h"
#include "support/support.h"

#include <smforge/smforge.h>

/* Follows the keys of an operation. */
#define FP8_CACHE ", weight_dtype: fp8"

enum {
    MAX_SEQUENCES = 80
};

typedef struct rig {
    smf_sim_control sim;
    smf_engine *engine;
    smf_context *gpu, *cpu;
    const smf_op_plan *plan;
} rig;

/* Sequences with as many keys hold the same values. */
typedef struct sequence {
    int tokens, keys;
} sequence;

/* A batch on the host. Values are floats, and NaN wherever nothing should be read. */
typedef struct inputs {
    float *q, *k, *v;
    int32_t *table, starts[MAX_SEQUENCES + 1], lengths[MAX_SEQUENCES];
    float *k_scale, *v_scale; /* NULL unless the cache is fp8 */
    float *sink_logits;       /* NULL unless it has sinks */
    int32_t *span_ends;       /* zeros, or NULL unless it has spans */
    size_t q_count, cache_count;
    smf_attention_args sizes;
} inputs;

typedef struct batch {
    sequence sequences[MAX_SEQUENCES];
    int count;
    int page_size;      /* default: 16 */
    int64_t max_kv_len; /* default: the longest sequence */
    bool rounded;       /* 16-bit output, which the result holds as floats again */
    size_t route;
    void (*edit)(inputs *in); /* optional: changes the inputs before they are uploaded */
} batch;

/* Lives until the test ends. */
typedef struct result {
    const float *out, *lse;
    size_t rows;       /* tokens times heads */
    uint64_t k, v;     /* where the caches were */
    smf_status status; /* of synchronising afterwards; only a batch with an edit may fail */
    smf_error error;
} result;

/* The profile has this device as its target, `op` as its one operation, and then `more`. */
const smf_plan *plan_attention(const char *device, const char *op, const char *more, smf_plan_mode mode);
/* sm_count 0 keeps the device's own. */
rig rig_open(const char *device, int sm_count, const char *op, const char *more, smf_plan_mode mode);
rig rig_open_plan(const char *device, int sm_count, const smf_plan *plan);
void rig_close(rig *opened);

/* The simulator's log then holds just this batch's launches. Stale parts of the cache hold NaN. */
result run_batch(const rig *on, const batch *work);
void assert_matches_cpu(const rig *on, const batch *work, const result *got, double tolerance);
/* The launch of the last batch whose kernel's name has this part, or NULL. */
const smf_sim_launch *launch_named(const rig *on, const char *part);

#endif
