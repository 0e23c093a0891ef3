/* A grouped GEMM's variants are the dense one's shapes, with tiles that gather their rows. */
#ifndef SMF_OPS_GROUPED_GEMM_PLAN_H
#define SMF_OPS_GROUPED_GEMM_PLAN_H

#include "ops/gemm/plan/gemm.h"

/* route.c */
/* Calls of up to this many tokens launch no kernel to sort their pairs. */
int smf_grouped_few_tokens(const smf_gemm_tile *tile, const smf_op_desc *op);
void smf_grouped_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft);

/* cost.c */
double smf_grouped_cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload);

#endif
