#include "config/op.h"

#include "base/text.h"
#include "config/document/document.h"
#include "config/limits.h"
#include "ops/desc.h"

/* Names reach file names, reports and generated source, so they hold nothing that needs quoting. */
smf_status smf_name_check(const char *name, const char *what, smf_status failure, smf_error *error) {
    if (!name || !*name)
        return SMF_FAIL(error, failure, "%s needs a name, by which calls find it", what);
    if (!smf_is_plain_name(name, SMF_LIMIT_NAME_BYTES))
        return SMF_FAIL(
            error, failure,
            "'%s' cannot name %s; use up to %d ASCII letters, digits, '_', '.' and '-', and start "
            "with neither of the last two",
            smf_shown(name).text, what, SMF_LIMIT_NAME_BYTES);
    return SMF_OK;
}

smf_status smf_op_check(const smf_op_desc *op, smf_status failure, smf_error *error) {
    SMF_TRY(smf_name_check(op->name, "an operation", failure, error));
    smf_error problem;
    return smf_desc_check(op, &problem) == SMF_OK
               ? SMF_OK
               : SMF_FAIL(error, failure, "%s: %s", op->name, problem.message);
}
