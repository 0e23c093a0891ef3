#include "settled.h"

static smf_arena results;

smf_status settle_config(const smf_config *config, smf_build_spec *spec, smf_error *error) {
    return smf_config_settle(config, NULL, &results, spec, error);
}

smf_status settle_file(const char *path, smf_build_spec *spec, smf_error *error) {
    smf_config *config = NULL;
    SMF_TRY(smf_config_load(path, &config, error));
    smf_status status = settle_config(config, spec, error);
    smf_config_destroy(config);
    return status;
}

smf_build_spec settled(const char *profile) {
    smf_error error;
    smf_build_spec spec = {0};
    ASSERT_OK(settle_file(scratch_file("profile.yaml", profile), &spec, &error));
    return spec;
}

void assert_refused(const char *profile, const char *message_part) {
    smf_error error;
    smf_build_spec spec;
    ASSERT_FAILS(settle_file(scratch_file("profile.yaml", profile), &spec, &error), SMF_ERROR_INPUT,
                 message_part);
}

void write_json(const char *name, const char *text) {
    char *json = (char *)test_text("%s", text);
    for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    scratch_file(name, json);
}

const char *with_model(const char *json) {
    scratch_file("m.json", json);
    return "targets: 86\nmodel: m.json\n";
}

const smf_op_desc *find_op(const smf_target_spec *target, const char *name) {
    for (size_t i = 0; i < target->op_count; i++)
        if (strcmp(target->ops[i].name, name) == 0)
            return &target->ops[i];
    return NULL;
}

const char *target_names(const smf_build_spec *spec) {
    const char *names = "";
    for (size_t i = 0; i < spec->target_count; i++)
        names = test_text("%s%ssm_%d", names, i ? " " : "", (int)spec->targets[i].cc);
    return names;
}

const char *joined(const smf_strings *texts) {
    const char *lines = "";
    for (size_t i = 0; i < texts->count; i++)
        lines = test_text("%s%s\n", lines, texts->items[i]);
    return lines;
}
