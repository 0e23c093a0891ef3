/* verify on quantised weights. Every variant of every format would take too long here, so each format has
 * all of its variants on one target; tools/gpu-report has the whole table. */
#include "verify/engines.h"

#define EVERY_FORMAT SMF_SOURCE_DIR "/tools/verify/report/variants-packed.yaml"

/* `ops` is a regular expression for the operations' names. */
static void assert_verified(const char *ops, const char *build_options) {
    command_result result = run_command("sed -E '/name: /{/name: (%s),/!d}' '" EVERY_FORMAT "' >p.yaml && "
                                        "smforge build p.yaml %s -o e --quiet && smforge verify e",
                                        ops, build_options);
    cr_expect_eq(result.status, 0, "%s %s: %s%s", ops, build_options, result.out, result.err);
}

Test(packed, every_format_on_the_cpu) {
    assert_verified(".*", "--target cpu");
}

Test(slow_packed, every_variant_of_each_format_on_some_target) {
    assert_verified("int8|w8a8", "--every-variant --target sm_75");
    assert_verified("gptq|mxfp4", "--every-variant --target sm_86");
    assert_verified("awq|fp8_block", "--every-variant --target sm_90");
    assert_verified("fp8_block", "--every-variant --target sm_100");
    assert_verified("fp8|nvfp4|mxfp8", "--every-variant --target sm_120");
}

Test(slow_packed, without_tensor_cores_for_x) {
    assert_verified("awq|gptq|fp8_block|nvfp4", "--target sm_75 --dtype f32");
}
