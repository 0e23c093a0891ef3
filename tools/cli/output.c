#include "cli/output.h"

#include "cli/messages.h"
#include "cli/values.h"
#include "internal/engines.h"
#include "internal/support.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           smf_is_same_file(&first, &second);
}

static bool is_stream(const char *path, int descriptor) {
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(descriptor, &opened) == 0 && smf_is_same_file(&named, &opened);
}

/* An item may end with a driver, as in prod.json@550. */
static bool is_in_list(const char *path, const char *list) {
    bool is_named = is_same_file(path, list);
    for (const char *at = list ? list : ""; *at && !is_named; at += strspn(at, ",; ")) {
        char item[PATH_MAX];
        size_t length = strcspn(at, ",;");
        smf_format(item, sizeof item, "%.*s", (int)length, at);
        is_named = is_same_file(path, item);
        item[strcspn(item, "@")] = '\0';
        is_named |= is_same_file(path, item);
        at += length;
    }
    return is_named;
}

bool cli_output_is_named_twice(const cli_call *call, const char *option) {
    const char *path = cli_value(call, option);
    bool is_named = false;
    for (size_t i = 0; path && i < CLI_MAX_OPTIONS; i++)
        is_named |= call->values[i] && call->values[i] != path && is_in_list(path, call->values[i]);
    return is_named;
}

/* Whether the file starts like an earlier output: an engine, an HTML page or JUnit XML. */
static bool is_earlier_output(const char *path) {
    char start[SMF_MAGIC_BYTES] = "";
    int file = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file < 0)
        return false;
    bool is_read = pread(file, start, sizeof start, 0) == sizeof start;
    close(file);
    return is_read && (*start == '<' || memcmp(start, SMF_ENGINE_MAGIC, sizeof start) == 0);
}

/* Guesses by the file's ending, since a profile also names inputs that this call does not read. */
static bool looks_like_input(const char *path, bool writes_json) {
    static const char *const endings[] = {".json", ".yaml", ".yml", ".cu", ".cuh", ".h"};
    const char *ending = strrchr(path, '.');
    for (size_t i = writes_json ? 1 : 0; ending && i < SMF_COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return access(path, F_OK) == 0 && !is_earlier_output(path);
    return false;
}

/* Keeps an output file from sharing a standard stream with the report or the messages. */
static smf_status make_room_in_streams(const cli_call *call, const char *option, const char *path,
                                       smf_error *error) {
    bool is_stdout = is_stream(path, STDOUT_FILENO);
    if (is_stdout && call->json)
        return SMF_FAIL(
            error, SMF_ERROR_ARGUMENT,
            "--%s %s and --json both write to standard output; give a file's name, or drop --json", option,
            path);
    if (strcmp(option, "output") == 0 &&
        (is_stream(path, STDERR_FILENO) || (is_stdout && isatty(STDOUT_FILENO))))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "--%s %s is a terminal, or where the messages go; give a file's name", option, path);
    if (is_stdout)
        cli_move_report_among_messages();
    return SMF_OK;
}

smf_status cli_check_output(const cli_call *call, const char *option, smf_error *error) {
    const char *path = cli_value(call, option);
    if (!path)
        return SMF_OK;
    /* The simulator is a library of its own, whose reading no watch sees. */
    bool is_input =
        is_same_file(path, cli_value(call, "model")) || is_in_list(path, getenv("SMFORGE_SIM_DEVICES"));
    for (size_t i = 0; i < call->operand_count; i++)
        is_input |= is_same_file(path, call->operands[i]);
    if (is_input)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--%s %s would overwrite an input; choose another name",
                        option, path);
    SMF_TRY(smf_file_check_replaceable(path, error));
    if (looks_like_input(path, call->command->writes_json))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "--%s %s would overwrite what looks like an input; remove it, or choose another name",
                        option, path);
    return make_room_in_streams(call, option, path, error);
}

smf_status cli_output_path(const cli_call *call, const char **path, smf_error *error) {
    *path = cli_value(call, "output");
    return *path ? cli_check_output(call, "output", error)
                 : SMF_FAIL(error, SMF_ERROR_ARGUMENT, "no output file was given; add -o FILE");
}

bool cli_reader_has_left(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

smf_status cli_save_report(const char *path, const char *bytes, size_t size, smf_error *error) {
    smf_error problem;
    if (smf_file_replace(path, bytes, size, &problem) == SMF_OK ||
        (is_stream(path, STDOUT_FILENO) && cli_reader_has_left()))
        return SMF_OK;
    return smf_error_copy(error, &problem);
}
