/* The JUnit XML file that --junit names, for CI servers. */
#ifndef SMF_CLI_JUNIT_H
#define SMF_CLI_JUNIT_H

#include "cli/cli.h"
#include "internal/support.h"

#define CLI_JUNIT_OPTION                                                                                     \
    { .name = "junit", .value = "FILE", .help = "also write the results as JUnit XML" }

typedef enum cli_outcome {
    CLI_PASSED,
    CLI_FAILED,
    CLI_SKIPPED,
    CLI_OUTCOME_COUNT
} cli_outcome;

typedef struct cli_junit_case {
    const char *group, *name;
    cli_outcome outcome;
    const char *message;
} cli_junit_case;

/* A zeroed one is empty. The text of its cases must outlive it, or be in its arena. */
typedef struct cli_junit {
    smf_arena arena;
    cli_junit_case *cases;
    size_t count;
} cli_junit;

void cli_junit_add(cli_junit *junit, cli_junit_case result);
/* Adds a warning, which is a failure with --strict. */
void cli_junit_add_warning(cli_junit *junit, const cli_call *call, const char *group, const char *name,
                           const char *warning);
/* Writes an error as the one failed case, so that no earlier report stands for this run. Gives its status. */
smf_status cli_junit_report_error(const cli_call *call, const smf_error *error);
/* Writes the file if --junit was given, and releases the cases. */
smf_status cli_junit_finish(cli_junit *junit, const cli_call *call, smf_error *error);

#endif
