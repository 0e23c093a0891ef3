/* Finding a CUDA source's preprocessing directives as NVRTC does: past comments, literals and line splices.
 */
#ifndef SMF_CONFIG_CUSTOM_DIRECTIVES_H
#define SMF_CONFIG_CUSTOM_DIRECTIVES_H

#include "base/arena.h"

typedef enum smf_directive_kind {
    SMF_DIRECTIVE_INCLUDE,
    SMF_DIRECTIVE_INCLUDE_NEXT,
    SMF_DIRECTIVE_IF,
    SMF_DIRECTIVE_ELIF,
    SMF_DIRECTIVE_DEFINE,
    SMF_DIRECTIVE_KIND_COUNT
} smf_directive_kind;

typedef struct smf_directive {
    smf_directive_kind kind;
    const char *start, *end; /* in the source, from the # up to the line break that ends it */
    const char *operand;     /* what follows its name, on one line and without comments */
} smf_directive;

/* Finds the next directive of those kinds from *at, which starts a line, and moves past it. A failure to
 * allocate stays in the arena. */
bool smf_directive_next(const char **at, smf_arena *arena, smf_directive *directive);
const char *smf_directive_name(smf_directive_kind kind);

/* These read an operand. A blank is a token of its own, and the end has the length 0. */
size_t smf_token_length(const char *text);
bool smf_token_is(const char *token, const char *word);
bool smf_token_is_identifier(const char *token);
const char *smf_skip_blanks(const char *text);
/* The length of the "name" or <name> that the text starts with, or 0. */
size_t smf_header_name_length(const char *text);

#endif
