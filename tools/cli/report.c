#include "cli/report.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_COLUMNS = 16,
    COLUMN_GAP = 2
};

json_object *cli_member(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

const char *cli_string(json_object *object, const char *key) {
    const char *text = json_object_get_string(cli_member(object, key));
    return text ? text : "";
}

long long cli_int(json_object *object, const char *key) {
    return json_object_get_int64(cli_member(object, key));
}

double cli_number(json_object *object, const char *key) {
    return json_object_get_double(cli_member(object, key));
}

bool cli_bool(json_object *object, const char *key) {
    return json_object_get_boolean(cli_member(object, key));
}

long long cli_row_limit(json_object *object, size_t end) {
    return json_object_get_int64(json_object_array_get_idx(cli_member(object, "rows"), end));
}

size_t cli_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

void cli_table_row(cli_table *table, const char *format, ...) {
    va_list args;
    va_start(args, format);
    smf_strings_add(&table->rows, &table->arena, "%s", smf_arena_vprintf(&table->arena, format, args));
    va_end(args);
}

static void widen_columns(const char *row, int widths[MAX_COLUMNS]) {
    const char *tab = NULL;
    for (int column = 0; column < MAX_COLUMNS && (tab = strchr(row, '\t')); column++, row = tab + 1)
        widths[column] = (int)smf_max(widths[column], tab - row);
}

void cli_table_print(cli_table *table, const char *indent) {
    int widths[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < table->rows.count; i++)
        widen_columns(table->rows.items[i], widths);
    for (size_t i = 0; i < table->rows.count; i++) {
        const char *cell = table->rows.items[i];
        int padding = 0;
        fputs(indent, stdout);
        /* Padding waits for the next cell with text, so that no line ends in spaces. */
        for (int column = 0; column < MAX_COLUMNS && *cell; column++) {
            int length = (int)strcspn(cell, "\t");
            if (length > 0) {
                printf("%*s%.*s", padding, "", length, cell);
                padding = 0;
            }
            padding += widths[column] - length + COLUMN_GAP;
            cell += length + (cell[length] != '\0');
        }
        putchar('\n');
    }
    smf_arena_release(&table->arena);
    table->rows = (smf_strings){0};
}
