/* A model's operations on one rank. As in Megatron, the first GEMM of a pair splits n and the second k. */
#ifndef SMF_CONFIG_MODEL_OPS_RANK_H
#define SMF_CONFIG_MODEL_OPS_RANK_H

#include "config/model/model.h"

/* It keeps the first failure, so that one check follows all additions. */
typedef struct smf_rank {
    const smf_model *model;
    int64_t ranks;
    smf_arena *arena;
    smf_op_list *list;
    smf_status status;
    smf_error *error;
} smf_rank;

typedef struct smf_gemm_shape {
    const char *name;
    int64_t n, k;
    int64_t whole_n;  /* 0 for n */
    int64_t k_shares; /* how many ranks k was divided among; 0 if it was not */
    struct {
        const char *name;
        int64_t n;
    } parts[SMF_MOST_FUSED];
    int32_t experts, top_k; /* of a grouped GEMM */
    smf_grouping grouping;
} smf_gemm_shape;

/* ops.c */
void smf_rank_add(smf_rank *rank, const char *name, smf_op_kind kind, smf_op_desc desc);
/* A norm of the model's own type. */
smf_op_desc smf_rank_norm(const smf_rank *rank, int64_t heads, int64_t width);
void smf_rank_add_activation(smf_rank *rank, const char *name, int64_t width, bool is_gated);
/* The rank's share of a size. `what` names it if the ranks do not divide it. */
int64_t smf_rank_share(smf_rank *rank, int64_t size, const char *what);
/* The same for heads that several ranks repeat, where they are fewer than the ranks. */
int64_t smf_rank_share_or_one(smf_rank *rank, int64_t heads, const char *what);

/* gemms.c. It adds an operation for each format of two GEMMs that have one shape. */
void smf_rank_add_merged_gemm(smf_rank *rank, smf_model_gemm which, smf_model_gemm also,
                              smf_gemm_shape shape);

static inline void smf_rank_add_gemm(smf_rank *rank, smf_model_gemm which, smf_gemm_shape shape) {
    smf_rank_add_merged_gemm(rank, which, which, shape);
}

/* Each part of a model has a file of its own. */
void smf_rank_add_attention(smf_rank *rank);
void smf_rank_add_latent_attention(smf_rank *rank);
void smf_rank_add_recurrent(smf_rank *rank);
void smf_rank_add_mlps(smf_rank *rank);

#endif
