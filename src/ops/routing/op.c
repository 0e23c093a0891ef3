#include "ops/kind.h"
#include "routing/layout.h"

#define ARG(member) SMF_MEMBER(smf_routing_args, member)

static const char *const scorings[] = {[SMF_SCORING_SOFTMAX] = "softmax",
                                       [SMF_SCORING_SIGMOID] = "sigmoid",
                                       [SMF_SCORING_SQRT_SOFTPLUS] = "sqrt_softplus",
                                       [SMF_SCORING_TOP_SOFTMAX] = "top_softmax",
                                       [SMF_SCORING_TOP_SIGMOID] = "top_sigmoid",
                                       [SMF_SCORING_SPARSE_MIXER] = "sparse_mixer",
                                       NULL};

const char *smf_scoring_name(smf_scoring scoring) {
    return smf_choice_name(scorings, scoring);
}

static double one(const smf_op_desc *op) {
    (void)op;
    return 1;
}

static double every_group(const smf_op_desc *op) {
    return op->groups;
}

static const smf_field fields[] = {
    {SMF_DESC(experts), 33, SMF_FIELD_INTEGER, 1, SMF_ROUTING_MAX_EXPERTS, .is_required = true,
     .mistaken_names = "n width num_experts num_local_experts n_routed_experts"},
    {SMF_DESC(top_k), 34, SMF_FIELD_INTEGER, 1, SMF_ROUTING_MAX_CHOICES, .is_required = true,
     .mistaken_names = "k topk num_experts_per_tok", .meaning = "The experts that each token takes"},
    {SMF_DESC(scoring), 35, SMF_FIELD_CHOICE, .choices = scorings, .mistaken_names = "function scoring_func",
     .meaning = "How logits become scores; top_softmax and top_sigmoid score only the chosen"},
    {SMF_DESC(groups), 36, SMF_FIELD_INTEGER, 1, SMF_ROUTING_MAX_GROUPS, .default_of = one,
     .default_text = "1", .mistaken_names = "n_group num_expert_group",
     .meaning = "Equal runs of experts, each scored by the sum of its two best"},
    {SMF_DESC(top_groups), 37, SMF_FIELD_INTEGER, 1, SMF_ROUTING_MAX_GROUPS, .default_of = every_group,
     .default_text = "groups", .mistaken_names = "topk_group",
     .meaning = "Experts are chosen within this many of the best groups"},
    {SMF_DESC(groups_by_max), 52, SMF_FIELD_FLAG,
     .meaning = "A group is scored by its best expert alone, as in DeepSeek V2"},
    {SMF_DESC(normalize), 38, SMF_FIELD_FLAG, .mistaken_names = "norm_topk_prob renormalize normalise",
     .meaning = "The weights of the chosen are divided by their sum"},
    {SMF_DESC(scale), 13, SMF_FIELD_REAL, .default_of = one, .default_text = "1",
     .mistaken_names = "routed_scaling_factor", .meaning = "Then they are multiplied by this"},
    {SMF_DESC(epsilon), 18, SMF_FIELD_REAL, .mistaken_names = "jitter jitter_eps router_jitter_noise",
     .meaning = "The sparse mixer's jitter"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->experts % op->groups != 0)
        return SMF_BROKEN_RULE(error, "%d experts do not divide into %d groups; change groups", op->experts,
                               op->groups);
    if (op->top_groups > op->groups)
        return SMF_BROKEN_RULE(error, "top_groups is %d; give at most groups, which is %d", op->top_groups,
                               op->groups);
    int32_t group_size = op->experts / op->groups;
    if (op->top_k > op->top_groups * group_size)
        return SMF_BROKEN_RULE(error, "top_k is %d, but there are only %d experts to choose from; lower it",
                               op->top_k, op->top_groups * group_size);
    if (op->top_groups < op->groups && group_size == 1 && !op->groups_by_max)
        return SMF_BROKEN_RULE(error, "a group of one expert has no two best; set groups_by_max: true");
    if (op->scoring == SMF_SCORING_SPARSE_MIXER && op->groups > 1)
        return SMF_BROKEN_RULE(error, "the sparse mixer has no groups; leave them out");
    if (op->scoring != SMF_SCORING_SPARSE_MIXER && op->epsilon != 0)
        return SMF_BROKEN_RULE(error, "epsilon is the sparse mixer's jitter; leave it out for %s",
                               smf_scoring_name(op->scoring));
    return SMF_OK;
}

static int64_t takes_bias(const smf_op_desc *op) {
    return op->scoring != SMF_SCORING_SPARSE_MIXER;
}

static const smf_constant constants[] = {{"takes_bias", takes_bias}, {NULL, NULL}};

static const smf_size sizes[] = {{ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(logits),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "experts"},
     {ARG(logits_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .stated_dtype = ARG(input_dtype)},
    {ARG(bias),
     SMF_READ,
     SMF_DTYPE_F32,
     {"experts"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .only_if = "takes_bias",
     .refusal = "the sparse mixer chooses by the logits alone; leave out bias"},
    {ARG(expert_scale),
     SMF_READ,
     SMF_DTYPE_F32,
     {"experts"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL},
    {ARG(weights), SMF_WRITTEN, SMF_OUTPUT_TYPE, {"tokens", "top_k"}, .alignment = SMF_ELEMENT_ALIGNED},
    {ARG(expert_ids), SMF_WRITTEN, SMF_FORMAT_INT32, {"tokens", "top_k"}, .alignment = SMF_ELEMENT_ALIGNED},
    {.pointer.name = NULL},
};

const smf_kind smf_routing_kind = {
    .name = "routing",
    .summary = "Gives the f32 weights of each token's best experts, and their indices.",
    .mistaken_names = "router topk top_k moe",
    .fields = fields,
    .check = check,
    .constants = constants,
    .output_dtype = SMF_DTYPE_F32,
    SMF_ARGS(smf_routing_args),
    .sizes = sizes,
    .operands = operands,
};
