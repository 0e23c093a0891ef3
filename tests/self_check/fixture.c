#include "self_check/fixture.h"

#include "plan/planner.h"

smf_error error;
smf_sim_control sim;
smf_driver *driver;

void use_card(const char *card) {
    if (!driver) {
        use_simulator(card);
        ASSERT_OK(smf_driver_open(NULL, &driver, &error));
        cr_assert(smf_sim_control_load(driver->library, &sim));
    }
    smf_sim_settings settings;
    sim.get_settings(&settings);
    settings.devices = card;
    settings.quiet = true;
    cr_assert(sim.configure(&settings), "%s", sim.last_error());
    cr_assert_eq(driver->cuInit(0), CUDA_SUCCESS);
    sim.clear_log();
}

smf_plan *plan_file(const char *path, bool every_variant) {
    SMF_SCOPED_ARENA(arena);
    smf_config *config = NULL;
    smf_build_spec spec;
    smf_plan *plan = NULL;
    ASSERT_OK(smf_config_load(path, &config, &error));
    ASSERT_OK(smf_config_settle(config, NULL, &arena, &spec, &error));
    ASSERT_OK(
        smf_plan_from_spec(&spec, every_variant ? SMF_PLAN_EVERY_VARIANT : SMF_PLAN_BEST, &plan, &error));
    smf_config_destroy(config);
    return plan;
}

smf_engine *build_profile(const char *text) {
    smf_engine *engine = NULL;
    smf_plan *plan = plan_file(scratch_file("profile.yaml", text), false);
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);
    return engine;
}

smf_status bind_with(const smf_engine *engine, smf_self_check option, smf_context **context) {
    smf_device_properties device = smf_device_properties_default();
    smf_bind_options options = {.struct_size = sizeof options, .self_check = option};
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &device, &error));
    return smf_context_create(engine, driver, &device, &options, context, &error);
}

smf_status check_engine(const smf_engine *engine) {
    smf_context *context = NULL;
    smf_status status = bind_with(engine, SMF_SELF_CHECK_ON, &context);
    if (status == SMF_OK) {
        ASSERT_OK(smf_context_synchronize(context, &error));
        cr_expect_null(strstr(smf_context_binding(context).warning, "self-check"));
        cr_expect_null(sim.warning_at(0), "%s", sim.warning_at(0));
    }
    smf_context_destroy(context);
    cr_expect_eq(sim.live_objects(), 0);
    return status;
}

size_t launch_count(void) {
    size_t count = 0;
    while (sim.launch_at(count))
        count++;
    return count;
}

static bool was_launched(const char *kernel) {
    for (size_t i = 0; sim.launch_at(i); i++)
        if (strcmp(sim.launch_at(i)->kernel, kernel) == 0)
            return true;
    return false;
}

void expect_proven(const smf_engine *engine, const char *card) {
    use_card(card);
    smf_status status = check_engine(engine);
    cr_expect_eq(status, SMF_OK, "on %s: %s\n%s", card, error.message, sim.last_error());
    smf_device_properties device = smf_device_properties_default();
    smf_binding binding = {.struct_size = sizeof binding};
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &device, &error));
    ASSERT_OK(smf_engine_check(engine, &device, NULL, &binding, &error));
    const smf_target_plan *target = smf_engine_target(engine, binding.target);
    for (const smf_kernel *kernel = target->kernels; kernel < target->kernels + target->kernel_count;
         kernel++)
        cr_expect_eq(was_launched(kernel->name), !smf_kernel_is_custom(kernel), "%s on %s", kernel->name,
                     card);
}
