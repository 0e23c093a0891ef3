/* An engine is never written over a file that it was made from. */
#include "support/support.h"

#include <smforge/smforge.h>

static smf_error error;

static smf_engine *build_from_files(void) {
    scratch_file("k.cpp", "#include \"v.inc\"\nextern \"C\" __global__ void k() {}\n");
    scratch_file("v.inc", "");
    scratch_file("times", "{\"format\": \"smforge-timings\", \"format_version\": 1, \"measurements\": []}");
    scratch_file(
        "card",
        "{\"format_version\": 1, \"selected\": 0, \"devices\": [{\"backend\": \"cuda\", \"properties\": "
        "{\"name\": \"L4\", \"compute_capability_major\": 8, \"compute_capability_minor\": 9, \"sm_count\": "
        "58}}]}");
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    smf_custom_kernel_desc kernel = {
        .struct_size = sizeof kernel, .name = "k", .source_path = scratch_path("k.cpp")};
    ASSERT_OK(smf_config_load(scratch_file("profile", "targets: sm_89\ntimings: times\n"), &config, &error));
    ASSERT_OK(smf_config_set_targets(config, scratch_path("card"), &error));
    ASSERT_OK(smf_config_add_custom_kernel(config, &kernel, &error));
    ASSERT_OK(smf_plan_create(config, NULL, &plan, &error));
    smf_config_destroy(config);
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);
    return engine;
}

Test(inputs, saving_refuses_each_file_that_the_build_read) {
    static const char *const names[] = {"profile", "k.cpp", "v.inc", "times", "card"};
    smf_engine *engine = build_from_files();
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *path = scratch_path(names[i]), *before = read_text_file(path);
        ASSERT_FAILS(smf_engine_save(engine, path, &error), SMF_ERROR_ARGUMENT, "would overwrite an input");
        cr_assert_str_eq(read_text_file(path), before);
    }
    ASSERT_OK(smf_engine_save(engine, scratch_path("e"), &error));
    ASSERT_OK(smf_engine_save(engine, scratch_path("e"), &error));
    smf_engine_close(engine);
}

Test(inputs, an_engine_is_saved_but_not_extracted_over_its_own_file) {
    smf_engine *engine = build_from_files();
    const char *folder = scratch_path("out"), *path = scratch_path("out/sm_89/k.ptx");
    ASSERT_OK(smf_engine_extract(engine, folder, &error));
    ASSERT_OK(smf_engine_save(engine, path, &error));
    smf_engine_close(engine);
    ASSERT_OK(smf_engine_open(path, &engine, &error));
    ASSERT_FAILS(smf_engine_extract(engine, folder, &error), SMF_ERROR_ARGUMENT, "would overwrite an input");
    ASSERT_OK(smf_engine_save(engine, path, &error));
    smf_engine_close(engine);
}
