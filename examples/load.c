/* Loads an engine and runs one of its GEMMs on the first GPU that it serves, else on the CPU.
 *     example-load llama.engine qkv */
#include "checked_gemm.h"

#include <stdio.h>

static bool choose_device(const smf_engine *engine, smf_device_properties *device, smf_error *error) {
    smf_driver *driver = NULL;
    if (smf_driver_open(NULL, &driver, error) != SMF_OK)
        fprintf(stderr, "not using a GPU: %s\n", error->message);
    bool found = false;
    for (int i = 0; !found && i < smf_device_count(driver); i++) {
        found = smf_device_probe(driver, SMF_BACKEND_CUDA, i, device, error) == SMF_OK &&
                smf_engine_check(engine, device, NULL, NULL, error) == SMF_OK;
        if (!found)
            fprintf(stderr, "not using GPU %d: %s\n", i, error->message);
    }
    smf_driver_close(driver);
    return found || smf_device_probe(NULL, SMF_BACKEND_CPU, 0, device, error) == SMF_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s ENGINE GEMM_NAME\n", argv[0]);
        return 2;
    }
    smf_error error;
    smf_engine *engine = NULL;
    smf_device_properties device = smf_device_properties_default();
    bool ok = smf_engine_open(argv[1], &engine, &error) == SMF_OK && choose_device(engine, &device, &error) &&
              run_checked_gemm(engine, &device, argv[2], &error);
    if (!ok)
        fprintf(stderr, "error: %s\n", error.message);
    smf_engine_close(engine);
    return ok ? 0 : 1;
}
