#include "support/table.h"

#include "support/support.h"

#include <stdlib.h>

table_row table_open(const char *name) {
    const char *text = read_text_file(shared_path(name));
    table_row row = {text, text}, first = row;
    cr_assert(table_next(&first), "%s has no rows", name);
    return row;
}

bool table_next(table_row *row) {
    row->line += strcspn(row->line, "\n");
    row->line += strspn(row->line, "\n");
    return *row->line != '\0';
}

static const char *next_cell(const char *cell) {
    cell += strcspn(cell, "\t\n");
    return cell + (*cell == '\t');
}

const char *table_cell(const table_row *row, const char *column) {
    const char *title = row->header, *cell = row->line;
    while (strcspn(title, "\t\n") != strlen(column) || strncmp(title, column, strlen(column)) != 0) {
        cr_assert(*title != '\n', "there is no column %s", column);
        title = next_cell(title);
        cell = next_cell(cell);
    }
    return test_text("%.*s", (int)strcspn(cell, "\t\n"), cell);
}

int64_t table_number(const table_row *row, const char *column) {
    return strtoll(table_cell(row, column), NULL, 10);
}
