#include "config/custom/macros.h"

#include "base/text.h"
#include "config/custom/directives.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Past any of these, the headers count as unknown. */
enum {
    MAX_DEPTH = 32,
    MAX_STEPS = 1024,
    MAX_TEXT_BYTES = 2 * PATH_MAX,
};

typedef struct smf_macro {
    const char *name; /* the parameters, if any, follow it */
    const char *body;
    uint32_t name_length;
    bool probes; /* on the first definition of a name: one of them may expand to __has_include */
} smf_macro;

static const char *next_token(const char *token) {
    return token + smf_token_length(token);
}

static bool has_parameters(const smf_macro *macro) {
    return macro->name[macro->name_length] == '(';
}

void smf_macros_add(smf_macros *macros, const char *definition, smf_arena *arena) {
    const char *after_name = next_token(definition);
    const char *before_body = *after_name == '(' ? strchr(after_name, ')') : after_name - 1;
    if (!smf_token_is_identifier(definition) || !before_body)
        return;
    SMF_APPEND(arena, macros->items, macros->count,
               {definition, smf_skip_blanks(before_body + 1), (uint32_t)(after_name - definition), false});
}

static int compare_names(const void *a, const void *b) {
    const smf_macro *first = a, *second = b;
    if (first->name_length != second->name_length)
        return first->name_length < second->name_length ? -1 : 1;
    return memcmp(first->name, second->name, first->name_length);
}

/* The definitions of one name are ordered by their text, so that no result depends on qsort. */
static int compare_macros(const void *a, const void *b) {
    int order = compare_names(a, b);
    return order ? order : strcmp(((const smf_macro *)a)->name, ((const smf_macro *)b)->name);
}

/* The first definition of the token, or NULL. */
static const smf_macro *find(const smf_macros *macros, const char *token) {
    if (!smf_token_is_identifier(token))
        return NULL;
    smf_macro key = {.name = token, .name_length = (uint32_t)smf_token_length(token)};
    size_t low = 0;
    for (size_t high = macros->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_names(&macros->items[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < macros->count && compare_names(&macros->items[low], &key) == 0 ? &macros->items[low] : NULL;
}

static const smf_macro *next_definition(const smf_macros *macros, const smf_macro *macro) {
    return macro + 1 < macros->items + macros->count && compare_names(macro, macro + 1) == 0 ? macro + 1
                                                                                             : NULL;
}

static bool is_probe(const char *token) {
    return smf_token_is(token, "__has_include") || smf_token_is(token, "__has_include_next");
}

static bool may_probe(const smf_macros *macros, const char *text) {
    for (; *text; text = next_token(text)) {
        const smf_macro *macro = find(macros, text);
        if (is_probe(text) || (macro && macro->probes))
            return true;
    }
    return false;
}

/* Each pass marks the macros that use those of the pass before. If that goes on too long, any may probe. */
void smf_macros_index(smf_macros *macros) {
    bool has_changed = macros->count > 0;
    if (has_changed)
        qsort(macros->items, macros->count, sizeof *macros->items, compare_macros);
    for (int pass = 0; has_changed; pass++) {
        has_changed = false;
        for (smf_macro *macro = macros->items, *first = macro; macro < macros->items + macros->count;
             macro++) {
            first = compare_names(first, macro) == 0 ? first : macro;
            if (!first->probes && (pass == MAX_DEPTH || may_probe(macros, macro->body)))
                first->probes = has_changed = true;
        }
    }
}

void smf_macros_list_probing(const smf_macros *macros, smf_strings *names, smf_arena *arena) {
    for (size_t i = 0; i < macros->count; i++)
        if (macros->items[i].probes)
            smf_strings_add(names, arena, "%.*s", (int)macros->items[i].name_length, macros->items[i].name);
}

static bool take_step(smf_expansion *expansion, int depth, const char *text) {
    expansion->is_unknown |= ++expansion->steps > MAX_STEPS || depth > MAX_DEPTH ||
                             strnlen(text, MAX_TEXT_BYTES) == MAX_TEXT_BYTES;
    return !expansion->is_unknown;
}

/* NVRTC's own, such as __CUDA_ARCH__, whose values are not known here. */
static bool is_predefined(const char *token) {
    size_t length = smf_token_length(token);
    return length > 4 && strncmp(token, "__", 2) == 0 && strncmp(token + length - 2, "__", 2) == 0;
}

/* What is left of an operand with undefined macros is an error for NVRTC, and names nothing. A file may
 * include itself. */
static void finish_header(smf_expansion *expansion, const char *text) {
    text = smf_skip_blanks(text);
    size_t length = smf_header_name_length(text);
    if (length > 0 && !*smf_skip_blanks(text + length) && (*text == '"' || strcspn(text, " (#") >= length))
        smf_strings_add(&expansion->headers, expansion->arena, "%.*s", (int)length, text);
    else if (*text && !(smf_token_is_identifier(text) && !*smf_skip_blanks(next_token(text))))
        expansion->is_unknown = true;
}

/* The text before the offset is settled. Each macro after it is tried with each definition, and undefined. */
static void expand_from(smf_expansion *expansion, const char *text, size_t offset, int depth) {
    if (!take_step(expansion, depth, text))
        return;
    for (const char *token = text + offset; *token; token = next_token(token)) {
        if (!smf_token_is_identifier(token))
            continue;
        const char *rest = next_token(token);
        smf_strings_add(&expansion->identifiers, expansion->arena, "%.*s", (int)(rest - token), token);
        const smf_macro *macro = find(expansion->macros, token);
        expansion->is_unknown |= !macro && is_predefined(token) && strcmp(text, "__FILE__") != 0;
        for (; macro && take_step(expansion, depth, macro->body);
             macro = next_definition(expansion->macros, macro))
            if (!has_parameters(macro))
                expand_from(expansion,
                            smf_arena_printf(expansion->arena, "%.*s%s%s", (int)(token - text), text,
                                             macro->body, rest),
                            (size_t)(token - text), depth + 1);
        if (expansion->arena->failed)
            return;
    }
    finish_header(expansion, text);
}

void smf_expand_header(smf_expansion *expansion, const char *operand) {
    expand_from(expansion, operand, 0, 0);
}

/* The comma or parenthesis that ends the argument, or the end of the text. */
static const char *argument_end(const char *at) {
    for (int open = 0; *at && (open > 0 || (*at != ',' && *at != ')')); at = next_token(at))
        open += (*at == '(') - (*at == ')');
    return at;
}

/* Appends the argument that the token is the parameter of, or else the token. Both lists start with "(". */
static void append_replaced(smf_text *out, const char *token, const char *parameters, const char *arguments) {
    size_t length = smf_token_length(token);
    for (; smf_token_is_identifier(token) && *parameters && *parameters != ')' && *arguments &&
           *arguments != ')';
         parameters = argument_end(parameters + 1), arguments = argument_end(arguments + 1)) {
        const char *parameter = smf_skip_blanks(parameters + 1);
        if (smf_token_length(parameter) != length || strncmp(parameter, token, length) != 0)
            continue;
        token = smf_skip_blanks(arguments + 1);
        for (length = (size_t)(argument_end(token) - token); length > 0 && token[length - 1] == ' ';)
            length--;
        break;
    }
    smf_text_append(out, "%.*s", (int)length, token);
}

static const char *substitute(smf_expansion *expansion, const smf_macro *macro, const char *arguments) {
    char buffer[MAX_TEXT_BYTES + 1];
    smf_text out = smf_text_over(buffer, sizeof buffer);
    for (const char *token = macro->body; *token && out.length < sizeof buffer; token = next_token(token))
        append_replaced(&out, token, macro->name + macro->name_length, arguments);
    return smf_arena_strdup(expansion->arena, buffer);
}

static void find_probes(smf_expansion *expansion, const char *text, int depth);

/* A probe that is not called on the spot takes its operand from somewhere that is not followed. */
static void follow_call(smf_expansion *expansion, const char *token, int depth) {
    const char *arguments = smf_skip_blanks(next_token(token));
    if (is_probe(token)) {
        expansion->is_unknown |= *arguments != '(' || smf_token_is(token, "__has_include_next");
        if (take_step(expansion, depth, arguments))
            smf_expand_header(expansion, smf_arena_printf(expansion->arena, "%.*s",
                                                          (int)(argument_end(arguments + 1) - arguments - 1),
                                                          arguments + 1));
        return;
    }
    const smf_macro *first = find(expansion->macros, token);
    for (const smf_macro *macro = first; macro && first->probes;
         macro = next_definition(expansion->macros, macro)) {
        expansion->is_unknown |= has_parameters(macro) && *arguments != '(';
        if (!take_step(expansion, depth, macro->name) || !take_step(expansion, depth, arguments))
            return;
        find_probes(expansion, has_parameters(macro) ? substitute(expansion, macro, arguments) : macro->body,
                    depth + 1);
    }
}

static void find_probes(smf_expansion *expansion, const char *text, int depth) {
    if (depth > 0 && !take_step(expansion, depth, text))
        return;
    for (const char *token = text; *token && !expansion->is_unknown; token = next_token(token)) {
        if (smf_token_is(token, "defined"))
            token = next_token(token) + strspn(next_token(token), " (");
        else
            follow_call(expansion, token, depth);
    }
}

void smf_expand_probes(smf_expansion *expansion, const char *condition) {
    find_probes(expansion, condition, 0);
}
