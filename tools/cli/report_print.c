/* The one way by which a command's results reach standard output. Text from outside is escaped here, before
 * any view sees it. */
#include "cli/report.h"

#include "cli/messages.h"
#include "internal/support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    INDENT = 2,         /* as json-c indents */
    DEPTH_OF_PARTS = 4, /* the depth of a plan's operations, which are printed one at a time */
};

static const char *escaped(const char *text, smf_arena *arena) {
    size_t size = strlen(text), room = SMF_MAX_ESCAPED_BYTES * size + 1;
    char *buffer = smf_arena_alloc(arena, room, 1);
    if (!buffer)
        return "";
    smf_text out = smf_text_over(buffer, room);
    smf_text_append_escaped(&out, text, size);
    return buffer;
}

static bool has_key_to_escape(json_object *object) {
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        if (smf_needs_escaping(member.key))
            return true;
    }
    return false;
}

/* A key cannot be changed in place, so each member in turn moves to the end, which keeps their order. */
static void escape_keys(json_object *object, smf_arena *arena) {
    for (int left = json_object_object_length(object); left > 0 && !arena->failed; left--) {
        struct json_object_iterator first = json_object_iter_begin(object);
        const char *key = json_object_iter_peek_name(&first), *shown = escaped(key, arena);
        json_object *value = json_object_get(json_object_iter_peek_value(&first));
        json_object_object_del(object, key);
        if (value)
            smf_json_add((smf_json){object, &arena->failed}, shown, value);
    }
}

/* Escapes every key and string in the value. A failure to allocate is recorded in the arena. */
static void escape_all(json_object *value, smf_arena *arena) {
    if (json_object_is_type(value, json_type_object)) {
        if (has_key_to_escape(value))
            escape_keys(value, arena);
        json_object_iter member;
        json_object_object_foreachC(value, member) {
            escape_all(member.val, arena);
        }
    } else if (json_object_is_type(value, json_type_string)) {
        const char *text = json_object_get_string(value);
        if (smf_needs_escaping(text) && !json_object_set_string(value, escaped(text, arena)))
            arena->failed = true;
    }
    CLI_EACH(item, value)
        escape_all(item, arena);
}

static smf_status print_view(json_object *report, cli_view view, smf_error *error) {
    smf_arena arena = {0};
    escape_all(report, &arena);
    bool is_whole = !arena.failed;
    smf_arena_release(&arena);
    if (is_whole) {
        cli_start_report();
        /* A view leaves out the rows and figures that it finds no memory for. */
        errno = 0;
        view(report);
        is_whole = errno != ENOMEM;
    }
    json_object_put(report);
    return is_whole ? SMF_OK : SMF_FAIL_MEMORY(error);
}

/* json-c escapes only the controls below U+0020. JSON's own escapes change no value. */
static void print_json_text(const char *text, const char *end, int more_indent) {
    for (const char *at = text; at < end; at++) {
        if (*at == '\n') {
            printf("\n%*s", more_indent, "");
        } else if (smf_starts_with_control(at)) {
            printf("\\u%04x", (unsigned)smf_utf8_code(at));
            at += smf_utf8_length(at) - 1;
        } else {
            putchar_unlocked(*at);
        }
    }
}

/* Prints and releases the value. json-c caches text in the printed object, so a temporary list wraps it. */
static smf_status print_whole(json_object *value, int depth, smf_error *error) {
    json_object *list = json_object_new_array();
    if (!list || json_object_array_add(list, value) != 0) {
        json_object_put(list);
        json_object_put(value);
        return SMF_FAIL_MEMORY(error);
    }
    char *text = NULL;
    SMF_TRY(smf_json_to_text(list, &text, error));
    print_json_text(text + strlen("[\n  "), text + strlen(text) - strlen("\n]"), INDENT * (depth - 1));
    free(text);
    return SMF_OK;
}

static smf_status print_in_parts(json_object *value, int depth, smf_error *error);

static smf_status print_part(const char *separator, const char *key, json_object *value, int depth,
                             smf_error *error) {
    printf("%s\n%*s", separator, INDENT * depth, "");
    if (key) {
        json_object *name = json_object_new_string(key);
        SMF_TRY(name ? print_whole(name, depth, error) : SMF_FAIL_MEMORY(error));
        fputs(": ", stdout);
    }
    return print_in_parts(value, depth, error);
}

static smf_status print_in_parts(json_object *value, int depth, smf_error *error) {
    bool has_members = json_object_is_type(value, json_type_object) && json_object_object_length(value) > 0;
    if (depth == DEPTH_OF_PARTS || (!has_members && cli_length(value) == 0))
        return print_whole(json_object_get(value), depth, error);
    const char *separator = has_members ? "{" : "[";
    if (has_members) {
        json_object_iter member;
        json_object_object_foreachC(value, member) {
            SMF_TRY(print_part(separator, member.key, member.val, depth + 1, error));
            separator = ",";
        }
    }
    for (size_t i = 0; i < cli_length(value); i++, separator = ",")
        SMF_TRY(print_part(separator, NULL, json_object_array_get_idx(value, i), depth + 1, error));
    printf("\n%*s%c", INDENT * depth, "", has_members ? '}' : ']');
    return SMF_OK;
}

/* Prints the report in parts, since the whole text of a large plan would dominate the memory use. */
static smf_status print_json(json_object *report, smf_error *error) {
    smf_status status = print_in_parts(report, 0, error);
    putchar('\n');
    json_object_put(report);
    return status;
}

/* With --quiet, the report waits here for the verdict. */
static struct {
    json_object *report;
    cli_view view;
} withheld;

smf_status cli_print_report(const cli_call *call, json_object *report, cli_view view, smf_error *error) {
    if (!report)
        return SMF_FAIL_MEMORY(error);
    if (call->json)
        return print_json(report, error);
    if (!call->quiet)
        return print_view(report, view, error);
    withheld.report = report;
    withheld.view = view;
    return SMF_OK;
}

/* Any part of a report may list warnings, which are about its device or else its target. */
static void print_warnings(json_object *part) {
    const char *device = cli_string(part, "device"), *subject = *device ? device : cli_string(part, "target");
    static const char *const lists[] = {"warnings", "known_faults"};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        CLI_EACH(warning, cli_member(part, lists[i]))
            cli_warn("%s%s%s", subject, *subject ? ": " : "", json_object_get_string(warning));
    CLI_EACH(skipped, cli_member(part, "skipped"))
        cli_warn("%s was not run: %s", cli_string(skipped, "target"), cli_string(skipped, "reason"));
    if (json_object_is_type(part, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC(part, member) {
            print_warnings(member.val);
        }
    }
    CLI_EACH(item, part)
        print_warnings(item);
}

smf_status cli_finish_report(smf_status status, smf_error *error) {
    json_object *report = withheld.report;
    withheld.report = NULL;
    if (!report)
        return status;
    /* diff succeeds without --fail-on, but changed bits and lost devices are never passed over in silence. */
    if (status != SMF_OK || cli_bool(report, "numerics_changed") || cli_bool(report, "breaking")) {
        smf_status printed = print_view(report, withheld.view, status == SMF_OK ? error : NULL);
        return status == SMF_OK ? printed : status;
    }
    print_warnings(report);
    json_object_put(report);
    return SMF_OK;
}
