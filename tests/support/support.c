#include "support/support.h"

#include "base/arena.h"
#include "base/file.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Criterion gives each test its own process, so these belong to one test. */
static smf_arena texts;
static char scratch_folder[4096];
static pid_t scratch_owner;

void assert_status(smf_status got, smf_status expected, const char *message_part, const smf_error *error,
                   const char *file, int line) {
    const char *message = got == SMF_OK ? "" : error->message;
    cr_assert_eq(got, expected, "%s:%d: %s, not %s: %s", file, line, smf_status_name(got),
                 smf_status_name(expected), message);
    cr_assert(strstr(message, message_part), "%s:%d: '%s' is missing from: %s", file, line, message_part,
              message);
}

const char *test_text(const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = smf_arena_vprintf(&texts, format, args);
    va_end(args);
    return text;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch_folder(void) {
    if (getpid() == scratch_owner)
        nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
    if (!scratch_folder[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch_folder, sizeof scratch_folder, "%s/smforge-test-XXXXXX", parent ? parent : "/tmp");
        cr_assert_not_null(mkdtemp(scratch_folder));
        scratch_owner = getpid();
        atexit(remove_scratch_folder);
    }
    return test_text("%s/%s", scratch_folder, name);
}

const char *scratch_file(const char *name, const char *content) {
    smf_error error;
    const char *path = scratch_path(name);
    ASSERT_OK(smf_file_replace(path, content, strlen(content), &error));
    return path;
}

const char *read_text_file(const char *path) {
    smf_error error;
    char *bytes = NULL;
    size_t size = 0;
    ASSERT_OK(smf_file_read(path, "file", SIZE_MAX, &bytes, &size, &error));
    const char *text = smf_arena_copy(&texts, bytes, size + 1, 1);
    free(bytes);
    return text;
}

const char *shared_path(const char *name) {
    const char *path = test_text("%s/%s", SMF_SHARED_DIR, name);
    if (access(path, R_OK) != 0)
        cr_skip_test("%s is absent; set the CMake option SMF_SHARED_DIR to run this test", path);
    return path;
}

command_result run_command(const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *command = smf_arena_vprintf(&texts, format, args);
    va_end(args);
    int status = system(test_text("cd '%s' && PATH='%s':\"$PATH\" && (%s) >.stdout 2>.stderr",
                                  scratch_path(""), SMF_BINARY_DIR, command));
    cr_assert(WIFEXITED(status), "%s was killed", command);
    return (command_result){WEXITSTATUS(status), read_text_file(scratch_path(".stdout")),
                            read_text_file(scratch_path(".stderr"))};
}

void use_simulator(const char *devices) {
    setenv("SMFORGE_DRIVER", SIMULATOR_PATH, 1);
    setenv("SMFORGE_SIM_DEVICES", devices, 1);
}
