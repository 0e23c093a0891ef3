/* Whether every kernel of a target ran. */
#ifndef SMF_VERIFY_COVERAGE_H
#define SMF_VERIFY_COVERAGE_H

#include "verify/checks.h"
#include "verify/target.h"

/* Lists the kernels of the selected operations with their launches, and fails for each that could have run
 * and did not. The machine's driver must still be watched. */
void verify_check_kernels_ran(const verify_subject *subject, verify_results *results, smf_json kernels);

#endif
