#include "config/targets.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "config/catalogue.h"
#include "config/document/document.h"
#include "config/limits.h"
#include "target/cuda_version.h"
#include "target/derive.h"
#include "target/fields.h"
#include "target/spelling.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_NAME_WORDS = 12 /* the most words in one entry of a space-separated list */
};

typedef struct list_reader {
    smf_targets *targets;
    const char *folder;
    smf_error *error;
} list_reader;

const smf_target *smf_targets_find(const smf_targets *targets, smf_compute_capability cc) {
    for (size_t i = 0; i < targets->count; i++)
        if (targets->items[i].cc == cc)
            return &targets->items[i];
    return NULL;
}

static smf_status current_stands_alone(smf_error *error) {
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "'current' stands alone in a list of targets; remove the others, or write its GPU's name "
                    "or target in its place");
}

/* Finds the list's entry for a known target, and adds one if there is none. */
static smf_status find_or_insert(smf_targets *targets, smf_compute_capability cc, smf_target **target,
                                 smf_error *error) {
    if (targets->is_current)
        return current_stands_alone(error);
    size_t index = 0;
    while (index < targets->count && targets->items[index].cc < cc)
        index++;
    *target = &targets->items[index];
    if (index == targets->count || (*target)->cc != cc) {
        memmove(*target + 1, *target, (targets->count++ - index) * sizeof **target);
        **target = (smf_target){.cc = cc};
    }
    (*target)->is_optional = false;
    return SMF_OK;
}

smf_status smf_targets_add(smf_targets *targets, smf_compute_capability cc, smf_error *error) {
    if (cc == SMF_CC_CURRENT) {
        targets->is_current = true;
        return targets->count > 0 ? current_stands_alone(error) : SMF_OK;
    }
    /* Parsing the value's own text gives an unknown value the same advice as a misspelt name. */
    char name[32];
    smf_target *target = NULL;
    smf_compute_capability_format(cc, name, sizeof name);
    SMF_TRY(smf_compute_capability_parse(name, &cc, error));
    return find_or_insert(targets, cc, &target, error);
}

/* Returns the driver's version, or INT_MAX for a device that names no driver. */
static int driver_of(const smf_device_properties *device) {
    int version = INT_MAX;
    smf_cuda_version_parse(device->driver_version, &version, NULL);
    return version;
}

/* Whether to plan for card a rather than b. A card without tensor cores wins, since its plan suits the other
 * better than the reverse. Otherwise the larger card wins, since it does more of the work. */
static bool outranks(const smf_device_properties *a, const smf_device_properties *b) {
    if (a->has_tensor_cores != b->has_tensor_cores)
        return !a->has_tensor_cores;
    if (a->sm_count != b->sm_count)
        return a->sm_count > b->sm_count;
    if (a->memory_bandwidth_bytes_per_second != b->memory_bandwidth_bytes_per_second)
        return a->memory_bandwidth_bytes_per_second > b->memory_bandwidth_bytes_per_second;
    return strcmp(a->name, b->name) < 0;
}

/* Lowers the planned card's limits, flags and driver to what both cards have, so the plan runs on both. */
static void keep_what_both_have(smf_device_properties *planned, const smf_device_properties *other) {
    smf_gpu_lower_limits(planned, other);
    planned->flags &= other->flags;
    for (const smf_device_field *field = smf_capabilities_fields; field->name; field++)
        smf_device_field_set_number(field, &planned->capabilities,
                                    smf_min(smf_device_field_number(field, &planned->capabilities),
                                            smf_device_field_number(field, &other->capabilities)));
    if (driver_of(other) < driver_of(planned))
        memcpy(planned->driver_version, other->driver_version, sizeof other->driver_version);
}

smf_status smf_targets_add_device(smf_targets *targets, const smf_device_properties *device,
                                  const char *assumed, smf_error *error) {
    const smf_architecture *architecture = smf_architecture_serving(smf_device_cc(device));
    if (!architecture) {
        smf_device_properties unserved = *device;
        smf_gpu_derive(&unserved, &(smf_gpu_traits){0});
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s", unserved.unavailable_reason);
    }
    smf_target *target = NULL;
    SMF_TRY(find_or_insert(targets, architecture->cc, &target, error));
    smf_device_properties other = target->has_device ? target->device : *device;
    target->is_shared |= strcmp(other.name, device->name) != 0 || other.sm_count != device->sm_count;
    if (!target->has_device || outranks(device, &other)) {
        target->device = *device;
        smf_format(target->assumed, sizeof target->assumed, "%s", assumed);
    } else {
        other = *device;
    }
    target->has_device = true;
    keep_what_both_have(&target->device, &other);
    return SMF_OK;
}

/* As in PyTorch, a family leaves out its Tegra parts. "all" has them. */
static bool is_in_family(const smf_architecture *architecture, const char *name) {
    if (smf_same_name(name, "Ada Lovelace") || smf_same_name(name, "Lovelace"))
        name = "Ada";
    return smf_same_name(name, "all") ||
           (!architecture->is_tegra && smf_same_name(name, architecture->family));
}

/* family = name ["+PTX"]. Returns the number of its targets, or 0 if the text names no family. */
static size_t family_members(const char *text, smf_compute_capability members[SMF_MAX_ARCHITECTURES]) {
    char name[32];
    size_t length = strcspn(text, "+");
    if (length >= sizeof name || (text[length] && !smf_equal_ignoring_case(text + length, "+ptx")))
        return 0;
    smf_format(name, sizeof name, "%.*s", (int)length, text);
    size_t count = 0;
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        if (is_in_family(smf_architecture_find(smf_compute_capability_at(i)), name))
            members[count++] = smf_compute_capability_at(i);
    return count;
}

static void resolve_path(const list_reader *in, const char *name, char path[PATH_MAX]) {
    smf_format(path, PATH_MAX, "%s%s", name[0] == '/' ? "" : in->folder, name);
}

static smf_status add_family(list_reader *in, const smf_compute_capability *members, size_t count,
                             bool is_all) {
    for (size_t i = 0; i < count; i++) {
        const smf_target *earlier = smf_targets_find(in->targets, members[i]);
        bool is_optional = is_all && (!earlier || earlier->is_optional);
        smf_target *target = NULL;
        SMF_TRY(find_or_insert(in->targets, members[i], &target, in->error));
        target->is_optional = is_optional;
    }
    return SMF_OK;
}

static smf_status add_compute_capability(list_reader *in, const char *name) {
    smf_compute_capability cc = SMF_CC_NONE;
    SMF_TRY(smf_compute_capability_parse(name, &cc, in->error));
    if (cc == SMF_CC_CURRENT)
        return smf_targets_add(in->targets, cc, in->error);
    smf_target *target = NULL;
    SMF_TRY(find_or_insert(in->targets, cc, &target, in->error));
    if (!target->absent_suffix)
        target->absent_suffix = smf_absent_suffix(name, cc);
    return SMF_OK;
}

/* In a list, "a100 ampere" is a card and then a family. */
static bool names_one_card(const char *text) {
    smf_card card;
    return smf_card_find(text, (smf_card_hint){0}, &card) != SMF_CARD_UNKNOWN && !card.has_added_family;
}

/* These words are targets, but no devices, so only a list of targets may suggest them. */
static smf_status refuse_misspelt_word(const char *name, smf_error *error) {
    smf_suggestion suggestion = {.word = name};
    smf_suggestion_offer(&suggestion, "current");
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        smf_suggestion_offer(&suggestion, smf_architecture_find(smf_compute_capability_at(i))->family);
    if (!suggestion.best || strpbrk(name, "0123456789") || names_one_card(name))
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "unknown target or device '%s'; did you mean '%s'? `smforge targets` lists the names",
                    smf_shown(name).text, suggestion.best);
}

/* entry = "cpu" | family | compute capability | card | path */
static smf_status add_entry(list_reader *in, const char *name) {
    if (++in->targets->entries_read > SMF_LIMIT_LIST_ITEMS)
        return SMF_FAIL(in->error, SMF_ERROR_INPUT, "more than the limit of %d targets; remove the repeats",
                        SMF_LIMIT_LIST_ITEMS);
    if (smf_equal_ignoring_case(name, "cpu")) {
        in->targets->has_cpu = true;
        return SMF_OK;
    }
    smf_compute_capability members[SMF_MAX_ARCHITECTURES];
    size_t count = family_members(name, members);
    if (count > 0)
        return add_family(in, members, count, smf_compute_capability_at(count) == SMF_CC_NONE);
    char path[PATH_MAX];
    resolve_path(in, name, path);
    bool is_path = smf_is_probe_path(name) || (strchr(name, '/') && access(path, F_OK) == 0);
    if (!is_path && smf_spells_compute_capability(name) && !names_one_card(name))
        return add_compute_capability(in, name);
    if (!is_path)
        SMF_TRY(refuse_misspelt_word(name, in->error));

    smf_described described;
    SMF_TRY(smf_describe(is_path ? path : name, (smf_card_hint){0}, &described, in->error));
    return smf_targets_add_device(in->targets, &described.device, described.assumed, in->error);
}

/* Spaces and commas separate entries, but not inside "RTX 4090" or the name of a file that exists. */
static bool is_one_entry(const list_reader *in, const char *text) {
    char path[PATH_MAX];
    resolve_path(in, text, path);
    char *ordinal = strrchr(path, '#');
    if (ordinal && access(path, F_OK) != 0)
        *ordinal = '\0';
    smf_compute_capability members[SMF_MAX_ARCHITECTURES];
    return names_one_card(text) || family_members(text, members) > 0 ||
           (smf_is_probe_path(text) && access(path, F_OK) == 0);
}

/* Copies the longest run of words that is one entry, else the first word, and moves *text past it. */
static bool next_entry(const list_reader *in, const char **text, char entry[PATH_MAX]) {
    const char *start = *text + strspn(*text, " \t\r");
    if (!smf_next_word(text, entry, PATH_MAX))
        return false;
    const char *end = *text;
    char run[PATH_MAX];
    for (int words = 2; words <= MAX_NAME_WORDS && smf_next_word(&end, run, sizeof run); words++) {
        smf_format(run, sizeof run, "%.*s", (int)(end - start), start);
        if (is_one_entry(in, run))
            *text = end;
    }
    smf_format(entry, PATH_MAX, "%.*s", (int)(*text - start), start);
    return true;
}

/* piece = entry (space entry)* */
static smf_status add_piece(list_reader *in, const char *piece) {
    if (is_one_entry(in, piece))
        return add_entry(in, piece);
    smf_status status = SMF_OK;
    const char *rest = piece;
    for (char entry[PATH_MAX]; status == SMF_OK && next_entry(in, &rest, entry);)
        status = add_entry(in, entry);
    /* The word at fault may be part of a name, as in "RTX 4090 Ti". */
    if (status == SMF_ERROR_INPUT && strchr(piece, ' '))
        smf_error_prefix(in->error, "in '%s': ", smf_shown(piece).text);
    return status;
}

/* list = piece (("," | ";") piece)* */
smf_status smf_targets_parse(smf_targets *targets, const char *list, const char *folder, smf_error *error) {
    static const char blanks[] = " \t\r\n";
    list_reader in = {targets, folder, error};
    size_t entries_before = targets->entries_read;
    if (is_one_entry(&in, list))
        return add_entry(&in, list);
    for (list += strspn(list, " \t\r\n,;"); *list; list += strspn(list, " \t\r\n,;")) {
        size_t length = strcspn(list, ",;\n"), trimmed = length;
        while (strchr(blanks, list[trimmed - 1]))
            trimmed--;
        char piece[PATH_MAX];
        if (trimmed >= sizeof piece)
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "a target is longer than the limit of %d bytes; check the list", PATH_MAX - 1);
        smf_format(piece, sizeof piece, "%.*s", (int)trimmed, list);
        SMF_TRY(add_piece(&in, piece));
        list += length;
    }
    if (targets->entries_read == entries_before)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "no target was given; name one, such as sm_86, or current");
    return SMF_OK;
}
