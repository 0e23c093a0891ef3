#include "config/model/reader.h"

#include "target/spelling.h"

#include <string.h>

static bool same_value(const smf_node *a, const smf_node *b) {
    return a->kind == b->kind && a->text && b->text && strcmp(a->text, b->text) == 0;
}

/* JSON readers disagree on which of two equal keys counts. */
static const smf_node *find_once(smf_model_reader *in, const smf_node *map, const char *key) {
    const smf_node *first = smf_node_find(map, key);
    if (!first)
        return NULL;
    for (const smf_node *other = first + 1; other < map->items + map->count; other++)
        if (strcmp(other->key, key) == 0 && !same_value(first, other))
            SMF_MODEL_FAIL(in, other->key_at, "the key '%s' is repeated from line %d; keep one", key,
                           first->key_at.line);
    return first;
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

double smf_model_positive(smf_model_reader *in, const char *keys, double fallback) {
    const smf_node *node = smf_model_find(in, in->config, keys);
    if (!has_value(in, node))
        return node ? 0 : fallback;
    double value = 0;
    in->status = smf_node_real(node, &value, in->error);
    if (!(value > 0 && value < 1e9))
        SMF_MODEL_FAIL(in, node->at, "%s must be above 0 and below 1e9, not '%s'", node->key,
                       smf_shown(node->text).text);
    return in->status == SMF_OK ? value : 0;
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

void smf_model_lacks(smf_model_reader *in, const char *feature) {
    smf_strings_add(&in->model->unsupported, in->arena,
                    "the model needs %s, which no kernel computes yet; list the operations that do without "
                    "under ops: instead of naming the model",
                    feature);
}
