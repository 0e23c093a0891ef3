/* One of a model's GEMMs as operations: one for each format that its layers have. */
#ifndef SMF_CONFIG_MODEL_GEMMS_H
#define SMF_CONFIG_MODEL_GEMMS_H

#include "config/model/model.h"

typedef struct smf_gemm_shape {
    const char *name;
    int64_t n, k;
    int64_t whole_n;  /* 0 for n */
    int64_t k_shares; /* how many ranks k was divided among; 0 if it was not */
    struct {
        const char *name;
        int64_t n;
    } parts[SMF_MOST_FUSED];
} smf_gemm_shape;

/* Adds the operations for the formats of both lists, since a shared expert may run as the dense MLP. */
smf_status smf_model_add_gemms(const smf_model *model, const smf_gemm_shape *shape, smf_format_uses uses,
                               smf_format_uses more, smf_arena *arena, smf_op_list *ops, smf_error *error);

#endif
