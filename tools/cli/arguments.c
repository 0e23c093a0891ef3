#include "cli/arguments.h"

#include "cli/values.h"
#include "internal/support.h"

#include <stdio.h>
#include <string.h>

enum {
    JSON,
    QUIET,
    SIM,
    HELP,
    VERSION,
    COMMON_COUNT
};

static const cli_option common_options[COMMON_COUNT] = {
    [JSON] = {.name = "json", .help = "print the report as JSON"},
    [QUIET] = {.name = "quiet",
               .help = "print only warnings and errors, and the report of a failure",
               .letter = 'q'},
    [SIM] = {.name = "sim",
             .value = "LIST",
             .help = "use simulated devices, such as t4,sm_86,saved.json, whose driver has\nCUDA 13.0 unless "
                     "SMFORGE_SIM_DRIVER_VERSION says otherwise"},
    [HELP] = {.name = "help", .help = "print this help", .letter = 'h'},
    [VERSION] = {.name = "version", .help = "print the version"},
};

static size_t own_option_count(const cli_command *command) {
    size_t count = 0;
    while (command && count < CLI_MAX_OPTIONS && command->options[count].name)
        count++;
    return count;
}

const cli_option *cli_option_at(const cli_command *command, size_t index) {
    size_t own = own_option_count(command);
    if (index < own)
        return &command->options[index];
    return index - own < COMMON_COUNT ? &common_options[index - own] : NULL;
}

/* Finds --name, --name=VALUE, -x or -xVALUE. Abbreviations are refused, so new options break no script. */
static smf_status find_option(const cli_command *command, const char *word, const cli_option **option,
                              const char **value, smf_error *error) {
    bool is_long = word[1] == '-';
    const char *name = word + 1 + is_long;
    size_t length = strcspn(name, "=");
    char typed[64];
    smf_format(typed, sizeof typed, "%.*s", (int)length, name);
    smf_suggestion suggestion = {.word = typed};
    for (size_t i = 0; (*option = cli_option_at(command, i)); i++) {
        if (is_long && strcmp((*option)->name, typed) == 0) {
            *value = name[length] ? name + length + 1 : NULL;
            return SMF_OK;
        }
        if (!is_long && (*option)->letter == name[0]) {
            *value = name[1] ? name + 1 : NULL;
            return SMF_OK;
        }
        smf_suggestion_offer(&suggestion, (*option)->name);
    }
    if (suggestion.best)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "unknown option %s; did you mean --%s?", word,
                        suggestion.best);
    if (!command)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "unknown option %s; a command's own options follow its name", word);
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "unknown option %s; see smforge %s --help", word,
                    command->name);
}

static smf_status store_option(const cli_option *option, const char *value, cli_call *call,
                               cli_request *request, smf_error *error) {
    if (option == &common_options[JSON]) {
        call->json = true;
    } else if (option == &common_options[QUIET]) {
        call->quiet = true;
    } else if (option == &common_options[HELP] || option == &common_options[VERSION]) {
        *request = option == &common_options[HELP] ? CLI_HELP : CLI_VERSION;
    } else if (option->repeats) {
        if (call->repeated_count == CLI_MAX_REPEATS)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--%s is given more than the limit of %d times",
                            option->name, CLI_MAX_REPEATS);
        call->repeated[call->repeated_count++] = value;
    } else {
        const char **slot =
            option == &common_options[SIM] ? &call->sim : &call->values[option - call->command->options];
        if (*slot && option->value)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "--%s is given twice; give it once, with commas between the items of a list",
                            option->name);
        *slot = value;
    }
    return SMF_OK;
}

static smf_status parse_option(char ***words, cli_call *call, cli_request *request, smf_error *error) {
    const cli_option *option = NULL;
    const char *value = NULL;
    SMF_TRY(find_option(call->command, *(*words)++, &option, &value, error));
    if (!option->value && value)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--%s takes no value; drop '%s'", option->name, value);
    if (option->value && !value && **words && strncmp(**words, "--", 2) != 0)
        value = *(*words)++;
    if (option->value && (!value || !*value))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--%s needs a value: --%s %s", option->name, option->name,
                        option->value);
    return store_option(option, value ? value : "", call, request, error);
}

smf_status cli_parse(char ***words, cli_call *call, cli_request *request, smf_error *error) {
    const cli_command *command = call->command;
    bool options_ended = false;
    while (**words) {
        const char *word = **words;
        if (!options_ended && strcmp(word, "--") == 0) {
            options_ended = true;
            ++*words;
        } else if (!options_ended && word[0] == '-' && word[1]) {
            SMF_TRY(parse_option(words, call, request, error));
        } else if (!command) {
            return SMF_OK;
        } else if (!command->operand || (call->operand && call->operand_count >= command->max_operands)) {
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "unexpected argument '%s'; see smforge %s --help",
                            word, command->name);
        } else {
            call->operands[call->operand_count++] = *(*words)++;
            call->operand = call->operands[0];
        }
    }
    if (command && *request == CLI_RUN && command->operand && command->operand[0] != '[' && !call->operand)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s is missing; see smforge %s --help", command->operand,
                        command->name);
    return SMF_OK;
}

size_t cli_format_option(const cli_option *option, char *buffer, size_t size) {
    smf_text text = smf_text_over(buffer, size);
    if (option->letter)
        smf_text_append(&text, "-%c, ", option->letter);
    smf_text_append(&text, "--%s%s%s", option->name, option->value ? " " : "",
                    option->value ? option->value : "");
    return text.length;
}

void cli_print_help(const cli_command *command) {
    printf("usage: smforge %s%s%s [OPTIONS]\n\n%s\n", command->name, command->operand ? " " : "",
           command->operand ? command->operand : "", command->summary);
    if (command->details)
        printf("%s\n", command->details);
    putchar('\n');
    const cli_option *option = NULL;
    int64_t width = 0;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        width = smf_max(width, (int64_t)cli_format_option(option, NULL, 0));
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
        char usage[80];
        cli_format_option(option, usage, sizeof usage);
        printf("  %-*s  ", (int)width, usage);
        if (option->choices)
            printf("%s: ", cli_choices_of(option).text);
        for (const char *letter = option->help; *letter; letter++)
            printf("%c%*s", *letter, *letter == '\n' ? (int)width + 4 : 0, "");
        putchar('\n');
    }
}
