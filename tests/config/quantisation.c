/* From a quantised checkpoint's config to the format of each GEMM. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "config/model/quantisation/query.h"
#include "config/model/quantisation/regex.h"
#include "formats/weights.h"
#include "settled.h"
#include "target/spelling.h"

#include <smforge/smforge.h>
#include <stdlib.h>

static smf_error error;

#define SIZES                                                                                                \
    "'hidden_size': 1024, 'num_attention_heads': 16, 'num_key_value_heads': 4, 'head_dim': 64, "             \
    "'intermediate_size': 768, 'vocab_size': 256, 'num_hidden_layers': 12, 'dtype': 'bfloat16'"
#define A_LLAMA "'model_type': 'llama', " SIZES
#define A_QWEN_MOE "'model_type': 'qwen3_moe', 'num_experts': 12, 'moe_intermediate_size': 256, " SIZES
#define A_WRAPPER "'model_type': 'mistral3', 'text_config': {" A_LLAMA "}"

#define FP8 "'quant_method': 'fp8'"
#define AWQ "'quant_method': 'awq'"
#define GPTQ "'quant_method': 'gptq', 'bits': 4"
#define COMPRESSED "'quant_method': 'compressed-tensors'"
#define GROUP(members) COMPRESSED ", 'config_groups': {'g': {'targets': ['Linear'], " members "}}"
#define WEIGHTS(members) GROUP("'weights': {" members "}")
#define INPUTS(weights, inputs) GROUP("'weights': {" weights "}, 'input_activations': {" inputs "}")
#define FLOAT "'type': 'float'"
#define NVFP4 FLOAT ", 'num_bits': 4, 'group_size': 16, 'strategy': 'tensor_group'"
#define MXFP4 FLOAT ", 'num_bits': 4, 'group_size': 32"
#define MXFP8 FLOAT ", 'group_size': 32, 'scale_dtype': 'torch.uint8'"

static const char *profile_of(const char *model, const char *quantisation, const char *settings) {
    write_json("config.json", test_text("{%s, 'quantization_config': {%s}}", model, quantisation));
    return test_text("targets: 86\nmodel: .\n%s", settings);
}

static smf_build_spec planned(const char *model, const char *quantisation, const char *settings) {
    smf_build_spec spec = settled(profile_of(model, quantisation, settings));
    cr_assert_eq(spec.targets[0].warnings.count, 0, "%s for %s", joined(&spec.targets[0].warnings),
                 quantisation);
    return spec;
}

/* Such as "int4/128 zeros", or "-" for dense weights. */
static const char *format_text(const smf_op_desc *op) {
    static const char *const activations[] = {"",       " static", " token", " block",
                                              " ue8m0", " nvfp4",  " mxfp4", " mxfp8"};
    if (!op->weight_format)
        return "-";
    return test_text("%s/%d%s%s%s%s", smf_weight_format_names[op->weight_format], op->group_size,
                     op->zero_points ? " zeros" : "", op->act_order ? " ordered" : "",
                     op->gptq_v2 ? " v2" : "", activations[op->activation_scales]);
}

/* The GEMMs' names in order, with a * after each quantised one. */
static const char *gemms_of(const char *model, const char *quantisation) {
    const smf_target_spec *target = planned(model, quantisation, "").targets;
    const char *text = "";
    for (const smf_op_desc *op = target->ops; op < target->ops + target->op_count; op++)
        if (op->kind == SMF_OP_GEMM)
            text = test_text("%s%s%s%s", text, *text ? " " : "", op->name, op->weight_format ? "*" : "");
    return text;
}

Test(quantisation, each_scheme_gives_its_format) {
    static const char *const cases[][2] = {
        {FP8, "fp8/0 token"},
        {FP8 ", 'activation_scheme': 'static', 'weight_block_size': null", "fp8/0 static"},
        {FP8 ", 'weight_block_size': [128, 128]", "fp8_block/128 block"},
        {FP8 ", 'weight_block_size': [128, 128], 'scale_fmt': 'ue8m0'", "fp8_block/128 ue8m0"},
        {"'quant_method': 'fbgemm_fp8'", "fp8/0"},
        {"'quant_method': 'mxfp8', 'weight_block_size': [1, 32]", "mxfp8/32 mxfp8"},
        {AWQ ", 'version': 'GEMM'", "int4/128 zeros"},
        {AWQ ", 'zero_point': false, 'group_size': 64", "int4/64"},
        {GPTQ ", 'desc_act': true, 'sym': false", "int4/128 zeros ordered"},
        {GPTQ ", 'desc_act': true, 'static_groups': true", "int4/128"},
        {GPTQ ", 'checkpoint_format': 'gptq_v2', 'sym': false", "int4/128 zeros v2"},
        {"'quant_method': 'gptq', 'bits': 8, 'desc_act': true, 'group_size': -1", "int8/0"},
        {"'quant_algo': 'FP8'", "fp8/0 static"},
        {"'quant_algo': 'FP8_PER_CHANNEL_PER_TOKEN'", "fp8/0 token"},
        {"'quant_algo': 'fp8_pb_wo'", "fp8_block/128 block"},
        {"'quant_method': 'modelopt', 'quant_algo': 'W4A16_NVFP4', 'group_size': 16", "nvfp4/16"},
        {"'quant_algo': 'NVFP4'", "nvfp4/16 nvfp4"},
        {"'quant_algo': 'MXFP8'", "mxfp8/32 mxfp8"},
        {INPUTS(NVFP4, NVFP4 ", 'dynamic': 'local'"), "nvfp4/16 nvfp4"},
        {INPUTS(NVFP4, NVFP4 ", 'dynamic': true"), "nvfp4/16"},
        {INPUTS(NVFP4, MXFP8 ", 'dynamic': true"), "nvfp4/16"},
        {INPUTS(MXFP4, MXFP4 ", 'dynamic': true"), "mxfp4/32 mxfp4"},
        {INPUTS(MXFP4, MXFP4), "mxfp4/32"},
        {INPUTS(MXFP4, MXFP8 ", 'dynamic': true"), "mxfp4/32"},
        {INPUTS(MXFP8, MXFP8 ", 'dynamic': true"), "mxfp8/32 mxfp8"},
        {WEIGHTS("'num_bits': 4, 'group_size': 32, 'actorder': 'weight'"), "int4/32"},
        {WEIGHTS("'num_bits': 4, 'group_size': 32, 'actorder': 'group', 'symmetric': false"),
         "int4/32 zeros ordered"},
        {INPUTS("'strategy': 'channel'", "'strategy': 'token', 'dynamic': true"), "int8/0 token"},
        {INPUTS("'strategy': 'channel'", "'dynamic': true, 'symmetric': false"), "int8/0"},
        {INPUTS(FLOAT, FLOAT), "fp8/0 static"},
        {INPUTS(FLOAT ", 'strategy': 'block', 'block_structure': [128, 128]",
                FLOAT ", 'strategy': 'group', 'group_size': 128, 'dynamic': true"),
         "fp8_block/128 block"},
        {INPUTS(FLOAT ", 'num_bits': 4, 'strategy': 'tensor_group', 'group_size': 16",
                FLOAT ", 'num_bits': 4, 'dynamic': 'local'"),
         "nvfp4/16"},
        {WEIGHTS(FLOAT ", 'num_bits': 4, 'group_size': 32"), "mxfp4/32"},
        {WEIGHTS(FLOAT ", 'group_size': 32, 'scale_dtype': 'torch.uint8'"), "mxfp8/32"},
        {WEIGHTS(FLOAT ", 'group_size': 32"), "fp8/32"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        cr_expect_str_eq(format_text(find_op(planned(A_LLAMA, cases[i][0], "").targets, "qkv")), cases[i][1],
                         "%s", cases[i][0]);
}

#define ALL "qkv* attn_out* mlp_up* mlp_down* lm_head"
#define ONE_DENSE_DOWN "qkv* attn_out* mlp_up* mlp_down_bf16 mlp_down* lm_head"
#define NO_DOWN "qkv* attn_out* mlp_up* mlp_down lm_head"
#define INT8_BUT(list) WEIGHTS("") ", 'ignore': ['lm_head', " list "]"
#define NVFP4_BUT(list) "'quant_algo': 'NVFP4', 'exclude_modules': ['lm_head', " list "]"
#define EXPERTS "router expert_up* expert_down* lm_head"

Test(quantisation, each_list_has_its_own_rules) {
    static const char *const cases[][3] = {
        {A_LLAMA, FP8 ", 'modules_to_not_convert': ['gate', 'mlp', 'model.layers.0.mlp.gate']", ALL},
        {A_LLAMA, FP8 ", 'ignored_layers': ['down_proj']", NO_DOWN},
        {A_LLAMA, FP8 ", 'modules_to_not_convert': ['model.layers.*.self_attn']",
         "qkv attn_out mlp_up* mlp_down* lm_head"},
        {A_LLAMA, FP8 ", 'modules_to_not_convert': ['v_proj']",
         "qkv_q* qkv_k* qkv_v attn_out* mlp_up* mlp_down* lm_head"},
        {A_LLAMA, FP8 ", 'ignored_layers': ['self_attn.qkv_proj']",
         "qkv attn_out* mlp_up* mlp_down* lm_head"},
        {A_LLAMA, AWQ ", 'modules_to_not_convert': ['s.0.mlp.d']", ONE_DENSE_DOWN},
        {A_LLAMA, INT8_BUT("'down_proj', 'model.layers.0.mlp', 're:mlp'"), ALL},
        {A_LLAMA, INT8_BUT("'model.layers.0.mlp.down_proj'"), ONE_DENSE_DOWN},
        {A_LLAMA, INT8_BUT("'re:.*[1-9]0?.mlp.downs?'"),
         "qkv* attn_out* mlp_up* mlp_down_int8* mlp_down lm_head"},
        {A_LLAMA, WEIGHTS(""), ALL "*"},
        {A_LLAMA, NVFP4_BUT("'model.layers.0.mlp.gate', '*.mlp'"), ALL},
        {A_LLAMA, NVFP4_BUT("'*.[0].mlp.d?wn*'"), ONE_DENSE_DOWN},
        {A_LLAMA, NVFP4_BUT("'mlp.down'"), NO_DOWN},
        {A_LLAMA, "'quant_algo': 'FP8', 'exclude_modules': ['x']", ALL},
        {A_LLAMA ", 'tie_word_embeddings': false", "'quant_algo': 'FP8', 'exclude_modules': ['x']", ALL "*"},
        {A_LLAMA, GPTQ ", 'lm_head': true", ALL "*"},
        {A_LLAMA, GPTQ ", 'dynamic': {'+:.*s.0.mlp.down': {'bits': 8}, '-:.*down': {}}",
         "qkv* attn_out* mlp_up* mlp_down_int8* mlp_down lm_head"},
        {A_LLAMA, GPTQ ", 'dynamic': {'.*s.0.mlp.down': {'group_size': 32, 'sym': false}}",
         "qkv* attn_out* mlp_up* mlp_down_int4_g32_zp* mlp_down* lm_head"},
        {A_LLAMA, GPTQ ", 'modules_in_block_to_quantize': [['self_attn.o_proj'], ['mlp.up_proj']]",
         "qkv attn_out* mlp_up_gate mlp_up_up* mlp_down lm_head"},
        {A_WRAPPER, INT8_BUT("'language_model.model.layers.0.mlp.down_proj'"), ONE_DENSE_DOWN},
        {A_WRAPPER, INT8_BUT("'model.language_model.layers.0.mlp.down_proj'"), ONE_DENSE_DOWN},
        {A_WRAPPER, INT8_BUT("'model.layers.0.mlp.down_proj'"), ONE_DENSE_DOWN},
        {A_WRAPPER, INT8_BUT("'re:(?!model.language_model).*'"), ALL},
        {A_LLAMA ", 'architectures': ['LlamaModel']", WEIGHTS("") ", 'ignore': ['layers.0.mlp.down_proj']",
         ONE_DENSE_DOWN},
        {A_QWEN_MOE, INT8_BUT("'x'"), "qkv* attn_out* " EXPERTS},
        {A_QWEN_MOE, "'quant_method': 'mxfp4'", "qkv attn_out " EXPERTS},
        {A_QWEN_MOE, INT8_BUT("'model.layers.11.mlp.experts.11.down_proj'"),
         "qkv* attn_out* router expert_up* expert_down* expert_down_bf16 lm_head"},
        {A_QWEN_MOE ", 'mlp_only_layers': [1]", FP8 ", 'ignored_layers': ['model.layers.1.mlp']",
         "qkv* attn_out* mlp_up mlp_down " EXPERTS},
        {A_QWEN_MOE,
         "'quant_algo': 'MIXED_PRECISION', 'quantized_layers': {'model.layers.3.mlp.experts': {'quant_algo': "
         "'NVFP4'}, 'lm_head': {'quant_algo': 'FP8'}}",
         "qkv attn_out router expert_up expert_up_nvfp4* expert_down expert_down_nvfp4* lm_head*"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        const char *gemms = gemms_of(cases[i][0], cases[i][1]);
        cr_expect_str_eq(gemms, cases[i][2], "%s gives %s", cases[i][1], gemms);
    }
}

Test(quantisation, each_family_has_its_own_names) {
    static const char *const cases[][3] = {
        {"phi3", "model.layers.3.mlp.gate_up_proj", "mlp_up_bf16"},
        {"phi", "model.layers.3.self_attn.dense", "attn_out_bf16"},
        {"gpt2", "transformer.h.3.attn.c_attn", "qkv_bf16"},
        {"gptj", "transformer.h.3.mlp.fc_out", "mlp_down_bf16"},
        {"gpt_neox", "gpt_neox.layers.3.attention.query_key_value", "qkv_bf16"},
        {"gpt_neox", "gpt_neox.layers.3.mlp.dense_4h_to_h", "mlp_down_bf16"},
        {"falcon", "transformer.h.3.mlp.dense_h_to_4h", "mlp_up_bf16"},
        {"opt", "model.decoder.layers.3.fc2", "mlp_down_bf16"},
        {"xlm-roberta", "roberta.encoder.layer.3.attention.self.key", "qkv_k"},
        {"mixtral", "model.layers.3.block_sparse_moe.experts.7.w3", "expert_up_up"},
        {"mixtral", "model.layers.3.mlp.experts.7.down_proj", "expert_down_bf16"},
        {"qwen2_moe", "model.layers.3.mlp.shared_expert.down_proj", "mlp_down_bf16"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_build_spec spec =
            settled(profile_of(test_text("'model_type': '%s', " SIZES, cases[i][0]),
                               test_text(AWQ ", 'modules_to_not_convert': ['%s']", cases[i][1]), ""));
        const smf_op_desc *op = find_op(spec.targets, cases[i][2]);
        cr_expect(op && !op->weight_format, "%s", cases[i][1]);
    }
}

Test(quantisation, a_name_wins_over_an_expression_and_that_over_a_class) {
    const char *groups = COMPRESSED ", 'config_groups': {"
                                    "'a': {'targets': ['lm_head'], 'weights': {'num_bits': 4}}, "
                                    "'b': {'targets': ['re:.*(head|o_proj|gate)$'], 'weights': {" FLOAT "}}, "
                                    "'c': {'targets': ['Linear'], 'weights': {}}}";
    const smf_target_spec *target = planned(A_QWEN_MOE, groups, "").targets;
    cr_assert_eq(find_op(target, "lm_head")->weight_format, SMF_WEIGHTS_INT4);
    cr_assert_eq(find_op(target, "attn_out")->weight_format, SMF_WEIGHTS_FP8);
    cr_assert_eq(find_op(target, "router")->weight_format, SMF_WEIGHTS_FP8);
    cr_assert_eq(find_op(target, "qkv")->weight_format, SMF_WEIGHTS_INT8);
}

Test(quantisation, notes_say_which_layers_an_operation_serves) {
    smf_build_spec spec = planned(A_LLAMA, INT8_BUT("'re:.*s.[034].mlp.down', 're:.*s.11.self_attn.k'"), "");
    const char *notes = joined(&spec.targets->notes);
    ASSERT_CONTAINS(notes, "mlp_down_bf16 serves layers 0, 3-4");
    ASSERT_CONTAINS(notes, "mlp_down serves layers 1-2, 5-11");
    ASSERT_CONTAINS(notes, "qkv serves layers 0-10");
    ASSERT_CONTAINS(notes, "qkv_v serves layer 11");
    cr_assert_null(strstr(notes, "attn_out"));
}

Test(quantisation, slices_keep_the_fused_width_on_every_rank) {
    const smf_target_spec *target =
        planned(A_LLAMA, INT8_BUT("'model.layers.5.self_attn.k_proj'"), "tensor_parallel: 2").targets;
    cr_assert_eq(find_op(target, "qkv")->n, 768);
    cr_assert_eq(find_op(target, "qkv_q")->n, 512);
    cr_assert_eq(find_op(target, "qkv_k")->n, 128);
    cr_assert_eq(find_op(target, "qkv_k")->whole_n, 1536);
}

Test(quantisation, ranks_split_only_between_groups_and_blocks) {
    cr_assert_eq(find_op(planned(A_LLAMA, AWQ, "tensor_parallel: 2").targets, "mlp_down")->k, 384);
    assert_refused(profile_of(A_LLAMA, AWQ, "tensor_parallel: 4"), "leaves mlp_down a k of 192");
    assert_refused(profile_of(A_LLAMA, FP8 ", 'weight_block_size': [128, 128]", "tensor_parallel: 4"),
                   "leaves qkv 64 rows of a layer, which splits a block of 128");
    cr_assert_eq(
        find_op(planned(A_LLAMA, FP8 ", 'weight_block_size': [128, 128]", "tensor_parallel: 2").targets,
                "qkv")
            ->n,
        768);
    assert_refused(profile_of(A_LLAMA, GPTQ ", 'desc_act': true", "tensor_parallel: 2"),
                   "splits the k of attn_out, whose groups act-order");
}

Test(quantisation, dtype_is_that_of_x_and_fp8_quantises_nothing_more) {
    const smf_op_desc *qkv = find_op(planned(A_LLAMA, AWQ, "dtype: f32").targets, "qkv");
    cr_assert(qkv->input_dtype == SMF_DTYPE_F32 && qkv->weight_format == SMF_WEIGHTS_INT4);
    const smf_target_spec *target = planned(A_LLAMA, FP8, "dtype: fp8").targets;
    cr_assert_eq(find_op(target, "qkv")->input_dtype, SMF_DTYPE_BF16);
    cr_assert_eq(find_op(target, "qkv")->weight_format, SMF_WEIGHTS_FP8);
    cr_assert_eq(find_op(target, "lm_head")->weight_dtype, SMF_DTYPE_BF16);
    cr_assert_null(find_op(target, "quantize_lm_head"));
}

static smf_dtype cache_of(const char *quantisation, const char *settings) {
    const smf_target_spec *target = planned(A_LLAMA, quantisation, settings).targets;
    cr_assert_eq(find_op(target, "attention")->weight_dtype, find_op(target, "cache_write")->weight_dtype);
    return find_op(target, "attention")->weight_dtype;
}

Test(quantisation, a_profile_may_keep_the_cache_in_16_bits) {
    cr_assert_eq(cache_of(FP8, "kv_cache_dtype: auto"), SMF_DTYPE_BF16);
    cr_assert_eq(cache_of(FP8 ", 'kv_cache_scheme': 'FP8'", "kv_cache_dtype: bf16"), SMF_DTYPE_BF16);
    cr_assert_eq(cache_of(FP8 ", 'kv_cache_quant_algo': 'INT8'", "kv_cache_dtype: bf16"), SMF_DTYPE_BF16);
    assert_refused(profile_of(A_LLAMA, FP8, "kv_cache_dtype: f16"), "attention's own type; make it bf16");
}

Test(quantisation, the_cache_is_fp8_if_the_checkpoint_or_the_profile_asks) {
    cr_assert_eq(cache_of(COMPRESSED ", 'kv_cache_scheme': {" FLOAT ", 'num_bits': 8}", ""),
                 SMF_DTYPE_FP8_E4M3);
    cr_assert_eq(cache_of("'quant_algo': null, 'kv_cache_quant_algo': 'FP8'", "kv_cache_dtype: auto"),
                 SMF_DTYPE_FP8_E4M3);
    cr_assert_eq(cache_of("", "kv_cache_dtype: fp8"), SMF_DTYPE_FP8_E4M3);
    cr_assert_eq(cache_of(FP8 ", 'kv_cache_scheme': 'static'", ""), SMF_DTYPE_FP8_E4M3);
    const char *by_token =
        COMPRESSED ", 'kv_cache_scheme': {" FLOAT ", 'strategy': 'token', 'dynamic': true}";
    smf_build_spec spec = settled(profile_of(A_LLAMA, by_token, ""));
    ASSERT_CONTAINS(joined(&spec.unsupported), "stored scales by tensor or head (kv_cache_scheme");
}

Test(quantisation, what_no_kernel_reads_bars_a_build_by_its_key) {
    static const char *const cases[][2] = {
        {FP8 ", 'weight_block_size': [64, 128]", "weight_block_size [64, 128]"},
        {FP8 ", 'fmt': 'e5m2'", "fmt 'e5m2'"},
        {FP8 ", 'activation_scheme': 'other'", "activation_scheme 'other'"},
        {AWQ ", 'version': 'gemv'", "version 'gemv'"},
        {AWQ ", 'bits': 8", "bits '8'"},
        {AWQ ", 'group_size': 24", "group_size '24'"},
        {GPTQ ", 'checkpoint_format': 'marlin'", "checkpoint_format 'marlin'"},
        {GPTQ ", 'dynamic': {'.*': {'bits': 3}}", "bits '3'"},
        {"'quant_algo': 'W4A8_AWQ'", "quant_algo 'W4A8_AWQ'"},
        {"'quant_algo': 'NVFP4', 'group_size': 32", "group_size '32'"},
        {"'quant_algo': 'MIXED_PRECISION'", "no quantized_layers"},
        {WEIGHTS("'num_bits': 2"), "num_bits '2'"},
        {WEIGHTS("'strategy': 'token'"), "strategy 'token'"},
        {WEIGHTS("") ", 'format': 'marlin-24'", "format 'marlin-24'"},
        {WEIGHTS("") ", 'sparsity_config': {'format': 'sparse-24-bitmask'}", "sparsity_config"},
        {WEIGHTS("") ", 'transform_config': {'config_groups': {'u': {'apply': [{'location': 'input'}]}}}",
         "transform_config"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_build_spec spec = settled(profile_of(A_LLAMA, cases[i][0], ""));
        ASSERT_CONTAINS(joined(&spec.unsupported), cases[i][1]);
        ASSERT_CONTAINS(joined(&spec.unsupported), "name the unquantised model's config");
    }
    ASSERT_CONTAINS(joined(&settled(profile_of(A_LLAMA, "'quant_method': 'mxfp4'", "")).targets->warnings),
                    "leaves every GEMM of a llama dense");
}

Test(quantisation, a_malformed_value_is_an_error_with_its_place) {
    static const char *const cases[][2] = {
        {FP8 ", 'weight_block_size': 128", "weight_block_size must be a list of two sizes"},
        {FP8 ", 'ignored_layers': [['a']]", "ignored_layers must be text"},
        {AWQ ", 'modules_to_not_convert': ['']", "is no module's name"},
        {AWQ ", 'group_size': 'big'", "group_size must be a whole number"},
        {GPTQ ", 'sym': 'maybe'", "sym must be true or false"},
        {GPTQ ", 'dynamic': ['a']", "dynamic must be a mapping"},
        {GROUP("'weights': 4"), "weights must be a mapping"},
        {COMPRESSED ", 'config_groups': {'g': {}}", "g has no targets"},
        {INT8_BUT("'re:(mlp'"), "'(mlp' in ignore is no regular expression"},
        {INT8_BUT("'re:(.*.*)*(.*)*[A-Z]'"), "takes too long to match"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        assert_refused(profile_of(A_LLAMA, cases[i][0], ""), cases[i][1]);
        assert_refused("targets: 86\nmodel: .\n", "config.json:1:");
    }
}

/* A literal that a match could lack would hide that entry from the index. */
Test(quantisation, an_expressions_literal_is_in_every_match) {
    static const char *const cases[][2] = {
        {".*mlp\\.gate$", "mlp.gate"},
        {"layers?x", "layer"},
        {"ab{0,2}", "a"},
        {"down|up", ""},
        {"a(down|up)bc", "bc"},
        {"[]|(abc]d\\d+", "d"},
        {"(?i)MLP", ""},
        {"(?!visual)a.b", "a\1b"},
        {"\\x6dlp", ""},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        char literal[SMF_LIMIT_MODULE_NAME_BYTES + 1];
        smf_regex_literal(cases[i][0], literal);
        cr_expect_str_eq(literal, cases[i][1], "%s gives %s", cases[i][0], literal);
    }
}

/* Trying each entry on each of these 77,000 modules would pass the limit on steps many times over. */
Test(quantisation, long_lists_stay_within_the_limit_on_matching) {
    enum {
        ROOM = 1 << 20
    };
    char *list = malloc(ROOM);
    smf_text text = smf_text_over(list, ROOM);
    for (int i = 0; i < 5000; i++)
        smf_text_append(&text, ", '%slayers.%d.mlp.experts.%d.down_proj'", i % 2 ? "re:.*" : "model.",
                        i % 100, i / 100);
    const char *model =
        "'model_type': 'qwen3_moe', 'hidden_size': 1024, 'num_attention_heads': 16, "
        "'vocab_size': 9, 'moe_intermediate_size': 256, 'num_hidden_layers': 100, 'num_experts': 256";
    ASSERT_CONTAINS(gemms_of(model, test_text(WEIGHTS("") ", 'ignore': ['lm_head'%s]", list)),
                    "expert_down_f16 expert_down*");
    free(list);
}

Test(slow_quantisation, absurdly_many_modules_are_refused) {
    assert_refused(profile_of("'model_type': 'mixtral', 'num_local_experts': 1024, 'num_hidden_layers': "
                              "65536, 'hidden_size': 1024, 'num_attention_heads': 16",
                              FP8, ""),
                   "takes more than the limit");
}

Test(quantisation, a_loader_gets_the_same_answers_by_name_and_class) {
    profile_of(A_WRAPPER, "", "");
    write_json("quantize_config.json",
               "{" GPTQ ", 'checkpoint_format': 'gptq_v2', 'dynamic': {'-:model.layers.1.m': {}}}");
    smf_module_query modules[] = {
        {"model.language_model.layers.0.mlp.up_proj", .class_name = "Linear"},
        {"model.language_model.layers.1.mlp.up_proj", .class_name = "Linear"},
        {"model.language_model.layers.0.input_layernorm", .class_name = "LlamaRMSNorm"},
        {"model.vision_tower.layers.0.mlp.up_proj", .class_name = "Linear"},
        {"model.language_model.layers.0.self_attn", .class_name = "LinearAttention"},
        {"lm_head", .class_name = "Linear"},
    };
    smf_checkpoint_facts facts;
    smf_source source = {.name = scratch_path("config.json")};
    ASSERT_OK(smf_query_module_formats(source, modules, SMF_COUNT_OF(modules), &facts, &error));
    for (size_t i = 0; i < SMF_COUNT_OF(modules); i++)
        cr_expect_eq(modules[i].format.weights, i == 0 ? SMF_WEIGHTS_INT4 : 0, "%s", modules[i].name);
    cr_assert_str_eq(facts.checkpoint_format, "gptq_v2");
    profile_of(A_LLAMA, "'quant_method': 'hqq'", "");
    ASSERT_FAILS(smf_query_module_formats(source, NULL, 0, &facts, &error), SMF_ERROR_UNSUPPORTED, "hqq");
}

/* Checks the plan against a row of needs.tsv, and tells whether a quantised model was planned. */
static bool check_served(const char *name, const char *weights, const char *cache) {
    smf_build_spec spec;
    const char *folder = shared_path(test_text("served/%s", name));
    smf_checkpoint_facts facts;
    ASSERT_OK(smf_query_module_formats((smf_source){.name = folder}, NULL, 0, &facts, &error));
    cr_expect_eq(facts.has_fp8_cache, *cache != '\0', "%s", name);
    if (settle_file(scratch_file("p.yaml", test_text("targets: 90\nmodel: %s\n", folder)), &spec, &error)) {
        ASSERT_CONTAINS(error.message, "is not supported");
        return false;
    }
    cr_expect(!strstr(joined(&spec.targets->warnings), "quantis"), "%s", joined(&spec.targets->warnings));
    smf_arena arena = {0};
    smf_strings expected = {0}, found = {0};
    ASSERT_OK(smf_strings_split(&expected, &arena, weights, &error));
    for (const smf_op_desc *op = spec.targets->ops; op < spec.targets->ops + spec.targets->op_count; op++) {
        if (op->kind == SMF_OP_ATTENTION || op->kind == SMF_OP_LATENT_ATTENTION)
            cr_expect_eq(op->weight_dtype == SMF_DTYPE_FP8_E4M3, *cache != '\0', "%s", name);
        if (op->n == 0 || strstr(op->name, "indexer") ||
            smf_lists_word("router lm_head shared_expert_gate absorb_q absorb_v", op->name))
            continue;
        const char *format =
            op->weight_format ? smf_weight_format_names[op->weight_format] : smf_dtype_name(op->weight_dtype);
        cr_expect(smf_strings_contain(&expected, format), "%s: %s is %s", name, op->name, format);
        smf_strings_add_new(&found, &arena, format);
    }
    cr_expect_eq(found.count, expected.count, "%s", name);
    smf_arena_release(&arena);
    return facts.method != NULL;
}

Test(quantisation, served_models_have_the_formats_that_they_are_stored_in) {
    char *rest = (char *)test_text("%s", read_text_file(shared_path("served/needs.tsv")));
    int quantised = 0;
    strsep(&rest, "\n");
    for (char *row; (row = strsep(&rest, "\n")) && *row;) {
        const char *cells[4];
        for (size_t i = 0; i < SMF_COUNT_OF(cells); i++)
            cells[i] = strsep(&row, "\t");
        quantised += check_served(cells[0], cells[2], cells[3]);
    }
    cr_assert_geq(quantised, 29);
}
