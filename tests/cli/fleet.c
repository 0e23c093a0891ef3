/* Fleet files, and what check says of cards, drivers and types. */
#include "cli/commands.h"

static void build_small_engine(void) {
    write_small_profile();
    output_of("smforge build small.yaml -o e");
}

TestSuite(fleet, .init = build_small_engine);

Test(fleet, check_and_diff_read_an_inventory) {
    scratch_file("f.csv", "GPU,Driver\nL40S,580.95.05\nL40S,580.95.05\nH200,595.58.03\n");
    const char *report = output_of("smforge check e --fleet f.csv --device cpu --json");
    cr_assert_str_eq(json_at(report, "/devices/1/device"), "L40S@580.95.05");
    cr_assert_str_eq(json_at(report, "/devices/2/driver_version"), "13.2");
    cr_assert_str_eq(json_at(report, "/devices/3"), "(absent)");
    output_of("(cat small.yaml; echo 'ptx: false') >cubins.yaml && smforge build cubins.yaml -o cubins");
    assert_refused("smforge diff e cubins --fleet f.csv --fail-on breaking", 1, "breaking");
    output_of("head -2 f.csv | smforge diff e cubins --fleet /dev/stdin --fail-on breaking");
    assert_refused("smforge check e --fleet f.csv --junit f.csv", 2, "overwrite");
}

Test(fleet, an_assumption_is_a_note_and_an_unknown_driver_a_warning) {
    ASSERT_CONTAINS(output_of("smforge check e --device 'NVIDIA L40S-24Q' --strict"), "assumed");
    ASSERT_CONTAINS(output_of("smforge --sim Orin probe"), "8 SMs are assumed");
    cr_assert_str_eq(json_at(output_of("smforge --sim 'Jetson AGX Orin 64GB' probe --json"), "/notes"),
                     "[ ]");
    ASSERT_CONTAINS(output_of("smforge check e --device l4@999"), "newer than any that smforge");
    assert_refused("smforge check e --device l4 --driver 630.12 --strict", 1, "--strict");
    output_of("smforge check e --device l4@621.01,l4@14.0 --strict");
    ASSERT_CONTAINS(output_of("smforge check e --device l4@24.10"), "which no driver is known to have");
    assert_refused("smforge check e --device l4 --driver 15.0 --strict", 1, "--strict");
}

Test(fleet, a_name_with_a_slash_is_a_card_unless_it_is_a_file) {
    cr_assert_str_eq(
        json_at(output_of("smforge plan small.yaml --target A100/40GB --json"), "/targets/0/target"),
        "sm_80");
    output_of("smforge check e --device L4/24GB@580");
    output_of(
        "mkdir -p site/A100 && smforge --sim l4 probe --json >site/A100/40GB && "
        "sed s,sm_89,A100/40GB, small.yaml >site/p.yaml && cd site && smforge check ../e --device A100/40GB");
    cr_assert_str_eq(json_at(output_of("smforge plan site/p.yaml --json"), "/targets/0/target"), "sm_89");
    assert_refused("smforge check e --device l4/gpu", 2, "saved probe");
}

Test(fleet, check_names_the_types_that_differ_between_its_devices) {
    output_of("sed 's/sm_89/sm_75, sm_89/' small.yaml >p.yaml && echo 'dtype: bf16' >>p.yaml && "
              "echo 'overrides: {sm_75: {dtype: f16}}' >>p.yaml && smforge build p.yaml -o mixed");
    const char *report = output_of("smforge check mixed --device t4,l4 --json");
    ASSERT_CONTAINS(json_at(report, "/devices/0/warnings/0"), "on l4 (small: input f16 instead of bf16");
    cr_assert_str_eq(json_at(report, "/devices/1/warnings"), "[ ]");
    assert_refused("smforge check mixed --device t4,l4 --strict", 1, "--strict");
    output_of(
        "smforge check mixed --device t4,rtx-2080 --strict && smforge check mixed --device l4,cpu --strict");
}

Test(fleet, thor_under_its_old_number_is_still_a_tegra) {
    output_of("smforge --sim thor probe --json | sed 's/major\": 11/major\": 10/; s/minor\": 0/minor\": 1/' "
              ">thor.json && smforge build small.yaml --target 100 -o 100");
    cr_assert_eq(run_command("smforge check 100 --device thor.json").status, 1,
                 "tcgen05 stays in its family");
    scratch_file("small.yaml", "ops: [{name: norm, norm: {width: 64}}]\n");
    output_of("smforge build small.yaml --target 100 -o 100");
    cr_assert_str_eq(json_at(output_of("smforge check 100 --device thor.json --json"), "/devices/0/via"),
                     "ptx");
    output_of("echo 'ptx: false' >>small.yaml && smforge build small.yaml --target 100 -o 100");
    command_result result = run_command("smforge check 100 --device thor.json");
    cr_assert_eq(result.status, 1);
    ASSERT_CONTAINS(result.out, "rebuild with ptx: true");
}

Test(fleet, all_leaves_out_what_nvrtc_lacks_but_a_named_target_fails) {
    scratch_file("q.yaml", "ops: [{name: q, quantize: {width: 8}}]\n");
    command_result all = run_command("smforge build q.yaml --target all -o all --strict --json");
    cr_assert_eq(all.status, 0, "%s", all.err);
    bool has_rubin = strstr(all.out, "\"sm_107\"") != NULL; /* with NVRTC 13.4 or later */
    cr_assert_eq(strstr(all.err, "note: sm_107: left out") == NULL, has_rubin, "%s", all.err);
    cr_assert_eq(run_command("smforge build q.yaml --target sm_107,all -o named").status == 0, has_rubin);
    cr_assert_eq(run_command("smforge build q.yaml --target all,sm_107 -o named").status == 0, has_rubin);
    ASSERT_CONTAINS(output_of("smforge plan q.yaml --target all --json"), "\"sm_107\"");
}

Test(fleet, a_saved_probe_is_costed_by_its_name) {
    scratch_file("g.yaml", "ops: [{name: g, gemm: {n: 64, k: 64}}]\n");
    output_of("smforge --sim l40s probe --json >l40s.json && sed s/L40S/L40/ l40s.json >l40.json && "
              "sed s/L40S/Prototype/ l40s.json >other.json");
    ASSERT_CONTAINS(output_of("smforge plan g.yaml --target l40s.json --explain"), "864 GB/s and 362 dense");
    const char *named = output_of("smforge plan g.yaml --target l40s --json"),
               *saved = output_of("smforge plan g.yaml --target l40s.json --json"),
               *renamed = output_of("smforge plan g.yaml --target l40.json --json");
    cr_assert_str_eq(json_at(named, "/targets/0/ops"), json_at(saved, "/targets/0/ops"));
    cr_assert_str_neq(json_at(named, "/targets/0/ops/0/routes"), json_at(renamed, "/targets/0/ops/0/routes"));
    ASSERT_CONTAINS(output_of("smforge plan g.yaml --target other.json --strict"),
                    "no known card is named NVIDIA Prototype");
    ASSERT_CONTAINS(output_of("smforge plan g.yaml --target Orin --strict"), "8 SMs are assumed");
}
