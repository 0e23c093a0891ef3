/* One operation over a latent cache, on a simulated card and the CPU, and seeded batches to run on it. */
#ifndef SMF_TESTS_LATENT_RIG_H
#define SMF_TESTS_LATENT_RIG_H

#include "harness/call.h"
#include "sim/control.h"
#include "support/support.h"

#define DEEPSEEK(more) "latent_attention: {head_dim: 576, latent_dim: 512, scale: 0.1, " more "}"

typedef struct place {
    smf_context *context;
    const smf_op *op;
} place;

typedef struct rig {
    smf_sim_control sim;
    smf_engine *engine;
    smf_driver *driver;
    place gpu, cpu;
} rig;

/* Sequences of one size. A value follows from its sequence, position, head and column. */
typedef struct batch {
    int sequences, tokens, keys;
    struct {
        const char *operand; /* or NULL */
        int64_t at, value;
    } changed_index;
} batch;

/* Lives until the test ends. */
typedef struct result {
    const float *values; /* out, or the indexer's indices */
    size_t width;        /* for each token */
    uintptr_t cache;     /* where it was */
    smf_status status;   /* only a batch with a changed index may fail */
    smf_error error;
} result;

/* Each glob names a variant, as for build_variants. */
rig rig_open(const char *device, const char *op, const char *globs);
void rig_close(rig *opened);
result run_batch(const place *on, batch work);

#endif
