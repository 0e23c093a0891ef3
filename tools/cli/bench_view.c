/* The report of bench as text. */
#include "cli/measuring.h"

#include "bench/cases.h"

#include <stdio.h>
#include <string.h>

static void add_case_row(cli_table *table, json_object *item, bool has_dense, bool has_other_engine) {
    const char *dense =
        smf_arena_printf(&table->arena, "%s\t", cli_figure(table, item, "speedup_over_dense", 2));
    const char *other =
        smf_arena_printf(&table->arena, "%s\t", cli_figure(table, item, "speedup_over_against", 2));
    cli_table_row(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s%s%s", cli_string(item, "op"),
                  cli_string(item, "sizes"), cli_figure(table, item, "microseconds", 1),
                  cli_figure(table, item, "tflops", 2), cli_figure(table, item, "gigabytes_per_second", 1),
                  cli_figure(table, item, "roofline_share", 2),
                  cli_figure(table, item, "speedup_over_baseline", 2),
                  cli_figure(table, item, "baseline_microseconds", 1),
                  *cli_string(item, "baseline") ? cli_string(item, "baseline") : "-", has_dense ? dense : "",
                  has_other_engine ? other : "", cli_string(item, "variant"));
}

static void print_section(json_object *report, const char *section) {
    bool is_timed = cli_bool(report, "timed"), has_other_engine = *cli_string(report, "against");
    bool has_dense = false;
    CLI_EACH(item, cli_member(report, "cases")) {
        has_dense |= cli_member(item, "speedup_over_dense") != NULL;
    }
    cli_table table = {0};
    if (is_timed)
        cli_table_row(&table, "op\tsizes\tus\tTFLOP/s\tGB/s\troofline\tspeed\tits us\tagainst\t%s%svariant",
                      has_dense ? "vs dense\t" : "", has_other_engine ? "vs other\t" : "");
    size_t count = 0;
    CLI_EACH(item, cli_member(report, "cases")) {
        if (strcmp(cli_string(item, "section"), section) != 0)
            continue;
        if (count++ == 0)
            printf("\n%s\n", section);
        if (is_timed)
            add_case_row(&table, item, has_dense, has_other_engine);
        else
            cli_table_row(&table, "%s\t%s\t%s\t%s", cli_string(item, "op"), cli_string(item, "sizes"),
                          cli_bool(item, "passed") ? "right" : "wrong", cli_string(item, "variant"));
    }
    if (count)
        cli_table_print(&table, "  ");
    smf_arena_release(&table.arena);
}

static void print_summary(json_object *summary) {
    cli_table table = {0};
    cli_table_row(&table, "work\ttarget\tmean\tworst\tresult");
    CLI_EACH(line, summary) {
        json_object *worst = cli_member(line, "worst_case");
        const char *mean = smf_arena_printf(&table.arena, ", mean >= %.2f", cli_number(line, "mean_limit"));
        const char *result =
            worst ? smf_arena_printf(&table.arena, "%s; worst at %s, %s",
                                     cli_bool(line, "met") ? "met" : "MISSED", cli_string(worst, "op"),
                                     cli_string(worst, "sizes"))
                  : smf_arena_printf(&table.arena, "not measured; needs %s", cli_string(line, "needs"));
        cli_table_row(&table, "%s\t%s %.2f%s\t%s\t%s\t%s", cli_string(line, "work"),
                      cli_bool(line, "lower_is_better") ? "<=" : ">=", cli_number(line, "worst_limit"),
                      cli_member(line, "mean_limit") ? mean : "",
                      cli_figure(&table, line, "geometric_mean", 3), cli_figure(&table, line, "worst", 3),
                      result);
    }
    puts("\nsummary");
    cli_table_print(&table, "  ");
}

void cli_print_benchmark(json_object *report) {
    cli_print_rig(report);
    CLI_EACH(peer, cli_member(report, "peers")) {
        printf("peer: %s\n", json_object_get_string(peer));
    }
    if (cli_bool(report, "timed"))
        printf("roof: %.1f GB/s by a large copy\n", cli_number(report, "copy_gigabytes_per_second"));
    json_object_iter peak;
    json_object_object_foreachC(cli_member(report, "peak_tflops"), peak) {
        if (peak.val)
            printf("roof: %g TFLOP/s for %s by the peer's large GEMM\n", json_object_get_double(peak.val),
                   peak.key);
    }
    for (int section = 0; section < BENCH_SECTION_COUNT; section++)
        print_section(report, bench_section_names[section]);
    if (cli_bool(report, "timed"))
        print_summary(cli_member(report, "summary"));
    CLI_EACH(note, cli_member(report, "notes")) {
        printf("note: %s\n", json_object_get_string(note));
    }
    CLI_EACH(item, cli_member(report, "cases")) {
        if (!cli_bool(item, "passed"))
            printf("wrong: %s, %s: %s\n", cli_string(item, "op"), cli_string(item, "sizes"),
                   cli_string(item, "reason"));
    }
}
