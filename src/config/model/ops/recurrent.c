/* The operations of a model's recurrent layers. */
#include "config/model/ops/rank.h"

static int64_t value_width(const smf_op_desc *recurrence) {
    return (int64_t)recurrence->heads * recurrence->value_dim;
}

/* Of q, k and v, which pass the convolution. */
static int64_t mixed_width(const smf_op_desc *recurrence) {
    return 2 * (int64_t)recurrence->kv_heads * recurrence->head_dim + value_width(recurrence);
}

/* Mamba 2 projects its time steps with the rest. */
static int64_t input_width(const smf_op_desc *recurrence) {
    int64_t steps = recurrence->rule == SMF_RULE_MAMBA2 ? recurrence->heads : 0;
    return mixed_width(recurrence) + value_width(recurrence) + steps;
}

/* Mamba 2 normalises each group's heads together, so ranks that share a group gather it first. */
static smf_op_desc gated_norm(const smf_rank *rank, const smf_op_desc *own) {
    const smf_op_desc *whole = &rank->model->recurrence;
    bool is_mamba = own->rule == SMF_RULE_MAMBA2;
    return (smf_op_desc){.heads = is_mamba ? own->kv_heads : own->heads,
                         .width = is_mamba ? value_width(whole) / whole->kv_heads : own->value_dim,
                         .epsilon = rank->model->rows.epsilon,
                         .weight_per_head = is_mamba && own->kv_heads > 1,
                         .gate = is_mamba ? SMF_GATE_BEFORE : SMF_GATE_AFTER};
}

void smf_rank_add_recurrent(smf_rank *rank) {
    const smf_model *model = rank->model;
    const smf_op_desc *whole = &model->recurrence;
    smf_op_desc own = *whole;
    own.heads = (int32_t)smf_rank_share(rank, whole->heads, "heads in a recurrent layer");
    own.kv_heads =
        (int32_t)smf_rank_share_or_one(rank, whole->kv_heads, "key heads or groups in a recurrent layer");
    int64_t values = value_width(&own), width = input_width(&own);
    smf_rank_add_gemm(rank, SMF_GEMM_RECURRENT_IN,
                      (smf_gemm_shape){"recurrent_in", width, model->hidden, input_width(whole),
                                       .parts = {{"qkv", width - values}, {"z", values}}});
    if (own.rule == SMF_RULE_GATED_DELTA)
        smf_rank_add_gemm(rank, SMF_GEMM_RECURRENT_GATES,
                          (smf_gemm_shape){"recurrent_gates", 2 * (int64_t)own.heads, model->hidden,
                                           2 * (int64_t)whole->heads,
                                           .parts = {{"b", own.heads}, {"a", own.heads}}});
    smf_rank_add(rank, "convolution", SMF_OP_CONVOLUTION,
                 (smf_op_desc){.width = mixed_width(&own), .taps = (int32_t)model->taps});
    smf_rank_add(rank, "recurrence", SMF_OP_RECURRENCE, own);
    smf_rank_add(rank, "recurrent_norm", SMF_OP_NORM, gated_norm(rank, &own));
    smf_rank_add_gemm(rank, SMF_GEMM_RECURRENT_OUT,
                      (smf_gemm_shape){"recurrent_out", model->hidden, values, .k_shares = rank->ranks});
}
