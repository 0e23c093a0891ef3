/* A small engine on a simulated GPU, with a made-up clock so that the timed paths run too. */
#ifndef SMF_TESTS_BENCH_BED_H
#define SMF_TESTS_BENCH_BED_H

#include "bench/tune.h"
#include "support/support.h"

#define GEMM_OP "  - {name: proj, gemm: {n: 40, k: 160}}\n"
#define ATTENTION_OP "  - {name: attention, attention: {heads: 2, kv_heads: 1, head_dim: 64}}\n"

extern bench_rig rig;
extern smf_arena arena;
extern smf_error error;

/* Writes a profile for an RTX 3090 with at most 16 tokens, these operations and these further keys. */
const char *small_profile(const char *name, const char *ops, const char *more);
/* Opens the rig on the simulator, for checking. */
void open_simulated_rig(void);
/* From now on the rig times. Each kernel that runs takes what seconds_of says for its name. */
void use_clock(double (*seconds_of)(const char *kernel));
smf_engine *build_profile(const char *path);
/* Also checks that the simulator has nothing left over. */
void close_bed(void);

/* The value at a path such as "/summary/0/met", which must exist. */
json_object *json_at(json_object *root, const char *path);

#endif
