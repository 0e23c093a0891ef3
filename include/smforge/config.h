/* A build configuration, read from a YAML profile or set call by call. Part of libsmforge-builder. */
#ifndef SMFORGE_CONFIG_H
#define SMFORGE_CONFIG_H

#include <smforge/op.h>
#include <smforge/selection.h>

typedef struct smf_config smf_config;

SMF_API smf_status smf_config_create(smf_config **config, smf_error *error);
/* Missing targets or operations are reported by smf_plan_create, since the setters may still add them. */
SMF_API smf_status smf_config_load(const char *profile_path, smf_config **config, smf_error *error);
/* The same for a profile's bytes in memory. Messages call it name (default: "profile"), and its relative
 * paths start from folder (default: the current one). */
SMF_API smf_status smf_config_parse(const char *text, size_t size, const char *name, const char *folder,
                                    smf_config **config, smf_error *error);
SMF_API void smf_config_destroy(smf_config *config);

/* Each setter stands for a key of the profile. It replaces what the profile and its overrides said, copies
 * its arguments, and changes nothing if it fails. */
SMF_API smf_status smf_config_set_name(smf_config *config, const char *name, smf_error *error);
SMF_API smf_status smf_config_set_compute_capabilities(smf_config *config,
                                                       const smf_compute_capability *targets, size_t count,
                                                       smf_error *error);
/* A list as people write it, such as "8.0;8.6+PTX", "Ampere", "l4, devices/prod.json" or "current". "cpu"
 * gives an engine without GPU code, which builds without NVRTC. With either call, a target for which the
 * profile names a card is planned for that card, unless the list names another. */
SMF_API smf_status smf_config_set_targets(smf_config *config, const char *list, smf_error *error);
/* A Hugging Face config.json, or its folder. */
SMF_API smf_status smf_config_set_model(smf_config *config, const char *path, smf_error *error);
/* The same for such a file's bytes in memory, without the quantisers' files that may lie beside it. */
SMF_API smf_status smf_config_set_model_json(smf_config *config, const char *text, size_t size,
                                             smf_error *error);
/* The engine will be given no image tokens, so their mask does not matter. */
SMF_API smf_status smf_config_set_text_only(smf_config *config, bool text_only, smf_error *error);
/* The model's own code computes what its family does in transformers. */
SMF_API smf_status smf_config_set_trust_model_type(smf_config *config, bool trust, smf_error *error);
SMF_API smf_status smf_config_add_op(smf_config *config, const smf_op_desc *op, smf_error *error);

SMF_API smf_status smf_config_set_dtype(smf_config *config, smf_dtype dtype, smf_error *error);
/* The type of a model's KV cache: fp8, or attention's own. SMF_DTYPE_DEFAULT follows the checkpoint. */
SMF_API smf_status smf_config_set_kv_cache_dtype(smf_config *config, smf_dtype dtype, smf_error *error);
SMF_API smf_status smf_config_set_prefix_continuation_bit_exact(smf_config *config, bool bit_exact,
                                                                smf_error *error);
/* tokens.max and context; 0 leaves one as it is. */
SMF_API smf_status smf_config_set_limits(smf_config *config, int64_t max_tokens, int64_t context,
                                         smf_error *error);
/* tokens.opt: the row counts that are typical. */
SMF_API smf_status smf_config_set_opt_tokens(smf_config *config, const int64_t *rows, size_t count,
                                             smf_error *error);
SMF_API smf_status smf_config_set_tensor_parallel(smf_config *config, int64_t ranks, smf_error *error);
SMF_API smf_status smf_config_set_vocab_multiple(smf_config *config, int64_t multiple, smf_error *error);
/* What every GPU target must offer: names as smf_selection_request_add takes them, or "" for nothing. */
SMF_API smf_status smf_config_set_require(smf_config *config, const char *names, smf_error *error);
/* Names or globs of variants never to pick. */
SMF_API smf_status smf_config_set_exclude(smf_config *config, const char *const *patterns, size_t count,
                                          smf_error *error);
/* The oldest driver to serve, such as "580" or "13.0"; NULL for the default. */
SMF_API smf_status smf_config_set_min_driver(smf_config *config, const char *version, smf_error *error);
/* Whether the engine keeps PTX beside its cubins. */
SMF_API smf_status smf_config_set_ptx(smf_config *config, bool keep_ptx, smf_error *error);
/* A file from `smforge tune`, which smf_plan_create reads; NULL for none. */
SMF_API smf_status smf_config_set_timings(smf_config *config, const char *path, smf_error *error);
/* Other settings for some targets, written as under a profile's overrides: "sm_75" and "{dtype: f16}". They
 * win over all others, and replace what an earlier such call gave for those targets. */
SMF_API smf_status smf_config_set_override(smf_config *config, const char *targets, const char *settings,
                                           smf_error *error);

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

/* Those of the caller's kernels, by name, that `smforge verify --strict` may leave unchecked. */
SMF_API smf_status smf_config_set_unchecked_kernels(smf_config *config, const char *const *names,
                                                    size_t count, smf_error *error);

/* Sets one key of the metadata that the engine records, such as "commit"; a NULL value removes it. */
SMF_API smf_status smf_config_set_metadata(smf_config *config, const char *key, const char *value,
                                           smf_error *error);

/* Reads f16, half, float16, bf16, bfloat16 and the like. */
SMF_API smf_status smf_dtype_parse(const char *text, smf_dtype *dtype, smf_error *error);

/* The index-th name in the device catalogue, or NULL past the last. */
SMF_API const char *smf_catalogue_name(size_t index);
/* The properties behind a catalogue name, a target (its typical card) or a file from `smforge probe --json`.
 */
SMF_API smf_status smf_device_describe(const char *name, smf_device_properties *device, smf_error *error);
/* The document that `smforge probe --json` prints; selected is an index, or -1. The devices all have the
 * first one's struct_size. Free the text with smf_free. */
SMF_API smf_status smf_devices_to_json(const smf_device_properties *devices, size_t count, int selected,
                                       char **json, smf_error *error);

#endif
