/* Opening the driver, and finding and binding a device. */
#include "device/driver.h"
#include "faults/fixture.h"
#include "support/toy_plan.h"

static smf_engine *engine;
static smf_driver *driver;
static smf_device_properties device;

static void prepare(void) {
    smf_error error;
    load_simulator("h100,h100");
    engine = toy_engine(TOY_PLAN(SMF_CC_SM90));
    device = smf_device_properties_default();
    ASSERT_OK(smf_driver_open(NULL, &driver, &error));
}

TestSuite(device, .init = prepare);
TestSuite(slow_device, .init = prepare);

static smf_status open_driver(smf_error *error) {
    smf_driver *opened = NULL;
    smf_status status = UNDER_FAULTS(smf_driver_open(NULL, &opened, error));
    int count = opened ? smf_device_count(opened) : -1;
    observe(&count, sizeof count);
    smf_driver_close(opened);
    return status;
}

static smf_status resolve(smf_error *error) {
    smf_compute_capability cc = SMF_CC_NONE;
    smf_status status = UNDER_FAULTS(smf_compute_capability_resolve(NULL, SMF_CC_CURRENT, &cc, error));
    observe(&cc, sizeof cc);
    return status;
}

static smf_status probe_gpu(smf_error *error) {
    smf_device_properties probed = smf_device_properties_default();
    smf_status status = UNDER_FAULTS(smf_device_probe(driver, SMF_BACKEND_CUDA, 1, &probed, error));
    observe_device(&probed);
    return status;
}

static smf_status probe_cpu(smf_error *error) {
    smf_device_properties probed = smf_device_properties_default();
    smf_status status = UNDER_FAULTS(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &probed, error));
    observe_device(&probed);
    return status;
}

Test(device, opening_and_probing) {
    sweep(open_driver, KIND(ALLOCATION) | DRIVER_CALLS);
    sweep(resolve, KIND(ALLOCATION) | DRIVER_CALLS);
    sweep(probe_gpu, DRIVER_CALLS);
    cr_assert_eq(count_calls(probe_cpu, FAULT_ALLOCATION), 0);
}

/* A lack of memory must not pass for the lack of a GPU, and give the CPU. */
static smf_status select_any(smf_error *error) {
    smf_device_properties selected = smf_device_properties_default();
    smf_status status = UNDER_FAULTS(smf_engine_select_device(engine, NULL, NULL, NULL, &selected, error));
    observe_device(&selected);
    return status;
}

/* Selection passes over a GPU that does not answer. With none left, the driver's failure is the reason. */
static smf_status select_gpu(smf_error *error) {
    smf_selection_request request = smf_selection_request_require_gpu();
    smf_device_properties selected = smf_device_properties_default();
    smf_status status = UNDER_FAULTS(smf_select_device(NULL, &request, &selected, error));
    observe_text(selected.name);
    return status == SMF_ERROR_UNSUPPORTED ? error->status = SMF_ERROR_DRIVER : status;
}

Test(device, selecting) {
    sweep(select_any, KIND(ALLOCATION));
    sweep(select_gpu, KIND(DRIVER));
}

static smf_status use_memory(const smf_context *context, smf_error *error) {
    char sent[] = "there and back", received[sizeof sent] = "";
    void *memory = NULL;
    smf_status status = smf_memory_alloc(context, sizeof sent, &memory, error);
    expect(status == SMF_OK || !memory, "an allocation that fails gives no memory");
    if (status == SMF_OK)
        status = smf_memory_upload(context, memory, sent, sizeof sent, error);
    if (status == SMF_OK)
        status = smf_context_synchronize(context, error);
    if (status == SMF_OK)
        status = smf_memory_download(context, received, memory, sizeof sent, error);
    if (status == SMF_OK)
        observe_text(received);
    smf_memory_free(context, memory);
    return status;
}

static smf_self_check self_check;

static smf_status bind_use_and_unbind(smf_error *error) {
    smf_bind_options options = {.struct_size = sizeof options, .cpu_threads = 3, .self_check = self_check};
    smf_context *context = NULL;
    smf_status status = smf_context_create(engine, NULL, &device, &options, &context, error);
    expect(status == SMF_OK || !context, "a bind that fails gives no context");
    if (status == SMF_OK)
        status = use_memory(context, error);
    if (status == SMF_OK) {
        smf_binding binding = smf_context_binding(context);
        observe(&binding.via, sizeof binding.via);
    }
    smf_context_destroy(context);
    return status;
}

static smf_status bind(smf_error *error) {
    return UNDER_FAULTS(bind_use_and_unbind(error));
}

Test(device, a_context_on_a_gpu) {
    smf_error error;
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 1, &device, &error));
    sweep(bind, KIND(ALLOCATION) | DRIVER_CALLS);
}

Test(device, a_context_in_the_callers_cuda_context) {
    smf_error error;
    CUcontext callers = NULL;
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 1, &device, &error));
    ASSERT_OK(SMF_CU(driver, &error, cuDevicePrimaryCtxRetain, &callers, 1));
    ASSERT_OK(SMF_CU(driver, &error, cuCtxPushCurrent_v2, callers));
    sweep(bind, KIND(DRIVER));
    sweep(resolve, KIND(DRIVER));
}

Test(slow_device, binding_real_kernels) {
    smf_error error;
    smf_engine_close(engine);
    engine = build_engine(scratch_file("profile.yaml", "targets: sm_90\ndtype: f16\ntokens: 8\n"
                                                       "ops: [{name: gemm, gemm: {n: 256, k: 128}}]"));
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &device, &error));
    sweep(bind, KIND(ALLOCATION) | KIND(DRIVER));
}

/* The operations take packed weights, and report bad indices. */
Test(slow_device, the_self_check) {
    smf_error error;
    smf_engine_close(engine);
    engine = build_engine(scratch_file("profile.yaml",
                                       "targets: sm_90\ndtype: f32\ntokens: 1\nops:\n"
                                       "  - {name: gemm, gemm: {n: 8, k: 32, weight_format: int4}}\n"
                                       "  - {name: write, cache_write: {kv_heads: 1, head_dim: 4}}\n"));
    self_check = SMF_SELF_CHECK_ON;
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &device, &error));
    sweep(bind, KIND(ALLOCATION) | DRIVER_CALLS);
}

Test(device, a_context_on_the_cpu) {
    smf_error error;
    ASSERT_OK(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &device, &error));
    sweep(bind, KIND(ALLOCATION) | KIND(THREAD));
}
