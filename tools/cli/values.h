/* The values of a command's options, by name and type. */
#ifndef SMF_CLI_VALUES_H
#define SMF_CLI_VALUES_H

#include "cli/cli.h"

/* The option's value ("" for a switch), or NULL if it was not given. */
const char *cli_value(const cli_call *call, const char *name);
/* Leaves *number alone if the option was not given. */
smf_status cli_integer(const cli_call *call, const char *name, int64_t min, int64_t max, int64_t *number,
                       smf_error *error);

/* The same for one item of its list. */
smf_status cli_read_integer(const char *name, const char *text, int64_t min, int64_t max, int64_t *number,
                            smf_error *error);
/* Splits the option's value, if it was given, at its commas. */
smf_status cli_list(const cli_call *call, const char *name, smf_arena *arena, smf_strings *items,
                    smf_error *error);
/* "sim, gpu or cpu" */
cli_label cli_choices_of(const cli_option *option);
/* The place of the value among the option's choices. Leaves *index alone if the option was not given. */
smf_status cli_choice(const cli_call *call, const char *name, int *index, smf_error *error);
/* The same for a list: a bit for each choice that it names. */
smf_status cli_choices(const cli_call *call, const char *name, unsigned *bits, smf_error *error);

#endif
