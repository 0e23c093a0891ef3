#include "config/model/quantisation/regex.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    FIRST_MATCH_LIMIT = 128,
    HEAP_LIMIT_KIB = 1024,
};

struct smf_regex_engine {
    pcre2_compile_context *compiling;
    pcre2_match_context *matching;
    pcre2_match_data *result;
};

struct smf_regex {
    pcre2_code *code;
    const char *text, *key;
    smf_location at;
};

bool smf_matcher_spend(smf_matcher *matcher, int64_t steps) {
    matcher->spent += steps;
    if (matcher->spent > SMF_LIMIT_MATCHING_STEPS)
        SMF_MODEL_FAIL(matcher->in, matcher->at,
                       "matching the model's modules against these quantisation settings takes more than the "
                       "limit of %d steps; check the counts of layers and experts, and list modules by name",
                       SMF_LIMIT_MATCHING_STEPS);
    return matcher->in->status == SMF_OK;
}

void *smf_matcher_alloc(smf_matcher *matcher, size_t size) {
    if (!smf_matcher_spend(matcher, (int64_t)size))
        return NULL;
    void *memory = smf_arena_alloc(matcher->in->scratch, 1, size);
    if (!memory)
        matcher->in->status = SMF_FAIL_MEMORY(matcher->in->error);
    return memory;
}

static void *allocate(size_t size, void *matcher) {
    return smf_matcher_alloc(matcher, size);
}

static void leave_to_arena(void *memory, void *matcher) {
    (void)memory;
    (void)matcher;
}

static bool start_engine(smf_matcher *matcher) {
    struct smf_regex_engine *engine = smf_matcher_alloc(matcher, sizeof *engine);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, leave_to_arena, matcher);
    if (!engine || !memory)
        return false;
    engine->compiling = pcre2_compile_context_create(memory);
    engine->matching = pcre2_match_context_create(memory);
    engine->result = pcre2_match_data_create(1, memory);
    if (matcher->in->status != SMF_OK)
        return false;
    pcre2_set_heap_limit(engine->matching, HEAP_LIMIT_KIB);
    matcher->engine = engine;
    return true;
}

const smf_regex *smf_regex_compile(smf_matcher *matcher, const char *expression, const char *text,
                                   const char *key, smf_location at) {
    smf_regex *regex = smf_matcher_alloc(matcher, sizeof *regex);
    if (!regex || (!matcher->engine && !start_engine(matcher)))
        return NULL;
    int failure = 0;
    size_t offset = 0;
    *regex = (smf_regex){pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED,
                                       &failure, &offset, matcher->engine->compiling),
                         text, key, at};
    if (regex->code)
        return regex;
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(failure, reason, sizeof reason);
    SMF_MODEL_FAIL(matcher->in, at, "'%s' in %s is no regular expression (%s); correct it",
                   smf_shown(text).text, key, (const char *)reason);
    return NULL;
}

/* PCRE2 does not say how many steps it took, so the limit grows until it is enough, and each try is paid. */
bool smf_regex_matches(smf_matcher *matcher, const smf_regex *regex, const char *name) {
    int result = PCRE2_ERROR_MATCHLIMIT;
    for (uint32_t limit = FIRST_MATCH_LIMIT; result == PCRE2_ERROR_MATCHLIMIT; limit *= 4) {
        if (limit > SMF_LIMIT_REGEX_STEPS || !smf_matcher_spend(matcher, limit))
            break;
        pcre2_set_match_limit(matcher->engine->matching, limit);
        result = pcre2_match(regex->code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0,
                             matcher->engine->result, matcher->engine->matching);
    }
    if (result < PCRE2_ERROR_NOMATCH)
        SMF_MODEL_FAIL(matcher->in, regex->at, "'%s' in %s takes too long to match %s; simplify it",
                       smf_shown(regex->text).text, regex->key, smf_shown(name).text);
    return result >= 0;
}

/* The closing bracket of the class that opens here. */
static const char *end_of_class(const char *c) {
    c += c[1] == '^' ? 2 : 1;
    for (const char *first = c; *c && (*c != ']' || c == first); c++)
        c += *c == '\\' && c[1];
    return *c ? c : c - 1;
}

/* Flags, verbs, named classes and rarer escapes change what the other characters mean. */
static bool is_plain(const char *expression) {
    for (const char *c = expression; *c; c++) {
        if (c[0] == '(' && (c[1] == '*' || (c[1] == '?' && !strchr(":=!<", c[2]))))
            return false;
        if (c[0] == '[' && c[1] == ':')
            return false;
        if (c[0] == '\\' && (!*++c || !strchr("._-dDwWsSbBAZ", *c)))
            return false;
    }
    return true;
}

void smf_regex_literal(const char *expression, char literal[SMF_LIMIT_MODULE_NAME_BYTES + 1]) {
    char run[SMF_LIMIT_MODULE_NAME_BYTES];
    size_t length = 0, longest = 0;
    int depth = 0;
    *literal = '\0';
    if (!is_plain(expression))
        return;
    for (const char *c = expression;; c++) {
        bool is_escaped = *c == '\\';
        c += is_escaped;
        bool is_literal = is_escaped ? strchr("._-", *c) != NULL : !strchr("()[]{}|?*+^$", *c);
        if (is_literal) {
            bool is_any = *c == '.' && !is_escaped;
            if (depth == 0 && length < sizeof run && !(is_any && length == 0))
                run[length++] = is_any ? SMF_ANY_BYTE : *c;
            continue;
        }
        if (*c == '|' && depth == 0) {
            *literal = '\0';
            return;
        }
        /* A quantifier may make the character before it optional. */
        if (length > 0 && (*c == '?' || *c == '*' || *c == '{'))
            length--;
        if (length > longest) {
            memcpy(literal, run, longest = length);
            literal[length] = '\0';
        }
        length = 0;
        if (!*c)
            return;
        depth += (*c == '(') - (*c == ')');
        if (*c == '[')
            c = end_of_class(c);
        else if (*c == '{')
            c += strspn(c + 1, "0123456789, ");
    }
}
