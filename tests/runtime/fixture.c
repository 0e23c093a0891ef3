#include "fixture.h"

#include <stdlib.h>

smf_error error;
smf_sim_control sim;
smf_driver *driver;

void start_simulator(const char *devices) {
    use_simulator(devices);
    setenv("SMFORGE_SIM_QUIET", "1", 1);
    void *library = dlopen(SIMULATOR_PATH, RTLD_NOW);
    cr_assert(library && smf_sim_control_load(library, &sim));
    ASSERT_OK(smf_driver_open(NULL, &driver, &error));
}

void fail_driver_calls(const char *failures) {
    smf_sim_settings settings;
    sim.get_settings(&settings);
    settings.failures = failures;
    cr_assert(sim.configure(&settings), "%s", sim.last_error());
}

smf_status try_binding(const smf_plan *plan, int ordinal, const smf_bind_options *options,
                       smf_context **context) {
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(smf_device_probe(driver, ordinal < 0 ? SMF_BACKEND_CPU : SMF_BACKEND_CUDA,
                               ordinal < 0 ? 0 : ordinal, &device, &error));
    smf_engine *engine = toy_engine(plan);
    smf_status status = smf_context_create(engine, driver, &device, options, context, &error);
    smf_engine_close(engine);
    cr_assert_eq(*context != NULL, status == SMF_OK);
    return status;
}

bound_toy bind_toy(const smf_plan *plan, int ordinal) {
    bound_toy toy;
    void *memory = NULL;
    ASSERT_OK(try_binding(plan, ordinal, NULL, &toy.context));
    ASSERT_OK(smf_op_find(toy.context, "project", &toy.gemm, &error));
    ASSERT_OK(smf_op_find(toy.context, "attention", &toy.attention, &error));
    ASSERT_OK(smf_memory_alloc(toy.context, 4 * (size_t)BUFFER_BYTES, &memory, &error));
    toy.memory = memory;
    char *in = toy.memory, *weights = in + BUFFER_BYTES, *out = weights + BUFFER_BYTES,
         *more = out + BUFFER_BYTES;
    toy.gemm_args =
        (smf_gemm_args){.struct_size = sizeof toy.gemm_args, .m = 3, .x = in, .w = weights, .y = out};
    toy.attention_args = (smf_attention_args){.struct_size = sizeof toy.attention_args,
                                              .tokens = 5,
                                              .sequences = 2,
                                              .pages = 9,
                                              .page_size = 8,
                                              .table_stride = 4,
                                              .q = in,
                                              .k = weights,
                                              .v = weights + BUFFER_BYTES / 2,
                                              .out = out,
                                              .block_table = (const int32_t *)more,
                                              .query_starts = (const int32_t *)more + 8,
                                              .kv_lengths = (const int32_t *)more + 11};
    return toy;
}

void unbind_toy(bound_toy *toy) {
    smf_memory_free(toy->context, toy->memory);
    smf_context_destroy(toy->context);
}

int64_t read_value(const bound_toy *toy, const void *address) {
    int64_t value = 0;
    ASSERT_OK(smf_memory_download(toy->context, &value, address, sizeof value, &error));
    return value;
}

size_t launch_count(void) {
    size_t count = 0;
    while (sim.launch_at(count))
        count++;
    return count;
}
