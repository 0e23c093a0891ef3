/* --op for plan and inspect: a plan's report, narrowed to some operations. */
#include "cli/plan_view.h"

#include "cli/report.h"
#include "cli/values.h"
#include "harness/names.h"

#include <string.h>

static void list_names(json_object *target, smf_arena *arena, smf_strings *names) {
    CLI_EACH(op, cli_member(target, "ops"))
        smf_strings_add(names, arena, "%s", cli_string(op, "name"));
    CLI_EACH(kernel, cli_member(target, "kernels"))
        if (cli_member(kernel, "custom"))
            smf_strings_add(names, arena, "%s", cli_string(kernel, "name"));
}

static bool is_launched(json_object *ops, const char *kernel) {
    CLI_EACH(op, ops)
        CLI_EACH(route, cli_member(op, "routes"))
            CLI_EACH(name, cli_member(route, "kernels"))
                if (strcmp(json_object_get_string(name), kernel) == 0)
                    return true;
    return false;
}

static void filter_target(json_object *target, const smf_strings *patterns) {
    json_object *ops = cli_member(target, "ops"), *kernels = cli_member(target, "kernels");
    for (size_t i = cli_length(ops); i-- > 0;)
        if (!harness_is_chosen(patterns, cli_string(json_object_array_get_idx(ops, i), "name")))
            json_object_array_del_idx(ops, i, 1);
    for (size_t i = cli_length(kernels); i-- > 0;) {
        json_object *kernel = json_object_array_get_idx(kernels, i);
        const char *name = cli_string(kernel, "name");
        if (cli_member(kernel, "custom") ? !harness_is_chosen(patterns, name) : !is_launched(ops, name))
            json_object_array_del_idx(kernels, i, 1);
    }
}

smf_status cli_filter_plan(const cli_call *call, json_object *report, smf_error *error) {
    if (!report)
        return SMF_FAIL_MEMORY(error);
    if (!cli_value(call, "op"))
        return SMF_OK;
    SMF_SCOPED_ARENA(arena);
    smf_strings patterns = {0}, names = {0};
    SMF_TRY(cli_list(call, "op", &arena, &patterns, error));
    CLI_EACH_TARGET(target, report)
        list_names(target, &arena, &names);
    SMF_TRY(smf_arena_status(&arena, error));
    SMF_TRY(harness_check_patterns(&patterns, &names, error));
    CLI_EACH(target, cli_member(report, "targets"))
        filter_target(target, &patterns);
    filter_target(cli_member(report, "cpu"), &patterns);
    return SMF_OK;
}
