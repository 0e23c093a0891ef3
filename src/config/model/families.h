/* The model families: which keys each uses, and what transformers assumes where they are absent. */
#ifndef SMF_CONFIG_MODEL_FAMILIES_H
#define SMF_CONFIG_MODEL_FAMILIES_H

#include "config/model/reader.h"

typedef enum smf_dimension {
    SMF_DIM_HIDDEN,
    SMF_DIM_HEADS,
    SMF_DIM_KV_HEADS,  /* 0: as many as heads */
    SMF_DIM_HEAD_DIM,  /* 0: hidden / heads */
    SMF_DIM_MLP_WIDTH, /* 0: 4 * hidden */
    SMF_DIM_VOCABULARY,
    SMF_DIM_LAYERS,
    SMF_DIM_CONTEXT,
    SMF_DIM_WINDOW,
    SMF_DIM_LOWER_LAYERS, /* max_window_layers */
    SMF_DIM_EXPERTS,
    SMF_DIM_EXPERT_WIDTH, /* 0: the MLP's width, and then there is no dense MLP */
    SMF_DIM_COUNT
} smf_dimension;

/* Which layers use the sliding window, unless layer_types lists them. */
typedef enum smf_sliding_layers {
    SMF_SLIDING_NONE,
    SMF_SLIDING_ALL,
    SMF_SLIDING_ALTERNATE,
    SMF_SLIDING_PATTERN,         /* all but every sliding_window_pattern-th */
    SMF_SLIDING_UPPER,           /* from max_window_layers on */
    SMF_SLIDING_LOWER_ALTERNATE, /* every second one below max_window_layers */
} smf_sliding_layers;

enum {
    SMF_FAMILY_GATED = 1 << 0,
    SMF_FAMILY_WINDOW_SWITCH = 1 << 1, /* sliding_window counts only with use_sliding_window */
};

typedef struct smf_family {
    const char *types;       /* values of model_type, with spaces between */
    const char *const *keys; /* by dimension, for smf_model_find; NULL where the family reads none */
    unsigned traits;
    smf_sliding_layers sliding;
    int64_t defaults[SMF_DIM_COUNT];
    void (*adjust)(smf_model_reader *in); /* what only this family does, or NULL */
} smf_family;

/* NULL if it is not in the table. */
const smf_family *smf_family_find(const char *type);
/* Fails the reader with what the model has that smforge lacks, or that its family is unknown. */
void smf_family_refuse(smf_model_reader *in, const char *type, smf_location at);

#endif
