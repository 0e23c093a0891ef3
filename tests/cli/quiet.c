/* --quiet, and a reader that leaves early. */
#include "cli/commands.h"

Test(quiet, success_prints_nothing) {
    static const char *const commands[] = {"plan small.yaml",
                                           "build small.yaml -o e",
                                           "inspect e --html page",
                                           "check e --device l4 --junit xml",
                                           "diff e e",
                                           "merge e -o merged",
                                           "verify e",
                                           "cache info",
                                           "--sim l4 probe",
                                           "--sim l4 bench e --check-only --no-peers --rows 1"};
    write_small_profile();
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        cr_expect_str_eq(output_of(test_text("smforge %s --quiet 2>&1", commands[i])), "", "%s", commands[i]);
    output_of("cmp e merged && test -s page -a -s xml");
    cr_assert_str_eq(json_at(output_of("smforge -q build small.yaml -o e --json 2>&1"), "/targets/0/target"),
                     "sm_89");
}

Test(quiet, warnings_failures_and_changed_bits_still_show) {
    write_small_profile();
    command_result warned = run_command("smforge plan " LLAMA_PROFILE " --target gtx-1650 -q");
    cr_assert(warned.status == 0 && !*warned.out);
    ASSERT_CONTAINS(warned.err, "smforge: warning: sm_75: ");
    output_of("smforge build small.yaml -o e && smforge build small.yaml --dtype f32 -o other");
    command_result failed = run_command("smforge check e --device t4 -q");
    cr_assert_eq(failed.status, 1);
    cr_assert_str_eq(failed.out, run_command("smforge check e --device t4").out);
    cr_assert_str_eq(output_of("smforge diff e other -q"), output_of("smforge diff e other"));
}

Test(quiet, a_known_fault_of_a_stored_engine_still_shows) {
    assert_refused("smforge inspect -q '" SMF_SOURCE_DIR "/tests/release/0.1.0/stored.engine'", 0,
                   "smforge: warning: ");
}

static command_result run_unread(const char *command, const char *redirection) {
    return run_command("rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; smforge %s %s || exit $?", command,
                       redirection);
}

Test(closed_pipe, ends_a_command_quietly) {
    static const char *const commands[] = {"--version", "--help",         "help man",
                                           "targets",   "targets --json", ("plan --explain " LLAMA_PROFILE)};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        command_result result = run_unread(commands[i], ">&4");
        cr_expect(result.status == 0 && !*result.err, "%s: %d: %s", commands[i], result.status, result.err);
    }
}

Test(closed_pipe, changes_no_verdict_and_loses_no_file) {
    write_small_profile();
    cr_assert_eq(run_unread("build small.yaml -o e", ">&4 2>&4").status, 0);
    command_result failed = run_unread("check e --device t4 --junit xml", ">&4");
    cr_assert_eq(failed.status, 1);
    ASSERT_CONTAINS(failed.err, "does not run");
    ASSERT_CONTAINS(read_text_file(scratch_path("xml")), "</testsuites>");
}

Test(closed_pipe, fails_where_it_is_the_output_file) {
    write_small_profile();
    command_result result = run_unread("build small.yaml -o /dev/stdout", ">&4");
    cr_assert_eq(result.status, 3, "%s", result.err);
    ASSERT_CONTAINS(result.err, "/dev/stdout");
}
