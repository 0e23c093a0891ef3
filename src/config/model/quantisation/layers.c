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
      "lm_head", "model.decoder.project_in", "model.decoder.project_out"}, "Linear"},
    {"mixtral minimax_m2 phimoe", NULL,
     {[SMF_GEMM_ROUTER] = "block_sparse_moe.gate",
      "block_sparse_moe.experts.#.w1 block_sparse_moe.experts.#.w3", "block_sparse_moe.experts.#.w2"}, NULL},
    {"granitemoe granitemoeshared", NULL,
     {[SMF_GEMM_ROUTER] = "block_sparse_moe.router.layer", "block_sparse_moe.input_linear",
      "block_sparse_moe.output_linear", "shared_mlp.input_linear", "shared_mlp.output_linear"}, NULL},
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

static void visit(const walk *at, smf_model_gemm gemm, int64_t expert) {
    smf_module_format parts[SMF_MOST_FUSED];
    int count = 0;
    bool differ = false;
    const char *modules = OF_ROW(at->row, gemms[gemm]);
    for (char module[64], name[160]; smf_next_word(&modules, module, sizeof module); count++) {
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

static void visit_layer(const walk *at, bool has_experts) {
    const smf_model *model = at->in->model;
    visit(at, SMF_GEMM_QKV, 0);
    visit(at, SMF_GEMM_ATTN_OUT, 0);
    if (!has_experts) {
        visit(at, SMF_GEMM_MLP_UP, 0);
        visit(at, SMF_GEMM_MLP_DOWN, 0);
        return;
    }
    visit(at, SMF_GEMM_ROUTER, 0);
    int64_t stored = strchr(OF_ROW(at->row, gemms[SMF_GEMM_EXPERT_UP]), '#') ? model->experts : 1;
    for (int64_t expert = 0; expert < stored && at->in->status == SMF_OK; expert++) {
        visit(at, SMF_GEMM_EXPERT_UP, expert);
        visit(at, SMF_GEMM_EXPERT_DOWN, expert);
    }
    if (model->shared_expert_width > 0) {
        visit(at, SMF_GEMM_SHARED_UP, 0);
        visit(at, SMF_GEMM_SHARED_DOWN, 0);
    }
}

static void visit_model(walk *at, const smf_family *family) {
    const smf_model *model = at->in->model;
    if (model->vocabulary > 0)
        visit(at, SMF_GEMM_LM_HEAD, 0);
    if (model->embedding_width != model->hidden) {
        visit(at, SMF_GEMM_PROJECT_IN, 0);
        visit(at, SMF_GEMM_PROJECT_OUT, 0);
    }
    int64_t layers = smf_max(1, smf_model_dimension(at->in, family, SMF_DIM_LAYERS));
    smf_layer_set dense = {0};
    if (model->experts > 0 && family->keys[SMF_DIM_EXPERT_WIDTH])
        smf_model_find_dense_layers(at->in, layers, &dense);
    for (int64_t layer = 0; layer < layers && at->in->status == SMF_OK; layer++) {
        at->index = layer;
        smf_format(at->layer, sizeof at->layer, "%s.%" PRId64 ".", OF_ROW(at->row, layers), layer);
        visit_layer(at, model->experts > 0 && !smf_layer_set_has(&dense, layer));
    }
}

void smf_model_read_formats(smf_model_reader *in, const smf_family *family, const char *config_path) {
    smf_model *model = in->model;
    smf_scheme scheme;
    smf_scheme_read(in, config_path, &scheme);
    model->has_fp8_cache = scheme.has_fp8_cache;
    model->is_gptq_v2 = scheme.checkpoint_format && strcmp(scheme.checkpoint_format, "gptq_v2") == 0;
    if (in->status != SMF_OK || !scheme.method || scheme.is_refused)
        return;
    visit_model(&(walk){in, &scheme, row_of(family, model->type), 0, ""}, family);
    /* A scheme may be for a vision tower alone, but more likely its names are not the ones known here. */
    bool has_targets = scheme.named.count > 0 || scheme.usual[SMF_ROLE_EXPERT].weights;
    if (!model->is_quantised && has_targets)
        smf_strings_add(&model->warnings, in->arena,
                        "the model's %s quantisation (%s) leaves every GEMM of a %s dense; check its lists "
                        "of modules, or list the operations under ops:",
                        scheme.method, scheme.place, model->type);
}
