/* --strict, which turns warnings into failures. */
#include "cli/cli.h"

#include "engine/plan.h"

smf_status cli_check_strict(const cli_call *call, size_t warning_count, smf_error *error) {
    if (warning_count == 0 || !cli_value(call, "strict"))
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                    "%zu warning%s under --strict; follow the advice, or drop --strict", warning_count,
                    warning_count == 1 ? "" : "s");
}

smf_status cli_check_strict_plan(const cli_call *call, const smf_plan *plan, smf_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < plan->target_count; i++)
        count += plan->targets[i].warnings.count;
    smf_status status = cli_check_strict(call, count, error);
    for (size_t i = 0; status != SMF_OK && i < plan->target_count; i++)
        for (size_t w = 0; w < plan->targets[i].warnings.count; w++)
            smf_error_append(error, "\n  sm_%d: %s", (int)plan->targets[i].cc,
                             plan->targets[i].warnings.items[w]);
    return status;
}
