#include "cli/metadata.h"

#include "cli/messages.h"
#include "cli/report.h"
#include "cli/values.h"
#include "internal/engines.h"
#include "internal/support.h"

#include <stdio.h>
#include <string.h>

/* Other flags take lists with commas, so one that looks like a list here is probably meant as one. */
static void warn_about_list(const smf_metadata_entry *entry) {
    for (const char *comma = entry->value; (comma = strchr(comma, ',')); comma++) {
        size_t length = strspn(comma + 1, SMF_IDENTIFIER_CHARACTERS ".-");
        if (length > 0 && comma[1 + length] == '=') {
            cli_warn("the metadata '%s' is all of '%s'; for several keys, give --metadata once for each",
                     entry->key, entry->value);
            return;
        }
    }
}

static smf_status read_metadata(const cli_call *call, smf_arena *arena, smf_metadata *given,
                                smf_error *error) {
    for (size_t i = 0; i < call->repeated_count; i++)
        SMF_TRY(cli_naming_option("metadata", smf_metadata_assign(given, arena, call->repeated[i], error),
                                  error));
    for (size_t i = 0; i < given->count; i++)
        warn_about_list(&given->items[i]);
    return SMF_OK;
}

smf_status cli_check_metadata(const cli_call *call, smf_error *error) {
    smf_arena arena = {0};
    smf_status status = read_metadata(call, &arena, &(smf_metadata){0}, error);
    smf_arena_release(&arena);
    return status;
}

smf_status cli_set_metadata(const cli_call *call, smf_config *config, smf_error *error) {
    smf_arena arena = {0};
    smf_metadata given = {0};
    smf_status status = read_metadata(call, &arena, &given, error);
    for (size_t i = 0; status == SMF_OK && i < given.count; i++)
        status = smf_config_set_metadata(config, given.items[i].key, given.items[i].value, error);
    smf_arena_release(&arena);
    return status;
}

void cli_print_origin(json_object *report) {
    const char *digest = cli_string(report, "profile_digest");
    printf("%s: profile digest %s\n", cli_string(report, "name"), *digest ? digest : "not recorded");
    json_object *metadata = cli_member(report, "metadata");
    struct json_object_iterator end = json_object_iter_end(metadata);
    for (struct json_object_iterator at = json_object_iter_begin(metadata);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        printf("  metadata %s: %s\n", json_object_iter_peek_name(&at),
               json_object_get_string(json_object_iter_peek_value(&at)));
    putchar('\n');
}
