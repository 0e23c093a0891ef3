/* Regular expressions from a config, under one budget of work for all of its lists. */
#ifndef SMF_CONFIG_MODEL_QUANTISATION_REGEX_H
#define SMF_CONFIG_MODEL_QUANTISATION_REGEX_H

#include "config/limits.h"
#include "config/model/reader.h"

/* All of its memory is in the reader's scratch arena, and its failures are the reader's. */
typedef struct smf_matcher {
    smf_model_reader *in;
    smf_location at; /* of the quantiser's settings */
    int64_t spent;   /* steps of matching, and bytes of memory */
    struct smf_regex_engine *engine;
} smf_matcher;

typedef struct smf_regex smf_regex;

enum {
    SMF_ANY_BYTE = 1 /* stands for an expression's dot in a literal */
};

/* Whether the reader is still sound after this much more work. */
bool smf_matcher_spend(smf_matcher *matcher, int64_t steps);
/* Zeroed memory, or NULL after failing the reader. */
void *smf_matcher_alloc(smf_matcher *matcher, size_t size);

/* NULL after failing the reader. Messages show the text, of which the expression may be a longer form. */
const smf_regex *smf_regex_compile(smf_matcher *matcher, const char *expression, const char *text,
                                   const char *key, smf_location at);
/* Whether it matches from the name's start, as Python's re.match does. */
bool smf_regex_matches(smf_matcher *matcher, const smf_regex *regex, const char *name);
/* Writes the longest text that every match is sure to contain, which may be empty. */
void smf_regex_literal(const char *expression, char literal[SMF_LIMIT_MODULE_NAME_BYTES + 1]);

#endif
