/* The catalogue, saved probes and lists of targets. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "base/text.h"
#include "config/targets.h"
#include "settled.h"
#include "support/table.h"

#include <stdlib.h>

static smf_error error;

static smf_device_properties described(const char *name) {
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(smf_device_describe(name, &device, &error));
    return device;
}

static void assert_reported(const table_row *row, const char *column, int64_t ours, int64_t unit) {
    if (*table_cell(row, column))
        cr_assert_eq(ours, table_number(row, column) * unit, "%s of %s", column, table_cell(row, "name"));
}

Test(catalogue, a_card_is_as_a_real_one_reported) {
    for (table_row row = table_open("data/devices.tsv"); table_next(&row);) {
        smf_device_properties card = described(table_cell(&row, "name"));
        cr_assert_str_eq(card.name, table_cell(&row, "name"));
        if (card.is_integrated && card.sm_count != table_number(&row, "sm_count"))
            continue; /* another module of that name */
        cr_assert_str_eq(test_text("%d.%d", card.compute_capability_major, card.compute_capability_minor),
                         table_cell(&row, "cc"));
        assert_reported(&row, "sm_count", card.sm_count, 1);
        assert_reported(&row, "total_mem_bytes", (int64_t)card.total_memory_bytes, 1);
        assert_reported(&row, "smem_per_block", card.shared_memory_per_block_bytes, 1);
        assert_reported(&row, "smem_per_sm", card.shared_memory_per_sm_bytes, 1);
        assert_reported(&row, "smem_optin_per_block", card.shared_memory_optin_bytes, 1);
        assert_reported(&row, "max_threads_per_sm", card.max_threads_per_sm, 1);
        assert_reported(&row, "l2_bytes", (int64_t)card.l2_cache_bytes, 1);
        assert_reported(&row, "bus_width_bits", card.memory_bus_width_bits, 1);
        assert_reported(&row, "mem_clock_mhz", card.memory_clock_khz, 1000);
        cr_assert_eq(card.is_integrated, strcmp(table_cell(&row, "integrated"), "yes") == 0, "%s", card.name);
    }
}

Test(catalogue, names_ignore_case_spacing_and_brand) {
    static const char *const names[] = {"RTX-4090", "rtx4090", "NVIDIA GeForce RTX 4090", "sm_89"};
    for (size_t i = 0; i < SMF_COUNT_OF(names); i++)
        cr_assert_eq(described(names[i]).sm_count, 128, "%s", names[i]);
    smf_device_properties device = smf_device_properties_default();
    ASSERT_FAILS(smf_device_describe("rtx-4009", &device, &error), SMF_ERROR_INPUT,
                 "did you mean 'rtx-4090'");
    ASSERT_FAILS(smf_device_describe("current", &device, &error), SMF_ERROR_INPUT, "no fixed device");
}

static const char *save(const char *name, const smf_device_properties *devices, size_t count, int selected) {
    char *json = NULL;
    ASSERT_OK(smf_devices_to_json(devices, count, selected, &json, &error));
    const char *path = scratch_file(name, json);
    smf_free(json);
    return path;
}

Test(saved_probe, every_field_survives) {
    for (size_t i = 0; smf_catalogue_name(i); i++) {
        smf_device_properties card = described(smf_catalogue_name(i));
        card.ordinal = 3;
        card.capabilities.peer_access = true;
        card.flags ^= smf_capability_flags_with(0, SMF_FLAG_PERSISTENT_KERNELS);
        smf_device_properties read = described(save("card.json", &card, 1, 0));
        cr_assert(smf_device_properties_equal(&card, &read), "%s", card.name);
    }
}

Test(saved_probe, gives_the_selected_gpu_or_the_one_asked_for) {
    smf_device_properties devices[] = {described("t4"), described("l4"), smf_device_properties_default()};
    ASSERT_OK(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &devices[2], &error));
    cr_assert_str_eq(described(save("host.json", devices, 3, 2)).name, "Tesla T4");
    const char *path = save("host.json", devices, 3, 1);
    cr_assert_str_eq(described(path).name, "NVIDIA L4");
    cr_assert_str_eq(described(test_text("%s#0", path)).name, "Tesla T4");
    ASSERT_FAILS(smf_device_describe(test_text("%s#2", path), devices, &error), SMF_ERROR_INPUT, "#0 to #1");
    ASSERT_FAILS(smf_device_describe(save("cpu.json", &devices[2], 1, 0), devices, &error), SMF_ERROR_INPUT,
                 "lists no GPU");
}

Test(saved_probe, is_written_from_structs_of_another_release) {
    struct later {
        smf_device_properties known;
        int64_t added[3];
    } devices[] = {{described("t4"), {0}}, {described("l4"), {0}}};
    devices[0].known.struct_size = devices[1].known.struct_size = sizeof *devices;
    cr_assert_str_eq(described(save("host.json", &devices[0].known, 2, 1)).name, "NVIDIA L4");
    char *json = NULL;
    devices[0].known.struct_size = 0;
    ASSERT_FAILS(smf_devices_to_json(&devices[0].known, 2, 0, &json, &error), SMF_ERROR_ARGUMENT,
                 "struct_size");
}

#define PROBE(properties) "{\"devices\": [{\"backend\": \"cuda\", \"properties\": {" properties "}}]}"
#define CARD(major)                                                                                          \
    "\"name\": \"X\", \"compute_capability_major\": " #major ", \"compute_capability_minor\": 0"

Test(saved_probe, a_wrong_one_is_refused_with_its_place) {
    static const char *const cases[][2] = {
        {"{}", "bad.json:1:1: 'devices' is missing"},
        {"{\"format_version\": 2}", "has format_version 2, and smforge"},
        {PROBE(CARD(8)), "'sm_count' is missing"},
        {PROBE(CARD(8) ",\n\"sm_count\": 0"), "bad.json:2:13: sm_count must be a whole number from 1"},
        {PROBE(CARD(8) ", \"sm_count\": 1, \"clock_khz\": -1"), "clock_khz must be"},
        {PROBE(CARD(8) ", \"sm_count\": 1,\n\"sm_count\": 2"),
         "bad.json:2:1: the key 'sm_count' is repeated"},
        {PROBE(CARD(8) ", \"sm_count\": 1,\n\"driver_version\": \"new\""),
         "bad.json:2:19: 'new' is not a driver"},
        {PROBE("\"driver_version\": \"13.0.0.0.0.0.0.0.0\""), "longer than 15 bytes"},
    };
    smf_device_properties device = smf_device_properties_default();
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        ASSERT_FAILS(smf_device_describe(scratch_file("bad.json", cases[i][0]), &device, &error),
                     SMF_ERROR_INPUT, cases[i][1]);
}

Test(targets, a_card_newer_than_the_table_is_served_with_a_warning_and_its_gaps_filled) {
    scratch_file("new.json",
                 PROBE(CARD(13) ", \"sm_count\": 7, \"shared_memory_optin_bytes\": 999999, \"x\": 1"));
    smf_build_spec spec = settled("targets: new.json\n" ONE_OP);
    cr_assert_str_eq(target_names(&spec), "sm_121");
    const smf_device_properties *device = &spec.targets[0].device;
    cr_assert(device->sm_count == 7 && device->clock_khz > 0 &&
              device->memory_bandwidth_bytes_per_second > 0);
    cr_assert_eq(device->shared_memory_optin_bytes, 101376);
    ASSERT_CONTAINS(joined(&spec.targets[0].warnings), "sm_130, which this release does not know");
}

Test(targets, machines_with_one_card_are_served_from_the_oldest_driver_on) {
    smf_device_properties l4 = described("l4");
    smf_format(l4.driver_version, sizeof l4.driver_version, "13.0");
    save("new.json", &l4, 1, 0);
    smf_format(l4.driver_version, sizeof l4.driver_version, "12.4");
    save("old.json", &l4, 1, 0);
    cr_assert_eq(settled("targets: [l4, new.json, old.json, new.json]\n" ONE_OP).targets->min_driver, 12040);
}

static const char *targets_by_call(const char *list) {
    smf_config *config = NULL;
    smf_build_spec spec = {0};
    ASSERT_OK(smf_config_load(scratch_file("base.yaml", "targets: thor\n" ONE_OP), &config, &error));
    bool is_valid = smf_config_set_targets(config, list, &error) == SMF_OK;
    ASSERT_OK(settle_config(config, &spec, &error));
    smf_config_destroy(config);
    if (!is_valid)
        cr_assert_str_eq(target_names(&spec), "sm_110", "a failed setter changed the targets");
    return is_valid ? target_names(&spec) : "error";
}

static const char *targets_in_profile(const char *value) {
    smf_build_spec spec;
    const char *path = scratch_file("profile.yaml", test_text("targets: %s\n" ONE_OP, value));
    return settle_file(path, &spec, &error) == SMF_OK ? target_names(&spec) : "error";
}

Test(targets, every_spelling_works_in_a_call_and_in_a_profile) {
    for (table_row row = table_open("data/target-spellings.tsv"); table_next(&row);) {
        const char *input = table_cell(&row, "input"), *expected = table_cell(&row, "targets");
        cr_assert_str_eq(targets_by_call(input), expected, "%s", input);
        cr_assert_str_eq(targets_in_profile(input), expected, "%s", input);
        cr_assert_str_eq(targets_in_profile(test_text("[%s]", input)), expected, "[%s]", input);
    }
}

Test(targets, families_and_names_may_hold_spaces) {
    cr_assert_str_eq(targets_by_call("Ada Lovelace; RTX 3090 ,7.5 9.0a"), "sm_75 sm_86 sm_89 sm_90");
    cr_assert_str_eq(targets_by_call("blackwell"), "sm_100 sm_103 sm_120 sm_121");
    ASSERT_CONTAINS(targets_by_call("all"), "sm_75 sm_80 sm_86 sm_87");
    cr_assert_str_eq(targets_by_call(" ,; "), "error");
}

Test(targets, the_longest_run_of_words_that_is_a_name_counts) {
    cr_assert_str_eq(targets_by_call("RTX 3090 sm_90 Ada Lovelace  t4"), "sm_75 sm_86 sm_89 sm_90");
    cr_assert_str_eq(settled("targets: 75 NVIDIA H100 PCIe 80\n" ONE_OP).targets[2].device.name,
                     "NVIDIA H100 PCIe");
    assert_refused("targets: RTX 4090 Ti\n", "in 'RTX 4090 Ti': unknown target or device 'Ti'");
}

Test(targets, a_card_may_be_named_as_its_driver_reports_it) {
    for (size_t i = 0; smf_catalogue_name(i); i++) {
        smf_device_properties card = described(smf_catalogue_name(i));
        smf_device_properties again = described(card.name);
        cr_assert(smf_device_cc(&again) == smf_device_cc(&card) &&
                      again.has_tensor_cores == card.has_tensor_cores,
                  "%s", card.name);
        if (card.compute_capability_major >= 8)
            cr_assert_str_eq(settled(test_text("targets: %s 75\n" ONE_OP, card.name)).targets[1].device.name,
                             again.name);
    }
}

Test(targets, a_card_beside_a_family_or_a_number_stays_two_entries) {
    cr_assert_str_eq(targets_by_call("a100 ampere"), "sm_80 sm_86");
    cr_assert_str_eq(targets_by_call("h100 80"), "sm_80 sm_90");
    cr_assert_str_eq(targets_by_call("90 90"), "sm_90");
    cr_assert_str_eq(targets_by_call("4090 t4 t4"), "sm_75 sm_89");
}

Test(targets, sm_88_joins_no_family_and_thor_has_two_numbers) {
    cr_assert_str_eq(targets_by_call("Ampere"), "sm_80 sm_86");
    cr_assert_str_eq(targets_by_call("sm_88\nsm_107"), "sm_88 sm_107");
    cr_assert_str_eq(targets_by_call("Rubin"), "sm_107");
    cr_assert_str_eq(targets_by_call("10.0;10.1;12.0"), "sm_100 sm_110 sm_120");
}

Test(targets, only_a_suffix_that_cuda_lacks_gives_a_warning) {
    ASSERT_CONTAINS(joined(&settled("targets: 8.0a\n" ONE_OP).targets->warnings), "there is no sm_80a");
    ASSERT_CONTAINS(joined(&settled("targets: sm_90f\n" ONE_OP).targets->warnings), "there is no sm_90f");
    smf_build_spec spec = settled("targets: 8.0+PTX 9.0a 100f 12.0a\n" ONE_OP);
    for (size_t i = 0; i < spec.target_count; i++)
        cr_assert_eq(spec.targets[i].warnings.count, 0);
}

Test(targets, cards_of_one_compute_capability_share_a_plan_in_any_order) {
    smf_build_spec spec = settled("targets: [l4, l40s]\n" ONE_OP),
                   reversed = settled("targets: l40s,l4\n" ONE_OP);
    cr_assert(spec.target_count == 1 && spec.targets->warnings.count == 0);
    cr_assert_str_eq(spec.targets->device.name, "NVIDIA L40S");
    cr_assert(smf_device_properties_equal(&spec.targets->device, &reversed.targets->device));
    cr_assert_not(settled("targets: [t4, gtx-1650]\n" ONE_OP).targets->device.capabilities.tensor_cores);

    smf_device_properties small = described("l4");
    small.shared_memory_optin_bytes = 65536;
    smf_format(small.driver_version, sizeof small.driver_version, "12.4");
    save("small.json", &small, 1, 0);
    spec = settled("targets: [l40s, small.json]\n" ONE_OP);
    cr_assert(spec.targets->device.shared_memory_optin_bytes == 65536 && spec.targets->min_driver == 12040);
}

Test(targets, a_probe_takes_what_it_lacks_or_misreports_from_its_name) {
    scratch_file("h20.json", PROBE("\"name\": \"NVIDIA H20\", \"compute_capability_major\": 9, "
                                   "\"compute_capability_minor\": 0, \"sm_count\": 78"));
    smf_device_properties h20 = settled("targets: h20.json\n" ONE_OP).targets->device;
    cr_assert_eq(h20.memory_bandwidth_bytes_per_second / 100000000000, 40);
    cr_assert_eq(smf_device_mma_flops(&h20), 1024);

    smf_device_properties orin = described("Jetson AGX Orin 64GB");
    orin.memory_bandwidth_bytes_per_second = 83200000000;
    save("orin.json", &orin, 1, 0);
    cr_assert_eq(settled("targets: orin.json\n" ONE_OP).targets->device.memory_bandwidth_bytes_per_second,
                 204800000000);
}

Test(targets, a_family_may_end_in_ptx) {
    cr_assert_str_eq(targets_by_call("Ampere+PTX hopper+ptx"), "sm_80 sm_86 sm_90");
    cr_assert_str_eq(targets_by_call("Ampere+Ada"), "error");
}

Test(targets, a_path_is_relative_to_the_profile_and_may_hold_spaces_and_commas) {
    ASSERT_OK(smf_folder_create(scratch_path("flotte d'été"), &error));
    smf_device_properties l4 = described("l4");
    save("flotte d'été/a, b.json", &l4, 1, 0);
    smf_build_spec spec = settled("targets: [sm_89, \"flotte d'été/a, b.json\", l4]\n" ONE_OP);
    cr_assert(spec.target_count == 1 && spec.targets[0].device.sm_count == 58);
}

Test(targets, mistakes_name_the_entry_and_its_place) {
    assert_refused("targets: [sm_86, banana]\n", "profile.yaml:1:18: unknown target or device 'banana'");
    assert_refused("targets: [sm_86, current]\n", "stands alone");
    assert_refused("targets: [current, t4]\n", "stands alone");
    assert_refused("targets: gone.json\n", "cannot open the saved probe");
    assert_refused("targets: []\n" ONE_OP, "no target was given");
    smf_targets targets = {0};
    smf_device_properties v100 = described("v100");
    cr_assert_eq(smf_targets_parse(&targets, "v100", "", &error), SMF_ERROR_UNSUPPORTED);
    cr_assert_str_eq(error.message, v100.unavailable_reason);
}

Test(targets, current_takes_the_device_its_driver_and_its_override) {
    use_simulator("gtx-1650");
    setenv("SMFORGE_SIM_DRIVER_VERSION", "12.4", 1);
    smf_build_spec spec = settled("targets: kCURRENT\ndtype: bf16\noverrides: {t4: {dtype: f16}}\n" ONE_OP);
    const smf_target_spec *target = &spec.targets[0];
    cr_assert(target->cc == SMF_CC_SM75 && target->device.sm_count == 14 && !target->device.has_tensor_cores);
    cr_assert_eq(target->min_driver, 12040);
    cr_assert_eq(target->ops[0].input_dtype, SMF_DTYPE_F16);
}

Test(targets, current_on_an_unavailable_device_fails_with_its_reason) {
    use_simulator("v100");
    smf_build_spec spec;
    smf_device_properties v100 = described("v100");
    cr_assert_eq(settle_file(scratch_file("p.yaml", "targets: current\n" ONE_OP), &spec, &error),
                 SMF_ERROR_UNSUPPORTED);
    cr_assert_str_eq(error.message, v100.unavailable_reason);
}
