/* Uses no file: configures a GEMM for the current GPU, compiles it, binds and launches. */
#include "checked_gemm.h"

#include <stdio.h>

static bool compile(smf_compute_capability target, smf_engine **engine, smf_error *error) {
    const smf_op_desc gemm = {
        .struct_size = sizeof gemm, .name = "project", .kind = SMF_OP_GEMM, .n = 256, .k = 512};
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    bool ok = smf_config_create(&config, error) == SMF_OK &&
              smf_config_set_compute_capabilities(config, &target, 1, error) == SMF_OK &&
              smf_config_set_dtype(config, SMF_DTYPE_F16, error) == SMF_OK &&
              smf_config_set_limits(config, 16, 16, error) == SMF_OK &&
              smf_config_add_op(config, &gemm, error) == SMF_OK &&
              smf_plan_create(config, NULL, &plan, error) == SMF_OK &&
              smf_build(plan, NULL, engine, error) == SMF_OK;
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return ok;
}

int main(void) {
    smf_error error;
    smf_engine *engine = NULL;
    smf_selection_request any = smf_selection_request_any();
    smf_device_properties device = smf_device_properties_default();
    bool ok = smf_select_device(NULL, &any, &device, &error) == SMF_OK;

    /* Without a GPU there is no current one. Any target will do then, since every engine serves the CPU too.
     */
    smf_compute_capability target = device.backend == SMF_BACKEND_CUDA ? SMF_CC_CURRENT : SMF_CC_SM80;
    ok = ok && compile(target, &engine, &error) && run_checked_gemm(engine, &device, "project", &error);
    if (!ok)
        fprintf(stderr, "error: %s\n", error.message);
    smf_engine_close(engine);
    return ok ? 0 : 1;
}
