#include "faults/fixture.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/toolchain.h"

#include <dlfcn.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#define OLD_CONTENT "old"
enum {
    OPEN_FOLDERS = 8
};

static smf_error error;

void enter_scratch_folder(void) {
    cr_assert_eq(chdir(scratch_path("")), 0);
}

void load_simulator(const char *devices) {
    use_simulator(devices);
    setenv("SMFORGE_SIM_THREADS", "1", 1);
    cr_assert_not_null(dlopen(SIMULATOR_PATH, RTLD_NOW));
}

const char *installed_nvrtc(void) {
    smf_toolchain toolchain;
    smf_nvrtc_need need;
    smf_nvrtc *nvrtc = NULL;
    ASSERT_OK(smf_nvrtc_need_of(SMF_CC_SM80, 0, &need, &error));
    ASSERT_OK(smf_toolchain_find(NULL, &toolchain, &error));
    ASSERT_OK(smf_toolchain_choose(&toolchain, &need, &nvrtc, &error));
    const char *path = test_text("%s", nvrtc->path);
    smf_toolchain_release(&toolchain);
    return path;
}

const char *write_kernel_profile(const char *name, const char *targets) {
    scratch_file("value.cuh", "#define VALUE (HALF * 2)\n");
    scratch_file(
        "fill.cu",
        "#define H \"value.cuh\"\n#if __has_include(H) && !__has_include(<absent.h>)\n#include H\n#endif\n"
        "extern \"C\" __global__ void fill(float *p) { *p = VALUE; }\n");
    return scratch_file(
        name,
        test_text("targets: [%s]\nkernels: [{name: fill, source: fill.cu, defines: {HALF: 21}}]\n", targets));
}

smf_config *load_config(const char *path) {
    smf_config *config = NULL;
    ASSERT_OK(smf_config_load(path, &config, &error));
    return config;
}

smf_plan *load_plan(const char *path) {
    smf_config *config = load_config(path);
    smf_plan *plan = NULL;
    ASSERT_OK(smf_plan_create(config, NULL, &plan, &error));
    smf_config_destroy(config);
    return plan;
}

smf_engine *build_engine(const char *profile_path) {
    smf_plan *plan = load_plan(profile_path);
    smf_engine *engine = NULL;
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);
    return engine;
}

void observe_config(smf_config *config) {
    smf_plan *plan = NULL;
    if (config && smf_plan_create(config, NULL, &plan, &error) != SMF_OK)
        observe_text(error.message);
    observe_plan(plan);
    smf_config_destroy(config);
}

void observe_plan(smf_plan *plan) {
    char *json = NULL;
    expect(!plan || smf_plan_to_json(plan, &json, &error) == SMF_OK, "a plan has a JSON form");
    observe_text(json);
    smf_free(json);
    smf_plan_destroy(plan);
}

void observe_engine(smf_engine *engine) {
    void *bytes = NULL;
    size_t size = 0;
    expect(!engine || smf_engine_to_memory(engine, &bytes, &size, &error) == SMF_OK, "an engine has bytes");
    observe(bytes, size);
    smf_free(bytes);
    smf_engine_close(engine);
}

void observe_device(const smf_device_properties *device) {
    char text[4096];
    smf_device_properties_format(device, text, sizeof text);
    observe_text(text);
}

void write_old_file(const char *path) {
    ASSERT_OK(smf_file_replace(path, OLD_CONTENT, strlen(OLD_CONTENT), &error));
}

/* 0 if it is missing. */
static uint64_t digest_of_file(const char *path) {
    char *bytes = NULL;
    size_t size = 0;
    uint64_t digest =
        smf_file_read(path, "file", SIZE_MAX, &bytes, &size, NULL) == SMF_OK ? XXH3_64bits(bytes, size) : 0;
    free(bytes);
    return digest;
}

/* nftw passes its visitors nothing of the caller's. */
static struct {
    uint64_t digest;
    const char *folder, *finished;
} walk;

static int add_to_digest(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)place;
    if (kind != FTW_D)
        walk.digest += XXH3_64bits_withSeed(path, strlen(path), digest_of_file(path) + info->st_mode);
    return 0;
}

void observe_folder(const char *folder) {
    walk.digest = 0;
    nftw(folder, add_to_digest, OPEN_FOLDERS, FTW_PHYS);
    observe(&walk.digest, sizeof walk.digest);
}

static int check_whole(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)place;
    if (kind == FTW_D)
        return 0;
    char namesake[PATH_MAX];
    smf_format(namesake, sizeof namesake, "%s%s", walk.finished, path + strlen(walk.folder));
    uint64_t digest = digest_of_file(path);
    expect(digest == XXH3_64bits(OLD_CONTENT, strlen(OLD_CONTENT)) || digest == digest_of_file(namesake),
           "no file is temporary or half written");
    return 0;
}

void expect_whole_files(const char *folder, const char *finished) {
    walk.folder = folder;
    walk.finished = finished;
    nftw(folder, check_whole, OPEN_FOLDERS, FTW_PHYS);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

void remove_folder(const char *folder) {
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
