#include "config/model/quantisation/query.h"

#include "config/model/quantisation/scheme.h"

#include <string.h>

smf_status smf_query_module_formats(smf_source source, smf_module_query *modules, size_t count,
                                    smf_checkpoint_facts *facts, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_node root;
    const char *path = NULL;
    SMF_TRY(smf_model_read_config(source, &arena, &root, &path, error));
    SMF_TRY(smf_node_expect_map(&root, error));
    smf_model model = {0};
    smf_model_reader in = {&root, &root, &model, &arena, &arena, SMF_OK, error, NULL};
    in.config = smf_model_text_config(&in);
    smf_scheme scheme;
    smf_scheme_read(&in, path, &scheme);
    for (size_t i = 0; i < count && in.status == SMF_OK && !scheme.is_refused; i++) {
        if (strlen(modules[i].name) > SMF_LIMIT_MODULE_NAME_BYTES)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the module '%s' has a name of more than %d bytes",
                            smf_shown(modules[i].name).text, SMF_LIMIT_MODULE_NAME_BYTES);
        modules[i].format = smf_scheme_format_of(&scheme, modules[i].name, modules[i].class_name);
    }
    SMF_TRY(smf_arena_status(&arena, error));
    SMF_TRY(in.status);
    const smf_strings *refusals =
        scheme.is_refused ? &model.unsupported : &model.unless[SMF_ANSWER_CACHE_DTYPE].unsupported;
    if (refusals->count > 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s", refusals->items[0]);
    *facts = (smf_checkpoint_facts){scheme.method, scheme.checkpoint_format, scheme.has_fp8_cache};
    return SMF_OK;
}
