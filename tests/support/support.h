/* What tests of every folder need. */
#ifndef SMF_TESTS_SUPPORT_H
#define SMF_TESTS_SUPPORT_H

#include "base/error.h"

#include <criterion/criterion.h>
#include <string.h>

#define SIMULATOR_PATH SMF_BINARY_DIR "/libsmforge-sim.so"

/* Both expect an smf_error named error in scope, which the call fills. */
#define ASSERT_OK(call) assert_status(call, SMF_OK, "", &error, __FILE__, __LINE__)
#define ASSERT_FAILS(call, status, message_part)                                                             \
    assert_status(call, status, message_part, &error, __FILE__, __LINE__)
#define ASSERT_CONTAINS(text, part) cr_assert(strstr(text, part), "'%s' is missing from: %s", part, text)

void assert_status(smf_status got, smf_status expected, const char *message_part, const smf_error *error,
                   const char *file, int line);

/* Text that lives until the test ends. */
const char *test_text(const char *format, ...) SMF_PRINTF(1);
/* A path in a folder that belongs to this test and is removed after it. */
const char *scratch_path(const char *name);
/* Writes a file there and returns its path. */
const char *scratch_file(const char *name, const char *content);
const char *read_text_file(const char *path);
/* A path in the outside test data. Skips the test if it is absent. */
const char *shared_path(const char *name);

typedef struct command_result {
    int status;
    const char *out, *err;
} command_result;

/* Runs a shell command in the scratch folder, with the build folder first on PATH. */
command_result run_command(const char *format, ...) SMF_PRINTF(1);

/* Makes the simulator, with these devices, this process's default driver. */
void use_simulator(const char *devices);

#endif
