#include "rows/bound.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_ARRAYS = 16
};

smf_error error;
const char *const backends[] = {"cpu", "sm_75", NULL};

static smf_context *context;
static void *arrays[MAX_ARRAYS];
static size_t array_count;

static smf_engine *build(const char *target, const char *op) {
    const char *profile =
        test_text("targets: %s\ndtype: f32\ntokens: {max: 64}\nops: [{name: op, %s}]\n", target, op);
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    ASSERT_OK(smf_config_load(scratch_file("profile.yaml", profile), &config, &error));
    ASSERT_OK(smf_plan_create(config, NULL, &plan, &error));
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return engine;
}

const smf_op *bind_op(const char *device, const char *op) {
    release_op();
    bool is_cpu = strcmp(device, "cpu") == 0;
    smf_engine *engine = build(is_cpu ? "sm_75" : device, op);
    smf_driver *driver = NULL;
    smf_device_properties properties = smf_device_properties_default();
    use_simulator("sm_75,sm_90");
    ASSERT_OK(smf_driver_open(NULL, &driver, &error));
    ASSERT_OK(smf_device_probe(driver, is_cpu ? SMF_BACKEND_CPU : SMF_BACKEND_CUDA,
                               strcmp(device, "sm_90") == 0, &properties, &error));
    ASSERT_OK(smf_context_create(engine, driver, &properties, NULL, &context, &error));
    smf_driver_close(driver);
    smf_engine_close(engine);
    return smf_op_at(context, 0);
}

void release_op(void) {
    while (array_count > 0)
        smf_memory_free(context, arrays[--array_count]);
    smf_context_destroy(context);
    context = NULL;
}

void *device_memory(size_t bytes) {
    cr_assert_lt(array_count, MAX_ARRAYS);
    ASSERT_OK(smf_memory_alloc(context, bytes, &arrays[array_count], &error));
    return arrays[array_count++];
}

void *bytes_on_device(const void *bytes, size_t size) {
    void *memory = device_memory(size);
    ASSERT_OK(smf_memory_upload(context, memory, bytes, size, &error));
    return memory;
}

void *on_device(smf_dtype dtype, const float *values, size_t count) {
    void *converted = calloc(count, smf_dtype_size(dtype));
    cr_assert(converted);
    smf_convert_from_f32(dtype, converted, values, count);
    void *memory = bytes_on_device(converted, count * smf_dtype_size(dtype));
    free(converted);
    return memory;
}

float value_on_device(smf_dtype dtype, const void *memory, size_t index) {
    float stored = 0, value = 0;
    size_t size = smf_dtype_size(dtype);
    ASSERT_OK(smf_memory_download(context, &stored, (const char *)memory + index * size, size, &error));
    smf_convert_to_f32(dtype, &value, &stored, 1);
    return value;
}

void assert_values(smf_dtype dtype, const void *memory, double tolerance, const float *expected,
                   size_t count) {
    size_t size = smf_dtype_size(dtype);
    char *stored = calloc(count, size);
    cr_assert(stored);
    ASSERT_OK(smf_memory_download(context, stored, memory, count * size, &error));
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        smf_convert_to_f32(dtype, &value, stored + i * size, 1);
        if (isnan(expected[i])
                ? !isnan(value)
                : value != expected[i] && !(fabsf(value - expected[i]) <= tolerance * fabsf(expected[i])))
            cr_assert_fail("value %zu is %.9g on %s, not %.9g", i, value, smf_context_device(context).name,
                           expected[i]);
    }
    free(stored);
}

smf_status synchronize(void) {
    return smf_context_synchronize(context, &error);
}
