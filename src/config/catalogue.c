#include "config/catalogue.h"

#include "base/sized.h"
#include "base/text.h"
#include "config/device_json.h"
#include "target/architecture.h"
#include "target/spelling.h"

#include <smforge/fleet.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *smf_catalogue_name(size_t index) {
    return index < smf_product_count ? smf_products[index].key : NULL;
}

bool smf_is_probe_path(const char *name) {
    if (strcasestr(name, ".json"))
        return true;
    smf_card card; /* A100/40GB is one, unless a file has that name */
    return strchr(name, '/') &&
           (access(name, F_OK) == 0 || smf_card_find(name, (smf_card_hint){0}, &card) == SMF_CARD_UNKNOWN);
}

/* An ordinal of -1 means the selected one. */
static smf_status read_saved_gpu(const char *path, int ordinal, smf_device_properties *gpu,
                                 smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_saved_probe probe = {0};
    SMF_TRY(smf_saved_probe_load(path, &arena, &probe, error));
    if (ordinal >= probe.count)
        return SMF_FAIL_AT(error, probe.at, "this probe has no GPU #%d; its GPUs are #0 to #%d", ordinal,
                           probe.count - 1);
    *gpu = probe.gpus[ordinal < 0 ? probe.selected : ordinal];
    return SMF_OK;
}

/* name = path ["#" ordinal] */
static smf_status read_file(const char *name, smf_device_properties *device, smf_error *error) {
    const char *mark = strrchr(name, '#');
    size_t digits = mark ? strspn(mark + 1, "0123456789") : 0;
    if (digits == 0 || digits > 4 || mark[1 + digits] != '\0' || access(name, F_OK) == 0)
        return read_saved_gpu(name, -1, device, error);
    char path[PATH_MAX];
    smf_format(path, sizeof path, "%.*s", (int)(mark - name), name);
    return read_saved_gpu(path, (int)strtol(mark + 1, NULL, 10), device, error);
}

static smf_status find_typical(const char *target, smf_card *card, smf_error *error) {
    smf_compute_capability cc = SMF_CC_NONE;
    SMF_TRY(smf_compute_capability_parse(target, &cc, error));
    if (cc == SMF_CC_CURRENT)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "'%s' names no fixed device; save this machine's with `smforge probe --json`",
                        target);
    smf_card_find(smf_architecture_find(cc)->typical_device, (smf_card_hint){0}, card);
    card->remark[0] = '\0'; /* a target stands for any card, and this one only for example */
    return SMF_OK;
}

/* Suggests by edit distance, but only for a name without digits or a misspelt "sm_": names that differ in one
 * digit are different cards. */
static const char *nearest_word(const char *name) {
    static const char digits[] = "0123456789";
    const char *number = strpbrk(name, digits);
    smf_suggestion suggestion = {.word = name};
    for (size_t i = 0; !number && i < smf_product_count; i++)
        if (!strpbrk(smf_products[i].key, digits))
            smf_suggestion_offer(&suggestion, smf_products[i].key);
    for (size_t i = 0; number && strchr("sS", name[0]) && smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        const char *target = smf_architecture_find(smf_compute_capability_at(i))->name;
        if (strcmp(number, strpbrk(target, digits)) == 0)
            smf_suggestion_offer(&suggestion, target);
    }
    return suggestion.best;
}

static smf_status refuse_name(const char *name, smf_error *error) {
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        const smf_architecture *architecture = smf_architecture_find(smf_compute_capability_at(i));
        if (smf_same_name(name, architecture->family))
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "%s is a family, not one device; name a card or a target, such as %s",
                            architecture->family, architecture->name);
    }
    const char *meant = smf_card_suggestion(name);
    meant = meant ? meant : nearest_word(name);
    smf_error_set(error, SMF_ERROR_INPUT, "unknown target or device '%s'; ", smf_shown(name).text);
    if (meant && !smf_same_name(name, meant))
        smf_error_append(error, "did you mean '%s'? ", meant);
    smf_error_append(error,
                     "`smforge targets` lists the names, and `smforge probe --json` saves any other card");
    return SMF_ERROR_INPUT;
}

/* An inventory gives the compute capability of a card that is newer than the table, or has no name yet. */
static void describe_stranger(const char *name, int cc, smf_described *described) {
    const smf_architecture *serving =
        smf_architecture_serving((smf_compute_capability)smf_architecture_renumbered(cc));
    smf_card card;
    smf_card_find(serving ? serving->typical_device : smf_products[0].key, (smf_card_hint){0}, &card);
    smf_product product = *card.product;
    product.cc = cc;
    card.product = &product;
    smf_format(card.name, sizeof card.name, "%s", name);
    described->device = smf_card_properties(&card);
    smf_format(described->assumed, sizeof described->assumed,
               "smforge does not know this card, so a typical one of compute capability %d.%d is assumed",
               cc / 10, cc % 10);
}

static smf_status apply_listed_cc(const char *name, int cc, smf_device_properties *device, smf_error *error) {
    if (smf_architecture_renumbered(cc) != (int)smf_device_cc(device))
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "'%s' has compute capability %d.%d, not %d.%d; correct the name or the number",
                        smf_shown(name).text, device->compute_capability_major,
                        device->compute_capability_minor, cc / 10, cc % 10);
    device->compute_capability_major = cc / 10;
    device->compute_capability_minor = cc % 10;
    return SMF_OK;
}

smf_status smf_describe(const char *name, smf_card_hint hint, smf_described *described, smf_error *error) {
    described->assumed[0] = '\0';
    if (smf_is_probe_path(name))
        return read_file(name, &described->device, error);
    smf_card card;
    smf_card_result result = smf_card_find(name, hint, &card);
    if (result == SMF_CARD_UNCLEAR)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "'%s': %s", smf_shown(name).text, card.remark);
    if (result == SMF_CARD_UNKNOWN && hint.cc) {
        describe_stranger(name, hint.cc, described);
        return SMF_OK;
    }
    if (result == SMF_CARD_UNKNOWN)
        SMF_TRY(smf_spells_compute_capability(name) ? find_typical(name, &card, error)
                                                    : refuse_name(name, error));
    described->device = smf_card_properties(&card);
    memcpy(described->assumed, card.remark, sizeof card.remark);
    return hint.cc ? apply_listed_cc(name, hint.cc, &described->device, error) : SMF_OK;
}

smf_status smf_device_describe(const char *name, smf_device_properties *device, smf_error *error) {
    if (!name)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_device_describe needs a name");
    smf_described described;
    SMF_TRY(smf_describe(name, (smf_card_hint){0}, &described, error));
    return smf_sized_write(device, &described.device, sizeof described.device, "smf_device_properties",
                           error);
}

size_t smf_device_assumptions(const char *name, char *text, size_t size) {
    smf_card card;
    bool is_card = name && smf_card_find(name, (smf_card_hint){0}, &card) == SMF_CARD_FOUND;
    return smf_format(text, size, "%s", is_card ? card.remark : "");
}
