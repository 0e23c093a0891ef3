/* Typed reading of a quantiser's settings, and the refusal of valid ones that no kernel serves. */
#include "base/text.h"
#include "config/model/quantisation/scheme.h"
#include "formats/weights.h"
#include "target/spelling.h"

#include <string.h>

bool smf_is_set(const smf_node *node) {
    if (!node || node->kind != SMF_NODE_SCALAR)
        return node && node->count > 0;
    return *node->text && !smf_same_name(node->text, "false") && !smf_same_name(node->text, "none");
}

void smf_scheme_refuse(smf_scheme *scheme, const char *reason, ...) {
    smf_model_reader *in = scheme->matcher.in;
    if (scheme->is_refused)
        return;
    scheme->is_refused = true;
    va_list args;
    va_start(args, reason);
    const char *text = smf_arena_vprintf(in->scratch, reason, args);
    va_end(args);
    smf_strings_add(&in->model->unsupported, in->arena,
                    "the model's weights use %s quantisation (%s) with %s; name the unquantised model's "
                    "config, or list the operations under ops:",
                    scheme->method, scheme->place, text);
}

void smf_scheme_refuse_value(smf_scheme *scheme, const smf_node *node, const char *known) {
    smf_scheme_refuse(scheme, "%s '%s' on line %d, which no kernel reads (they read %s)",
                      smf_shown(node->key).text, smf_shown(node->text ? node->text : "...").text,
                      node->at.line, known);
}

const smf_node *smf_setting(smf_scheme *scheme, const smf_node *map, const char *keys) {
    const smf_node *node = smf_model_find(scheme->matcher.in, map, keys);
    return scheme->matcher.in->status == SMF_OK && node && node->kind != SMF_NODE_NULL ? node : NULL;
}

bool smf_setting_is_map(smf_scheme *scheme, const smf_node *node) {
    smf_model_reader *in = scheme->matcher.in;
    if (in->status == SMF_OK)
        in->status = smf_node_expect_map(node, in->error);
    return in->status == SMF_OK;
}

const smf_node *smf_setting_map(smf_scheme *scheme, const smf_node *map, const char *keys) {
    const smf_node *node = smf_setting(scheme, map, keys);
    return node && smf_setting_is_map(scheme, node) ? node : NULL;
}

int64_t smf_setting_integer(smf_scheme *scheme, const smf_node *map, const char *keys, int64_t fallback) {
    smf_model_reader *in = scheme->matcher.in;
    const smf_node *node = smf_setting(scheme, map, keys);
    if (node)
        in->status = smf_node_integer(node, -1, SMF_LIMIT_WIDTH, &fallback, in->error);
    return fallback;
}

bool smf_setting_bool(smf_scheme *scheme, const smf_node *map, const char *keys, bool fallback) {
    smf_model_reader *in = scheme->matcher.in;
    const smf_node *node = smf_setting(scheme, map, keys);
    if (node)
        in->status = smf_node_bool(node, &fallback, in->error);
    return fallback;
}

const char *smf_setting_text(smf_scheme *scheme, const smf_node *map, const char *keys,
                             const char *fallback) {
    smf_model_reader *in = scheme->matcher.in;
    const smf_node *node = smf_setting(scheme, map, keys);
    if (node)
        in->status = smf_node_text(node, &fallback, in->error);
    return fallback;
}

int smf_setting_choice(smf_scheme *scheme, const smf_node *map, const char *keys, const char *words,
                       int fallback) {
    const char *text = smf_setting_text(scheme, map, keys, NULL), *rest = words;
    if (!text)
        return fallback;
    int index = 0;
    for (char word[32]; smf_next_word(&rest, word, sizeof word); index++)
        if (smf_same_name(word, text))
            return index;
    smf_scheme_refuse_value(scheme, smf_setting(scheme, map, keys), words);
    return -1;
}

int32_t smf_setting_group(smf_scheme *scheme, const smf_node *map, const char *keys, int32_t fallback) {
    int64_t size = smf_setting_integer(scheme, map, keys, fallback);
    if (size <= 0)
        return 0;
    if (size % SMF_PACKED_LEAST_GROUP != 0 && size != fallback)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, map, keys), "multiples of 16, or -1");
    return (int32_t)size;
}

void smf_setting_expect_block(smf_scheme *scheme, const smf_node *block, int rows, int columns) {
    smf_model_reader *in = scheme->matcher.in;
    char usual[32];
    smf_format(usual, sizeof usual, "%dx%d", rows, columns);
    /* Early releases of compressed-tensors wrote a block as text. */
    if (block->text && strchr(block->text, 'x')) {
        if (strcmp(block->text, usual) != 0)
            smf_scheme_refuse_value(scheme, block, usual);
        return;
    }
    if (block->kind != SMF_NODE_LIST || block->count != 2)
        SMF_MODEL_FAIL(in, block->at, "%s must be a list of two sizes, such as [%d, %d]", block->key, rows,
                       columns);
    int64_t sizes[2] = {0};
    for (size_t i = 0; i < 2 && in->status == SMF_OK; i++) {
        smf_node item = smf_node_item(block, i);
        in->status = smf_node_integer(&item, 1, SMF_LIMIT_WIDTH, &sizes[i], in->error);
    }
    if (sizes[0] != rows || sizes[1] != columns)
        smf_scheme_refuse(scheme, "%s [%d, %d] on line %d, which no kernel reads (they read [%d, %d])",
                          block->key, (int)sizes[0], (int)sizes[1], block->at.line, rows, columns);
}

void smf_setting_each(smf_scheme *scheme, const smf_node *list, smf_module_format format,
                      smf_entry_reader *add) {
    smf_model_reader *in = scheme->matcher.in;
    for (size_t i = 0; list && in->status == SMF_OK && i < smf_node_length(list); i++) {
        smf_node item = smf_node_item(list, i);
        smf_pattern entry = {.format = format, .at = item.at};
        in->status = smf_node_text(&item, &entry.text, in->error);
        if (in->status == SMF_OK)
            add(scheme, list->key, entry);
    }
}
