/* What a plan needs of a runtime beyond what release 0.1.0 knows. The file names each such feature, so that a
 * runtime without it refuses the engine by that name.
 *
 * Features are derived, not listed. Every name in the tables of kinds, formats, expressions and records is
 * one, unless it is in the frozen list of what 0.1.0 knows or its row says that it is advisory. */
#ifndef SMF_ENGINE_FEATURES_H
#define SMF_ENGINE_FEATURES_H

#include "engine/plan.h"
#include "engine/schema.h"

/* Adds the features that the plan needs to the list, each once. A kind's name comes before its details. */
void smf_add_plan_features(const smf_plan *plan, smf_arena *arena, smf_strings *features);
/* Adds the features that the fields of a record, and of the records within it, need. */
void smf_add_record_features(const smf_stored_field *fields, const void *record, smf_arena *arena,
                             smf_strings *features);
/* Whether this release knows the feature. The name need not end with a NUL. */
bool smf_knows_feature(const char *name, size_t length);

/* Whether an expression of the route holds that variable or function. */
bool smf_route_mentions(const smf_route *route, const char *word);

static inline bool smf_route_reports_indices(const smf_route *route) {
    return smf_route_mentions(route, "index_report");
}

enum {
    SMF_LAST_FIELD_TAG_OF_VERSION_1 = 24
};

/* Whether release 0.1.0 knows the feature of that name, such as "activation.function.gelu". */
bool smf_is_in_version_1(const char *feature);

#endif
