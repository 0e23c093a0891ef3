#include "config/json_writer.h"

#include "base/text.h"
#include "base/utf8.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

smf_json smf_json_root(bool *failed) {
    json_object *node = json_object_new_object();
    *failed = !node;
    return (smf_json){node, failed};
}

smf_json smf_json_report(bool *failed) {
    smf_json root = smf_json_root(failed);
    smf_json_string(root, "smforge_version", SMF_VERSION);
    return root;
}

static void release_keys(json_object *object, void *keys) {
    (void)object;
    smf_arena_release(keys);
    free(keys);
}

/* json-c leaks its copy of a key if the object cannot grow, so the object gets an arena for its keys. */
static bool insert_member(json_object *object, const char *key, json_object *value) {
    smf_arena *keys = json_object_get_userdata(object);
    if (!keys && (keys = calloc(1, sizeof *keys)))
        json_object_set_userdata(object, keys, release_keys);
    const char *kept = keys ? smf_arena_copy(keys, key, strlen(key) + 1, 1) : NULL;
    return kept && json_object_object_add_ex(object, kept, value, JSON_C_OBJECT_KEY_IS_CONSTANT) == 0;
}

static bool insert(smf_json parent, const char *key, json_object *value) {
    return !*parent.failed &&
           (key ? insert_member(parent.node, key, value) : json_object_array_add(parent.node, value) == 0);
}

smf_json smf_json_add(smf_json parent, const char *key, json_object *value) {
    if (value && insert(parent, key, value))
        return (smf_json){value, parent.failed};
    json_object_put(value);
    *parent.failed = true;
    return (smf_json){NULL, parent.failed};
}

smf_json smf_json_object(smf_json parent, const char *key) {
    return smf_json_add(parent, key, json_object_new_object());
}

smf_json smf_json_array(smf_json parent, const char *key) {
    return smf_json_add(parent, key, json_object_new_array());
}

/* Paths are any bytes, and a long message may be cut within a character. */
static json_object *new_valid_string(const char *text) {
    static const char replacement[] = SMF_UTF8_REPLACEMENT;
    char *valid = malloc(strlen(text) * (sizeof replacement - 1) + 1), *end = valid;
    if (!valid)
        return NULL;
    while (*text) {
        size_t length = smf_utf8_length(text);
        end = length ? mempcpy(end, text, length) : mempcpy(end, replacement, sizeof replacement - 1);
        text += length ? length : 1;
    }
    *end = '\0';
    json_object *string = json_object_new_string(valid);
    free(valid);
    return string;
}

void smf_json_string(smf_json parent, const char *key, const char *value) {
    smf_json_add(parent, key, new_valid_string(value ? value : ""));
}

void smf_json_strings(smf_json parent, const char *key, const smf_strings *strings) {
    smf_json array = smf_json_array(parent, key);
    for (size_t i = 0; i < strings->count; i++)
        smf_json_string(array, NULL, strings->items[i]);
}

void smf_json_integer(smf_json parent, const char *key, int64_t value) {
    smf_json_add(parent, key, json_object_new_int64(value));
}

void smf_json_bool(smf_json parent, const char *key, bool value) {
    smf_json_add(parent, key, json_object_new_boolean(value));
}

void smf_json_number(smf_json parent, const char *key, double value) {
    if (!isfinite(value)) {
        *parent.failed = !insert(parent, key, NULL);
        return;
    }
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        smf_format(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    smf_use_decimal_point(digits);
    smf_json_add(parent, key, json_object_new_double_s(value, digits));
}

json_object *smf_json_finish(smf_json root) {
    if (!*root.failed)
        return root.node;
    json_object_put(root.node);
    return NULL;
}

smf_status smf_json_hand_over(smf_json root, smf_status status, json_object **document, smf_error *error) {
    *root.failed |= status != SMF_OK;
    *document = smf_json_finish(root);
    return status == SMF_OK && !*document ? SMF_FAIL_MEMORY(error) : status;
}

smf_status smf_json_to_text(json_object *document, char **text, smf_error *error) {
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    /* json-c leaves out the pieces that it finds no memory for, and only errno tells. */
    errno = 0;
    const char *printed = document ? json_object_to_json_string_ext(document, style) : NULL;
    *text = printed && errno != ENOMEM ? strdup(printed) : NULL;
    json_object_put(document);
    return *text ? SMF_OK : SMF_FAIL_MEMORY(error);
}

void smf_json_share_last(smf_json array, smf_json seen) {
    if (*array.failed)
        return;
    size_t last = json_object_array_length(array.node) - 1;
    json_object *item = json_object_array_get_idx(array.node, last), *known = NULL;
    /* json-c leaves out the pieces that it finds no memory for, and only errno tells. */
    errno = 0;
    const char *text = json_object_to_json_string_ext(item, JSON_C_TO_STRING_PLAIN);
    if (!text || errno == ENOMEM) {
        *array.failed = true;
    } else if (!json_object_object_get_ex(seen.node, text, &known)) {
        smf_json_add(seen, text, json_object_get(item));
    } else if (json_object_array_put_idx(array.node, last, json_object_get(known)) != 0) {
        json_object_put(known);
        *array.failed = true;
    }
}
