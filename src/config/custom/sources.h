/* A user's CUDA source with all that it includes or probes for, read into memory. The compiler then reads no
 * file, the cache's key covers every byte, and nothing depends on where the files lie. */
#ifndef SMF_CONFIG_CUSTOM_SOURCES_H
#define SMF_CONFIG_CUSTOM_SOURCES_H

#include "base/arena.h"
#include "base/embedded.h"

/* What the kernels of a configuration have cost so far. Each has a limit. */
typedef struct smf_source_costs {
    size_t bytes, lookups;
} smf_source_costs;

/* Fails past the limit, and says what brought it there. */
smf_status smf_source_costs_add(smf_source_costs *costs, size_t bytes, const char *what, smf_error *error);

/* A folder that has this header is taken for the CUDA toolkit's. */
#define SMF_TOOLKIT_HEADER "cuda_fp16.h"

typedef struct smf_source_request {
    const char *folder; /* where relative paths start: empty, or ending with a slash */
    const char *path;
    const char *text; /* NULL to read it from path */
    smf_strings include_folders;
    smf_strings toolkit_folders; /* searched last; a build knows them once it has chosen its NVRTC */
    smf_strings defines;         /* NAME or NAME=VALUE */
} smf_source_request;

typedef struct smf_sources {
    smf_strings consulted;      /* identifiers whose definitions may name headers, sorted */
    smf_strings missing;        /* headers that no folder has, sorted */
    smf_source_request request; /* if any are missing, for loading again with the toolkit's folders */
    /* The source comes first. #include lines are rewritten to use these names, and __has_include is answered.
     * A directive that could not be followed is rewritten to fail, so it may still stand in a dead branch. */
    smf_embedded_file files[];
} smf_sources;

/* A plan, which knows nothing of the builder, holds only the files. */
static inline const smf_sources *smf_sources_of(const smf_embedded_file *files) {
    return (const smf_sources *)((const char *)files - offsetof(smf_sources, files));
}

/* Adds to the costs, and fails past their limits. */
smf_status smf_sources_load(const smf_source_request *request, smf_source_costs *costs, smf_arena *arena,
                            const smf_sources **sources, smf_error *error);
/* Could one of these defines change which headers the source names? */
bool smf_sources_depend_on(const smf_sources *sources, const smf_strings *defines);
/* NULL without memory. */
const smf_sources *smf_sources_copy(const smf_sources *sources, smf_arena *arena);

#endif
