/* Which headers a directive may name through macros. Only NVRTC knows which branches are live, so every
 * definition of a macro is followed, and the answer is every name that some choice of them gives. */
#ifndef SMF_CONFIG_CUSTOM_MACROS_H
#define SMF_CONFIG_CUSTOM_MACROS_H

#include "base/arena.h"

/* A zeroed table is empty. */
typedef struct smf_macros {
    struct smf_macro *items;
    size_t count;
} smf_macros;

/* Adds the operand of a #define, which must outlive the table. A failure to allocate stays in the arena. */
void smf_macros_add(smf_macros *macros, const char *definition, smf_arena *arena);
/* Readies the table for the calls below. */
void smf_macros_index(smf_macros *macros);
/* Adds the macros whose expansion may hold __has_include. */
void smf_macros_list_probing(const smf_macros *macros, smf_strings *names, smf_arena *arena);

/* Start with the table and an arena, which then holds the results. */
typedef struct smf_expansion {
    const smf_macros *macros;
    smf_arena *arena;
    smf_strings headers;     /* each with its quotes or angle brackets */
    smf_strings identifiers; /* those that a further definition could change a header through */
    size_t steps;
    bool is_unknown; /* there may be other headers, as where # or ## makes the name */
} smf_expansion;

/* Expands the operand of an #include. */
void smf_expand_header(smf_expansion *expansion, const char *operand);
/* Expands the operand of each __has_include that the condition of an #if may reach. */
void smf_expand_probes(smf_expansion *expansion, const char *condition);

#endif
