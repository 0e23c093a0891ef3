/* The rules for an operation's description. They hold in profiles, in the C API and in engine files. */
#ifndef SMF_OPS_DESC_H
#define SMF_OPS_DESC_H

#include "ops/kind.h"

/* These fail with a message that leaves out the operation's name. */

/* Checks a description as a user gives it, where zero means the default. Fails with SMF_ERROR_ARGUMENT. */
smf_status smf_desc_check(const smf_op_desc *op, smf_error *error);
/* Fills in the defaults of a checked description. dtype is the configuration's type, and sixteen_bit the type
 * that goes with fp8. Fails with SMF_ERROR_UNSUPPORTED for types that the kind does not take. */
smf_status smf_desc_settle(smf_op_desc *op, smf_dtype dtype, smf_dtype sixteen_bit, smf_error *error);
/* Checks a description that smf_desc_settle should have completed. */
smf_status smf_desc_check_settled(const smf_op_desc *op, smf_error *error);

#endif
