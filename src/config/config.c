/* The configuration object and its setters. */
#include "config/config.h"

#include "base/arithmetic.h"
#include "base/sized.h"
#include "base/text.h"
#include "config/limits.h"
#include "config/op.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The place of a value that a call gave. */
static const smf_location in_a_call = {0};

#define REQUIRE_ARGUMENTS(condition)                                                                         \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s was given NULL", __func__);                       \
    } while (0)

smf_status smf_dtype_parse(const char *text, smf_dtype *dtype, smf_error *error) {
    static const struct {
        smf_dtype dtype;
        const char *spellings[6];
    } types[] = {
        {SMF_DTYPE_F32, {"f32", "fp32", "float32", "float", "single"}},
        {SMF_DTYPE_F16, {"f16", "fp16", "float16", "half"}},
        {SMF_DTYPE_BF16, {"bf16", "bfloat16"}},
        {SMF_DTYPE_FP8_E4M3, {"fp8", "e4m3", "fp8_e4m3", "float8_e4m3fn", "float8"}},
    };
    static const char torch[] = "torch.";
    REQUIRE_ARGUMENTS(text && dtype);
    const char *name = strncmp(text, torch, sizeof torch - 1) == 0 ? text + sizeof torch - 1 : text;
    smf_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < SMF_COUNT_OF(types); i++) {
        for (const char *const *spelling = types[i].spellings; *spelling; spelling++) {
            if (smf_same_name(name, *spelling)) {
                *dtype = types[i].dtype;
                return SMF_OK;
            }
            smf_suggestion_offer(&suggestion, *spelling);
        }
    }
    smf_error_set(error, SMF_ERROR_INPUT, "unknown dtype '%s'; ", smf_shown(text).text);
    if (suggestion.best)
        smf_error_append(error, "did you mean '%s'? ", suggestion.best);
    smf_error_append(error, "%s types are f32, f16, bf16 and fp8", suggestion.best ? "The" : "the");
    return SMF_ERROR_INPUT;
}

smf_status smf_config_create(smf_config **config, smf_error *error) {
    REQUIRE_ARGUMENTS(config);
    *config = calloc(1, sizeof **config);
    return *config ? SMF_OK : SMF_FAIL_MEMORY(error);
}

void smf_config_destroy(smf_config *config) {
    if (config)
        smf_arena_release(&config->arena);
    free(config);
}

const smf_override *smf_config_override(const smf_config *config, smf_compute_capability cc) {
    for (size_t i = 0; i < config->override_count; i++)
        if (config->overrides[i].cc == cc)
            return &config->overrides[i];
    return NULL;
}

/* Reports an allocation that failed in this call, and lets the next call start afresh. */
static smf_status take_memory_status(smf_config *config, smf_error *error) {
    smf_status status = smf_arena_status(&config->arena, error);
    config->arena.failed = false;
    return status;
}

smf_status smf_config_set_name(smf_config *config, const char *name, smf_error *error) {
    REQUIRE_ARGUMENTS(config && name);
    size_t length = 0;
    while ((unsigned char)name[length] >= ' ' && name[length] != '\x7F')
        length++;
    if (length == 0 || length > SMF_LIMIT_NAME_BYTES || name[length] != '\0')
        return SMF_FAIL(error, SMF_ERROR_INPUT, "'%s' cannot name an engine; use one line of 1 to %d bytes",
                        smf_shown(name).text, SMF_LIMIT_NAME_BYTES);
    const char *copy = smf_arena_strdup(&config->arena, name);
    SMF_TRY(take_memory_status(config, error));
    config->name = copy;
    return SMF_OK;
}

static void replace_targets(smf_config *config, const smf_targets *targets) {
    config->targets = *targets;
}

smf_status smf_config_set_compute_capabilities(smf_config *config, const smf_compute_capability *targets,
                                               size_t count, smf_error *error) {
    REQUIRE_ARGUMENTS(config && (targets || count == 0));
    if (count == 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "no target was given; name one, or use SMF_CC_CURRENT");
    smf_targets list = {0};
    for (size_t i = 0; i < count; i++)
        SMF_TRY(smf_targets_add(&list, targets[i], error));
    replace_targets(config, &list);
    return SMF_OK;
}

smf_status smf_config_set_targets(smf_config *config, const char *list, smf_error *error) {
    REQUIRE_ARGUMENTS(config && list);
    smf_targets targets = {0};
    SMF_TRY(smf_targets_parse(&targets, list, "", error));
    replace_targets(config, &targets);
    return SMF_OK;
}

smf_status smf_config_set_model(smf_config *config, const char *path, smf_error *error) {
    REQUIRE_ARGUMENTS(config && path);
    smf_model model;
    smf_status status = smf_model_load(path, &config->arena, &model, error);
    SMF_TRY(take_memory_status(config, error));
    SMF_TRY(status);
    config->has_model = true;
    config->model = model;
    config->model_error.status = SMF_OK;
    return SMF_OK;
}

smf_status smf_config_set_dtype(smf_config *config, smf_dtype dtype, smf_error *error) {
    REQUIRE_ARGUMENTS(config);
    if (dtype != SMF_DTYPE_DEFAULT && smf_dtype_size(dtype) == 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%d is not an smf_dtype", (int)dtype);
    *SMF_GIVE(config->from_calls.dtype, in_a_call) = dtype;
    return SMF_OK;
}

smf_status smf_config_set_limits(smf_config *config, int64_t max_tokens, int64_t context, smf_error *error) {
    REQUIRE_ARGUMENTS(config);
    if (max_tokens < 0 || max_tokens > SMF_LIMIT_TOKENS || context < 0 || context > SMF_LIMIT_CONTEXT)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "the limits are %" PRId64 " and %" PRId64
                        "; tokens.max goes up to %d and context to %d, and 0 leaves one as it is",
                        max_tokens, context, SMF_LIMIT_TOKENS, SMF_LIMIT_CONTEXT);
    if (max_tokens > 0)
        *SMF_GIVE(config->from_calls.max_tokens, in_a_call) = max_tokens;
    if (context > 0)
        *SMF_GIVE(config->from_calls.context, in_a_call) = context;
    return SMF_OK;
}

void smf_config_set_prefix_continuation_bit_exact(smf_config *config, bool bit_exact) {
    if (config)
        *SMF_GIVE(config->from_calls.bit_exact, in_a_call) = bit_exact;
}

smf_status smf_config_add_op_at(smf_config *config, const smf_op_desc *op, smf_location at,
                                smf_error *error) {
    smf_status failure = at.file ? SMF_ERROR_INPUT : SMF_ERROR_ARGUMENT;
    SMF_TRY(smf_op_check(op, failure, error));
    if (config->op_count == SMF_LIMIT_OPS)
        return SMF_FAIL(error, failure, "more than the limit of %d operations; list each shape once",
                        SMF_LIMIT_OPS);
    for (size_t i = 0; i < config->op_count; i++)
        if (strcmp(config->ops[i].desc.name, op->name) == 0)
            return SMF_FAIL(error, failure, "there is already an operation named '%s'; rename one", op->name);

    smf_listed_op listed = {*op, at};
    listed.desc.name = smf_arena_strdup(&config->arena, op->name);
    smf_listed_op *ops = smf_arena_grow(&config->arena, config->ops, config->op_count, sizeof *ops);
    SMF_TRY(take_memory_status(config, error));
    ops[config->op_count++] = listed;
    config->ops = ops;
    return SMF_OK;
}

smf_status smf_config_add_op(smf_config *config, const smf_op_desc *op, smf_error *error) {
    REQUIRE_ARGUMENTS(config && op);
    smf_op_desc desc;
    SMF_TRY(smf_sized_read(&desc, sizeof desc, op, "smf_op_desc", error));
    return smf_config_add_op_at(config, &desc, in_a_call, error);
}

smf_status smf_config_add_custom_kernel(smf_config *config, const smf_custom_kernel_desc *kernel,
                                        smf_error *error) {
    REQUIRE_ARGUMENTS(config && kernel);
    smf_custom_kernel_desc desc;
    SMF_TRY(smf_sized_read(&desc, sizeof desc, kernel, "smf_custom_kernel_desc", error));
    smf_status status =
        smf_alternatives_add(&config->custom_kernels, &desc, "", SMF_ERROR_ARGUMENT, &config->arena, error);
    SMF_TRY(take_memory_status(config, error));
    return status;
}
