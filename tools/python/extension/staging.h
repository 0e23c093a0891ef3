/* The copies that let a simulated GPU work on host arrays. A call places its tensors, and then, without the
 * GIL, launches between py_staging_begin and py_staging_end. */
#ifndef SMF_PYTHON_STAGING_H
#define SMF_PYTHON_STAGING_H

#include "context.h"

/* Sets each tensor's address to room on the device, where tensors overlap just as on the host. py_release
 * frees the room. */
smf_status py_staging_place(const py_context *context, py_tensor *tensors, size_t count, smf_error *error);
/* Takes the device for this call alone, as a stream would, and uploads the tensors. End after a failure too.
 */
smf_status py_staging_begin(py_context *context, py_tensor *tensors, size_t count, smf_error *error);
/* If status is SMF_OK, copies back the bytes that the launch stored, and no others: the rest of an array may
 * have changed on the host meanwhile. Gives the status of the whole call. */
smf_status py_staging_end(py_context *context, py_tensor *tensors, size_t count, smf_status status,
                          smf_error *error);

#endif
