#include "base/sized.h"
#include "target/fields.h"

#include <string.h>

#define FIELD(member, type) SMF_DEVICE_FIELD(smf_device_properties, member, type)

const smf_device_field smf_properties_fields[] = {
    FIELD(name, TEXT),
    FIELD(kind, DEVICE_KIND),
    FIELD(ordinal, INT32),
    FIELD(driver_version, TEXT),
    FIELD(backend_runtime_version, TEXT),
    FIELD(sm_count, INT32),
    FIELD(compute_capability_major, INT32),
    FIELD(compute_capability_minor, INT32),
    FIELD(warp_size, INT32),
    FIELD(max_threads_per_block, INT32),
    FIELD(shared_memory_per_block_bytes, UINT32),
    FIELD(total_memory_bytes, UINT64),
    FIELD(is_integrated, BOOL),
    FIELD(has_tensor_cores, BOOL),
    FIELD(supports_fp16, BOOL),
    FIELD(supports_bf16, BOOL),
    FIELD(supports_fp8_e4m3, BOOL),
    FIELD(prefix_continuation_bit_exact, BOOL),
    FIELD(unavailable_reason, TEXT),
    FIELD(shared_memory_optin_bytes, UINT32),
    FIELD(shared_memory_per_sm_bytes, UINT32),
    FIELD(registers_per_sm, INT32),
    FIELD(max_threads_per_sm, INT32),
    FIELD(max_blocks_per_sm, INT32),
    FIELD(clock_khz, INT32),
    FIELD(memory_clock_khz, INT32),
    FIELD(memory_bus_width_bits, INT32),
    FIELD(l2_cache_bytes, UINT64),
    FIELD(memory_bandwidth_bytes_per_second, UINT64),
    {0},
};

const char *smf_backend_name(smf_backend backend) {
    switch (backend) {
    case SMF_BACKEND_CUDA: return "cuda";
    case SMF_BACKEND_CPU: return "cpu";
    case SMF_BACKEND_NONE: break;
    }
    return "none";
}

void smf_device_properties_init(smf_device_properties *device, size_t struct_size) {
    if (!device || struct_size < sizeof struct_size)
        return;
    smf_device_properties defaults = {.capabilities = smf_capabilities_default()};
    device->struct_size = struct_size;
    smf_sized_write(device, &defaults, sizeof defaults, "smf_device_properties", NULL);
}

smf_device_properties smf_known_properties(const smf_device_properties *given) {
    smf_device_properties known = {0};
    if (given)
        memcpy(&known, given,
               given->struct_size && given->struct_size < sizeof known ? given->struct_size : sizeof known);
    return known;
}

bool smf_device_properties_equal(const smf_device_properties *a, const smf_device_properties *b) {
    smf_device_properties left = smf_known_properties(a), right = smf_known_properties(b);
    return left.backend == right.backend && left.flags == right.flags &&
           smf_capabilities_equal(&left.capabilities, &right.capabilities) &&
           smf_fields_equal(smf_properties_fields, &left, &right);
}

size_t smf_device_properties_format(const smf_device_properties *device, char *text, size_t size) {
    smf_device_properties known = smf_known_properties(device);
    smf_text out = smf_text_over(text, size);
    smf_text_append(&out, "backend=%s", smf_backend_name(known.backend));
    smf_fields_append(&out, smf_properties_fields, &known);
    return out.length;
}

int64_t smf_prefill_rows(const smf_device_properties *device, int64_t prompt_length) {
    if (prompt_length <= 0)
        return 0;
    return smf_known_properties(device).prefix_continuation_bit_exact ? prompt_length : prompt_length - 1;
}
