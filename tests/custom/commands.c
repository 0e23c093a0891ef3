/* Users' own kernels, through the command line. */
#include "cli/commands.h"

#include "base/arithmetic.h"

#define EXAMPLE "'" SMF_SOURCE_DIR "/configs/custom-kernels.yaml'"
#define FILL "extern \"C\" __global__ void fill(int *out) { *out = VALUE; }\n"

static void write_profile(const char *kernels) {
    scratch_file("p.yaml", test_text("targets: [sm_75, sm_90]\nkernels: %s\n", kernels));
}

/* The source reaches value.h by two paths, one of them through a parent folder. */
static void write_project(void) {
    output_of("mkdir -p src/detail common");
    scratch_file("src/fill.cu", "#include \"detail/inner.h\"\n  #  include <value.h>\n"
                                "#if 0\n#include \"absent.h\"\n#endif\n" FILL);
    scratch_file("src/detail/inner.h", "#include \"../../common/value.h\"\n");
    scratch_file("common/value.h", "#pragma once\nconstexpr int VALUE = 7;\n");
    write_profile("[{name: fill, source: src/fill.cu, include: common}]");
}

Test(custom_plan, each_target_takes_the_first_alternative_that_suits_it) {
    const char *plan = output_of("SMFORGE_NVRTC=./absent smforge plan " EXAMPLE " --explain");
    ASSERT_CONTAINS(plan, "alternative 2 (argmax in kernels/argmax.cu) -DTHREADS=128 -DHAS_REDUX=0");
    ASSERT_CONTAINS(plan, "alternative 1 (argmax in kernels/argmax.cu) -DTHREADS=128 -DHAS_REDUX=1");
    ASSERT_CONTAINS(plan, "lacks SubgroupReduce");
    ASSERT_CONTAINS(plan, "an earlier one suits too");
}

Test(custom_plan, every_condition_gives_its_reason) {
    scratch_file("k.cu", FILL);
    write_profile(
        "[{name: fill, source: k.cu, defines: {A: 1, B: }, alternatives: [{require: wgmma, defines: "
        "[A=2]}, {targets: Ada}, {shared_bytes: 100000}, {architecture_specific: true}, "
        "{require: [tensor_cores, bf16]}]}]");
    command_result result = run_command("smforge plan p.yaml");
    cr_assert_eq(result.status, 1);
    const char *const reasons[] = {
        "kernel fill has nothing that suits sm_75", "lacks wgmma", "only for sm_89",
        "100000 B of shared memory, 65536 allowed", "no sm_75a",   "lacks bf16"};
    for (size_t i = 0; i < SMF_COUNT_OF(reasons); i++)
        ASSERT_CONTAINS(result.err, reasons[i]);

    const char *plan = output_of("smforge plan p.yaml --target sm_80,sm_89,sm_90 --json");
    cr_assert_str_eq(json_at(plan, "/targets/0/kernels/0/custom/alternative"), "3");
    cr_assert_str_eq(json_at(plan, "/targets/1/kernels/0/custom/alternative"), "2");
    cr_assert_str_eq(json_at(plan, "/targets/2/kernels/0/defines"), "[ \"B\", \"A=2\" ]");
    cr_assert_str_eq(json_at(plan, "/targets/2/kernels/0/architecture_specific"), "true");
    cr_assert_str_eq(json_at(plan, "/targets/2/prefix_continuation_bit_exact"), "true");
}

Test(custom_plan, mistakes_are_refused_with_their_place) {
    const char *const cases[][2] = {
        {"[{source: k.cu}]", "a kernel needs a name"},
        {"[{name: fill}]", "needs a source"},
        {"[{name: fill, source: absent.cu}]", "absent.cu"},
        {"[{name: ../up, source: k.cu}]", "cannot name a kernel"},
        {"[{name: my-fill, source: k.cu}]", "cannot be an entry point"},
        {"[{name: fill, source: k.cu, entry: 'f() {}'}]", "cannot be an entry point"},
        {"[{name: fill, source: k.cu, defines: [--use_fast_math]}]", "cannot be defined"},
        {"[{name: fill, source: k.cu, defines: {A: \"1\\n#error\"}}]", "cannot be defined"},
        {"[{name: fill, source: k.cu, include: absent}]", "no folder absent/"},
        {"[{name: fill, source: k.cu, require: tensor_core}]", "did you mean 'tensor_cores'"},
        {"[{name: fill, source: k.cu, targets: current}]", "name architectures"},
        {"[{name: fill, source: k.cu, alternatives: []}]", "alternatives is empty"},
        {"[{name: fill, source: k.cu, alternatives: [{name: b}]}]", "unknown key 'name' in an alternative"},
        {"[{name: fill, source: k.cu}, {name: fill, source: k.cu}]", "already a kernel named 'fill'"},
        {"[{name: a, gemm: {n: 8, k: 8}}]", "under ops"},
    };
    scratch_file("k.cu", FILL);
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        write_profile(cases[i][0]);
        command_result result = run_command("smforge plan p.yaml");
        cr_assert_eq(result.status, 2, "%s: %s", cases[i][0], result.err);
        ASSERT_CONTAINS(result.err, "p.yaml:2:");
        ASSERT_CONTAINS(result.err, cases[i][1]);
    }
}

Test(custom_plan, a_name_of_one_of_our_kernels_is_refused) {
    write_small_profile();
    const char *ours = json_at(output_of("smforge plan small.yaml --json"), "/targets/0/kernels/0/name");
    scratch_file("k.cu", FILL);
    output_of(test_text("echo 'kernels: {name: %s, source: k.cu}' >> small.yaml", ours));
    assert_refused("smforge plan small.yaml", 2, "one of smforge's own on sm_89");
}

Test(custom_build, a_compile_error_shows_the_users_file_and_line) {
    write_project();
    scratch_file("common/value.h", "#pragma once\n\nconstexpr int VALUE = undeclared;\n");
    assert_refused("smforge build p.yaml -o e", 2, "common/value.h(3): error");
    scratch_file("src/fill.cu", "\n#include <not_there.h>\n");
    scratch_file("not_there.h", "");
    assert_refused("smforge build p.yaml -o e", 2, "src/fill.cu(2)");
    assert_refused("smforge build p.yaml -o e", 2, "under the kernel's include");
    scratch_file("src/fill.cu", "__global__ void fill() {}\n");
    assert_refused("smforge build p.yaml -o e", 2,
                   "no entry point fill; check the spelling of entry, and declare it extern \"C\"");
}

Test(custom_build, the_cache_and_diff_follow_included_files) {
    write_project();
    output_of("smforge build p.yaml --cache cache -o first");
    ASSERT_CONTAINS(output_of("smforge build p.yaml --cache cache -o e 2>&1"), "sm_90 fill (cached)");

    output_of("echo '// no code' >> common/value.h; smforge build p.yaml --cache cache -o commented");
    output_of("smforge diff first commented --fail-on numerics");
    output_of("sed -i s/7/8/ common/value.h; smforge build p.yaml --cache cache -o changed");
    const char *diff = output_of("smforge diff first changed --json");
    cr_assert_str_eq(json_at(diff, "/numerics_changed"), "true");
    cr_assert_str_eq(json_at(diff, "/changes/0/what"), "code");
    cr_assert_str_eq(json_at(diff, "/changes/0/kernel"), "fill");
}

Test(custom_build, parts_merge_only_if_their_sources_were_the_same) {
    write_project();
    output_of("smforge build p.yaml -o whole && smforge build p.yaml --target sm_75 -o a && "
              "smforge build p.yaml --target sm_90 -o b && smforge merge b a -o merged && cmp whole merged");
    output_of("sed -i s/7/8/ common/value.h; smforge build p.yaml --target sm_90 -o b");
    assert_refused("smforge merge a b -o merged", 2, "different profiles");
}

Test(custom_build, no_absolute_path_reaches_the_engine) {
    const char *const folders[] = {"one", "an \"other\" place"};
    for (size_t i = 0; i < SMF_COUNT_OF(folders); i++) {
        const char *folder = scratch_path(folders[i]);
        output_of(test_text("mkdir -p '%s/headers'", folder));
        scratch_file(test_text("%s/headers/name.h", folders[i]),
                     "__device__ const char name[] = __FILE__;\n");
        scratch_file(test_text("%s/k.cu", folders[i]),
                     "#include <name.h>\nextern \"C\" __global__ void k(char *c) { *c = name[*c] + "
                     "__FILE__[c[1]]; }\n");
        scratch_file(
            test_text("%s/p.yaml", folders[i]),
            test_text("targets: sm_80\nkernels: {name: k, source: '%s/k.cu', include: '%s/headers'}\n",
                      folder, folder));
        output_of(test_text("smforge build '%s/p.yaml' --no-cache -o e%zu", folder, i));
    }
    output_of("cmp e0 e1");
}

Test(custom_build, names_and_values_stay_text) {
    output_of("mkdir 'a \"b\" $c'");
    scratch_file("a \"b\" $c/value.h", "constexpr int VALUE = sizeof TEXT;\n");
    scratch_file("a \"b\" $c/k.cu", "#include \"value.h\"\nstatic_assert(VALUE == 23);\n" FILL);
    write_profile("{name: my-fill.2, entry: fill, source: 'a \"b\" $c/k.cu', "
                  "defines: {TEXT: '\"1, <b> --use_fast_math\"'}}");
    output_of(
        "smforge build p.yaml -o e && smforge inspect e --extract out && test -s out/sm_90/my-fill.2.ptx");
}

Test(custom_build, a_spill_is_a_warning_from_the_cache_too) {
    scratch_file("k.cu",
                 "extern \"C\" __global__ void k(int *p) {\n"
                 "int a[300]; for (int i = 0; i < 300; i++) a[i] = p[i]; a[p[0]] = 1; *p = a[p[1]]; }\n");
    write_profile("{name: k, source: k.cu}");
    assert_refused("smforge build p.yaml --cache cache -o e", 0, "warning: kernel k for sm_75: it spills");
    assert_refused("smforge build p.yaml --cache cache -o e --strict", 1, "under --strict");
}

Test(custom_build, check_holds_a_card_to_the_requirements) {
    scratch_file("k.cu", FILL);
    write_profile("{name: fill, source: k.cu, defines: VALUE=1, require: tensor_cores}");
    output_of("smforge build p.yaml -o e && smforge check e --device t4");
    command_result result = run_command("smforge check e --device gtx-1650");
    cr_assert_eq(result.status, 1);
    ASSERT_CONTAINS(result.out, "lacks tensor_cores, which its kernel fill requires");
}

Test(custom_build, verify_passes_and_says_what_it_did_not_check) {
    write_project();
    output_of("smforge build p.yaml -o e");
    ASSERT_CONTAINS(output_of("smforge inspect e"),
                    "fill: custom kernel, alternative 1 (fill in src/fill.cu)");
    ASSERT_CONTAINS(output_of("smforge verify e --junit report.xml"), "sm_90: fill was not checked");
    ASSERT_CONTAINS(read_text_file(scratch_path("report.xml")), "<skipped");
    cr_assert_str_eq(
        json_at(output_of("smforge verify e --on cpu --json"), "/targets/0/coverage/unchecked_kernels/0"),
        "fill");
}

Test(custom_build, strict_verify_fails_on_a_kernel_unless_the_profile_exempts_it) {
    scratch_file("k.cu", "extern \"C\" __global__ void k() { __trap(); }\n");
    const char *profile = "targets: [75, 86]\nkernels: [{name: one, entry: k, source: k.cu}, {name: two, "
                          "entry: k, source: k.cu}]\n";
    scratch_file("p.yaml", test_text("%sunchecked_kernels: one\n", profile));
    output_of("smforge build p.yaml -o some");
    assert_refused("smforge verify some --strict --junit report.xml", 1, "under unchecked_kernels");
    ASSERT_CONTAINS(read_text_file(scratch_path("report.xml")), "name=\"one\"><skipped");
    ASSERT_CONTAINS(read_text_file(scratch_path("report.xml")), "name=\"two\"><failure");
    cr_assert_str_eq(json_at(output_of("smforge verify some --json"), "/targets/1/coverage/exempt_kernels"),
                     "[ \"one\" ]");

    scratch_file("p.yaml", test_text("%sunchecked_kernels: [two, one]\n", profile));
    output_of(
        "smforge build p.yaml --target 75 -o a && smforge build p.yaml --target 86 -o b && rm p.yaml && "
        "smforge merge a b -o all");
    ASSERT_CONTAINS(output_of("smforge verify all --strict"), "the profile exempts it");
    ASSERT_CONTAINS(output_of("smforge diff some all --fail-on numerics,breaking"),
                    "unchecked_kernels  added: two");

    scratch_file("p.yaml", test_text("%sunchecked_kernels: [twa]\n", profile));
    assert_refused("smforge plan p.yaml", 2, "p.yaml:3:20: unchecked_kernels has 'twa'");
    scratch_file("p.yaml", test_text("%sunchecked_kernels: '*'\n", profile));
    assert_refused("smforge plan p.yaml", 2, "not the name of one of your kernels");
}
