/* Comparing plans and engines by the bytes that they are stored as. */
#include "engine/engine.h"

#include "engine/format.h"

#include <stdlib.h>
#include <string.h>

smf_status smf_plans_compare(const smf_plan *a, const smf_plan *b, bool *equal, smf_error *error) {
    uint8_t *first = NULL, *second = NULL;
    size_t first_size = 0, second_size = 0;
    smf_status status = smf_engine_encode(a, &first, &first_size, error);
    if (status == SMF_OK)
        status = smf_engine_encode(b, &second, &second_size, error);
    *equal = status == SMF_OK && first_size == second_size && memcmp(first, second, first_size) == 0;
    free(first);
    free(second);
    return status;
}

smf_status smf_engine_is_fully_known(const smf_engine *engine, bool *is_known, smf_error *error) {
    smf_engine *rewritten = NULL;
    SMF_TRY(smf_engine_from_plan(smf_engine_plan(engine), &rewritten, error));
    *is_known = smf_engine_equal(engine, rewritten);
    smf_engine_close(rewritten);
    return SMF_OK;
}

smf_status smf_engines_compare_without_provenance(const smf_engine *a, const smf_engine *b, bool *equal,
                                                  smf_error *error) {
    smf_plan first = *smf_engine_plan(a), second = *smf_engine_plan(b);
    first.provenance = second.provenance = (smf_provenance){0};
    SMF_TRY(smf_plans_compare(&first, &second, equal, error));
    if (*equal)
        SMF_TRY(smf_engine_is_fully_known(a, equal, error));
    return *equal ? smf_engine_is_fully_known(b, equal, error) : SMF_OK;
}
