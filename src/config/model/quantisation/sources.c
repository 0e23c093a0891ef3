/* Finds a checkpoint's quantisation settings, in its config.json or the files that quantisers leave beside
 * it. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "config/model/families.h"
#include "config/model/quantisation/query.h"
#include "config/model/quantisation/scheme.h"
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

static const struct {
    const char *name;
    void (*read)(smf_scheme *scheme);
} methods[] = {
    {"fp8", smf_scheme_read_fp8},
    {"fbgemm_fp8", smf_scheme_read_fbgemm},
    {"mxfp4", smf_scheme_read_mxfp4},
    {"mxfp8", smf_scheme_read_mxfp8},
    {"awq", smf_scheme_read_awq},
    {"gptq", smf_scheme_read_gptq},
    {"compressed-tensors", smf_scheme_read_compressed},
    {"modelopt", smf_scheme_read_modelopt},
};

const char *smf_quantisation_file_at(size_t index) {
    return index < SMF_COUNT_OF(side_files) ? side_files[index].name : NULL;
}

static const char *text_under(smf_model_reader *in, const smf_node *settings, const char *keys) {
    const smf_node *node = smf_model_find(in, settings, keys);
    return smf_is_set(node) && node->text ? node->text : NULL;
}

/* ModelOpt and bitsandbytes also write their settings for weights that they left alone. */
static bool leaves_weights_alone(smf_model_reader *in, const smf_node *settings) {
    if (smf_is_set(smf_model_find(in, settings, "config_groups quantized_layers")))
        return false;
    const smf_node *algorithm = smf_model_find(in, settings, "quant_algo");
    if (algorithm)
        return !smf_is_set(algorithm);
    const smf_node *four = smf_model_find(in, settings, "load_in_4bit");
    const smf_node *eight = smf_model_find(in, settings, "load_in_8bit");
    return four && eight && !smf_is_set(four) && !smf_is_set(eight);
}

static const char *method_of(smf_scheme *scheme, const smf_node *settings, const char *place) {
    smf_model_reader *in = scheme->matcher.in;
    const char *named =
        settings->text ? settings->text : smf_setting_text(scheme, settings, "quant_method", "");
    if (*named)
        return strncmp(named, "modelopt", strlen("modelopt")) == 0 ? "modelopt" : named;
    if (smf_model_find(in, settings, "quant_algo"))
        return "modelopt";
    if (smf_model_find(in, settings, "config_groups"))
        return "compressed-tensors";
    if (smf_model_find(in, settings, "load_in_4bit load_in_8bit"))
        return "bitsandbytes";
    if (smf_model_find(in, settings, "w_bit zero_point"))
        return "awq";
    bool is_autogptq_file =
        strcmp(place, "quantize_config.json") == 0 && smf_model_find(in, settings, "bits");
    return is_autogptq_file || smf_model_find(in, settings, "desc_act damp_percent") ? "gptq" : "their own";
}

/* ModelOpt may name itself in the config, and keep the rest in its own file. */
static bool defers_to_a_file(smf_scheme *scheme) {
    const char *algorithm = text_under(scheme->matcher.in, scheme->settings, "quant_algo");
    return strcmp(scheme->method, "modelopt") == 0 &&
           (!algorithm || (smf_same_name(algorithm, "MIXED_PRECISION") &&
                           !smf_setting(scheme, scheme->settings, "quantized_layers")));
}

/* The same settings often stand in two places. The first counts, as in transformers and vLLM. */
typedef struct findings {
    smf_scheme *scheme;
    bool cache;
} findings;

/* AutoFP8 writes "static". */
static void read_cache(smf_scheme *scheme, const smf_node *cache, const char *place) {
    if (cache->text)
        scheme->has_fp8_cache = smf_same_name(cache->text, "fp8") || smf_same_name(cache->text, "static");
    else if (smf_setting_is_map(scheme, cache))
        scheme->has_fp8_cache =
            strcmp(smf_setting_text(scheme, cache, "type", "int"), "float") == 0 &&
            smf_setting_integer(scheme, cache, "num_bits", 8) == 8 &&
            !smf_is_set(smf_setting(scheme, cache, "dynamic")) &&
            smf_lists_word("tensor attn_head", smf_setting_text(scheme, cache, "strategy", "tensor"));
    if (!scheme->has_fp8_cache)
        smf_model_doubt(scheme->matcher.in, SMF_ANSWER_CACHE_DTYPE, true,
                        "the model asks for a quantised KV cache that is not fp8 with stored scales by "
                        "tensor or head (%s in %s), which no kernel "
                        "reads; choose another with kv_cache_dtype:",
                        cache->key, place);
}

static void judge(smf_model_reader *in, const smf_node *settings, const char *place, const char *usual_method,
                  findings *found) {
    smf_scheme *scheme = found->scheme;
    const smf_node *nested = smf_model_find(in, settings, "quantization");
    if (nested && (nested->kind == SMF_NODE_MAP || !smf_is_set(nested)))
        settings = nested;
    if (!settings || !smf_is_set(settings))
        return;
    if ((!scheme->method || defers_to_a_file(scheme)) && !leaves_weights_alone(in, settings)) {
        scheme->method = usual_method ? usual_method : method_of(scheme, settings, place);
        scheme->settings = settings;
        scheme->place = smf_arena_strdup(in->scratch, place);
    }
    const smf_node *cache = smf_model_find(in, settings, "kv_cache_quant_algo kv_cache_scheme");
    if (!found->cache && smf_is_set(cache)) {
        found->cache = true;
        read_cache(scheme, cache, place);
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
        smf_node *settings = smf_matcher_alloc(&found->scheme->matcher, sizeof *settings);
        if (settings)
            in->status = smf_json_load(path, "quantisation config", in->scratch, settings, in->error);
        if (in->status == SMF_OK)
            judge(in, settings, side_files[i].name, side_files[i].method, found);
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

static smf_model_shell shell_of(smf_model_reader *in) {
    if (in->config != in->root || smf_model_find(in, in->root, "vision_config"))
        return SMF_SHELL_MULTIMODAL;
    const char *class_name = smf_model_class(in, in->root), *ending = strstr(class_name, "Model");
    bool is_bare = ending && strcmp(ending, "Model") == 0 && !strstr(class_name, "Head");
    return is_bare ? SMF_SHELL_BARE : SMF_SHELL_HEAD;
}

static void read_method(smf_scheme *scheme) {
    smf_model_reader *in = scheme->matcher.in;
    scheme->matcher.at = scheme->settings->at;
    scheme->shell = shell_of(in);
    for (size_t i = 0; i < SMF_COUNT_OF(methods); i++) {
        if (!smf_same_name(scheme->method, methods[i].name))
            continue;
        scheme->method = methods[i].name;
        if (scheme->settings->kind == SMF_NODE_MAP)
            methods[i].read(scheme);
        else
            smf_scheme_refuse(scheme, "no settings, so their format is unknown");
        return;
    }
    scheme->method = smf_arena_strdup(in->scratch, smf_shown(scheme->method).text);
    smf_scheme_refuse(scheme,
                      "no kernel to read them (quant_method may be fp8, fbgemm_fp8, mxfp4, mxfp8, awq, "
                      "gptq, compressed-tensors or modelopt)");
}

void smf_scheme_read(smf_model_reader *in, const char *config_path, smf_scheme *scheme) {
    *scheme = (smf_scheme){.matcher.in = in};
    findings found = {.scheme = scheme};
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
    if (scheme->method && in->status == SMF_OK)
        read_method(scheme);
}
