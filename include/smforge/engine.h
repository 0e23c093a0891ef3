/* An engine: a plan and its compiled kernels. It is executable code, so load only engines that you trust. */
#ifndef SMFORGE_ENGINE_H
#define SMFORGE_ENGINE_H

#include <smforge/selection.h>

typedef struct smf_engine smf_engine;
typedef struct smf_plan smf_plan;

/* Neither call touches CUDA. smf_engine_from_memory copies what it needs. */
SMF_API smf_status smf_engine_open(const char *path, smf_engine **engine, smf_error *error);
SMF_API smf_status smf_engine_from_memory(const void *bytes, size_t size, smf_engine **engine,
                                          smf_error *error);
/* Replaces the file atomically: after any failure an existing one is as it was. A symbolic link stays, and an
 * open stream, such as /dev/stdout, keeps what it holds. A file that the engine was built from is refused. */
SMF_API smf_status smf_engine_save(const smf_engine *engine, const char *path, smf_error *error);
/* The bytes that smf_engine_save writes. Free them with smf_free. */
SMF_API smf_status smf_engine_to_memory(const smf_engine *engine, void **bytes, size_t *size,
                                        smf_error *error);
/* Contexts made from the engine keep it alive. */
SMF_API void smf_engine_close(smf_engine *engine);
/* The profile's name. It lives as long as the engine. */
SMF_API const char *smf_engine_name(const smf_engine *engine);
/* Sixteen hexadecimal digits that stand for the profile and the files that it names, but for its targets and
 * metadata; empty in an engine of release 0.1.0. These three texts live as long as the engine. */
SMF_API const char *smf_engine_profile_digest(const smf_engine *engine);
/* The value of a key of the metadata, or NULL if there is none. */
SMF_API const char *smf_engine_metadata(const smf_engine *engine, const char *key);
/* The index-th key in ascending order, or NULL past the last. */
SMF_API const char *smf_engine_metadata_key(const smf_engine *engine, size_t index);
/* The index-th GPU target in ascending order, or SMF_CC_NONE past the last. */
SMF_API smf_compute_capability smf_engine_target_at(const smf_engine *engine, size_t index);
/* Lives as long as the engine. */
SMF_API const smf_plan *smf_engine_plan(const smf_engine *engine);
/* Do they have the same bytes? */
SMF_API bool smf_engine_equal(const smf_engine *a, const smf_engine *b);
/* Writes FOLDER/TARGET/KERNEL.cubin and .ptx. */
SMF_API smf_status smf_engine_extract(const smf_engine *engine, const char *folder, smf_error *error);

typedef struct smf_merge_options {
    size_t struct_size;
    /* What the parts must hold, in place of the profile's targets. With a count of 0, nothing is required. */
    const smf_compute_capability *targets;
    size_t target_count;
    const char *const *metadata; /* KEY=VALUE; these win over the parts' */
    size_t metadata_count;
} smf_merge_options;

/* Joins engines that one profile gave for different targets into the engine that one build would give. Fails
 * if a target of the profile is missing, if the NVRTCs differ without need, or if a key of the metadata has
 * two values. */
SMF_API smf_status smf_engine_merge(const smf_engine *const *parts, size_t count, smf_engine **engine,
                                    smf_error *error);
/* The same with options, which may be NULL. */
SMF_API smf_status smf_engine_merge_with_options(const smf_engine *const *parts, size_t count,
                                                 const smf_merge_options *options, smf_engine **engine,
                                                 smf_error *error);

/* Whether binding to a GPU runs each kernel on a small case, and refuses one that gives a wrong answer. */
typedef enum smf_self_check {
    SMF_SELF_CHECK_DEFAULT = 0, /* as SMFORGE_SELF_CHECK says; without that, unless the GPU is simulated */
    SMF_SELF_CHECK_ON = 1,
    SMF_SELF_CHECK_OFF = 2,
} smf_self_check;

/* Which of an engine's code a device may run. By default: the exact cubin, a compatible one, then PTX. */
typedef struct smf_bind_options {
    size_t struct_size;
    smf_compute_capability target; /* use this target's plan and no other */
    bool forbid_compatible_cubin;
    bool forbid_ptx;
    int cpu_threads; /* CPU backend; default: the CPUs that this process may use */
    /* Every call asks the driver whether the GPU can reach its tensors, at a few driver calls for each. */
    bool check_pointers;
    smf_self_check self_check;
    int : 32;
} smf_bind_options;

typedef enum smf_code_form {
    SMF_CODE_NONE = 0,
    SMF_CODE_CUBIN = 1,
    SMF_CODE_PTX = 2,
    SMF_CODE_CPU = 3,
} smf_code_form;

SMF_API const char *smf_code_form_name(smf_code_form form);

typedef struct smf_binding {
    size_t struct_size;
    smf_compute_capability target; /* SMF_CC_NONE on the CPU */
    smf_code_form via;
    bool prefix_continuation_bit_exact; /* of the chosen plan's arithmetic on this device */
    char warning[512]; /* empty, or why another target or a rebuild would serve the device better */
} smf_binding;

/* Could the engine run on a device like this? If not, fails with SMF_ERROR_UNSUPPORTED and says what to
 * change. Binding uses the same rules. options and binding may be NULL. */
SMF_API smf_status smf_engine_check(const smf_engine *engine, const smf_device_properties *device,
                                    const smf_bind_options *options, smf_binding *binding, smf_error *error);
/* Copies a device, with its prefix_continuation_bit_exact and unavailable_reason from smf_engine_check. */
SMF_API smf_status smf_engine_annotate_device(const smf_engine *engine, const smf_device_properties *probed,
                                              const smf_bind_options *options,
                                              smf_device_properties *annotated, smf_error *error);
/* smf_select_device among the devices that the engine runs on. driver, request and options may be NULL. */
SMF_API smf_status smf_engine_select_device(const smf_engine *engine, smf_driver *driver,
                                            const smf_selection_request *request,
                                            const smf_bind_options *options, smf_device_properties *device,
                                            smf_error *error);

#endif
