/* Which products a name's words can mean. */
#ifndef SMF_TARGET_CARDS_MATCH_H
#define SMF_TARGET_CARDS_MATCH_H

#include "target/cards/products.h"
#include "target/cards/words.h"

/* What is known of a card besides its name, or zeros. It chooses among products of that name. */
typedef struct smf_card_hint {
    int cc, sm_count;
    uint64_t memory_bytes;
} smf_card_hint;

/* The ways in which a product falls short of a name, gravest first. A lower value is a better fit. */
typedef enum smf_misfit {
    SMF_MISFIT_CC = 1 << 13,
    SMF_MISFIT_MEMORY = 1 << 12,
    SMF_MISFIT_MEMORY_TYPE = 1 << 11,
    SMF_MISFIT_SLICE = 1 << 10,
    SMF_MISFIT_UNSAID_LETTER = 1 << 9, /* it is an L40S, and the name is L40 */
    SMF_MISFIT_NICKNAME = 1 << 8,      /* it is an RTX A6000 or Orin Nano, and the name lacks the A or Orin */
    SMF_MISFIT_VGPU_BOARD = 1 << 7,
    SMF_MISFIT_INEXACT = 1 << 6, /* the words are neither its key's nor its reported name's */
    SMF_MISFIT_HINTED_SM_COUNT = 1 << 5,
    SMF_MISFIT_HINTED_MEMORY = 1 << 4,
    SMF_MISFIT_UNSAID_VARIANT = 1, /* counted once for each */
} smf_misfit;

typedef struct smf_product_match {
    const smf_product *product;
    const smf_slice *slice; /* the one that the name gives, or NULL */
    unsigned misfit;
    bool has_added_family; /* as in "A100 Ampere", where the product's own name has no such word */
    bool has_added_size;   /* as in "H100 80GB", which is no longer the key h100 */
} smf_product_match;

typedef struct smf_product_matches {
    smf_product_match items[24];
    size_t count;
} smf_product_matches;

/* The products that every word is true of, in the table's order. */
smf_product_matches smf_products_matching(const smf_card_words *words, smf_card_hint hint);
/* The product whose key or reported name this is but for case, separators and brand, or NULL. */
const smf_product *smf_product_spelt(const char *name);

#endif
