/* Planning and compiling an engine. Part of libsmforge-builder. */
#ifndef SMFORGE_BUILDER_H
#define SMFORGE_BUILDER_H

#include <smforge/config.h>
#include <smforge/engine.h>

/* Picks the routes of every operation on every target; needs no NVRTC. Only SMF_CC_CURRENT needs a driver,
 * and NULL then means the default one. */
SMF_API smf_status smf_plan_create(const smf_config *config, smf_driver *driver, smf_plan **plan,
                                   smf_error *error);
SMF_API void smf_plan_destroy(smf_plan *plan);
/* The document that `smforge plan --json` and `smforge inspect --json` print. Free it with smf_free. */
SMF_API smf_status smf_plan_to_json(const smf_plan *plan, char **json, smf_error *error);

typedef struct smf_build_progress {
    size_t struct_size;
    size_t done, total; /* kernels */
    smf_compute_capability target;
    const char *kernel; /* the one just finished */
    bool was_cached;
} smf_build_progress;

typedef struct smf_build_options {
    size_t struct_size;
    int jobs;                 /* compilations at a time; default: the CPUs that this process may use */
    const char *nvrtc_path;   /* default: $SMFORGE_NVRTC, else toolkit, conda and wheel folders */
    const char *cache_folder; /* default: as in compile_cache.h */
    bool no_cache;
    /* Called from any thread, one call at a time. */
    void (*on_progress)(const smf_build_progress *progress, void *user);
    void (*on_warning)(const char *message, void *user);
    void *user;
    /* What needs no cure: a figure that was assumed, or a target of `all` that no installed NVRTC knows. */
    void (*on_note)(const char *message, void *user);
} smf_build_options;

/* Compiles a plan's kernels. The engine does not depend on the plan afterwards. options may be NULL. */
SMF_API smf_status smf_build(const smf_plan *plan, const smf_build_options *options, smf_engine **engine,
                             smf_error *error);

typedef struct smf_compile_request {
    size_t struct_size;
    const char *source;
    const char *file_name; /* as messages should call the source */
    smf_compute_capability target;
    bool architecture_specific; /* sm_90a instead of sm_90 */
    const char *const *options; /* for NVRTC, such as -DTILE=64; not -arch or -dlto */
    size_t option_count;
    const char *nvrtc_path;
} smf_compile_request;

typedef struct smf_compiled {
    size_t struct_size;
    void *cubin;
    size_t cubin_bytes;
    char *ptx;
    char *log; /* set after a failed compilation too */
} smf_compiled;

/* Compiles any CUDA source for one target. Release the result whether or not that succeeds. */
SMF_API smf_status smf_compile(const smf_compile_request *request, smf_compiled *result, smf_error *error);
SMF_API void smf_compiled_release(smf_compiled *result);

#endif
