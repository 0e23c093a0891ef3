/* Laws of what decides a plan and its bits. */
#include "plan/laws.h"

#include "bench/idle_driver.h"

#include <smforge/builder.h>

#include <json.h>

/* The plan's one target as a user reads it. Release *document. */
static json_object *reported_target(const smf_plan *plan, json_object **document) {
    smf_error error;
    char *text = NULL;
    ASSERT_OK(smf_plan_to_json(plan, &text, &error));
    *document = json_tokener_parse(text);
    smf_free(text);
    return json_object_array_get_idx(json_object_object_get(*document, "targets"), 0);
}

static const char *reported_signature(json_object *routes, size_t index) {
    return json_object_get_string(
        json_object_object_get(json_object_array_get_idx(routes, index), "numerics"));
}

static bool each_op_has_one_signature(json_object *ops) {
    for (size_t op = 0; op < json_object_array_length(ops); op++) {
        json_object *routes = json_object_object_get(json_object_array_get_idx(ops, op), "routes");
        for (size_t i = 0; i < json_object_array_length(routes); i++)
            if (strcmp(reported_signature(routes, i), reported_signature(routes, 0)) != 0 ||
                strstr(reported_signature(routes, i), "batch-dependent"))
                return false;
    }
    return true;
}

smf_status the_flag_agrees_with_the_signatures(const sample *drawn, smf_plan *plan, smf_error *error) {
    json_object *document = NULL, *target = reported_target(plan, &document);
    bool flag = json_object_get_boolean(json_object_object_get(target, "prefix_continuation_bit_exact"));
    bool agree = each_op_has_one_signature(json_object_object_get(target, "ops"));
    json_object_put(document);
    REQUIRE(flag == agree, "the flag is %d, and the signatures %s", flag, agree ? "agree" : "differ");
    REQUIRE(flag || !drawn->bit_exact, "bit-exactness was asked for, and the signatures differ");
    return SMF_OK;
}

static const char *signature(const smf_plan *plan, const smf_op_plan *op, const smf_route *route) {
    char text[256];
    smf_numerics_format(&route->numerics, op->desc.input_dtype, plan->targets->cc, text, sizeof text);
    return test_text("%s", text);
}

static smf_status compare_bits(const sample *drawn, const smf_plan *plan, const smf_plan *usual,
                               smf_error *error) {
    const smf_op_plan *usual_op = usual->targets->ops;
    EACH_OP(op, plan) {
        REQUIRE(op->alignment == usual_op->alignment, "%s: the alignment is %d, and usually %d",
                op->desc.name, op->alignment, usual_op->alignment);
        EACH_ROUTE(route, op)
            EACH_ROUTE(other, usual_op)
                REQUIRE((!drawn->bit_exact && strcmp(route->variant, other->variant) != 0) ||
                            strcmp(signature(plan, op, route), signature(usual, usual_op, other)) == 0,
                        "%s: %s has the signature %s, and usually %s has %s", op->desc.name, route->variant,
                        signature(plan, op, route), other->variant, signature(usual, usual_op, other));
        usual_op++;
    }
    return SMF_OK;
}

/* A card that cannot run all of its target's instructions is compared with another such card. */
static const char *typical_card(const sample *drawn, smf_compute_capability target) {
    const smf_device_properties *device = &drawn->device;
    if (!device->has_tensor_cores)
        return "gtx-1650";
    if (smf_cubin_carries_over(target, smf_device_cc(device)))
        return smf_architecture_find(target)->name;
    return scratch_file(
        "typical.json",
        test_text("{\"devices\": [{\"backend\": \"cuda\", \"capabilities\": {\"tensor_cores\": true}, "
                  "\"properties\": {\"compute_capability_major\": %d, \"compute_capability_minor\": %d, "
                  "\"sm_count\": 100, \"has_tensor_cores\": true, \"name\": \"Later card\"}}]}",
                  device->compute_capability_major, device->compute_capability_minor));
}

/* Against the same work on the typical card, with default limits and no exclude or timings. Without
 * bit-exactness the variants may differ, but each must keep its signature. */
smf_status only_the_work_sets_the_bits(const sample *drawn, smf_plan *plan, smf_error *error) {
    sample plain = {.target = typical_card(drawn, plan->targets->cc),
                    .bit_exact = drawn->bit_exact,
                    .work = drawn->work,
                    .limits = ""};
    smf_plan *usual = NULL;
    SMF_TRY(sample_plan(&plain, SMF_PLAN_BEST, &usual, error));
    smf_status status = compare_bits(drawn, plan, usual, error);
    smf_plan_destroy(usual);
    return status;
}

smf_status planning_again_gives_the_same(const sample *drawn, smf_plan *plan, smf_error *error) {
    smf_plan *again = NULL;
    smf_engine *first = NULL, *second = NULL;
    smf_status status = sample_plan(drawn, SMF_PLAN_BEST, &again, error);
    if (status == SMF_OK)
        status = bench_engine_without_code(plan, &first, error);
    if (status == SMF_OK)
        status = bench_engine_without_code(again, &second, error);
    if (status == SMF_OK && !smf_engine_equal(first, second))
        status = SMF_FAIL(error, SMF_ERROR_INPUT, "a second plan gives an engine with other bytes");
    smf_engine_close(first);
    smf_engine_close(second);
    smf_plan_destroy(again);
    return status;
}
