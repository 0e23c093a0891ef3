#include "plan/plans.h"

#include <smforge/builder.h>

static smf_plan *kept[4096];
static size_t kept_count;

smf_status try_plan(const char *profile, const smf_plan **plan, smf_error *error) {
    smf_config *config = NULL;
    SMF_TRY(smf_config_load(scratch_file("profile.yaml", profile), &config, error));
    cr_assert_lt(kept_count, sizeof kept / sizeof(smf_plan *));
    smf_status status = smf_plan_create(config, NULL, &kept[kept_count], error);
    *plan = kept[kept_count++];
    smf_config_destroy(config);
    return status;
}

const smf_plan *plan_of(const char *profile) {
    smf_error error;
    const smf_plan *plan = NULL;
    cr_assert_eq(try_plan(profile, &plan, &error), SMF_OK, "%s\nfor:\n%s", error.message, profile);
    return plan;
}

const char *signature_of(const smf_target_plan *target, const smf_op_plan *op, size_t route) {
    char text[256];
    smf_numerics_format(&op->routes[route].numerics, op->desc.input_dtype, target->cc, text, sizeof text);
    return test_text("%s", text);
}

const char *warnings_of(const smf_target_plan *target) {
    const char *all = "";
    for (size_t i = 0; i < target->warnings.count; i++)
        all = test_text("%s%s\n", all, target->warnings.items[i]);
    return all;
}
