#include "cli/profile.h"

#include "cli/metadata.h"
#include "cli/values.h"
#include "internal/builder.h"

static smf_status apply_options(const cli_call *call, smf_config *config, smf_error *error) {
    const char *model = cli_value(call, "model"), *targets = cli_value(call, "target"),
               *type = cli_value(call, "dtype");
    if (model)
        SMF_TRY(smf_config_set_model(config, model, error));
    if (cli_value(call, "text-only"))
        SMF_TRY(smf_config_set_text_only(config, true, error));
    if (cli_value(call, "trust-model-type"))
        SMF_TRY(smf_config_set_trust_model_type(config, true, error));
    if (targets)
        SMF_TRY(smf_prefix_failure(smf_config_set_targets(config, targets, error), error, "--target: "));
    if (type) {
        smf_dtype dtype = SMF_DTYPE_DEFAULT;
        SMF_TRY(smf_prefix_failure(smf_dtype_parse(type, &dtype, error), error, "--dtype: "));
        SMF_TRY(smf_config_set_dtype(config, dtype, error));
    }
    return cli_set_metadata(call, config, error);
}

smf_status cli_load_config(const cli_call *call, smf_config **config, smf_error *error) {
    if (!call->operand && !(cli_value(call, "model") && cli_value(call, "target")))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "give a profile, or both --model and --target; see smforge %s --help",
                        call->command->name);
    SMF_TRY(call->operand ? smf_config_load(call->operand, config, error) : smf_config_create(config, error));
    smf_status status = apply_options(call, *config, error);
    if (status != SMF_OK) {
        smf_config_destroy(*config);
        *config = NULL;
    }
    return status;
}

/* An engine with every variant is only for testing them, so the library has no public call for it. */
static smf_status plan_every_variant(const smf_config *config, smf_plan **plan, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_build_spec spec = {0};
    SMF_TRY(smf_config_settle(config, NULL, &arena, &spec, error));
    return smf_plan_from_spec(&spec, SMF_PLAN_EVERY_VARIANT, plan, error);
}

smf_status cli_load_plan(const cli_call *call, smf_plan **plan, smf_error *error) {
    smf_config *config = NULL;
    SMF_TRY(cli_load_config(call, &config, error));
    smf_status status = cli_value(call, "every-variant") ? plan_every_variant(config, plan, error)
                                                         : smf_plan_create(config, NULL, plan, error);
    smf_config_destroy(config);
    return status;
}
