/* The operations that --op chooses. */
#ifndef SMF_HARNESS_NAMES_H
#define SMF_HARNESS_NAMES_H

#include "internal/support.h"

/* Patterns are names or globs. With none, every operation is chosen. */
bool harness_is_chosen(const smf_strings *patterns, const char *op);
/* Fails for a pattern that matches none of the operations, and suggests one. */
smf_status harness_check_patterns(const smf_strings *patterns, const smf_strings *ops, smf_error *error);

#endif
