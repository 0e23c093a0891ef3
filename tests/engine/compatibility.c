#include "base/text.h"
#include "support/support.h"
#include "support/table.h"
#include "support/toy_plan.h"

#include <smforge/builder.h>

static smf_error error;
static smf_binding binding;
static smf_bind_options options = {.struct_size = sizeof options};

static smf_device_properties card(const char *name, const char *driver) {
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(smf_device_describe(name, &device, &error));
    smf_format(device.driver_version, sizeof device.driver_version, "%s", driver);
    return device;
}

static smf_status check_device(const smf_plan *plan, smf_device_properties device) {
    smf_engine *engine = toy_engine(plan);
    binding = (smf_binding){.struct_size = sizeof binding};
    smf_status status = smf_engine_check(engine, &device, &options, &binding, &error);
    smf_engine_close(engine);
    return status;
}

static smf_status check(const smf_plan *plan, const char *name, const char *driver) {
    return check_device(plan, card(name, driver));
}

static void assert_binds(const smf_plan *plan, const char *name, smf_compute_capability target,
                         smf_code_form via) {
    ASSERT_OK(check(plan, name, "13.0"));
    cr_assert(binding.target == target && binding.via == via, "%s takes sm_%d by %s", name,
              (int)binding.target, smf_code_form_name(binding.via));
}

/* The planner's own kernels for a model's GEMM, with stand-ins for their images. */
static smf_plan *planned(const char *targets, bool keep_ptx) {
    const smf_op_desc gemm = {
        .struct_size = sizeof gemm, .name = "qkv", .kind = SMF_OP_GEMM, .n = 6144, .k = 4096};
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    ASSERT_OK(smf_config_create(&config, &error));
    ASSERT_OK(smf_config_set_targets(config, targets, &error));
    ASSERT_OK(smf_config_add_op(config, &gemm, &error));
    ASSERT_OK(smf_plan_create(config, NULL, &plan, &error));
    smf_config_destroy(config);
    for (smf_target_plan *target = plan->targets; target < plan->targets + plan->target_count; target++) {
        target->nvrtc_version = 13000;
        for (size_t i = 0; i < target->kernel_count; i++) {
            target->kernels[i].cubin = toy_blob("cubin");
            target->kernels[i].ptx = keep_ptx ? toy_blob("ptx") : (smf_blob){0};
        }
    }
    return plan;
}

Test(compatibility, follows_the_outside_table) {
    for (table_row row = table_open("data/compatibility.tsv"); table_next(&row);) {
        const char *targets = table_cell(&row, "engine_targets"), *device = table_cell(&row, "device");
        const char *why = table_cell(&row, "why");
        smf_plan *plan = planned(targets, strcmp(table_cell(&row, "ptx"), "yes") == 0);
        smf_status status = check(plan, device, table_cell(&row, "driver"));
        smf_plan_destroy(plan);
        bool runs = strcmp(table_cell(&row, "runs"), "yes") == 0;
        cr_assert_eq(status, runs ? SMF_OK : SMF_ERROR_UNSUPPORTED, "%s on %s", targets, device);
        if (runs)
            cr_assert_str_eq(smf_code_form_name(binding.via), table_cell(&row, "via"), "%s on %s", targets,
                             device);
        if (strstr(why, "add sm_"))
            ASSERT_CONTAINS(error.message, strstr(why, "add sm_"));
        if (strstr(why, "warning"))
            ASSERT_CONTAINS(binding.warning, "no tensor cores");
    }
}

Test(compatibility, prefers_the_exact_cubin_then_a_compatible_one_then_the_nearest_ptx) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM75, SMF_CC_SM80, SMF_CC_SM86, SMF_CC_SM87, SMF_CC_SM100);
    assert_binds(plan, "a10", SMF_CC_SM86, SMF_CODE_CUBIN);
    assert_binds(plan, "l4", SMF_CC_SM86, SMF_CODE_CUBIN);
    cr_assert_str_empty(binding.warning);
    assert_binds(plan, "h100", SMF_CC_SM87, SMF_CODE_PTX);
    ASSERT_CONTAINS(binding.warning, "add sm_90 to targets");
    assert_binds(plan, "thor", SMF_CC_SM100, SMF_CODE_PTX);
}

Test(compatibility, a_refusal_names_the_cure) {
    ASSERT_FAILS(check(TOY_PLAN(SMF_CC_SM89), "t4", "13.0"), SMF_ERROR_UNSUPPORTED, "add sm_75 to targets");
    ASSERT_CONTAINS(error.message, "sm_89: its code is newer than the card");
    cr_assert_eq(binding.via, SMF_CODE_NONE);
}

Test(compatibility, a_plan_must_fit_and_specific_code_stays_home) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM75, SMF_CC_SM80, SMF_CC_SM90);
    plan->targets[1].kernels->shared_bytes = 101376;
    plan->targets[2].kernels->architecture_specific = true;
    assert_binds(plan, "rtx-5090", SMF_CC_SM80, SMF_CODE_PTX);
    plan->targets[1].kernels->static_shared_bytes = 1;
    assert_binds(plan, "rtx-3090", SMF_CC_SM75, SMF_CODE_PTX);
    plan->targets++, plan->target_count--;
    ASSERT_FAILS(check(plan, "rtx-5090", "13.0"), SMF_ERROR_UNSUPPORTED,
                 "sm_80: it needs 101377 B of shared memory, and the card allows 101376; sm_90: it uses "
                 "instructions that only sm_90 has");
}

Test(compatibility, family_code_serves_its_family_alone) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM100);
    plan->targets->kernels->family_specific = true;
    assert_binds(plan, "b200", SMF_CC_SM100, SMF_CODE_CUBIN);
    assert_binds(plan, "b300", SMF_CC_SM100, SMF_CODE_CUBIN);
    ASSERT_FAILS(check(plan, "thor", "13.0"), SMF_ERROR_UNSUPPORTED, "add sm_110 to targets");
    ASSERT_FAILS(check(plan, "rtx-5090", "13.0"), SMF_ERROR_UNSUPPORTED, "only the family of sm_100 has");
    plan->targets->kernels->cubin = (smf_blob){0};
    assert_binds(plan, "b300", SMF_CC_SM100, SMF_CODE_PTX);

    plan->targets->nvrtc_version = 12080;
    plan->targets->kernels->architecture_specific = true;
    assert_binds(plan, "b200", SMF_CC_SM100, SMF_CODE_PTX);
    ASSERT_FAILS(check(plan, "b300", "13.0"), SMF_ERROR_UNSUPPORTED,
                 "add sm_103 to targets and rebuild with NVRTC 12.9 or later");
}

Test(compatibility, cubins_need_the_major_version_and_ptx_the_minor_too) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    ASSERT_FAILS(check(plan, "a100", "12.4"), SMF_ERROR_UNSUPPORTED,
                 "update the driver to CUDA 13.0 (release 580) or later, or rebuild with min_driver: 12.4");
    plan->targets->nvrtc_version = 12090;
    ASSERT_OK(check(plan, "a100", "12.2"));
    ASSERT_FAILS(check(plan, "h100", "12.8"), SMF_ERROR_UNSUPPORTED, "its PTX comes from NVRTC 12.9");
    ASSERT_OK(check(plan, "h100", "12.9"));
    ASSERT_OK(check(plan, "h100", ""));
    ASSERT_FAILS(check(plan, "rtx-5090", "12.4"), SMF_ERROR_UNSUPPORTED, "update the driver to CUDA 12.9");
    ASSERT_OK(check(plan, "rtx-5090", "12.9"));
}

Test(compatibility, options_forbid_fallbacks_or_force_a_target) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM75, SMF_CC_SM86);
    options.forbid_compatible_cubin = true;
    assert_binds(plan, "l4", SMF_CC_SM86, SMF_CODE_PTX);
    options.forbid_ptx = true;
    ASSERT_FAILS(check(plan, "l4", ""), SMF_ERROR_UNSUPPORTED, "the bind options forbid PTX");

    options = (smf_bind_options){.struct_size = sizeof options, .target = SMF_CC_SM75};
    assert_binds(plan, "a10", SMF_CC_SM75, SMF_CODE_PTX);
    options.target = SMF_CC_SM86;
    ASSERT_FAILS(check(plan, "t4", ""), SMF_ERROR_UNSUPPORTED, "bind the target sm_75 instead");
    options.target = SMF_CC_CURRENT;
    ASSERT_FAILS(check(plan, "l4", ""), SMF_ERROR_UNSUPPORTED, "no target sm_89");
}

Test(compatibility, the_flag_is_computed_for_the_device) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM86);
    plan->targets->ops[TOY_GEMM].routes[0].numerics.mma_k = 8;
    ASSERT_OK(check(plan, "l4", ""));
    cr_assert(binding.prefix_continuation_bit_exact);
    ASSERT_OK(check(plan, "rtx-5090", ""));
    cr_assert_not(binding.prefix_continuation_bit_exact);
    ASSERT_CONTAINS(binding.warning, "not bit-exact on this card");
}

Test(compatibility, an_unavailable_device_fails_with_its_own_text) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM89);
    smf_engine *engine = toy_engine(plan);
    smf_device_properties served = card("l4", "13.0"), refused = card("t4", "13.0");
    ASSERT_OK(smf_engine_annotate_device(engine, &served, NULL, &served, &error));
    ASSERT_OK(smf_engine_annotate_device(engine, &refused, NULL, &refused, &error));
    smf_engine_close(engine);
    cr_assert(served.prefix_continuation_bit_exact && !served.unavailable_reason[0]);
    ASSERT_CONTAINS(refused.unavailable_reason, "add sm_75 to targets");

    smf_format(served.unavailable_reason, sizeof served.unavailable_reason, "100%% reserved");
    cr_assert_eq(check_device(plan, served), SMF_ERROR_UNSUPPORTED);
    cr_assert_str_eq(error.message, "100% reserved");
}

Test(compatibility, a_card_from_the_future_takes_ptx) {
    smf_device_properties device = card("rtx-5090", "14.0");
    device.compute_capability_major = 14;
    ASSERT_OK(check_device(TOY_PLAN(SMF_CC_SM89, SMF_CC_SM120), device));
    cr_assert(binding.target == SMF_CC_SM120 && binding.via == SMF_CODE_PTX && !binding.warning[0]);
}
