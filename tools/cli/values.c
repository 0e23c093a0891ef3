#include "cli/values.h"

#include "internal/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const cli_option *option_named(const cli_command *command, const char *name) {
    for (size_t i = 0; i < CLI_MAX_OPTIONS && command->options[i].name; i++)
        if (strcmp(command->options[i].name, name) == 0)
            return &command->options[i];
    return NULL;
}

const char *cli_value(const cli_call *call, const char *name) {
    const cli_option *option = option_named(call->command, name);
    return option ? call->values[option - call->command->options] : NULL;
}

smf_status cli_read_integer(const char *name, const char *text, int64_t min, int64_t max, int64_t *number,
                            smf_error *error) {
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || *end || value < min || value > max)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "--%s is '%s'; give a whole number from %" PRId64 " to %" PRId64, name, text, min,
                        max);
    *number = value;
    return SMF_OK;
}

smf_status cli_integer(const cli_call *call, const char *name, int64_t min, int64_t max, int64_t *number,
                       smf_error *error) {
    const char *text = cli_value(call, name);
    return text ? cli_read_integer(name, text, min, max, number, error) : SMF_OK;
}

smf_status cli_list(const cli_call *call, const char *name, smf_arena *arena, smf_strings *items,
                    smf_error *error) {
    const char *list = cli_value(call, name);
    return list ? smf_prefix_failure(smf_strings_split(items, arena, list, error), error, "--%s: ", name)
                : SMF_OK;
}

cli_label cli_choices_of(const cli_option *option) {
    cli_label label;
    smf_text text = smf_text_over(label.text, sizeof label.text);
    for (const char *letter = option->choices; *letter; letter++) {
        if (*letter != '|')
            smf_text_append(&text, "%c", *letter);
        else
            smf_text_append(&text, "%s", strchr(letter + 1, '|') ? ", " : " or ");
    }
    return label;
}

static smf_status find_choice(const cli_option *option, const char *word, int *index, smf_error *error) {
    const char *choice = option->choices;
    for (int place = 0; *choice; place++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(word) && strncasecmp(choice, word, length) == 0) {
            *index = place;
            return SMF_OK;
        }
        choice += length + (choice[length] == '|');
    }
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--%s takes %s, not '%s'", option->name,
                    cli_choices_of(option).text, word);
}

smf_status cli_choice(const cli_call *call, const char *name, int *index, smf_error *error) {
    const char *word = cli_value(call, name);
    return word ? find_choice(option_named(call->command, name), word, index, error) : SMF_OK;
}

smf_status cli_choices(const cli_call *call, const char *name, unsigned *bits, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_strings words = {0};
    smf_status status = cli_list(call, name, &arena, &words, error);
    for (size_t i = 0; status == SMF_OK && i < words.count; i++) {
        int index = 0;
        status = find_choice(option_named(call->command, name), words.items[i], &index, error);
        *bits |= 1U << index;
    }
    return status;
}
