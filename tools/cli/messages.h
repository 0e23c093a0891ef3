/* All that the program says on standard error. Each line is escaped here, so nothing else may write there. */
#ifndef SMF_CLI_MESSAGES_H
#define SMF_CLI_MESSAGES_H

#include "internal/support.h"

/* For --quiet: drops the progress and the notes from now on. */
void cli_be_quiet(void);

/* On a terminal, one line that rewrites itself; in a log, a line for each step. */
void cli_progress(const char *format, ...) SMF_PRINTF(1);
/* Clears a terminal's line for other output. */
void cli_progress_end(void);

/* Each prints one line, whatever its arguments hold. */
void cli_note(const char *format, ...) SMF_PRINTF(1);
void cli_warn(const char *format, ...) SMF_PRINTF(1);

/* Prints a message of the library, whose line breaks are its own. kind is "warning" or "error". */
void cli_print_message(const char *kind, const char *message);

/* For a command that writes a file to standard output: its text report then goes to standard error. */
void cli_move_report_among_messages(void);
/* Redirects stdout if the report was moved. Call it once the files are written, before the text report. */
void cli_start_report(void);

#endif
