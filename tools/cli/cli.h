/* A command of the smforge program, and one call of it. */
#ifndef SMF_CLI_CLI_H
#define SMF_CLI_CLI_H

#include "internal/support.h"

#include <smforge/smforge.h>

#include <json.h>

enum {
    CLI_MAX_OPTIONS = 16,
    CLI_MAX_OPERANDS = 64,
    CLI_MAX_REPEATS = 256
};

/* Short text that needs no freeing. */
typedef struct cli_label {
    char text[160];
} cli_label;

typedef struct cli_option {
    const char *name;    /* without the dashes */
    const char *value;   /* what the help calls its value; NULL for a switch */
    const char *choices; /* "gpu|cpu", where the value, or each item of a list, is one of few words */
    const char *help;
    char letter;  /* or 0 */
    bool repeats; /* its values may hold commas, so it is given once for each; one such option a command */
} cli_option;

typedef struct cli_call cli_call;

/* Every command also takes --help, --json, --quiet and --sim. */
typedef struct cli_command {
    const char *name;
    const char *operand;  /* "ENGINE", "[PROFILE]" if it is optional, or NULL */
    size_t max_operands;  /* where it takes more than one */
    bool writes_json;     /* so its output may replace a .json file */
    bool opens_no_driver; /* so --sim does nothing */
    const char *summary;
    const char *details; /* more help, or NULL */
    cli_option options[CLI_MAX_OPTIONS];
    /* main prints the error and derives the exit status: a failed check is SMF_ERROR_UNSUPPORTED. */
    smf_status (*run)(const cli_call *call, smf_error *error);
} cli_command;

struct cli_call {
    const cli_command *command;
    const char *operand; /* the first, or NULL */
    const char *operands[CLI_MAX_OPERANDS];
    size_t operand_count;
    const char *values[CLI_MAX_OPTIONS];
    const char *repeated[CLI_MAX_REPEATS]; /* the values of the option that repeats */
    size_t repeated_count;
    bool json, quiet;
    const char *sim; /* the list given to --sim, or NULL */
};

#endif
