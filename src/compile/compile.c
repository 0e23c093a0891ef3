/* smf_compile: any CUDA source for one target. */
#include "base/sized.h"
#include "compile/toolchain.h"

static smf_status read_request(const smf_compile_request *given, smf_compile_request *request,
                               smf_error *error) {
    SMF_TRY(smf_sized_read(request, sizeof *request, given, "smf_compile_request", error));
    if (!request->source)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_compile needs a request with a source");
    for (size_t i = 0; i < request->option_count; i++)
        if (!request->options || !request->options[i])
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "option %zu of %zu is NULL", i, request->option_count);
    if (!request->file_name)
        request->file_name = "source.cu";
    return smf_compute_capability_resolve(NULL, request->target, &request->target, error);
}

static smf_status compile_with(smf_toolchain *toolchain, const smf_compile_request *request,
                               smf_compiled *result, smf_error *error) {
    smf_nvrtc_need need;
    smf_nvrtc *nvrtc = NULL;
    SMF_TRY(smf_nvrtc_need_of(request->target, 0, &need, error));
    SMF_TRY(smf_toolchain_choose(toolchain, &need, &nvrtc, error));
    SMF_TRY(smf_nvrtc_warm_up(nvrtc, error));
    smf_translation translation = {.source = request->source,
                                   .file_name = request->file_name,
                                   .target = request->target,
                                   .architecture_specific = request->architecture_specific,
                                   .options = request->options,
                                   .option_count = request->option_count};
    smf_status status = smf_nvrtc_compile(nvrtc, &translation, result, error);
    if (status != SMF_OK)
        smf_error_prefix(error, "%s for sm_%d: ", request->file_name, (int)request->target);
    return status;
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
