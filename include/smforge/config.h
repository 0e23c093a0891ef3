/* A build configuration, read from a YAML profile or set call by call. Part of libsmforge-builder. */
#ifndef SMFORGE_CONFIG_H
#define SMFORGE_CONFIG_H

#include <smforge/op.h>
#include <smforge/selection.h>

typedef struct smf_config smf_config;

SMF_API smf_status smf_config_create(smf_config **config, smf_error *error);
/* Missing targets or operations are reported by smf_plan_create, since the setters may still add them. */
SMF_API smf_status smf_config_load(const char *profile_path, smf_config **config, smf_error *error);
SMF_API void smf_config_destroy(smf_config *config);

/* Each setter replaces what the profile said, copies its arguments, and changes nothing if it fails. */
SMF_API smf_status smf_config_set_name(smf_config *config, const char *name, smf_error *error);
SMF_API smf_status smf_config_set_compute_capabilities(smf_config *config,
                                                       const smf_compute_capability *targets, size_t count,
                                                       smf_error *error);
/* A list as people write it, such as "8.0;8.6+PTX", "Ampere", "l4, devices/prod.json" or "current". */
SMF_API smf_status smf_config_set_targets(smf_config *config, const char *list, smf_error *error);
/* A Hugging Face config.json, or its folder. */
SMF_API smf_status smf_config_set_model(smf_config *config, const char *path, smf_error *error);
SMF_API smf_status smf_config_set_dtype(smf_config *config, smf_dtype dtype, smf_error *error);
SMF_API smf_status smf_config_set_limits(smf_config *config, int64_t max_tokens, int64_t context,
                                         smf_error *error);
SMF_API void smf_config_set_prefix_continuation_bit_exact(smf_config *config, bool bit_exact);
SMF_API smf_status smf_config_add_op(smf_config *config, const smf_op_desc *op, smf_error *error);

/* A CUDA kernel of the caller's own, which custom.h launches by name. */
typedef struct smf_custom_kernel_desc {
    size_t struct_size;
    const char *name;
    const char *source_path;    /* with source_text, it only names the source and places its includes */
    const char *source_text;    /* default: what the file holds */
    const char *entry;          /* an extern "C" __global__ function; default: name */
    const char *const *defines; /* NAME or NAME=VALUE */
    size_t define_count;
    const char *const *include_folders;
    size_t include_folder_count;
    const char *require;        /* such as "bf16, tma" */
    const char *targets;        /* such as "sm_90, Ampere"; default: any */
    size_t shared_bytes;        /* the most dynamic shared memory in a launch; default: what 48 KiB leave */
    bool architecture_specific; /* sm_90a instead of sm_90 */
} smf_custom_kernel_desc;

/* Reads the source and all that it includes now. Adding a name again adds an alternative, and each target
 * takes the first that suits it. */
SMF_API smf_status smf_config_add_custom_kernel(smf_config *config, const smf_custom_kernel_desc *kernel,
                                                smf_error *error);

/* Reads f16, half, float16, bf16, bfloat16 and the like. */
SMF_API smf_status smf_dtype_parse(const char *text, smf_dtype *dtype, smf_error *error);

/* The index-th name in the device catalogue, or NULL past the last. */
SMF_API const char *smf_catalogue_name(size_t index);
/* The properties behind a catalogue name, a target (its typical card) or a file from `smforge probe --json`.
 */
SMF_API smf_status smf_device_describe(const char *name, smf_device_properties *device, smf_error *error);
/* The document that `smforge probe --json` prints; selected is an index, or -1. Free it with smf_free. */
SMF_API smf_status smf_devices_to_json(const smf_device_properties *devices, size_t count, int selected,
                                       char **json, smf_error *error);

#endif
