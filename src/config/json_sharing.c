#include "config/json_sharing.h"

#include <errno.h>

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
