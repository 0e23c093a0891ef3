/* The smforge program: finds the command, runs it, and turns its status into the exit status. */
#include "cli/arguments.h"

#include "cli/messages.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/simulator.h"
#include "internal/support.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMANDS(X)                                                                                          \
    X(targets)                                                                                               \
    X(probe)                                                                                                 \
    X(plan)                                                                                                  \
    X(build)                                                                                                 \
    X(inspect) X(check) X(diff) X(merge) X(cache) X(verify) X(bench) X(tune)

#define DECLARE(name) extern const cli_command cli_##name##_command;
COMMANDS(DECLARE)
#define ADDRESS(name) &cli_##name##_command,
static const cli_command *const commands[] = {COMMANDS(ADDRESS) NULL};

enum {
    EXIT_UNMET = 1,
    EXIT_BAD_INPUT = 2,
    EXIT_ENVIRONMENT = 3
};

static int exit_status(smf_status status) {
    switch (status) {
    case SMF_OK: return EXIT_SUCCESS;
    case SMF_ERROR_UNSUPPORTED: return EXIT_UNMET;
    case SMF_ERROR_ARGUMENT:
    case SMF_ERROR_INPUT: return EXIT_BAD_INPUT;
    default: return EXIT_ENVIRONMENT;
    }
}

static smf_status find_command(const char *name, const cli_command **command, smf_error *error) {
    smf_suggestion suggestion = {.word = name};
    for (size_t i = 0; commands[i]; i++) {
        if (strcmp(commands[i]->name, name) == 0) {
            *command = commands[i];
            return SMF_OK;
        }
        smf_suggestion_offer(&suggestion, commands[i]->name);
    }
    if (suggestion.best)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "unknown command '%s'; did you mean '%s'?", name,
                        suggestion.best);
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "unknown command '%s'; smforge --help lists the commands",
                    name);
}

static bool print_topic(const char *topic) {
    if (strcmp(topic, "man") == 0)
        cli_print_man_page(commands);
    else if (strcmp(topic, "completion") == 0)
        cli_print_completion(commands);
    else
        return false;
    return true;
}

static smf_status run_command(const cli_call *call, smf_error *error) {
    if (call->quiet)
        cli_be_quiet();
    if (call->sim && call->command->opens_no_driver)
        cli_warn("%s opens no driver, so --sim changes nothing", call->command->name);
    if (call->sim)
        SMF_TRY(cli_use_simulator(call->sim, error));
    return cli_finish_report(call->command->run(call, error), error);
}

static smf_status run(char **words, smf_error *error) {
    cli_call call = {0};
    cli_request request = CLI_RUN;
    SMF_TRY(cli_parse(&words, &call, &request, error));
    if (*words && strcmp(*words, "help") == 0) {
        request = CLI_HELP;
        words++;
        if (*words && print_topic(*words))
            return SMF_OK;
    }
    if (*words) {
        SMF_TRY(find_command(*words++, &call.command, error));
        SMF_TRY(cli_parse(&words, &call, &request, error));
    }

    if (request == CLI_VERSION) {
        printf("smforge %s\n", smf_version());
    } else if (request == CLI_HELP && call.command) {
        cli_print_help(call.command);
    } else if (request == CLI_HELP) {
        cli_print_overview(commands, stdout);
    } else if (!call.command) {
        cli_print_overview(commands, stderr);
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "no command was given");
    } else {
        return run_command(&call, error);
    }
    return SMF_OK;
}

static void do_nothing(int number) {
    (void)number;
}

/* A closed pipe and `ulimit -f` then fail a write instead of killing the program. A child process would
 * inherit SIG_IGN, but not a handler. */
static void survive_failed_writes(void) {
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
}

/* A reader that has left, as head does, wanted no more of the report, so that is no failure. */
static smf_status flush_report(smf_error *error) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return SMF_OK;
    int problem = errno;
    if (problem == EPIPE || cli_reader_has_left())
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_SYSTEM, "cannot write the report to standard output: %s",
                    strerror(problem));
}

int main(int count, char **words) {
    survive_failed_writes();
    smf_error error = {0};
    SMF_SCOPED_ARENA(arena);
    smf_inputs inputs = {0};
    SMF_SCOPED_WATCH(&inputs, &arena);
    smf_status status = run(words + (count > 0), &error);
    smf_status flushed = flush_report(status == SMF_OK ? &error : NULL);
    status = status == SMF_OK ? flushed : status;
    if (status != SMF_OK)
        cli_print_message("error", error.message);
    return exit_status(status);
}
