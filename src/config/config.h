/* What a configuration holds before it is settled. */
#ifndef SMF_CONFIG_CONFIG_H
#define SMF_CONFIG_CONFIG_H

#include "base/inputs.h"
#include "config/custom/kernel.h"
#include "config/document/document.h"
#include "config/model/model.h"
#include "config/targets.h"
#include "engine/provenance.h"

#include <smforge/config.h>

/* X(type, name): all that may differ between targets. */
#define SMF_SETTINGS(X)                                                                                      \
    X(smf_dtype, dtype)                                                                                      \
    X(smf_dtype, kv_cache_dtype)                                                                             \
    X(bool, bit_exact)                                                                                       \
    X(bool, keep_ptx)                                                                                        \
    X(int64_t, max_tokens)                                                                                   \
    X(smf_row_counts, typical_rows)                                                                          \
    X(int64_t, context)                                                                                      \
    X(int64_t, tensor_parallel)                                                                              \
    X(int64_t, vocab_multiple)                                                                               \
    X(smf_selection_request, require)                                                                        \
    X(smf_strings, exclude)                                                                                  \
    X(int, min_driver)                                                                                       \
    X(const char *, timings_path)

typedef struct smf_row_counts {
    int64_t *items;
    size_t count;
} smf_row_counts;

/* One layer of settings. Those that it gives hide those of the layers below. */
typedef struct smf_settings {
#define SMF_SETTING(type, name)                                                                              \
    struct {                                                                                                 \
        bool is_given;                                                                                       \
        smf_location at;                                                                                     \
        type value;                                                                                          \
    }(name);
    SMF_SETTINGS(SMF_SETTING)
#undef SMF_SETTING
} smf_settings;

/* Marks a setting as given at that place, and is a pointer to its value. */
#define SMF_GIVE(setting, place) ((setting).is_given = true, (setting).at = (place), &(setting).value)

typedef struct smf_override {
    smf_compute_capability cc;
    smf_location at;
    const char *device_name; /* if the key named a card */
    smf_settings settings;
} smf_override;

/* At most one for each target. */
typedef struct smf_overrides {
    smf_override items[SMF_MAX_ARCHITECTURES];
    size_t count;
} smf_overrides;

typedef struct smf_listed_op {
    smf_op_desc desc;
    smf_location at;
} smf_listed_op;

struct smf_config {
    smf_arena arena;
    smf_inputs inputs; /* each call that reads a file watches into this */
    smf_location at;   /* of the profile, if there is one */
    const char *name;
    smf_targets targets;
    smf_targets profile_targets; /* as the profile lists them, even after a call has chosen others */
    smf_metadata metadata;

    bool has_model;
    smf_model model;
    smf_error model_error; /* why the profile's model did not load; a setter may still replace it */
    bool text_only, trust_model_type;
    smf_listed_op *ops;
    size_t op_count;
    smf_alternatives custom_kernels;
    smf_strings unchecked_kernels;
    smf_location unchecked_kernels_at;

    /* The layers, lowest first. */
    smf_settings from_profile;
    smf_overrides overrides_from_profile;
    smf_settings from_calls;
    smf_overrides overrides_from_calls;

    smf_strings target_warnings; /* about the profile's own list; kept under --target, so that parts merge */
};

/* smf_config_add_op for an operation that stands in a file. */
smf_status smf_config_add_op_at(smf_config *config, const smf_op_desc *op, smf_location at, smf_error *error);
/* NULL unless the profile or a call lists an operation of that name. */
const smf_listed_op *smf_config_find_op(const smf_config *config, const char *name);
/* NULL if the target has none. */
const smf_override *smf_overrides_find(const smf_overrides *overrides, smf_compute_capability cc);
/* smf_cuda_version_parse, for a driver that smforge can use. */
smf_status smf_min_driver_parse(const char *text, int *version, smf_error *error);
/* Reports an allocation that failed in this call, and lets the next call start afresh. */
smf_status smf_config_take_memory_status(smf_config *config, smf_error *error);

/* The place of a value that a call gave. */
#define SMF_IN_A_CALL ((smf_location){0})

#define SMF_REQUIRE_ARGUMENTS(condition)                                                                     \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s was given NULL", __func__);                       \
    } while (0)

/* Checks the name of what, which is "an operation" or "a kernel". */
smf_status smf_name_check(const char *name, const char *what, smf_status failure, smf_error *error);
/* Checks an operation's name and fields, and fails with the given status. */
smf_status smf_op_check(const smf_op_desc *op, smf_status failure, smf_error *error);

#endif
