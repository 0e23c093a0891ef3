/* Checking the description of an operation, with its name in every message. */
#ifndef SMF_CONFIG_OP_H
#define SMF_CONFIG_OP_H

#include <smforge/op.h>

/* what is "an operation" or "a kernel". */
smf_status smf_name_check(const char *name, const char *what, smf_status failure, smf_error *error);
/* Checks its name and fields, and fails with the given status. */
smf_status smf_op_check(const smf_op_desc *op, smf_status failure, smf_error *error);

#endif
