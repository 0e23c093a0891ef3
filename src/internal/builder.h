/* The internal interface, part 4: planning every variant for tuning, timing files, lists of targets and
 * devices, the formats of a checkpoint's modules, and reports as documents. */
#ifndef SMF_INTERNAL_BUILDER_H
#define SMF_INTERNAL_BUILDER_H

#include "config/model/quantisation/query.h"
#include "config/targets.h"
#include "device/survey.h"
#include "plan/documents.h"
#include "plan/planner.h"

#include <smforge/fleet.h>

/* Whether the name stands for a file, such as prod.json or fleet/a#1, rather than a device or a target. */
bool smf_is_probe_path(const char *name);

/* These two do not check the index; the caller must. */
const smf_device_properties *smf_fleet_at(const smf_fleet *fleet, size_t index);
/* Returns the label without its driver, which is the name that smf_device_describe takes. */
const char *smf_fleet_name(const smf_fleet *fleet, size_t index);

/* Adds the paths of NVIDIA's libraries that match a pattern such as "libnvrtc.so.{13,12}", best first. */
void smf_find_installed(const char *file, smf_arena *arena, smf_strings *paths);

#endif
