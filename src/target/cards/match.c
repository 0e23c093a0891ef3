#include "target/cards/match.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "target/architecture.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum {
    SQUEEZED_BYTES = 64,
    LONE_MODEL_DIGITS = 4,
    MAX_HBM2_MHZ = 2000,
    MAX_HBM3_MHZ = 3000,
};

/* Cards report less memory than they are sold with, and a slice's name rounds its size. */
static const double MEMORY_TOLERANCE = 0.1, SLICE_TOLERANCE = 0.15;

typedef struct normalised_product {
    smf_card_words key, name, more;
    const char *nickname;
    char squeezed_key[SQUEEZED_BYTES], squeezed_name[SQUEEZED_BYTES];
} normalised_product;

static normalised_product normalised[SMF_MAX_PRODUCTS];
static pthread_once_t normalised_once = PTHREAD_ONCE_INIT;

/* Without case, spaces, hyphens and underscores. False if that does not fit. */
static bool squeeze(const char *name, char squeezed[SQUEEZED_BYTES]) {
    size_t length = 0;
    for (; *name && length + 1 < SQUEEZED_BYTES; name++)
        if (!strchr(" -_", *name))
            squeezed[length++] = (char)(*name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
    squeezed[length] = '\0';
    return !*name;
}

/* What people shorten the product's model to, or "". */
static const char *nickname_of(const normalised_product *known) {
    const char *model = smf_card_words_model(&known->key);
    if (model[0] == 'a' && smf_card_words_have(&known->key, "rtx"))
        return model + 1;
    return smf_card_words_have(&known->key, "nano") ? "nano" : "";
}

static void normalise_products(void) {
    for (size_t i = 0; i < smf_product_count; i++) {
        const smf_product *product = &smf_products[i];
        smf_card_words_read(product->key, &normalised[i].key);
        smf_card_words_read(product->name, &normalised[i].name);
        smf_card_words_read(product->words ? product->words : "", &normalised[i].more);
        normalised[i].nickname = nickname_of(&normalised[i]);
        squeeze(product->key, normalised[i].squeezed_key);
        squeeze(product->name, normalised[i].squeezed_name);
    }
}

const smf_product *smf_product_spelt(const char *name) {
    pthread_once(&normalised_once, normalise_products);
    char squeezed[SQUEEZED_BYTES];
    if (!squeeze(name, squeezed))
        return NULL;
    static const char *const brands[] = {"nvidia", "geforce", "tesla", "jetson"};
    const char *unbranded = squeezed;
    for (size_t i = 0; i < SMF_COUNT_OF(brands); i++)
        if (strncmp(unbranded, brands[i], strlen(brands[i])) == 0)
            unbranded += strlen(brands[i]);
    for (size_t i = 0; i < smf_product_count; i++)
        if (strcmp(unbranded, normalised[i].squeezed_key) == 0 ||
            strcmp(squeezed, normalised[i].squeezed_name) == 0)
            return &smf_products[i];
    return NULL;
}

static bool has_word(const normalised_product *known, const char *word) {
    return smf_card_words_have(&known->key, word) || smf_card_words_have(&known->name, word) ||
           smf_card_words_have(&known->more, word);
}

/* A Jetson Nano is no Orin Nano, so the name must have the key's first model or another name for that. */
static bool names_model(const smf_card_words *words, const normalised_product *known) {
    for (size_t i = 0; i < known->more.count; i++)
        if (known->more.items[i].kind == SMF_WORD_MODEL &&
            smf_card_words_have(words, known->more.items[i].text))
            return true;
    return smf_card_words_have(words, smf_card_words_model(&known->key));
}

static bool is_true_of(const smf_card_word *word, const normalised_product *known, smf_product_match *match) {
    if (has_word(known, word->text) || strcmp(word->text, known->nickname) == 0)
        return true;
    /* Since Ampere, a Max-Q laptop has the same product as any other. */
    if (strcmp(word->text, "maxq") == 0)
        return has_word(known, "laptop");
    const smf_architecture *architecture = smf_architecture_find((smf_compute_capability)match->product->cc);
    match->has_added_family = word->kind == SMF_WORD_FAMILY && architecture &&
                              smf_equal_ignoring_case(word->text, architecture->family);
    return match->has_added_family || (strcmp(word->text, "laptop") == 0 && has_word(known, "maxq"));
}

static bool are_same_words(const smf_card_words *a, const smf_card_words *b) {
    size_t shared = 0;
    for (size_t i = 0; i < a->count; i++)
        shared += smf_card_words_have(b, a->items[i].text);
    return shared == a->count && shared == b->count;
}

static bool is_near(double gigabytes, uint64_t bytes, double tolerance) {
    return fabs(gigabytes - (double)bytes / (1 << 30)) <= tolerance * gigabytes;
}

/* A vGPU may have only a part of its slice's memory. */
static const smf_slice *find_slice(const smf_card_words *words, const smf_product *product) {
    for (const smf_slice *slice = smf_slices_of(product->mig); slice->units; slice++) {
        uint64_t bytes = product->memory_bytes / 8 * (uint64_t)slice->eighths;
        bool has_size = (!words->slice_gb || is_near(words->slice_gb, bytes, SLICE_TOLERANCE)) &&
                        words->vgpu_gb * (1 - SLICE_TOLERANCE) <= (double)bytes / (1 << 30);
        if (slice->units == words->slice_units && words->slice_compute_units <= slice->units && has_size)
            return slice;
    }
    return NULL;
}

static smf_hbm hbm_of(const smf_product *product) {
    return product->memory_mhz <= MAX_HBM2_MHZ   ? SMF_HBM2
           : product->memory_mhz <= MAX_HBM3_MHZ ? SMF_HBM3
                                                 : SMF_HBM3E;
}

static unsigned misfit_of(const smf_card_words *words, smf_card_hint hint, const normalised_product *known,
                          const smf_product_match *match) {
    const smf_product *product = match->product;
    int gigabytes = words->memory_gb;
    unsigned misfit = 0;
    if (hint.cc && hint.cc != product->cc)
        misfit |= SMF_MISFIT_CC;
    if (gigabytes && gigabytes != known->key.memory_gb && gigabytes != known->name.memory_gb &&
        !is_near(gigabytes, product->memory_bytes, MEMORY_TOLERANCE))
        misfit |= SMF_MISFIT_MEMORY;
    if (words->vgpu_gb * (1 - SLICE_TOLERANCE) > (double)product->memory_bytes / (1 << 30))
        misfit |= SMF_MISFIT_MEMORY;
    /* Shops write HBM3 for every Hopper card, so that rules none out. */
    if (words->hbm && words->hbm != SMF_HBM3 && words->hbm != hbm_of(product))
        misfit |= SMF_MISFIT_MEMORY_TYPE;
    if (!names_model(words, known))
        misfit |= SMF_MISFIT_NICKNAME;
    if (words->is_slice && !match->slice)
        misfit |= SMF_MISFIT_SLICE;
    /* The profiles of an SXM board have a code letter, so H100-80C is the PCIe card. */
    if (words->vgpu_gb && has_word(known, "sxm"))
        misfit |= SMF_MISFIT_VGPU_BOARD;
    if (words->vgpu_gb || words->hbm == SMF_HBM2 ||
        (!are_same_words(words, &known->key) && !are_same_words(words, &known->name)))
        misfit |= SMF_MISFIT_INEXACT;
    if (hint.sm_count && hint.sm_count != product->sm_count)
        misfit |= SMF_MISFIT_HINTED_SM_COUNT;
    if (hint.memory_bytes &&
        !is_near((double)hint.memory_bytes / (1 << 30), product->memory_bytes, MEMORY_TOLERANCE))
        misfit |= SMF_MISFIT_HINTED_MEMORY;
    for (const smf_card_word *word = known->key.items; word < known->key.items + known->key.count; word++)
        if (word->kind == SMF_WORD_VARIANT && !smf_card_words_have(words, word->text))
            misfit = word->text[1] ? misfit + SMF_MISFIT_UNSAID_VARIANT : misfit | SMF_MISFIT_UNSAID_LETTER;
    return misfit;
}

/* 4090 is a card, but 90 is a compute capability and no CMP 90HX. */
static bool is_short_number(const smf_card_words *words) {
    const char *text = words->items[0].text;
    return words->count == 1 && strlen(text) < LONE_MODEL_DIGITS && !text[strspn(text, "0123456789")];
}

smf_product_matches smf_products_matching(const smf_card_words *words, smf_card_hint hint) {
    pthread_once(&normalised_once, normalise_products);
    smf_product_matches matches = {0};
    if (!*smf_card_words_model(words) || is_short_number(words))
        return matches;
    for (size_t i = 0; i < smf_product_count && matches.count < SMF_COUNT_OF(matches.items); i++) {
        const normalised_product *known = &normalised[i];
        smf_product_match match = {.product = &smf_products[i]};
        bool fits = !known->key.is_slice &&
                    (names_model(words, known) || smf_card_words_have(words, known->nickname));
        for (size_t w = 0; fits && w < words->count; w++)
            fits = is_true_of(&words->items[w], known, &match);
        if (!fits)
            continue;
        match.slice = words->is_slice ? find_slice(words, match.product) : NULL;
        match.has_added_size = words->memory_gb && words->memory_gb != known->key.memory_gb && !words->hbm;
        match.misfit = misfit_of(words, hint, known, &match);
        matches.items[matches.count++] = match;
    }
    return matches;
}
