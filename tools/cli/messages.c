#include "cli/messages.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_LINE_BYTES = 2 * PATH_MAX
};

static bool is_quiet;

void cli_be_quiet(void) {
    is_quiet = true;
}

/* It allocates nothing, since the message may be that memory ran out. */
static void print_line(const char *kind, const char *line, size_t size, char ending) {
    char escaped[SMF_MAX_ESCAPED_BYTES * MAX_LINE_BYTES];
    smf_text text = smf_text_over(escaped, sizeof escaped);
    if (kind)
        smf_text_append(&text, "smforge: %s: ", kind);
    smf_text_append_escaped(&text, line, size);
    cli_progress_end();
    fprintf(stderr, "%s%c", escaped, ending);
}

__attribute__((format(printf, 3, 0))) static void format_line(const char *kind, char ending,
                                                              const char *format, va_list args) {
    char line[MAX_LINE_BYTES];
    smf_text text = smf_text_over(line, sizeof line);
    smf_text_vappend(&text, format, args);
    print_line(kind, line, strlen(line), ending);
}

static bool shows_progress_line;

void cli_progress(const char *format, ...) {
    if (is_quiet)
        return;
    bool is_terminal = isatty(STDERR_FILENO);
    va_list args;
    va_start(args, format);
    format_line(NULL, is_terminal ? '\r' : '\n', format, args);
    va_end(args);
    shows_progress_line = is_terminal;
}

void cli_progress_end(void) {
    if (shows_progress_line)
        fputs("\033[K", stderr);
    shows_progress_line = false;
}

void cli_note(const char *format, ...) {
    if (is_quiet)
        return;
    va_list args;
    va_start(args, format);
    format_line(NULL, '\n', format, args);
    va_end(args);
}

void cli_warn(const char *format, ...) {
    va_list args;
    va_start(args, format);
    format_line("warning", '\n', format, args);
    va_end(args);
}

void cli_print_message(const char *kind, const char *message) {
    do {
        size_t size = strcspn(message, "\n");
        print_line(kind, message, size, '\n');
        message += size + (message[size] == '\n');
        kind = NULL;
    } while (*message);
}

static bool is_report_moved;

void cli_move_report_among_messages(void) {
    is_report_moved = true;
}

void cli_start_report(void) {
    if (is_report_moved)
        dup2(STDERR_FILENO, STDOUT_FILENO);
}
