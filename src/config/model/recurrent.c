/* A model's recurrent layers: a gated delta net, or Mamba 2. */
#include "config/model/families.h"
#include "target/spelling.h"

#include <inttypes.h>

/* JSON has no infinity, so transformers writes Infinity, or {"__float__": "Infinity"}. */
static double read_step_bound(smf_model_reader *in, const smf_node *limits, size_t index) {
    smf_node bound = smf_node_item(limits, index);
    const smf_node *number = bound.kind == SMF_NODE_MAP ? smf_node_find(&bound, "__float__") : &bound;
    double value = 0;
    if (number && number->text && smf_lists_word("Infinity inf", number->text))
        return 0;
    if (in->status == SMF_OK)
        in->status = smf_node_real(&bound, &value, in->error);
    return value;
}

static void read_mamba(smf_model_reader *in, smf_op_desc *recurrence) {
    recurrence->rule = SMF_RULE_MAMBA2;
    const smf_node *limits = smf_model_find(in, in->config, "mamba_dt_limit time_step_limit");
    if (limits && smf_node_length(limits) == 2) {
        recurrence->step_min = read_step_bound(in, limits, 0);
        recurrence->step_max = read_step_bound(in, limits, 1);
    } else if (limits && limits->kind != SMF_NODE_NULL) {
        SMF_MODEL_FAIL(in, limits->at, "%s must list the least time step and the largest", limits->key);
    }
    if (recurrence->value_dim > 0 || recurrence->heads == 0)
        return;
    int64_t width = smf_model_integer(in, "mamba_expand", 1, SMF_LIMIT_HEADS, 2) * in->model->hidden;
    if (width == 0 || width % recurrence->heads != 0 || width / recurrence->heads > SMF_LIMIT_HEAD_DIM)
        SMF_MODEL_FAIL(in, smf_model_place_of(in, SMF_DIM_STATE_HEADS),
                       "mamba_n_heads must divide mamba_expand * hidden_size, which is %" PRId64
                       ", into heads of 1 to %d values; correct one of them",
                       width, SMF_LIMIT_HEAD_DIM);
    else
        recurrence->value_dim = (int32_t)(width / recurrence->heads);
}

void smf_model_read_recurrent(smf_model_reader *in) {
    smf_op_desc *recurrence = &in->model->recurrence;
    *recurrence = (smf_op_desc){
        .heads = (int32_t)smf_model_main_dimension(in, SMF_DIM_STATE_HEADS),
        .kv_heads = (int32_t)smf_model_main_dimension(in, SMF_DIM_STATE_KEY_HEADS),
        .head_dim = (int32_t)smf_model_main_dimension(in, SMF_DIM_STATE_KEY_DIM),
        .value_dim = (int32_t)smf_model_main_dimension(in, SMF_DIM_STATE_VALUE_DIM),
    };
    in->model->taps = smf_model_main_dimension(in, SMF_DIM_TAPS);
    if (in->family->traits & SMF_FAMILY_MAMBA)
        read_mamba(in, recurrence);
    if (recurrence->kv_heads > 0 && recurrence->heads % recurrence->kv_heads != 0)
        SMF_MODEL_FAIL(
            in, smf_model_place_of(in, SMF_DIM_STATE_KEY_HEADS),
            "%d key heads or groups do not divide the %d heads of a recurrent layer; correct one of "
            "them",
            recurrence->kv_heads, recurrence->heads);
    bool has_own_key = in->family->layers == SMF_ONE_PART_EACH;
    if (!smf_lists_word("silu swish",
                        smf_model_text(in, has_own_key ? "mamba_hidden_act" : "hidden_act", "silu")))
        smf_model_lacks(in, "another activation than SiLU after its convolution");
}
