#include "cli/strict.h"

#include "cli/plan_view.h"
#include "cli/report.h"
#include "cli/values.h"
#include "internal/builder.h"

smf_status cli_check_strict(const cli_call *call, size_t warning_count, smf_error *error) {
    if (warning_count == 0 || !cli_value(call, "strict"))
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                    "%zu warning%s under --strict; follow the advice, or drop --strict", warning_count,
                    warning_count == 1 ? "" : "s");
}

smf_status cli_check_strict_plan(const cli_call *call, const smf_plan *plan, smf_error *error) {
    if (!cli_value(call, "strict"))
        return SMF_OK;
    json_object *report = smf_plan_document(plan);
    if (!report)
        return SMF_FAIL_MEMORY(error);
    size_t count = 0;
    CLI_EACH_TARGET(target, report)
        count += cli_length(cli_member(target, "warnings"));
    smf_status status = cli_check_strict(call, count, error);
    CLI_EACH_TARGET(target, report)
        CLI_EACH(warning, cli_member(target, "warnings"))
            smf_error_append(error, "\n  %s: %s", cli_string(target, "target"),
                             json_object_get_string(warning));
    json_object_put(report);
    return status;
}
