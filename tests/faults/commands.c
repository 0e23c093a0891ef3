/* The command line, whose objects are linked into this program with main renamed. */
#include "base/file.h"
#include "faults/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    EXIT_ENVIRONMENT = 3,
    MOST_WORDS = 16
};

int cli_main(int count, char **words);

static char *words[MOST_WORDS];
static int word_count;

static void prepare(void) {
    static char buffer[BUFSIZ]; /* or the C library would allocate one, and keep it */
    smf_error error;
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    enter_scratch_folder();
    setenv("SMFORGE_NVRTC", installed_nvrtc(), 1);
    scratch_file("gemm.yaml", "targets: sm_75\ntokens: 2\nops: [{name: g, gemm: {n: 64, k: 60}}]");
    write_kernel_profile("kernel.yaml", "sm_80");
    for (int cc = SMF_CC_SM80; cc <= SMF_CC_SM90; cc += SMF_CC_SM90 - SMF_CC_SM80) {
        scratch_file("norm.yaml", test_text("targets: sm_%d\nops: [{name: n, norm: {width: 64}}]", cc));
        smf_engine *engine = build_engine("norm.yaml");
        ASSERT_OK(smf_engine_save(engine, test_text("%d.engine", cc), &error));
        smf_engine_close(engine);
    }
}

TestSuite(commands, .init = prepare);
TestSuite(slow_commands, .init = prepare);

/* A standard stream that goes to memory for a while. */
typedef struct capture {
    int stream, original, memory;
} capture;

static capture start_capture(int stream) {
    capture started = {stream, dup(stream), memfd_create("capture", 0)};
    dup2(started.memory, stream);
    return started;
}

/* Gives the last of what was written. */
static void end_capture(capture started, char *text, size_t size) {
    off_t end = lseek(started.memory, 0, SEEK_END), room = (off_t)size - 1;
    ssize_t length = pread(started.memory, text, size - 1, end > room ? end - room : 0);
    text[length > 0 ? length : 0] = '\0';
    dup2(started.original, started.stream);
    close(started.original);
    close(started.memory);
}

/* The exit status tells only that the environment is at fault; the message must tell the rest. */
static smf_status run_words(void) {
    int status = cli_main(word_count, words);
    return status == 0 ? SMF_OK : status == EXIT_ENVIRONMENT ? status_of_fault() : SMF_ERROR_INPUT;
}

/* check writes its own failure as a JUnit report. */
static bool holds_whole_junit(const char *path) {
    static const char ending[] = "</testsuites>\n";
    char *text = NULL;
    size_t size = 0;
    bool holds =
        smf_file_read(path, "report", SIZE_MAX, &text, &size, NULL) == SMF_OK && strstr(text, ending);
    free(text);
    return holds;
}

/* Commands write to out/file. A report may fail after its file has been written. */
static smf_status command(smf_error *error) {
    static char output[1 << 18];
    remove_folder("out");
    mkdir("out", 0777);
    write_old_file("out/file");
    capture out = start_capture(STDOUT_FILENO), err = start_capture(STDERR_FILENO);
    error->status = UNDER_FAULTS(run_words());
    end_capture(out, output, sizeof output);
    end_capture(err, error->message, sizeof error->message);
    if (error->status == SMF_OK) {
        observe_text(output);
        observe_folder("out");
    } else {
        if (holds_whole_junit("out/file"))
            remove("out/file");
        expect_whole_files("out", "finished");
    }
    return error->status;
}

static void sweep_command(const char *line, unsigned kinds) {
    smf_error error;
    char *copy = (char *)test_text("smforge %s", line);
    for (word_count = 0; (words[word_count] = strsep(&copy, " "));)
        word_count++;
    cr_assert_eq(command(&error), SMF_OK, "%s: %s", line, error.message);
    remove_folder("finished");
    cr_assert_eq(rename("out", "finished"), 0);
    const char *found = sweep_findings(command, kinds);
    cr_expect(!*found, "%s: %s", line, found);
}

Test(commands, plan) {
    sweep_command("plan kernel.yaml", KIND(ALLOCATION) | READING);
}

Test(commands, build) {
    sweep_command("build kernel.yaml -o out/file -j 1 --no-cache", WRITING | KIND(THREAD) | NVRTC_CALLS);
}

Test(commands, merge) {
    sweep_command("merge 80.engine 90.engine -o out/file", WRITING);
}

Test(slow_commands, plan_and_build) {
    sweep_command("plan gemm.yaml --explain --target 75 --dtype f32", KIND(ALLOCATION));
    sweep_command("build kernel.yaml -o out/file -j 1 --cache cache", KIND(ALLOCATION));
}

Test(slow_commands, inspect_and_merge) {
    sweep_command("inspect 80.engine --extract out", KIND(ALLOCATION) | WRITING);
    sweep_command("inspect 80.engine --html out/file --json", KIND(ALLOCATION) | WRITING);
    sweep_command("merge 80.engine 90.engine -o out/file", KIND(ALLOCATION));
}

Test(slow_commands, metadata) {
    cr_assert_eq(run_command("smforge merge 80.engine -o stamped.engine --metadata commit=9f2c1e0").status,
                 0);
    sweep_command("merge stamped.engine 90.engine --target 80,90 --metadata build=17 -o out/file --json",
                  KIND(ALLOCATION));
    sweep_command("diff 80.engine stamped.engine", KIND(ALLOCATION));
    sweep_command("inspect stamped.engine", KIND(ALLOCATION));
}

Test(slow_commands, check_and_diff) {
    sweep_command("check 80.engine --device a100@580,cpu --junit out/file", KIND(ALLOCATION) | WRITING);
    sweep_command("diff 80.engine 90.engine", KIND(ALLOCATION) | READING);
    sweep_command("diff 80.engine 90.engine --device h100 --json", KIND(ALLOCATION));
}

Test(slow_commands, probe_and_cache) {
    load_simulator("a100");
    sweep_command("probe --engine 80.engine", KIND(ALLOCATION));
    sweep_command("cache info --cache cache", KIND(ALLOCATION) | KIND(FILE));
}

/* The C library writes to streams by calls that cannot be wrapped, so these faults are real. */
Test(streams, a_report_that_cannot_be_written_exits_with_3) {
    static const char *const reports[] = {"--version", "--help", "targets", "targets --json"};
    for (size_t i = 0; i < sizeof reports / sizeof *reports; i++) {
        command_result full = run_command("smforge %s >/dev/full", reports[i]);
        cr_expect_eq(full.status, EXIT_ENVIRONMENT, "%s", reports[i]);
        ASSERT_CONTAINS(full.err, "standard output: No space left on device");
        cr_expect_eq(run_command("smforge %s >&-", reports[i]).status, EXIT_ENVIRONMENT, "%s", reports[i]);
    }
}

Test(streams, a_limit_on_file_size_keeps_the_old_engine) {
    scratch_file("cpu.yaml", "targets: cpu\nops: [{name: n, norm: {width: 64}}]");
    scratch_file("kept.engine", "old");
    command_result result =
        run_command("(ulimit -f 0; smforge build cpu.yaml -o kept.engine; echo $?) 2>&1 | cat");
    ASSERT_CONTAINS(result.out, "File too large; raise `ulimit -f`\n3\n");
    cr_assert_str_eq(run_command("cat kept.engine; ls -A | grep tmp").out, "old");
}
