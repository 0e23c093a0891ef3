#include "cli/junit.h"

#include "cli/markup.h"
#include "cli/output.h"
#include "cli/values.h"

void cli_junit_add(cli_junit *junit, cli_junit_case result) {
    SMF_APPEND(&junit->arena, junit->cases, junit->count, result);
}

void cli_junit_add_warning(cli_junit *junit, const cli_call *call, const char *group, const char *name,
                           const char *warning) {
    cli_junit_add(junit, (cli_junit_case){group, smf_arena_printf(&junit->arena, "%s: warning", name),
                                          cli_value(call, "strict") ? CLI_FAILED : CLI_PASSED, warning});
}

static void write_case(cli_markup *xml, const cli_junit_case *result) {
    cli_markup_write(xml, "    <testcase classname=\"{}\" name=\"{}\">", result->group, result->name);
    if (result->outcome == CLI_FAILED)
        cli_markup_write(xml, "<failure message=\"{}\">{}</failure>", result->message, result->message);
    else if (result->outcome == CLI_SKIPPED)
        cli_markup_write(xml, "<skipped message=\"{}\"/>", result->message);
    else if (*result->message)
        cli_markup_write(xml, "<system-out>{}</system-out>", result->message);
    cli_markup_write(xml, "</testcase>\n");
}

static smf_status save(const cli_junit *junit, const cli_call *call, const char *path, smf_error *error) {
    SMF_TRY(smf_arena_status(&junit->arena, error));
    long long counts[CLI_OUTCOME_COUNT] = {0};
    for (size_t i = 0; i < junit->count; i++)
        counts[junit->cases[i].outcome]++;
    cli_markup xml;
    cli_markup_open(&xml);
    cli_markup_write(
        &xml,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
        "  <testsuite name=\"smforge {} {}\" tests=\"{#}\" failures=\"{#}\" errors=\"0\" skipped=\"{#}\">\n",
        call->command->name, call->operand, (long long)junit->count, counts[CLI_FAILED], counts[CLI_SKIPPED]);
    for (size_t i = 0; i < junit->count; i++)
        write_case(&xml, &junit->cases[i]);
    cli_markup_write(&xml, "  </testsuite>\n</testsuites>\n");
    return cli_markup_save(&xml, path, error);
}

smf_status cli_junit_finish(cli_junit *junit, const cli_call *call, smf_error *error) {
    const char *path = cli_value(call, "junit");
    smf_status status = path ? save(junit, call, path, error) : SMF_OK;
    smf_arena_release(&junit->arena);
    return status;
}

smf_status cli_junit_report_error(const cli_call *call, const smf_error *error) {
    if (cli_output_is_named_twice(call, "junit"))
        return error->status;
    cli_junit junit = {0};
    cli_junit_add(&junit, (cli_junit_case){call->command->name, call->operand, CLI_FAILED, error->message});
    cli_junit_finish(&junit, call, NULL);
    return error->status;
}
