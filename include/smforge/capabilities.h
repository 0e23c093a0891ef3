/* What a device can do: the Capabilities report and the CapabilityFlag set. */
#ifndef SMFORGE_CAPABILITIES_H
#define SMFORGE_CAPABILITIES_H

#include <smforge/status.h>

typedef struct smf_capabilities {
    bool supports_fp16;
    bool supports_bf16;
    bool supports_fp8;
    bool tensor_cores;
    bool peer_access;
    bool unified_memory;
    bool cluster_launch;
    bool async_copy;
    uint32_t max_threads_per_block;
    uint32_t max_shared_mem_per_block; /* bytes, without opting in to more */
    uint32_t warp_size;
} smf_capabilities;

/* Only unified_memory, with 1024 threads, 48 KiB and a warp size of 1. */
SMF_API smf_capabilities smf_capabilities_cpu(void);
/* The same as smf_capabilities_cpu. */
SMF_API smf_capabilities smf_capabilities_default(void);
/* True with any of fp16, bf16 and fp8. */
SMF_API bool smf_supports_mixed_precision(const smf_capabilities *capabilities);
/* True with tensor cores where 16 divides m, n and k. */
SMF_API bool smf_can_use_tensor_cores(const smf_capabilities *capabilities, size_t m, size_t n, size_t k);
SMF_API bool smf_capabilities_equal(const smf_capabilities *a, const smf_capabilities *b);
SMF_API size_t smf_capabilities_format(const smf_capabilities *capabilities, char *text, size_t size);

/* X(name, text) */
#define SMF_CAPABILITY_FLAGS(X)                                                                              \
    X(SMF_FLAG_FLOAT64, "Float64")                                                                           \
    X(SMF_FLAG_INT64, "Int64")                                                                               \
    X(SMF_FLAG_ATOMIC64, "Atomic64")                                                                         \
    X(SMF_FLAG_COOPERATIVE_GROUPS, "CooperativeGroups")                                                      \
    X(SMF_FLAG_SUBGROUPS, "Subgroups")                                                                       \
    X(SMF_FLAG_SUBGROUP_SHUFFLE, "SubgroupShuffle")                                                          \
    X(SMF_FLAG_SUBGROUP_VOTE, "SubgroupVote")                                                                \
    X(SMF_FLAG_SUBGROUP_REDUCE, "SubgroupReduce")                                                            \
    X(SMF_FLAG_SHARED_MEMORY, "SharedMemory")                                                                \
    X(SMF_FLAG_DYNAMIC_SHARED_MEMORY, "DynamicSharedMemory")                                                 \
    X(SMF_FLAG_INDIRECT_COMMANDS, "IndirectCommands")                                                        \
    X(SMF_FLAG_PERSISTENT_KERNELS, "PersistentKernels")                                                      \
    X(SMF_FLAG_FLOAT16, "Float16")                                                                           \
    X(SMF_FLAG_TENSOR_CORES, "TensorCores")                                                                  \
    X(SMF_FLAG_RAY_TRACING, "RayTracing")                                                                    \
    X(SMF_FLAG_BINDLESS_TEXTURES, "BindlessTextures")                                                        \
    X(SMF_FLAG_UNIFIED_MEMORY, "UnifiedMemory")                                                              \
    X(SMF_FLAG_MULTI_GPU, "MultiGpu")

typedef enum smf_capability_flag {
#define SMF_FLAG_ENUMERATOR(name, text) name,
    SMF_CAPABILITY_FLAGS(SMF_FLAG_ENUMERATOR)
#undef SMF_FLAG_ENUMERATOR
    SMF_FLAG_COUNT
} smf_capability_flag;

/* A set of flags; 0 is empty, and sets compare with ==. */
typedef uint32_t smf_capability_flags;

SMF_API const char *smf_capability_flag_name(smf_capability_flag flag);
/* Reads TensorCores or tensor_cores. */
SMF_API smf_status smf_capability_flag_parse(const char *text, smf_capability_flag *flag, smf_error *error);
SMF_API smf_capability_flags smf_capability_flags_with(smf_capability_flags set, smf_capability_flag flag);
SMF_API bool smf_capability_flags_has(smf_capability_flags set, smf_capability_flag flag);
SMF_API bool smf_capability_flags_satisfies(smf_capability_flags set, smf_capability_flags required);
SMF_API smf_capability_flags smf_capability_flags_missing(smf_capability_flags set,
                                                          smf_capability_flags required);
SMF_API size_t smf_capability_flags_format(smf_capability_flags set, char *text, size_t size);

#endif
