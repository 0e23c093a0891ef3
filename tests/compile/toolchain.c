#include "compile/toolchain.h"
#include "base/file.h"
#include "support/support.h"
#include "support/toy_plan.h"

#include <stdlib.h>
#include <unistd.h>

static smf_error error;

static const char *stand_in(const char *version) {
    return test_text(SMF_BINARY_DIR "/tests/libnvrtc-stand-in-%s.so", version);
}

/* Under the scratch folder. */
static void install(const char *version, const char *folder) {
    ASSERT_OK(smf_folder_create(scratch_path(folder), &error));
    cr_assert_eq(symlink(stand_in(version), scratch_path(test_text("%s/libnvrtc.so.%.2s", folder, version))),
                 0);
}

static smf_status choose(const char *path, smf_compute_capability target, int min_driver, smf_nvrtc *chosen) {
    smf_toolchain toolchain;
    smf_nvrtc_need need;
    smf_nvrtc *nvrtc = NULL;
    ASSERT_OK(smf_nvrtc_need_of(target, min_driver, &need, &error));
    ASSERT_OK(smf_toolchain_find(path, &toolchain, &error));
    smf_status status = smf_toolchain_choose(&toolchain, &need, &nvrtc, &error);
    if (status == SMF_OK && chosen)
        *chosen = *nvrtc;
    smf_toolchain_release(&toolchain);
    return status;
}

static int version_for(const char *path, smf_compute_capability target, int min_driver) {
    smf_nvrtc nvrtc;
    ASSERT_OK(choose(path, target, min_driver, &nvrtc));
    return nvrtc.version;
}

Test(toolchain, the_target_and_min_driver_pick_among_those_installed) {
    install("13.0", "a [b] {c,d}/lib64");
    install("12.9", "a [b] {c,d}/nvidia/cuda_nvrtc/lib");
    install("12.4", "a [b] {c,d}/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib");
    const char *root = scratch_path("a [b] {c,d}");
    cr_assert_eq(version_for(root, SMF_CC_SM80, 0), 13000);
    cr_assert_eq(version_for(root, SMF_CC_SM80, 12090), 12090);
    cr_assert_eq(version_for(root, SMF_CC_SM80, 12060), 12040, "its PTX loads too");
    cr_assert_eq(version_for(root, SMF_CC_SM80, 12020), 12090, "its cubins load");
    cr_assert_eq(version_for(root, SMF_CC_SM120, 12040), 12090);
    cr_assert_eq(version_for(root, SMF_CC_SM110, 12040), 13000, "no older driver knows the card");
}

Test(toolchain, code_for_a_family_prefers_an_nvrtc_that_has_families) {
    install("12.8", "both/lib64");
    install("12.9", "both/nvidia/cuda_nvrtc/lib");
    const char *const paths[] = {scratch_path("both"), stand_in("12.8")};
    for (int i = 0; i < 2; i++) {
        smf_toolchain toolchain;
        smf_nvrtc_need need;
        smf_nvrtc *nvrtc = NULL;
        cr_assert_eq(version_for(paths[i], SMF_CC_SM100, 12080), 12080);
        ASSERT_OK(smf_nvrtc_need_of(SMF_CC_SM100, 12080, &need, &error));
        need.is_family_specific = true;
        ASSERT_OK(smf_toolchain_find(paths[i], &toolchain, &error));
        ASSERT_OK(smf_toolchain_choose(&toolchain, &need, &nvrtc, &error));
        cr_assert_eq(nvrtc->version, i == 0 ? 12090 : 12080);
        smf_toolchain_release(&toolchain);
    }
}

Test(toolchain, a_mismatch_names_the_cure) {
    ASSERT_FAILS(choose(stand_in("12.4"), SMF_CC_SM120, 0, NULL), SMF_ERROR_COMPILER,
                 "sm_120 needs NVRTC 12.8 or later; found only 12.4 at ");
    ASSERT_CONTAINS(error.message, "`pip install nvidia-cuda-nvrtc`");
    ASSERT_FAILS(choose(stand_in("13.0"), SMF_CC_SM86, 12040, NULL), SMF_ERROR_COMPILER,
                 "min_driver 12.4 (driver 550) allows none after 12.x");
    ASSERT_CONTAINS(error.message, "`pip install nvidia-cuda-nvrtc-cu12`");
    ASSERT_FAILS(
        choose(stand_in("13.0"), SMF_CC_SM120, 12020, NULL), SMF_ERROR_COMPILER,
        "min_driver 12.2 (driver 535), raised to 12.8 (driver 570) since no older one knows sm_120,");
}

Test(toolchain, the_cure_for_an_old_nvrtc_upgrades_it_and_leaves_min_driver_alone) {
    ASSERT_FAILS(choose(stand_in("13.0"), SMF_CC_SM107, 13000, NULL), SMF_ERROR_COMPILER,
                 "drop the target, or install one (`pip install 'nvidia-cuda-nvrtc>=13.4'`");
    ASSERT_FAILS(choose(stand_in("12.4"), SMF_CC_SM120, 12080, NULL), SMF_ERROR_COMPILER,
                 "drop the target, or install one (`pip install 'nvidia-cuda-nvrtc-cu12>=12.8'`");
    ASSERT_FAILS(choose(stand_in("13.0"), SMF_CC_SM86, 12040, NULL), SMF_ERROR_COMPILER,
                 "raise min_driver to 13.0");
    cr_assert_eq(version_for(stand_in("13.0"), SMF_CC_SM86, 13000), 13000);
}

Test(toolchain, a_wrong_path_is_not_passed_over) {
    ASSERT_FAILS(choose(scratch_path("absent.so"), SMF_CC_SM80, 0, NULL), SMF_ERROR_COMPILER,
                 "cannot load NVRTC from");
    ASSERT_FAILS(choose(scratch_path(""), SMF_CC_SM80, 0, NULL), SMF_ERROR_COMPILER,
                 "holds no libnvrtc.so.12");
    ASSERT_FAILS(choose("libm.so.6", SMF_CC_SM80, 0, NULL), SMF_ERROR_COMPILER, "it lacks nvrtcVersion");
    ASSERT_FAILS(choose(stand_in("11.8"), SMF_CC_SM80, 0, NULL), SMF_ERROR_COMPILER, "needs 12.0 or later");
}

Test(toolchain, the_option_beats_the_variable_and_builds_are_told_apart) {
    smf_nvrtc from_variable, from_option;
    setenv("SMFORGE_NVRTC", stand_in("12.4"), 1);
    ASSERT_OK(choose(NULL, SMF_CC_SM80, 0, &from_variable));
    ASSERT_OK(choose(stand_in("12.9"), SMF_CC_SM80, 0, &from_option));
    cr_assert(from_variable.version == 12040 && from_option.version == 12090);
    smf_nvrtc also_without_id;
    ASSERT_OK(choose(stand_in("12.0"), SMF_CC_SM80, 0, &also_without_id));
    cr_assert_str_neq(from_variable.build_id, also_without_id.build_id);
    ASSERT_CONTAINS(run_command("readelf -n '%s'", stand_in("12.9")).out,
                    test_text("Build ID: %s\n", from_option.build_id));
}

Test(toolchain, toolkit_conda_and_wheel_folders_are_searched) {
    const char *const places[][3] = {
        {"CUDA_HOME", "toolkit", "toolkit/lib64"},
        {"CONDA_PREFIX", "conda", "conda/targets/x86_64-linux/lib"},
        {"VIRTUAL_ENV", "venv", "venv/lib/python3.11/site-packages/nvidia/cu13/lib"},
        {"HOME", "home", "home/.local/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib"},
        {"PYTHONPATH", "packages", "packages/nvidia/cuda_nvrtc/lib"},
    };
    unsetenv("SMFORGE_NVRTC");
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        install("12.4", places[i][2]);
        setenv(places[i][0], test_text("/absent::%s", scratch_path(places[i][1])), 1);
        smf_toolchain toolchain;
        ASSERT_OK(smf_toolchain_find(NULL, &toolchain, &error));
        bool found = false;
        for (size_t p = 0; p < toolchain.paths.count; p++)
            found |= strstr(toolchain.paths.items[p], places[i][2]) != NULL;
        cr_assert(found, "under %s", places[i][0]);
        smf_toolchain_release(&toolchain);
    }
}

Test(toolchain, a_build_checks_its_nvrtc_before_it_starts) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM89);
    smf_engine *engine = NULL;
    smf_build_options options = {.struct_size = sizeof options, .nvrtc_path = stand_in("12.0")};
    ASSERT_FAILS(smf_build(plan, &options, &engine, &error), SMF_ERROR_COMPILER,
                 "cannot load libnvrtc-builtins.so.12.0; put it beside");
    plan->targets->ops[TOY_GEMM].desc.input_dtype = SMF_DTYPE_FP8_E4M3;
    ASSERT_FAILS(smf_build(plan, &options, &engine, &error), SMF_ERROR_COMPILER,
                 "fp8 on sm_89 needs NVRTC 12.4");
}
