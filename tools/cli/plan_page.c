/* A plan as one HTML page that needs no script and no other file. */
#include "cli/markup.h"
#include "cli/plan_view.h"
#include "cli/report.h"

#include <string.h>

static const char style[] =
    ":root{color-scheme:light dark;--line:#8884;--soft:#8881;--tensor:#2a9d6a;--plain:#d9822b}"
    "body{font:15px/1.45 system-ui,sans-serif;margin:2rem}h2{margin-top:2.5rem}"
    "table{border-collapse:collapse;margin:.6rem 0}.wide{overflow-x:auto}"
    "th,td{border:1px solid var(--line);padding:.3rem .55rem;text-align:left;vertical-align:top}"
    "th{background:var(--soft)}td.n{text-align:right}small{display:block;font-weight:400;opacity:.75}"
    "code,.route{font:12px/1.4 ui-monospace,monospace}a{color:inherit}summary{cursor:pointer;padding:.15rem "
    "0}"
    ".route{white-space:nowrap;border-left:4px solid var(--line);padding-left:.4rem;margin:2px 0}"
    ".route b{display:inline-block;min-width:10ch;font-weight:400;opacity:.7}"
    ".tensor{border-color:var(--tensor)}.warning{border-left:4px solid var(--plain);padding-left:.6rem}";

/* Targets mostly list the same operations, so the likely place is tried first. */
static json_object *op_named(json_object *target, const char *name, size_t likely) {
    json_object *guess = json_object_array_get_idx(cli_member(target, "ops"), likely);
    if (strcmp(cli_string(guess, "name"), name) == 0)
        return guess;
    CLI_EACH(op, cli_member(target, "ops")) {
        if (strcmp(cli_string(op, "name"), name) == 0)
            return op;
    }
    return NULL;
}

static void write_map_cell(cli_markup *page, json_object *op) {
    cli_markup_write(page, "<td>");
    CLI_EACH(route, cli_member(op, "routes")) {
        const char *when = cli_string(route, "when");
        cli_markup_write(page, "<div class=\"route{}\" title=\"{}{}{}\"><b>{#}&ndash;{#}</b>{}{}</div>",
                         cli_bool(route, "tensor_cores") ? " tensor" : "", cli_string(route, "numerics"),
                         *when ? " if " : "", when, cli_row_limit(route, 0), cli_row_limit(route, 1),
                         cli_string(route, "variant"), *when ? " *" : "");
    }
    cli_markup_write(page, "</td>");
}

static void write_map(cli_markup *page, json_object *report) {
    cli_markup_write(page, "<h2>Routes</h2>\n<p>The variant that each range of rows takes. A green bar marks "
                           "tensor cores, and * a further condition.</p>\n"
                           "<div class=\"wide\"><table><tr><th>Operation</th>");
    CLI_EACH_TARGET(target, report) {
        cli_markup_write(page, "<th><a href=\"#{}\">{}</a><small>{}</small><small>{}</small></th>",
                         cli_string(target, "target"), cli_string(target, "target"),
                         cli_string(target, "device_name"), cli_exactness_of(target));
    }
    /* The first target's operations, then those that only later ones have. */
    CLI_EACH_TARGET(owner, report) {
        CLI_EACH(op, cli_member(owner, "ops")) {
            const char *name = cli_string(op, "name");
            size_t first = 0;
            while (!op_named(cli_target_at(report, first), name, op_index))
                first++;
            if (first != owner_index)
                continue;
            cli_markup_write(page, "</tr>\n<tr><th>{}<small>{}</small></th>", name, cli_shape_of(op).text);
            CLI_EACH_TARGET(target, report) {
                write_map_cell(page, op_named(target, name, op_index));
            }
        }
    }
    cli_markup_write(page, "</tr></table></div>\n");
}

static void write_kernels(cli_markup *page, json_object *target) {
    static const char *const columns[] = {
        "threads", "registers", "register_budget", "shared_bytes", "cubin_bytes", "ptx_bytes", NULL};
    cli_markup_write(page,
                     "<div "
                     "class=\"wide\"><table><tr><th>Kernel</th><th>Threads</th><th>Registers</th><th>Budget</"
                     "th><th>Shared bytes</th><th>Cubin bytes</th><th>PTX bytes</th></tr>\n");
    CLI_EACH(kernel, cli_member(target, "kernels")) {
        cli_markup_write(page, "<tr><td><code>{}</code></td>", cli_string(kernel, "name"));
        for (const char *const *column = columns; *column; column++)
            cli_markup_write(page, "<td class=\"n\">{#}</td>", cli_int(kernel, *column));
        cli_markup_write(page, "</tr>\n");
    }
    cli_markup_write(page, "</table></div>\n");
}

static void finish_reasons(cli_markup *page, json_object *item) {
    CLI_EACH(rejection, cli_member(item, "rejected")) {
        cli_markup_write(page, "<tr><td><code>{}</code></td><td>{}</td></tr>\n",
                         cli_string(rejection, "variant"), cli_string(rejection, "reason"));
    }
    cli_markup_write(page, "</table></details>\n");
}

static void write_reasons(cli_markup *page, json_object *op) {
    cli_markup_write(page,
                     "<details><summary><b>{}</b>: {} {} {}</summary>\n<p><code>{}</code></p>\n"
                     "<table><tr><th>Variant</th><th>Outcome</th></tr>\n",
                     cli_string(op, "name"), cli_string(op, "dtype"), cli_string(op, "call"),
                     cli_shape_of(op).text, cli_string(op, "tensor_core_rule"));
    CLI_EACH(route, cli_member(op, "routes")) {
        const char *when = cli_string(route, "when");
        cli_markup_write(
            page,
            "<tr><th><code>{}</code></th><td>takes rows {#} to {#}{}{}; numerics <code>{}</code></td></tr>\n",
            cli_string(route, "variant"), cli_row_limit(route, 0), cli_row_limit(route, 1),
            *when ? " if " : "", when, cli_string(route, "numerics"));
    }
    finish_reasons(page, op);
}

static void write_custom_reasons(cli_markup *page, json_object *kernel) {
    json_object *custom = cli_member(kernel, "custom");
    cli_markup_write(
        page,
        "<details><summary><b>{}</b>: custom kernel</summary>\n"
        "<table><tr><th>Alternative</th><th>Outcome</th></tr>\n"
        "<tr><th><code>alternative {#} ({} in {})</code></th><td>the first that suits</td></tr>\n",
        cli_string(kernel, "name"), cli_int(custom, "alternative"), cli_string(custom, "entry"),
        cli_string(kernel, "source"));
    finish_reasons(page, custom);
}

static void write_target(cli_markup *page, json_object *target) {
    cli_markup_write(page, "<h2 id=\"{}\">{}</h2>\n", cli_string(target, "target"),
                     cli_string(target, "target"));
    if (cli_member(target, "nvrtc_version")) {
        cli_markup_write(page, "<p>Planned for {}; {}; cubins{} from NVRTC {}.</p>\n",
                         cli_string(target, "device_name"), cli_exactness_of(target),
                         cli_bool(target, "ptx") ? " and PTX" : "", cli_string(target, "nvrtc_version"));
        write_kernels(page, target);
    }
    cli_markup_write(page, "<h3>Why these variants</h3>\n");
    CLI_EACH(op, cli_member(target, "ops")) {
        write_reasons(page, op);
    }
    CLI_EACH(kernel, cli_member(target, "kernels")) {
        if (cli_member(kernel, "custom"))
            write_custom_reasons(page, kernel);
    }
}

static void write_warnings(cli_markup *page, json_object *target, const char *key) {
    CLI_EACH(warning, cli_member(target, key)) {
        cli_markup_write(page, "<p class=\"warning\"><b>{}</b>: {}</p>\n", cli_string(target, "target"),
                         json_object_get_string(warning));
    }
}

static void write_origin(cli_markup *page, json_object *report) {
    const char *digest = cli_string(report, "profile_digest");
    cli_markup_write(page, "<table><tr><th>Profile digest</th><td><code>{}</code></td></tr>\n",
                     *digest ? digest : "not recorded");
    json_object_iter entry;
    json_object_object_foreachC(cli_member(report, "metadata"), entry) {
        cli_markup_write(page, "<tr><th>{}</th><td>{}</td></tr>\n", entry.key,
                         json_object_get_string(entry.val));
    }
    cli_markup_write(page, "</table>\n");
}

smf_status cli_save_plan_page(json_object *report, const char *path, smf_error *error) {
    if (!report)
        return SMF_FAIL_MEMORY(error);
    cli_markup page;
    cli_markup_open(&page);
    cli_markup_write(&page,
                     "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta "
                     "name=\"viewport\" content=\"width=device-width\">\n"
                     "<title>{}: smforge engine</title><style>",
                     cli_string(report, "name"));
    cli_markup_write(&page, style);
    cli_markup_write(&page, "</style></head><body>\n<h1>{}</h1>\n", cli_string(report, "name"));
    write_origin(&page, report);
    CLI_EACH_TARGET(target, report) {
        write_warnings(&page, target, "known_faults");
        write_warnings(&page, target, "warnings");
    }
    write_map(&page, report);
    CLI_EACH_TARGET(target, report) {
        write_target(&page, target);
    }
    cli_markup_write(&page, "</body></html>\n");
    return cli_markup_save(&page, path, error);
}
