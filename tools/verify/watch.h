/* Counting the launches of each kernel at the driver's door, so that coverage is observed and not inferred.
 */
#ifndef SMF_VERIFY_WATCH_H
#define SMF_VERIFY_WATCH_H

#include "internal/calls.h"

/* Wraps the driver's entry points. They carry no user data, so one driver at a time can be watched. */
smf_status verify_watch_start(smf_driver *driver, smf_error *error);
int64_t verify_watch_launches(const char *kernel);
void verify_watch_stop(void);

#endif
