/* From a profile to a plan. */
#include "base/arithmetic.h"
#include "faults/fixture.h"

#include <sys/stat.h>

#define ONE_NORM "ops: [{name: norm, norm: {width: 64}}]\n"

static const char model[] = "{\"model_type\": \"llama\", \"hidden_size\": 64, \"num_attention_heads\": 1,\n"
                            "\"intermediate_size\": 64, \"vocab_size\": 64, \"rms_norm_eps\": 1e-6,\n"
                            "\"architectures\": [\"A name that is longer than json-c's first buffer\"]}";

static void save_probe(const char *card, const char *name) {
    smf_error error;
    smf_device_properties device = smf_device_properties_default();
    char *json = NULL;
    ASSERT_OK(smf_device_describe(card, &device, &error));
    ASSERT_OK(smf_devices_to_json(&device, 1, 0, &json, &error));
    scratch_file(name, json);
    smf_free(json);
}

TestSuite(config, .init = enter_scratch_folder);
TestSuite(slow_config, .init = enter_scratch_folder);

static smf_status load(smf_error *error) {
    smf_config *config = NULL;
    smf_status status = UNDER_FAULTS(smf_config_load("profile.yaml", &config, error));
    observe_config(config);
    return status;
}

static smf_status plan(smf_error *error) {
    static smf_config *config;
    if (!config)
        config = load_config("profile.yaml");
    smf_plan *made = NULL;
    smf_status status = UNDER_FAULTS(smf_plan_create(config, NULL, &made, error));
    observe_plan(made);
    return status;
}

static void sweep_profile(const char *text) {
    if (text)
        scratch_file("profile.yaml", text);
    sweep(load, KIND(ALLOCATION) | READING);
    sweep(plan, KIND(ALLOCATION));
}

Test(config, a_profile_with_anchors_merge_keys_and_overrides) {
    sweep_profile("name: \"small\"\n"
                  "targets: sm_80, 8.6+PTX\n"
                  "x-common: &common {dtype: bf16, tokens: {max: 64, opt: [1, 8]}}\n"
                  "<<: *common\n"
                  "require: [tensor_cores]\n"
                  "exclude: ['gemm_plain*']\n"
                  "min_driver: 580\n"
                  "metadata: {commit: 9f2c1e0, build: 17}\n"
                  "overrides:\n"
                  "  sm_80: {<<: *common, dtype: f16}\n" ONE_NORM);
}

Test(config, a_model_with_lists_of_quantised_modules) {
    scratch_file(
        "config.json",
        "{\"model_type\": \"opt\", \"hidden_size\": 64, \"num_attention_heads\": 1, \"ffn_dim\": 64,\n"
        "\"vocab_size\": 64, \"num_hidden_layers\": 2}");
    scratch_file("quantize_config.json", "{\"quant_method\": \"gptq\", \"bits\": 4, \"dynamic\": {\n"
                                         "\"-:.*0.(fc1|x)\": {}, \".*k_proj\": {\"bits\": 8}}}");
    sweep_profile("targets: cpu\nmodel: .\n");
}

Test(config, a_profile_in_utf_16) {
    scratch_file("plain.yaml", "targets: sm_80\n" ONE_NORM);
    cr_assert_eq(run_command("iconv -t UTF-16 plain.yaml >profile.yaml").status, 0);
    sweep(load, KIND(ALLOCATION) | READING);
}

Test(config, a_profile_with_a_saved_probe) {
    save_probe("l4", "saved.json");
    sweep_profile("targets: saved.json\n" ONE_NORM);
}

Test(config, a_profile_with_a_kernel) {
    write_kernel_profile("profile.yaml", "sm_80");
    sweep_profile(NULL);
}

Test(config, a_profile_with_a_model) {
    cr_assert_eq(mkdir("model", 0777), 0);
    scratch_file("model/config.json", model);
    scratch_file("profile.yaml", "targets: sm_80\nmodel: model\ntokens: 2\n");
    sweep(load, KIND(ALLOCATION) | READING);
}

Test(slow_config, planning_tensor_core_kernels) {
    scratch_file("profile.yaml", "targets: sm_90\ntokens: 2\ncontext: 64\nops:\n"
                                 "- {name: first, gemm: {n: 64, k: 64}}\n"
                                 "- {name: same_kernel, gemm: {n: 64, k: 64}}\n"
                                 "- {name: attention, attention: {heads: 1, head_dim: 64}}\n");
    sweep(plan, KIND(ALLOCATION));
}

Test(config, planning_a_model) {
    scratch_file("config.json", model);
    scratch_file("profile.yaml", "targets: cpu\nmodel: config.json\n");
    sweep(plan, KIND(ALLOCATION));
}

Test(config, a_profile_with_timings) {
    scratch_file("timings.json",
                 "{\"format\": \"smforge-timings\", \"format_version\": 1, \"measurements\": [{"
                 "\"target\": \"sm_75\", \"device_name\": \"T4\", \"shape\": \"gemm f16 f16 f16 n=64 k=64\","
                 "\"rows\": 1, \"microseconds\": {\"gemm_plain_f16\": 2, \"unknown\": 1.5}}]}");
    sweep_profile("targets: sm_75\ntokens: 2\ntimings: timings.json\nops: [{name: g, gemm: {n: 64, k: 64}}]");
    sweep(plan, READING);
}

Test(config, planning_for_the_current_device) {
    load_simulator("t4");
    scratch_file("profile.yaml", "targets: current\n" ONE_NORM);
    sweep(plan, KIND(ALLOCATION) | DRIVER_CALLS);
}

static smf_status load_and_plan(smf_error *error) {
    smf_config *config = NULL;
    smf_plan *made = NULL;
    SMF_TRY(smf_config_load("profile.yaml", &config, error));
    smf_status status = smf_plan_create(config, NULL, &made, error);
    smf_plan_destroy(made);
    smf_config_destroy(config);
    return status;
}

static smf_status expected_refusal;

static smf_status refuse(smf_error *error) {
    return refusal(UNDER_FAULTS(load_and_plan(error)), expected_refusal, error);
}

Test(config, a_refusal_keeps_its_whole_message) {
    static const struct {
        const char *profile;
        smf_status status;
    } cases[] = {
        {"targets: sm_80\ndtpye: f16\n" ONE_NORM, SMF_ERROR_INPUT},
        {"targets: [sm_80\n" ONE_NORM, SMF_ERROR_INPUT},
        {"targets: sm_80\nmodel: unknown.json\n", SMF_ERROR_INPUT},
        {"targets: sm_75\nrequire: bf16\n" ONE_NORM, SMF_ERROR_UNSUPPORTED},
        {"targets: sm_75\nexclude: ['*']\n" ONE_NORM, SMF_ERROR_UNSUPPORTED},
    };
    scratch_file("unknown.json", "{\"model_type\": \"lama\"}");
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        scratch_file("profile.yaml", cases[i].profile);
        expected_refusal = cases[i].status;
        sweep(refuse, KIND(ALLOCATION));
    }
}

static smf_status parse(smf_error *error) {
    static const char text[] = "targets: cpu\n" ONE_NORM;
    smf_config *config = NULL;
    smf_status status = UNDER_FAULTS(smf_config_parse(text, sizeof text - 1, "given", ".", &config, error));
    observe_config(config);
    return status;
}

static smf_status create(smf_error *error) {
    smf_config *config = NULL;
    smf_status status = UNDER_FAULTS(smf_config_create(&config, error));
    observe_config(config);
    return status;
}

Test(config, creating) {
    sweep(create, KIND(ALLOCATION));
    sweep(parse, KIND(ALLOCATION));
}

/* A scenario that changes a small configuration. */
#define SETTER(name, call)                                                                                   \
    static smf_status name(smf_error *error) {                                                               \
        smf_config *config = load_config("profile.yaml");                                                    \
        smf_status status = UNDER_FAULTS(call);                                                              \
        observe_config(config);                                                                              \
        return status;                                                                                       \
    }

static const char *const excluded[] = {"gemm*", "norm*"};
static const smf_op_desc another_op = {
    .struct_size = sizeof another_op, .name = "another", .kind = SMF_OP_NORM, .width = 32};
static const smf_custom_kernel_desc kernel = {.struct_size = sizeof kernel,
                                              .name = "fill",
                                              .source_path = "fill.cu",
                                              .defines = (const char *const[]){"HALF=1"},
                                              .define_count = 1,
                                              .include_folders = (const char *const[]){"."},
                                              .include_folder_count = 1,
                                              .require = "fp16",
                                              .targets = "Ampere"};

SETTER(set_name, smf_config_set_name(config, "renamed", error))
SETTER(set_targets, smf_config_set_targets(config, "8.6, saved.json", error))
SETTER(set_model, smf_config_set_model(config, "config.json", error))
SETTER(set_model_json, smf_config_set_model_json(config, model, strlen(model), error))
SETTER(set_opt_tokens, smf_config_set_opt_tokens(config, (const int64_t[]){1, 16384}, 2, error))
SETTER(set_exclude, smf_config_set_exclude(config, excluded, 2, error))
SETTER(set_timings, smf_config_set_timings(config, "absent.json", error))
SETTER(set_override, smf_config_set_override(config, "sm_80", "{dtype: bf16, exclude: [a]}", error))
SETTER(add_op, smf_config_add_op(config, &another_op, error))
SETTER(add_kernel, smf_config_add_custom_kernel(config, &kernel, error))

Test(config, setters) {
    scratch_file("profile.yaml", "targets: sm_80\n" ONE_NORM);
    scratch_file("config.json", model);
    save_probe("l4", "saved.json");
    write_kernel_profile("unused.yaml", "sm_80");
    scenario *const in_memory[] = {set_name,    set_model_json, set_opt_tokens, set_exclude,
                                   set_timings, set_override,   add_op};
    for (size_t i = 0; i < SMF_COUNT_OF(in_memory); i++)
        sweep(in_memory[i], KIND(ALLOCATION));
    sweep(set_targets, KIND(ALLOCATION) | READING);
    sweep(set_model, KIND(ALLOCATION) | READING);
    sweep(add_kernel, KIND(ALLOCATION) | READING);
}

static bool adds_a_list;

static smf_status add_to_fleet(smf_error *error) {
    smf_device_properties device = smf_device_properties_default();
    smf_fleet *fleet = NULL;
    SMF_TRY(smf_device_describe("t4", &device, error));
    SMF_TRY(smf_fleet_create(&fleet, error));
    smf_status status =
        UNDER_FAULTS(adds_a_list ? smf_fleet_add(fleet, "t4@535, saved.json, cpu", "12.4", error)
                                 : smf_fleet_add_device(fleet, "mine", &device, error));
    for (size_t i = 0; i < smf_fleet_count(fleet); i++)
        observe_text(smf_fleet_label(fleet, i));
    smf_fleet_destroy(fleet);
    return status;
}

Test(config, adding_to_a_fleet) {
    save_probe("l4", "saved.json");
    sweep(add_to_fleet, KIND(ALLOCATION));
    adds_a_list = true;
    sweep(add_to_fleet, KIND(ALLOCATION) | READING);
}

static smf_status add_inventory(smf_error *error) {
    smf_fleet *fleet = NULL;
    SMF_TRY(smf_fleet_create(&fleet, error));
    smf_status status = UNDER_FAULTS(smf_fleet_add_file(fleet, "fleet.csv", NULL, error));
    for (size_t i = 0; i < smf_fleet_count(fleet); i++)
        observe_text(smf_fleet_label(fleet, i));
    smf_fleet_destroy(fleet);
    return status;
}

Test(config, reading_an_inventory) {
    scratch_file("fleet.csv", "GPU;Driver\nL4;591,74\n");
    sweep(add_inventory, KIND(ALLOCATION) | READING);
}

static const char *described;

static smf_status describe(smf_error *error) {
    smf_device_properties device = smf_device_properties_default();
    smf_status status = UNDER_FAULTS(smf_device_describe(described, &device, error));
    observe_device(&device);
    return status;
}

Test(config, describing_devices) {
    save_probe("l4", described = "saved.json");
    sweep(describe, KIND(ALLOCATION) | READING);
}

static smf_status write_devices(smf_error *error) {
    smf_device_properties cpu = smf_device_properties_default();
    char *json = NULL;
    smf_status status = UNDER_FAULTS(smf_devices_to_json(&cpu, 1, 0, &json, error));
    observe_text(json);
    smf_free(json);
    return status;
}

static smf_status write_plan(smf_error *error) {
    static smf_plan *given;
    if (!given)
        given = load_plan("profile.yaml");
    char *json = NULL;
    smf_status status = UNDER_FAULTS(smf_plan_to_json(given, &json, error));
    observe_text(json);
    smf_free(json);
    return status;
}

Test(config, writing_json) {
    scratch_file("profile.yaml", "targets: sm_75\ntokens: 2\nops: [{name: g, gemm: {n: 64, k: 60}}]");
    sweep(write_devices, KIND(ALLOCATION));
    sweep(write_plan, KIND(ALLOCATION));
}

static smf_status write_catalogue(smf_error *error) {
    char *json = NULL;
    smf_status status = UNDER_FAULTS(smf_catalogue_to_json(&json, error));
    observe_text(json);
    smf_free(json);
    return status;
}

Test(slow_config, writing_the_catalogue) {
    sweep(write_catalogue, KIND(ALLOCATION));
}
