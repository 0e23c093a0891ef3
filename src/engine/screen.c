#include "engine/screen.h"

static const smf_stored_field *field_at(const smf_stored_field *fields, size_t offset) {
    while (fields->offset != offset)
        fields++;
    return fields;
}

static smf_status screen_routes(const smf_sections *sections, const smf_stored_field *routes, smf_bytes rest,
                                const smf_op_plan *op, const smf_target_plan *target, smf_error *error) {
    for (smf_bytes bytes; smf_take_value(&rest, routes, &bytes);) {
        SMF_SCOPED_ARENA(arena);
        smf_route route = {0};
        SMF_TRY(smf_record_decode(sections, routes->fields, bytes, false, &arena, &route, error));
        SMF_TRY(smf_route_validate(&route, op, target, error));
    }
    return SMF_OK;
}

static smf_status screen_target(const smf_sections *sections, const smf_stored_field *fields, smf_bytes bytes,
                                smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    const smf_stored_field *ops = field_at(fields, offsetof(smf_target_plan, ops));
    const smf_stored_field *routes = field_at(ops->fields, offsetof(smf_op_plan, routes));
    smf_target_plan target = {0};
    SMF_TRY(smf_record_decode(sections, fields, bytes, true, &arena, &target, error));

    smf_bytes rest = bytes, op, route;
    for (size_t i = 0; i < target.op_count && smf_take_value(&rest, ops, &op); i++)
        while (smf_take_value(&op, routes, &route))
            target.ops[i].route_count++;
    SMF_TRY(smf_target_outline_validate(&target, error));

    for (size_t i = 0; i < target.op_count && smf_take_value(&bytes, ops, &op); i++)
        SMF_TRY(screen_routes(sections, routes, op, &target.ops[i], &target, error));
    return SMF_OK;
}

static smf_status screen_targets(const smf_sections *sections, size_t offset, smf_error *error) {
    const smf_stored_field *field = field_at(smf_plan_fields, offset);
    for (smf_bytes rest = sections->plan, bytes; smf_take_value(&rest, field, &bytes);)
        SMF_TRY(screen_target(sections, field->fields, bytes, error));
    return SMF_OK;
}

static smf_status screen_outline(const smf_sections *sections, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_plan plan = {0};
    SMF_TRY(smf_record_decode(sections, smf_plan_fields, sections->plan, true, &arena, &plan, error));
    return smf_plan_validate(&plan, error);
}

smf_status smf_plan_screen(const smf_sections *sections, smf_error *error) {
    SMF_TRY(screen_outline(sections, error));
    SMF_TRY(screen_targets(sections, offsetof(smf_plan, targets), error));
    SMF_TRY(screen_targets(sections, offsetof(smf_plan, cpu), error));
    return smf_plan_check_form(sections, error);
}
