/* The keys that a profile sets for every target, and an override for some. */
#include "config/limits.h"
#include "config/profile/reader.h"

#include <string.h>

#define GIVE(name) SMF_GIVE(in->settings->name, value->at)

static smf_status read_dtype(const smf_profile_reader *in, const smf_node *value) {
    return smf_read_dtype(in, value, GIVE(dtype));
}

static smf_status read_kv_cache_dtype(const smf_profile_reader *in, const smf_node *value) {
    smf_dtype *dtype = GIVE(kv_cache_dtype);
    *dtype = SMF_DTYPE_DEFAULT;
    return value->text && strcmp(value->text, "auto") == 0 ? SMF_OK : smf_read_dtype(in, value, dtype);
}

static smf_status read_bit_exact(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_bool(value, GIVE(bit_exact), in->error);
}

static smf_status read_ptx(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_bool(value, GIVE(keep_ptx), in->error);
}

static smf_status read_max_tokens(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_TOKENS, GIVE(max_tokens), in->error);
}

static smf_status read_row_count(const smf_profile_reader *in, const smf_node *item) {
    smf_row_counts *rows = &in->settings->typical_rows.value;
    int64_t *count = SMF_APPEND(&in->config->arena, rows->items, rows->count, 0);
    return count ? smf_node_integer(item, 1, SMF_LIMIT_TOKENS, count, in->error) : SMF_FAIL_MEMORY(in->error);
}

static smf_status read_typical_rows(const smf_profile_reader *in, const smf_node *value) {
    *GIVE(typical_rows) = (smf_row_counts){0};
    return smf_read_each(in, value, SMF_LIMIT_LIST_ITEMS, read_row_count);
}

/* tokens = number | {max: number, opt: [number]} */
static smf_status read_tokens(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        {"max", read_max_tokens, "maximum limit"},
        {"opt", read_typical_rows, "optimal typical"},
        {0},
    };
    if (value->kind == SMF_NODE_SCALAR)
        return read_max_tokens(in, value);
    SMF_TRY(smf_read_keys(in, value, keys, NULL));
    const smf_settings *given = in->settings;
    for (size_t i = 0; given->max_tokens.is_given && i < given->typical_rows.value.count; i++)
        if (given->typical_rows.value.items[i] > given->max_tokens.value)
            return SMF_FAIL_AT(in->error, given->typical_rows.at,
                               "tokens.opt has %d rows, more than tokens.max of %d; lower it or raise max",
                               (int)given->typical_rows.value.items[i], (int)given->max_tokens.value);
    return SMF_OK;
}

static smf_status read_context(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_CONTEXT, GIVE(context), in->error);
}

static smf_status read_tensor_parallel(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_HEADS, GIVE(tensor_parallel), in->error);
}

static smf_status read_vocab_multiple(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_VOCAB_MULTIPLE, GIVE(vocab_multiple), in->error);
}

static smf_status read_requirement(const smf_profile_reader *in, const smf_node *item) {
    const char *names = "";
    SMF_TRY(smf_read_short_text(in, item, &names));
    return smf_locate(item->at, smf_selection_request_add(&in->settings->require.value, names, in->error),
                      in->error);
}

static smf_status read_require(const smf_profile_reader *in, const smf_node *value) {
    *GIVE(require) = smf_selection_request_any();
    return smf_read_each(in, value, SMF_LIMIT_LIST_ITEMS, read_requirement);
}

static const char separators[] = " \t\r\n,;";

/* A separator inside a glob's [brackets] does not end it. */
static size_t pattern_length(const char *text) {
    const char *end = text;
    while (*end && !strchr(separators, *end))
        end = *end == '[' && strchr(end, ']') ? strchr(end, ']') : end + 1;
    return (size_t)(end - text);
}

static smf_status read_exclusion(const smf_profile_reader *in, const smf_node *item) {
    smf_strings *patterns = &in->settings->exclude.value;
    const char *text = "";
    SMF_TRY(smf_read_short_text(in, item, &text));
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        if (patterns->count == SMF_LIMIT_LIST_ITEMS)
            return SMF_FAIL_AT(in->error, item->at,
                               "exclude has more than the limit of %d patterns; list fewer",
                               SMF_LIMIT_LIST_ITEMS);
        size_t length = pattern_length(text);
        smf_strings_add(patterns, &in->config->arena, "%.*s", (int)length, text);
        text += length;
    }
    return smf_arena_status(&in->config->arena, in->error);
}

static smf_status read_exclude(const smf_profile_reader *in, const smf_node *value) {
    *GIVE(exclude) = (smf_strings){0};
    return smf_read_each(in, value, SMF_LIMIT_LIST_ITEMS, read_exclusion);
}

static smf_status read_min_driver(const smf_profile_reader *in, const smf_node *value) {
    const char *text = "";
    SMF_TRY(smf_node_text(value, &text, in->error));
    return smf_locate(value->at, smf_min_driver_parse(text, GIVE(min_driver), in->error), in->error);
}

static smf_status read_timings(const smf_profile_reader *in, const smf_node *value) {
    return smf_read_path(in, value, GIVE(timings_path));
}

const smf_key smf_setting_keys[] = {
    {"dtype", read_dtype, "precision torch_dtype data_type"},
    {"kv_cache_dtype", read_kv_cache_dtype, "kv_dtype cache_dtype kv_cache"},
    {"prefix_continuation_bit_exact", read_bit_exact, "bit_exact deterministic batch_invariant"},
    {"tokens", read_tokens, "max_tokens max_num_tokens max_num_batched_tokens batch_size"},
    {"context", read_context, "context_length max_context max_seq_len max_model_len"},
    {"tensor_parallel", read_tensor_parallel, "tp tp_size tensor_parallel_size"},
    {"vocab_multiple", read_vocab_multiple, "pad_vocab_size_multiple vocab_padding_size"},
    {"require", read_require, "requirements capabilities"},
    {"exclude", read_exclude, NULL},
    {"min_driver", read_min_driver, "cuda cuda_version driver_version"},
    {"ptx", read_ptx, NULL},
    {"timings", read_timings, "timing_cache"},
    {0},
};
