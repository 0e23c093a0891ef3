/* Keeping one copy of the parts that a large JSON document repeats. */
#ifndef SMF_CONFIG_JSON_SHARING_H
#define SMF_CONFIG_JSON_SHARING_H

#include "config/json_writer.h"

/* Replaces the array's last item, which must be finished, by an equal one that `seen` holds, or else adds it
 * to those. `seen` starts as an empty object, and may be released before the document. */
void smf_json_share_last(smf_json array, smf_json seen);

#endif
