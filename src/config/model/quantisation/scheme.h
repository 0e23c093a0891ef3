/* A checkpoint's quantisation settings, in one form for every quantiser. */
#ifndef SMF_CONFIG_MODEL_QUANTISATION_SCHEME_H
#define SMF_CONFIG_MODEL_QUANTISATION_SCHEME_H

#include "config/model/quantisation/patterns.h"

#define SMF_ROLE_BIT(role) (1u << (role))

/* A module is dense if `ignored` names it, or if `only` has entries and does not. Otherwise it has the format
 * of its entry in `named`, else of its class in `classes`, else the usual one for its role. */
typedef struct smf_scheme {
    smf_matcher matcher;
    const smf_node *settings;
    const char *place;  /* the key or file that has the settings */
    const char *method; /* NULL if the weights are not quantised */
    bool is_refused;    /* the model's list of what is unsupported says why */
    smf_model_shell shell;

    smf_patterns ignored, ignored_classes, only, named, classes;
    smf_module_format usual[SMF_ROLE_OUTSIDE + 1];
    unsigned closed_roles; /* which stay dense whatever `named` says */
    bool skips_conv1d;     /* GPT-2's layers are no nn.Linear */

    const char *checkpoint_format; /* GPTQ's, or NULL */
    bool has_fp8_cache;
} smf_scheme;

/* sources.c. It finds the settings and reads them. The path is NULL for a config in memory. */
void smf_scheme_read(smf_model_reader *in, const char *config_path, smf_scheme *scheme);

/* One reader for each quantiser's settings. */
void smf_scheme_read_fp8(smf_scheme *scheme);
void smf_scheme_read_fbgemm(smf_scheme *scheme);
void smf_scheme_read_mxfp4(smf_scheme *scheme);
void smf_scheme_read_mxfp8(smf_scheme *scheme);
void smf_scheme_read_awq(smf_scheme *scheme);
void smf_scheme_read_gptq(smf_scheme *scheme);
void smf_scheme_read_compressed(smf_scheme *scheme);
void smf_scheme_read_modelopt(smf_scheme *scheme);

/* scheme.c */
smf_module_format smf_scheme_format_of(smf_scheme *scheme, const char *name, const char *class_name);
/* The format with the group size that it always has, or else with one scale for each channel. */
smf_module_format smf_format_for(smf_weight_format weights, smf_activation_scales activations);
/* Sets the usual format of the layers and the experts. */
void smf_scheme_use(smf_scheme *scheme, smf_module_format format);

/* settings.c. keys are as smf_model_find takes them, and null gives the fallback. */
/* Null, an empty list or map, false and "none" all switch a setting off. */
bool smf_is_set(const smf_node *node);
const smf_node *smf_setting(smf_scheme *scheme, const smf_node *map, const char *keys);
/* NULL also for a value that is no mapping, which fails the reader. */
const smf_node *smf_setting_map(smf_scheme *scheme, const smf_node *map, const char *keys);
bool smf_setting_is_map(smf_scheme *scheme, const smf_node *node);
int64_t smf_setting_integer(smf_scheme *scheme, const smf_node *map, const char *keys, int64_t fallback);
bool smf_setting_bool(smf_scheme *scheme, const smf_node *map, const char *keys, bool fallback);
const char *smf_setting_text(smf_scheme *scheme, const smf_node *map, const char *keys, const char *fallback);
/* The index of the setting among the words, whatever its case. An absent one gives the fallback, and any
 * other refuses the scheme and gives -1. */
int smf_setting_choice(smf_scheme *scheme, const smf_node *map, const char *keys, const char *words,
                       int fallback);
/* A group size that the kernels take, with 0 for all of k. */
int32_t smf_setting_group(smf_scheme *scheme, const smf_node *map, const char *keys, int32_t fallback);
/* Refuses the scheme unless the setting is a block of so many rows and columns. */
void smf_setting_expect_block(smf_scheme *scheme, const smf_node *block, int rows, int columns);
/* Calls add for each text of the list, which may be NULL. */
typedef void smf_entry_reader(smf_scheme *scheme, const char *key, smf_pattern entry);
void smf_setting_each(smf_scheme *scheme, const smf_node *list, smf_module_format format,
                      smf_entry_reader *add);

/* Records, once, that the settings are valid and no kernel reads such weights. The reason follows "with". */
void smf_scheme_refuse(smf_scheme *scheme, const char *reason, ...) SMF_PRINTF(2);
/* The same for one setting, of which smforge knows only these values. */
void smf_scheme_refuse_value(smf_scheme *scheme, const smf_node *node, const char *known);

#endif
