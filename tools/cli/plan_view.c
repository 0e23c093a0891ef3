#include "cli/plan_view.h"

#include "cli/report.h"
#include "internal/builder.h"
#include "internal/engines.h"
#include "internal/support.h"

#include <stdio.h>
#include <string.h>

json_object *cli_target_at(json_object *report, size_t index) {
    json_object *targets = cli_member(report, "targets");
    if (index < cli_length(targets))
        return json_object_array_get_idx(targets, index);
    return index == 0 ? cli_member(report, "cpu") : NULL;
}

/* The labels of fields that are not shown by their keys. */
static const struct label {
    const char *key, *text; /* NULL text hides it */
    bool leads;             /* it is shown with the choices, before the sizes */
} labels[] = {
    {"gated", "gated", true},
    {"gate", "gate", false},
    {"head_dim", "dim", false},
    {"weight_plus_one", "1+weight", false},
    {"weight_per_head", "weight-per-head", false},
    {"causal", "non-causal", false},
    {"scale", NULL, false},
};

static struct label label_of(const smf_field *field) {
    for (size_t i = 0; i < SMF_COUNT_OF(labels); i++)
        if (strcmp(labels[i].key, smf_field_key(field)) == 0)
            return labels[i];
    return (struct label){smf_field_key(field), field->is_derived ? NULL : smf_field_key(field),
                          field->choices != NULL};
}

static bool is_none(json_object *op, const char *key) {
    return strcmp(cli_string(op, key), "none") == 0;
}

/* Leaves out a field that is 0, false or none, and an advisory one that equals the field of its default. */
static void append_field(smf_text *text, json_object *op, const smf_field *field, struct label label) {
    json_object *value = cli_member(op, label.key);
    if (json_object_get_boolean(value) == (field->type == SMF_FIELD_NEGATED_FLAG) ||
        (field->choices && is_none(op, field->zero_is_dtype.name ? "packing" : label.key)) ||
        (field->is_advisory && json_object_equal(value, cli_member(op, field->default_text))))
        return;
    smf_text_append_item(text, " ",
                         field->choices && label.leads ? json_object_get_string(value) : label.text);
    if (field->choices && !label.leads)
        smf_text_append(text, "=%s", json_object_get_string(value));
    if (field->type == SMF_FIELD_REAL)
        smf_text_append(text, "=%g", json_object_get_double(value));
    else if (field->type == SMF_FIELD_INTEGER)
        smf_text_append(text, "=%lld", cli_int(op, label.key));
}

cli_label cli_shape_of(json_object *op) {
    cli_label shape;
    smf_text text = smf_text_over(shape.text, sizeof shape.text);
    const smf_kind *kind = smf_kind_of(smf_kind_named(cli_string(op, "call")));
    for (int leads = 1; kind && leads >= 0; leads--)
        for (const smf_field *field = kind->fields; field->member.name; field++)
            if (label_of(field).text && label_of(field).leads == leads)
                append_field(&text, op, field, label_of(field));
    if (kind && kind->has_cache && strcmp(cli_string(op, "weight_dtype"), cli_string(op, "dtype")) != 0)
        smf_text_append(&text, " cache=%s", cli_string(op, "weight_dtype"));
    const char *packing = cli_string(op, "packing");
    bool is_native = strncmp(packing, "rows", 4) == 0 || strncmp(packing, "tiles", 5) == 0;
    if (*packing && !is_none(op, "packing"))
        smf_text_append(&text, is_native ? " native" : " unpacked");
    return shape;
}

/* Row operations multiply no matrices, and so have no such rule. */
static bool could_use_tensor_cores(json_object *op) {
    return *cli_string(op, "tensor_core_rule") != '\0';
}

const char *cli_exactness_of(json_object *item) {
    return cli_bool(item, "prefix_continuation_bit_exact") ? "bit-exact" : "not bit-exact";
}

static void print_heading(json_object *target) {
    if (!cli_member(target, "device_name")) {
        printf("%s: %s\n", cli_string(target, "target"), cli_exactness_of(target));
        return;
    }
    json_object *kernels = cli_member(target, "kernels");
    printf("%s (%s): %s, %zu kernel%s", cli_string(target, "target"), cli_string(target, "device_name"),
           cli_exactness_of(target), cli_length(kernels), cli_length(kernels) == 1 ? "" : "s");
    if (cli_member(target, "nvrtc_version")) {
        long long bytes = 0;
        CLI_EACH(kernel, kernels) {
            bytes += cli_int(kernel, "stored_bytes");
        }
        printf(", %lld KB of cubin%s from NVRTC %s", (bytes + 999) / 1000,
               cli_bool(target, "ptx") ? " and PTX" : "", cli_string(target, "nvrtc_version"));
    }
    putchar('\n');
}

static void print_warnings(json_object *target) {
    CLI_EACH(note, cli_member(target, "notes")) {
        printf("  note: %s\n", json_object_get_string(note));
    }
    CLI_EACH(fault, cli_member(target, "known_faults")) {
        printf("  warning: %s\n", json_object_get_string(fault));
    }
    CLI_EACH(warning, cli_member(target, "warnings")) {
        printf("  warning: %s\n", json_object_get_string(warning));
    }
}

static void print_rejections(json_object *item) {
    cli_table table = {0};
    CLI_EACH(rejection, cli_member(item, "rejected")) {
        cli_table_row(&table, "not %s\t%s", cli_string(rejection, "variant"),
                      cli_string(rejection, "reason"));
    }
    cli_table_print(&table, "      ");
}

static void print_op(json_object *op, bool explain) {
    printf("  %s: %s %s %s\n", cli_string(op, "name"), cli_string(op, "dtype"), cli_string(op, "call"),
           cli_shape_of(op).text);
    if (explain && could_use_tensor_cores(op))
        printf("    %s\n", cli_string(op, "tensor_core_rule"));
    cli_table table = {0};
    CLI_EACH(route, cli_member(op, "routes")) {
        const char *when = cli_string(route, "when");
        cli_table_row(&table, "rows %lld-%lld\t%s\t%s\t%s%s", cli_row_limit(route, 0),
                      cli_row_limit(route, 1), cli_string(route, "variant"), cli_string(route, "numerics"),
                      *when ? "if " : "", when);
    }
    cli_table_print(&table, "    ");
    if (explain)
        print_rejections(op);
}

static void print_custom_kernels(json_object *target, bool explain) {
    CLI_EACH(kernel, cli_member(target, "kernels")) {
        json_object *custom = cli_member(kernel, "custom");
        if (!custom)
            continue;
        printf("  %s: custom kernel, alternative %lld (%s in %s)", cli_string(kernel, "name"),
               cli_int(custom, "alternative"), cli_string(custom, "entry"), cli_string(kernel, "source"));
        CLI_EACH(define, cli_member(kernel, "defines")) {
            printf(" -D%s", json_object_get_string(define));
        }
        putchar('\n');
        if (explain)
            print_rejections(custom);
    }
}

static void print_kernels(json_object *target) {
    cli_table table = {0};
    cli_table_row(&table, "kernel\tthreads\tregisters\tshared bytes");
    CLI_EACH(kernel, cli_member(target, "kernels")) {
        cli_table_row(&table, "%s\t%s\t%lld\t%lld", cli_string(kernel, "name"),
                      cli_member(kernel, "custom") ? "-" : cli_string(kernel, "threads"),
                      cli_int(kernel, "registers"), cli_int(kernel, "shared_bytes"));
    }
    cli_table_print(&table, "  ");
}

static void print_cpu_briefly(json_object *cpu) {
    print_heading(cpu);
    cli_table table = {0};
    CLI_EACH(op, cli_member(cpu, "ops")) {
        CLI_EACH(route, cli_member(op, "routes")) {
            cli_table_row(&table, "%s\t%s\t%s", cli_string(op, "name"), cli_string(route, "variant"),
                          cli_string(route, "numerics"));
        }
    }
    cli_table_print(&table, "  ");
}

static void print_card_rates(json_object *target) {
    printf("  the cost model takes %lld SMs, %.0f GB/s", cli_int(target, "sm_count"),
           cli_number(target, "memory_bandwidth_bytes_per_second") / 1e9);
    if (cli_int(target, "tensor_flops_per_second") > 0)
        printf(" and %.0f dense 16-bit tensor TFLOP/s", cli_number(target, "tensor_flops_per_second") / 1e12);
    putchar('\n');
}

static void print_routes(json_object *report, bool explain) {
    CLI_EACH_TARGET(target, report) {
        print_heading(target);
        if (explain && cli_member(target, "sm_count"))
            print_card_rates(target);
        CLI_EACH(op, cli_member(target, "ops")) {
            print_op(op, explain);
        }
        print_custom_kernels(target, explain);
        if (cli_member(target, "nvrtc_version"))
            print_kernels(target);
        print_warnings(target);
        putchar('\n');
    }
    if (cli_length(cli_member(report, "targets")) > 0)
        print_cpu_briefly(cli_member(report, "cpu"));
}

void cli_print_routes(json_object *report) {
    print_routes(report, false);
}

void cli_print_explained_routes(json_object *report) {
    print_routes(report, true);
}

static void add_summary_row(cli_table *table, json_object *op) {
    json_object *routes = cli_member(op, "routes");
    json_object *last = json_object_array_get_idx(routes, cli_length(routes) - 1);
    const char *uses_them = cli_bool(last, "tensor_cores") ? "yes" : "no";
    cli_table_row(table, "%s\t%s\t%s\t%zu\t%s", cli_string(op, "name"), cli_string(op, "dtype"),
                  cli_shape_of(op).text, cli_length(routes), could_use_tensor_cores(op) ? uses_them : "");
}

void cli_print_summary(json_object *report) {
    CLI_EACH_TARGET(target, report) {
        print_heading(target);
        cli_table table = {0};
        cli_table_row(&table, "operation\ttype\tshape\troutes\ttensor cores");
        CLI_EACH(op, cli_member(target, "ops")) {
            add_summary_row(&table, op);
        }
        if (table.rows.count == 1)
            table.rows.count = 0;
        cli_table_print(&table, "  ");
        print_custom_kernels(target, false);
        print_warnings(target);
    }
}
