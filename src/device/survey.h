/* All of this machine's devices. */
#ifndef SMF_DEVICE_SURVEY_H
#define SMF_DEVICE_SURVEY_H

#include <smforge/device.h>
#include <smforge/selection.h>

typedef enum smf_survey_kind {
    SMF_SURVEY_STRICT,    /* fails if a GPU does not answer */
    SMF_SURVEY_STAND_INS, /* lists such a GPU, or a driver that does not open, as an unavailable device */
    SMF_SURVEY_CPU_ONLY,  /* leaves CUDA uninitialised, so that the process may still fork */
} smf_survey_kind;

typedef struct smf_survey {
    smf_device_properties *devices; /* every GPU, then the CPU */
    size_t count;
    smf_driver *driver;       /* NULL if none was opened */
    smf_error driver_problem; /* why it did not open, which is no failure of the survey */
} smf_survey;

/* A NULL driver means the default one. Release the survey even if this fails. */
smf_status smf_survey_take(smf_driver *driver, smf_survey_kind kind, smf_survey *survey, smf_error *error);
void smf_survey_release(smf_survey *survey);

typedef smf_status smf_amend_device(smf_device_properties *device, const void *user, smf_error *error);

/* smf_select_device, where amend may first give each probed device an unavailable_reason. */
smf_status smf_select_amended(smf_driver *driver, const smf_selection_request *request,
                              smf_amend_device *amend, const void *user, smf_device_properties *device,
                              smf_error *error);

#endif
