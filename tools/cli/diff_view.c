#include "cli/diff_view.h"

#include "cli/report.h"
#include "internal/engines.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_NAMES_SHOWN = 12
};

/* Devices to which the same changes apply. */
typedef struct block {
    const char *condition; /* empty, or their drivers and setup */
    smf_strings rows;
    smf_strings names;   /* of devices, or of one card for each group */
    size_t device_count; /* named or not */
    bool has_unknown_cards;
} block;

typedef struct block_list {
    smf_arena arena;
    block *items;
    size_t count;
} block_list;

typedef bool change_filter(json_object *change);

static bool is_about(json_object *change, const char *what) {
    return strcmp(cli_string(change, "what"), what) == 0;
}

static bool changes_numerics(json_object *change) {
    return cli_bool(change, "numerics_changed");
}

static bool only_breaks(json_object *change) {
    return cli_bool(change, "breaking") && !changes_numerics(change);
}

static bool leaves_no_code(json_object *change) {
    return is_about(change, "binding") && !*cli_string(change, "after");
}

/* A device that neither engine serves has its own line, and is no change. */
static bool is_harmless(json_object *change) {
    bool never_ran = leaves_no_code(change) && !*cli_string(change, "before");
    return !cli_bool(change, "breaking") && !changes_numerics(change) && !never_ran;
}

bool cli_change_is_on_devices(json_object *change) {
    return *cli_string(change, "device") || cli_member(change, "group");
}

static const char *values_of(json_object *change, smf_arena *arena) {
    const char *before = cli_string(change, "before"), *after = cli_string(change, "after");
    if (is_about(change, "other"))
        return "launch arguments, notes or profile settings that pick no other kernel";
    if (is_about(change, "binding"))
        return smf_arena_printf(arena, "%s -> %s", *before ? before : "does not run",
                                *after ? after : "does not run");
    if (*before && *after)
        return smf_arena_printf(arena, "%s -> %s", before, after);
    return smf_arena_printf(arena, "%s: %s%s", *after ? "added" : "removed", before, after);
}

static const char *subject_of(json_object *change) {
    if (is_about(change, "op") || is_about(change, "kernel"))
        return "";
    return cli_string(change, *cli_string(change, "op") ? "op" : "kernel");
}

static const char *aspect_of(json_object *change, smf_arena *arena) {
    if (!cli_member(change, "rows"))
        return cli_string(change, "what");
    return smf_arena_printf(arena, "%s for rows %lld-%lld", cli_string(change, "what"),
                            cli_row_limit(change, 0), cli_row_limit(change, 1));
}

static const char *text_without_target(json_object *change, const char *separator, smf_arena *arena) {
    return smf_arena_printf(arena, "%s%s%s%s%s", subject_of(change), separator, aspect_of(change, arena),
                            separator, values_of(change, arena));
}

const char *cli_change_text(json_object *change, const char *separator, smf_arena *arena) {
    return smf_arena_printf(arena, "%s%s%s", cli_string(change, "target"), separator,
                            text_without_target(change, separator, arena));
}

static const char *driver_bound(const char *lead, const char *version_text, smf_arena *arena) {
    int version = 0;
    if (smf_cuda_version_parse(version_text, &version, NULL) != SMF_OK)
        return "";
    if (!smf_driver_release(version))
        return smf_arena_printf(arena, " %s CUDA %s", lead, version_text);
    return smf_arena_printf(arena, " %s %d (CUDA %s)", lead, smf_driver_release(version), version_text);
}

static const char *condition_of(json_object *group, smf_arena *arena) {
    const char *from = driver_bound("from", cli_string(group, "from_driver"), arena),
               *before =
                   driver_bound(*from ? "and before" : "before", cli_string(group, "before_driver"), arena),
               *setup = cli_string(group, "setup");
    return smf_arena_printf(arena, "%s%s%s%s%s", *from || *before ? ", with drivers" : "", from, before,
                            *setup ? ", " : "", setup);
}

static bool have_same_changes(const block *a, const block *b) {
    bool same = a->rows.count == b->rows.count && strcmp(a->condition, b->condition) == 0;
    for (size_t i = 0; same && i < a->rows.count; i++)
        same = strcmp(a->rows.items[i], b->rows.items[i]) == 0;
    return same;
}

static block *block_like(block_list *blocks, const block *fresh) {
    for (size_t i = 0; i < blocks->count; i++)
        if (have_same_changes(&blocks->items[i], fresh))
            return &blocks->items[i];
    return SMF_APPEND(&blocks->arena, blocks->items, blocks->count, *fresh);
}

/* Adds the change's device or group to the block that has these rows. */
static void add_place(block_list *blocks, json_object *report, json_object *change, smf_strings rows) {
    json_object *group =
        cli_member(change, "group")
            ? json_object_array_get_idx(cli_member(report, "groups"), (size_t)cli_int(change, "group"))
            : NULL;
    block *found = block_like(blocks, &(block){condition_of(group, &blocks->arena), .rows = rows});
    if (!found)
        return;
    const char *device = cli_string(change, "device");
    found->has_unknown_cards |= !*device;
    found->device_count += group ? cli_length(cli_member(group, "devices")) : 1;
    if (*device && group)
        smf_strings_add(&found->names, &blocks->arena, "%.*s (%s)", (int)strcspn(device, "@"), device,
                        cli_string(change, "target"));
    else if (*device)
        smf_strings_add(&found->names, &blocks->arena, "%s", device);
}

static bool have_same_place(json_object *a, json_object *b) {
    return strcmp(cli_string(a, "device"), cli_string(b, "device")) == 0 &&
           cli_int(a, "group") == cli_int(b, "group");
}

/* The changes of one place are adjacent in the report. Release the list's arena. */
static block_list find_blocks(json_object *report, change_filter *is_wanted, bool with_rows) {
    block_list blocks = {0};
    json_object *place = NULL;
    smf_strings rows = {0};
    CLI_EACH(change, cli_member(report, "changes")) {
        if (!cli_change_is_on_devices(change) || !is_wanted(change))
            continue;
        if (place && !have_same_place(place, change)) {
            add_place(&blocks, report, place, rows);
            rows = (smf_strings){0};
        }
        place = change;
        if (with_rows)
            smf_strings_add(&rows, &blocks.arena, "%s", text_without_target(change, "\t", &blocks.arena));
    }
    if (place)
        add_place(&blocks, report, place, rows);
    return blocks;
}

static const char *devices_of(const block *found, smf_arena *arena) {
    const char *text = "";
    size_t shown = 0;
    for (; shown < found->names.count && shown < MAX_NAMES_SHOWN; shown++)
        text = smf_arena_printf(arena, "%s%s%s", text, shown ? ", " : "", found->names.items[shown]);
    if (found->device_count > shown)
        text = smf_arena_printf(arena, "%s and %zu more", text, found->device_count - shown);
    if (found->has_unknown_cards)
        text = smf_arena_printf(arena, "%s%scards newer than this release", text, *text ? ", and " : "");
    return smf_arena_printf(arena, "%s%s", text, found->condition);
}

static void print_changes(json_object *report, const char *heading, change_filter *is_wanted) {
    cli_table table = {0};
    CLI_EACH(change, cli_member(report, "changes"))
        if (!cli_change_is_on_devices(change) && is_wanted(change))
            cli_table_row(&table, "%s", cli_change_text(change, "\t", &table.arena));
    block_list blocks = find_blocks(report, is_wanted, true);
    if (table.rows.count > 0 || blocks.count > 0)
        printf("\n%s:\n", heading);
    cli_table_print(&table, "  ");
    for (size_t b = 0; b < blocks.count; b++) {
        const block *found = &blocks.items[b];
        printf("  On %s:\n", devices_of(found, &blocks.arena));
        for (size_t i = 0; i < found->rows.count; i++)
            cli_table_row(&table, "%s", found->rows.items[i]);
        cli_table_print(&table, "    ");
    }
    smf_arena_release(&blocks.arena);
}

static void print_provenance(json_object *report) {
    cli_table table = {0};
    CLI_EACH(change, cli_member(report, "provenance"))
        cli_table_row(&table, "%s\t%s\t%s", cli_string(change, "what"), cli_string(change, "key"),
                      values_of(change, &table.arena));
    if (table.rows.count > 0)
        puts("\nProvenance, which --fail-on ignores:");
    cli_table_print(&table, "  ");
}

void cli_print_diff(json_object *report) {
    puts(cli_bool(report, "identical") ? "The engines are identical."
         : cli_bool(report, "numerics_changed")
             ? "NUMERICS CHANGED: outputs will differ."
             : "Numerics are unchanged: calls that both engines accept give the same bits.");
    if (cli_bool(report, "breaking"))
        puts("BREAKING: the new engine cannot stand in for the old one everywhere.");
    block_list unserved = find_blocks(report, leaves_no_code, false);
    for (size_t i = 0; i < unserved.count; i++)
        printf("The new engine DOES NOT RUN on %s; smforge check says why.\n",
               devices_of(&unserved.items[i], &unserved.arena));
    smf_arena_release(&unserved.arena);
    print_changes(report, "Changes to numerics", changes_numerics);
    print_changes(report, "Breaking changes", only_breaks);
    print_changes(report, "Other changes", is_harmless);
    print_provenance(report);
}
