/* The profile's digest and the metadata that an engine records. */
#include "cli/commands.h"

#include <smforge/smforge.h>

#define OPS "ops: [{name: g, gemm: {n: 64, k: 64}}]\n"
#define PROFILE "targets: [sm_80, l4]\ntokens: 8\n" OPS

static smf_error error;

static const char *digest_of(const char *profile, const char *options) {
    scratch_file("p.yaml", profile);
    return json_at(output_of(test_text("smforge plan p.yaml --json %s", options)), "/profile_digest");
}

Test(provenance, the_digest_ignores_targets_metadata_and_spelling) {
    const char *digest = digest_of(PROFILE, "");
    cr_assert_eq(strspn(digest, "0123456789abcdef"), 16);
    cr_assert_str_eq(digest_of(PROFILE, "--target sm_89"), digest);
    cr_assert_str_eq(digest_of(PROFILE, "--target h100,t4"), digest);
    cr_assert_str_eq(digest_of(PROFILE, "--target cpu"), digest);
    cr_assert_str_eq(digest_of(PROFILE "metadata: {build: 2}\n", ""), digest);
    cr_assert_str_eq(digest_of("# a comment\r\n" OPS "dtype: half\ntokens: {max: '8'}\ntargets: 80;L4\n", ""),
                     digest);
    ASSERT_CONTAINS(output_of("smforge build p.yaml --target 80 -o e >/dev/null && smforge inspect e"),
                    digest);
}

static void write_timings(const char *name, int microseconds) {
    scratch_file(name,
                 test_text("{\"format\": \"smforge-timings\", \"measurements\": [{\"target\": \"sm_89\", "
                           "\"device_name\": \"NVIDIA L4\", \"shape\": \"gemm f16 f16 f16 n=64 k=64\", "
                           "\"rows\": 8, \"microseconds\": {\"gemm_mma_f16_64x64x64_s3\": %d}}]}",
                           microseconds));
}

Test(provenance, the_digest_follows_all_else_even_for_a_target_that_is_not_built) {
    static const char *const profiles[] = {
        PROFILE,
        PROFILE "name: other\n",
        PROFILE "dtype: bf16\n",
        PROFILE "overrides: {sm_89: {ptx: false}}\n",
        PROFILE "overrides: {sm_80: {ptx: false}}\n",
        PROFILE "overrides: {sm_89: {timings: a.json}}\n",
        PROFILE "overrides: {sm_89: {timings: b.json}}\n",
        PROFILE "kernels: {name: k, source: k.cu}\n",
        PROFILE "kernels: {name: k, source: k.cu}\nunchecked_kernels: k\n",
        "tokens: 8\nops: [{name: g, gemm: {n: 80, k: 64}}]\n",
        "tokens: 8\nops: [{name: h, gemm: {n: 64, k: 64}}]\n",
    };
    write_timings("a.json", 1);
    write_timings("b.json", 2);
    scratch_file("k.cu", "extern \"C\" __global__ void k() {}\n");
    const char *digests[sizeof profiles / sizeof *profiles];
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++) {
        digests[i] = digest_of(profiles[i], "--target sm_80");
        cr_assert_str_eq(digest_of(profiles[i], "--target sm_89"), digests[i]);
        for (size_t j = 0; j < i; j++)
            cr_assert_str_neq(digests[i], digests[j], "profiles %zu and %zu", i, j);
    }
}

Test(provenance, metadata_stays_text_in_every_report) {
    scratch_file("p.yaml",
                 PROFILE "metadata: {commit: 0012e45, build: 007, note: \"<b>\\e[31m\\n::error::x\"}\n");
    output_of(
        "smforge build p.yaml -o e --metadata build=8 --metadata 'url=http://ci/?a=1, b' --metadata empty=");
    const char *report = output_of("smforge inspect e --json --html page.html");
    cr_assert_str_eq(json_at(report, "/metadata/commit"), "0012e45");
    cr_assert_str_eq(json_at(report, "/metadata/build"), "8");
    cr_assert_str_eq(json_at(report, "/metadata/url"), "http://ci/?a=1, b");
    cr_assert_str_eq(json_at(report, "/metadata/empty"), "");
    cr_assert_str_eq(json_at(report, "/metadata/note"), "<b>\x1B[31m\n::error::x");
    const char *text = output_of("smforge inspect e"), *page = read_text_file(scratch_path("page.html"));
    ASSERT_CONTAINS(text, "metadata commit: 0012e45\n");
    ASSERT_CONTAINS(text, "metadata note: <b>\\x1B[31m\\n::error::x\n");
    ASSERT_CONTAINS(page, "<th>note</th><td>&#60;b&#62;");
}

Test(provenance, malformed_metadata_is_refused_or_questioned) {
    scratch_file("p.yaml", PROFILE);
    assert_refused("smforge build p.yaml -o e --metadata commit", 2, "write KEY=VALUE");
    assert_refused("smforge build p.yaml -o e --metadata =1", 2, "cannot be a key");
    assert_refused("smforge build p.yaml -o e --metadata a=\xFF", 2, "not UTF-8");
    assert_refused("smforge build p.yaml -o e --metadata a=$(printf %04097d 0)", 2, "limit of 4096 bytes");
    assert_refused("smforge build p.yaml -o e $(seq -f --metadata=k%g=v 257)", 2, "limit of 256");
    ASSERT_CONTAINS(output_of("smforge build p.yaml -o e --metadata a=1,b=2 2>&1"), "once for each");
    scratch_file("p.yaml", PROFILE "metadata: {a: [1]}\n");
    assert_refused("smforge plan p.yaml", 2, "p.yaml:4:15");
}

Test(provenance, diff_lists_both_and_fails_on_neither) {
    scratch_file("p.yaml", PROFILE "overrides: {sm_89: {context: 9}}\n");
    output_of("smforge build p.yaml --target 80 -o old --metadata build=1 --metadata gone=x");
    scratch_file("p.yaml", PROFILE "overrides: {sm_89: {context: 10}}\n");
    output_of("smforge build p.yaml --target 80 -o new --metadata build=2");
    const char *report = output_of("smforge diff old new --fail-on numerics,breaking,any --json");
    cr_assert_str_eq(json_at(report, "/identical"), "false");
    cr_assert_str_eq(json_at(report, "/changes"), "[ ]");
    cr_assert_str_eq(json_at(report, "/provenance/0/what"), "profile_digest");
    cr_assert_str_eq(json_at(report, "/provenance/2/key"), "gone");
    ASSERT_CONTAINS(output_of("smforge diff old new --fail-on any --device a100"), "build  1 -> 2");

    scratch_file("p.yaml", PROFILE "context: 10\n");
    output_of("smforge build p.yaml --target 80 -o new --metadata build=2");
    assert_refused("smforge diff old new --fail-on any", 1, "differ");
}

Test(provenance, c_sets_and_reads_it) {
    const char *profile = "targets: cpu\nmetadata: {team: a, old: b}\n" OPS;
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    ASSERT_OK(smf_config_parse(profile, strlen(profile), NULL, NULL, &config, &error));
    ASSERT_OK(smf_config_set_metadata(config, "commit", "9f2c1e0", &error));
    ASSERT_OK(smf_config_set_metadata(config, "old", NULL, &error));
    ASSERT_FAILS(smf_config_set_metadata(config, "a=b", "c", &error), SMF_ERROR_INPUT, "without '='");
    ASSERT_FAILS(smf_config_set_metadata(config, NULL, "c", &error), SMF_ERROR_ARGUMENT, "NULL");
    ASSERT_OK(smf_config_set_unchecked_kernels(config, (const char *[]){"k"}, 1, &error));
    ASSERT_FAILS(smf_plan_create(config, NULL, &plan, &error), SMF_ERROR_INPUT, "unchecked_kernels has 'k'");
    ASSERT_OK(smf_config_set_unchecked_kernels(config, NULL, 0, &error));
    ASSERT_OK(smf_plan_create(config, NULL, &plan, &error));
    smf_config_destroy(config);
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);

    cr_assert_str_eq(smf_engine_metadata_key(engine, 0), "commit");
    cr_assert_str_eq(smf_engine_metadata_key(engine, 1), "team");
    cr_assert_null(smf_engine_metadata_key(engine, 2));
    cr_assert_str_eq(smf_engine_metadata(engine, "commit"), "9f2c1e0");
    cr_assert(!smf_engine_metadata(engine, "old") && !smf_engine_metadata(NULL, "team"));
    cr_assert_str_eq(smf_engine_profile_digest(engine), digest_of(profile, ""));
    smf_engine_close(engine);
}
