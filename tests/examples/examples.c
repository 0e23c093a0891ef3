#include "support/support.h"

#include <stdlib.h>

static void without_gpu(void) {
    setenv("SMFORGE_DRIVER", "/absent/libcuda.so.1", 1);
}

TestSuite(examples, .init = without_gpu);

static command_result assert_right(const char *command, const char *device, const char *via) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, 0, "%s", result.err);
    ASSERT_CONTAINS(result.out, device);
    ASSERT_CONTAINS(result.out, test_text("%s): the result is right", via));
    return result;
}

Test(examples, load_takes_the_first_gpu_that_the_engine_serves_else_the_cpu) {
    scratch_file("small.yaml",
                 "targets: sm_89\ntokens: {max: 16}\n"
                 "ops: [{name: up, gemm: {n: 72, k: 256}}, {name: down, dtype: fp8, gemm: {n: 40, k: 256}}]");
    command_result built = run_command("smforge build small.yaml -o small.engine");
    cr_assert_eq(built.status, 0, "%s", built.err);
    ASSERT_CONTAINS(assert_right("example-load small.engine up", "up on ", "cpu").err, "not using a GPU");

    use_simulator("t4,l4");
    ASSERT_CONTAINS(assert_right("example-load small.engine up", "L4", "ptx").err, "add sm_75 to targets");
    assert_right("example-load small.engine down", "L4", "ptx");
    command_result wrong = run_command("example-load small.engine dwon");
    cr_assert_eq(wrong.status, 1);
    ASSERT_CONTAINS(wrong.err, "no operation 'dwon'");
}

Test(examples, jit_compiles_for_the_current_gpu_else_runs_on_the_cpu) {
    assert_right("example-jit", "project on ", "cpu");
    use_simulator("rtx-3090");
    assert_right("example-jit", "RTX 3090", "ptx");
}

Test(examples, each_public_header_stands_alone_in_c_and_cpp) {
    const char *const languages[] = {"c -std=c11", "c++ -std=c++11"};
    if (run_command("echo | " SMF_C_COMPILER " -fsyntax-only -x c++ -").status != 0)
        cr_skip_test("there is no C++ compiler");
    for (int i = 0; i < 2; i++) {
        command_result result =
            run_command("cp -r '%s/include' . && " SMF_C_COMPILER " -x %s -Iinclude -fsyntax-only "
                        "-H -Wall -Wextra -Wpedantic -Werror include/smforge/*.h",
                        SMF_SOURCE_DIR, languages[i]);
        cr_assert_eq(result.status, 0, "%s", result.err);
        cr_assert_null(strstr(result.err, "cuda"), "a public header includes one of CUDA's");
    }
}
