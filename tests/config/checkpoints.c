/* What a checkpoint says besides its sizes: quantisation, classes, masks and types. */
#include "base/arithmetic.h"
#include "settled.h"

#include <smforge/smforge.h>

static smf_error error;

#define SIZES                                                                                                \
    "'hidden_size': 1024, 'num_attention_heads': 16, 'num_key_value_heads': 4, 'head_dim': 64, "             \
    "'intermediate_size': 512, 'vocab_size': 256"
#define BF16 "'dtype': 'bfloat16', "

static void write_config(const char *type, const char *members) {
    write_json("config.json", test_text("{'model_type': '%s', " SIZES ", %s}", type, members));
}

static smf_build_spec planned(const char *settings) {
    return settled(test_text("targets: 86\nmodel: .\n%s", settings));
}

static const char *warnings_of(const smf_build_spec *spec) {
    return joined(&spec->targets[0].warnings);
}

static void assert_clean(const char *settings) {
    smf_build_spec spec = planned(settings);
    cr_assert(spec.unsupported.count == 0 && spec.targets[0].warnings.count == 0, "%s for %s",
              warnings_of(&spec), read_text_file(scratch_path("config.json")));
}

static void assert_barred(const char *settings, const char *part) {
    smf_build_spec spec = planned(settings);
    ASSERT_CONTAINS(joined(&spec.unsupported), part);
    ASSERT_CONTAINS(warnings_of(&spec), part);
}

static void assert_only_warned(const char *part) {
    smf_build_spec spec = planned("");
    cr_assert_eq(spec.unsupported.count, 0, "%s", joined(&spec.unsupported));
    ASSERT_CONTAINS(warnings_of(&spec), part);
}

static void run(const char *command) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, 0, "%s: %s", command, result.err);
}

#define MODELOPT_FP8 "{'producer': {'name': 'modelopt'}, 'quantization': {'quant_algo': 'FP8'}}"

Test(checkpoints, quantisation_is_found_in_files_beside_the_config) {
    static const struct {
        const char *file, *text;
        smf_weight_format format;
        const char *refusal;
    } cases[] = {
        {"hf_quant_config.json", MODELOPT_FP8, SMF_WEIGHTS_FP8, NULL},
        {"hf_quant_config.json", "\xEF\xBB\xBF{'quant_algo': 'NVFP4'}\r\n", SMF_WEIGHTS_NVFP4, NULL},
        {"quantize_config.json", "{'bits': 8, 'desc_act': false}", SMF_WEIGHTS_INT8, NULL},
        {"quant_config.json", "{'w_bit': 4, 'zero_point': true}", SMF_WEIGHTS_INT4, NULL},
        {"hf_quant_config.json", "{'quantization': {'quant_algo': null, 'kv_cache_quant_algo': 'INT8'}}",
         .refusal =
             "not fp8 with stored scales by tensor or head (kv_cache_quant_algo in hf_quant_config.json)"},
        {"quantization_config.json", "{'quant_method': 'auto-round'}", .refusal = "auto-round quantisation"},
        {"quanto_qmap.json", "{'lm_head': {'weights': 'qint8'}}", .refusal = "quanto quantisation"},
    };
    write_config("llama", BF16);
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        write_json(cases[i].file, cases[i].text);
        if (cases[i].refusal)
            assert_barred("", cases[i].refusal);
        else
            assert_clean("");
        cr_assert_eq(find_op(planned("").targets, "qkv")->weight_format, cases[i].format, "%s",
                     cases[i].text);
        run(test_text("rm %s", cases[i].file));
    }
    assert_clean("");
}

Test(checkpoints, settings_that_quantise_nothing_pass) {
    write_config("llama", BF16 "'quantization_config': {'load_in_4bit': false, 'load_in_8bit': false}, "
                               "'quantization': false, 'compression_config': {}");
    write_json("hf_quant_config.json", "{'quantization': {'quant_algo': null, 'kv_cache_quant_algo': null}}");
    write_json("quantize_config.json", "{}");
    assert_clean("");
}

Test(checkpoints, an_empty_setting_hides_no_other_and_a_repeated_one_is_reported_once) {
    write_config("llama", BF16 "'quantization_config': {}, 'compression_config': {'quant_method': "
                               "'compressed-tensors', 'format': 'pack-quantized'}");
    write_json("hf_quant_config.json", MODELOPT_FP8);
    assert_barred("", "compressed-tensors quantisation (compression_config)");
    cr_assert_eq(planned("").unsupported.count, 1);
}

static size_t unsupported_in(const char *model) {
    return settled(test_text("targets: 86\nmodel: %s\n", model)).unsupported.count;
}

Test(checkpoints, the_files_beside_a_config_are_found_by_any_path_to_it) {
    write_config("llama", BF16);
    write_json("side", "{'quantization': {'quant_algo': 'W4A8_AWQ'}}");
    run("mkdir blobs snapshot mine renamed && mv side config.json blobs && mv blobs/config.json blobs/1f && "
        "ln -s ../blobs/1f snapshot/config.json && ln -s ../blobs/side snapshot/hf_quant_config.json && "
        "ln -s ../snapshot/config.json mine/model.json && cp blobs/1f snapshot/unquantised.json && "
        "cp blobs/1f renamed/llama.json && cp blobs/side renamed/hf_quant_config.json");
    static const char *const quantised[] = {"snapshot", "snapshot/", "snapshot/config.json",
                                            "mine/model.json", "renamed/llama.json"};
    for (size_t i = 0; i < SMF_COUNT_OF(quantised); i++)
        cr_assert_eq(unsupported_in(quantised[i]), 1, "%s", quantised[i]);
    cr_assert_eq(unsupported_in("snapshot/unquantised.json"), 0);
    cr_assert_eq(run_command("cd snapshot && smforge plan --model config.json --target 86 --strict").status,
                 1);
}

Test(checkpoints, a_file_beside_the_config_that_cannot_be_read_is_an_error) {
    write_config("llama", BF16);
    scratch_file("hf_quant_config.json", "{\"quantization\": ");
    assert_refused("targets: 86\nmodel: .\n", "hf_quant_config.json:1:");
    run("ln -sf gone hf_quant_config.json");
    assert_refused("targets: 86\nmodel: .\n", "cannot open the quantisation config");
}

Test(checkpoints, minimax_m2_is_not_the_mixtral_that_it_was_published_as) {
    write_config("mixtral",
                 "'architectures': ['MiniMaxM2ForCausalLM'], 'rotary_dim': 32, 'sliding_window': 8");
    assert_clean("");
    smf_build_spec spec = planned("");
    cr_assert_str_eq(spec.name, "minimax_m2");
    cr_assert_eq(find_op(spec.targets, "q_norm")->width, 1024);
    cr_assert_eq(find_op(spec.targets, "k_norm")->width, 256);
    cr_assert_eq(find_op(spec.targets, "rotary")->rotary_dim, 32);
    cr_assert_eq(find_op(spec.targets, "attention")->window, 0);
}

Test(checkpoints, the_class_of_another_family_wins_and_is_pointed_out_where_it_matters) {
    write_config("llama", BF16 "'architectures': ['Qwen3ForCausalLM']");
    assert_only_warned("planned as the qwen3 that its architectures names (Qwen3ForCausalLM)");
    cr_assert_not_null(find_op(planned("").targets, "q_norm"));
    write_config("llama", BF16 "'architectures': 'MistralForCausalLM', 'sliding_window': 64");
    cr_assert_eq(find_op(planned("").targets, "attention")->window, 64);

    write_config("llama", BF16 "'architectures': ['MistralForCausalLM']");
    assert_clean("");
    cr_assert_str_eq(planned("").name, "llama");
    cr_assert_eq(find_op(planned("").targets, "attention")->window, 0);
}

Test(checkpoints, the_classes_of_a_family_pass) {
    static const char *const cases[][2] = {
        {"llama", "'LLaMAForCausalLM'"},
        {"llama", ""},
        {"mistral", "'MistralModel'"},
        {"qwen2", "'Qwen2ForSequenceClassification'"},
        {"qwen2_5_vl", "'Qwen2_5_VLForConditionalGeneration'"},
        {"gemma3_text", "'Gemma3TextModel'"},
        {"gpt2", "'GPT2LMHeadModel'"},
        {"phimoe", "'PhiMoEForCausalLM'"},
        {"xlm-roberta", "'XLMRobertaModel'"},
        {"roberta", "'XLMRobertaForMaskedLM'"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        write_config(cases[i][0], test_text(BF16 "'architectures': [%s]", cases[i][1]));
        assert_clean("");
    }
}

Test(checkpoints, code_of_its_own_bars_a_build_until_the_profile_trusts_the_type) {
    static const char *const cases[][3] = {
        {"gpt2", "'auto_map': {'AutoModelForCausalLM': 'mq.GPT2LMHeadCustomModel'}",
         "auto_map names code of its own, GPT2LMHeadCustomModel, which may differ from the gpt2 of"},
        {"xlm-roberta", "'auto_map': {'AutoConfig': 'a/b--c.XLMRobertaFlashConfig'}",
         "XLMRobertaFlashConfig,"},
        {"llava", "'text_config': {'model_type': 'llama', 'auto_map': {'AutoModel': 'm.Mine'}}",
         "own, Mine,"},
        {"llama", "'architectures': ['LlamaBidirectionalModel']", "architectures names code of its own"},
        {"llama", "'architectures': ['LlamaForCausalLMEagle3']", "LlamaForCausalLMEagle3"},
        {"llama", "'architectures': ['Llama5ForCausalLM']", "Llama5ForCausalLM"},
        {"mixtral", "'architectures': ['DeepseekV4ForCausalLM']", "DeepseekV4ForCausalLM"},
        {"llava", "'architectures': ['OtherVLModel'], 'text_config': {}", "OtherVLModel"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        write_config(cases[i][0], test_text(BF16 "%s", cases[i][1]));
        assert_barred("text_only: true", cases[i][2]);
        assert_clean("trust_model_type: true");
    }
    write_config("llama", BF16 "'draft_vocab_size': 32");
    assert_barred("trust_model_type: true", "draft model");
}

Test(checkpoints, remote_code_under_transformers_names_passes_only_in_families_that_began_so) {
    static const char *const adopted[][2] = {
        {"phi3", "'AutoConfig': 'c.Phi3Config', 'AutoModelForCausalLM': 'm.Phi3ForCausalLM'"},
        {"falcon", "'AutoModel': 'tiiuae/falcon-7b--modeling_falcon.FalconModel'"},
        {"phimoe", "'AutoModelForCausalLM': 'm.PhiMoEForCausalLM'"},
        {"llama", "'AutoTokenizer': ['t.Mine', null], 'AutoProcessor': 'p.Mine', 'AutoModel': null"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(adopted); i++) {
        write_config(adopted[i][0], test_text(BF16 "'auto_map': {%s}", adopted[i][1]));
        assert_clean("");
    }
    write_config("qwen2", BF16 "'auto_map': {'AutoModel': 'modeling_qwen.Qwen2Model'}");
    assert_only_warned("code of its own, Qwen2Model");
    assert_clean("trust_model_type: true");
}

#define TOWER "'vision_config': {'model_type': 'siglip_vision_model'}, "

static bool has_spans(const char *op, const char *settings) {
    assert_clean(settings);
    return find_op(planned(settings).targets, op)->spans;
}

Test(checkpoints, image_tokens_that_see_each_other_get_spans_but_for_text_alone) {
    write_config("gemma3", BF16 TOWER "'text_config': {" SIZES "}");
    cr_assert(has_spans("attention", "") && has_spans("attention_sliding", ""));
    cr_assert_not(has_spans("attention", "text_only: true"));
    ASSERT_CONTAINS(run_command("smforge plan --model . --target 86").out, "the spans of its images");
    cr_assert_null(strstr(run_command("smforge plan --model . --target 86 --text-only").out, "spans"));

    write_config("gemma3", BF16 "'text_config': {}");
    cr_assert_not(has_spans("attention", ""));
    write_config("gemma3", BF16 TOWER "'architectures': ['Gemma3ForCausalLM'], 'text_config': {}");
    cr_assert_not(has_spans("attention", ""));

    write_config("gemma4", BF16 TOWER "'text_config': {'use_bidirectional_attention': 'vision'}");
    cr_assert(!has_spans("attention", "") && has_spans("attention_sliding", ""));
    write_config("gemma4", BF16 TOWER "'text_config': {}");
    cr_assert_not(has_spans("attention_sliding", ""));
}

Test(checkpoints, a_prefix_that_sees_itself_gets_spans_even_for_text) {
    static const char *const cases[][2] = {
        {"paligemma", "'text_config': {}"},
        {"paligemma", "'text_config': {'model_type': 'gemma2', 'use_bidirectional_attention': true}"},
        {"colpali", "'text_config': {'model_type': 'gemma'}"},
        {"colpali", "'vlm_config': {'text_config': {'use_bidirectional_attention': true}}"},
        {"llava", "'architectures': ['PaliGemmaForConditionalGeneration'], 'text_config': {}"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        write_config(cases[i][0], test_text(BF16 "%s", cases[i][1]));
        cr_assert(has_spans("attention", "text_only: true"), "%s", cases[i][1]);
        cr_assert_not(find_op(planned("").targets, "attention")->non_causal);
    }
}

Test(checkpoints, a_wrapper_is_a_warning_only_if_it_is_unknown) {
    write_config("mistral3", BF16 TOWER "'architectures': ['Mistral3ForConditionalGeneration'], "
                                        "'text_config': {'model_type': 'mistral'}");
    assert_clean("");
    write_config("novel_vl",
                 BF16 "'architectures': ['NovelVLModel'], 'text_config': {'model_type': 'llama'}");
    assert_only_warned("inside 'novel_vl'");
    run("smforge plan --model . --target 86 --strict --trust-model-type");
}

Test(checkpoints, calls_give_the_same_answers_as_keys) {
    write_config("gemma3", BF16 TOWER "'architectures': ['Mine'], 'text_config': {}");
    smf_config *config = NULL;
    smf_build_spec spec;
    ASSERT_OK(smf_config_load(scratch_file("p.yaml", "targets: 86\nmodel: .\n"), &config, &error));
    ASSERT_OK(settle_config(config, &spec, &error));
    cr_assert_eq(spec.targets[0].warnings.count, 1);
    cr_assert(find_op(spec.targets, "attention")->spans);
    ASSERT_OK(smf_config_set_text_only(config, true, &error));
    ASSERT_OK(smf_config_set_trust_model_type(config, true, &error));
    ASSERT_OK(settle_config(config, &spec, &error));
    cr_assert_eq(spec.targets[0].warnings.count, 0);
    cr_assert_not(find_op(spec.targets, "attention")->spans);
    smf_config_destroy(config);
}

static smf_dtype dtype_for(const char *type, const char *members, const char *settings) {
    write_config(type, members);
    return find_op(planned(settings).targets, "qkv")->input_dtype;
}

Test(checkpoints, a_missing_dtype_is_the_familys) {
    cr_assert_eq(dtype_for("gpt_oss", "", ""), SMF_DTYPE_BF16);
    cr_assert_eq(dtype_for("gpt_oss", "'torch_dtype': null", ""), SMF_DTYPE_BF16);
    cr_assert_eq(dtype_for("gpt_oss", "'torch_dtype': 'float16'", ""), SMF_DTYPE_F16);
    cr_assert_eq(dtype_for("gpt_oss", "", "dtype: f32"), SMF_DTYPE_F32);
    cr_assert_eq(dtype_for("llama", "", ""), SMF_DTYPE_F16);
    assert_clean("");
}

Test(checkpoints, a_doubt_about_the_dtype_ends_when_the_profile_gives_one) {
    write_config("gemma3_text", "");
    assert_only_warned("unstable in the default, f16");
    assert_clean("dtype: bf16");
    assert_clean("overrides: {sm_86: {dtype: f16}}");
    write_config("llama", "'dtype': 'auto'");
    assert_only_warned("'auto', is not a type");
    assert_clean("dtype: bf16");
}

Test(checkpoints, a_name_for_the_familys_own_rotary_layout_passes) {
    write_config("cohere2", BF16 "'position_embedding_type': 'rope_gptj'");
    assert_clean("");
    cr_assert(find_op(planned("").targets, "rotary")->interleaved);
    write_config("llama", BF16 "'position_embedding_type': 'rope_gptj'");
    assert_barred("", "'rope_gptj', is not");
}

Test(checkpoints, a_profiles_own_projection_is_kept_before_the_models) {
    write_config("opt", BF16 "'ffn_dim': 512, 'word_embed_proj_dim': 256");
    assert_clean("");
    smf_build_spec spec = planned("ops: [{name: project_in, gemm: {n: 16, k: 32}}]");
    cr_assert_eq(find_op(spec.targets, "project_in")->n, 16);
    cr_assert_eq(find_op(spec.targets, "project_out")->n, 256);
}
