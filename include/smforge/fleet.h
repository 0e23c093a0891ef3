/* The devices that an engine must serve, described without touching a GPU. Part of libsmforge-builder. */
#ifndef SMFORGE_FLEET_H
#define SMFORGE_FLEET_H

#include <smforge/engine.h>

typedef struct smf_fleet smf_fleet;

SMF_API smf_status smf_fleet_create(smf_fleet **fleet, smf_error *error);
SMF_API void smf_fleet_destroy(smf_fleet *fleet);

/* Adds a list such as "t4@535.183.01, sm_90, prod.json, cpu", or after a failure nothing. A saved probe
 * stands for all of its GPUs. A GPU's driver is the one after @, else driver_version (such as "12.4" or
 * "550") unless that is NULL, else the saved one, else taken to be new enough. */
SMF_API smf_status smf_fleet_add(smf_fleet *fleet, const char *list, const char *driver_version,
                                 smf_error *error);
/* Adds each distinct card and driver of an inventory, or after a failure nothing. That is the CSV output of
 * nvidia-smi, a spreadsheet saved as CSV, or a device on each line. driver_version serves the rows that give
 * none, and may be NULL. */
SMF_API smf_status smf_fleet_add_file(smf_fleet *fleet, const char *path, const char *driver_version,
                                      smf_error *error);
/* Adds a copy of a device, which reports call by the label. */
SMF_API smf_status smf_fleet_add_device(smf_fleet *fleet, const char *label,
                                        const smf_device_properties *device, smf_error *error);

SMF_API size_t smf_fleet_count(const smf_fleet *fleet);
/* NULL past the last device. It lives as long as the fleet. */
SMF_API const char *smf_fleet_label(const smf_fleet *fleet, size_t index);
/* Likewise, and empty if there is none: what was assumed about the card, and why its driver is in doubt. */
SMF_API const char *smf_fleet_note(const smf_fleet *fleet, size_t index);
SMF_API const char *smf_fleet_warning(const smf_fleet *fleet, size_t index);
SMF_API smf_status smf_fleet_device(const smf_fleet *fleet, size_t index, smf_device_properties *device,
                                    smf_error *error);

/* smf_engine_check for each device, as the document that `smforge check --json` prints. A device that cannot
 * run the engine is a result, not a failure. Free the text with smf_free. */
SMF_API smf_status smf_fleet_check(const smf_fleet *fleet, const smf_engine *engine, char **json,
                                   smf_error *error);

/* What smf_device_describe assumes for a name that leaves something open, such as the SM count of "Orin".
 * Gives the text's length, which is 0 if it assumes nothing. */
SMF_API size_t smf_device_assumptions(const char *name, char *text, size_t size);
/* The known targets and devices, as `smforge targets --json` prints them. Free the text with smf_free. */
SMF_API smf_status smf_catalogue_to_json(char **json, smf_error *error);

#endif
