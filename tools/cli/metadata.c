#include "cli/metadata.h"

#include "cli/messages.h"
#include "cli/report.h"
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

smf_status cli_set_metadata(const cli_call *call, smf_config *config, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_metadata given = {0};
    for (size_t i = 0; i < call->repeated_count; i++)
        SMF_TRY(smf_prefix_failure(smf_metadata_assign(&given, &arena, call->repeated[i], error), error,
                                   "--metadata: "));
    for (size_t i = 0; i < given.count; i++)
        warn_about_list(&given.items[i]);
    for (size_t i = 0; config && i < given.count; i++)
        SMF_TRY(smf_config_set_metadata(config, given.items[i].key, given.items[i].value, error));
    return SMF_OK;
}

void cli_print_origin(json_object *report) {
    const char *digest = cli_string(report, "profile_digest");
    printf("%s: profile digest %s\n", cli_string(report, "name"), *digest ? digest : "not recorded");
    json_object_iter entry;
    json_object_object_foreachC(cli_member(report, "metadata"), entry) {
        printf("  metadata %s: %s\n", entry.key, json_object_get_string(entry.val));
    }
    putchar('\n');
}
