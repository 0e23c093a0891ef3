/* Following a source's directives to every header that it may include or probe for. */
#ifndef SMF_CONFIG_CUSTOM_RESOLVE_H
#define SMF_CONFIG_CUSTOM_RESOLVE_H

#include "config/custom/directives.h"
#include "config/custom/macros.h"
#include "config/custom/search.h"

/* A directive that may name a header. */
typedef struct smf_site {
    smf_directive directive;
    size_t file;
    bool is_rewritten;   /* its operand now has the compiler's names, and the answers to its probes */
    bool is_literal;     /* an #include that macros play no part in */
    const char *refusal; /* NULL, or why it must not be compiled */
} smf_site;

/* A name that a macro gives. That cannot be rewritten, so the compiler gets a file of this name. */
typedef struct smf_alias {
    const char *name;
    size_t site;
    const char *target; /* the name of the file that it includes; NULL if it is only probed for */
    bool exists;
    dev_t device;
    ino_t inode;
} smf_alias;

typedef struct smf_resolution {
    smf_search search;
    char **texts; /* of the search's first text_count files */
    size_t text_count;
    smf_macros macros;
    smf_site *sites; /* in the order of files and lines */
    size_t site_count;
    smf_alias *aliases; /* in the end, one for each name that needs a file */
    size_t alias_count;
    smf_strings consulted, missing;
} smf_resolution;

/* Start with a zeroed resolution but for its search's first four fields, and release it whether or not this
 * succeeds. */
smf_status smf_resolve(smf_resolution *in);
void smf_resolution_release(smf_resolution *in);

#endif
