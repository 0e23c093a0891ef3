#include "config/inventory/cells.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "target/architecture.h"
#include "target/cards/card.h"
#include "target/cuda_version.h"
#include "target/spelling.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum {
    MAX_GIGABYTES = 1024, /* a larger memory size without a unit is read as megabytes */
    MAX_MAJOR = 19,
};

/* Headings in order of preference: a sheet with both GPU and Name has the host under Name. */
static const struct {
    smf_column column;
    const char *text;
    bool is_part; /* it also matches inside a longer heading */
} headings[] = {
    {SMF_COLUMN_CARD, "gpu name", false},
    {SMF_COLUMN_CARD, "gpu model", false},
    {SMF_COLUMN_CARD, "gpu type", false},
    {SMF_COLUMN_CARD, "gpu product", true},
    {SMF_COLUMN_CARD, "gpu", false},
    {SMF_COLUMN_CARD, "gpus", false},
    {SMF_COLUMN_CARD, "card", false},
    {SMF_COLUMN_CARD, "graphics card", false},
    {SMF_COLUMN_CARD, "video card", false},
    {SMF_COLUMN_CARD, "accelerator type", false},
    {SMF_COLUMN_CARD, "accelerator", false},
    {SMF_COLUMN_CARD, "gres", false},
    {SMF_COLUMN_CARD, "product name", false},
    {SMF_COLUMN_CARD, "model name", false},
    {SMF_COLUMN_CARD, "device name", false},
    {SMF_COLUMN_CARD, "product", false},
    {SMF_COLUMN_CARD, "model", false},
    {SMF_COLUMN_CARD, "device", false},
    {SMF_COLUMN_CARD, "name", false},
    {SMF_COLUMN_FIGURE, "driver model", true},
    {SMF_COLUMN_FIGURE, "date", true},
    {SMF_COLUMN_FIGURE, "minor", true},
    {SMF_COLUMN_DRIVER, "driver", false},
    {SMF_COLUMN_DRIVER, "driver version", false},
    {SMF_COLUMN_DRIVER, "nvidia driver", false},
    {SMF_COLUMN_DRIVER, "nvidia driver version", false},
    {SMF_COLUMN_DRIVER, "gpu driver", false},
    {SMF_COLUMN_DRIVER, "gpu driver version", false},
    {SMF_COLUMN_DRIVER, "installed driver", false},
    {SMF_COLUMN_DRIVER, "current driver", false},
    {SMF_COLUMN_DRIVER, "cuda driver version full", true},
    {SMF_COLUMN_SOME_DRIVER, "driver", true},
    {SMF_COLUMN_CUDA, "cuda version", false},
    {SMF_COLUMN_CUDA, "cuda", false},
    {SMF_COLUMN_CC, "compute cap", true},
    {SMF_COLUMN_CC, "cc", false},
    {SMF_COLUMN_MEMORY, "memory total", false},
    {SMF_COLUMN_MEMORY, "gpu memory", true},
    {SMF_COLUMN_MEMORY, "vram", false},
    {SMF_COLUMN_FIGURE, "memory", true},
    {SMF_COLUMN_FIGURE, "power", true},
    {SMF_COLUMN_FIGURE, "clock", true},
    {SMF_COLUMN_FIGURE, "price", true},
    {SMF_COLUMN_FIGURE, "cost", true},
    {SMF_COLUMN_FIGURE, "tdp", true},
    {SMF_COLUMN_FIGURE, "watt", true},
    {SMF_COLUMN_FIGURE, "count", true},
    {SMF_COLUMN_FIGURE, "host", true},
    {SMF_COLUMN_FIGURE, "node", true},
    {SMF_COLUMN_SOME_CARD, "gpu", true},
    {SMF_COLUMN_SOME_CARD, "card", true},
    {SMF_COLUMN_SOME_CARD, "graphics", true},
    {SMF_COLUMN_SOME_CARD, "accelerator", true},
};

static const char *after_last(const char *text, const char *mark) {
    for (const char *found; (found = strstr(text, mark));)
        text = found + strlen(mark);
    return text;
}

/* Reduces a heading to lowercase letters and digits, and drops any unit in brackets. */
static const char *bare_heading(const char *text, smf_arena *arena) {
    size_t length = strcspn(text, "[(");
    char *bare = smf_arena_alloc(arena, length + 1, 1), *end = bare;
    for (size_t i = 0; bare && i < length; i++)
        if (text[i] != '_' && strchr(SMF_IDENTIFIER_CHARACTERS, text[i]))
            *end++ = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    return bare ? bare : "";
}

/* A saved probe may have a name that reads as a heading, such as ./gpu or ./gpu1. */
static bool is_path(const char *cell) {
    return cell[0] == '/' || cell[0] == '.';
}

smf_heading smf_cell_heading(const char *cell, smf_arena *arena) {
    if (is_path(cell))
        return (smf_heading){.column = SMF_COLUMN_UNKNOWN};
    /* pdsh puts the host before each line. */
    const char *bare = bare_heading(after_last(cell, ": "), arena);
    for (size_t i = 0; i < SMF_COUNT_OF(headings); i++) {
        if (headings[i].is_part ? strstr(bare, bare_heading(headings[i].text, arena)) != NULL
                                : smf_same_name(bare, headings[i].text))
            return (smf_heading){.column = headings[i].column, .rank = (int)i};
    }
    return (smf_heading){.column = SMF_COLUMN_UNKNOWN};
}

smf_heading smf_cell_numbered_heading(const char *cell, smf_arena *arena) {
    static const char *const ordinals[] = {"first",  "primary", "secondary", "second",     "third",
                                           "fourth", "other",   "extra",     "additional", "1st",
                                           "2nd",    "3rd",     "4th"};
    const char *bare = bare_heading(after_last(cell, ": "), arena), *rest = bare;
    for (size_t i = 0; rest == bare && i < SMF_COUNT_OF(ordinals); i++)
        if (strncmp(bare, ordinals[i], strlen(ordinals[i])) == 0)
            rest += strlen(ordinals[i]);
    const char *number = rest + strcspn(rest, DIGITS);
    if (is_path(cell) || (rest == bare && !*number))
        return smf_cell_heading(cell, arena);
    smf_heading heading = smf_cell_heading(
        smf_arena_printf(arena, "%.*s%s", (int)(number - rest), rest, number + strspn(number, DIGITS)),
        arena);
    heading.is_numbered = true;
    return heading;
}

bool smf_heading_is_explicit(smf_heading heading) {
    const char *text = headings[heading.rank].text;
    return strstr(text, "gpu") || strstr(text, "card") || strstr(text, "accelerator");
}

bool smf_cell_is_blank(const char *cell) {
    static const char *const words[] = {
        "N/A",    "[N/A]",           "#N/A",         "NA",          "none", "null", "<none>",
        "(null)", "[Not Supported]", "\xE2\x80\x93", "\xE2\x80\x94"};
    for (size_t i = 0; i < SMF_COUNT_OF(words); i++)
        if (smf_equal_ignoring_case(cell, words[i]))
            return true;
    return !cell[strspn(cell, "-: ")];
}

static bool has_any(const char *cell, const char *const *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcasestr(cell, parts[i]))
            return true;
    return false;
}

bool smf_cell_is_failure(const char *cell) {
    static const char *const phrases[] = {
        "NVIDIA-SMI has failed",
        "NVIDIA-SMI couldn't find",
        "Failed to initialize NVML",
        "No devices were found",
        "No devices found",
        "Unable to determine the device handle",
        "is not a valid field to query",
        "GPU is lost",
        "command not found",
        "nvidia-smi: not found",
        "'nvidia-smi' not found",
        "'nvidia-smi' is not recognized",
        "No such file or directory",
        "Permission denied",
        "ssh: ",
        "ssh exited",
    };
    return has_any(cell, phrases, SMF_COUNT_OF(phrases));
}

bool smf_cell_is_branded(const char *cell) {
    static const char *const brands[] = {"NVIDIA ", "GeForce", "Quadro", "Tesla", "RTX", "GTX"};
    return strpbrk(cell, DIGITS) && has_any(cell, brands, SMF_COUNT_OF(brands));
}

const char *smf_cell_comment(const char *cell) {
    for (const char *mark = cell; (mark = strchr(mark, '#')); mark++)
        if (mark == cell ? !mark[1] || mark[1] == ' ' : mark[-1] == ' ' || mark[-1] == '\t')
            return mark;
    return NULL;
}

static bool is_card(const char *name) {
    smf_card card;
    return smf_card_find(name, (smf_card_hint){0}, &card) != SMF_CARD_UNKNOWN;
}

/* Returns the card in `nvidia-smi -L`, pdsh, `uniq -c` or lspci output or a Kubernetes label, or NULL. */
static const char *unwrap(const char *text, smf_arena *arena) {
    if (is_card(text))
        return text;
    const char *uuid = strstr(text, " (UUID"), *bracket = strrchr(text, '[');
    const char *name = uuid ? smf_arena_printf(arena, "%.*s", (int)(uuid - text), text) : text;
    name = after_last(after_last(name, ": "), "=");
    if (name != text && is_card(name))
        return name;
    const char *counted = name + strspn(name, DIGITS);
    if (counted > name && *counted == ' ' && is_card(counted + 1))
        return counted + 1;
    name = bracket ? smf_arena_printf(arena, "%.*s", (int)strcspn(bracket + 1, "]"), bracket + 1) : NULL;
    return name && is_card(name) ? name : NULL;
}

smf_card_cell smf_cell_card(const char *cell, smf_arena *arena) {
    smf_card_cell read = {.name = cell};
    const char *mark = strrchr(cell, '@');
    if (mark && !strchr(mark, '/') && !strcasestr(mark, ".json")) {
        int length = (int)(mark - cell);
        while (length > 0 && cell[length - 1] == ' ')
            length--;
        read.name = smf_arena_printf(arena, "%.*s", length, cell);
        read.driver = smf_cell_version(mark + 1, arena);
    }
    const char *name = unwrap(read.name, arena);
    read.is_card = name != NULL;
    read.name = name ? name : read.name;
    return read;
}

bool smf_cell_has_cc(const smf_card_cell *cell, int cc) {
    smf_card card;
    cc = smf_architecture_renumbered(cc);
    return smf_card_find(cell->name, (smf_card_hint){.cc = cc}, &card) == SMF_CARD_FOUND &&
           card.product->cc == cc;
}

const char *smf_cell_version(const char *cell, smf_arena *arena) {
    static const char *const labels[] = {" ", "'", "cuda", "CUDA", " ", "v", "V"};
    for (size_t i = 0; i < SMF_COUNT_OF(labels); i++)
        if (strncmp(cell, labels[i], strlen(labels[i])) == 0)
            cell += strlen(labels[i]);
    char *version = smf_arena_copy(arena, cell, strlen(cell) + 1, 1);
    for (char *comma = version; comma && (comma = strchr(comma, ','));)
        *comma = '.';
    return version ? version : "";
}

smf_driver_likeness smf_version_likeness(const char *version) {
    int cuda = 0;
    if (smf_cuda_version_parse(version, &cuda, NULL) != SMF_OK)
        return SMF_NO_DRIVER;
    const char *number = version + strspn(version, "Rr"), *point = strchr(number, '.');
    if (strspn(number, DIGITS) < 3)
        return point && smf_driver_release(cuda) ? SMF_LIKE_CUDA_VERSION : SMF_NO_DRIVER;
    if (!point)
        return smf_driver_release(cuda) == strtol(number, NULL, 10) ? SMF_LIKE_RELEASE : SMF_NO_DRIVER;
    return strchr(point + 1, '.') ? SMF_LIKE_THREE_NUMBERS : SMF_LIKE_TWO_NUMBERS;
}

int smf_cell_cc(const char *cell, bool is_sure) {
    bool is_target = strncmp(cell, "sm_", 3) == 0;
    const char *digits = is_target ? cell + 3 : cell, *rest = digits + strspn(digits, DIGITS);
    if (rest == digits || rest - digits > 3)
        return 0;
    int number = (int)strtol(digits, NULL, 10);
    if (!*rest && (is_sure || is_target))
        return number <= MAX_MAJOR ? 10 * number : number;
    /* A spreadsheet may show 8.6 as 8.60. */
    bool has_minor = *rest && strchr(".,", *rest) && rest[1] && strchr(DIGITS, rest[1]) &&
                     !rest[2 + (is_sure ? strspn(rest + 2, "0") : 0)];
    return has_minor && number <= MAX_MAJOR ? 10 * number + rest[1] - '0' : 0;
}

uint64_t smf_cell_memory_bytes(const char *cell) {
    size_t digits = strspn(cell, DIGITS);
    uint64_t number = digits <= 6 ? strtoull(cell, NULL, 10) : 0;
    return number << (number > MAX_GIGABYTES ? 20 : 30);
}
