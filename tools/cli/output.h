/* The files that options name for a command to write. main watches what a command reads, so that no write
 * replaces an input; these checks come ahead of long work. */
#ifndef SMF_CLI_OUTPUT_H
#define SMF_CLI_OUTPUT_H

#include "cli/cli.h"

/* If the option was given, checks that its file is writable, and none of the inputs that are known so far. */
smf_status cli_check_output(const cli_call *call, const char *option, smf_error *error);
/* The value of --output, which is required, so checked. */
smf_status cli_output_path(const cli_call *call, const char **path, smf_error *error);
/* Does any other option name the same file? A command that fails early has not read them all. */
bool cli_output_is_named_twice(const cli_call *call, const char *option);

/* Writes a report that is a file, such as a page. */
smf_status cli_save_report(const char *path, const char *bytes, size_t size, smf_error *error);
/* Is standard output a pipe whose reader has left? */
bool cli_reader_has_left(void);

#endif
