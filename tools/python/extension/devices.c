/* The devices of this machine. */
#include "extension.h"

#include "internal/builder.h"

static smf_status probe(char **json, smf_error *error) {
    smf_survey found;
    smf_status status = smf_survey_take(NULL, SMF_SURVEY_STRICT, &found, error);
    if (status == SMF_OK)
        status = smf_devices_to_json(found.devices, found.count, -1, json, error);
    smf_survey_release(&found);
    return status;
}

static PyObject *probe_json(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    char *json = NULL;
    smf_error error;
    return PY_WITHOUT_GIL(probe(&json, &error)) == SMF_OK ? py_take_text(json) : py_raise(&error);
}

PyMethodDef py_device_functions[] = {{"probe_json", probe_json, METH_NOARGS, NULL}, {0}};
