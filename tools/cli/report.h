/* A command's text report is a view of its JSON one, so that the two cannot disagree. */
#ifndef SMF_CLI_REPORT_H
#define SMF_CLI_REPORT_H

#include "cli/cli.h"
#include "internal/support.h"

/* Prints a report as text. Its strings and keys are already escaped, and a view must print no other text that
 * comes from outside. */
typedef void (*cli_view)(json_object *report);

/* Prints a report as JSON with --json, else through the view, and releases it. NULL means out of memory. */
smf_status cli_print_report(const cli_call *call, json_object *report, cli_view view, smf_error *error);
/* --quiet withholds a text report until the command has its status. This prints it after a failure, and else
 * only its warnings. */
smf_status cli_finish_report(smf_status status, smf_error *error);

/* Members of an object; a missing one reads as NULL, "", 0 or false. */
json_object *cli_member(json_object *object, const char *key);
const char *cli_string(json_object *object, const char *key);
long long cli_int(json_object *object, const char *key);
double cli_number(json_object *object, const char *key);
bool cli_bool(json_object *object, const char *key);
/* Returns the first (end 0) or last (end 1) row count of the object's member "rows". */
long long cli_row_limit(json_object *object, size_t end);
/* Returns the length of an array, or 0 for NULL. */
size_t cli_length(json_object *array);

#define CLI_EACH(item, array)                                                                                \
    for (size_t item##_index = 0; item##_index < cli_length(array); item##_index++)                          \
        for (json_object * (item) = json_object_array_get_idx(array, item##_index); item; (item) = NULL)

/* Rows whose columns line up when printed. A zeroed table is empty. */
typedef struct cli_table {
    smf_arena arena;
    smf_strings rows;
} cli_table;

/* Tabs separate the cells. */
void cli_table_row(cli_table *table, const char *format, ...) SMF_PRINTF(2);
/* Prints each row after the indent, and empties the table. */
void cli_table_print(cli_table *table, const char *indent);

#endif
