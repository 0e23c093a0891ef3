/* A quantiser's list of modules. Its entries are indexed by their literal text, so that the cost of a look-up
 * does not grow with the list. */
#ifndef SMF_CONFIG_MODEL_QUANTISATION_PATTERNS_H
#define SMF_CONFIG_MODEL_QUANTISATION_PATTERNS_H

#include "config/model/quantisation/format.h"
#include "config/model/quantisation/regex.h"
#include "config/model/quantisation/spellings.h"

typedef enum smf_match {
    SMF_MATCH_WHOLE,
    SMF_MATCH_SUFFIX,
    SMF_MATCH_PATH,      /* a suffix, or a prefix that ends at a dot */
    SMF_MATCH_SUBSTRING, /* anywhere */
    SMF_MATCH_WORDS,     /* anywhere, but layers.1 is not layers.10, nor gate gate_proj */
    SMF_MATCH_GLOB,
    SMF_MATCH_REGEX,      /* from the start */
    SMF_MATCH_REGEX_PATH, /* from the start to a dot or the end */
} smf_match;

typedef struct smf_pattern {
    const char *text;
    smf_match match;
    smf_module_format format; /* of the modules that it names */
    smf_location at;

    /* The list sets these. */
    size_t order;
    const smf_regex *regex;
    smf_nesting only_nesting;
    struct smf_pattern *next;
} smf_pattern;

/* A zeroed list is empty. */
typedef struct smf_patterns {
    struct smf_pattern_node *root;
    size_t count;
    bool has_unanchored;
    /* Of several matches the first wins, unless this asks for compressed-tensors' order: whole names, then
     * expressions by the alphabet, and the last of equal ones. */
    bool prefers_specific;
} smf_patterns;

/* The pattern's text must outlive the list. Messages call the list by this key. */
void smf_patterns_add(smf_matcher *matcher, smf_patterns *list, const char *key, smf_pattern pattern);
/* The entry that names the module by any of its spellings, or NULL. */
const smf_pattern *smf_patterns_find(smf_matcher *matcher, const smf_patterns *list,
                                     const smf_spelling *spellings, size_t count);

#endif
