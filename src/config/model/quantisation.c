/* Whether a checkpoint is quantised, by its config.json and the files that quantisers leave beside it. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40 /* as many as Linux follows */
};

static const char config_keys[] = "quantization_config compression_config quantization quantize_config";

static const struct {
    const char *name;
    const char *method; /* where the file names none */
} side_files[] = {
    {"hf_quant_config.json", NULL}, {"quantize_config.json", NULL},     {"quant_config.json", NULL},
    {"quanto_qmap.json", "quanto"}, {"quantization_config.json", NULL},
};

/* Null, an empty list or map, false and "none" all switch a setting off. */
static bool is_set(const smf_node *node) {
    if (!node || node->kind != SMF_NODE_SCALAR)
        return node && node->count > 0;
    return *node->text && !smf_same_name(node->text, "false") && !smf_same_name(node->text, "none");
}

static const char *text_under(smf_model_reader *in, const smf_node *settings, const char *keys) {
    const smf_node *node = smf_model_find(in, settings, keys);
    return is_set(node) && node->text ? node->text : NULL;
}

/* ModelOpt and bitsandbytes also write their settings for weights that they left alone. */
static bool leaves_weights_alone(smf_model_reader *in, const smf_node *settings) {
    if (is_set(smf_model_find(in, settings, "config_groups quantized_layers")))
        return false;
    const smf_node *algorithm = smf_model_find(in, settings, "quant_algo");
    if (algorithm)
        return !is_set(algorithm);
    const smf_node *four = smf_model_find(in, settings, "load_in_4bit");
    const smf_node *eight = smf_model_find(in, settings, "load_in_8bit");
    return four && eight && !is_set(four) && !is_set(eight);
}

static const char *method_of(smf_model_reader *in, const smf_node *settings) {
    const char *named = settings->text ? settings->text : text_under(in, settings, "quant_method");
    if (named)
        return named;
    if (smf_model_find(in, settings, "load_in_4bit load_in_8bit"))
        return "bitsandbytes";
    if (smf_model_find(in, settings, "w_bit zero_point"))
        return "awq";
    return smf_model_find(in, settings, "desc_act damp_percent") ? "gptq" : NULL;
}

static const char *format_name(smf_model_reader *in, const smf_node *settings, const char *usual_method) {
    const char *method = usual_method ? usual_method : method_of(in, settings);
    const char *format = text_under(in, settings, "quant_algo format");
    if (method && format && !smf_same_name(method, format))
        return smf_arena_printf(in->arena, "%s %s", smf_shown(method).text, smf_shown(format).text);
    if (method || format)
        return smf_arena_strdup(in->arena, smf_shown(method ? method : format).text);
    return "their own";
}

/* The same settings often stand in two places, and are reported once. */
typedef struct findings {
    bool weights, cache;
} findings;

static void judge(smf_model_reader *in, const smf_node *settings, const char *place, const char *usual_method,
                  findings *found) {
    static const char cure[] = "name the unquantised model's config, or list the operations under ops:";
    const smf_node *nested = smf_model_find(in, settings, "quantization");
    if (nested && (nested->kind == SMF_NODE_MAP || !is_set(nested)))
        settings = nested;
    if (!is_set(settings))
        return;
    if (!found->weights && !leaves_weights_alone(in, settings)) {
        found->weights = true;
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model's weights use %s quantisation (%s), which no kernel reads yet; %s",
                        format_name(in, settings, usual_method), place, cure);
    }
    const smf_node *cache = smf_model_find(in, settings, "kv_cache_quant_algo kv_cache_scheme");
    if (!found->cache && is_set(cache)) {
        found->cache = true;
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model asks for %s KV cache (%s in %s), which no kernel reads yet; %s",
                        cache->text && smf_same_name(cache->text, "fp8") ? "an fp8" : "a quantised",
                        cache->key, place, cure);
    }
}

/* A link to a file that is gone counts, so that reading it fails and says so. */
static bool exists(smf_model_reader *in, const char *path) {
    struct stat info = {0};
    if (in->status == SMF_OK)
        in->status = smf_file_look(path, &info, in->error);
    char first_byte;
    return in->status == SMF_OK && (info.st_mode != 0 || readlink(path, &first_byte, 1) >= 0);
}

static const char *beside(smf_model_reader *in, const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return smf_arena_printf(in->scratch, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

static void read_files_beside(smf_model_reader *in, const char *config_path, findings *found) {
    /* They describe the folder's config.json, and another file only where there is none. */
    const char *own_config = beside(in, config_path, "config.json");
    if (strcmp(own_config, config_path) != 0 && exists(in, own_config))
        return;
    for (size_t i = 0; i < SMF_COUNT_OF(side_files); i++) {
        const char *path = beside(in, config_path, side_files[i].name);
        if (!exists(in, path))
            continue;
        smf_node settings;
        in->status = smf_json_load(path, "quantisation config", in->scratch, &settings, in->error);
        if (in->status == SMF_OK)
            judge(in, &settings, side_files[i].name, side_files[i].method, found);
    }
}

/* NULL if the path is no symbolic link. */
static const char *link_target(smf_model_reader *in, const char *path) {
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length <= 0)
        return NULL;
    target[length] = '\0';
    return target[0] == '/' ? smf_arena_strdup(in->scratch, target) : beside(in, path, target);
}

void smf_model_check_quantisation(smf_model_reader *in, const char *config_path) {
    findings found = {0};
    const char *keys = config_keys;
    for (char key[32]; smf_next_word(&keys, key, sizeof key);) {
        judge(in, smf_model_find(in, in->root, key), key, NULL, &found);
        judge(in, smf_model_find(in, in->config, key), key, NULL, &found);
    }
    /* The checkpoint's folder may be at any step: Hugging Face's cache links it to a folder of blobs. */
    for (int links = 0; config_path && links < MOST_LINKS; links++) {
        read_files_beside(in, config_path, &found);
        config_path = link_target(in, config_path);
    }
}
