/* The library's reports as json-c documents. The public functions print these, and the command line also
 * renders them as text. The caller releases each with json_object_put. */
#ifndef SMF_PLAN_DOCUMENTS_H
#define SMF_PLAN_DOCUMENTS_H

#include "config/json_writer.h"
#include "engine/plan.h"

#include <smforge/builder.h>
#include <smforge/diff.h>
#include <smforge/fleet.h>

#include <json.h>

/* Returns the document of smf_plan_to_json, or NULL without memory. Equal routes and rejections share one
 * object, since they make up most of a large plan. */
json_object *smf_plan_document(const smf_plan *plan);

/* These give the documents of smf_catalogue_to_json, smf_devices_to_json, smf_fleet_check and
 * smf_engine_diff. They expect arguments that those accept, and leave nothing to release after a failure. */
smf_status smf_catalogue_document(json_object **document, smf_error *error);
smf_status smf_devices_document(const smf_device_properties *devices, size_t count, int selected,
                                json_object **document, smf_error *error);
smf_status smf_check_document(const smf_fleet *fleet, const smf_engine *engine, json_object **document,
                              smf_error *error);
smf_status smf_diff_document(const smf_engine *before, const smf_engine *after, const smf_fleet *fleet,
                             smf_diff_summary *summary, json_object **document, smf_error *error);

/* Adds a message to the array for each known fault in the target's code. */
void smf_known_faults_write(smf_json list, const smf_target_plan *target);
/* Adds the operation's name, kind and types, and the fields that its kind has. */
void smf_op_desc_write(smf_json out, const smf_op_desc *desc);

#endif
