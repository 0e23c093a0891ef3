/* From a config.json to a model, by the family's row of the table. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "config/limits.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <smforge/config.h>

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static const int64_t dimension_limits[SMF_DIM_COUNT] = {
    [SMF_DIM_HIDDEN] = SMF_LIMIT_WIDTH,
    [SMF_DIM_HEADS] = SMF_LIMIT_HEADS,
    [SMF_DIM_KV_HEADS] = SMF_LIMIT_HEADS,
    [SMF_DIM_HEAD_DIM] = SMF_LIMIT_HEAD_DIM,
    [SMF_DIM_MLP_WIDTH] = SMF_LIMIT_WIDTH,
    [SMF_DIM_VOCABULARY] = SMF_LIMIT_WIDTH,
    [SMF_DIM_LAYERS] = SMF_LIMIT_LAYERS,
    [SMF_DIM_CONTEXT] = INT32_MAX,
    [SMF_DIM_WINDOW] = INT32_MAX,
    [SMF_DIM_EXPERTS] = SMF_LIMIT_WIDTH,
    [SMF_DIM_EXPERT_WIDTH] = SMF_LIMIT_WIDTH,
    [SMF_DIM_RULE_LAYERS] = INT32_MAX,
};

/* Which of two names for one size counts in transformers differs from family to family. */
static void refuse_other_values(smf_model_reader *in, const char *keys, int64_t value) {
    const smf_node *first = smf_model_find(in, in->config, keys);
    for (char key[64]; smf_next_word(&keys, key, sizeof key);) {
        const smf_node *node = smf_model_find(in, in->config, key);
        if (node && node->kind != SMF_NODE_NULL && smf_model_integer(in, key, 0, INT32_MAX, 0) != value)
            SMF_MODEL_FAIL(in, node->key_at,
                           "the key '%s' repeats '%s' from line %d with another value; keep one", key,
                           first->key, first->key_at.line);
    }
}

int64_t smf_model_dimension(smf_model_reader *in, const smf_family *family, smf_dimension which) {
    if (!family->keys[which])
        return family->defaults[which];
    int64_t min = which == SMF_DIM_WINDOW || which == SMF_DIM_RULE_LAYERS || which == SMF_DIM_EXPERTS ? 0 : 1;
    int64_t value =
        smf_model_integer(in, family->keys[which], min, dimension_limits[which], family->defaults[which]);
    /* A model may well give the length that it was trained on beside the longest that it takes. */
    if (which != SMF_DIM_CONTEXT)
        refuse_other_values(in, family->keys[which], value);
    return value;
}

/* transformers leaves defaults out of a nested config, but never out of a whole file: there a missing size is
 * more likely a mistake. */
static int64_t main_dimension(smf_model_reader *in, const smf_family *family, smf_dimension which) {
    const char *keys = family->keys[which];
    int64_t value = smf_model_dimension(in, family, which);
    if (!keys || family->defaults[which] == 0)
        return value;
    const smf_node *node = smf_model_find(in, in->config, keys);
    int length = (int)strcspn(keys, " ");
    bool is_left_out = !node && in->config == in->root;
    if (value == 0 || (is_left_out && (which == SMF_DIM_HIDDEN || which == SMF_DIM_HEADS)))
        SMF_MODEL_FAIL(in, node ? node->at : in->config->at, "the model gives no %.*s; add it", length, keys);
    else if (is_left_out)
        smf_strings_add(&in->model->warnings, in->arena,
                        "the model gives no %.*s, so its family's default of %" PRId64 " is used; add it",
                        length, keys, value);
    return value;
}

static smf_location place_of(smf_model_reader *in, const char *keys) {
    const smf_node *node = keys ? smf_model_find(in, in->config, keys) : NULL;
    return node ? node->at : in->config->at;
}

static void read_heads(smf_model_reader *in, const smf_family *family) {
    smf_model *model = in->model;
    model->hidden = model->embedding_width = main_dimension(in, family, SMF_DIM_HIDDEN);
    model->heads = main_dimension(in, family, SMF_DIM_HEADS);
    model->kv_heads = smf_model_dimension(in, family, SMF_DIM_KV_HEADS);
    model->head_dim = smf_model_dimension(in, family, SMF_DIM_HEAD_DIM);
    if (model->kv_heads == 0)
        model->kv_heads = model->heads;
    if (model->head_dim > 0 || model->heads == 0)
        return;
    model->head_dim = model->hidden / model->heads;
    if (model->hidden % model->heads != 0)
        SMF_MODEL_FAIL(in, place_of(in, family->keys[SMF_DIM_HEADS]),
                       "%" PRId64 " attention heads do not divide the hidden_size of %" PRId64
                       "; correct one of them, or give head_dim",
                       model->heads, model->hidden);
}

static void add_layer(smf_layer_set *set, int64_t layer) {
    set->bits[layer / 8] |= (uint8_t)(1 << layer % 8);
}

/* Every decoder_sparse_step-th layer has experts, unless mlp_only_layers lists it. */
int64_t smf_model_find_dense_layers(smf_model_reader *in, int64_t layers, smf_layer_set *dense) {
    int64_t step = smf_max(1, smf_model_integer(in, "decoder_sparse_step", 1, SMF_LIMIT_LAYERS, 1));
    const smf_node *listed = smf_model_find(in, in->config, "mlp_only_layers");
    for (size_t i = 0; listed && in->status == SMF_OK && i < smf_node_length(listed); i++) {
        smf_node item = smf_node_item(listed, i);
        int64_t layer = layers;
        in->status = smf_node_integer(&item, 0, INT32_MAX, &layer, in->error);
        if (layer < layers)
            add_layer(dense, layer);
    }
    int64_t count = 0;
    for (int64_t layer = 0; layer < layers; layer++) {
        if ((layer + 1) % step != 0)
            add_layer(dense, layer);
        count += smf_layer_set_has(dense, layer);
    }
    return count;
}

/* For a family whose experts have a width of their own. Tells whether some layers are dense. */
static bool read_sparse_layers(smf_model_reader *in, const smf_family *family) {
    int64_t layers = smf_max(1, smf_model_dimension(in, family, SMF_DIM_LAYERS));
    int64_t expert_layers = layers - smf_model_find_dense_layers(in, layers, &(smf_layer_set){0});
    if (expert_layers == 0)
        in->model->experts = 0;
    else
        in->model->expert_width = main_dimension(in, family, SMF_DIM_EXPERT_WIDTH);
    return expert_layers < layers;
}

static void read_mlp(smf_model_reader *in, const smf_family *family) {
    smf_model *model = in->model;
    model->is_gated = family->traits & SMF_FAMILY_GATED;
    model->experts = smf_model_dimension(in, family, SMF_DIM_EXPERTS);
    if (model->experts > 0 && !family->keys[SMF_DIM_EXPERT_WIDTH]) {
        model->expert_width = main_dimension(in, family, SMF_DIM_MLP_WIDTH);
    } else if (model->experts == 0 || read_sparse_layers(in, family)) {
        int64_t width = main_dimension(in, family, SMF_DIM_MLP_WIDTH);
        model->mlp_width = width > 0 ? width : 4 * model->hidden;
    }
}

/* A key that a multimodal config may have at either level. */
static const smf_node *find_at_either_level(smf_model_reader *in, const char *keys) {
    const smf_node *node = smf_model_find(in, in->root, keys);
    if (!node || node->kind == SMF_NODE_NULL)
        node = smf_model_find(in, in->config, keys);
    return node && node->kind != SMF_NODE_NULL ? node : NULL;
}

static bool is_switched_off(smf_model_reader *in, const char *key) {
    const smf_node *node = smf_model_find(in, in->config, key);
    return node && node->kind != SMF_NODE_NULL && !smf_model_bool(in, key, true);
}

static void read_dtype(smf_model_reader *in, const smf_family *family) {
    const smf_node *node = find_at_either_level(in, "dtype torch_dtype");
    if (family->traits & SMF_FAMILY_BF16)
        in->model->dtype = SMF_DTYPE_BF16;
    if (node && (!node->text || smf_dtype_parse(node->text, &in->model->dtype, NULL) != SMF_OK))
        smf_model_doubt(in, SMF_ANSWER_DTYPE, false,
                        "the model's %s, '%s', is not a type that smforge has; choose one with dtype:",
                        node->key, smf_shown(node->text ? node->text : "...").text);
    else if (!node && (family->traits & SMF_FAMILY_UNSTABLE_IN_F16))
        smf_model_doubt(in, SMF_ANSWER_DTYPE, false,
                        "the model gives no dtype, and its family is unstable in the default, f16; set dtype "
                        "to bf16, or to f16 if that is meant");
}

static void check_shapes(smf_model_reader *in, const smf_family *family) {
    const smf_model *model = in->model;
    if (model->kv_heads == 0 || model->heads % model->kv_heads != 0)
        SMF_MODEL_FAIL(in, place_of(in, family->keys[SMF_DIM_KV_HEADS]),
                       "%" PRId64 " KV heads (num_key_value_heads) do not divide the %" PRId64
                       " attention heads; correct one of them",
                       model->kv_heads, model->heads);
}

/* Fills the model as one of this family. */
static void read_as(smf_model_reader *in, const smf_family *family, const char *type) {
    *in->model = (smf_model){.type = smf_arena_strdup(in->arena, type)};
    read_heads(in, family);
    read_mlp(in, family);
    smf_model_read_windows(in, family);
    in->model->vocabulary = main_dimension(in, family, SMF_DIM_VOCABULARY);
    in->model->max_context = smf_min(smf_model_dimension(in, family, SMF_DIM_CONTEXT), SMF_LIMIT_CONTEXT);
    read_dtype(in, family);
    smf_model_read_rows(in, family->rows);
    in->model->non_causal = is_switched_off(in, "is_causal");
    if (family->adjust)
        family->adjust(in);
    smf_model_check_extensions(in);
    check_shapes(in, family);
}

static bool computes_the_same(const smf_model *a, const smf_model *b) {
#define SAME(field) (a->field == b->field)
    return SAME(hidden) && SAME(heads) && SAME(kv_heads) && SAME(head_dim) && SAME(has_full_attention) &&
           SAME(window) && SAME(scale) && SAME(softcap) && SAME(non_causal) && SAME(is_gated) &&
           SAME(mlp_width) && SAME(experts) && SAME(expert_width) && SAME(shared_expert_width) &&
           SAME(vocabulary) && SAME(embedding_width) && SAME(rows.norm) && SAME(rows.epsilon) &&
           SAME(rows.weight_plus_one) && SAME(rows.qk_norm) && SAME(rows.rotary_dim) &&
           SAME(rows.interleaved) && SAME(rows.has_function) && SAME(rows.function) &&
           SAME(unsupported.count);
#undef SAME
}

/* The class in architectures saved the weights, so it decides the layers. As in vLLM, model_type still
 * decides the sizes that the config leaves out. */
static void read_against_type(smf_model_reader *in, const smf_family *declared, const char *declared_type,
                              smf_family family, const char *type, const char *class_name) {
    memcpy(family.defaults, declared->defaults, SMF_DIM_RULE_LAYERS * sizeof *family.defaults);
    read_as(in, &family, type);

    smf_model as_declared;
    smf_model_reader other = *in;
    other.model = &as_declared;
    other.error = &(smf_error){0};
    read_as(&other, declared, declared_type);
    if (other.status == SMF_OK && computes_the_same(in->model, &as_declared))
        *in->model = as_declared;
    else
        smf_strings_add(
            &in->model->warnings, in->arena,
            "the model is planned as the %s that its architectures names (%s), which differs from "
            "the %s of its model_type; correct whichever of the two is wrong",
            type, smf_shown(class_name).text, declared_type);
}

/* NULL unless architectures names a class of another known family. */
static const smf_family *family_by_class(smf_model_reader *in, const smf_family *declared,
                                         const char **class_name, char type[SMF_TYPE_SIZE]) {
    *class_name = smf_model_class(in, in->config);
    if (!**class_name)
        *class_name = smf_model_class(in, in->root);
    const smf_family *family = smf_family_of_class(*class_name, type);
    return family == declared ? NULL : family;
}

/* A multimodal model keeps its language model in text_config, whose own model_type comes first. */
static const smf_family *read_language_model(smf_model_reader *in, const char *outer_type) {
    const smf_node *nested = smf_model_find(in, in->root, "text_config");
    if (nested && nested->kind == SMF_NODE_MAP)
        in->config = nested;
    const char *type = smf_model_text(in, "model_type", smf_wrapped_type(outer_type));
    const smf_family *declared = smf_family_find(type);
    if (!declared) {
        smf_family_refuse(in, type, place_of(in, "model_type"));
        return NULL;
    }
    if ((declared->traits & SMF_FAMILY_NESTED) && in->config == in->root && !strstr(type, "_text"))
        SMF_MODEL_FAIL(in, place_of(in, "model_type"),
                       "a %s config keeps its language model in text_config, and this one has none; move the "
                       "sizes there, or make model_type %s_text",
                       type, type);
    const char *class_name = "";
    char class_type[SMF_TYPE_SIZE];
    const smf_family *by_class = family_by_class(in, declared, &class_name, class_type);
    if (!by_class)
        read_as(in, declared, type);
    else if (smf_family_was_published_as(class_type, type))
        read_as(in, by_class, class_type);
    else
        read_against_type(in, declared, type, *by_class, class_type, class_name);
    return by_class ? by_class : declared;
}

static smf_status read_model(smf_model_reader *in, const char *path) {
    SMF_TRY(smf_node_expect_map(in->root, in->error));
    const char *outer_type = smf_model_text(in, "model_type", "");
    const smf_family *family = read_language_model(in, outer_type);
    if (in->status != SMF_OK)
        return in->status;
    smf_model_check_wrapper(in, outer_type);
    smf_model_check_classes(in, family);
    smf_model_read_formats(in, family, path);
    return in->status;
}

/* Why a path that looks right may name no file. */
static void explain_absence(const char *path, smf_error *error) {
    if (strchr(path, '\\'))
        smf_error_append(error, ", and separate its folders with /");
    else if (path[0] == '~' || strstr(path, "/~/") || strchr(path, '$'))
        smf_error_append(error, ", in which ~ and $ are not expanded");
    else if (!strstr(path, ".json"))
        smf_error_append(error, "; smforge downloads nothing, so for a model on a hub, save its config.json");
}

smf_status smf_model_read_config(smf_source source, smf_arena *arena, smf_node *root, const char **file,
                                 smf_error *error) {
    const char *path = source.name;
    struct stat info = {0};
    if (!source.bytes)
        SMF_TRY(smf_file_look(path, &info, error));
    if (S_ISDIR(info.st_mode))
        source.name =
            smf_arena_printf(arena, "%s%sconfig.json", path, path[strlen(path) - 1] == '/' ? "" : "/");
    SMF_TRY(smf_arena_status(arena, error));
    *file = source.bytes ? NULL : source.name;
    smf_status status = smf_json_read(source, "model config", arena, root, error);
    if (status == SMF_ERROR_INPUT && !source.bytes && access(path, F_OK) != 0)
        explain_absence(path, error);
    return status;
}

smf_status smf_model_load(smf_source source, smf_arena *arena, smf_model *model, smf_error *error) {
    *model = (smf_model){0};
    SMF_SCOPED_ARENA(scratch);
    smf_node root;
    const char *file = NULL;
    smf_status status = smf_model_read_config(source, &scratch, &root, &file, error);
    if (status == SMF_OK)
        status = read_model(&(smf_model_reader){&root, &root, model, arena, &scratch, SMF_OK, error}, file);
    if (scratch.failed)
        status = SMF_FAIL_MEMORY(error);
    return status == SMF_OK ? smf_arena_status(arena, error) : status;
}
