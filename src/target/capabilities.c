#include "target/fields.h"

enum {
    TENSOR_CORE_TILE = 16
};

#define FIELD(member, type) SMF_DEVICE_FIELD(smf_capabilities, member, type)

const smf_device_field smf_capabilities_fields[] = {
    FIELD(supports_fp16, BOOL),
    FIELD(supports_bf16, BOOL),
    FIELD(supports_fp8, BOOL),
    FIELD(tensor_cores, BOOL),
    FIELD(peer_access, BOOL),
    FIELD(unified_memory, BOOL),
    FIELD(cluster_launch, BOOL),
    FIELD(async_copy, BOOL),
    FIELD(max_threads_per_block, UINT32),
    FIELD(max_shared_mem_per_block, UINT32),
    FIELD(warp_size, UINT32),
    {0},
};

smf_capabilities smf_capabilities_cpu(void) {
    return (smf_capabilities){
        .unified_memory = true,
        .max_threads_per_block = 1024,
        .max_shared_mem_per_block = 48 * 1024,
        .warp_size = 1,
    };
}

smf_capabilities smf_capabilities_default(void) {
    return smf_capabilities_cpu();
}

bool smf_supports_mixed_precision(const smf_capabilities *capabilities) {
    return capabilities &&
           (capabilities->supports_fp16 || capabilities->supports_bf16 || capabilities->supports_fp8);
}

bool smf_can_use_tensor_cores(const smf_capabilities *capabilities, size_t m, size_t n, size_t k) {
    return capabilities && capabilities->tensor_cores && m % TENSOR_CORE_TILE == 0 &&
           n % TENSOR_CORE_TILE == 0 && k % TENSOR_CORE_TILE == 0;
}

bool smf_capabilities_equal(const smf_capabilities *a, const smf_capabilities *b) {
    return a && b ? smf_fields_equal(smf_capabilities_fields, a, b) : a == b;
}

size_t smf_capabilities_format(const smf_capabilities *capabilities, char *text, size_t size) {
    smf_text out = smf_text_over(text, size);
    if (capabilities)
        smf_fields_append(&out, smf_capabilities_fields, capabilities);
    return out.length;
}
