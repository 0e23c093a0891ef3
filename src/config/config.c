/* The configuration object, and the calls that say what to build. */
#include "config/config.h"

#include "base/sized.h"
#include "base/text.h"
#include "config/limits.h"
#include "ops/desc.h"

#include <stdlib.h>
#include <string.h>

smf_status smf_config_create(smf_config **config, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    *config = calloc(1, sizeof **config);
    return *config ? SMF_OK : SMF_FAIL_MEMORY(error);
}

void smf_config_destroy(smf_config *config) {
    if (config)
        smf_arena_release(&config->arena);
    free(config);
}

const smf_override *smf_overrides_find(const smf_overrides *overrides, smf_compute_capability cc) {
    for (size_t i = 0; i < overrides->count; i++)
        if (overrides->items[i].cc == cc)
            return &overrides->items[i];
    return NULL;
}

smf_status smf_config_take_memory_status(smf_config *config, smf_error *error) {
    smf_status status = smf_arena_status(&config->arena, error);
    config->arena.failed = false;
    return status;
}

smf_status smf_config_set_name(smf_config *config, const char *name, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && name);
    size_t length = 0;
    while ((unsigned char)name[length] >= ' ' && name[length] != '\x7F')
        length++;
    if (length == 0 || length > SMF_LIMIT_NAME_BYTES || name[length] != '\0')
        return SMF_FAIL(error, SMF_ERROR_INPUT, "'%s' cannot name an engine; use one line of 1 to %d bytes",
                        smf_shown(name).text, SMF_LIMIT_NAME_BYTES);
    const char *copy = smf_arena_strdup(&config->arena, name);
    SMF_TRY(smf_config_take_memory_status(config, error));
    config->name = copy;
    return SMF_OK;
}

smf_status smf_config_set_compute_capabilities(smf_config *config, const smf_compute_capability *targets,
                                               size_t count, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && (targets || count == 0));
    if (count == 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "no target was given; name one, or use SMF_CC_CURRENT");
    smf_targets list = {0};
    for (size_t i = 0; i < count; i++)
        SMF_TRY(smf_targets_add(&list, targets[i], error));
    config->targets = list;
    return SMF_OK;
}

smf_status smf_config_set_targets(smf_config *config, const char *list, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && list);
    smf_targets targets = {0};
    SMF_SCOPED_WATCH(&config->inputs, &config->arena);
    smf_status status = smf_targets_parse(&targets, list, "", error);
    SMF_TRY(smf_config_take_memory_status(config, error));
    SMF_TRY(status);
    config->targets = targets;
    return SMF_OK;
}

static smf_status set_model(smf_config *config, smf_source source, smf_error *error) {
    smf_model model;
    SMF_SCOPED_WATCH(&config->inputs, &config->arena);
    smf_status status = smf_model_load(source, &config->arena, &model, error);
    SMF_TRY(smf_config_take_memory_status(config, error));
    SMF_TRY(status);
    config->has_model = true;
    config->model = model;
    config->model_error.status = SMF_OK;
    return SMF_OK;
}

smf_status smf_config_set_model(smf_config *config, const char *path, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && path);
    return set_model(config, (smf_source){.name = path}, error);
}

smf_status smf_config_set_model_json(smf_config *config, const char *text, size_t size, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && text);
    return set_model(config, (smf_source){"config.json", text, size}, error);
}

smf_status smf_config_set_text_only(smf_config *config, bool text_only, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    config->text_only = text_only;
    return SMF_OK;
}

smf_status smf_config_set_trust_model_type(smf_config *config, bool trust, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    config->trust_model_type = trust;
    return SMF_OK;
}

/* Names reach file names, reports and generated source, so they hold nothing that needs quoting. */
smf_status smf_name_check(const char *name, const char *what, smf_status failure, smf_error *error) {
    if (!name || !*name)
        return SMF_FAIL(error, failure, "%s needs a name, by which calls find it", what);
    if (!smf_is_plain_name(name, SMF_LIMIT_NAME_BYTES))
        return SMF_FAIL(
            error, failure,
            "'%s' cannot name %s; use up to %d ASCII letters, digits, '_', '.' and '-', and start "
            "with neither of the last two",
            smf_shown(name).text, what, SMF_LIMIT_NAME_BYTES);
    return SMF_OK;
}

smf_status smf_op_check(const smf_op_desc *op, smf_status failure, smf_error *error) {
    SMF_TRY(smf_name_check(op->name, "an operation", failure, error));
    smf_error problem;
    return smf_desc_check(op, &problem) == SMF_OK
               ? SMF_OK
               : SMF_FAIL(error, failure, "%s: %s", op->name, problem.message);
}

const smf_listed_op *smf_config_find_op(const smf_config *config, const char *name) {
    for (size_t i = 0; i < config->op_count; i++)
        if (strcmp(config->ops[i].desc.name, name) == 0)
            return &config->ops[i];
    return NULL;
}

smf_status smf_config_add_op_at(smf_config *config, const smf_op_desc *op, smf_location at,
                                smf_error *error) {
    smf_status failure = at.file ? SMF_ERROR_INPUT : SMF_ERROR_ARGUMENT;
    SMF_TRY(smf_op_check(op, failure, error));
    if (op->whole_n > 0 && op->whole_n < op->n)
        return SMF_FAIL(error, failure,
                        "%s: whole_n (%lld) is below n (%lld); give the width of the fused, unsharded weight "
                        "that holds these columns, or leave it out",
                        op->name, (long long)op->whole_n, (long long)op->n);
    if (config->op_count == SMF_LIMIT_OPS)
        return SMF_FAIL(error, failure, "more than the limit of %d operations; list each shape once",
                        SMF_LIMIT_OPS);
    if (smf_config_find_op(config, op->name))
        return SMF_FAIL(error, failure, "there is already an operation named '%s'; rename one", op->name);

    smf_listed_op listed = {*op, at};
    listed.desc.name = smf_arena_strdup(&config->arena, op->name);
    smf_listed_op *ops = smf_arena_grow(&config->arena, config->ops, config->op_count, sizeof *ops);
    SMF_TRY(smf_config_take_memory_status(config, error));
    ops[config->op_count++] = listed;
    config->ops = ops;
    return SMF_OK;
}

smf_status smf_config_add_op(smf_config *config, const smf_op_desc *op, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && op);
    smf_op_desc desc;
    SMF_TRY(smf_sized_read(&desc, sizeof desc, op, "smf_op_desc", error));
    return smf_config_add_op_at(config, &desc, SMF_IN_A_CALL, error);
}

smf_status smf_config_add_custom_kernel(smf_config *config, const smf_custom_kernel_desc *kernel,
                                        smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && kernel);
    smf_custom_kernel_desc desc;
    SMF_TRY(smf_sized_read(&desc, sizeof desc, kernel, "smf_custom_kernel_desc", error));
    SMF_SCOPED_WATCH(&config->inputs, &config->arena);
    smf_status status = smf_alternatives_add(&config->custom_kernels, &desc, NULL, &config->arena, error);
    SMF_TRY(smf_config_take_memory_status(config, error));
    return status;
}
