/* The calls that stand for a profile's settings. */
#include "config/config.h"
#include "config/limits.h"
#include "target/cuda_version.h"

#include <inttypes.h>
#include <string.h>

#define GIVE(name) SMF_GIVE(config->from_calls.name, SMF_IN_A_CALL)

static smf_status check_range(const char *what, int64_t value, int min, int max, smf_error *error) {
    if (value < min || value > max)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s is %" PRId64 "; give one from %d to %d", what, value,
                        min, max);
    return SMF_OK;
}

smf_status smf_config_set_dtype(smf_config *config, smf_dtype dtype, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    if (dtype != SMF_DTYPE_DEFAULT && smf_dtype_size(dtype) == 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%d is not an smf_dtype", (int)dtype);
    *GIVE(dtype) = dtype;
    return SMF_OK;
}

smf_status smf_config_set_kv_cache_dtype(smf_config *config, smf_dtype dtype, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    if (dtype != SMF_DTYPE_DEFAULT && smf_dtype_size(dtype) == 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%d is not an smf_dtype", (int)dtype);
    *GIVE(kv_cache_dtype) = dtype;
    return SMF_OK;
}

smf_status smf_config_set_limits(smf_config *config, int64_t max_tokens, int64_t context, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    if (max_tokens != 0)
        SMF_TRY(check_range("tokens.max", max_tokens, 1, SMF_LIMIT_TOKENS, error));
    if (context != 0)
        SMF_TRY(check_range("context", context, 1, SMF_LIMIT_CONTEXT, error));
    if (max_tokens > 0)
        *GIVE(max_tokens) = max_tokens;
    if (context > 0)
        *GIVE(context) = context;
    return SMF_OK;
}

smf_status smf_config_set_prefix_continuation_bit_exact(smf_config *config, bool bit_exact,
                                                        smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    *GIVE(bit_exact) = bit_exact;
    return SMF_OK;
}

smf_status smf_config_set_ptx(smf_config *config, bool keep_ptx, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    *GIVE(keep_ptx) = keep_ptx;
    return SMF_OK;
}

smf_status smf_config_set_opt_tokens(smf_config *config, const int64_t *rows, size_t count,
                                     smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && (rows || count == 0));
    SMF_TRY(check_range("the length of tokens.opt", (int64_t)count, 0, SMF_LIMIT_LIST_ITEMS, error));
    for (size_t i = 0; i < count; i++)
        SMF_TRY(check_range("a row count in tokens.opt", rows[i], 1, SMF_LIMIT_TOKENS, error));
    int64_t *copy = smf_arena_copy(&config->arena, rows, count, sizeof *rows);
    SMF_TRY(smf_config_take_memory_status(config, error));
    *GIVE(typical_rows) = (smf_row_counts){copy, count};
    return SMF_OK;
}

smf_status smf_config_set_tensor_parallel(smf_config *config, int64_t ranks, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    SMF_TRY(check_range("tensor_parallel", ranks, 1, SMF_LIMIT_HEADS, error));
    *GIVE(tensor_parallel) = ranks;
    return SMF_OK;
}

smf_status smf_config_set_vocab_multiple(smf_config *config, int64_t multiple, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    SMF_TRY(check_range("vocab_multiple", multiple, 1, SMF_LIMIT_VOCAB_MULTIPLE, error));
    *GIVE(vocab_multiple) = multiple;
    return SMF_OK;
}

smf_status smf_config_set_require(smf_config *config, const char *names, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && names);
    smf_selection_request request = smf_selection_request_any();
    SMF_TRY(smf_selection_request_add(&request, names, error));
    *GIVE(require) = request;
    return SMF_OK;
}

smf_status smf_config_set_exclude(smf_config *config, const char *const *patterns, size_t count,
                                  smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && (patterns || count == 0));
    SMF_TRY(check_range("the length of exclude", (int64_t)count, 0, SMF_LIMIT_LIST_ITEMS, error));
    for (size_t i = 0; i < count; i++) {
        SMF_REQUIRE_ARGUMENTS(patterns[i]);
        SMF_TRY(check_range("the length of a pattern in exclude", (int64_t)strlen(patterns[i]), 0,
                            SMF_LIMIT_NAME_BYTES, error));
    }
    smf_strings copy = {0};
    for (size_t i = 0; i < count; i++)
        smf_strings_add(&copy, &config->arena, "%s", patterns[i]);
    SMF_TRY(smf_config_take_memory_status(config, error));
    *GIVE(exclude) = copy;
    return SMF_OK;
}

smf_status smf_min_driver_parse(const char *text, int *version, smf_error *error) {
    SMF_TRY(smf_cuda_version_parse(text, version, error));
    if (*version < SMF_OLDEST_DRIVER)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "min_driver is %s, and smforge needs driver %d (CUDA %s) or later; raise it", text,
                        smf_driver_release(SMF_OLDEST_DRIVER), smf_cuda_version_text(SMF_OLDEST_DRIVER).text);
    return SMF_OK;
}

smf_status smf_config_set_min_driver(smf_config *config, const char *version, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    int number = 0;
    if (version)
        SMF_TRY(smf_min_driver_parse(version, &number, error));
    *GIVE(min_driver) = number;
    return SMF_OK;
}

smf_status smf_config_set_timings(smf_config *config, const char *path, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config);
    const char *copy = path ? smf_arena_strdup(&config->arena, path) : NULL;
    SMF_TRY(smf_config_take_memory_status(config, error));
    *GIVE(timings_path) = copy;
    return SMF_OK;
}
