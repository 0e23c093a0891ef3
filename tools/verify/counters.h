/* What the simulator counted and warned of, for the report. */
#ifndef SMF_VERIFY_COUNTERS_H
#define SMF_VERIFY_COUNTERS_H

#include "verify/trial.h"

/* Adds the launches in the simulator's log to the run's list, and its new warnings to the target's. */
void verify_record_launches(const verify_trial *trial);

#endif
