/* A small plan that needs neither the planner nor NVRTC. Tests edit it before they make an engine of it. */
#ifndef SMF_TESTS_TOY_PLAN_H
#define SMF_TESTS_TOY_PLAN_H

#include "engine/engine.h"

enum {
    TOY_GEMM,      /* "project": f16, n = 8, k = 16; the routes "few" up to 4 rows, and "many" */
    TOY_ATTENTION, /* "attention": f16, 4 heads of 16 over 2 KV heads; the route "only" */
};

enum {
    TOY_MAX_TOKENS = 64,
    TOY_MAX_CONTEXT = 256
};

/* Every route launches the one kernel, store(address, value), which writes 64 bits: the row count, to y or
 * out. Its cubin is a stand-in. The list of targets ends with SMF_CC_NONE. The plan lives until the test
 * ends. */
smf_plan *toy_plan(const smf_compute_capability *targets);
#define TOY_PLAN(...) toy_plan((const smf_compute_capability[]){__VA_ARGS__, SMF_CC_NONE})

/* Memory that lives as long. */
void *toy_copy(const void *value, size_t size);
smf_blob toy_blob(const char *text);
/* The kernel's PTX, with more parameters after its own two. For sm_90 it waits for the kernel before. */
const char *toy_ptx(const char *target, const char *more_parameters);
/* A tensor map over a GEMM's x. */
smf_tensor_map *toy_map(void);

/* Close it. */
smf_engine *toy_engine(const smf_plan *plan);

#endif
