/* The parts of smf_plan_to_json that other reports share. */
#ifndef SMF_PLAN_PLAN_JSON_H
#define SMF_PLAN_PLAN_JSON_H

#include "config/json_writer.h"
#include "engine/plan.h"

/* Adds the fields that the operation's kind has. */
void smf_op_desc_write(smf_json out, const smf_op_desc *desc);

#endif
