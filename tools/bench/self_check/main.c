/* The program behind tools/bench/self-check-cost. It binds each target of a profile to a driver that does no
 * work, times the host's share of the self-check, and counts what the device is asked for. Every result is
 * then wrong, which is the comparison's slowest case. */
#include "bench/idle_driver.h"
#include "internal/support.h"

#include <smforge/smforge.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct { size_t allocated, uploaded, downloaded, launches; } counted;

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
    counted.allocated += bytes;
    *address = (CUdeviceptr)1 << 40;
    return CUDA_SUCCESS;
}

static CUresult upload(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    (void)to, (void)from, (void)stream;
    counted.uploaded += bytes;
    return CUDA_SUCCESS;
}

static CUresult download(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    (void)from, (void)stream;
    memset(to, 0, bytes);
    counted.downloaded += bytes;
    return CUDA_SUCCESS;
}

static CUresult launch(void) {
    counted.launches++;
    return CUDA_SUCCESS;
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static long kilobytes_of(const char *field) {
    char line[256];
    long kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            kilobytes = strtol(line + strlen(field), NULL, 10);
    if (status)
        fclose(status);
    return kilobytes;
}

static smf_status measure(const smf_engine *engine, const smf_target_plan *target, smf_error *error) {
    smf_device_properties device = smf_device_properties_default();
    SMF_TRY(smf_device_describe(smf_architecture_serving(target->cc)->typical_device, &device, error));
    smf_driver driver = bench_idle_driver(&device);
    driver.cuMemAlloc_v2 = allocate;
    driver.cuMemcpyHtoDAsync_v2 = upload;
    driver.cuMemcpyDtoHAsync_v2 = download;
    driver.cuLaunchKernel = (__typeof__(driver.cuLaunchKernel))(void (*)(void))launch;
    driver.cuLaunchKernelEx = (__typeof__(driver.cuLaunchKernelEx))(void (*)(void))launch;

    smf_bind_options options = {.struct_size = sizeof options, .self_check = SMF_SELF_CHECK_ON};
    smf_context *context = NULL;
    long resident = kilobytes_of("VmRSS:");
    double start = cpu_seconds();
    smf_status status = smf_context_create(engine, &driver, &device, &options, &context, error);
    double seconds = cpu_seconds() - start;
    smf_context_destroy(context);
    if (status != SMF_OK && !strstr(error->message, "fails its self-check"))
        return status;
    printf("sm_%d %zu %zu %.3f %.1f %.1f %.1f %.1f\n", (int)target->cc, target->kernel_count,
           counted.launches, seconds, (double)(kilobytes_of("VmHWM:") - resident) / 1e3,
           (double)counted.allocated / 1e6, (double)counted.uploaded / 1e6, (double)counted.downloaded / 1e6);
    return SMF_OK;
}

/* One target to a process, since the peak of its memory never falls. Prints nothing past the last. */
int main(int count, char **words) {
    smf_error error = {.message = "usage: self-check-binds PROFILE TARGET_INDEX"};
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    bool is_fine = count == 3 && smf_config_load(words[1], &config, &error) == SMF_OK &&
                   smf_plan_create(config, NULL, &plan, &error) == SMF_OK &&
                   bench_engine_without_code(plan, &engine, &error) == SMF_OK;
    size_t index = is_fine ? strtoul(words[2], NULL, 10) : 0;
    if (is_fine && index < plan->target_count)
        is_fine = measure(engine, &plan->targets[index], &error) == SMF_OK;
    if (!is_fine)
        fprintf(stderr, "%s\n", error.message);
    smf_engine_close(engine);
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return !is_fine;
}
