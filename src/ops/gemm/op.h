/* What the declarations of the dense and the grouped GEMM share. */
#ifndef SMF_OPS_GEMM_OP_H
#define SMF_OPS_GEMM_OP_H

#include "formats/weights.h"
#include "ops/kind.h"

extern const char *const smf_scale_layout_names[], *const smf_packing_names[];

double smf_gemm_own_columns(const smf_op_desc *op);
double smf_gemm_own_group_size(const smf_op_desc *op);

/* clang-format off */
#define SMF_GEMM_FIELDS                                                                                      \
    {SMF_DESC(n), 7, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true, .is_timed = true,           \
     .mistaken_names = "out_features"},                                                                      \
    {SMF_DESC(k), 8, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true, .is_timed = true,           \
     .mistaken_names = "in_features"},                                                                       \
    {SMF_DESC(whole_n), 25, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .default_of = smf_gemm_own_columns,       \
     .default_text = "n", .is_advisory = true, .mistaken_names = "full_n total_n fused_n",                   \
     .meaning = "The width of the fused, unsharded weight of which these n columns are a slice"},            \
    {SMF_DESC(scales), 6, SMF_FIELD_CHOICE, .choices = smf_scale_layout_names, .is_derived = true},          \
    {SMF_DESC(weight_format), 26, SMF_FIELD_CHOICE, .choices = smf_weight_format_names,                      \
     .zero_is_dtype = SMF_DESC(weight_dtype), .is_timed = true,                                              \
     .mistaken_names = "format quantization quant",                                                          \
     .meaning = "How the checkpoint stores the weights, which are then packed"},                             \
    {SMF_DESC(group_size), 27, SMF_FIELD_INTEGER, 0, SMF_LIMIT_WIDTH, .default_of = smf_gemm_own_group_size, \
     .default_text = "the format's own, or else all of k", .mistaken_names = "group block_size",             \
     .meaning = "How many values of k share a scale"},                                                       \
    {SMF_DESC(zero_points), 28, SMF_FIELD_FLAG, .mistaken_names = "zero_point asymmetric",                   \
     .meaning = "The int4 or int8 weights are asymmetric"},                                                  \
    {SMF_DESC(act_order), 29, SMF_FIELD_FLAG, .mistaken_names = "desc_act actorder",                         \
     .meaning = "The checkpoint's g_idx scatters each group along k"},                                       \
    {SMF_DESC(activation_scales), 30, SMF_FIELD_CHOICE, .choices = smf_activation_scales_names,              \
     .is_timed = true, .mistaken_names = "activation_scheme input_activations",                              \
     .meaning = "How x is quantised on a target that multiplies the weights' own type"},                   \
    {SMF_DESC(packing), 31, SMF_FIELD_CHOICE, .choices = smf_packing_names, .is_derived = true},             \
    {SMF_DESC(gptq_v2), 32, SMF_FIELD_FLAG, .mistaken_names = "checkpoint_format",                           \
     .meaning = "The checkpoint_format is gptq_v2, whose qzeros hold each zero point itself"}
/* clang-format on */

/* These members of smf_packed_layout are the constants packed_bytes and so on. */
#define SMF_GEMM_PACKED_MEMBERS(X)                                                                           \
    X(bytes) X(input_scale) X(values) X(row_bytes) X(records) X(record_pitch) X(order)
#define SMF_GEMM_DECLARE_CONSTANT(member) int64_t smf_gemm_packed_##member(const smf_op_desc *op);
SMF_GEMM_PACKED_MEMBERS(SMF_GEMM_DECLARE_CONSTANT)
#define SMF_GEMM_CONSTANT(member) {"packed_" #member, smf_gemm_packed_##member},
#define SMF_GEMM_CONSTANTS SMF_GEMM_PACKED_MEMBERS(SMF_GEMM_CONSTANT)

/* The refusals of operands that an operation does not take. */
#define SMF_GEMM_NOT_DENSE "its weights are quantised; give what smf_pack wrote as packed, and no w"
#define SMF_GEMM_NOT_PACKED "its weights are not quantised; give w, or build it with a weight_format"
#define SMF_GEMM_UNSCALED "it takes no scales; leave out x_scale and w_scale, or build it for fp8"

smf_status smf_gemm_check(const smf_op_desc *op, smf_error *error);
void smf_gemm_derive(smf_op_desc *op, unsigned features);
/* Refuses weights that were packed for another operation. */
smf_status smf_gemm_check_layout(const smf_op_desc *op, const void *packed, uint64_t layout,
                                 smf_error *error);

#endif
