/* A configuration with everything settled (targets, overrides, model, defaults): the planner's input. */
#ifndef SMF_CONFIG_SPEC_H
#define SMF_CONFIG_SPEC_H

#include "config/custom/kernel.h"
#include "engine/provenance.h"

#include <smforge/config.h>

typedef struct smf_target_spec {
    smf_compute_capability cc; /* a known target; SMF_CC_NONE for the CPU */
    smf_device_properties device;
    bool names_device; /* else the typical card stands in */
    bool is_optional;  /* a build leaves it out if no NVRTC knows it */
    smf_op_desc *ops;  /* every field settled */
    size_t op_count;
    int32_t *rows_per_token; /* of each: 1, or more for one that takes a row for each choice of an expert */
    bool expects_f32; /* encoders are published and served in f32, so that alone is no cause for a warning */
    bool bit_exact;
    bool keep_ptx;
    int64_t max_tokens, max_context;
    const int64_t *typical_rows; /* tokens.opt */
    size_t typical_row_count;
    smf_selection_request require;
    smf_strings exclude;
    int32_t min_driver;       /* 0, or a CUDA version: 12080 is 12.8 */
    const char *timings_path; /* or NULL */
    smf_strings warnings;
    smf_strings notes; /* what was assumed about the card, and which layers an operation serves */
} smf_target_spec;

/* Whether this pattern of `exclude` takes in the tcgen05 variants of every kind, as "*tcgen05*" does. */
bool smf_excludes_tcgen05(const char *pattern);
/* The instructions that a GPU target is planned with. Without tcgen05, the exact numerics and the packing of
 * weights are those of mma.sync. */
unsigned smf_spec_features(const smf_target_spec *target);

typedef struct smf_build_spec {
    const char *name;
    uint64_t profile_digest;   /* so far of the settings and the user's kernels; the planner adds the rest */
    smf_provenance provenance; /* without the digests */
    smf_strings timing_files;  /* of every target, built or not */
    smf_target_spec *targets;  /* in ascending order */
    size_t target_count;
    smf_target_spec cpu;     /* in the profile's base types; its device is unset */
    smf_strings unsupported; /* what the model needs and no kernel computes, each with the cure */
    smf_alternatives custom_kernels;
    smf_strings unchecked_kernels;
} smf_build_spec;

/* The result lives in the arena and does not refer to config. Only SMF_CC_CURRENT uses the driver. */
smf_status smf_config_settle(const smf_config *config, smf_driver *driver, smf_arena *arena,
                             smf_build_spec *spec, smf_error *error);

#endif
