/* The conversation with the PyTorch script, with shell scripts in the interpreter's place. */
#include "bench/bed.h"
#include "bench/peers/peer.h"

#include <stdlib.h>
#include <sys/stat.h>

static void *state;
static char version[BENCH_VERSION_SIZE];
static bench_contender contender;
static bench_work work = {
    .call.desc = {.input_dtype = SMF_DTYPE_BF16, .heads = 32, .kv_heads = 8, .head_dim = 128},
    .sizes.groups = {{2, 1024, 1024}},
    .copies = 5};

static void release(void) {
    bench_pytorch.close(state);
    free(state);
}

TestSuite(pytorch, .fini = release);

static smf_status open_with(const char *python) {
    state = calloc(1, bench_pytorch.state_size);
    return bench_pytorch.open(state, &rig, python, version, &error);
}

static smf_status open_script(const char *body) {
    const char *path = scratch_file("python", test_text("#!/bin/sh\n%s\n", body));
    cr_assert_eq(chmod(path, 0700), 0);
    return open_with(path);
}

static smf_status enter(void) {
    return bench_pytorch.enter(state, &rig, &work, &contender, &error);
}

Test(pytorch, its_rounds_join_the_race) {
    ASSERT_OK(open_script("echo chatter; echo ok PyTorch 9; read -r line; echo \"ok $line\"\n"
                          "while read -r line; do echo ok 2.5e-05; done"));
    cr_assert_str_eq(version, "PyTorch 9");
    ASSERT_OK(enter());
    cr_assert_str_eq(contender.name, "prepare bf16 2 1024 1024 32 8 128 1 5");
    ASSERT_OK(bench_race(&rig, &contender, 1, BENCH_COMPARE, &error));
    cr_assert_eq(contender.seconds, 2.5e-5);
}

Test(pytorch, a_grouped_gemm_is_described_in_bf16_only) {
    ASSERT_OK(open_script("echo ok 1; read -r line; echo \"ok $line\""));
    work.call.desc = (smf_op_desc){.kind = SMF_OP_GROUPED_GEMM, .n = 96, .k = 64, .experts = 8, .top_k = 2};
    work.call.shape.rows = 7;
    ASSERT_FAILS(enter(), SMF_ERROR_UNSUPPORTED, "bf16");
    work.call.desc.input_dtype = SMF_DTYPE_BF16;
    ASSERT_OK(enter());
    cr_assert_str_eq(contender.name, "grouped 7 2 8 96 64 5");
}

Test(pytorch, a_recurrence_is_described_with_its_rule) {
    ASSERT_OK(open_script("echo ok 1; read -r line; echo \"ok $line\""));
    work.call.desc.kind = SMF_OP_RECURRENCE, work.call.desc.rule = SMF_RULE_MAMBA2,
    work.call.desc.value_dim = 64;
    ASSERT_OK(enter());
    cr_assert_str_eq(contender.name, "recurrence bf16 0 2 1024 32 8 128 64 5");
}

Test(pytorch, latent_attention_is_described_in_its_expanded_form) {
    ASSERT_OK(open_script("echo ok 1; read -r line; echo \"ok $line\""));
    work.call.desc = (smf_op_desc){.kind = SMF_OP_LATENT_ATTENTION,
                                   .input_dtype = SMF_DTYPE_BF16,
                                   .heads = 16,
                                   .head_dim = 576,
                                   .latent_dim = 512};
    work.sizes.groups[0] = (bench_group){2, 1, 300};
    ASSERT_FAILS(enter(), SMF_ERROR_UNSUPPORTED, "whole prompts");
    work.sizes.groups[0].query_len = 300;
    ASSERT_OK(enter());
    cr_assert_str_eq(contender.name, "prepare bf16 2 300 300 16 16 192 1 5 128");
}

Test(pytorch, refusals_and_an_early_end_are_reasons) {
    ASSERT_OK(open_script("echo ok 1; read -r line; echo no kernel fits; read -r line"));
    work.call.desc.window = 1000;
    ASSERT_FAILS(enter(), SMF_ERROR_UNSUPPORTED, "no window");
    work.call.desc.window = 1024;
    ASSERT_FAILS(enter(), SMF_ERROR_UNSUPPORTED, "kernel fits");
    ASSERT_FAILS(enter(), SMF_ERROR_UNSUPPORTED, "ended");
    ASSERT_FAILS(enter(), SMF_ERROR_UNSUPPORTED, "ended");
}

Test(pytorch, ending_in_a_race_only_takes_it_out) {
    ASSERT_OK(open_script("echo ok 1; read -r line; echo ok flash; read -r line; echo ok 0.5"));
    ASSERT_OK(enter());
    ASSERT_OK(bench_race(&rig, &contender, 1, BENCH_COMPARE, &error));
    cr_assert(contender.standing == BENCH_DECLINED && contender.seconds == 0);
}

Test(pytorch, a_missing_interpreter_names_the_option) {
    ASSERT_FAILS(open_with(scratch_path("none")), SMF_ERROR_SYSTEM, "--python");
}

Test(pytorch, the_real_script_says_when_pytorch_is_missing) {
    if (run_command("python3 -V").status != 0)
        cr_skip("python3 is not installed");
    ASSERT_FAILS(open_script("exec python3 -I -S \"$@\""), SMF_ERROR_UNSUPPORTED, "No module named 'torch'");
}
