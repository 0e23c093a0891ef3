/* Attention variants. Each is one route of three launches: a prefill kernel takes the sequences with many new
 * tokens, a decode kernel takes the others, and the last joins the pieces into which decode cut long ones,
 * and audits the batch's tables. */
#ifndef SMF_OPS_ATTENTION_PLAN_H
#define SMF_OPS_ATTENTION_PLAN_H

#include "attention/layout.h"
#include "ops/kind.h"
#include "plan/variant.h"

typedef enum smf_attention_unit {
    SMF_ATTENTION_PLAIN,
    SMF_ATTENTION_MMA,
    SMF_ATTENTION_WGMMA,
    SMF_ATTENTION_TCGEN05, /* in decode too: nothing shows that mma.sync rounds alike */
} smf_attention_unit;

enum {
    /* A wider head's output outgrows one warp's registers, so teams of four warps share its rows. */
    SMF_ATTENTION_WARP_HEAD_DIM = 256
};

/* A row of the variant table: the prefill kernel. The decode kernel follows from the problem. */
typedef struct smf_attention_shape {
    smf_attention_unit unit;
    int rows;  /* in a tile; a row is one head of one token */
    int warps; /* compute warps */
    int max_head_dim;
    bool unsegmented; /* prefill never folds, and decode cuts wherever the batch suggests: not bit-exact */
} smf_attention_shape;

/* Keys are taken in blocks, and blocks in segments as kernels/attention/layout.h describes. */
typedef struct smf_attention_order {
    int block_keys;
    int segment_shift;
    int segment_levels; /* 0 for no segments */
} smf_attention_order;

/* One prefill or decode kernel, fitted to the device. */
typedef struct smf_attention_kernel {
    smf_attention_unit unit;
    bool decode;
    smf_attention_order order;
    int rows, packed_heads;
    int warps, threads;
    bool is_wide; /* its head is on tensor cores, and past SMF_ATTENTION_WARP_HEAD_DIM */
    int stage_keys, stage_columns, stages;
    int shared_bytes, registers;
    int blocks_per_sm;
} smf_attention_kernel;

static inline int smf_attention_group(const smf_problem *problem) {
    return problem->op->heads / problem->op->kv_heads;
}

/* The most positions that a token sees up to its own, or 0 for all. */
static inline int smf_attention_reach(const smf_op_desc *op) {
    return op->chunk && (!op->window || op->chunk < op->window) ? op->chunk : op->window;
}

/* What marks an fp8 cache in the names of variants and kernels. */
static inline const char *smf_attention_cache_suffix(const smf_op_desc *op) {
    return smf_has_fp8_cache(op) ? "_fp8kv" : "";
}

/* Without cp.async, keys and values reach shared memory through registers. */
static inline bool smf_attention_copies_async(const smf_problem *problem) {
    return problem->architecture->features & SMF_FEATURE_CP_ASYNC;
}

/* numerics.c */
/* Whether the tcgen05 kernels have the operation's cache and head size. */
bool smf_attention_suits_tcgen05(const smf_op_desc *op);
smf_attention_order smf_attention_order_of(const smf_problem *problem, smf_attention_unit unit,
                                           bool unsegmented);
smf_numerics smf_attention_numerics(const smf_problem *problem, smf_attention_unit unit, bool unsegmented);
smf_numerics smf_attention_exact_numerics(const smf_problem *problem);
/* Returns which of the soft-cap forms in layout.h the operation uses. */
int smf_attention_cap_form(const smf_op_desc *op);
/* Returns the number of keys in the segment that holds a position. The order must have segments. */
int64_t smf_attention_segment_keys(const smf_attention_order *order, int64_t position);

/* fit.c */
smf_attention_kernel smf_attention_fit_prefill(const smf_attention_shape *shape, const smf_problem *problem);
smf_attention_kernel smf_attention_fit_decode(const smf_attention_shape *shape, const smf_problem *problem);
/* Returns the most new tokens that a sequence may have and still go to the decode kernel. */
int smf_attention_decode_limit(const smf_attention_kernel *decode);

/* route.c */
const char *smf_attention_unit_name(smf_attention_unit unit);
void smf_attention_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft);

/* cost.c */
double smf_attention_cost(const smf_variant *variant, const smf_problem *problem,
                          const smf_workload *workload);

#endif
