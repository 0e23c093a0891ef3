/* Plans made from a profile's text. They live until the test ends. */
#ifndef SMF_TESTS_PLANS_H
#define SMF_TESTS_PLANS_H

#include "engine/plan.h"
#include "support/support.h"

#define LLAMA_MODEL "model: " SMF_SOURCE_DIR "/configs/models/llama-3-8b.json\n"

smf_status try_plan(const char *profile, const smf_plan **plan, smf_error *error);
const smf_plan *plan_of(const char *profile);
const char *signature_of(const smf_target_plan *target, const smf_op_plan *op, size_t route);
/* One a line. */
const char *warnings_of(const smf_target_plan *target);

#endif
