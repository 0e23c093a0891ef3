/* Choosing among the installed NVRTC libraries, and saying which to install if none serves. */
#include "compile/toolchain.h"

#include "base/arithmetic.h"
#include "target/architecture.h"
#include "target/cuda_version.h"

smf_status smf_nvrtc_need_of(smf_compute_capability target, int min_driver, smf_nvrtc_need *need,
                             smf_error *error) {
    const smf_architecture *architecture = smf_architecture_find(target);
    if (!architecture) {
        char name[16];
        smf_compute_capability_format(target, name, sizeof name);
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "cannot compile for the target %s; `smforge targets` lists them", name);
    }
    /* No such card runs on a driver that does not know it, so that one need not be served. */
    *need = (smf_nvrtc_need){target,
                             architecture->min_nvrtc,
                             architecture->name,
                             min_driver ? (int)smf_max(min_driver, architecture->min_driver) : 0,
                             min_driver,
                             false};
    return SMF_OK;
}

/* Loads the index-th distinct library that will load, if it has not yet. False past the last. */
static bool load_library(smf_toolchain *toolchain, size_t index) {
    while (index == toolchain->loaded_count && toolchain->tried < toolchain->paths.count) {
        smf_nvrtc *next = &toolchain->loaded[index];
        smf_error *failure = toolchain->first_failure.status == SMF_OK ? &toolchain->first_failure : NULL;
        if (smf_nvrtc_open(toolchain->paths.items[toolchain->tried++], next, failure) != SMF_OK)
            continue;
        const smf_nvrtc *same = toolchain->loaded;
        while (same->library != next->library)
            same++;
        if (same == next)
            toolchain->loaded_count++;
        else
            smf_nvrtc_close(next);
    }
    return index < toolchain->loaded_count;
}

/* With the version in the requirement, pip also upgrades a copy that is too old. */
static void append_install_advice(smf_error *error, const smf_nvrtc_need *need) {
    int major = need->min_driver / 1000 == 12 ? 12 : 13;
    const char *package = major == 12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc";
    smf_version_text oldest = smf_cuda_version_text(need->min_version);
    if (need->min_version > 1000 * major)
        smf_error_append(error, "install one (`pip install '%s>=%s'`, or a CUDA %d toolkit from %s on)",
                         package, oldest.text, major, oldest.text);
    else
        smf_error_append(error, "install one (`pip install %s`, or a CUDA %d toolkit)", package, major);
    smf_error_append(error, " and, if it is not found then, set SMFORGE_NVRTC to its file or folder");
}

static void explain_absence(const smf_toolchain *toolchain, smf_error *error) {
    if (!toolchain->named)
        smf_error_set(error, SMF_ERROR_COMPILER,
                      "no NVRTC was found in a toolkit, conda or wheel folder or on the loader's path (%s); ",
                      toolchain->first_failure.message);
    else if (toolchain->paths.count == 0)
        smf_error_set(error, SMF_ERROR_COMPILER,
                      "the NVRTC folder %s holds no libnvrtc.so.12 or libnvrtc.so.13; correct the path, or ",
                      toolchain->named);
    else
        smf_error_set(error, SMF_ERROR_COMPILER, "cannot load NVRTC from %s (%s); correct the path, or ",
                      toolchain->named, toolchain->first_failure.message);
}

/* A profile may have given either number. */
static void append_driver(smf_error *error, int version) {
    smf_error_append(error, "%s", smf_cuda_version_text(version).text);
    if (smf_driver_release(version))
        smf_error_append(error, " (driver %d)", smf_driver_release(version));
}

static void explain_min_driver(const smf_nvrtc_need *need, smf_error *error) {
    smf_error_append(error, ", and min_driver ");
    append_driver(error, need->asked_driver);
    if (need->min_driver != need->asked_driver) {
        smf_error_append(error, ", raised to ");
        append_driver(error, need->min_driver);
        smf_error_append(error, " since no older one knows sm_%d,", (int)need->target);
    }
    smf_error_append(error, " allows none after %d.x", need->min_driver / 1000);
}

static void explain_mismatch(const smf_toolchain *toolchain, const smf_nvrtc_need *need, smf_error *error) {
    smf_error_set(error, SMF_ERROR_COMPILER, "%s needs NVRTC %s or later", need->min_version_for,
                  smf_cuda_version_text(need->min_version).text);
    if (need->min_driver)
        explain_min_driver(need, error);
    for (size_t i = 0; i < toolchain->loaded_count; i++)
        smf_error_append(error, "%s %s at %s", i == 0 ? "; found only" : ",",
                         smf_cuda_version_text(toolchain->loaded[i].version).text, toolchain->loaded[i].path);
    int lowest = INT32_MAX; /* of those that are new enough */
    for (size_t i = 0; i < toolchain->loaded_count; i++)
        if (toolchain->loaded[i].version >= need->min_version)
            lowest = (int)smf_min(lowest, toolchain->loaded[i].version);
    if (lowest == INT32_MAX)
        smf_error_append(error, "; drop the target, or ");
    else
        smf_error_append(error, "; raise min_driver to %d.0 and update the drivers to match, or ",
                         lowest / 1000);
}

smf_status smf_toolchain_choose(smf_toolchain *toolchain, const smf_nvrtc_need *need, smf_nvrtc **nvrtc,
                                smf_error *error) {
    smf_nvrtc_fit best = SMF_NVRTC_UNFIT;
    for (size_t i = 0; best != SMF_NVRTC_FITS && load_library(toolchain, i); i++) {
        smf_nvrtc *candidate = &toolchain->loaded[i];
        if (candidate->version < need->min_version)
            continue;
        smf_nvrtc_fit fit =
            smf_nvrtc_fit_for(need->target, need->min_driver, need->is_family_specific, candidate->version);
        if (fit > best) {
            *nvrtc = candidate;
            best = fit;
        }
    }
    if (best != SMF_NVRTC_UNFIT)
        return SMF_OK;
    if (toolchain->loaded_count == 0)
        explain_absence(toolchain, error);
    else
        explain_mismatch(toolchain, need, error);
    append_install_advice(error, need);
    return SMF_ERROR_COMPILER;
}
