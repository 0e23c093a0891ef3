#include "cli/verify_view.h"

#include "cli/report.h"
#include "cli/values.h"

#include <stdio.h>

#define UNCHECKED "not checked: it is a custom kernel, for which verify has no reference"

static bool is_exempt(json_object *target, json_object *kernel) {
    CLI_EACH(exempt, cli_member(cli_member(target, "coverage"), "exempt_kernels"))
        if (json_object_equal(exempt, kernel))
            return true;
    return false;
}

static const char *why_unchecked(json_object *target, json_object *kernel) {
    return is_exempt(target, kernel) ? UNCHECKED "; the profile exempts it"
                                     : UNCHECKED "; test it yourself, list it under unchecked_kernels in the "
                                                 "profile, and rebuild";
}

static void print_findings(json_object *target) {
    const char *name = cli_string(target, "target");
    CLI_EACH(check, cli_member(target, "checks")) {
        const char *op = cli_string(check, "op");
        if (!cli_bool(check, "passed"))
            printf("\nFAILED %s%s%s: %s, %lld times. The first:\n  %s\n  repeat: %s\n", name, *op ? " " : "",
                   op, cli_string(check, "check"), cli_int(check, "failures"),
                   cli_string(check, "first_failure"), cli_string(check, "repeat"));
        else if (cli_int(check, "expected_differences"))
            printf("%s %s: %s: %lld of %lld values differ, as expected where no equal bits are promised\n",
                   name, op, cli_string(check, "check"), cli_int(check, "expected_differences"),
                   cli_int(check, "compared"));
    }
    CLI_EACH(kernel, cli_member(cli_member(target, "coverage"), "kernels"))
        if (!cli_bool(kernel, "reachable"))
            printf("%s: %s did not run, since no call within the engine's limits launches it\n", name,
                   cli_string(kernel, "kernel"));
    CLI_EACH(kernel, cli_member(cli_member(target, "coverage"), "unchecked_kernels"))
        printf("%s: %s was %s\n", name, json_object_get_string(kernel), why_unchecked(target, kernel));
    CLI_EACH(warning, cli_member(target, "warnings"))
        printf("%s: warning: %s\n", name, json_object_get_string(warning));
}

static void add_summary(cli_table *table, json_object *target) {
    json_object *coverage = cli_member(target, "coverage"), *checks = cli_member(target, "checks");
    size_t passed = 0, ran = 0;
    long long calls = 0, real = 0, sampled = 0;
    CLI_EACH(check, checks)
        passed += cli_bool(check, "passed");
    CLI_EACH(kernel, cli_member(coverage, "kernels"))
        ran += cli_int(kernel, "launches") > 0;
    CLI_EACH(op, cli_member(coverage, "ops")) {
        calls += cli_int(op, "calls");
        real += cli_int(op, "real_shape_calls");
        sampled += cli_int(op, "sampled_block_calls");
    }
    const char *rounding = cli_string(target, "rounding_evidence");
    cli_table_row(table, "%s\t%s%s\t%zu/%zu\t%zu/%zu\t%lld\t%lld (%lld)\t%s\t%s\t%s",
                  cli_string(target, "target"), cli_bool(target, "simulated") ? "simulated " : "",
                  cli_string(target, "device_name"), passed, cli_length(checks), ran,
                  cli_length(cli_member(coverage, "kernels")), calls - real, real, sampled,
                  cli_bool(target, "prefix_continuation_bit_exact") ? "yes" : "no",
                  *rounding ? rounding : "-", cli_bool(target, "passed") ? "passed" : "FAILED");
}

void cli_print_verification(json_object *report) {
    cli_table table = {0};
    cli_table_row(&table,
                  "target\tdevice\tchecks\tkernels\tnarrowed\treal (sampled)\tbit-exact\trounding\tresult");
    CLI_EACH(target, cli_member(report, "targets"))
        add_summary(&table, target);
    cli_table_print(&table, "");
    CLI_EACH(skipped, cli_member(report, "skipped"))
        printf("%s was not run: %s\n", cli_string(skipped, "target"), cli_string(skipped, "reason"));
    CLI_EACH(target, cli_member(report, "targets"))
        print_findings(target);
    printf("\n%s%s. Calls ran in narrowed and in real shapes; --json lists them, and what was left out.\n",
           cli_bool(report, "passed") ? "Passed" : "Failed",
           cli_bool(report, "simulated") ? " (simulated)" : "");
}

cli_verification_gaps cli_list_verification(json_object *report, const cli_call *call, cli_junit *junit) {
    cli_verification_gaps gaps = {.skipped_targets = cli_length(cli_member(report, "skipped"))};
    cli_outcome gap = cli_value(call, "strict") ? CLI_FAILED : CLI_SKIPPED;
    CLI_EACH(target, cli_member(report, "targets")) {
        const char *group = smf_arena_printf(&junit->arena, "%s on %s%s", cli_string(target, "target"),
                                             cli_bool(target, "simulated") ? "simulated " : "",
                                             cli_string(target, "device_name"));
        CLI_EACH(check, cli_member(target, "checks")) {
            const char *op = cli_string(check, "op");
            bool passed = cli_bool(check, "passed");
            cli_junit_add(junit,
                          (cli_junit_case){group,
                                           smf_arena_printf(&junit->arena, "%s%s%s", op, *op ? ": " : "",
                                                            cli_string(check, "check")),
                                           passed ? CLI_PASSED : CLI_FAILED,
                                           passed ? ""
                                                  : smf_arena_printf(&junit->arena, "%s\nrepeat: %s",
                                                                     cli_string(check, "first_failure"),
                                                                     cli_string(check, "repeat"))});
        }
        CLI_EACH(kernel, cli_member(cli_member(target, "coverage"), "unchecked_kernels")) {
            gaps.unchecked_kernels += !is_exempt(target, kernel);
            cli_junit_add(junit,
                          (cli_junit_case){
                              group, smf_arena_strdup(&junit->arena, json_object_get_string(kernel)),
                              is_exempt(target, kernel) ? CLI_SKIPPED : gap, why_unchecked(target, kernel)});
        }
        CLI_EACH(warning, cli_member(target, "warnings")) {
            gaps.warnings++;
            cli_junit_add_warning(junit, call, group, "verify", json_object_get_string(warning));
        }
    }
    CLI_EACH(skipped, cli_member(report, "skipped")) {
        cli_junit_add(junit, (cli_junit_case){cli_string(skipped, "target"), "verify", gap,
                                              cli_string(skipped, "reason")});
    }
    return gaps;
}
