/* Building for other targets than the profile lists, as each job of a CI matrix does. */
#ifndef SMF_CONFIG_PARTS_H
#define SMF_CONFIG_PARTS_H

#include "config/targets.h"
#include "engine/provenance.h"

/* Gives each chosen target the profile's card for it, unless another was named. */
void smf_keep_profile_cards(smf_targets *chosen, const smf_targets *of_profile);
/* Records the profile's targets that are not built as it says, so that merge can ask for them. */
smf_status smf_list_absent_targets(const smf_targets *chosen, const smf_targets *of_profile, smf_arena *arena,
                                   smf_provenance *provenance, smf_error *error);

#endif
