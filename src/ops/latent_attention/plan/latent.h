/* What the planners of latent attention and the indexer share, and the parts of the first. */
#ifndef SMF_OPS_LATENT_ATTENTION_PLAN_H
#define SMF_OPS_LATENT_ATTENTION_PLAN_H

#include "latent_attention/layout.h"
#include "plan/variant.h"

enum {
    SMF_LATENT_MAX_REGISTERS = 255,
    SMF_LATENT_DECODE_TOKENS = 4, /* a sequence with more new tokens is prefilled */
};

/* launch.c */

/* Returns "bf16", or "bf16_fp8kv". */
const char *smf_latent_types(const smf_problem *problem);
/* Starts a launch with the defines and arguments of kernels/latent_attention/batch.cuh. */
smf_launch *smf_latent_start_launch(const smf_problem *problem, smf_draft *draft, smf_kernel kernel,
                                    bool tensor_cores, double score_scale);
/* Defines what kernels/attention/tile.cuh needs for causal tiles. */
void smf_latent_define_tile(smf_draft *draft, int packed_heads, int rows, int block_keys);
/* A variant table's regimes: one, on a long and a short call of prefill and of decode. */
size_t smf_latent_regimes(const smf_target_spec *target, smf_regime list[SMF_MAX_REGIMES]);
smf_numerics smf_latent_numerics(const smf_problem *problem, bool tensor_cores, const char *recipe);

/* fit.c */

typedef enum smf_latent_unit {
    SMF_LATENT_PLAIN,
    SMF_LATENT_MMA,
    SMF_LATENT_WGMMA,
} smf_latent_unit;

/* One kernel, fitted to the device. Only block_keys and the use of tensor cores bear on the bits. */
typedef struct smf_latent_kernel {
    smf_latent_unit unit;
    int rows, packed_heads;
    int block_keys, stages;
    bool is_held; /* the next block waits in registers */
    int shared_bytes;
} smf_latent_kernel;

const char *smf_latent_unit_name(smf_latent_unit unit);
int smf_latent_block_keys(const smf_problem *problem, bool tensor_cores);
/* A tile of prefill has several tokens. Any other has one, and takes mma.sync if that is too few for wgmma.
 */
smf_latent_kernel smf_latent_fit(const smf_problem *problem, smf_latent_unit unit, bool is_prefill);

/* route.c */

void smf_latent_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft);

#endif
