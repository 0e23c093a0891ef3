/* The report of verify as text and as JUnit cases. */
#ifndef SMF_CLI_VERIFY_VIEW_H
#define SMF_CLI_VERIFY_VIEW_H

#include "cli/junit.h"

void cli_print_verification(json_object *report);

/* What --strict fails on, although every check has passed. */
typedef struct cli_verification_gaps {
    size_t warnings;
    size_t unchecked_kernels; /* that the profile does not exempt, counted for each target */
    size_t skipped_targets;
} cli_verification_gaps;

/* Adds the report's checks, warnings and gaps as JUnit cases. */
cli_verification_gaps cli_list_verification(json_object *report, const cli_call *call, cli_junit *junit);

#endif
