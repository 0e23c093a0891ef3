/* Each family's modules by name, and the formats that a scheme gives to the model's GEMMs through them. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "config/model/families.h"
#include "config/model/quantisation/scheme.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <string.h>

/* The names that checkpoints store. A GEMM lists the modules that it fuses, and # is an expert's index. Where
 * a row gives NULL, the first row's name holds. */
typedef struct module_row {
    const char *types;
    const char *layers;
    const char *gemms[SMF_GEMM_COUNT];
    const char *layer_class;
} module_row;

#define GRANITE_MLP "shared_mlp.input_linear", "shared_mlp.output_linear"
#define NEOX_MLP "mlp.dense_h_to_4h", "mlp.dense_4h_to_h"
#define FALCON_LAYER "self_attention.query_key_value", "self_attention.dense", NEOX_MLP
#define GPT2_LAYER "attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"
#define BERT_LAYER                                                                                           \
    "attention.self.query attention.self.key attention.self.value", "attention.output.dense",                \
        "intermediate.dense", "output.dense"

/* clang-format off */
static const module_row rows[] = {
    {"llama", "model.layers",
     {"self_attn.q_proj self_attn.k_proj self_attn.v_proj", "self_attn.o_proj",
      "mlp.gate_proj mlp.up_proj", "mlp.down_proj",
      "mlp.gate", "mlp.experts.#.gate_proj mlp.experts.#.up_proj", "mlp.experts.#.down_proj",
      "mlp.shared_expert.gate_proj mlp.shared_expert.up_proj", "mlp.shared_expert.down_proj",
      "lm_head", "model.decoder.project_in", "model.decoder.project_out",
      "mlp.shared_expert_gate", "mixer.fc1_latent_proj", "mixer.fc2_latent_proj",
      "self_attn.q_a_proj self_attn.kv_a_proj_with_mqa", "self_attn.q_b_proj",
      "self_attn.indexer.wq_b", "self_attn.indexer.wk", "self_attn.indexer.weights_proj",
      "linear_attn.in_proj_qkv linear_attn.in_proj_z", "linear_attn.in_proj_b linear_attn.in_proj_a", "linear_attn.out_proj",
      "model.per_layer_model_projection", "per_layer_input_gate", "per_layer_projection", "embedding_proj_layer"}, "Linear"},
    {"deepseek_v2 deepseek_v3 kimi_k2 deepseek_v32 mistral4 glm4_moe glm4_moe_lite glm_moe_dsa", NULL,
     {[SMF_GEMM_SHARED_UP] = "mlp.shared_experts.gate_proj mlp.shared_experts.up_proj", "mlp.shared_experts.down_proj"}, NULL},
    {"qwen3_next", NULL, {[SMF_GEMM_RECURRENT_IN] = "linear_attn.in_proj_qkvz", "linear_attn.in_proj_ba"}, NULL},
    {"llama4 llama4_text", NULL,
     {[SMF_GEMM_MLP_UP] = "feed_forward.gate_proj feed_forward.up_proj", "feed_forward.down_proj", "feed_forward.router",
      "feed_forward.experts.#.gate_proj feed_forward.experts.#.up_proj", "feed_forward.experts.#.down_proj",
      "feed_forward.shared_expert.gate_proj feed_forward.shared_expert.up_proj", "feed_forward.shared_expert.down_proj"}, NULL},
    {"gemma4 gemma4_text", NULL,
     {[SMF_GEMM_ROUTER] = "router.proj", "experts.#.gate_proj experts.#.up_proj", "experts.#.down_proj"}, NULL},
    {"nemotron_h", "backbone.layers",
     {"mixer.q_proj mixer.k_proj mixer.v_proj", "mixer.o_proj", "mixer.up_proj", "mixer.down_proj", "mixer.gate",
      "mixer.experts.#.up_proj", "mixer.experts.#.down_proj", "mixer.shared_experts.up_proj", "mixer.shared_experts.down_proj",
      [SMF_GEMM_RECURRENT_IN] = "mixer.in_proj", [SMF_GEMM_RECURRENT_OUT] = "mixer.out_proj"}, NULL},
    {"mixtral minimax_m2 phimoe", NULL,
     {[SMF_GEMM_ROUTER] = "block_sparse_moe.gate",
      "block_sparse_moe.experts.#.w1 block_sparse_moe.experts.#.w3", "block_sparse_moe.experts.#.w2"}, NULL},
    {"granitemoe granitemoeshared granitemoehybrid", NULL,
     {[SMF_GEMM_MLP_UP] = GRANITE_MLP, "block_sparse_moe.router.layer", "block_sparse_moe.input_linear",
      "block_sparse_moe.output_linear", GRANITE_MLP,
      [SMF_GEMM_RECURRENT_IN] = "mamba.in_proj", [SMF_GEMM_RECURRENT_OUT] = "mamba.out_proj"}, NULL},
    {"gpt_oss", NULL,
     {[SMF_GEMM_ROUTER] = "mlp.router", "mlp.experts.gate_up_proj", "mlp.experts.down_proj"}, NULL},
    {"phi",          NULL, {NULL, "self_attn.dense", "mlp.fc1", "mlp.fc2"}, NULL},
    {"phi3",         NULL, {"self_attn.qkv_proj", NULL, "mlp.gate_up_proj"}, NULL},
    {"glm glm4",     NULL, {NULL, NULL, "mlp.gate_up_proj"}, NULL},
    {"starcoder2",   NULL, {NULL, NULL, "mlp.c_fc", "mlp.c_proj"}, NULL},
    {"gpt2",         "transformer.h", {GPT2_LAYER}, "Conv1D"},
    {"gpt_bigcode",  "transformer.h", {GPT2_LAYER}, NULL},
    {"gptj",         "transformer.h",
     {"attn.q_proj attn.k_proj attn.v_proj", "attn.out_proj", "mlp.fc_in", "mlp.fc_out"}, NULL},
    {"gpt_neox",     "gpt_neox.layers",
     {"attention.query_key_value", "attention.dense", NEOX_MLP, [SMF_GEMM_LM_HEAD] = "embed_out"}, NULL},
    {"falcon",       "transformer.h", {FALCON_LAYER}, "FalconLinear"},
    {"bloom",        "transformer.h", {FALCON_LAYER}, NULL},
    {"opt",          "model.decoder.layers", {NULL, "self_attn.out_proj", "fc1", "fc2"}, NULL},
    {"mpt",          "transformer.blocks", {"attn.Wqkv", "attn.out_proj", "ffn.up_proj", "ffn.down_proj"}, NULL},
    {"modernbert",   NULL, {"attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo"}, NULL},
    {"bert",         "bert.encoder.layer", {BERT_LAYER, [SMF_GEMM_LM_HEAD] = "cls.predictions.decoder"}, NULL},
    {"roberta xlm-roberta", "roberta.encoder.layer", {BERT_LAYER, [SMF_GEMM_LM_HEAD] = "lm_head.decoder"}, NULL},
};
/* clang-format on */

#define OF_ROW(row, member) ((row)->member ? (row)->member : rows[0].member)

/* The class in architectures saved the weights, even where the model keeps the name of its model_type. */
static const module_row *row_of(const smf_family *family, const char *type) {
    char first[SMF_TYPE_SIZE];
    const char *types = family->types;
    if (!smf_lists_word(types, type) && smf_next_word(&types, first, sizeof first))
        type = first;
    for (size_t i = 0; i < SMF_COUNT_OF(rows); i++)
        if (smf_lists_word(rows[i].types, type))
            return &rows[i];
    return rows;
}

typedef struct walk {
    smf_model_reader *in;
    smf_scheme *scheme;
    const module_row *row;
    int64_t index;  /* of the layer */
    char layer[64]; /* the prefix of the modules' names, which is empty outside the layers */
} walk;

static void add_layer(const walk *at, smf_format_use *use) {
    use->count++;
    if (use->range_count > 0 && use->layers[use->range_count - 1].last + 1 >= at->index)
        use->layers[use->range_count - 1].last = at->index;
    else
        SMF_APPEND(at->in->arena, use->layers, use->range_count, (smf_layer_range){at->index, at->index});
}

static void count_use(const walk *at, smf_model_gemm gemm, smf_module_format format, int slice) {
    smf_format_uses *uses = &at->in->model->formats[gemm];
    at->in->model->is_quantised |= format.weights != SMF_WEIGHTS_DENSE;
    for (size_t i = 0; i < uses->count; i++) {
        if (uses->items[i].slice == slice && smf_same_format(uses->items[i].format, format)) {
            add_layer(at, &uses->items[i]);
            return;
        }
    }
    if (uses->count == SMF_LIMIT_GEMM_FORMATS) {
        smf_scheme_refuse(at->scheme, "more than the limit of %d formats for one operation",
                          SMF_LIMIT_GEMM_FORMATS);
        return;
    }
    smf_format_use use = {format, .slice = slice};
    add_layer(at, &use);
    SMF_APPEND(at->in->arena, uses->items, uses->count, use);
}

static const char *modules_of(const walk *at, smf_model_gemm gemm) {
    return OF_ROW(at->row, gemms[gemm]);
}

/* Counts the formats of the first so many modules of the list. */
static void visit_modules(const walk *at, smf_model_gemm gemm, const char *modules, int most,
                          int64_t expert) {
    smf_module_format parts[SMF_MOST_FUSED];
    int count = 0;
    bool differ = false;
    for (char module[64], name[160]; count < most && smf_next_word(&modules, module, sizeof module);
         count++) {
        const char *index = strchr(module, '#');
        if (index)
            smf_format(name, sizeof name, "%s%.*s%" PRId64 "%s", at->layer, (int)(index - module), module,
                       expert, index + 1);
        else
            smf_format(name, sizeof name, "%s%s", at->layer, module);
        parts[count] =
            smf_scheme_format_of(at->scheme, name, *at->layer ? OF_ROW(at->row, layer_class) : "Linear");
        differ |= !smf_same_format(parts[count], parts[0]);
    }
    for (int i = 0; i < count && (differ || i == 0); i++)
        count_use(at, gemm, parts[i], differ ? i + 1 : 0);
}

static void visit_as(const walk *at, smf_model_gemm gemm, smf_model_gemm named_as, int most) {
    visit_modules(at, gemm, modules_of(at, named_as), most, 0);
}

static void visit(const walk *at, smf_model_gemm gemm) {
    visit_as(at, gemm, gemm, SMF_MOST_FUSED);
}

static void visit_range(const walk *at, smf_model_gemm first, smf_model_gemm last) {
    for (smf_model_gemm gemm = first; gemm <= last; gemm++)
        visit(at, gemm);
}

static void visit_attention(const walk *at, unsigned parts) {
    const smf_model *model = at->in->model;
    bool is_apart = (parts & SMF_PART_LOCAL) && model->full_heads.head_dim > 0;
    bool lacks_v = (parts & SMF_PART_FULL) && model->full_heads.values_are_keys;
    if (model->latent.q_rank > 0) {
        visit_range(at, SMF_GEMM_QKV_A, SMF_GEMM_Q_B);
    } else if (model->latent.rank > 0) {
        visit_modules(at, SMF_GEMM_QKV_A, strchr(modules_of(at, SMF_GEMM_QKV_A), ' ') + 1, 1, 0);
        visit_as(at, SMF_GEMM_Q_B, SMF_GEMM_QKV, 1);
    } else if (parts & SMF_PART_SHARED_KV) {
        visit_as(at, is_apart ? SMF_GEMM_LOCAL_QUERY : SMF_GEMM_QUERY, SMF_GEMM_QKV, 1);
    } else {
        visit_as(at, is_apart ? SMF_GEMM_LOCAL_QKV : SMF_GEMM_QKV, SMF_GEMM_QKV, lacks_v ? 2 : 3);
    }
    visit_as(at, is_apart ? SMF_GEMM_LOCAL_ATTN_OUT : SMF_GEMM_ATTN_OUT, SMF_GEMM_ATTN_OUT, 1);
}

static void visit_experts(const walk *at) {
    const smf_model_experts *experts = &at->in->model->experts;
    visit(at, SMF_GEMM_ROUTER);
    int64_t stored = strchr(modules_of(at, SMF_GEMM_EXPERT_UP), '#') ? experts->routing.experts : 1;
    for (int64_t expert = 0; expert < stored && at->in->status == SMF_OK; expert++)
        for (smf_model_gemm gemm = SMF_GEMM_EXPERT_UP; gemm <= SMF_GEMM_EXPERT_DOWN; gemm++)
            visit_modules(at, gemm, modules_of(at, gemm), SMF_MOST_FUSED, expert);
    if (experts->shared_width > 0)
        visit_range(at, SMF_GEMM_SHARED_UP, SMF_GEMM_SHARED_DOWN);
    if (experts->has_shared_gate)
        visit(at, SMF_GEMM_SHARED_GATE);
    if (experts->input_width > 0)
        visit_range(at, SMF_GEMM_EXPERT_PROJECT_IN, SMF_GEMM_EXPERT_PROJECT_OUT);
}

static void visit_layer(const walk *at, unsigned parts) {
    const smf_model *model = at->in->model;
    if (parts & (SMF_PART_FULL | SMF_PART_LOCAL))
        visit_attention(at, parts);
    if (parts & SMF_PART_INDEXER)
        visit_range(at, SMF_GEMM_INDEXER_Q, SMF_GEMM_INDEXER_WEIGHTS);
    for (smf_model_gemm gemm = SMF_GEMM_RECURRENT_IN; gemm <= SMF_GEMM_RECURRENT_OUT; gemm++) {
        bool is_absent = gemm == SMF_GEMM_RECURRENT_GATES && model->recurrence.rule == SMF_RULE_MAMBA2;
        if ((parts & SMF_PART_RECURRENT) && !is_absent)
            visit(at, gemm);
    }
    if (parts & SMF_PART_MLP)
        visit_range(at, SMF_GEMM_MLP_UP, SMF_GEMM_MLP_DOWN);
    if (parts & SMF_PART_WIDE_MLP) {
        visit_as(at, SMF_GEMM_WIDE_UP, SMF_GEMM_MLP_UP, 2);
        visit_as(at, SMF_GEMM_WIDE_DOWN, SMF_GEMM_MLP_DOWN, 1);
    }
    if (parts & SMF_PART_EXPERTS)
        visit_experts(at);
    if (model->layer_input_width > 0)
        visit_range(at, SMF_GEMM_LAYER_INPUT_GATE, SMF_GEMM_LAYER_INPUT_OUT);
}

static void visit_model(walk *at) {
    const smf_model *model = at->in->model;
    if (model->retrieval_width > 0)
        visit(at, SMF_GEMM_RETRIEVAL);
    else if (model->vocabulary > 0)
        visit(at, SMF_GEMM_LM_HEAD);
    if (model->embedding_width != model->hidden)
        visit_range(at, SMF_GEMM_PROJECT_IN, SMF_GEMM_PROJECT_OUT);
    if (model->layer_input_width > 0)
        visit(at, SMF_GEMM_LAYER_INPUT_PROJECT);
    for (int64_t layer = 0; layer < model->layer_count && at->in->status == SMF_OK; layer++) {
        at->index = layer;
        smf_format(at->layer, sizeof at->layer, "%s.%" PRId64 ".", OF_ROW(at->row, layers), layer);
        visit_layer(at, model->layers[layer]);
    }
}

void smf_model_read_formats(smf_model_reader *in, const char *config_path) {
    smf_model *model = in->model;
    smf_scheme scheme;
    smf_scheme_read(in, config_path, &scheme);
    model->has_fp8_cache = scheme.has_fp8_cache;
    model->is_gptq_v2 = scheme.checkpoint_format && strcmp(scheme.checkpoint_format, "gptq_v2") == 0;
    if (in->status != SMF_OK || !scheme.method || scheme.is_refused)
        return;
    visit_model(&(walk){in, &scheme, row_of(in->family, model->type), 0, ""});
    /* A scheme may be for a vision tower alone, but more likely its names are not the ones known here. */
    bool has_targets = scheme.named.count > 0 || scheme.usual[SMF_ROLE_EXPERT].weights;
    if (!model->is_quantised && has_targets)
        smf_strings_add(&model->warnings, in->arena,
                        "the model's %s quantisation (%s) leaves every GEMM of a %s dense; check its lists "
                        "of modules, or list the operations under ops:",
                        scheme.method, scheme.place, model->type);
}
