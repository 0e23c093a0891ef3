/* The user's kernels that verify --strict may leave unchecked. */
#include "config/settle.h"

#include "base/text.h"

#include <string.h>

static smf_status check_is_a_kernel(const smf_config *config, const char *name, smf_error *error) {
    const smf_alternatives *kernels = &config->custom_kernels;
    for (size_t i = 0; i < kernels->count; i++)
        if (strcmp(kernels->items[i].name, name) == 0)
            return SMF_OK;
    smf_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < kernels->count; i++)
        smf_suggestion_offer(&suggestion, kernels->items[i].name);
    smf_status status = SMF_FAIL_AT(
        error, config->unchecked_kernels_at,
        "unchecked_kernels has '%s', which is not the name of one of your kernels; ", smf_shown(name).text);
    if (suggestion.best)
        smf_error_append(error, "did you mean '%s'?", suggestion.best);
    else
        smf_error_append(error, "write the name in full, or remove it");
    return status;
}

smf_status smf_settle_unchecked_kernels(const smf_config *config, smf_arena *arena, smf_strings *names,
                                        smf_error *error) {
    for (size_t i = 0; i < config->unchecked_kernels.count; i++)
        SMF_TRY(check_is_a_kernel(config, config->unchecked_kernels.items[i], error));
    for (size_t i = 0; i < config->custom_kernels.count; i++) {
        const char *name = config->custom_kernels.items[i].name;
        if (smf_strings_contain(&config->unchecked_kernels, name))
            smf_strings_add_new(names, arena, name);
    }
    return SMF_OK;
}
