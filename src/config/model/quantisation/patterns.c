/* The index is a trie of the text that each entry needs. Only the entries that a name reaches are tried. */
#include "config/model/quantisation/patterns.h"

#include <fnmatch.h>
#include <string.h>

enum {
    GLOB_STEPS_PER_BYTE = 8
};

typedef struct smf_pattern_node {
    struct smf_pattern_node *child, *sibling;
    smf_pattern *patterns;
    char byte;
} trie_node;

static void glob_literal(const char *glob, char literal[SMF_LIMIT_MODULE_NAME_BYTES + 1]) {
    size_t longest = 0;
    *literal = '\0';
    for (const char *run = glob; *run && *run != '['; run += strspn(run, "*?")) {
        size_t length = strcspn(run, "*?[");
        if (length > longest && length <= SMF_LIMIT_MODULE_NAME_BYTES) {
            memcpy(literal, run, longest = length);
            literal[length] = '\0';
        }
        run += length;
    }
}

static bool mentions(const char *expression, const char *first, const char *second) {
    for (const char *found = strstr(expression, first); found; found = strstr(found + 1, first)) {
        const char *next = found + strlen(first);
        next += *next == '\\';
        if (*next == '.' && strncmp(next + 1, second, strlen(second)) == 0)
            return true;
    }
    return false;
}

/* An expression that says what a name is not would match every nesting but the one it was written for. */
static smf_nesting nesting_of(const char *expression) {
    if (!strstr(expression, "(?!") && !strstr(expression, "(?<!"))
        return SMF_NESTING_ANY;
    if (mentions(expression, "language_model", "model") || strstr(expression, "(?!language_model"))
        return SMF_NESTING_BESIDE;
    if (strstr(expression, "text_model"))
        return SMF_NESTING_TEXT;
    bool is_flat = !strstr(expression, "language_model") && mentions(expression, "model", "layers");
    return is_flat ? SMF_NESTING_FLAT : SMF_NESTING_INSIDE;
}

static trie_node *node_for(smf_matcher *matcher, smf_patterns *list, const char *literal) {
    if (!list->root)
        list->root = smf_matcher_alloc(matcher, sizeof *list->root);
    trie_node *node = list->root;
    for (const char *c = literal; node && *c; c++) {
        trie_node **link = &node->child;
        while (*link && (*link)->byte != *c)
            link = &(*link)->sibling;
        if (!*link && (*link = smf_matcher_alloc(matcher, sizeof **link)))
            (*link)->byte = *c;
        node = *link;
    }
    return node;
}

void smf_patterns_add(smf_matcher *matcher, smf_patterns *list, const char *key, smf_pattern pattern) {
    char part[SMF_LIMIT_MODULE_NAME_BYTES + 1];
    const char *literal = part;
    if (pattern.match == SMF_MATCH_GLOB) {
        glob_literal(pattern.text, part);
    } else if (pattern.match == SMF_MATCH_REGEX || pattern.match == SMF_MATCH_REGEX_PATH) {
        const char *expression =
            pattern.match == SMF_MATCH_REGEX
                ? pattern.text
                : smf_arena_printf(matcher->in->scratch, "(?:%s)(?:(?<=\\.)|(?=\\.|$))", pattern.text);
        pattern.regex = smf_regex_compile(matcher, expression, pattern.text, key, pattern.at);
        pattern.only_nesting = nesting_of(pattern.text);
        smf_regex_literal(pattern.text, part);
    } else if (*pattern.text && !strchr(pattern.text, SMF_ANY_BYTE)) {
        literal = pattern.text;
    } else {
        SMF_MODEL_FAIL(matcher->in, pattern.at, "'%s' in %s is no module's name; remove it",
                       smf_shown(pattern.text).text, key);
        return;
    }
    trie_node *node = node_for(matcher, list, literal);
    smf_pattern *added = smf_matcher_alloc(matcher, sizeof *added);
    if (!node || !added)
        return;
    *added = pattern;
    added->order = list->count++;
    added->next = node->patterns;
    node->patterns = added;
    list->has_unanchored |= pattern.match != SMF_MATCH_WHOLE;
}

typedef struct search {
    smf_matcher *matcher;
    const smf_patterns *list;
    const smf_spelling *spelling;
    const char *start; /* of the literal that is being followed */
    const smf_pattern *best;
} search;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool cuts_a_word(const char *start, const char *end) {
    bool ends_in_gate = end - start >= 4 && strncmp(end - 4, "gate", 4) == 0;
    return (is_digit(end[-1]) && is_digit(*end)) || (ends_in_gate && *end == '_');
}

static bool glob_matches(smf_matcher *matcher, const char *glob, const char *name) {
    if (!smf_matcher_spend(matcher, GLOB_STEPS_PER_BYTE * (int64_t)strlen(glob)))
        return false;
    int result = fnmatch(glob, name, FNM_NOESCAPE);
    if (result != 0 && result != FNM_NOMATCH)
        matcher->in->status = SMF_FAIL_MEMORY(matcher->in->error);
    return result == 0;
}

/* The pattern's literal stands in the name from the search's start to this end. */
static bool matches(const search *in, const smf_pattern *pattern, const char *end) {
    const char *name = in->spelling->text;
    switch (pattern->match) {
    case SMF_MATCH_WHOLE: return in->start == name && !*end;
    case SMF_MATCH_SUFFIX: return !*end;
    case SMF_MATCH_PATH: return !*end || (in->start == name && (*end == '.' || end[-1] == '.'));
    case SMF_MATCH_SUBSTRING: return true;
    case SMF_MATCH_WORDS: return !cuts_a_word(in->start, end);
    case SMF_MATCH_GLOB: return glob_matches(in->matcher, pattern->text, name);
    case SMF_MATCH_REGEX:
    case SMF_MATCH_REGEX_PATH: return smf_regex_matches(in->matcher, pattern->regex, name);
    }
    return false;
}

static bool applies_to(smf_matcher *matcher, const smf_pattern *pattern, const smf_spelling *spelling) {
    if (pattern->only_nesting && (spelling->nesting && spelling->nesting != pattern->only_nesting))
        return false;
    if (!spelling->required_word)
        return true;
    return !pattern->only_nesting && smf_matcher_spend(matcher, (int64_t)strlen(pattern->text)) &&
           strstr(pattern->text, spelling->required_word);
}

static bool outranks(const search *in, const smf_pattern *pattern) {
    if (!in->best)
        return true;
    if (!in->list->prefers_specific)
        return pattern->order < in->best->order;
    if (pattern->match != in->best->match)
        return pattern->match == SMF_MATCH_WHOLE;
    int order = strncmp(pattern->text, in->best->text, SMF_LIMIT_MODULE_NAME_BYTES);
    return order != 0 ? order < 0 : pattern->order > in->best->order;
}

static void try_patterns(search *in, const trie_node *node, const char *end) {
    for (const smf_pattern *each = node->patterns; each && smf_matcher_spend(in->matcher, 1);
         each = each->next)
        if (outranks(in, each) && applies_to(in->matcher, each, in->spelling) && matches(in, each, end))
            in->best = each;
}

/* Recursion is as deep as the name is long. */
static void follow(search *in, const trie_node *node, const char *next) {
    int64_t steps = 0;
    for (const trie_node *child = node->child; child && *next; child = child->sibling, steps++) {
        if ((child->byte == *next || child->byte == SMF_ANY_BYTE) && in->matcher->in->status == SMF_OK) {
            try_patterns(in, child, next + 1);
            follow(in, child, next + 1);
        }
    }
    smf_matcher_spend(in->matcher, steps);
}

const smf_pattern *smf_patterns_find(smf_matcher *matcher, const smf_patterns *list,
                                     const smf_spelling *spellings, size_t count) {
    search in = {.matcher = matcher, .list = list};
    for (size_t i = 0; list->root && i < count; i++) {
        in.spelling = &spellings[i];
        in.start = spellings[i].text;
        try_patterns(&in, list->root, in.start);
        do
            follow(&in, list->root, in.start);
        while (list->has_unanchored && *in.start && *++in.start);
    }
    return in.best;
}
