#include "target/derive.h"

#include "base/text.h"
#include "target/architecture.h"
#include "target/cuda_version.h"

enum {
    KIB = 1024,
    VOLTA = 70,
};

const smf_gpu_traits smf_lone_server_gpu = {
    .managed_memory = true, .unified_addressing = true, .cooperative_launch = true, .cluster_launch = true};

/* No target serves these cards, so their limits are only shown. */
static smf_architecture retired_limits(int cc) {
    bool has_more_shared = cc == 52 || cc == 61 || cc >= VOLTA;
    return (smf_architecture){.shared_optin_per_block = (cc >= VOLTA ? 96 : 48) * KIB,
                              .shared_per_sm = (has_more_shared ? 96 : 64) * KIB,
                              .registers_per_sm = 64 * KIB,
                              .max_threads_per_sm = 2048,
                              .max_blocks_per_sm = 32};
}

void smf_gpu_assume_limits(smf_device_properties *gpu) {
    smf_compute_capability cc = smf_device_cc(gpu);
    const smf_architecture *serving = smf_architecture_serving(cc);
    smf_architecture limits = serving ? *serving : retired_limits((int)cc);
    gpu->warp_size = 32;
    gpu->max_threads_per_block = 1024;
    gpu->shared_memory_per_block_bytes = 48 * KIB;
    gpu->is_integrated = smf_is_tegra(cc);
    gpu->shared_memory_optin_bytes = (uint32_t)limits.shared_optin_per_block;
    gpu->shared_memory_per_sm_bytes = (uint32_t)limits.shared_per_sm;
    gpu->registers_per_sm = limits.registers_per_sm;
    gpu->max_threads_per_sm = limits.max_threads_per_sm;
    gpu->max_blocks_per_sm = limits.max_blocks_per_sm;
}

static smf_capability_flags derive_flags(const smf_device_properties *device, const smf_gpu_traits *traits,
                                         unsigned features) {
    const bool has[SMF_FLAG_COUNT] = {
        /* Every GPU that a CUDA 12 driver accepts has these four. */
        [SMF_FLAG_FLOAT64] = true,
        [SMF_FLAG_INT64] = true,
        [SMF_FLAG_ATOMIC64] = true,
        [SMF_FLAG_BINDLESS_TEXTURES] = true,

        [SMF_FLAG_COOPERATIVE_GROUPS] = traits->cooperative_launch,
        [SMF_FLAG_SUBGROUPS] = device->warp_size > 1,
        [SMF_FLAG_SUBGROUP_SHUFFLE] = device->warp_size > 1,
        [SMF_FLAG_SUBGROUP_VOTE] = device->warp_size > 1,
        [SMF_FLAG_SUBGROUP_REDUCE] = features & SMF_FEATURE_WARP_REDUCE,
        [SMF_FLAG_SHARED_MEMORY] = device->shared_memory_per_block_bytes > 0,
        [SMF_FLAG_DYNAMIC_SHARED_MEMORY] = device->shared_memory_per_block_bytes > 0,
        [SMF_FLAG_INDIRECT_COMMANDS] = traits->unified_addressing,
        [SMF_FLAG_PERSISTENT_KERNELS] = traits->cooperative_launch && !traits->has_watchdog,
        [SMF_FLAG_FLOAT16] = features & SMF_FEATURE_FP16,
        [SMF_FLAG_TENSOR_CORES] = features & SMF_FEATURE_TENSOR_CORES,
        [SMF_FLAG_RAY_TRACING] = features & SMF_FEATURE_RT_CORES,
        [SMF_FLAG_UNIFIED_MEMORY] = traits->managed_memory,
        [SMF_FLAG_MULTI_GPU] = traits->has_siblings,
    };
    smf_capability_flags flags = 0;
    for (int flag = 0; flag < SMF_FLAG_COUNT; flag++)
        if (has[flag])
            flags = smf_capability_flags_with(flags, (smf_capability_flag)flag);
    return flags;
}

static void derive_unavailable_reason(smf_device_properties *device, const smf_gpu_traits *traits) {
    smf_text reason = smf_text_over(device->unavailable_reason, sizeof device->unavailable_reason);
    const smf_architecture *architecture = smf_architecture_serving(smf_device_cc(device));
    if (!architecture)
        smf_text_append(&reason,
                        "no target serves compute capability %d.%d (%s), which is older than sm_%d; use a "
                        "newer GPU or the CPU backend",
                        device->compute_capability_major, device->compute_capability_minor, device->name,
                        (int)smf_compute_capability_at(0));
    else if (traits->driver_version && traits->driver_version < architecture->min_driver)
        smf_text_append(
            &reason,
            "the driver supports CUDA %s and does not know %s (%s); upgrade to driver %d (CUDA %s) "
            "or newer",
            device->driver_version, architecture->name, device->name,
            smf_driver_release(architecture->min_driver),
            smf_cuda_version_text(architecture->min_driver).text);
    else if (traits->is_prohibited)
        smf_text_append(&reason,
                        "the compute mode of %s is 'prohibited'; an administrator can allow work with "
                        "`nvidia-smi -c DEFAULT`",
                        device->name);
}

void smf_gpu_lower_limits(smf_device_properties *gpu, const smf_device_properties *other) {
#define LOWER(field)                                                                                         \
    gpu->field =                                                                                             \
        gpu->field > 0 && (other->field <= 0 || gpu->field < other->field) ? gpu->field : other->field
    LOWER(shared_memory_optin_bytes);
    LOWER(shared_memory_per_sm_bytes);
    LOWER(registers_per_sm);
    LOWER(max_threads_per_block);
    LOWER(max_threads_per_sm);
    LOWER(max_blocks_per_sm);
#undef LOWER
}

void smf_gpu_derive(smf_device_properties *device, const smf_gpu_traits *traits) {
    unsigned features = smf_device_features(device);
    device->backend = SMF_BACKEND_CUDA;
    device->kind = device->is_integrated ? SMF_DEVICE_INTEGRATED : SMF_DEVICE_DISCRETE;
    device->has_tensor_cores = features & SMF_FEATURE_TENSOR_CORES;
    device->supports_fp16 = features & SMF_FEATURE_FP16;
    device->supports_bf16 = features & SMF_FEATURE_BF16_MMA;
    device->supports_fp8_e4m3 = features & SMF_FEATURE_FP8_MMA;
    /* Two transfers to a clock. */
    if (device->memory_bandwidth_bytes_per_second == 0)
        device->memory_bandwidth_bytes_per_second =
            2000 * (uint64_t)device->memory_clock_khz * (uint64_t)(device->memory_bus_width_bits / 8);
    device->capabilities = (smf_capabilities){
        .supports_fp16 = device->supports_fp16,
        .supports_bf16 = device->supports_bf16,
        .supports_fp8 = device->supports_fp8_e4m3,
        .tensor_cores = device->has_tensor_cores,
        .peer_access = traits->has_peer,
        .unified_memory = traits->managed_memory,
        .cluster_launch = traits->cluster_launch && (features & SMF_FEATURE_CLUSTERS),
        .async_copy = features & SMF_FEATURE_CP_ASYNC,
        .max_threads_per_block = (uint32_t)device->max_threads_per_block,
        .max_shared_mem_per_block = device->shared_memory_per_block_bytes,
        .warp_size = (uint32_t)device->warp_size,
    };
    device->flags = derive_flags(device, traits, features);
    derive_unavailable_reason(device, traits);
}
