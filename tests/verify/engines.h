/* Small engines to verify, faults to plant in them, and reading the report. */
#ifndef SMF_TESTS_VERIFY_ENGINES_H
#define SMF_TESTS_VERIFY_ENGINES_H

#include "cli/report.h"
#include "engine/engine.h"
#include "support/support.h"
#include "verify/verify.h"

/* Profiles of one operation, op, to which a test adds targets and dtype. This GEMM splits k. */
#define SMALL_GEMM "tokens: {max: 300}\nops: [{name: op, gemm: {n: 200, k: 2048}}]\n"
#define SMALL_ATTENTION(more)                                                                                \
    "tokens: {max: 160}\ncontext: 600\nops: [{name: op, attention: {heads: 8, kv_heads: 2, head_dim: "       \
    "64" more "}}]\n"

/* A plan with one route for each glob, separated by spaces: the first eligible variant that matches it. */
smf_plan *plan_variants(const char *profile, const char *globs);
smf_engine *build_variants(const char *profile, const char *globs);

typedef struct fault {
    const char *name;
    const char *kernel;                /* a glob: the first kernel that matches is changed, and no other */
    const char *file;                  /* under kernels/, or NULL for the kernel's PTX */
    const char *pattern, *replacement; /* every match of this extended regular expression is replaced */
    const char *check, *message; /* the check that must fail, and a regular expression for its message */
} fault;

/* A copy of an engine of one target with the fault in it. The test fails if the edit does not apply. */
smf_engine *plant(const smf_engine *engine, const fault *planted);
/* A copy whose one operation has the first route changed. */
smf_engine *with_first_route(const smf_engine *engine,
                             void (*change)(smf_route *route, smf_launch *launches));

/* Verifies with these options, to which it adds the simulator. The caller releases the report. */
json_object *verify_with(const smf_engine *engine, verify_options options);
/* The first target's check of this name, or NULL. */
json_object *find_check(json_object *report, const char *name);
/* Every failed check with its message, as text. */
const char *failures_of(json_object *report);
bool matches(const char *text, const char *pattern);

/* Saves the engine in the scratch folder, and closes it. */
void save_engine(smf_engine *engine, const char *name);
json_object *parse_json(const char *text);

#endif
