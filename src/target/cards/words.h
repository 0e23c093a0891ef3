/* The one normalisation of card names: from any spelling to the words that tell products apart. */
#ifndef SMF_TARGET_CARDS_WORDS_H
#define SMF_TARGET_CARDS_WORDS_H

#include <smforge/status.h>

enum {
    SMF_MAX_CARD_WORDS = 10,
    SMF_CARD_WORD_BYTES = 12,
};

typedef enum smf_word_kind {
    SMF_WORD_MODEL,   /* h100, 4090, orin */
    SMF_WORD_VARIANT, /* ti, laptop, the s of L40S: a product with one is meant only if it is said */
    SMF_WORD_TRAIT,   /* rtx, pcie: it may be left unsaid */
    SMF_WORD_FAMILY,  /* ada, hopper: likewise, and true of every card of that family */
    SMF_WORD_NOISE,   /* nvidia, edition: never kept */
} smf_word_kind;

typedef struct smf_card_word {
    char text[SMF_CARD_WORD_BYTES];
    smf_word_kind kind;
} smf_card_word;

typedef enum smf_hbm {
    SMF_HBM_UNSAID,
    SMF_HBM2, /* and HBM2e */
    SMF_HBM3,
    SMF_HBM3E, /* and later */
} smf_hbm;

/* Numbers that the name does not give are 0. */
typedef struct smf_card_words {
    smf_card_word items[SMF_MAX_CARD_WORDS];
    size_t count;
    int memory_gb;
    smf_hbm hbm;
    bool is_slice;
    int slice_units, slice_compute_units, slice_gb; /* 3, 1 and 40 in 1c.3g.40gb */
    int vgpu_gb;
    char vgpu_series; /* the Q of A10-24Q */
} smf_card_words;

/* False if the text cannot be one card's name. The words up to that point are read all the same. */
bool smf_card_words_read(const char *name, smf_card_words *words);
bool smf_card_words_have(const smf_card_words *words, const char *word);
/* The first model word, or "". */
const char *smf_card_words_model(const smf_card_words *words);

#endif
