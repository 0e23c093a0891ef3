/* The profile's grammar: each mapping is a table of keys, and each key has a function that reads its value.
 */
#ifndef SMF_CONFIG_PROFILE_READER_H
#define SMF_CONFIG_PROFILE_READER_H

#include "config/config.h"

typedef struct smf_profile_reader {
    smf_config *config;
    const char *folder;              /* of the profile: empty, or ending with a slash */
    smf_settings *settings;          /* the layer being read */
    smf_op_desc *op;                 /* the operation being read */
    struct smf_kernel_draft *kernel; /* the user's kernel being read */
    smf_error *error;
} smf_profile_reader;

/* A table of these ends with a NULL name. */
typedef struct smf_key {
    const char *name;
    smf_status (*read)(const smf_profile_reader *in, const smf_node *value);
    const char *mistaken_names; /* what other tools call it, with spaces between; or NULL */
} smf_key;

/* The keys that an override may have too. */
extern const smf_key smf_setting_keys[];

/* Reads a mapping whose keys come from two tables; the second may be NULL. Any other key is an error. */
smf_status smf_read_keys(const smf_profile_reader *in, const smf_node *map, const smf_key *keys,
                         const smf_key *more_keys);
/* Calls read on each item of a list, or on a lone value. */
smf_status smf_read_each(const smf_profile_reader *in, const smf_node *list, size_t limit,
                         smf_status (*read)(const smf_profile_reader *in, const smf_node *item));
/* A path relative to the profile. It lives as long as the configuration. */
smf_status smf_read_path(const smf_profile_reader *in, const smf_node *value, const char **path);
/* Text of at most SMF_LIMIT_NAME_BYTES. */
smf_status smf_read_short_text(const smf_profile_reader *in, const smf_node *item, const char **text);
smf_status smf_read_dtype(const smf_profile_reader *in, const smf_node *value, smf_dtype *dtype);
smf_status smf_read_ops(const smf_profile_reader *in, const smf_node *list);
smf_status smf_read_kernels(const smf_profile_reader *in, const smf_node *list);
smf_status smf_read_unchecked_kernels(const smf_profile_reader *in, const smf_node *list);
smf_status smf_read_metadata(const smf_profile_reader *in, const smf_node *map);
smf_status smf_read_overrides(const smf_profile_reader *in, const smf_node *map);
/* For the end, when the profile's targets are known too. */
void smf_warn_about_idle_overrides(smf_config *config);

#endif
