#include "device/probe.h"

#include "base/arithmetic.h"
#include "base/sized.h"
#include "device/driver.h"
#include "target/architecture.h"
#include "target/cuda_version.h"
#include "target/derive.h"
#include "target/fields.h"

typedef struct attribute {
    CUdevice_attribute id;
    smf_device_field field;
} attribute;

#define PROPERTY(id, member, type)                                                                           \
    { CU_DEVICE_ATTRIBUTE_##id, SMF_DEVICE_FIELD(smf_device_properties, member, type) }
#define TRAIT(id, member)                                                                                    \
    { CU_DEVICE_ATTRIBUTE_##id, SMF_DEVICE_FIELD(smf_gpu_traits, member, BOOL) }

static const attribute property_attributes[] = {
    PROPERTY(COMPUTE_CAPABILITY_MAJOR, compute_capability_major, INT32),
    PROPERTY(COMPUTE_CAPABILITY_MINOR, compute_capability_minor, INT32),
    PROPERTY(MULTIPROCESSOR_COUNT, sm_count, INT32),
    PROPERTY(WARP_SIZE, warp_size, INT32),
    PROPERTY(MAX_THREADS_PER_BLOCK, max_threads_per_block, INT32),
    PROPERTY(MAX_SHARED_MEMORY_PER_BLOCK, shared_memory_per_block_bytes, UINT32),
    PROPERTY(INTEGRATED, is_integrated, BOOL),
    PROPERTY(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_memory_optin_bytes, UINT32),
    PROPERTY(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_memory_per_sm_bytes, UINT32),
    PROPERTY(MAX_REGISTERS_PER_MULTIPROCESSOR, registers_per_sm, INT32),
    PROPERTY(MAX_THREADS_PER_MULTIPROCESSOR, max_threads_per_sm, INT32),
    PROPERTY(MAX_BLOCKS_PER_MULTIPROCESSOR, max_blocks_per_sm, INT32),
    PROPERTY(CLOCK_RATE, clock_khz, INT32),
    PROPERTY(MEMORY_CLOCK_RATE, memory_clock_khz, INT32),
    PROPERTY(GLOBAL_MEMORY_BUS_WIDTH, memory_bus_width_bits, INT32),
    PROPERTY(L2_CACHE_SIZE, l2_cache_bytes, UINT64),
};

static const attribute trait_attributes[] = {
    TRAIT(MANAGED_MEMORY, managed_memory),         TRAIT(UNIFIED_ADDRESSING, unified_addressing),
    TRAIT(COOPERATIVE_LAUNCH, cooperative_launch), TRAIT(CLUSTER_LAUNCH, cluster_launch),
    TRAIT(KERNEL_EXEC_TIMEOUT, has_watchdog),
};

/* An attribute that the driver does not know counts as not reported: 0. */
static smf_status read_attribute(smf_driver *driver, CUdevice device, CUdevice_attribute id, int *value,
                                 smf_error *error) {
    CUresult result = driver->cuDeviceGetAttribute(value, id, device);
    bool is_essential = id == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ||
                        id == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ||
                        id == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
    if (!is_essential && (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED)) {
        *value = 0;
        return SMF_OK;
    }
    return smf_driver_check(driver, result, "cuDeviceGetAttribute", error);
}

static smf_status read_attributes(smf_driver *driver, CUdevice device, const attribute *attributes,
                                  size_t count, void *record, smf_error *error) {
    for (size_t i = 0; i < count; i++) {
        int value = 0;
        SMF_TRY(read_attribute(driver, device, attributes[i].id, &value, error));
        smf_device_field_set_number(&attributes[i].field, record, value);
    }
    return SMF_OK;
}

/* A neighbour that fails to answer is no peer; it must not take this device down with it. */
static bool has_peer(smf_driver *driver, CUdevice device) {
    for (int ordinal = 0; ordinal < driver->device_count; ordinal++) {
        CUdevice other = 0;
        int can_access = 0;
        if (driver->cuDeviceGet(&other, ordinal) == CUDA_SUCCESS && other != device &&
            driver->cuDeviceCanAccessPeer(&can_access, device, other) == CUDA_SUCCESS && can_access)
            return true;
    }
    return false;
}

static smf_status read_traits(smf_driver *driver, CUdevice device, smf_gpu_traits *traits, smf_error *error) {
    int mode = 0;
    SMF_TRY(read_attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &mode, error));
    *traits = (smf_gpu_traits){
        .is_prohibited = mode == CU_COMPUTEMODE_PROHIBITED,
        .has_peer = has_peer(driver, device),
        .has_siblings = driver->device_count > 1,
        .driver_version = driver->version,
    };
    return read_attributes(driver, device, trait_attributes, SMF_COUNT_OF(trait_attributes), traits, error);
}

static smf_status probe_gpu(smf_driver *driver, int ordinal, smf_device_properties *gpu, smf_error *error) {
    if (ordinal < 0 || ordinal >= driver->device_count)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "there is no device cuda:%d; the ordinals are 0 to %d",
                        ordinal, driver->device_count - 1);
    *gpu = (smf_device_properties){.struct_size = sizeof *gpu, .ordinal = ordinal};
    CUdevice device = 0;
    size_t memory_bytes = 0;
    smf_gpu_traits traits;
    SMF_TRY(SMF_CU(driver, error, cuDeviceGet, &device, ordinal));
    SMF_TRY(SMF_CU(driver, error, cuDeviceGetName, gpu->name, (int)sizeof gpu->name - 1, device));
    SMF_TRY(SMF_CU(driver, error, cuDeviceTotalMem_v2, &memory_bytes, device));
    SMF_TRY(
        read_attributes(driver, device, property_attributes, SMF_COUNT_OF(property_attributes), gpu, error));
    SMF_TRY(read_traits(driver, device, &traits, error));
    gpu->total_memory_bytes = memory_bytes;
    smf_format(gpu->driver_version, sizeof gpu->driver_version, "%s",
               smf_cuda_version_text(driver->version).text);
    smf_format(gpu->backend_runtime_version, sizeof gpu->backend_runtime_version, "%s",
               smf_cuda_version_text(SMF_OLDEST_DRIVER).text);
    smf_gpu_derive(gpu, &traits);
    return SMF_OK;
}

smf_status smf_device_probe(smf_driver *driver, smf_backend backend, int ordinal,
                            smf_device_properties *device, smf_error *error) {
    smf_device_properties probed;
    if (backend == SMF_BACKEND_CPU) {
        if (ordinal != 0)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "there is no device cpu:%d; the only ordinal is 0",
                            ordinal);
        probed = smf_probe_cpu();
    } else if (backend == SMF_BACKEND_CUDA) {
        SMF_TRY(smf_driver_acquire(driver, &driver, error));
        smf_status status = probe_gpu(driver, ordinal, &probed, error);
        smf_driver_close(driver);
        SMF_TRY(status);
    } else {
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "a probe needs SMF_BACKEND_CUDA or SMF_BACKEND_CPU, not %d", (int)backend);
    }
    return smf_sized_write(device, &probed, sizeof probed, "smf_device_properties", error);
}

smf_status smf_probe_current(smf_driver *driver, smf_device_properties *device, smf_error *error) {
    int ordinal = 0;
    smf_status status = smf_driver_acquire(driver, &driver, error);
    if (status == SMF_OK)
        status = smf_driver_current_device(driver, &ordinal, error);
    if (status == SMF_OK)
        status = probe_gpu(driver, ordinal, device, error);
    if (status != SMF_OK)
        smf_error_prefix(error,
                         "the target 'current' needs a GPU (without one, name a target such as sm_86): ");
    smf_driver_close(driver);
    return status;
}

smf_status smf_compute_capability_resolve(smf_driver *driver, smf_compute_capability cc,
                                          smf_compute_capability *resolved, smf_error *error) {
    if (!resolved)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_compute_capability_resolve needs a result");
    if (cc == SMF_CC_NONE)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "SMF_CC_NONE means that no target was given; name one, or use SMF_CC_CURRENT");
    if (cc == SMF_CC_CURRENT) {
        smf_device_properties device;
        SMF_TRY(smf_probe_current(driver, &device, error));
        cc = smf_device_cc(&device);
    }
    *resolved = cc;
    return SMF_OK;
}
