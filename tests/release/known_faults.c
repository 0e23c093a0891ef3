/* An engine of an earlier release says which of its kernels have a known fault, and a rebuild cures them. */
#include "base/arithmetic.h"
#include "support/support.h"

#define STORED "'" SMF_SOURCE_DIR "/tests/release/0.1.0/stored.engine'"

Test(known_faults, inspect_and_check_name_those_of_the_code_that_runs) {
    static const char *const commands[] = {"inspect " STORED, "inspect --json " STORED,
                                           "check --device h100 " STORED};
    for (size_t i = 0; i < SMF_COUNT_OF(commands); i++) {
        command_result result = run_command("smforge %s", commands[i]);
        cr_assert_eq(result.status, 0, "%s", result.err);
        ASSERT_CONTAINS(result.out, "attention, capped: kernels such as attention_prefill_wgmma_bf16");
        ASSERT_CONTAINS(result.out, "very large finite scores");
        ASSERT_CONTAINS(result.out, "norm, layer_norm: kernels such as norm_vector_bf16");
        ASSERT_CONTAINS(result.out, "a slot past the cache is dropped, unreported; rebuild the engine");
        cr_assert_null(strstr(result.out, "norm_vector_f16 have"), "f16 cannot overflow a norm's sums");
        cr_assert_null(strstr(result.out, "a large softcap"), "its cap is a small one");
    }
    cr_assert_eq(run_command("smforge check --strict --device h100 " STORED).status, 1);
    cr_assert_eq(run_command("smforge check --strict --device cpu " STORED).status, 0);
}

Test(known_faults, a_new_engine_has_none) {
    scratch_file("p.yaml", "targets: sm_75\ndtype: f32\nops:\n"
                           "  - {name: a, attention: {heads: 1, head_dim: 8, softcap: 1e7}}\n"
                           "  - {name: n, norm: {width: 64}}\n"
                           "  - {name: r, rotary: {heads: 1, head_dim: 8}}\n"
                           "  - {name: c, cache_write: {kv_heads: 1, head_dim: 8}}\n");
    command_result result =
        run_command("smforge build p.yaml -o e && smforge inspect e && smforge check e --strict --device t4");
    cr_assert(result.status == 0 && !strstr(result.out, "known fault"), "%s%s", result.out, result.err);
}
