/* A simulated GPU that belongs to one context, and the copies that let it work on host arrays. */
#ifndef SMF_PYTHON_SIMULATOR_H
#define SMF_PYTHON_SIMULATOR_H

#include "tensor.h"

#include "sim/control.h"

typedef struct py_simulator {
    void *library; /* NULL on other devices */
    int file;
    smf_sim_control control;
} py_simulator;

/* Gives a driver whose one device is the named one. Close the simulator after a failure too. */
smf_status py_simulator_open(py_simulator *simulator, const char *library, const char *device,
                             const smf_engine *engine, smf_driver **driver, smf_error *error);
void py_simulator_close(py_simulator *simulator);
/* Adds the kernel, line and thread of a fault to the driver's bare code. */
void py_simulator_explain(const py_simulator *simulator, smf_error *error);

/* Sets the tensor's address to that of a copy on the device; its allocation is the caller's to free. */
smf_status py_simulator_upload(const smf_context *context, py_tensor *tensor, smf_error *error);
/* Copies back the tensor's own elements. What lies between them may be another tensor's. */
smf_status py_simulator_download(const smf_context *context, const py_tensor *tensor, smf_error *error);

#endif
