/* Plans GEMMs from a profile's text, and runs them on the simulator. */
#ifndef SMF_TESTS_GEMM_RIG_H
#define SMF_TESTS_GEMM_RIG_H

#include "plan/planner.h"
#include "sim/control.h"
#include "support/support.h"

#include <smforge/runtime.h>

#define LLAMA_OPS                                                                                            \
    "ops: [{name: attn_out, gemm: {n: 4096, k: 4096}}, {name: qkv, gemm: {n: 6144, k: 4096}}, {name: "       \
    "mlp_up, gemm: {n: 28672, k: 4096}}, {name: mlp_down, gemm: {n: 4096, k: 14336}}, {name: lm_head, "      \
    "gemm: {n: 128256, k: 4096}}]"

/* `rest` is the profile's text after its target and type. */
smf_plan *plan_for(const char *device, const char *dtype, smf_plan_mode mode, const char *rest);
size_t route_for_rows(const smf_op_plan *op, int64_t rows);

typedef struct gemm_rig {
    smf_context *context;
    smf_sim_control sim;
    void *sim_library;
} gemm_rig;

/* Builds the plan, which it destroys, and binds it. With sm_count, the device claims that many SMs. */
gemm_rig rig_open(smf_plan *plan, const char *device, int sm_count);
void rig_close(gemm_rig *rig);

/* A call with seeded inputs in padded rows. The padding, and y before each run, hold NaN. */
typedef struct gemm_call {
    const gemm_rig *rig;
    const smf_op *op;
    const smf_op_desc *desc;
    smf_gemm_args args;
    double *expected, *magnitude; /* [m, n]: the result, and the sum of its terms' sizes */
} gemm_call;

gemm_call call_create(const gemm_rig *rig, size_t op, int64_t m, int64_t y_stride);
void call_destroy(gemm_call *call);
/* Returns y as [m, n] floats for the caller to free, having checked that nothing around it was written. */
float *call_run(gemm_call *call, size_t route, smf_dtype out_dtype);

void *device_bytes(const gemm_rig *rig, size_t bytes);

#endif
