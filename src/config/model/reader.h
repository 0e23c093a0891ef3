/* Reading a config's keys, with one check for errors at the end. */
#ifndef SMF_CONFIG_MODEL_READER_H
#define SMF_CONFIG_MODEL_READER_H

#include "config/document/document.h"
#include "config/model/model.h"

typedef struct smf_model_reader {
    const smf_node *root;
    const smf_node *config; /* the language model's part: root or its text_config */
    smf_model *model;
    smf_arena *arena;   /* for what the model keeps */
    smf_arena *scratch; /* for what it does not */
    smf_status status;  /* of the first failure; after one, calls give their fallbacks */
    smf_error *error;
    const struct smf_family *family; /* once it is known */
} smf_model_reader;

/* Keeps the first failure. */
#define SMF_MODEL_FAIL(in, at, ...)                                                                          \
    ((in)->status = (in)->status ? (in)->status : SMF_FAIL_AT((in)->error, at, __VA_ARGS__))

/* The language model's part of a config: the root, or a text_config in it. */
const smf_node *smf_model_text_config(smf_model_reader *in);

/* keys are alternatives with spaces between, where a.b is the member b of a. Gives the first that has a
 * value, else one that is null, else NULL. */
const smf_node *smf_model_find(smf_model_reader *in, const smf_node *map, const char *keys);

/* These look in in->config, and give the fallback for a key that is absent. As in transformers, null is not
 * the same: it gives 0, false or "". */
int64_t smf_model_integer(smf_model_reader *in, const char *keys, int64_t min, int64_t max, int64_t fallback);
double smf_model_positive(smf_model_reader *in, const char *keys, double fallback);
double smf_model_real(smf_model_reader *in, const char *keys, double fallback); /* which may be 0 */
bool smf_model_bool(smf_model_reader *in, const char *keys, bool fallback);
const char *smf_model_text(smf_model_reader *in, const char *keys, const char *fallback);
/* The text of a list's item, or "" after a failure. */
const char *smf_model_item_text(smf_model_reader *in, const smf_node *item);

/* Records a feature that the model needs and that no kernel computes. */
void smf_model_lacks(smf_model_reader *in, const char *feature);
/* Records what holds until the profile gives that answer. */
void smf_model_doubt(smf_model_reader *in, smf_model_answer answer, bool bars_build, const char *format, ...)
    SMF_PRINTF(4);

#endif
