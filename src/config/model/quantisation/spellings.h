/* The names by which a quantiser may know one module. */
#ifndef SMF_CONFIG_MODEL_QUANTISATION_SPELLINGS_H
#define SMF_CONFIG_MODEL_QUANTISATION_SPELLINGS_H

#include "config/limits.h"

#include <stdbool.h>
#include <stddef.h>

/* Where a multimodal model keeps its language model. transformers has moved it between releases. */
typedef enum smf_nesting {
    SMF_NESTING_ANY,    /* the model has one spelling */
    SMF_NESTING_INSIDE, /* model.language_model. */
    SMF_NESTING_BESIDE, /* language_model.model. */
    SMF_NESTING_FLAT,   /* model. */
    SMF_NESTING_TEXT,   /* model.text_model. */
} smf_nesting;

typedef struct smf_spelling {
    char text[SMF_LIMIT_MODULE_NAME_BYTES + 64];
    smf_nesting nesting;
    /* NULL, or a word that an entry must contain to count. Without it, an entry for v_proj would also take
     * q_proj by its fused name, qkv_proj. */
    const char *required_word;
} smf_spelling;

typedef enum smf_module_role {
    SMF_ROLE_LAYER,  /* in one of the language model's layers */
    SMF_ROLE_EXPERT, /* a routed expert, or a stack of them */
    SMF_ROLE_ROUTER, /* or another narrow layer whose results choose or weigh, as an indexer's does */
    SMF_ROLE_HEAD,
    SMF_ROLE_OUTSIDE, /* such as a vision tower or a projection of the embedding */
} smf_module_role;

enum {
    SMF_MOST_SPELLINGS = 16 /* four nestings of four names */
};

typedef struct smf_module_names {
    smf_module_role role;
    smf_spelling items[SMF_MOST_SPELLINGS];
    size_t count;
} smf_module_names;

typedef enum smf_model_shell {
    SMF_SHELL_HEAD,       /* a language model with its head */
    SMF_SHELL_BARE,       /* one without, whose names lack their first part */
    SMF_SHELL_MULTIMODAL, /* one beside a vision or audio tower */
} smf_model_shell;

/* The name has at most SMF_LIMIT_MODULE_NAME_BYTES. */
void smf_spell_module(const char *name, smf_model_shell shell, smf_module_names *names);

#endif
