/* One compilation. */
#include "compile/nvrtc.h"

#include "base/arena.h"
#include "base/arithmetic.h"
#include "target/cuda_version.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_NVRTC_WITH_CACHE = 12090
};

/* Warnings before it could push the first error out of a message. */
static const char *from_first_error(const char *log) {
    /* The front end's two forms, then those of ptxas. */
    static const char *const marks[] = {" error: ", " error #", " error   : ", " fatal   : "};
    const char *line = NULL;
    for (size_t i = 0; i < SMF_COUNT_OF(marks); i++) {
        const char *found = strstr(log, marks[i]);
        line = found && (!line || found < line) ? found : line;
    }
    while (line && line > log && line[-1] != '\n')
        line--;
    return line ? line : log;
}

static smf_status check(const smf_nvrtc *nvrtc, int result, bool is_input, const char *log,
                        smf_error *error) {
    smf_status status = is_input ? SMF_ERROR_INPUT : SMF_ERROR_COMPILER;
    switch (result) {
    case SMF_NVRTC_SUCCESS: return SMF_OK;
    case SMF_NVRTC_ERROR_OUT_OF_MEMORY: return SMF_FAIL_MEMORY(error);
    case SMF_NVRTC_ERROR_INVALID_OPTION:
    case SMF_NVRTC_ERROR_COMPILATION:
        smf_error_set(error, status,
                      "NVRTC %s cannot compile it:", smf_cuda_version_text(nvrtc->version).text);
        smf_error_append_log(error, from_first_error(log));
        return status;
    case SMF_NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
        return SMF_FAIL(error, SMF_ERROR_COMPILER,
                        "NVRTC cannot load libnvrtc-builtins.so.%s; put it beside %s, as every NVRTC package "
                        "does, or set SMFORGE_NVRTC to a complete copy",
                        smf_cuda_version_text(nvrtc->version).text, nvrtc->path);
    default:
        smf_error_set(error, SMF_ERROR_COMPILER, "%s failed with %s", nvrtc->path,
                      nvrtc->nvrtcGetErrorString(result));
        smf_error_append_log(error, log);
        return SMF_ERROR_COMPILER;
    }
}

/* Fetches one of a program's outputs, with a NUL after it. */
static int fetch(smf_nvrtc_program program, int (*get_size)(smf_nvrtc_program, size_t *),
                 int (*get)(smf_nvrtc_program, char *), char **bytes, size_t *size) {
    int result = get_size(program, size);
    if (result != 0)
        return result;
    *bytes = calloc(*size + 1, 1);
    if (!*bytes)
        return SMF_NVRTC_ERROR_OUT_OF_MEMORY;
    return *size > 0 ? get(program, *bytes) : 0;
}

static int compile_program(const smf_nvrtc *nvrtc, smf_nvrtc_program program, const smf_strings *options,
                           smf_compiled *result) {
    int compiled = nvrtc->nvrtcCompileProgram(program, (int)options->count, options->items);
    size_t size = 0;
    int fetched =
        fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &result->log, &size);
    if (compiled != 0 || fetched != 0)
        return fetched != 0 ? fetched : compiled;
    char *cubin = NULL;
    fetched = fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &cubin, &result->cubin_bytes);
    result->cubin = cubin;
    return fetched != 0 ? fetched
                        : fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &result->ptx, &size);
}

static smf_strings options_of(const smf_nvrtc *nvrtc, const smf_translation *translation, smf_arena *arena) {
    smf_strings options = {0};
    smf_strings_add(&options, arena, "--gpu-architecture=sm_%d%s", (int)translation->target,
                    translation->architecture_specific ? "a"
                    : translation->family_specific     ? "f"
                                                       : "");
    /* Or it lifts the whole process's stack limit while it runs, which does nothing for a thread of ours. */
    smf_strings_add(&options, arena, "--modify-stack-limit=false");
    /* NVRTC's own cache initialises CUDA, and a hit in it loses the log. */
    if (nvrtc->version >= FIRST_NVRTC_WITH_CACHE)
        smf_strings_add(&options, arena, "-no-cache");
    for (size_t i = 0; i < translation->option_count; i++)
        smf_strings_add(&options, arena, "%s", translation->options[i]);
    return options;
}

static int translate(const smf_nvrtc *nvrtc, const smf_translation *translation, smf_compiled *result) {
    size_t count = 0;
    while (translation->headers && translation->headers[count].name)
        count++;
    SMF_SCOPED_ARENA(arena);
    const char **names = smf_arena_alloc(&arena, count, sizeof *names);
    const char **texts = smf_arena_alloc(&arena, count, sizeof *texts);
    smf_strings options = options_of(nvrtc, translation, &arena);
    if (arena.failed)
        return SMF_NVRTC_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        names[i] = translation->headers[i].name;
        texts[i] = translation->headers[i].text;
    }
    smf_nvrtc_program program = NULL;
    int status = nvrtc->nvrtcCreateProgram(&program, translation->source, translation->file_name, (int)count,
                                           texts, names);
    if (status != 0)
        return status;
    status = compile_program(nvrtc, program, &options, result);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}

/* After a failure only the log is left. */
static void drop_images(smf_compiled *result) {
    free(result->cubin);
    free(result->ptx);
    result->cubin = result->ptx = NULL;
    result->cubin_bytes = 0;
}

smf_status smf_nvrtc_compile(const smf_nvrtc *nvrtc, const smf_translation *translation, smf_compiled *result,
                             smf_error *error) {
    *result = (smf_compiled){.struct_size = sizeof *result};
    /* In this thread only: the result must not depend on the caller's locale. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return SMF_FAIL_MEMORY(error);
    locale_t callers = uselocale(plain);
    int status = translate(nvrtc, translation, result);
    uselocale(callers);
    freelocale(plain);
    if (status != SMF_NVRTC_SUCCESS)
        drop_images(result);
    return check(nvrtc, status, translation->is_input, result->log ? result->log : "", error);
}

void smf_compiled_release(smf_compiled *result) {
    if (!result)
        return;
    drop_images(result);
    free(result->log);
    result->log = NULL;
}
