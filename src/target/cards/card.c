#include "target/cards/card.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "target/architecture.h"
#include "target/derive.h"

#include <math.h>
#include <string.h>

/* A product with one of these contradicts what was said, rather than leaving a part unsaid. */
static const unsigned CONTRADICTIONS =
    SMF_MISFIT_CC | SMF_MISFIT_MEMORY | SMF_MISFIT_MEMORY_TYPE | SMF_MISFIT_SLICE | SMF_MISFIT_UNSAID_LETTER;
static const unsigned HINTS = SMF_MISFIT_HINTED_SM_COUNT | SMF_MISFIT_HINTED_MEMORY;

#define EACH_MATCH(match, matches)                                                                           \
    for (const smf_product_match *(match) = (matches)->items; (match) < (matches)->items + (matches)->count; \
         (match)++)

static const smf_product_match *best_of(const smf_product_matches *matches) {
    const smf_product_match *best = matches->items;
    EACH_MATCH(match, matches)
    best = match->misfit < best->misfit ? match : best;
    return best;
}

static int64_t nominal_bandwidth(const smf_product *product) {
    return product->megabytes_per_second ? product->megabytes_per_second
                                         : (int64_t)product->memory_mhz * product->bus_bits / 4;
}

static int slice_gigabytes(const smf_product *product, const smf_slice *slice) {
    return (int)ceil((double)product->memory_bytes / (1 << 30) * slice->eighths / 8 - 0.1);
}

static void start_remark(smf_text *remark) {
    smf_text_append(remark, "%s", remark->length ? "; " : "");
}

/* Lists one card of each compute capability, if there are several that the name can mean. */
static bool is_ambiguous(const smf_product_matches *matches, const smf_product_match *best, smf_text *cure) {
    int listed = 0, count = 0;
    char buffer[SMF_CARD_REMARK_BYTES];
    smf_text list = smf_text_over(buffer, sizeof buffer);
    EACH_MATCH(match, matches) {
        const smf_product *product = match->product;
        if ((match->misfit & CONTRADICTIONS) != (best->misfit & CONTRADICTIONS) || product->cc == listed)
            continue;
        smf_text_append(&list, "%s%s (sm_%d)", count++ ? ", " : "", product->key, product->cc);
        listed = product->cc;
    }
    if (count > 1)
        smf_text_append(cure, "cards of several compute capabilities have that name; write one of %s",
                        buffer);
    return count > 1;
}

static void list_slices(const smf_product *product, smf_text *cure) {
    const smf_slice *first = smf_slices_of(product->mig);
    if (!first->units)
        smf_text_append(cure, "smforge knows no MIG slices of %s; name the whole card, %s", product->name,
                        product->key);
    else
        smf_text_append(cure, "%s has no such MIG slice; its slices are", product->name);
    for (const smf_slice *slice = first; slice->units; slice++)
        smf_text_append(cure, "%s %dg.%dgb", slice == first ? "" : ",", slice->units,
                        slice_gigabytes(product, slice));
}

/* Rivals are products that report the same name, or that fit a loose name as well as the best one. */
static void remark_on_rivals(const smf_product_matches *matches, const smf_product_match *best,
                             smf_text *remark) {
    const smf_product *taken = best->product, *other = NULL;
    int fewest = taken->sm_count, most = taken->sm_count;
    bool is_loose = (best->misfit & SMF_MISFIT_INEXACT) || best->has_added_size;
    EACH_MATCH(match, matches) {
        const smf_product *rival = match->product;
        bool is_tie = (match->misfit | SMF_MISFIT_INEXACT) == (best->misfit | SMF_MISFIT_INEXACT) &&
                      is_loose && rival->cc == taken->cc;
        bool is_namesake = strcmp(rival->name, taken->name) == 0 &&
                           !((match->misfit ^ best->misfit) & (CONTRADICTIONS | HINTS));
        if (!is_tie && !is_namesake)
            continue;
        fewest = (int)smf_min(fewest, rival->sm_count);
        most = (int)smf_max(most, rival->sm_count);
        if (rival->sm_count != taken->sm_count ||
            (is_tie && nominal_bandwidth(rival) != nominal_bandwidth(taken)))
            other = other ? other : rival;
    }
    if (other && fewest < most)
        smf_text_append(remark,
                        "%d SMs are assumed, and cards of this name have %d to %d; for another, write its "
                        "full name, such as %s",
                        taken->sm_count, fewest, most, other->key);
    else if (other)
        smf_text_append(remark, "%s is assumed; for another version, write its full name, such as %s",
                        taken->key, other->key);
}

static void take_slice(const smf_card_words *words, const smf_slice *slice, smf_card *card, smf_text *name,
                       smf_text *remark) {
    const smf_product *product = card->product;
    card->eighths = slice->eighths;
    card->memory_bytes = product->memory_bytes / 8 * (uint64_t)slice->eighths;
    card->sm_count = smf_slice_sm_count(product->mig, slice, product->sm_count);
    int compute_units = words->slice_compute_units;
    if (compute_units)
        card->sm_count = card->sm_count * compute_units / slice->units / 2 * 2;
    if (!slice->sm_count || compute_units) {
        start_remark(remark);
        smf_text_append(remark, "%d SMs are assumed, as the slice's share of the card", card->sm_count);
    }
    if (words->vgpu_gb) {
        smf_text_append(name, "-%d", slice->units);
        return;
    }
    smf_text_append(name, " MIG ");
    if (compute_units)
        smf_text_append(name, "%dc.", compute_units);
    smf_text_append(name, "%dg.%dgb", slice->units,
                    words->slice_gb ? words->slice_gb : slice_gigabytes(product, slice));
}

static void take_vgpu(const smf_card_words *words, smf_card *card, smf_text *name, smf_text *remark) {
    card->memory_bytes = (uint64_t)words->vgpu_gb << 30;
    smf_text_append(name, "-%d%.1s", words->vgpu_gb, &words->vgpu_series);
    if (words->is_slice)
        return;
    start_remark(remark);
    smf_text_append(remark,
                    "a vGPU shares its card in time, so all %d SMs and the whole bandwidth are assumed",
                    card->sm_count);
}

static void take_product(const smf_product *product, smf_card *card) {
    card->product = product;
    card->sm_count = product->sm_count;
    card->memory_bytes = product->memory_bytes;
    card->eighths = 8;
    smf_format(card->name, sizeof card->name, "%s", product->name);
}

static smf_card_result take_best(const smf_card_words *words, smf_card_hint hint,
                                 const smf_product_matches *matches, smf_card *card, smf_text *remark) {
    const smf_product_match *best = best_of(matches);
    card->has_added_family = best->has_added_family;
    /* The vGPU profiles of the RTX 6000's successors name their generation, and its own do not. */
    bool is_first_vgpu = words->vgpu_gb && best == matches->items;
    if ((best->misfit & SMF_MISFIT_INEXACT) && !is_first_vgpu && is_ambiguous(matches, best, remark))
        return SMF_CARD_UNCLEAR;
    if ((best->misfit & SMF_MISFIT_NICKNAME) && hint.cc != best->product->cc)
        return SMF_CARD_UNKNOWN;
    if (best->misfit & SMF_MISFIT_SLICE) {
        list_slices(best->product, remark);
        return SMF_CARD_UNCLEAR;
    }
    take_product(best->product, card);
    if (best->misfit & SMF_MISFIT_MEMORY) {
        int gigabytes = words->vgpu_gb ? words->vgpu_gb : words->memory_gb;
        card->memory_bytes = (uint64_t)gigabytes << 30;
        smf_text_append(remark, "no version with %d GB is known, so the figures of %s are assumed", gigabytes,
                        best->product->key);
    } else if (best->misfit & SMF_MISFIT_MEMORY_TYPE) {
        smf_text_append(remark,
                        "no version with that type of memory is known, so the figures of %s are assumed",
                        best->product->key);
    } else if (!words->vgpu_gb) {
        remark_on_rivals(matches, best, remark);
    }
    smf_text name = smf_text_over(card->name, sizeof card->name);
    smf_text_append(&name, "%s", best->product->name);
    if (best->slice)
        take_slice(words, best->slice, card, &name, remark);
    if (words->vgpu_gb)
        take_vgpu(words, card, &name, remark);
    return SMF_CARD_FOUND;
}

smf_card_result smf_card_find(const char *name, smf_card_hint hint, smf_card *card) {
    *card = (smf_card){0};
    smf_text remark = smf_text_over(card->remark, sizeof card->remark);
    smf_card_words words;
    smf_product_matches matches = {0};
    if (smf_card_words_read(name, &words))
        matches = smf_products_matching(&words, hint);
    /* A slice with a row of its own, and a name whose numbers run together, are found by their spelling. */
    const smf_product *spelt = matches.count == 0 || words.is_slice ? smf_product_spelt(name) : NULL;
    smf_card_result result = spelt ? SMF_CARD_FOUND : SMF_CARD_UNKNOWN;
    if (spelt)
        take_product(spelt, card);
    else if (matches.count > 0)
        result = take_best(&words, hint, &matches, card, &remark);
    if (result != SMF_CARD_FOUND)
        return result;
    if (card->product->traits & SMF_PRODUCT_ESTIMATED) {
        start_remark(&remark);
        smf_text_append(&remark, "the figures of %s are assumed, as no report of one confirms them all",
                        card->product->key);
    }
    return SMF_CARD_FOUND;
}

bool smf_card_of_device(const smf_device_properties *device, smf_card *card) {
    smf_card_hint hint = {(int)smf_device_cc(device), device->sm_count, device->total_memory_bytes};
    return smf_card_find(device->name, hint, card) == SMF_CARD_FOUND &&
           smf_architecture_renumbered(hint.cc) == card->product->cc;
}

int smf_device_mma_flops(const smf_device_properties *device) {
    smf_card card;
    const smf_architecture *architecture = smf_architecture_serving(smf_device_cc(device));
    if (!device->capabilities.tensor_cores)
        return 0;
    if (smf_card_of_device(device, &card) && card.product->mma_flops)
        return card.product->mma_flops;
    return architecture ? architecture->mma_flops_per_sm_clock : 0;
}

int64_t smf_device_tensor_flops(const smf_device_properties *device) {
    int64_t flops = 0;
    bool fits = smf_checked_mul((int64_t)smf_device_mma_flops(device) * device->sm_count,
                                INT64_C(1000) * device->clock_khz, &flops);
    return fits ? flops : INT64_MAX;
}

smf_device_properties smf_card_properties(const smf_card *card) {
    const smf_product *product = card->product;
    smf_device_properties gpu = {
        .struct_size = sizeof gpu,
        .compute_capability_major = product->cc / 10,
        .compute_capability_minor = product->cc % 10,
        .sm_count = card->sm_count,
        .clock_khz = 1000 * product->clock_mhz,
        .total_memory_bytes = card->memory_bytes,
        .l2_cache_bytes = (uint64_t)product->l2_kib * 1024 * (uint64_t)card->eighths / 8,
        .memory_bus_width_bits = product->bus_bits * card->eighths / 8,
        .memory_clock_khz = 1000 * product->memory_mhz,
        .memory_bandwidth_bytes_per_second = 1000000 * (uint64_t)product->megabytes_per_second,
    };
    smf_format(gpu.name, sizeof gpu.name, "%s", card->name);
    smf_gpu_assume_limits(&gpu);
    gpu.is_integrated = product->traits & SMF_PRODUCT_INTEGRATED;
    smf_gpu_derive(&gpu, &smf_lone_server_gpu);
    return gpu;
}

typedef struct suggestion {
    const smf_product *product;
    bool is_doubtful; /* cards of several compute capabilities were offered, or one by its nickname */
} suggestion;

static void offer(suggestion *found, const smf_card_words *words) {
    smf_product_matches matches = smf_products_matching(words, (smf_card_hint){0});
    if (matches.count > 0 && !found->product)
        found->product = best_of(&matches)->product;
    for (size_t i = 0; i < matches.count; i++)
        found->is_doubtful |= matches.items[i].product->cc != found->product->cc ||
                              (matches.items[i].misfit & SMF_MISFIT_NICKNAME);
}

static void offer_mended_models(suggestion *found, const smf_card_words *given, size_t index) {
    const char *model = given->items[index].text;
    smf_card_words words = *given;
    char *mended = words.items[index].text;
    for (int at = 1; model[at - 1]; at++) {
        smf_format(mended, SMF_CARD_WORD_BYTES, "%.*s0%s", at, model, model + at);
        offer(found, &words);
        if (!model[at])
            break;
        smf_format(mended, SMF_CARD_WORD_BYTES, "%.*s%c%c%s", at - 1, model, model[at], model[at - 1],
                   model + at + 1);
        offer(found, &words);
    }
    /* A round number may also be a rounded one: 5800 is as near to the RTX 5880 as to the 5080. */
    for (int tens = 1; found->product && strlen(model) == 4 && strcmp(model + 2, "00") == 0 && tens <= 9;
         tens++) {
        smf_format(mended, SMF_CARD_WORD_BYTES, "%.2s%d0", model, tens);
        offer(found, &words);
    }
}

/* Four-digit models end in a zero, and their last digit says nothing about the generation. */
static void offer_rounded_model(suggestion *found, smf_card_words words) {
    for (smf_card_word *word = words.items; word < words.items + words.count; word++)
        if (strlen(word->text) == 4 && strspn(word->text, "0123456789") == 4)
            word->text[3] = '0';
    offer(found, &words);
}

/* The product that the name is a nickname of, or NULL. A Quadro without RTX is older than any of those. */
static const smf_product *nicknamed(const smf_card_words *words) {
    smf_product_matches matches = smf_products_matching(words, (smf_card_hint){0});
    bool is_older = smf_card_words_have(words, "quadro") && !smf_card_words_have(words, "rtx");
    return matches.count > 0 && !is_older ? best_of(&matches)->product : NULL;
}

/* A slip is a nickname, a wrong word beside a known model, or else a model with a zero missing or mistyped,
 * or with two neighbours swapped. */
const char *smf_card_suggestion(const char *name) {
    smf_card_words given, essential = {0};
    const smf_product *meant = smf_card_words_read(name, &given) ? nicknamed(&given) : NULL;
    if (meant)
        return meant->key;
    for (size_t i = 0; i < given.count; i++)
        if (given.items[i].kind == SMF_WORD_MODEL || given.items[i].kind == SMF_WORD_FAMILY)
            essential.items[essential.count++] = given.items[i];
    suggestion found = {0};
    offer(&found, &essential);
    bool has_known_model = found.product != NULL;
    for (size_t i = 0; !has_known_model && i < given.count; i++)
        if (given.items[i].kind == SMF_WORD_MODEL)
            offer_mended_models(&found, &given, i);
    if (!found.product)
        offer_rounded_model(&found, given);
    return found.product && !found.is_doubtful ? found.product->key : NULL;
}
