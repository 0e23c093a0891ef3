#include "config/model/reader.h"

#include "target/spelling.h"

#include <string.h>

static const smf_node *find_once(smf_model_reader *in, const smf_node *map, const char *key) {
    const smf_node *found = smf_node_find(map, key);
    if (in->status == SMF_OK)
        in->status = smf_node_find_once(map, key, &found, in->error);
    return found;
}

const smf_node *smf_model_find(smf_model_reader *in, const smf_node *map, const char *keys) {
    const smf_node *null = NULL;
    for (char key[64]; smf_next_word(&keys, key, sizeof key);) {
        char *dot = strchr(key, '.');
        if (dot)
            *dot = '\0';
        const smf_node *node = find_once(in, map, key);
        if (dot)
            node = find_once(in, node, dot + 1);
        if (node && node->kind != SMF_NODE_NULL)
            return node;
        if (node)
            null = node;
    }
    return null;
}

const smf_node *smf_model_text_config(smf_model_reader *in) {
    const smf_node *nested = smf_model_find(in, in->root, "vlm_config.text_config text_config");
    return nested && nested->kind == SMF_NODE_MAP ? nested : in->root;
}

static bool has_value(const smf_model_reader *in, const smf_node *node) {
    return in->status == SMF_OK && node && node->kind != SMF_NODE_NULL;
}

int64_t smf_model_integer(smf_model_reader *in, const char *keys, int64_t min, int64_t max,
                          int64_t fallback) {
    const smf_node *node = smf_model_find(in, in->config, keys);
    int64_t value = node ? 0 : fallback;
    if (has_value(in, node))
        in->status = smf_node_integer(node, min, max, &value, in->error);
    return value;
}

static double read_real(smf_model_reader *in, const char *keys, double fallback, bool may_be_zero) {
    const smf_node *node = smf_model_find(in, in->config, keys);
    if (!has_value(in, node))
        return node ? 0 : fallback;
    double value = 0;
    in->status = smf_node_real(node, &value, in->error);
    if (!(value > 0 && value < 1e9) && !(may_be_zero && value == 0))
        SMF_MODEL_FAIL(in, node->at, "%s must be %s 0 and below 1e9, not '%s'", node->key,
                       may_be_zero ? "at least" : "above", smf_shown(node->text).text);
    return in->status == SMF_OK ? value : 0;
}

double smf_model_positive(smf_model_reader *in, const char *keys, double fallback) {
    return read_real(in, keys, fallback, false);
}

double smf_model_real(smf_model_reader *in, const char *keys, double fallback) {
    return read_real(in, keys, fallback, true);
}

bool smf_model_bool(smf_model_reader *in, const char *keys, bool fallback) {
    const smf_node *node = smf_model_find(in, in->config, keys);
    bool value = node ? false : fallback;
    if (has_value(in, node))
        in->status = smf_node_bool(node, &value, in->error);
    return value;
}

const char *smf_model_text(smf_model_reader *in, const char *keys, const char *fallback) {
    const smf_node *node = smf_model_find(in, in->config, keys);
    const char *value = node ? "" : fallback;
    if (has_value(in, node))
        in->status = smf_node_text(node, &value, in->error);
    return value;
}

const char *smf_model_item_text(smf_model_reader *in, const smf_node *item) {
    const char *text = "";
    if (in->status == SMF_OK)
        in->status = smf_node_text(item, &text, in->error);
    return text;
}

void smf_model_lacks(smf_model_reader *in, const char *feature) {
    smf_strings_add(&in->model->unsupported, in->arena,
                    "the model needs %s, which no kernel computes yet; list the operations that do without "
                    "under ops: instead of naming the model",
                    feature);
}

void smf_model_doubt(smf_model_reader *in, smf_model_answer answer, bool bars_build, const char *format,
                     ...) {
    va_list args;
    va_start(args, format);
    const char *text = smf_arena_vprintf(in->scratch, format, args);
    va_end(args);
    smf_model_doubts *doubts = &in->model->unless[answer];
    smf_strings_add(bars_build ? &doubts->unsupported : &doubts->warnings, in->arena, "%s", text);
}
