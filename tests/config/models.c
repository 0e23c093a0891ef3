/* Hugging Face configs. */
#include "base/arithmetic.h"
#include "config/document/document.h"
#include "ops/kind.h"
#include "settled.h"

#include <inttypes.h>
#include <math.h>

static smf_error error;

static double number_at(const smf_node *map, const char *key, size_t index) {
    smf_node item = smf_node_item(smf_node_find(map, key), index);
    double number = 0;
    ASSERT_OK(smf_node_real(&item, &number, &error));
    return number;
}

/* Other kinds are compared with transformers' classes, under oracle/. */
static bool is_product(const smf_op_desc *op) {
    return op->kind <= SMF_OP_ATTENTION && strcmp(op->name, "shared_expert_gate") != 0;
}

static void assert_shapes(const smf_target_spec *target, const smf_node *expected) {
    const smf_node *gemms = smf_node_find(expected, "gemm"), *heads = smf_node_find(expected, "attention");
    bool is_causal = false;
    ASSERT_OK(smf_node_bool(smf_node_find(heads, "causal"), &is_causal, &error));
    size_t windows = 0, products = 0;
    for (const smf_op_desc *op = target->ops; op < target->ops + target->op_count; op++) {
        if (!is_product(op))
            continue;
        products++;
        bool agrees;
        if (op->kind == SMF_OP_GEMM)
            agrees = smf_node_find(gemms, op->name) && op->n == number_at(gemms, op->name, 0) &&
                     op->k == number_at(gemms, op->name, 1);
        else
            agrees = (strcmp(op->name, "attention") == 0) == (windows == 0) &&
                     op->window == number_at(heads, "windows", windows++) &&
                     op->heads == number_at(heads, "heads", 0) &&
                     op->kv_heads == number_at(heads, "kv_heads", 0) &&
                     op->head_dim == number_at(heads, "head_dim", 0) &&
                     op->softcap == number_at(heads, "softcap", 0) &&
                     fabs(op->scale - number_at(heads, "scale", 0)) < 1e-15 && op->non_causal != is_causal;
        cr_assert(agrees, "%s of %s", op->name, expected->key);
    }
    cr_assert_eq(products, gemms->count + smf_node_find(heads, "windows")->count, "%s", expected->key);
}

Test(models, real_configs_give_the_shapes_that_transformers_builds) {
    smf_arena arena = {0};
    smf_node all;
    ASSERT_OK(smf_json_load(shared_path("data/model-shapes.json"), "shapes", &arena, &all, &error));
    cr_assert_gt(all.count, 0);
    for (const smf_node *expected = all.items; expected < all.items + all.count; expected++) {
        const char *profile = test_text("targets: 86\nmodel: '%s'\n",
                                        shared_path(test_text("data/models/%s.json", expected->key)));
        if (!smf_node_find(expected, "other"))
            assert_shapes(settled(profile).targets, expected);
    }
    smf_arena_release(&arena);
}

/* Writes a config.json of 16 heads of size 64 plus these members, with single quotes for double ones. */
static const char *profile_for(const char *type, const char *members) {
    char *json = (char *)test_text(
        "{'model_type': '%s', 'hidden_size': 1024, 'num_attention_heads': 16,\n%s}", type, members);
    for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    scratch_file("config.json", json);
    return "targets: 86\nmodel: .\n";
}

static const char *shape_text(const smf_target_spec *target) {
    const char *text = " ";
    for (const smf_op_desc *op = target->ops; op < target->ops + target->op_count; op++)
        text =
            !is_product(op) ? text
            : op->kind == SMF_OP_GEMM
                ? test_text("%s%s=%" PRId64 "x%" PRId64 " ", text, op->name, op->n, op->k)
                : test_text("%s%s=%d/%dx%d,w%d,s%g,c%g%s ", text, op->name, op->heads, op->kv_heads,
                            op->head_dim, op->window, op->scale, op->softcap, op->non_causal ? ",both" : "");
    return text;
}

#define QWEN_WINDOW "'num_key_value_heads': 2, 'sliding_window': 99, 'num_hidden_layers': 4, "

Test(models, each_familys_switches_are_obeyed) {
    static const char *const cases[][3] = {
        /* An absent key takes the family's default, and a null one does not. */
        {"mistral", "", " attention=16/8x64,w4096,s0.125,c0 attn_out"},
        {"mistral", "'num_key_value_heads': null, 'sliding_window': null", " attention=16/16x64,w0,"},
        {"gemma2", "'attn_logit_softcapping': null, 'query_pre_attn_scalar': 16", "=16/4x256,w0,s0.25,c0 "},
        {"llama", "'sliding_window': 8", ",w0,s0.125,c0 attn_out"},
        {"qwen2", QWEN_WINDOW "'max_window_layers': 2", ",w0,s0.125,c0 attn_out"},
        {"qwen2", QWEN_WINDOW "'use_sliding_window': true, 'max_window_layers': 4", ",w0,s0.125,c0 attn_out"},
        {"qwen2", QWEN_WINDOW "'use_sliding_window': true, 'max_window_layers': 2", "_sliding=16/2x64,w99,"},
        {"qwen2", QWEN_WINDOW "'use_sliding_window': true, 'max_window_layers': 0",
         " attention=16/2x64,w99,"},
        {"gemma3_text", "'num_hidden_layers': 5", " attention=16/4x256,w4096,"},
        {"gemma3_text", "'layer_types': ['full_attention']", ",w0,s0.0625,c0 attn_out"},
        {"qwen3_moe", "'mlp_only_layers': [0], 'intermediate_size': 50",
         " mlp_down=1024x50 router=128x1024 "},
        {"qwen2_moe", "'shared_expert_intermediate_size': 48", " expert_down=1024x1408 mlp_up=96x1024 "},
        {"qwen2_moe", "'decoder_sparse_step': 2, 'intermediate_size': 8", " shared_expert_down=1024x5632 "},
        {"falcon", "'num_kv_heads': 4", " attention=16/1x64,"},
        {"falcon", "'num_kv_heads': 4, 'multi_query': false", " attention=16/16x64,"},
        {"gpt_bigcode", "'multi_query': false, 'scale_attn_weights': false", " attention=16/16x64,w0,s1,"},
        {"gpt2", "'intermediate_size': 8, 'num_key_value_heads': 2",
         "/16x64,w0,s0.125,c0 attn_out=1024x1024 mlp_up=4096x"},
        {"gpt2", "'attention_head_type': 'multiquery'", " qkv=1152x1024 attention=16/1x64,"},
        {"gpt2", "'attention_head_type': 'multihead'", " attention=16/16x64,"},
        {"bloom", "'n_embed': 1024.0, 'n_head': null", " qkv=3072x1024 "},
        {"granitemoe", "'num_experts': 4", " router=8x1024 "},
        {"mpt", "'attn_config': {'attn_type': 'multiquery_attention', 'softmax_scale': 0.5}",
         "=16/1x64,w0,s0.5,"},
        {"opt", "'word_embed_proj_dim': 512", " lm_head=50272x512 project_in=1024x512 project_out=512x1024 "},
        {"bert", "'is_decoder': true", ",c0 attn_out=1024x1024 mlp_up=3072x1024 mlp_down=1024x3072 lm_head"},
        {"llava", "'text_config': {'model_type': 'llama'}", " qkv=12288x4096 "},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        const char *shapes = shape_text(settled(profile_for(cases[i][0], cases[i][1])).targets);
        ASSERT_CONTAINS(shapes, cases[i][2]);
    }
}

Test(models, what_no_kernel_computes_is_a_warning_and_bars_a_build) {
    static const char *const cases[][3] = {
        {"mpt", "", "ALiBi"},
        {"bloom", "", "ALiBi"},
        {"falcon", "'alibi': true", "ALiBi"},
        {"gpt_oss", "'swiglu_alpha': 1", "another swiglu_alpha"},
        {"deepseek_v3", "'scoring_func': 'softmax'", "scoring_func, 'softmax', is not its family's"},
        {"deepseek_v3", "'topk_method': 'greedy'", "topk_method, 'greedy', is not its family's"},
        {"deepseek_v3", "'moe_layer_freq': 2", "moe_layer_freq"},
        {"deepseek_v2", "'num_experts_per_tok': 2, 'norm_topk_prob': true", "norm_topk_prob"},
        {"qwen3_next", "'output_gate_type': 'sigmoid'", "another gate than SiLU"},
        {"nemotron_h", "'mamba_hidden_act': 'gelu'", "after its convolution"},
        {"mpt", "'attn_config': {'alibi': false, 'rope': true}", "own rotary embedding"},
        {"mpt", "'attn_config': {'sliding_window_size': 512}", "own sliding window"},
        {"mpt", "'ffn_config': {'ffn_type': 'mptglu'}", "another kind of MLP"},
        {"mpt", "'norm_type': 'rmsnorm'", "own RMS norm"},
        {"qwen3_next", "'is_causal': false", "also see later tokens"},
        {"llama", "'quantization_config': {'quant_method': 'compressed-tensors'}", "compressed-tensors"},
        {"llama", "'quantization_config': {'load_in_4bit': true}", "bitsandbytes quantisation"},
        {"gemma3", "'text_config': {'quantization_config': {'quant_method': 'hqq'}}", "hqq"},
        {"llama", "'quantization_config': {'quant_method': 'gptq'}", "gptq quantisation"},
        {"llama", "'quantization': {'bits': 4}", "their own quantisation"},
        {"gpt2", "'scale_attn_by_inverse_layer_idx': true", "scale in each layer"},
        {"llama", "'per_layer_config': {'1': {'intermediate_size': 64}}", "layers differ from each other"},
        {"bert", "'position_embedding_type': 'relative_key'", "relative position"},
        {"xlm-roberta", "'position_embedding_type': 'rotary'", "position_embedding_type, 'rotary', is not"},
        {"granite", "'position_embedding_type': 'nope'", "position_embedding_type, 'nope', is not"},
        {"gemma2", "'use_bidirectional_attention': true", "window in bidirectional layers"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_build_spec spec = settled(profile_for(cases[i][0], cases[i][1]));
        ASSERT_CONTAINS(joined(&spec.unsupported), cases[i][2]);
        ASSERT_CONTAINS(joined(&spec.targets[0].warnings), cases[i][2]);
    }
    const char *harmless = "'attn_config': {'alibi': false}, 'quantization_config': null";
    cr_assert_eq(settled(profile_for("mpt", harmless)).unsupported.count, 0);
    cr_assert_eq(settled(profile_for("granite", "'position_embedding_type': 'rope'")).unsupported.count, 0);
}

Test(models, assumptions_are_pointed_out) {
    static const char *const cases[][3] = {
        {"llama", "", "no vocab_size, so its family's default of 32000"},
        {"llama", "'torch_dtype': 'float64'", "'float64', is not a type"},
        {"novel_vl", "'text_config': {'model_type': 'mistral'}",
         "only the mistral language model inside 'novel_vl'"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        ASSERT_CONTAINS(joined(&settled(profile_for(cases[i][0], cases[i][1])).targets[0].warnings),
                        cases[i][2]);
}

Test(models, mistakes_give_the_place_in_the_models_file) {
    static const char *const cases[][3] = {
        {"llama9", "", "config.json:1:16: model_type 'llama9' is not supported: the family is unknown"},
        {"Llama", "", "Did you mean 'llama'?"},
        {"novel", "'compress_ratios': [4]", "is not supported: it attends to compressed keys"},
        {"mamba2", "", "in place of attention; describe its GEMMs and attention under ops:"},
        {"mixtral", "'num_experts_per_tok': 9", "config.json:2:24: a token takes 9 experts"},
        {"deepseek_v2", "", "the model gives no num_experts_per_tok"},
        {"deepseek_v3", "'kv_lora_rank': null", "config.json:2:17: the model gives no kv_lora_rank"},
        {"deepseek_v32", "'q_lora_rank': null", "so give q_lora_rank"},
        {"glm_moe_dsa", "'mlp_layer_types': ['moe']", "must be dense or sparse"},
        {"nemotron_h", "'hybrid_override_pattern': 'MX'", "config.json:2:28: hybrid_override_pattern must"},
        {"nemotron_h", "'n_groups': 5", "config.json:2:13: 5 key heads or groups do not divide"},
        {"nemotron_h", "'time_step_limit': [1]", "the least time step and the largest"},
        {"granitemoehybrid", "'mamba_n_heads': 100", "mamba_n_heads must divide"},
        {"qwen3_next", "'layer_types': ['sliding_attention']", "layers of type 'sliding_attention'"},
        {"gemma4_text", "'per_layer_config': {'5': {'head_dim': 64}}", "have different heads"},
        {"gemma4_text", "'per_layer_config': {'5': {'intermediate_size': 64}}", "own 'intermediate_size'"},
        {"", "", "there is no model_type"},
        {"llama", "'vocab_size': 'many'", "config.json:2:15: vocab_size must be a whole number"},
        {"llama", "'vocab_size': null", "config.json:2:15: the model gives no vocab_size"},
        {"llama", "'intermediate_size': 1e99", "from 1 to 16777216"},
        {"llama", "'intermediate_size': 16777216", "the model's mlp_up: n is 33554432"},
        {"llama", "'num_key_value_heads': 5", "config.json:2:24: 5 KV heads"},
        {"llama", "'hidden_size': 2048", "config.json:2:1: the key 'hidden_size' is repeated from line 1"},
        {"qwen3", "'layer_types': ['linear_attention']",
         "config.json:2:17: layers of type 'linear_attention'"},
        {"bloom", "'n_embed': 128", "config.json:2:1: the key 'n_embed' repeats 'hidden_size' from line 1"},
        {"mixtral", "'num_experts': 4, 'num_local_experts': 8", "'num_experts' repeats 'num_local_experts'"},
        {"gpt2", "'attention_head_type': 'grouped'", "config.json:2:24: attention_head_type must be"},
        {"smollm3", "'sliding_window': 64, 'layer_types': ['sliding_attention']",
         "use_sliding_window is not true"},
        {"gemma3", "", "or make model_type gemma3_text"},
        {"qwen3_vl", "'text_config': null", "or make model_type qwen3_vl_text"},
        {"granite", "'attention_multiplier': -1", "must be above 0"},
        {"gemma3", "'text_config': {'model_type': 'llama', 'hidden_size': 100}",
         "do not divide the hidden_size"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        assert_refused(profile_for(cases[i][0], cases[i][1]), cases[i][2]);
    scratch_file("config.json", "{\"model_type\": \"llama\"}");
    assert_refused("targets: 86\nmodel: .\n", "the model gives no hidden_size");
}

static const char *split_over(int ranks, const char *members) {
    return test_text("%stensor_parallel: %d\n", profile_for("mixtral", members), ranks);
}

Test(models, tensor_parallel_splits_heads_and_widths_and_repeats_scarce_kv_heads) {
    const char *sizes = "'num_key_value_heads': 4, 'intermediate_size': 64, 'vocab_size': 1001";
    cr_assert_str_eq(shape_text(settled(split_over(2, sizes)).targets),
                     " qkv=768x1024 attention=8/2x64,w0,s0.125,c0 attn_out=1024x512 router=8x1024 "
                     "expert_up=64x1024 expert_down=1024x32 lm_head=512x1024 ");
    ASSERT_CONTAINS(shape_text(settled(test_text("%svocab_multiple: 1\n", split_over(2, sizes))).targets),
                    "lm_head=501x");
    ASSERT_CONTAINS(shape_text(settled(test_text("%svocab_multiple: 100\n", split_over(1, sizes))).targets),
                    "lm_head=1100x");
    ASSERT_CONTAINS(shape_text(settled(split_over(8, sizes)).targets), " qkv=256x1024 attention=2/1x64,");
    assert_refused(split_over(3, sizes),
                   "profile.yaml:3:18: tensor_parallel: 3 does not divide the model's 16");
    assert_refused(split_over(4, "'intermediate_size': 6"), "6 channels in an expert");
}

static const smf_target_spec *on_ranks(int ranks, const char *type, const char *members) {
    return settled(test_text("%stensor_parallel: %d\n", profile_for(type, members), ranks)).targets;
}

Test(models, ranks_split_latent_heads_and_repeat_the_latent_and_the_indexer) {
    const smf_target_spec *rank = on_ranks(4, "deepseek_v32", "'dtype': 'bfloat16'");
    ASSERT_CONTAINS(shape_text(rank), " qkv_a=2112x1024 q_b=768x1536 indexer_q=8192x1536 ");
    cr_assert_eq(find_op(rank, "q_b")->whole_n, 4 * 768);
    cr_assert_eq(find_op(rank, "attention")->heads, 4);
    cr_assert_eq(find_op(rank, "absorb_v")->experts, 4);
    cr_assert_eq(find_op(rank, "attn_out")->k, 4 * 128);
    cr_assert_eq(find_op(rank, "grouped_up")->whole_n, 4 * find_op(rank, "grouped_up")->n);
}

Test(models, ranks_split_recurrent_heads_and_repeat_a_lone_group) {
    const smf_target_spec *delta = on_ranks(2, "qwen3_next", "");
    ASSERT_CONTAINS(shape_text(delta),
                    " recurrent_in=6144x1024 recurrent_gates=32x1024 recurrent_out=1024x2048 ");
    cr_assert_eq(find_op(delta, "convolution")->width, 4096);
    cr_assert_eq(find_op(delta, "recurrent_norm")->heads, 16);

    const smf_target_spec *mamba = on_ranks(2, "granitemoehybrid", "'mamba_n_heads': 32");
    cr_assert_eq(find_op(mamba, "recurrent_in")->n, 2 * 1024 + 2 * 256 + 16);
    cr_assert_eq(find_op(mamba, "recurrence")->kv_heads, 1);
    cr_assert_eq(find_op(mamba, "recurrent_norm")->width, 2048);
    assert_refused(
        test_text("%stensor_parallel: 2\n", profile_for("nemotron_h", "'n_groups': 3, 'mamba_num_heads': 6")),
        "3 key heads or groups in a recurrent layer, nor");
}

Test(models, fp8_leaves_the_absorption_and_the_indexers_cache_in_16_bits) {
    const char *profile = profile_for("deepseek_v32", "'dtype': 'bfloat16'");
    const smf_target_spec *target =
        settled(test_text("%sdtype: fp8\nkv_cache_dtype: fp8\n", profile)).targets;
    cr_assert_eq(find_op(target, "grouped_down")->input_dtype, SMF_DTYPE_FP8_E4M3);
    cr_assert_eq(find_op(target, "absorb_q")->input_dtype, SMF_DTYPE_BF16);
    cr_assert_eq(find_op(target, "indexer_weights")->input_dtype, SMF_DTYPE_BF16);
    cr_assert_eq(find_op(target, "attention")->weight_dtype, SMF_DTYPE_FP8_E4M3);
    cr_assert_eq(find_op(target, "cache_write")->weight_dtype, SMF_DTYPE_FP8_E4M3);
    cr_assert_eq(find_op(target, "indexer_cache_write")->weight_dtype, SMF_DTYPE_BF16);
    cr_assert_eq(target->rows_per_token[find_op(target, "quantize_expert_down") - target->ops], 8);
}

Test(models, only_an_encoders_own_f32_passes_strict) {
    const char *sizes = "'dtype': 'float32', 'vocab_size': 64, 'intermediate_size': 64";
    const char *plan = "smforge plan --model . --target 86 --strict";
    profile_for("bert", sizes);
    command_result result = run_command("%s", plan);
    cr_assert_eq(result.status, 0, "%s", result.err);
    ASSERT_CONTAINS(result.out, "tensor cores do not multiply f32");
    cr_assert_eq(run_command("%s --dtype f32", plan).status, 1);
    profile_for("llama", sizes);
    cr_assert_eq(run_command("%s", plan).status, 1);
}
