/* The operations of a model's MLPs, dense and with experts. */
#include "config/model/ops/rank.h"

typedef struct mlp {
    const char *name;           /* its GEMMs add _up and _down */
    smf_model_gemm up, also_up; /* whose formats they have; those of down follow each */
    int64_t width, outer;       /* inside it on this rank, and of its input and output */
    const smf_op_desc *routing; /* of a grouped one */
} mlp;

/* A rank's share of the columns keeps the bits that they have in the whole GEMM. */
static void add_gemms(smf_rank *rank, mlp of) {
    int64_t n = rank->model->is_gated ? 2 * of.width : of.width;
    smf_gemm_shape up = {smf_arena_printf(rank->arena, "%s_up", of.name), n, of.outer, n * rank->ranks,
                         .parts = {{"gate", of.width}, {"up", of.width}}};
    smf_gemm_shape down = {smf_arena_printf(rank->arena, "%s_down", of.name), of.outer, of.width,
                           .k_shares = rank->ranks};
    if (of.routing) {
        up.experts = down.experts = of.routing->experts;
        up.top_k = down.top_k = of.routing->top_k;
        down.grouping = SMF_GROUPING_BY_CHOICE;
    }
    smf_rank_add_merged_gemm(rank, of.up, of.also_up, up);
    smf_rank_add_merged_gemm(rank, of.up + 1, of.also_up + 1, down);
}

static void add_routed_experts(smf_rank *rank, int64_t width) {
    const smf_model *model = rank->model;
    const smf_model_experts *experts = &model->experts;
    int64_t outer = experts->input_width > 0 ? experts->input_width : model->hidden;
    smf_op_desc routing = experts->routing;
    routing.input_dtype = SMF_DTYPE_F32;
    smf_rank_add_gemm(rank, SMF_GEMM_ROUTER, (smf_gemm_shape){"router", routing.experts, .k = model->hidden});
    smf_rank_add(rank, "routing", SMF_OP_ROUTING, routing);
    add_gemms(rank, (mlp){"expert", SMF_GEMM_EXPERT_UP, SMF_GEMM_EXPERT_UP, width, outer, NULL});
    add_gemms(rank, (mlp){"grouped", SMF_GEMM_EXPERT_UP, SMF_GEMM_EXPERT_UP, width, outer, &routing});
    smf_rank_add(rank, "combine", SMF_OP_COMBINE, (smf_op_desc){.width = outer, .top_k = routing.top_k});
    if (experts->input_width > 0) {
        smf_rank_add_gemm(rank, SMF_GEMM_EXPERT_PROJECT_IN,
                          (smf_gemm_shape){"expert_project_in", outer, .k = model->hidden});
        smf_rank_add_gemm(rank, SMF_GEMM_EXPERT_PROJECT_OUT,
                          (smf_gemm_shape){"expert_project_out", model->hidden, .k = outer});
    }
}

/* A shared expert is a dense MLP, and has its names where they are free or mean the same shapes. */
void smf_rank_add_mlps(smf_rank *rank) {
    const smf_model *model = rank->model;
    int64_t hidden = model->hidden;
    int64_t dense = smf_rank_share(rank, model->mlp_width, "MLP channels");
    int64_t routed = smf_rank_share(rank, model->experts.width, "channels in an expert");
    int64_t shared = smf_rank_share(rank, model->experts.shared_width, "channels in the shared expert");
    bool is_shared_apart = shared > 0 && dense > 0 && shared != dense;
    if (dense > 0)
        add_gemms(rank, (mlp){"mlp", SMF_GEMM_MLP_UP, shared == dense ? SMF_GEMM_SHARED_UP : SMF_GEMM_MLP_UP,
                              dense, hidden, NULL});
    if (routed > 0)
        add_routed_experts(rank, routed);
    if (shared > 0 && shared != dense)
        add_gemms(rank, (mlp){is_shared_apart ? "shared_expert" : "mlp", SMF_GEMM_SHARED_UP,
                              SMF_GEMM_SHARED_UP, shared, hidden, NULL});
    if (model->experts.has_shared_gate)
        smf_rank_add_gemm(rank, SMF_GEMM_SHARED_GATE, (smf_gemm_shape){"shared_expert_gate", 1, .k = hidden});
    if (dense > 0 || shared > 0)
        smf_rank_add_activation(rank, "activation", dense > 0 ? dense : shared, model->is_gated);
    if (routed > 0)
        smf_rank_add_activation(rank, "expert_activation", routed, model->is_gated);
    if (is_shared_apart)
        smf_rank_add_activation(rank, "shared_expert_activation", shared, model->is_gated);
    if (smf_model_has(model, SMF_PART_WIDE_MLP, 0)) {
        add_gemms(rank, (mlp){"wide_mlp", SMF_GEMM_WIDE_UP, SMF_GEMM_WIDE_UP, 2 * dense, hidden, NULL});
        smf_rank_add_activation(rank, "wide_activation", 2 * dense, model->is_gated);
    }
}
