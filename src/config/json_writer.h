/* Building a JSON document with one check for memory at the end. */
#ifndef SMF_CONFIG_JSON_WRITER_H
#define SMF_CONFIG_JSON_WRITER_H

#include "base/arena.h"

#include <json.h>

/* An object or array to add to. Once *failed is set, further calls do nothing. */
typedef struct smf_json {
    json_object *node;
    bool *failed;
} smf_json;

smf_json smf_json_root(bool *failed);
/* Starts a document whose root records the release that wrote it. */
smf_json smf_json_report(bool *failed);
/* These add a member to an object, or with a NULL key an item to an array. */
smf_json smf_json_add(smf_json parent, const char *key, json_object *value); /* takes ownership; NULL fails */
smf_json smf_json_object(smf_json parent, const char *key);
smf_json smf_json_array(smf_json parent, const char *key);
/* NULL is written as "". Each byte that is not part of a UTF-8 character becomes U+FFFD. */
void smf_json_string(smf_json parent, const char *key, const char *value);
void smf_json_strings(smf_json parent, const char *key, const smf_strings *strings);
void smf_json_integer(smf_json parent, const char *key, int64_t value);
void smf_json_bool(smf_json parent, const char *key, bool value);
/* Writes the fewest digits that read back as the same value, or null if it is not finite. */
void smf_json_number(smf_json parent, const char *key, double value);

/* Returns the document. If memory ran out, it releases the document and returns NULL. */
json_object *smf_json_finish(smf_json root);
/* Gives the document if status is SMF_OK and memory did not run out. Otherwise it releases it and fails. */
smf_status smf_json_hand_over(smf_json root, smf_status status, json_object **document, smf_error *error);
/* Releases the document, which may be NULL, and gives its indented text for the caller to free. */
smf_status smf_json_to_text(json_object *document, char **text, smf_error *error);

/* Replaces the array's last item, which must be finished, by an equal one that `seen` holds, or else adds it
 * to those. `seen` starts as an empty object, and may be released before the document. */
void smf_json_share_last(smf_json array, smf_json seen);

#endif
