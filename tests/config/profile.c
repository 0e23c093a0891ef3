/* What a profile's keys and the setters mean. */
#include "base/arithmetic.h"
#include "settled.h"

#include <glob.h>

static smf_error error;

Test(profile, the_examples_are_valid) {
    use_simulator("l4");
    glob_t found;
    cr_assert_eq(glob(SMF_SOURCE_DIR "/configs/*.yaml", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        smf_build_spec spec = {0};
        ASSERT_OK(settle_file(found.gl_pathv[i], &spec, &error));
        cr_assert_str_empty(joined(&spec.targets[0].warnings));
    }
    globfree(&found);
}

Test(profile, defaults) {
    smf_build_spec spec = settled("targets: sm_86\nops: {name: a, attention: {heads: 4, head_dim: 64}}\n");
    const smf_target_spec *target = &spec.targets[0];
    cr_assert(target->bit_exact && target->keep_ptx && !target->min_driver && !target->timings_path);
    cr_assert(target->max_tokens == 8192 && target->max_context == 32768);
    const smf_op_desc *op = &target->ops[0];
    cr_assert(op->input_dtype == SMF_DTYPE_F16 && op->weight_dtype == SMF_DTYPE_F16 &&
              op->output_dtype == SMF_DTYPE_F16);
    cr_assert(op->kv_heads == 4 && op->scale == 0.125 && !op->window && !op->non_causal);

    spec = settled("targets: sm_86\n" LLAMA);
    cr_assert_str_eq(spec.name, "llama");
    cr_assert(spec.targets[0].max_context == 8192 && spec.targets[0].ops[0].input_dtype == SMF_DTYPE_BF16);
}

static const char every_key[] =
    "version: 1\nname: é <b>\ntargets: [sm_90, sm_75]\n" LLAMA "dtype: f32\n"
    "prefix_continuation_bit_exact: false\nptx: false\n"
    "tokens: {max: 512, opt: [1, 256]}\ncontext: 1000\ntensor_parallel: 2\n"
    "require: [fp16, Float64]\nexclude: ['*_s2', x]\nmin_driver: 570\n"
    "timings: t.json\n"
    "overrides:\n"
    "  Turing: {dtype: f16, ptx: true, tokens: 128, context: 2000, require: [],\n"
    "           exclude: y, min_driver: 12.4, tensor_parallel: 4, timings: /u.json,\n"
    "           prefix_continuation_bit_exact: true}\n"
    "ops:\n"
    "  - {name: a, dtype: bf16, gemm: {n: 3, k: 5, output_dtype: f32}}\n"
    "  - name: b\n"
    "    attention: {heads: 6, kv_heads: 2, head_dim: 80, window: 7, scale: 0.5,\n"
    "                softcap: 30}\n"
    "  - {name: c, attention: {heads: 1, head_dim: 8, causal: false}}\n";

Test(profile, every_key_reaches_the_planner) {
    smf_build_spec spec = settled(every_key);
    cr_assert_str_eq(spec.name, "é <b>");
    const smf_target_spec *hopper = &spec.targets[1];
    cr_assert(!hopper->bit_exact && !hopper->keep_ptx && hopper->min_driver == 12080);
    cr_assert(hopper->max_tokens == 512 && hopper->max_context == 1000);
    cr_assert(hopper->typical_row_count == 2 && hopper->typical_rows[1] == 256);
    cr_assert(hopper->require.require_fp16 &&
              smf_capability_flags_has(hopper->require.require_flags, SMF_FLAG_FLOAT64));
    cr_assert_str_eq(joined(&hopper->exclude), "*_s2\nx\n");
    cr_assert_str_eq(hopper->timings_path, scratch_path("t.json"));
    cr_assert_eq(find_op(hopper, "attention")->heads, 16);
    const smf_op_desc *a = find_op(hopper, "a"), *b = find_op(hopper, "b");
    cr_assert(a->n == 3 && a->k == 5 && a->weight_dtype == SMF_DTYPE_BF16 &&
              a->output_dtype == SMF_DTYPE_F32);
    cr_assert(b->heads == 6 && b->kv_heads == 2 && b->head_dim == 80 && b->window == 7 && b->scale == 0.5 &&
              b->softcap == 30 && find_op(hopper, "c")->non_causal && b->input_dtype == SMF_DTYPE_F32);
}

Test(profile, an_override_replaces_each_setting_for_its_target_alone) {
    smf_build_spec spec = settled(every_key);
    const smf_target_spec *turing = &spec.targets[0];
    cr_assert(turing->bit_exact && turing->keep_ptx && turing->min_driver == 12040);
    cr_assert(turing->max_tokens == 128 && turing->typical_rows[1] == 128 && turing->max_context == 2000);
    cr_assert_not(turing->require.require_fp16);
    cr_assert_str_eq(joined(&turing->exclude), "y\n");
    cr_assert_str_eq(turing->timings_path, "/u.json");
    cr_assert_eq(find_op(turing, "attention")->heads, 8);
    cr_assert_eq(find_op(turing, "qkv")->input_dtype, SMF_DTYPE_F16);
    cr_assert_eq(find_op(turing, "a")->input_dtype, SMF_DTYPE_BF16);
    cr_assert_eq(find_op(&spec.cpu, "qkv")->input_dtype, SMF_DTYPE_F32);
}

Test(profile, fp8_means_scaled_gemms_and_sixteen_bits_elsewhere) {
    scratch_file("half.json",
                 "{\"model_type\": \"gpt2\", \"n_embd\": 64, \"n_head\": 1, \"dtype\": \"float16\"}");
    static const struct {
        const char *model;
        smf_dtype wide;
    } cases[] = {{LLAMA, SMF_DTYPE_BF16}, {"model: half.json\n", SMF_DTYPE_F16}};
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_build_spec spec = settled(test_text("targets: l4\ndtype: fp8\n%s", cases[i].model));
        const smf_op_desc *qkv = find_op(spec.targets, "qkv"),
                          *attention = find_op(spec.targets, "attention");
        cr_assert(qkv->input_dtype == SMF_DTYPE_FP8_E4M3 && qkv->weight_dtype == SMF_DTYPE_FP8_E4M3);
        cr_assert(qkv->scales == SMF_SCALES_TOKEN_CHANNEL && qkv->output_dtype == cases[i].wide);
        cr_assert(attention->input_dtype == cases[i].wide && attention->scales == SMF_SCALES_NONE);
    }
}

Test(profile, typical_rows_raise_the_default_limit) {
    cr_assert_eq(settled("targets: 86\ntokens: {opt: 16384}\n" ONE_OP).targets[0].max_tokens, 16384);
}

Test(profile, settings_without_effect_are_pointed_out) {
    smf_build_spec spec =
        settled("targets: 86\ntensor_parallel: 2\noverrides: {75: {ptx: no}, Ampere: {}}\n" ONE_OP);
    const char *warnings = joined(&spec.targets[0].warnings);
    ASSERT_CONTAINS(warnings, "override for sm_75 has no effect");
    ASSERT_CONTAINS(warnings, "tensor_parallel has no effect");
    cr_assert_eq(spec.targets[0].warnings.count, 2, "%s", warnings);
}

Test(profile, an_override_that_names_another_card_is_pointed_out) {
    ASSERT_CONTAINS(joined(&settled("targets: a10\noverrides: {rtx-3090: {}}\n" ONE_OP).targets->warnings),
                    "RTX 3090 applies to all of sm_86, and so to this plan for NVIDIA A10");
    cr_assert_eq(settled("targets: a10\noverrides: {a10: {}}\n" ONE_OP).targets->warnings.count, 0);
}

Test(profile, mistakes_give_the_place_and_the_cure) {
    static const char *const cases[][2] = {
        {"targets: 86\ndtpye: f16\n", ":2:1: unknown key 'dtpye' in the profile; did you mean 'dtype'?"},
        {"max_model_len: 4\n", "did you mean 'context'?"},
        {"Targets: 86\n", "did you mean 'targets'?"},
        {"colour: red\n", "the keys here are version, name, targets"},
        {"tokens: {mx: 4}\n", ":1:10: unknown key 'mx' in tokens; did you mean 'max'?"},
        {"tokens: {max:4}\n", "put a space after the colon"},
        {"tokens: {max: 4, opt: [1, 8]}\n", "tokens.opt has 8 rows, more than tokens.max of 4"},
        {"dtype: bf61\n", ":1:8: unknown dtype 'bf61'; did you mean 'bf16'?"},
        {"dtype:\n", "dtype has no value"},
        {"context: 0\n", ":1:10: context must be a whole number from 1 to 16777216, not '0'"},
        {"context: [1]\n", "not a list"},
        {"ptx: maybe\n", "ptx must be true or false, not 'maybe'"},
        {"require: [fp16, tensorcore]\n", ":1:17: unknown requirement 'tensorcore'; did you mean"},
        {"min_driver: latest\n", ":1:13: 'latest' is not a driver version"},
        {"min_driver: 86\n", "'86' is not a driver version"},
        {"novelty: 1\nversion: 2\n", ":2:10: this profile has version 2"},
        {"name: \"a\\nb\"\n", "'a\\x0Ab' cannot name an engine"},
        {"overrides: {sm_75: {targets: 80}}\n", "unknown key 'targets' in sm_75"},
        {"overrides: {dtype: f16}\n", ":1:13: unknown target or device 'dtype'"},
        {"overrides: {current: {}}\n", "an override names a target"},
        {"overrides: {cpu: {}}\n", "the CPU takes the base settings"},
        {"overrides:\n  Ampere: {}\n  8.6: {}\n", ":3:3: sm_86 already has an override on line 2"},
        {"targets: 86\n", "nothing to build"},
        {"targets: 86\nmodel: gone\n", ":2:8: cannot open the model config"},
        {"targets: 86\nmodel: meta-llama/Llama-3.1-8B\n", "smforge downloads nothing"},
        {"targets: 86\nmodel: ~/config.json\n", "~ and $ are not expanded"},
        {"targets: 86\nmodel: models\\a.json\n", "separate its folders with /"},
        {"{\"model_type\": \"llama\"}", "a model's config, not a profile"},
        {"- targets\n", "the profile must be a mapping"},
        {"# nothing\n", "the profile is empty"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

Test(profile, a_wrong_operation_gives_the_place_and_the_cure) {
    static const char *const cases[][2] = {
        {"{name: a}", ":4:5: this operation needs gemm"},
        {"{gemm: {n: 1, k: 1}}", "needs a name"},
        {"{name: a, gemm: {n: 1}}", ":4:21: gemm needs 'k'"},
        {"{name: a, gemm: {m: 1, n: 1, k: 1}}", "each call gives its own rows"},
        {"{name: a, gemm: {n: 1, k: 1}, attention: {}}", "either gemm or attention"},
        {"{name: a, dtype: f16, gemm: {n: 1, k: 1, dtype: f32}}", "given twice"},
        {"{name: a, output_dtype: fp8, gemm: {n: 1, k: 1}}", "output cannot be fp8"},
        {"{name: a, attention: {heads: 6, kv_heads: 4, head_dim: 8}}", "multiple of kv_heads (4)"},
        {"{name: a, attention: {heads: 1, head_dim: 8, scale: 0}}", "scale must be above 0"},
        {"{name: a, attention: {heads: 1, head_dim: 8, scale: .nan}}", "a finite number"},
        {"{name: a, attention: {heads: 1, head_dim: 8, softcap: -1}}", "must be positive"},
        {"{name: a, attention: {heads: 1, head_size: 8}}", "did you mean 'head_dim'?"},
        {"{name: a, attention: {heads: 1, head_dim: 8, spans: yes, causal: no}}", "extend a causal mask"},
        {"{name: a, attention: {heads: 1, head_dim: 8, spans: yes, chunk: 4}}", "spans within chunks"},
        {"{name: ../a, gemm: {n: 1, k: 1}}", "cannot name an operation"},
        {"{name: 'a*/<b>', gemm: {n: 1, k: 1}}", "cannot name an operation"},
        {"{name: qkv, gemm: {n: 1, k: 1}}", ":4:5: the model already has an operation named 'qkv'"},
        {"&a {name: a, gemm: {n: 1, k: 1}}\n  - *a", ":5:5: there is already an operation named 'a'"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        assert_refused(test_text("targets: 86\n" LLAMA "ops:\n  - %s\n", cases[i][0]), cases[i][1]);
}
