#include "cli/commands.h"

#define PROFILE                                                                                              \
    "targets: [75, 86, 90]\ndtype: bf16\noverrides: {sm_75: {dtype: f16}, sm_80: {ptx: false}}\ntokens: "    \
    "{max: 8}\nops: [{name: "                                                                                \
    "a, gemm: {n: 64, k: 64}}]\n"

static void build_parts(void) {
    scratch_file("p.yaml", PROFILE);
    output_of("for t in 75 86 90; do smforge build p.yaml --target $t -o $t || exit; done");
}

TestSuite(merge, .init = build_parts);

Test(merge, parts_in_any_order_give_the_bytes_of_one_build) {
    output_of("smforge build p.yaml -o whole && smforge merge 90 75 86 -o merged && cmp whole merged");
    output_of(
        "smforge merge 86 90 --target 86,90 -o two && smforge merge two 75 86 -o merged && cmp whole merged");
}

Test(merge, parts_of_different_profiles_are_refused) {
    static const struct {
        const char *edit, *difference;
    } cases[] = {{"s/n: 64/n: 80/", "cpu a n 64 -> 80"},
                 {"s/{dtype: f16}/{dtype: f16, ptx: false}/", "an override"},
                 {"$aprefix_continuation_bit_exact: false", "a setting"}};
    scratch_file("merged", "old");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        output_of(test_text("sed '%s' p.yaml >other.yaml && smforge build other.yaml --target 90 -o other",
                            cases[i].edit));
        assert_refused("smforge merge 75 86 other -o merged", 2, "different profiles");
        assert_refused("smforge merge 75 86 other -o merged", 2, "75 (part 1) and other (part 3) differ");
        assert_refused("smforge merge 75 86 other -o merged", 2, cases[i].difference);
    }
    output_of("smforge build p.yaml --target a10 -o a10");
    assert_refused("smforge merge 86 a10 -o merged", 2, "different code for sm_86");
    assert_refused("smforge merge 86 a10 -o merged", 2, "RTX 3090 -> NVIDIA A10");
    cr_assert_str_eq(read_text_file(scratch_path("merged")), "old");
}

Test(merge, a_missing_part_is_refused_unless_the_targets_say_so) {
    assert_refused("smforge merge 75 90 -o merged", 2, "a part is missing: the profile also has sm_86;");
    assert_refused("smforge merge 86 -o merged", 2, "sm_75, sm_90");
    assert_refused("smforge merge 75 90 --target 75,86 -o merged", 2, "none holds sm_86");
    assert_refused("smforge merge 86 --target a10 -o merged", 2, "was planned for NVIDIA GeForce RTX 3090");
    output_of("test ! -e merged && smforge merge 75 90 --target Turing,Hopper -o merged && "
              "smforge build p.yaml --target 75,90 -o both && cmp both merged");
    assert_refused("smforge merge merged -o again", 2, "also has sm_86");
    output_of("smforge build p.yaml --target 89 -o 89");
    assert_refused("smforge merge 75 89 90 -o merged", 2, "also has sm_86");
    output_of("smforge merge 75 86 89 90 -o merged");
}

Test(merge, a_part_with_every_variant_is_refused) {
    output_of("smforge build p.yaml --target 75 --every-variant -o 75");
    assert_refused("smforge merge 75 86 90 -o merged", 2, "different profiles");
}

Test(merge, metadata_is_joined_and_two_values_are_refused) {
    output_of("smforge build p.yaml --target 75 -o 75 --metadata commit=abc --metadata job=1 && "
              "smforge build p.yaml --target 86 -o 86 --metadata commit=abc --metadata job=2");
    assert_refused("smforge merge 90 75 86 -o merged", 2, "'job' is '1' in part 2 and '2' in part 3");
    output_of("smforge merge 90 75 86 -o merged --metadata job=all && "
              "smforge build p.yaml -o whole --metadata job=all --metadata commit=abc && cmp whole merged");
}
