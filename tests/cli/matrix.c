/* A CI matrix gives the engine of one build. */
#include "cli/commands.h"

#include "engine/engine.h"

#define OPS "tokens: 8\nops: [{name: g, gemm: {n: 64, k: 64}}]\n"

static smf_error error;

static const char *planned(const char *target, const char *field) {
    return json_at(output_of(test_text("smforge plan p.yaml --target '%s' --strict --json", target)),
                   test_text("/targets/0/%s", field));
}

Test(matrix, a_target_keeps_the_profiles_card_and_its_override) {
    scratch_file("p.yaml", "targets: [sm_80, l4]\noverrides: {l4: {dtype: bf16}}\n" OPS);
    cr_assert_str_eq(planned("Ada", "device_name"), "NVIDIA L4");
    cr_assert_str_eq(planned("8.9", "ops/0/dtype"), "bf16");
    output_of("for t in 80 89; do smforge build p.yaml --target sm_$t --strict -o $t || exit; done && "
              "smforge merge 80 89 -o merged && smforge build p.yaml -o whole && cmp whole merged");

    output_of("smforge build p.yaml --target rtx-4090 -o 89");
    assert_refused("smforge merge 80 89 -o merged", 2,
                   "sm_89 for NVIDIA L4 (its part was planned for NVIDIA GeForce RTX 4090)");
    output_of("smforge merge 80 89 --target 80,rtx-4090 -o merged");
}

Test(matrix, a_target_keeps_a_saved_probe_and_its_driver) {
    output_of("SMFORGE_SIM_DRIVER_VERSION=12.4 smforge --sim l4 probe --json >prod.json");
    scratch_file("p.yaml", "targets: [sm_80, prod.json]\n" OPS);
    cr_assert_str_eq(planned("sm_89", "min_driver"), "12.4");
    cr_assert_str_eq(planned("l4", "min_driver"), "12.4");
    cr_assert_str_eq(planned("rtx-4090", "min_driver"), "");
}

Test(matrix, several_cards_of_a_target_and_a_warning_about_the_list_reach_its_part) {
    scratch_file("p.yaml", "targets: [8.0a, l4, l40s]\n" OPS);
    output_of("for t in 80 89; do smforge build p.yaml --target sm_$t -o $t || exit; done && "
              "smforge merge 80 89 -o merged && smforge build p.yaml -o whole && cmp whole merged");
}

Test(matrix, all_needs_the_parts_that_its_nvrtc_can_build) {
    scratch_file("p.yaml", "targets: all\ntokens: 1\nops: [{name: q, quantize: {width: 8}}]\n");
    output_of("smforge build p.yaml -o whole --json | sed -n 's/.*\"target\": \"\\(sm_.*\\)\",/\\1/p' | "
              "xargs -I T smforge build p.yaml --target T -o T.part && smforge merge *.part -o merged && "
              "cmp whole merged && smforge merge *.part --target all -o merged && rm sm_86.part");
    assert_refused("smforge merge *.part -o merged", 2, "the profile also has sm_86;");
}

typedef struct toolchain {
    smf_compute_capability cc;
    int min_driver, nvrtc;
    const char *build_id;
} toolchain;

/* The engine's one target, as if it were another that this NVRTC had built. */
static smf_engine *part_of(const smf_engine *model, toolchain built) {
    smf_plan plan = *smf_engine_plan(model);
    smf_target_plan target = plan.targets[0];
    target.cc = built.cc;
    target.min_driver = built.min_driver;
    target.nvrtc_version = built.nvrtc;
    target.nvrtc_build_id = built.build_id;
    plan.targets = &target;
    smf_engine *part = NULL;
    ASSERT_OK(smf_engine_from_plan(&plan, &part, &error));
    return part;
}

Test(matrix, nvrtcs_may_differ_only_as_in_one_build) {
    static const char mix[] = "a mix that the profile does not ask for";
    static const struct {
        toolchain first, second;
        const char *refusal;
    } cases[] = {
        {{80, 0, 13000, "a"}, {89, 0, 13000, "a"}, NULL},
        {{80, 0, 12090, "a"}, {89, 0, 13000, "b"}, mix},
        {{80, 0, 13000, "a"}, {89, 0, 13000, "b"}, "two builds of NVRTC 13.0"},
        {{80, 12020, 12090, "a"}, {89, 0, 13000, "b"}, NULL},
        {{80, 12020, 12040, "a"}, {89, 12020, 12090, "b"}, mix},
        {{80, 12040, 12040, "a"}, {89, 12040, 12090, "b"}, mix},
        {{80, 13000, 12090, "a"}, {89, 0, 13000, "b"}, mix},
        {{80, 12040, 12040, "a"}, {120, 12040, 12090, "b"}, NULL},
        {{80, 0, 12090, "a"}, {110, 0, 13000, "b"}, NULL},
    };
    scratch_file("p.yaml", "targets: sm_80\n" OPS);
    output_of("smforge build p.yaml -o e");
    smf_engine *model = NULL;
    ASSERT_OK(smf_engine_open(scratch_path("e"), &model, &error));
    for (size_t i = 0; i < 2 * (sizeof cases / sizeof *cases); i++) {
        smf_engine *parts[2], *merged = NULL;
        parts[i % 2] = part_of(model, cases[i / 2].first);
        parts[1 - i % 2] = part_of(model, cases[i / 2].second);
        smf_status status = smf_engine_merge((const smf_engine *const *)parts, 2, &merged, &error);
        cr_assert_eq(status, cases[i / 2].refusal ? SMF_ERROR_INPUT : SMF_OK, "case %zu", i / 2);
        if (cases[i / 2].refusal)
            ASSERT_CONTAINS(error.message, cases[i / 2].refusal);
        smf_engine_close(merged);
        smf_engine_close(parts[0]);
        smf_engine_close(parts[1]);
    }
    smf_engine_close(model);
}

Test(matrix, parts_of_the_first_release_merge) {
    const char *path = SMF_SOURCE_DIR "/tests/release/0.1.0/stored.engine";
    smf_engine *stored = NULL;
    ASSERT_OK(smf_engine_open(path, &stored, &error));
    smf_plan plan = *smf_engine_plan(stored);
    cr_assert_gt(plan.target_count, 1);
    for (size_t i = 0, count = plan.target_count; i < count; i++, plan.targets++) {
        smf_engine *part = NULL;
        plan.target_count = 1;
        ASSERT_OK(smf_engine_from_plan(&plan, &part, &error));
        ASSERT_OK(smf_engine_save(part, scratch_path(test_text("%zu.part", i)), &error));
        smf_engine_close(part);
    }
    smf_engine_close(stored);
    output_of(test_text("smforge merge *.part -o merged && cmp merged '%s'", path));
    ASSERT_CONTAINS(output_of("smforge inspect merged"), "profile digest not recorded");
}
