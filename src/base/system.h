/* What the host offers. */
#ifndef SMF_BASE_SYSTEM_H
#define SMF_BASE_SYSTEM_H

/* The CPUs that this process may run on; at least 1. */
int smf_usable_cpus(void);
/* Seconds on a clock that never jumps. */
double smf_seconds_now(void);

#endif
