#include "bench/idle_driver.h"

#include "internal/engines.h"

static smf_device_properties answered_for;

/* The script dispatch-cost leaves out the functions whose names start with idle_. */
static CUresult idle_succeed(void) {
    return CUDA_SUCCESS;
}

static CUresult idle_get_context(CUcontext *context) {
    *context = (CUcontext)&answered_for;
    return CUDA_SUCCESS;
}

static CUresult idle_get_attribute(int *value, CUdevice_attribute attribute, CUdevice ordinal) {
    (void)ordinal;
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? answered_for.compute_capability_major
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
                 ? answered_for.compute_capability_minor
                 : answered_for.sm_count;
    return CUDA_SUCCESS;
}

static CUresult idle_get_function(CUfunction *function, CUmodule module, const char *name) {
    (void)module;
    *function = (CUfunction)name;
    return CUDA_SUCCESS;
}

smf_driver bench_idle_driver(const smf_device_properties *device) {
    smf_driver driver = {.references = 1, .version = CUDA_VERSION, .device_count = 1};
#define SUCCEED(name) driver.name = (__typeof__(driver.name))(void (*)(void))idle_succeed;
    SMF_DRIVER_ENTRY_POINTS(SUCCEED)
#undef SUCCEED
    driver.cuCtxGetCurrent = idle_get_context;
    driver.cuDeviceGetAttribute = idle_get_attribute;
    driver.cuModuleGetFunction = idle_get_function;
    answered_for = *device;
    return driver;
}

smf_status bench_engine_without_code(smf_plan *plan, smf_engine **engine, smf_error *error) {
    static const char text[] = "no code";
    smf_blob stand_in;
    SMF_TRY(smf_blob_pack(&plan->arena, text, sizeof text, &stand_in, error));
    for (smf_target_plan *target = plan->targets; target < plan->targets + plan->target_count; target++)
        for (size_t i = 0; i < target->kernel_count; i++)
            target->kernels[i].cubin = target->kernels[i].ptx = stand_in;
    return smf_engine_from_plan(plan, engine, error);
}
