/* Tab-separated tables with a header row. */
#ifndef SMF_TESTS_TABLE_H
#define SMF_TESTS_TABLE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct table_row {
    const char *header, *line;
} table_row;

/* Stands before the first row of a table in the outside test data, which must have one. */
table_row table_open(const char *name);
bool table_next(table_row *row);
/* Empty if the row ends before that column. */
const char *table_cell(const table_row *row, const char *column);
/* 0 for an empty cell. */
int64_t table_number(const table_row *row, const char *column);

#endif
