/* A model's MLPs: which layers have experts, their sizes, and how a token's are chosen. */
#include "base/arithmetic.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <string.h>

static void set_sparse(smf_model *model, int64_t layer, bool is_sparse) {
    model->layers[layer] &= (uint8_t) ~(SMF_PART_MLP | SMF_PART_EXPERTS);
    model->layers[layer] |= is_sparse ? SMF_PART_EXPERTS : SMF_PART_MLP;
}

static void set_each_nth_sparse(smf_model_reader *in, const char *key) {
    int64_t step = smf_max(1, smf_model_integer(in, key, 1, SMF_LIMIT_LAYERS, 1));
    for (int64_t layer = 0; layer < in->model->layer_count; layer++)
        set_sparse(in->model, layer, (layer + 1) % step == 0);
}

static void set_listed(smf_model_reader *in, const smf_node *listed, bool is_sparse) {
    for (size_t i = 0; listed && in->status == SMF_OK && i < smf_node_length(listed); i++) {
        smf_node item = smf_node_item(listed, i);
        int64_t layer = in->model->layer_count;
        in->status = smf_node_integer(&item, 0, INT32_MAX, &layer, in->error);
        if (layer < in->model->layer_count)
            set_sparse(in->model, layer, is_sparse);
    }
}

static void follow_mlp_layer_types(smf_model_reader *in) {
    const smf_node *types = smf_model_find(in, in->config, "mlp_layer_types");
    int64_t count = types ? smf_min((int64_t)smf_node_length(types), in->model->layer_count) : 0;
    for (int64_t layer = 0; layer < count; layer++) {
        smf_node type = smf_node_item(types, (size_t)layer);
        const char *name = smf_model_item_text(in, &type);
        if (!smf_lists_word("dense sparse", name))
            SMF_MODEL_FAIL(in, type.at, "each of mlp_layer_types must be dense or sparse, not '%s'",
                           smf_shown(name).text);
        set_sparse(in->model, layer, strcmp(name, "sparse") == 0);
    }
}

static void choose_sparse_layers(smf_model_reader *in) {
    smf_model *model = in->model;
    unsigned traits = in->family->router.traits;
    const smf_node *moe_layers = smf_model_find(in, in->config, "moe_layers");
    if (traits & SMF_ROUTER_BESIDE_MLP) {
        for (int64_t layer = 0; layer < model->layer_count; layer++)
            model->layers[layer] |= SMF_PART_EXPERTS;
    } else if (traits & SMF_ROUTER_SPARSE_STEP) {
        set_each_nth_sparse(in, "decoder_sparse_step");
        set_listed(in, smf_model_find(in, in->config, "mlp_only_layers"), false);
    } else if ((traits & SMF_ROUTER_MOE_LAYERS) && moe_layers && moe_layers->kind != SMF_NODE_NULL) {
        set_listed(in, moe_layers, true);
    } else if (traits & SMF_ROUTER_MOE_LAYERS) {
        set_each_nth_sparse(in, "interleave_moe_layer_step");
    } else {
        int64_t dense = smf_model_dimension(in, SMF_DIM_DENSE_LAYERS);
        for (int64_t layer = 0; layer < model->layer_count; layer++)
            set_sparse(model, layer, layer >= dense);
        if (traits & SMF_ROUTER_MLP_LAYER_TYPES)
            follow_mlp_layer_types(in);
    }
}

/* The authors' own code obeys these keys, and transformers does not. So only its choices are planned. */
static void refuse_other_routing(smf_model_reader *in, const char *key, const char *known) {
    const char *value = smf_model_text(in, key, "");
    if (*value && !smf_lists_word(known, value))
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model's %s, '%s', is not its family's; correct it, or list the operations under "
                        "ops: instead of naming the model",
                        key, smf_shown(value).text);
}

static void read_groups(smf_model_reader *in, smf_op_desc *routing) {
    bool has_method = in->family->router.traits & SMF_ROUTER_METHOD_KEY;
    refuse_other_routing(in, "scoring_func", routing->scoring == SMF_SCORING_SIGMOID ? "sigmoid" : "softmax");
    refuse_other_routing(in, "topk_method", has_method ? "greedy group_limited_greedy" : "noaux_tc");
    if (smf_model_integer(in, "moe_layer_freq", 1, INT32_MAX, 1) > 1)
        smf_model_lacks(in, "dense layers between those with experts (moe_layer_freq)");
    if (has_method && smf_model_bool(in, "norm_topk_prob", false))
        smf_model_lacks(in, "normalised weights (norm_topk_prob) in a family that has none");
    if (has_method && strcmp(smf_model_text(in, "topk_method", ""), "group_limited_greedy") != 0)
        return;
    routing->groups_by_max = has_method;
    routing->groups = (int32_t)smf_model_dimension(in, SMF_DIM_GROUPS);
    routing->top_groups = (int32_t)smf_model_dimension(in, SMF_DIM_TOP_GROUPS);
    if (routing->groups <= 1) /* with one group, topk_group chooses nothing */
        routing->top_groups = routing->groups;
}

static void read_routing(smf_model_reader *in, int64_t experts) {
    const smf_router *router = &in->family->router;
    smf_op_desc *routing = &in->model->experts.routing;
    *routing = (smf_op_desc){
        .experts = (int32_t)experts,
        .top_k = (int32_t)smf_model_main_dimension(in, SMF_DIM_TOP_K),
        .scoring = router->scoring,
        .normalize = router->traits & SMF_ROUTER_NORMALIZES,
    };
    if (routing->top_k > experts)
        SMF_MODEL_FAIL(in, smf_model_place_of(in, SMF_DIM_TOP_K),
                       "a token takes %d experts (%s), and the model has %" PRId64 "; correct one of them",
                       routing->top_k, in->family->keys[SMF_DIM_TOP_K], experts);
    if (router->traits & SMF_ROUTER_NORMALIZE_KEY)
        routing->normalize = smf_model_bool(in, "norm_topk_prob", routing->normalize);
    if (router->scale > 0)
        routing->scale = smf_model_positive(in, "routed_scaling_factor", router->scale);
    if (router->scoring == SMF_SCORING_SPARSE_MIXER)
        routing->epsilon = smf_model_real(in, "router_jitter_noise", 0.01);
    if (in->family->keys[SMF_DIM_GROUPS])
        read_groups(in, routing);
}

static void read_widths(smf_model_reader *in) {
    smf_model_experts *experts = &in->model->experts;
    bool has_own_width = in->family->keys[SMF_DIM_EXPERT_WIDTH];
    experts->width = smf_model_main_dimension(in, has_own_width ? SMF_DIM_EXPERT_WIDTH : SMF_DIM_MLP_WIDTH);
    experts->input_width = smf_model_dimension(in, SMF_DIM_EXPERT_INPUT);
    experts->shared_width = smf_model_dimension(in, SMF_DIM_SHARED_WIDTH) +
                            smf_model_dimension(in, SMF_DIM_SHARED_EXPERTS) * experts->width;
    experts->has_shared_gate =
        experts->shared_width > 0 && (in->family->router.traits & SMF_ROUTER_SHARED_GATE);
}

void smf_model_read_experts(smf_model_reader *in) {
    smf_model *model = in->model;
    bool is_switched = in->family->router.traits & SMF_ROUTER_BESIDE_MLP;
    bool are_listed = in->family->layers == SMF_ONE_PART_EACH;
    bool are_certain = is_switched ? smf_model_bool(in, "enable_moe_block", false)
                                   : smf_model_has(model, SMF_PART_EXPERTS, 0);
    int64_t experts = are_certain   ? smf_model_main_dimension(in, SMF_DIM_EXPERTS)
                      : is_switched ? 0
                                    : smf_model_dimension(in, SMF_DIM_EXPERTS);
    if (experts > 0 && !are_listed)
        choose_sparse_layers(in);
    if (smf_model_has(model, SMF_PART_EXPERTS, 0)) {
        read_widths(in);
        read_routing(in, experts);
    }
    model->is_gated = in->family->traits & SMF_FAMILY_GATED;
    if (smf_model_has(model, SMF_PART_MLP, 0)) {
        int64_t width = smf_model_main_dimension(in, SMF_DIM_MLP_WIDTH);
        model->mlp_width = width > 0 ? width : 4 * model->hidden;
    }
}
