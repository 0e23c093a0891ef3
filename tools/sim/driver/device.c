// Initialisation, and what devices say of themselves.
#include "driver/state.h"

#include "internal/engines.h"

#include <stdio.h>

const uint32_t sim_largest_block[3] = {1024, 1024, 64};
const uint32_t sim_largest_grid[3] = {INT32_MAX, UINT16_MAX, UINT16_MAX};

static CUresult initialise(unsigned flags) {
    if (sim.bad_environment.code != CUDA_SUCCESS) {
        sim_print("bad setting", sim.bad_environment.message);
        return SIM_REFUSE(sim.bad_environment.code, "%s", sim.bad_environment.message);
    }
    if (flags != 0) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the flags of cuInit must be 0");
    }
    if (sim.initialised_in && sim.initialised_in != getpid()) {
        return SIM_REFUSE(CUDA_ERROR_NOT_INITIALIZED, "this process was forked after cuInit");
    }
    if (sim.devices.count == 0) {
        sim_error_set(&sim.error, CUDA_ERROR_NO_DEVICE,
                      "SMFORGE_SIM_DEVICES names no device; set it to a list such as t4,h100");
        sim_print("bad setting", sim.error.message);
        return sim.error.code;
    }
    sim.initialised_in = getpid();
    return CUDA_SUCCESS;
}

sim_device *sim_device_find(CUdevice ordinal) {
    if (ordinal < 0 || (size_t)ordinal >= sim.devices.count) {
        sim_error_set(&sim.error, CUDA_ERROR_INVALID_DEVICE, "there is no device %d", ordinal);
        return NULL;
    }
    return &sim.devices.items[ordinal];
}

static CUresult get_name(char *name, int size, const sim_device *device) {
    if (!name || size <= 0) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "there is no room for the name");
    }
    (void)snprintf(name, (size_t)size, "%s", device->properties.name);
    return CUDA_SUCCESS;
}

static CUresult get_attribute(int *result, CUdevice_attribute wanted, const sim_device *device) {
    const smf_device_properties *is = &device->properties;
    const smf_architecture *architecture = smf_architecture_serving(smf_device_cc(is));
    const struct {
        CUdevice_attribute attribute;
        int64_t value;
    } answers[] = {
#define ANSWER(name, value) {CU_DEVICE_ATTRIBUTE_##name, (int64_t)(value)}
        ANSWER(MAX_THREADS_PER_BLOCK, is->max_threads_per_block),
        ANSWER(MAX_BLOCK_DIM_X, sim_largest_block[0]),
        ANSWER(MAX_BLOCK_DIM_Y, sim_largest_block[1]),
        ANSWER(MAX_BLOCK_DIM_Z, sim_largest_block[2]),
        ANSWER(MAX_GRID_DIM_X, sim_largest_grid[0]),
        ANSWER(MAX_GRID_DIM_Y, sim_largest_grid[1]),
        ANSWER(MAX_GRID_DIM_Z, sim_largest_grid[2]),
        ANSWER(MAX_SHARED_MEMORY_PER_BLOCK, is->shared_memory_per_block_bytes),
        ANSWER(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, is->shared_memory_optin_bytes),
        ANSWER(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, is->shared_memory_per_sm_bytes),
        ANSWER(RESERVED_SHARED_MEMORY_PER_BLOCK, architecture ? architecture->shared_reserved_per_block : 0),
        ANSWER(TOTAL_CONSTANT_MEMORY, 65536),
        ANSWER(WARP_SIZE, is->warp_size),
        ANSWER(MAX_REGISTERS_PER_BLOCK, SIM_REGISTERS_PER_BLOCK),
        ANSWER(MAX_REGISTERS_PER_MULTIPROCESSOR, is->registers_per_sm),
        ANSWER(MAX_THREADS_PER_MULTIPROCESSOR, is->max_threads_per_sm),
        ANSWER(MAX_BLOCKS_PER_MULTIPROCESSOR, is->max_blocks_per_sm),
        ANSWER(MULTIPROCESSOR_COUNT, is->sm_count),
        ANSWER(COMPUTE_CAPABILITY_MAJOR, is->compute_capability_major),
        ANSWER(COMPUTE_CAPABILITY_MINOR, is->compute_capability_minor),
        ANSWER(CLOCK_RATE, is->clock_khz),
        ANSWER(MEMORY_CLOCK_RATE, is->memory_clock_khz),
        ANSWER(GLOBAL_MEMORY_BUS_WIDTH, is->memory_bus_width_bits),
        ANSWER(L2_CACHE_SIZE, is->l2_cache_bytes),
        ANSWER(INTEGRATED, is->is_integrated),
        ANSWER(COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT),
        ANSWER(PCI_BUS_ID, device - sim.devices.items),
        ANSWER(MANAGED_MEMORY, is->capabilities.unified_memory),
        ANSWER(UNIFIED_ADDRESSING, smf_capability_flags_has(is->flags, SMF_FLAG_INDIRECT_COMMANDS)),
        ANSWER(COOPERATIVE_LAUNCH, smf_capability_flags_has(is->flags, SMF_FLAG_COOPERATIVE_GROUPS)),
        ANSWER(KERNEL_EXEC_TIMEOUT, !smf_capability_flags_has(is->flags, SMF_FLAG_PERSISTENT_KERNELS)),
        ANSWER(CLUSTER_LAUNCH, is->capabilities.cluster_launch),
        ANSWER(TENSOR_MAP_ACCESS_SUPPORTED, (smf_device_features(is) & SMF_FEATURE_TMA) != 0),
    };
    for (size_t i = 0; i < SIM_COUNT_OF(answers); i++) {
        if (answers[i].attribute == wanted) {
            return SIM_GIVE(result, (int)answers[i].value);
        }
    }
    return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the simulator does not know device attribute %d",
                      (int)wanted);
}

// Two cards of one model reach each other, unless they are consumer cards.
static bool are_peers(const sim_device *a, const sim_device *b) {
    return a != b && strcmp(a->properties.name, b->properties.name) == 0 &&
           !strstr(a->properties.name, "GeForce") && !a->properties.is_integrated;
}

SIM_EXPORT CUresult cuInit(unsigned int Flags) {
    return SIM_CALL(SIM_NEEDS_NOTHING, initialise(Flags));
}

SIM_EXPORT CUresult cuDriverGetVersion(int *driverVersion) {
    return SIM_CALL(SIM_NEEDS_NOTHING, SIM_GIVE(driverVersion, (int)sim.settings.driver_version));
}

SIM_EXPORT CUresult cuDeviceGetCount(int *count) {
    return SIM_CALL(SIM_NEEDS_INIT, SIM_GIVE(count, (int)sim.devices.count));
}

SIM_EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return SIM_DEVICE_CALL(ordinal, SIM_GIVE(device, ordinal));
}

SIM_EXPORT CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    return SIM_DEVICE_CALL(dev, get_name(name, len, &sim.devices.items[dev]));
}

SIM_EXPORT CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    return SIM_DEVICE_CALL(dev, get_attribute(pi, attrib, &sim.devices.items[dev]));
}

SIM_EXPORT CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice dev) {
    return SIM_DEVICE_CALL(dev, SIM_GIVE(bytes, sim.devices.items[dev].properties.total_memory_bytes));
}

SIM_EXPORT CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev) {
    return SIM_DEVICE_CALL(
        dev, sim_device_find(peerDev)
                 ? SIM_GIVE(canAccessPeer, are_peers(&sim.devices.items[dev], &sim.devices.items[peerDev]))
                 : sim.error.code);
}
