/* smf_compile: any CUDA source for one target. */
#include "base/sized.h"
#include "compile/nvrtc.h"
#include "compile/toolchain.h"
#include "target/architecture.h"

#include <string.h>

/* NVRTC 12.9 and later would let it win over the request's target. */
static bool names_architecture(const char *option) {
    return strncmp(option, "-arch", strlen("-arch")) == 0 ||
           strncmp(option, "--gpu-architecture", strlen("--gpu-architecture")) == 0;
}

static smf_status check_options(const smf_compile_request *request, smf_error *error) {
    for (size_t i = 0; i < request->option_count; i++) {
        if (!request->options || !request->options[i])
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "option %zu of %zu is NULL", i, request->option_count);
        if (names_architecture(request->options[i]))
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "the option %s names an architecture; drop it, and set the request's target",
                            request->options[i]);
    }
    return SMF_OK;
}

static smf_status read_request(const smf_compile_request *given, smf_compile_request *request,
                               smf_error *error) {
    SMF_TRY(smf_sized_read(request, sizeof *request, given, "smf_compile_request", error));
    if (!request->source)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_compile needs a request with a source");
    SMF_TRY(check_options(request, error));
    if (!request->file_name || !*request->file_name)
        request->file_name = "source.cu";
    return smf_compute_capability_resolve(NULL, request->target, &request->target, error);
}

typedef struct compilation {
    smf_nvrtc *nvrtc;
    smf_translation translation;
    smf_compiled *result;
    smf_status status;
    smf_error *error;
} compilation;

static void *run(void *argument) {
    compilation *job = argument;
    job->status = smf_nvrtc_compile(job->nvrtc, &job->translation, job->result, job->error);
    if (job->status == SMF_OK && job->result->cubin_bytes == 0) {
        smf_compiled_release(job->result);
        job->status = SMF_FAIL(job->error, SMF_ERROR_ARGUMENT,
                               "NVRTC made no cubin; drop the option that stops it, such as -dlto");
    }
    return NULL;
}

static smf_status compile_with(smf_toolchain *toolchain, const smf_compile_request *request,
                               smf_compiled *result, smf_error *error) {
    compilation job = {.translation = {.source = request->source,
                                       .file_name = request->file_name,
                                       .target = request->target,
                                       .architecture_specific = request->architecture_specific,
                                       .options = request->options,
                                       .option_count = request->option_count},
                       .result = result,
                       .error = error};
    smf_nvrtc_need need;
    SMF_TRY(smf_nvrtc_need_of(request->target, 0, &need, error));
    /* The suffix 'a' came with sm_90, as clusters did. */
    if (request->architecture_specific &&
        !(smf_architecture_find(request->target)->features & SMF_FEATURE_CLUSTERS))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "there is no sm_%da; clear architecture_specific",
                        (int)request->target);
    SMF_TRY(smf_toolchain_choose(toolchain, &need, &job.nvrtc, error));
    SMF_TRY(smf_nvrtc_warm_up(job.nvrtc, error));
    SMF_TRY(smf_run_on_threads(1, run, &job, error));
    return smf_prefix_failure(job.status, error, "%s for sm_%d: ", request->file_name, (int)request->target);
}

smf_status smf_compile(const smf_compile_request *given, smf_compiled *result, smf_error *error) {
    smf_compiled compiled = {.struct_size = sizeof compiled};
    SMF_TRY(smf_sized_write(result, &compiled, sizeof compiled, "smf_compiled", error));
    smf_compile_request request;
    SMF_TRY(read_request(given, &request, error));

    smf_toolchain toolchain;
    smf_status status = smf_toolchain_find(request.nvrtc_path, &toolchain, error);
    if (status == SMF_OK)
        status = compile_with(&toolchain, &request, &compiled, error);
    smf_toolchain_release(&toolchain);
    SMF_TRY(smf_sized_write(result, &compiled, sizeof compiled, "smf_compiled", error));
    return status;
}
