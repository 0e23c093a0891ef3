/* Judging a large plan piece by piece. Decoded whole, a plan can take over 20 times its bytes, which a
 * damaged one must not cost. */
#ifndef SMF_ENGINE_SCREEN_H
#define SMF_ENGINE_SCREEN_H

#include "engine/format.h"
#include "engine/schema.h"

enum {
    SMF_LARGEST_UNSCREENED_PLAN = 2 << 20
};

/* Refuses just what smf_plan_decode and smf_plan_validate would. It holds one target's outline and one route
 * at a time, and no text twice. */
smf_status smf_plan_screen(const smf_sections *sections, smf_error *error);

/* The pieces of decode.c. */

/* Takes from a record the next value of that field; false at its end, or where it is damaged. */
bool smf_take_value(smf_bytes *record, const smf_stored_field *field, smf_bytes *value);
/* Fills a zeroed struct. With is_outline, the lists of the records inside it stay empty, and unread. */
smf_status smf_record_decode(const smf_sections *sections, const smf_stored_field *fields, smf_bytes bytes,
                             bool is_outline, smf_arena *arena, void *record, smf_error *error);
/* Reads the whole plan, and drops each item of a list before the next. */
smf_status smf_plan_check_form(const smf_sections *sections, smf_error *error);

/* The pieces of validate.c. An operation has its route_count, but no routes. */

smf_status smf_target_outline_validate(const smf_target_plan *target, smf_error *error);
smf_status smf_route_validate(const smf_route *route, const smf_op_plan *op, const smf_target_plan *target,
                              smf_error *error);

#endif
