/* From a configuration to the planner's input: layers joined, defaults filled in, devices looked up. */
#include "config/settle.h"
#include "base/arithmetic.h"
#include "config/digest.h"
#include "ops/desc.h"
#include "target/architecture.h"

#include <fnmatch.h>
#include <string.h>

enum {
    DEFAULT_TOKENS = 8192,
    DEFAULT_CONTEXT = 32768,   /* without a model that gives one */
    SPLIT_VOCAB_MULTIPLE = 64, /* as vLLM and SGLang pad */
};

typedef struct settler {
    const smf_config *config;
    smf_arena *arena;
    smf_error *error;
} settler;

static void apply_layer(smf_settings *settings, const smf_settings *layer) {
#define APPLY(type, name)                                                                                    \
    if (layer->name.is_given)                                                                                \
        settings->name = layer->name;
    SMF_SETTINGS(APPLY)
#undef APPLY
}

static void apply_override(smf_settings *settings, const smf_overrides *overrides,
                           smf_compute_capability cc) {
    const smf_override *for_target = smf_overrides_find(overrides, cc);
    if (for_target)
        apply_layer(settings, &for_target->settings);
}

static smf_settings settings_for(const smf_config *config, smf_compute_capability cc) {
    smf_settings settings = {
        .bit_exact.value = true,
        .keep_ptx.value = true,
        .max_tokens.value = DEFAULT_TOKENS,
        .context.value = config->model.max_context > 0 ? config->model.max_context : DEFAULT_CONTEXT,
        .tensor_parallel.value = 1,
    };
    apply_layer(&settings, &config->from_profile);
    apply_override(&settings, &config->overrides_from_profile, cc);
    apply_layer(&settings, &config->from_calls);
    apply_override(&settings, &config->overrides_from_calls, cc);
    settings.dtype.is_given = settings.dtype.value != SMF_DTYPE_DEFAULT;
    if (!settings.dtype.is_given)
        settings.dtype.value = config->model.dtype != SMF_DTYPE_DEFAULT ? config->model.dtype : SMF_DTYPE_F16;
    if (!settings.vocab_multiple.is_given)
        settings.vocab_multiple.value = settings.tensor_parallel.value > 1 ? SPLIT_VOCAB_MULTIPLE : 1;
    return settings;
}

static smf_status settle_ops(const settler *in, const smf_settings *settings, smf_target_spec *target) {
    const smf_config *config = in->config;
    smf_op_list of_model = {0};
    if (config->has_model)
        SMF_TRY(smf_settle_model_ops(config, settings, in->arena, &of_model, in->error));
    else if (settings->tensor_parallel.value > 1)
        smf_strings_add(&target->warnings, in->arena,
                        "tensor_parallel has no effect without a model; ops: gives the shapes of one rank");
    if (!config->has_model && settings->kv_cache_dtype.value != SMF_DTYPE_DEFAULT)
        smf_strings_add(&target->warnings, in->arena,
                        "kv_cache_dtype has no effect without a model; under ops:, give weight_dtype");
    smf_strings_add_all(&target->notes, in->arena, &of_model.notes);
    target->expects_f32 = config->model.is_encoder && !settings->dtype.is_given;
    target->ops = smf_arena_alloc(in->arena, of_model.count + config->op_count, sizeof *target->ops);
    target->rows_per_token =
        smf_arena_alloc(in->arena, of_model.count + config->op_count, sizeof *target->rows_per_token);
    if (!target->ops || !target->rows_per_token)
        return SMF_FAIL_MEMORY(in->error);
    for (size_t i = 0; i < of_model.count + config->op_count; i++)
        target->rows_per_token[i] =
            i < of_model.count ? smf_model_rows_per_token(&config->model, of_model.items[i].name) : 1;
    for (size_t i = 0; i < of_model.count; i++)
        target->ops[target->op_count++] = of_model.items[i];
    for (size_t i = 0; i < config->op_count; i++) {
        smf_op_desc *op = &target->ops[target->op_count++];
        *op = config->ops[i].desc;
        op->name = smf_arena_strdup(in->arena, op->name);
    }
    smf_dtype dtype = settings->dtype.value;
    smf_dtype sixteen_bit = smf_sixteen_bit_type(config, dtype);
    for (size_t i = 0; i < target->op_count; i++)
        SMF_TRY(smf_prefix_failure(smf_desc_settle(&target->ops[i], dtype, sixteen_bit, in->error), in->error,
                                   "%s: ", target->ops[i].name));
    return SMF_OK;
}

/* Typical row counts raise the default limit, and yield to one that an override or a call sets. */
static smf_status settle_tokens(const settler *in, const smf_settings *settings, smf_target_spec *target) {
    const smf_row_counts *typical = &settings->typical_rows.value;
    int64_t *rows = smf_arena_copy(in->arena, typical->items, typical->count, sizeof *rows);
    if (!rows)
        return SMF_FAIL_MEMORY(in->error);
    target->max_tokens = settings->max_tokens.value;
    for (size_t i = 0; i < typical->count; i++) {
        if (!settings->max_tokens.is_given)
            target->max_tokens = smf_max(target->max_tokens, rows[i]);
        rows[i] = smf_min(rows[i], target->max_tokens);
    }
    target->typical_rows = rows;
    target->typical_row_count = typical->count;
    return SMF_OK;
}

/* What the model lacks or leaves in doubt, less what the profile answers. */
static smf_model_doubts open_doubts(const settler *in, const smf_settings *settings) {
    const smf_model *model = &in->config->model;
    const bool is_answered[SMF_ANSWER_COUNT] = {
        [SMF_ANSWER_DTYPE] = settings->dtype.is_given,
        [SMF_ANSWER_CACHE_DTYPE] = settings->kv_cache_dtype.value != SMF_DTYPE_DEFAULT,
        [SMF_ANSWER_TRUST_MODEL_TYPE] = in->config->trust_model_type,
    };
    smf_model_doubts open = {0};
    smf_strings_add_all(&open.unsupported, in->arena, &model->unsupported);
    smf_strings_add_all(&open.warnings, in->arena, &model->warnings);
    for (size_t answer = 0; answer < SMF_ANSWER_COUNT; answer++) {
        if (is_answered[answer])
            continue;
        smf_strings_add_all(&open.unsupported, in->arena, &model->unless[answer].unsupported);
        smf_strings_add_all(&open.warnings, in->arena, &model->unless[answer].warnings);
    }
    return open;
}

static smf_status settle_target(const settler *in, smf_compute_capability cc, smf_target_spec *target) {
    smf_settings settings = settings_for(in->config, cc);
    *target = (smf_target_spec){
        .cc = cc,
        .bit_exact = settings.bit_exact.value,
        .keep_ptx = settings.keep_ptx.value,
        .max_context = settings.context.value,
        .require = settings.require.value,
        .min_driver = settings.min_driver.value,
    };
    if (settings.timings_path.value)
        target->timings_path = smf_arena_strdup(in->arena, settings.timings_path.value);
    smf_strings_add_all(&target->exclude, in->arena, &settings.exclude.value);
    smf_model_doubts doubts = open_doubts(in, &settings);
    smf_strings_add_all(&target->warnings, in->arena, &doubts.unsupported);
    smf_strings_add_all(&target->warnings, in->arena, &doubts.warnings);
    smf_strings_add_all(&target->warnings, in->arena, &in->config->target_warnings);
    SMF_TRY(settle_tokens(in, &settings, target));
    return settle_ops(in, &settings, target);
}

static bool has_gpu_target(const smf_config *config) {
    return config->targets.is_current || config->targets.count > 0;
}

static smf_status check_complete(const smf_config *config, smf_error *error) {
    if (config->model_error.status != SMF_OK)
        return SMF_FAIL(error, config->model_error.status, "%s", config->model_error.message);
    if (!has_gpu_target(config) && !config->targets.has_cpu)
        return SMF_FAIL_AT(error, config->at,
                           "no target was given; add one, as in 'targets: [sm_86]' or --target");
    if (!config->has_model && config->op_count == 0 && config->custom_kernels.count == 0)
        return SMF_FAIL_AT(
            error, config->at,
            "there is nothing to build; name a config.json with model: or --model, or list ops: or kernels:");
    if (!config->has_model && config->op_count == 0 && !has_gpu_target(config))
        return SMF_FAIL_AT(error, config->at,
                           "there is nothing to build: kernels: lists CUDA code, so it needs a GPU target");
    return SMF_OK;
}

/* Covers every target, built or not, so that choosing some of them changes nothing. A target with the base
 * settings adds nothing, so neither does a release's new one. */
static void settle_digest(const smf_config *config, smf_arena *arena, smf_build_spec *spec) {
    smf_settings base = settings_for(config, SMF_CC_NONE);
    uint64_t base_digest = smf_settings_digest(0, &base), digest = base_digest;
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        const smf_architecture *architecture = smf_architecture_find(smf_compute_capability_at(i));
        smf_settings settings = settings_for(config, architecture->cc);
        const char *timings = settings.timings_path.value, *base_timings = base.timings_path.value;
        if (smf_settings_digest(0, &settings) != base_digest ||
            (timings && base_timings && strcmp(timings, base_timings) != 0))
            digest = smf_settings_digest(smf_text_digest(digest, architecture->name), &settings);
        if (timings)
            smf_strings_add_new(&spec->timing_files, arena, timings);
    }
    for (size_t i = 0; i < config->custom_kernels.count; i++)
        digest = smf_alternative_digest(digest, &config->custom_kernels.items[i]);
    spec->profile_digest = digest;
}

bool smf_excludes_tcgen05(const char *pattern) {
    return pattern[0] == '*' && pattern[strlen(pattern) - 1] == '*' && fnmatch(pattern, "_tcgen05_", 0) == 0;
}

unsigned smf_spec_features(const smf_target_spec *target) {
    unsigned features = smf_planned_features(smf_architecture_find(target->cc), &target->device);
    for (size_t i = 0; i < target->exclude.count; i++)
        if (smf_excludes_tcgen05(target->exclude.items[i]))
            features &= ~(unsigned)SMF_FEATURE_TCGEN05;
    return features;
}

static void derive_for_card(smf_target_spec *target) {
    unsigned features = smf_spec_features(target);
    for (smf_op_desc *op = target->ops; op < target->ops + target->op_count; op++)
        if (smf_kind_of(op->kind)->derive)
            smf_kind_of(op->kind)->derive(op, features);
}

smf_status smf_config_settle(const smf_config *config, smf_driver *driver, smf_arena *arena,
                             smf_build_spec *spec, smf_error *error) {
    SMF_TRY(check_complete(config, error));
    /* No file's name is a default: an engine's bytes must not depend on where its profile lies. */
    const char *name = config->name ? config->name : config->has_model ? config->model.type : "engine";
    *spec = (smf_build_spec){.name = smf_arena_strdup(arena, name)};
    settle_digest(config, arena, spec);
    SMF_TRY(smf_metadata_set_all(&spec->provenance.metadata, arena, &config->metadata, error));
    SMF_TRY(smf_settle_unchecked_kernels(config, arena, &spec->unchecked_kernels, error));
    spec->custom_kernels = smf_alternatives_copy(&config->custom_kernels, arena);
    settler in = {config, arena, error};
    smf_settings base = settings_for(config, SMF_CC_NONE);
    spec->unsupported = open_doubts(&in, &base).unsupported;
    SMF_TRY(settle_target(&in, SMF_CC_NONE, &spec->cpu));
    if (config->custom_kernels.count > 0 && !has_gpu_target(config))
        smf_strings_add(&spec->cpu.warnings, arena,
                        "kernels: lists CUDA code, which this engine leaves out; add a GPU target");

    smf_targets targets = config->targets;
    if (targets.is_current)
        SMF_TRY(smf_resolve_current(driver, &targets, error));
    smf_keep_profile_cards(&targets, &config->profile_targets);
    SMF_TRY(smf_list_absent_targets(&targets, &config->profile_targets, arena, &spec->provenance, error));
    spec->targets = smf_arena_alloc(arena, targets.count, sizeof *spec->targets);
    if (!spec->targets)
        return SMF_FAIL_MEMORY(error);
    spec->target_count = targets.count;
    for (size_t i = 0; i < targets.count; i++) {
        SMF_TRY(settle_target(&in, targets.items[i].cc, &spec->targets[i]));
        SMF_TRY(smf_settle_device(config, &targets.items[i], arena, &spec->targets[i], error));
    }
    if (config->targets.is_current)
        SMF_TRY(smf_settle_current(driver, arena, &spec->targets[0], error));
    for (size_t i = 0; i < targets.count; i++)
        derive_for_card(&spec->targets[i]);
    return smf_arena_status(arena, error);
}
