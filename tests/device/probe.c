#include "device/driver.h"
#include "sim/control.h"
#include "support/support.h"
#include "target/architecture.h"

#include <smforge/config.h>

#include <stdlib.h>

static smf_error error;
static smf_driver *driver;

static void close_driver(void) {
    smf_driver_close(driver);
}

TestSuite(driver, .fini = close_driver);
TestSuite(probe, .fini = close_driver);

static void open_simulator(const char *devices) {
    use_simulator(devices);
    ASSERT_OK(smf_driver_open(NULL, &driver, &error));
}

static smf_device_properties probe(int ordinal) {
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, ordinal, &device, &error));
    return device;
}

static void assert_refused(const char *variable, const char *value, const char *message_part) {
    use_simulator("t4");
    setenv(variable, value, 1);
    ASSERT_FAILS(smf_driver_open(NULL, &driver, &error), SMF_ERROR_DRIVER, message_part);
    cr_assert_null(driver);
}

Test(driver, none) {
    assert_refused("SMFORGE_DRIVER", scratch_path("libcuda.so.1"), "no CUDA driver was found");
}

Test(driver, another_library) {
    assert_refused("SMFORGE_DRIVER", "libm.so.6", "is not a CUDA driver: it lacks cuInit");
}

Test(driver, a_stub) {
    assert_refused("SMFORGE_SIM_FAIL", "cuInit=34", "is the toolkit's stub");
}

Test(driver, too_old) {
    assert_refused("SMFORGE_SIM_DRIVER_VERSION", "11.8", "it supports CUDA 11.8, and smforge needs 12.0");
}

Test(driver, without_devices) {
    assert_refused("SMFORGE_SIM_DEVICES", "", "found no CUDA device");
}

Test(driver, upgraded_without_a_reboot) {
    assert_refused("SMFORGE_SIM_FAIL", "cuInit=803", "reboot");
}

Test(driver, failing_in_another_way) {
    assert_refused("SMFORGE_SIM_FAIL", "cuInit=999", "did not start: cuInit failed with");
    cr_assert_eq(error.driver_result, 999);
}

Test(driver, lives_until_its_last_reference_is_closed) {
    open_simulator("t4");
    smf_driver *second = NULL;
    ASSERT_OK(smf_driver_acquire(driver, &second, &error));
    smf_driver_close(second);
    cr_assert_eq(probe(0).sm_count, 40);
}

Test(probe, each_device_has_its_own_answers) {
    open_simulator("gtx-1650,a100,l4,h100,orin");
    cr_assert_eq(smf_device_count(driver), 5);
    use_simulator("gtx-1650,a100,l4,h100,orin");
    cr_assert_eq(smf_device_count(NULL), 5);
    smf_device_properties gtx = probe(0), a100 = probe(1), l4 = probe(2), h100 = probe(3), orin = probe(4);
    cr_assert(gtx.supports_fp16 && !gtx.has_tensor_cores && !gtx.supports_bf16 &&
              !gtx.capabilities.async_copy);
    cr_assert(a100.supports_bf16 && !a100.supports_fp8_e4m3 && a100.capabilities.async_copy);
    cr_assert(l4.supports_fp8_e4m3 && !l4.capabilities.cluster_launch && h100.capabilities.cluster_launch);
    cr_assert(orin.kind == SMF_DEVICE_INTEGRATED && h100.kind == SMF_DEVICE_DISCRETE);
    cr_assert_eq(h100.ordinal, 3);
    cr_assert_eq(a100.memory_bandwidth_bytes_per_second, 1555200000000);
    cr_assert_str_eq(h100.driver_version, "13.0");
    cr_assert_str_eq(h100.backend_runtime_version, "12.0");
    cr_assert(!h100.prefix_continuation_bit_exact && !h100.unavailable_reason[0]);
    cr_assert(smf_capability_flags_has(h100.flags, SMF_FLAG_MULTI_GPU));
}

static smf_device_properties probe_alone(const char *card) {
    smf_sim_control sim;
    smf_sim_settings settings;
    if (!driver)
        open_simulator(card);
    cr_assert(smf_sim_control_load(driver->library, &sim));
    sim.get_settings(&settings);
    settings.devices = card;
    cr_assert(sim.configure(&settings));
    return probe(0);
}

Test(probe, every_catalogue_card_is_probed_as_it_is_described) {
    for (size_t i = 0; smf_catalogue_name(i); i++) {
        smf_device_properties probed = probe_alone(smf_catalogue_name(i)),
                              described = smf_device_properties_default();
        ASSERT_OK(smf_device_describe(smf_catalogue_name(i), &described, &error));
        cr_assert_str_eq(probed.name, described.name);
        cr_assert_eq(smf_device_cc(&probed), smf_device_cc(&described));
        cr_assert_eq(probed.sm_count, described.sm_count);
        cr_assert_eq(probed.total_memory_bytes, described.total_memory_bytes);
        cr_assert_eq(probed.shared_memory_optin_bytes, described.shared_memory_optin_bytes);
        cr_assert_eq(probed.memory_bus_width_bits, described.memory_bus_width_bits);
        cr_assert_eq(probed.has_tensor_cores, described.has_tensor_cores);
    }
}

Test(probe, a_lone_device_has_no_peer) {
    open_simulator("a100");
    smf_device_properties a100 = probe(0);
    cr_assert(!a100.capabilities.peer_access && !smf_capability_flags_has(a100.flags, SMF_FLAG_MULTI_GPU));
}

Test(probe, a_card_that_is_too_old_or_too_new_for_the_driver_is_unavailable) {
    setenv("SMFORGE_SIM_DRIVER_VERSION", "12.4", 1);
    open_simulator("v100,rtx-5090,l4");
    smf_device_properties v100 = probe(0), rtx = probe(1), l4 = probe(2);
    ASSERT_CONTAINS(v100.unavailable_reason, "no target serves compute capability 7.0");
    ASSERT_CONTAINS(rtx.unavailable_reason, "upgrade to driver 570 (CUDA 12.8)");
    cr_assert_str_empty(l4.unavailable_reason);
}

Test(probe, the_cpu_needs_no_driver) {
    setenv("SMFORGE_DRIVER", scratch_path("absent"), 1);
    smf_device_properties cpu = smf_device_properties_default();
    ASSERT_OK(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &cpu, &error));
    smf_capabilities expected = smf_capabilities_cpu();
    cr_assert(cpu.kind == SMF_DEVICE_CPU && cpu.prefix_continuation_bit_exact);
    cr_assert(cpu.name[0] && !cpu.driver_version[0] && cpu.sm_count > 0 && cpu.total_memory_bytes > 0);
    cr_assert(smf_capabilities_equal(&cpu.capabilities, &expected));
}

Test(probe, wrong_arguments_are_named) {
    open_simulator("t4");
    smf_device_properties device = smf_device_properties_default(), unsized = {0};
    ASSERT_FAILS(smf_device_probe(driver, SMF_BACKEND_CUDA, 1, &device, &error), SMF_ERROR_ARGUMENT,
                 "cuda:1");
    ASSERT_FAILS(smf_device_probe(driver, SMF_BACKEND_CPU, 1, &device, &error), SMF_ERROR_ARGUMENT, "cpu:1");
    ASSERT_FAILS(smf_device_probe(driver, SMF_BACKEND_NONE, 0, &device, &error), SMF_ERROR_ARGUMENT,
                 "BACKEND");
    ASSERT_FAILS(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &unsized, &error), SMF_ERROR_ARGUMENT,
                 "struct_size");
}

Test(probe, an_unknown_attribute_is_zero_and_any_other_failure_an_error) {
    setenv("SMFORGE_SIM_FAIL", "cuDeviceGetAttribute#1=999,cuDeviceTotalMem#3=999", 1);
    open_simulator("t4");
    smf_device_properties device = smf_device_properties_default();
    ASSERT_FAILS(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &device, &error), SMF_ERROR_DRIVER,
                 "cuDeviceGetAttribute failed");
    cr_assert_eq(probe(0).warp_size, 32);
    ASSERT_FAILS(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &device, &error), SMF_ERROR_DRIVER,
                 "cuDeviceTotalMem");

    smf_sim_control sim;
    smf_sim_settings settings;
    cr_assert(smf_sim_control_load(driver->library, &sim));
    sim.get_settings(&settings);
    settings.failures = "cuDeviceGetAttribute#4=1";
    cr_assert(sim.configure(&settings));
    cr_assert_eq(probe(0).warp_size, 0);
}

static smf_compute_capability current(void) {
    smf_compute_capability cc = SMF_CC_NONE;
    ASSERT_OK(smf_compute_capability_resolve(driver, SMF_CC_CURRENT, &cc, &error));
    return cc;
}

Test(probe, current_is_the_threads_device_or_else_the_first) {
    open_simulator("v100,rtx-3090");
    cr_assert_eq((int)current(), 70);
    CUdevice second;
    CUcontext context;
    ASSERT_OK(SMF_CU(driver, &error, cuDeviceGet, &second, 1));
    ASSERT_OK(SMF_CU(driver, &error, cuDevicePrimaryCtxRetain, &context, second));
    ASSERT_OK(SMF_CU(driver, &error, cuCtxPushCurrent_v2, context));
    cr_assert_eq(current(), SMF_CC_SM86);
    ASSERT_OK(SMF_CU(driver, &error, cuCtxPopCurrent_v2, &context));
    ASSERT_OK(SMF_CU(driver, &error, cuDevicePrimaryCtxRelease_v2, second));
}

Test(probe, only_current_needs_a_driver_to_resolve) {
    setenv("SMFORGE_DRIVER", scratch_path("absent"), 1);
    smf_compute_capability cc = SMF_CC_NONE;
    ASSERT_OK(smf_compute_capability_resolve(NULL, SMF_CC_SM89, &cc, &error));
    cr_assert_eq(cc, SMF_CC_SM89);
    ASSERT_FAILS(smf_compute_capability_resolve(NULL, SMF_CC_CURRENT, &cc, &error), SMF_ERROR_DRIVER,
                 "name a target");
    ASSERT_FAILS(smf_compute_capability_resolve(NULL, SMF_CC_NONE, &cc, &error), SMF_ERROR_ARGUMENT,
                 "no target");
}
