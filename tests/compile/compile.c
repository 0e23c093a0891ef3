#include "compile/cubin.h"
#include "support/support.h"

#include <smforge/builder.h>

#include <stdlib.h>

static smf_error error;
static smf_compiled result = {.struct_size = sizeof result};
static const char *const options[] = {"-DVALUE=41"};
static smf_compile_request request = {.struct_size = sizeof request,
                                      .source =
                                          "extern \"C\" __global__ void fill(int *p) {\n*p = VALUE + 1;\n}",
                                      .file_name = "mine.cu",
                                      .target = SMF_CC_SM86,
                                      .options = options,
                                      .option_count = 1};

static void release_result(void) {
    smf_compiled_release(&result);
}

TestSuite(compile, .fini = release_result);

Test(compile, gives_a_cubin_and_ptx) {
    ASSERT_OK(smf_compile(&request, &result, &error));
    ASSERT_CONTAINS(result.ptx, ".target sm_86");
    ASSERT_CONTAINS(result.ptx, ", 42;");
    smf_cubin_resources used;
    ASSERT_OK(smf_cubin_read(result.cubin, result.cubin_bytes, "fill", &used, &error));
    cr_assert(used.registers > 0 && used.stack_bytes == 0 && used.shared_bytes == 0);

    for (size_t size = 1; size < result.cubin_bytes / 2; size++) {
        void *cut = memcpy(malloc(size), result.cubin, size);
        cr_assert_eq(smf_cubin_read(cut, size, "fill", &used, NULL), SMF_ERROR_COMPILER);
        free(cut);
    }
}

Test(compile, an_error_shows_the_callers_file_and_line) {
    request.option_count = 0;
    ASSERT_FAILS(smf_compile(&request, &result, &error), SMF_ERROR_COMPILER, "mine.cu(2): error");
    ASSERT_CONTAINS(result.log, "VALUE");
    cr_assert(!result.cubin && !result.ptx);
}

Test(compile, current_resolves_through_the_driver) {
    use_simulator("l4");
    request.target = SMF_CC_CURRENT;
    ASSERT_OK(smf_compile(&request, &result, &error));
    ASSERT_CONTAINS(result.ptx, ".target sm_89");
}

Test(compile, bad_requests_are_refused) {
    request.target = (smf_compute_capability)70;
    ASSERT_FAILS(smf_compile(&request, &result, &error), SMF_ERROR_ARGUMENT,
                 "cannot compile for the target sm_70");
    request.options = NULL;
    ASSERT_FAILS(smf_compile(&request, &result, &error), SMF_ERROR_ARGUMENT, "option 0 of 1 is NULL");
    ASSERT_FAILS(smf_compile(NULL, &result, &error), SMF_ERROR_ARGUMENT, "a request with a source");
    ASSERT_FAILS(smf_compile(&request, NULL, &error), SMF_ERROR_ARGUMENT, "is NULL");
}
