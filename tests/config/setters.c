/* Configuring without a file. */
#include "config/limits.h"
#include "settled.h"

#include <stdlib.h>

static smf_error error;

static smf_config *parsed(const char *profile) {
    smf_config *config = NULL;
    ASSERT_OK(smf_config_parse(profile, strlen(profile), NULL, NULL, &config, &error));
    return config;
}

/* Settles the configuration and destroys it, to show that the result does not depend on it. */
static smf_build_spec finish(smf_config *config) {
    smf_build_spec spec = {0};
    ASSERT_OK(settle_config(config, &spec, &error));
    smf_config_destroy(config);
    return spec;
}

Test(setters, build_a_configuration_without_a_file) {
    smf_config *config = NULL;
    smf_build_spec spec = {0};
    ASSERT_OK(smf_config_create(&config, &error));
    ASSERT_FAILS(settle_config(config, &spec, &error), SMF_ERROR_INPUT, "no target was given");
    const smf_compute_capability targets[] = {SMF_CC_SM90, SMF_CC_SM80, SMF_CC_SM90};
    ASSERT_OK(smf_config_set_compute_capabilities(config, targets, 3, &error));
    char name[] = "mine";
    smf_op_desc op = {.struct_size = sizeof op, .name = name, .kind = SMF_OP_GEMM, .n = 8, .k = 16};
    ASSERT_OK(smf_config_add_op(config, &op, &error));
    ASSERT_OK(smf_config_set_name(config, name, &error));
    name[0] = 'w';
    ASSERT_OK(settle_config(config, &spec, &error));
    smf_config_destroy(config);
    cr_assert_str_eq(target_names(&spec), "sm_80 sm_90");
    cr_assert_str_eq(spec.name, "mine");
    cr_assert_not_null(find_op(&spec.targets[1], "mine"));
}

Test(setters, win_over_the_profile_and_its_overrides) {
    smf_config *config = NULL;
    smf_build_spec spec = {0};
    const char *path = scratch_file("p.yaml", "targets: 75\nmodel: gone.json\ncontext: 99\n"
                                              "overrides: {75: {dtype: f16, tokens: 5}}\n");
    ASSERT_OK(smf_config_load(path, &config, &error));
    ASSERT_OK(smf_config_set_model(config, LLAMA_PATH, &error));
    ASSERT_OK(smf_config_set_dtype(config, SMF_DTYPE_F32, &error));
    ASSERT_OK(smf_config_set_limits(config, 77, 0, &error));
    ASSERT_OK(smf_config_set_prefix_continuation_bit_exact(config, false, &error));
    ASSERT_OK(settle_config(config, &spec, &error));
    smf_config_destroy(config);
    const smf_target_spec *target = &spec.targets[0];
    cr_assert(target->ops[0].input_dtype == SMF_DTYPE_F32 && !target->bit_exact);
    cr_assert(target->max_tokens == 77 && target->max_context == 99);
}

Test(setters, refuse_wrong_arguments_and_change_nothing) {
    smf_config *config = NULL;
    smf_build_spec spec = {0};
    ASSERT_OK(smf_config_load(scratch_file("p.yaml", "targets: 86\n" LLAMA), &config, &error));
    const smf_compute_capability wrong[] = {SMF_CC_SM80, SMF_CC_NONE, SMF_CC_CURRENT, SMF_CC_SM80, 85};
    ASSERT_FAILS(smf_config_set_compute_capabilities(config, wrong, 2, &error), SMF_ERROR_INPUT, "no target");
    ASSERT_FAILS(smf_config_set_compute_capabilities(config, wrong + 2, 2, &error), SMF_ERROR_INPUT, "alone");
    ASSERT_FAILS(smf_config_set_compute_capabilities(config, wrong + 4, 1, &error), SMF_ERROR_INPUT,
                 "nearest");
    ASSERT_FAILS(smf_config_set_model(config, scratch_path(""), &error), SMF_ERROR_INPUT, "config.json");
    ASSERT_FAILS(smf_config_set_dtype(config, 9, &error), SMF_ERROR_ARGUMENT, "not an smf_dtype");
    ASSERT_FAILS(smf_config_set_limits(config, 1, -1, &error), SMF_ERROR_ARGUMENT, "context");
    ASSERT_FAILS(smf_config_set_name(config, NULL, &error), SMF_ERROR_ARGUMENT, "NULL");
    smf_op_desc op = {.struct_size = sizeof op, .name = "a", .n = 1};
    ASSERT_FAILS(smf_config_add_op(config, &op, &error), SMF_ERROR_ARGUMENT, "kind must be");
    op.kind = SMF_OP_GEMM;
    ASSERT_FAILS(smf_config_add_op(config, &op, &error), SMF_ERROR_ARGUMENT, "a: k is 0");
    op.k = op.heads = 1;
    ASSERT_FAILS(smf_config_add_op(config, &op, &error), SMF_ERROR_ARGUMENT, "gemm has no heads");
    ASSERT_OK(settle_config(config, &spec, &error));
    smf_config_destroy(config);
    cr_assert_str_eq(target_names(&spec), "sm_86");
    cr_assert(spec.targets[0].op_count == 10 && spec.targets[0].max_tokens == 8192);
}

/* The digest covers every setting of every target, and merge relies on that. */
Test(setters, give_what_the_profiles_keys_give) {
    smf_build_spec expected =
        finish(parsed("targets: [75, 90]\n" LLAMA
                      "tokens: {max: 512, opt: [1, 256]}\ntensor_parallel: 2\nvocab_multiple: 7\nptx: false\n"
                      "kv_cache_dtype: fp8\n"
                      "require: [fp16, Float64]\nexclude: ['*_s2', x]\nmin_driver: 570\ntimings: t.json\n"
                      "overrides: {Turing: {dtype: f16, ptx: true}}\n"));
    smf_config *config = NULL;
    const char *model = read_text_file(LLAMA_PATH);
    ASSERT_OK(smf_config_create(&config, &error));
    ASSERT_OK(smf_config_set_targets(config, "75, 90", &error));
    ASSERT_OK(smf_config_set_model_json(config, test_text("%sjunk", model), strlen(model), &error));
    ASSERT_OK(smf_config_set_override(config, "Turing", "{context: 5}", &error));
    ASSERT_OK(smf_config_set_override(config, "t4", "dtype: f16\nptx: true\n", &error));
    ASSERT_OK(smf_config_set_limits(config, 512, 0, &error));
    ASSERT_OK(smf_config_set_opt_tokens(config, (const int64_t[]){1, 256}, 2, &error));
    ASSERT_OK(smf_config_set_tensor_parallel(config, 2, &error));
    ASSERT_OK(smf_config_set_kv_cache_dtype(config, SMF_DTYPE_FP8_E4M3, &error));
    ASSERT_OK(smf_config_set_vocab_multiple(config, 7, &error));
    ASSERT_OK(smf_config_set_ptx(config, false, &error));
    ASSERT_OK(smf_config_set_require(config, "fp16, Float64", &error));
    ASSERT_OK(smf_config_set_exclude(config, (const char *const[]){"*_s2", "x"}, 2, &error));
    ASSERT_OK(smf_config_set_min_driver(config, "12.8", &error));
    ASSERT_OK(smf_config_set_timings(config, "t.json", &error));
    smf_build_spec spec = finish(config);
    cr_assert_eq(spec.profile_digest, expected.profile_digest);
    cr_assert(spec.targets[0].keep_ptx && !spec.targets[1].keep_ptx);
    cr_assert_eq(find_op(&spec.targets[1], "qkv")->n, 3072);
    cr_assert_str_eq(spec.targets[1].timings_path, "t.json");
}

Test(setters, take_back_what_the_profile_set) {
    smf_config *config = parsed("targets: 90\n" ONE_OP
                                "tokens: {opt: 7}\nrequire: fp8\nexclude: x\nmin_driver: 570\ntimings: t\n");
    ASSERT_OK(smf_config_set_opt_tokens(config, NULL, 0, &error));
    ASSERT_OK(smf_config_set_require(config, "", &error));
    ASSERT_OK(smf_config_set_exclude(config, NULL, 0, &error));
    ASSERT_OK(smf_config_set_min_driver(config, NULL, &error));
    ASSERT_OK(smf_config_set_timings(config, NULL, &error));
    cr_assert_eq(finish(config).profile_digest, finish(parsed("targets: 90\n" ONE_OP)).profile_digest);
}

Test(setters, refuse_wrong_settings_and_change_nothing) {
    smf_config *config = parsed("targets: 86\n" LLAMA);
    ASSERT_FAILS(smf_config_set_opt_tokens(config, (const int64_t[]){1, 0}, 2, &error), SMF_ERROR_ARGUMENT,
                 "tokens.opt is 0");
    ASSERT_FAILS(smf_config_set_tensor_parallel(config, 0, &error), SMF_ERROR_ARGUMENT, "from 1 to 1024");
    ASSERT_FAILS(smf_config_set_require(config, "fp16 tensorcore", &error), SMF_ERROR_INPUT, "did you mean");
    ASSERT_FAILS(smf_config_set_exclude(config, (const char *const[]){"a", NULL}, 2, &error),
                 SMF_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(smf_config_set_min_driver(config, "470", &error), SMF_ERROR_INPUT, "needs driver 525");
    ASSERT_FAILS(smf_config_set_model_json(config, "{", 1, &error), SMF_ERROR_INPUT, "config.json:1:2");
    ASSERT_FAILS(smf_config_set_override(config, "86", "{ptx: no, dtpye: f16}", &error), SMF_ERROR_INPUT,
                 "override:1:11: unknown key 'dtpye' in 86");
    ASSERT_FAILS(smf_config_set_override(config, "86 banana", "{ptx: no}", &error), SMF_ERROR_INPUT,
                 "banana");
    cr_assert_eq(finish(config).profile_digest, finish(parsed("targets: 86\n" LLAMA)).profile_digest);
}

Test(parse, takes_a_size_a_name_and_a_folder) {
    static const char profile[] = "targets: 86\nmodel: models/llama-3-8b.json\nnot read",
                      utf16[] = "\xFF\xFE[\0]\0";
    smf_config *config = NULL;
    ASSERT_OK(
        smf_config_parse(profile, strlen(profile) - 8, NULL, SMF_SOURCE_DIR "/configs", &config, &error));
    cr_assert_not_null(find_op(finish(config).targets, "qkv"));
    ASSERT_FAILS(smf_config_parse(utf16, 6, "request 7", NULL, &config, &error), SMF_ERROR_INPUT,
                 "request 7:1:1: the profile must be a mapping of keys to values, not a list");
    cr_assert_null(config);
    ASSERT_FAILS(smf_config_parse(utf16 + 2, 4, "request 7", NULL, &config, &error), SMF_ERROR_INPUT,
                 "with `iconv -f ENCODING -t UTF-8`");
    ASSERT_FAILS(smf_config_parse(profile, SMF_LIMIT_YAML_BYTES + 1, NULL, NULL, &config, &error),
                 SMF_ERROR_INPUT, "larger than the limit");
}

Test(cpu_target, builds_and_verifies_without_nvrtc) {
    setenv("SMFORGE_NVRTC", scratch_path("absent"), 1);
    scratch_file("p.yaml", "targets: 86\n" ONE_OP);
    cr_assert_eq(run_command("smforge build p.yaml -o gpu.engine --no-cache").status, 3);
    command_result result =
        run_command("smforge build p.yaml --target CPU -o cpu.engine && smforge verify cpu.engine --on cpu");
    cr_assert_eq(result.status, 0, "%s", result.err);
    cr_assert_eq(run_command("smforge check cpu.engine --device l4").status, 1);
}

Test(cpu_target, adds_nothing_to_gpu_targets_and_takes_no_cuda_code) {
    cr_assert_str_eq(target_names((smf_build_spec[]){settled("targets: [cpu, 86]\n" ONE_OP)}), "sm_86");
    scratch_file("k.cu", "");
    smf_build_spec spec = settled("targets: cpu\nkernels: {name: k, source: k.cu}\n" ONE_OP);
    ASSERT_CONTAINS(joined(&spec.cpu.warnings), "leaves out");
    assert_refused("targets: cpu\nkernels: {name: k, source: k.cu}\n", "needs a GPU target");
    assert_refused("kernels: {name: k, source: k.cu, targets: cpu}\n", "cannot run on the CPU");
}
