/* Row operations from ops: and from a model, as plans show them. */
#include "base/arithmetic.h"
#include "support/support.h"

#include <smforge/config.h>

/* The text view of a plan for one target, whose model has these members besides 16 heads of size 64. */
static const char *plan_of_model(const char *type, const char *members, const char *settings) {
    scratch_file("config.json",
                 test_text("{\"model_type\": \"%s\", \"hidden_size\": 1024, \"num_attention_heads\": 16, "
                           "\"vocab_size\": 64, \"intermediate_size\": 512%s%s}",
                           type, *members ? ", " : "", members));
    command_result result = run_command(
        "smforge plan %s", scratch_file("p.yaml", test_text("targets: 90\nmodel: .\n%s", settings)));
    cr_assert_eq(result.status, 0, "%s", result.err);
    return result.out;
}

Test(profiles, a_model_gives_what_its_config_says) {
    /* Type, members, profile, and a line that the plan must have or, after a '!', must not. */
    static const char *const cases[][4] = {
        {"llama", "", "", "norm: f16 norm rms width=1024 heads=1 epsilon=1e-06\n"},
        {"llama", "\"rms_norm_eps\": 0.001", "", "epsilon=0.001\n"},
        {"llama", "\"num_key_value_heads\": 2", "", "rotary heads=16 kv_heads=2 dim=64 rotary_dim=64\n"},
        {"llama", "\"num_key_value_heads\": 2", "tensor_parallel: 4",
         "cache_write: f16 cache_write kv_heads=1 dim=64\n"},
        {"llama", "", "tensor_parallel: 4", "activation: f16 activation silu gated width=128\n"},
        {"llama", "", "", "!_norm:"},
        {"llama", "", "", "!quantize"},
        {"llama", "", "", "!warning"},
        {"llama", "", "dtype: fp8", "quantize_mlp_down: bf16 quantize width=512\n"},
        {"llama", "\"hidden_act\": \"relu2\"", "", "activation relu2 gated"},
        {"llama", "\"hidden_act\": \"mish\"", "", "no kernel computes the model's activation, 'mish'"},
        {"llama", "\"hidden_act\": \"mish\"", "", "!activation:"},
        {"qwen3", "\"num_key_value_heads\": 4", "tensor_parallel: 2",
         "k_norm: f16 norm rms width=128 heads=2 epsilon=1e-06\n"},
        {"olmo2", "", "tensor_parallel: 2", "q_norm: f16 norm rms width=1024 heads=1 epsilon=1e-05\n"},
        {"gemma", "\"hidden_act\": \"gelu\"", "", "activation gelu_tanh gated"},
        {"gemma3_text", "", "", "q_norm: f16 norm rms width=256 heads=16 epsilon=1e-06 1+weight\n"},
        {"cohere", "\"use_qk_norm\": true", "",
         "q_norm: f16 norm layer width=64 heads=16 epsilon=1e-05 weight-per-head\n"},
        {"cohere", "", "", "!_norm:"},
        {"phi", "", "", "rotary_dim=32\n"},
        {"phi3", "\"rope_parameters\": {\"partial_rotary_factor\": 0.75}", "", "rotary_dim=48\n"},
        {"gpt_neox", "\"rotary_pct\": 0.3", "", "would turn 19 of a head's 64 values"},
        {"gptj", "\"rotary_dim\": 16", "", "rotary_dim=16 interleaved\n"},
        {"gpt2", "", "", "activation gelu_tanh width=4096\n"},
        {"gpt2", "", "", "!rotary"},
        {"opt", "", "", "activation relu width="},
        {"bert", "", "", "norm layer width=1024 heads=1 epsilon=1e-12\n"},
        {"mixtral", "", "", "expert_activation: f16 activation silu gated width=512\n"},
        {"qwen2_moe", "\"shared_expert_intermediate_size\": 48", "",
         " activation: f16 activation silu gated width=48\n"},
        {"qwen2_moe", "\"decoder_sparse_step\": 2", "",
         "shared_expert_activation: f16 activation silu gated width=5632\n"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        const char *plan = plan_of_model(cases[i][0], cases[i][1], cases[i][2]), *line = cases[i][3];
        bool is_wanted = *line != '!';
        cr_assert_eq(strstr(plan, line + !is_wanted) != NULL, is_wanted, "%s: '%s' in:\n%s", cases[i][0],
                     line, plan);
    }
}

Test(profiles, wrong_operations_are_refused_with_the_cure) {
    static const char *const cases[][2] = {
        {"norm: {heads: 2}", "norm needs 'width'"},
        {"norm: {width: 8, eps: 1}", "did you mean 'epsilon'?"},
        {"norm: {width: 8, epsilon: 0}", "epsilon must be above 0"},
        {"norm: {width: 8, epsilon: 1e-50}", "within the range of fp32"},
        {"norm: {width: 8, type: batch}", "unknown type 'batch'; use one of rms, layer"},
        {"norm: {width: 8}, dtype: fp8", "norm cannot read fp8"},
        {"norm: {width: 8}, output_dtype: f32", "ask for an f32 result in the call"},
        {"norm: {width: 8}, quantize: {width: 8}", "either norm or quantize"},
        {"rope: {heads: 2}", "did you mean 'rotary'?"},
        {"rotary: {heads: 2, head_dim: 7}", "give an even rotary_dim"},
        {"rotary: {heads: 2, head_dim: 8, rotary_dim: 10}", "rotary_dim is 10"},
        {"activation: {width: 8}", "activation needs 'function'"},
        {"activation: {width: 8, function: tanh}", "use one of silu, gelu, gelu_tanh, relu"},
        {"activation: {width: 8, function: swiglu_oai}", "swiglu_oai needs an up to multiply"},
        {"activation: {width: 8, function: silu, interleaved: true}", "set gated: true"},
        {"cache_write: {head_dim: 8}", "cache_write needs 'kv_heads'"},
        {"cache_write: {kv_heads: 1, head_dim: 8}, weight_dtype: f32",
         "leave out weight_dtype, or set it to fp8"},
        {"norm: {width: 8}, weight_dtype: fp8", "all follow from its dtype"},
        {"quantize: {width: 0}", "width"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        command_result result = run_command(
            "smforge plan %s",
            scratch_file("p.yaml", test_text("targets: 86\nops: [{name: op, %s}]\n", cases[i][0])));
        cr_assert_neq(result.status, 0, "%s", cases[i][0]);
        ASSERT_CONTAINS(result.err, cases[i][1]);
    }
}

Test(profiles, a_field_of_another_kind_is_refused) {
    smf_error error;
    smf_config *config = NULL;
    ASSERT_OK(smf_config_create(&config, &error));
    smf_op_desc op = {
        .struct_size = sizeof op, .name = "a", .kind = SMF_OP_QUANTIZE, .width = 8, .gated = true};
    ASSERT_FAILS(smf_config_add_op(config, &op, &error), SMF_ERROR_ARGUMENT, "quantize has no gated");
    op.kind = SMF_OP_ACTIVATION;
    op.function = 9;
    ASSERT_FAILS(smf_config_add_op(config, &op, &error), SMF_ERROR_ARGUMENT, "function is 9");
    smf_config_destroy(config);
}

Test(profiles, tensor_cores_do_not_concern_them) {
    const char *path =
        scratch_file("p.yaml", "targets: gtx-1650\ndtype: f32\nops: [{name: a, norm: {width: 6}}]\n");
    command_result result = run_command("smforge plan --explain --strict %s", path);
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
    ASSERT_CONTAINS(result.out, "do not divide into runs of 4 values");
    cr_assert_null(strstr(result.out, "tensor"), "%s", result.out);
}
