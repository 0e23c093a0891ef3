/* A simulated GPU that belongs to one context. */
#ifndef SMF_PYTHON_SIMULATOR_H
#define SMF_PYTHON_SIMULATOR_H

#include "tensor.h"

#include "sim/control.h"

typedef struct py_simulator {
    void *library; /* its own copy; NULL on other devices */
    int file;
    PyThread_type_lock in_use; /* from a call's upload to its download */
    smf_sim_control control;   /* also set where $SMFORGE_DRIVER is the simulator */
} py_simulator;

/* Gives a driver whose one device is the named one. Close the simulator after a failure too. */
smf_status py_simulator_open(py_simulator *simulator, const char *library, const char *device,
                             const smf_engine *engine, smf_driver **driver, smf_error *error);
void py_simulator_close(py_simulator *simulator);
/* Adds the kernel, line and thread of a fault to the driver's bare code. */
void py_simulator_explain(const py_simulator *simulator, smf_error *error);

#endif
