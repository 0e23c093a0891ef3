/* The screen that plan opens with. */
#include "cli/plan_view.h"

#include "cli/report.h"
#include "internal/support.h"

#include <stdio.h>

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static cli_label types_of(json_object *target, smf_arena *arena) {
    cli_label label;
    smf_text text = smf_text_over(label.text, sizeof label.text);
    smf_strings seen = {0};
    CLI_EACH(op, cli_member(target, "ops"))
        if (smf_strings_add_new(&seen, arena, cli_string(op, "dtype")))
            smf_text_append_item(&text, ",", cli_string(op, "dtype"));
    return label;
}

/* Counts the matrix operations whose largest calls use tensor cores, as "N of M". Empty if M is 0. */
static cli_label tensor_core_share(json_object *target) {
    size_t able = 0, using_them = 0;
    CLI_EACH(op, cli_member(target, "ops")) {
        json_object *routes = cli_member(op, "routes");
        able += *cli_string(op, "tensor_core_rule") != '\0';
        using_them += cli_bool(json_object_array_get_idx(routes, cli_length(routes) - 1), "tensor_cores");
    }
    cli_label label = {""};
    if (able > 0)
        smf_format(label.text, sizeof label.text, "%zu of %zu", using_them, able);
    return label;
}

static void add_row(cli_table *table, json_object *target) {
    const char *kernels =
        cli_member(target, "device_name")
            ? smf_arena_printf(&table->arena, "%zu", cli_length(cli_member(target, "kernels")))
            : "-";
    cli_table_row(table, "%s\t%s\t%s\t%s\t%s\t%s", cli_string(target, "target"),
                  types_of(target, &table->arena).text, kernels, tensor_core_share(target).text,
                  cli_bool(target, "prefix_continuation_bit_exact") ? "yes" : "no",
                  cli_string(target, "device_name"));
}

static void print_title(json_object *report) {
    json_object *first = cli_target_at(report, 0);
    size_t ops = cli_length(cli_member(first, "ops")), targets = cli_length(cli_member(report, "targets")),
           custom = 0;
    CLI_EACH(kernel, cli_member(first, "kernels"))
        custom += cli_member(kernel, "custom") != NULL;
    const char *name = cli_string(report, "name");
    printf("%s%s%zu operation%s", name, *name ? ": " : "", ops, plural(ops));
    if (custom > 0)
        printf(" and %zu kernel%s of yours", custom, plural(custom));
    if (targets > 0)
        printf(" for %zu GPU target%s and the CPU\n", targets, plural(targets));
    else
        puts(" for the CPU");
}

static void print_verdict(json_object *report) {
    size_t warnings = 0, targets = 0;
    CLI_EACH_TARGET(target, report) {
        warnings += cli_length(cli_member(target, "warnings"));
        targets += cli_length(cli_member(target, "warnings")) > 0;
    }
    if (cli_length(cli_member(report, "unsupported")) > 0)
        puts("CANNOT BE BUILT: the engine would compute wrong results; the warnings say why.");
    if (warnings > 0)
        printf("%zu warning%s on %zu target%s, below; --strict fails on any.\n", warnings, plural(warnings),
               targets, plural(targets));
}

void cli_print_overview_of_plan(json_object *report) {
    print_title(report);
    cli_table table = {0};
    bool multiplies = *tensor_core_share(cli_target_at(report, 0)).text;
    cli_table_row(&table, "target\ttypes\tkernels\t%s\tbit-exact\tplanned for",
                  multiplies ? "tensor cores" : "");
    CLI_EACH(target, cli_member(report, "targets"))
        add_row(&table, target);
    add_row(&table, cli_member(report, "cpu"));
    cli_table_print(&table, "  ");
    print_verdict(report);
    putchar('\n');
}
