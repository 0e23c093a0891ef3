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

static void read_heads(smf_model_reader *in) {
    smf_model *model = in->model;
    model->hidden = model->embedding_width = smf_model_main_dimension(in, SMF_DIM_HIDDEN);
    model->heads = smf_model_main_dimension(in, SMF_DIM_HEADS);
    model->kv_heads = smf_model_dimension(in, SMF_DIM_KV_HEADS);
    model->head_dim = smf_model_dimension(in, SMF_DIM_HEAD_DIM);
    if (model->kv_heads == 0)
        model->kv_heads = model->heads;
    if (model->head_dim > 0 || model->heads == 0 || in->family->keys[SMF_DIM_KV_RANK])
        return;
    model->head_dim = model->hidden / model->heads;
    if (model->hidden % model->heads != 0)
        SMF_MODEL_FAIL(in, smf_model_place_of(in, SMF_DIM_HEADS),
                       "%" PRId64 " attention heads do not divide the hidden_size of %" PRId64
                       "; correct one of them, or give head_dim",
                       model->heads, model->hidden);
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

static void read_dtype(smf_model_reader *in) {
    const smf_node *node = find_at_either_level(in, "dtype torch_dtype");
    if (in->family->traits & SMF_FAMILY_BF16)
        in->model->dtype = SMF_DTYPE_BF16;
    if (node && (!node->text || smf_dtype_parse(node->text, &in->model->dtype, NULL) != SMF_OK))
        smf_model_doubt(in, SMF_ANSWER_DTYPE, false,
                        "the model's %s, '%s', is not a type that smforge has; choose one with dtype:",
                        node->key, smf_shown(node->text ? node->text : "...").text);
    else if (!node && (in->family->traits & SMF_FAMILY_UNSTABLE_IN_F16))
        smf_model_doubt(in, SMF_ANSWER_DTYPE, false,
                        "the model gives no dtype, and its family is unstable in the default, f16; set dtype "
                        "to bf16, or to f16 if that is meant");
}

static void check_shapes(smf_model_reader *in) {
    const smf_model *model = in->model;
    if (model->kv_heads == 0 || model->heads % model->kv_heads != 0)
        SMF_MODEL_FAIL(in, smf_model_place_of(in, SMF_DIM_KV_HEADS),
                       "%" PRId64 " KV heads (num_key_value_heads) do not divide the %" PRId64
                       " attention heads; correct one of them",
                       model->kv_heads, model->heads);
}

/* Fills the model as one of this family. */
static void read_as(smf_model_reader *in, const smf_family *family, const char *type) {
    *in->model = (smf_model){.type = smf_arena_strdup(in->arena, type)};
    in->family = family;
    smf_model *model = in->model;
    read_heads(in);
    smf_model_read_layer_parts(in);
    smf_model_read_experts(in);
    model->vocabulary = smf_model_main_dimension(in, SMF_DIM_VOCABULARY);
    model->max_context = smf_min(smf_model_dimension(in, SMF_DIM_CONTEXT), SMF_LIMIT_CONTEXT);
    read_dtype(in);
    smf_model_read_rows(in);
    if (family->keys[SMF_DIM_KV_RANK])
        smf_model_read_latent(in);
    if (smf_model_has(model, SMF_PART_RECURRENT, 0))
        smf_model_read_recurrent(in);
    model->non_causal = is_switched_off(in, "is_causal");
    if (family->adjust)
        family->adjust(in);
    smf_model_check_extensions(in);
    check_shapes(in);
}

static bool is_same_op(const smf_op_desc *a, const smf_op_desc *b) {
    bool same = a->kind == b->kind && strcmp(a->name, b->name) == 0;
    for (const smf_field *field = smf_kind_of(a->kind)->fields; same && field->member.name; field++)
        same = smf_field_get(field, a) == smf_field_get(field, b);
    return same;
}

static bool computes_the_same(const smf_model *a, const smf_model *b, smf_arena *arena) {
    smf_op_list of_a = {0}, of_b = {0};
    bool same = smf_model_ops(a, 1, 1, arena, &of_a, NULL) == SMF_OK &&
                smf_model_ops(b, 1, 1, arena, &of_b, NULL) == SMF_OK && of_a.count == of_b.count;
    for (size_t i = 0; same && i < of_a.count; i++)
        same = is_same_op(&of_a.items[i], &of_b.items[i]);
    return same && a->unsupported.count == b->unsupported.count;
}

/* The class in architectures saved the weights, so it decides the layers. As in vLLM, model_type still
 * decides the sizes that the config leaves out. */
static void read_against_type(smf_model_reader *in, const smf_family *declared, const char *declared_type,
                              const smf_family *by_class, const char *type, const char *class_name) {
    smf_family family = *by_class;
    memcpy(family.defaults, declared->defaults, SMF_DIM_RULE_LAYERS * sizeof *family.defaults);
    read_as(in, &family, type);
    in->family = by_class;

    smf_model as_declared;
    smf_model_reader other = *in;
    other.model = &as_declared;
    other.error = &(smf_error){0};
    read_as(&other, declared, declared_type);
    if (other.status == SMF_OK && computes_the_same(in->model, &as_declared, in->scratch))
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
static void read_language_model(smf_model_reader *in, const char *outer_type) {
    in->config = smf_model_text_config(in);
    const smf_node *type_node = smf_model_find(in, in->config, "model_type");
    smf_location type_at = type_node ? type_node->at : in->config->at;
    const char *type = smf_model_text(in, "model_type", smf_wrapped_type(outer_type));
    const smf_family *declared = smf_family_find(type);
    if (!declared) {
        smf_family_refuse(in, type, type_at);
        return;
    }
    if ((declared->traits & SMF_FAMILY_NESTED) && in->config == in->root && !strstr(type, "_text"))
        SMF_MODEL_FAIL(in, type_at,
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
        read_against_type(in, declared, type, by_class, class_type, class_name);
}

static smf_status read_model(smf_model_reader *in, const char *path) {
    SMF_TRY(smf_node_expect_map(in->root, in->error));
    const char *outer_type = smf_model_text(in, "model_type", "");
    read_language_model(in, outer_type);
    if (in->status != SMF_OK)
        return in->status;
    smf_model_read_wrapper(in, outer_type);
    smf_model_check_classes(in);
    smf_model_read_formats(in, path);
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
        status =
            read_model(&(smf_model_reader){&root, &root, model, arena, &scratch, SMF_OK, error, NULL}, file);
    if (scratch.failed)
        status = SMF_FAIL_MEMORY(error);
    return status == SMF_OK ? smf_arena_status(arena, error) : status;
}
