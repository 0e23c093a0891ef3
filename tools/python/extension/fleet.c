/* Checking and comparing engines for devices that need not be here. */
#include "extension.h"

#include "internal/support.h"

typedef struct question {
    smf_engine *engine, *after; /* without the second, it is a check */
    const char *devices, *driver_version;
    PyObject *inventory; /* NULL, or its path as bytes */
} question;

static smf_status ask(const question *asked, smf_fleet *fleet, char **json, smf_error *error) {
    if (asked->devices)
        SMF_TRY(smf_fleet_add(fleet, asked->devices, asked->driver_version, error));
    if (asked->inventory)
        SMF_TRY(smf_fleet_add_file(fleet, py_path(asked->inventory), asked->driver_version, error));
    return asked->after ? smf_engine_diff(asked->engine, asked->after, fleet, NULL, json, error)
                        : smf_fleet_check(fleet, asked->engine, json, error);
}

static PyObject *answer(const question *asked) {
    smf_fleet *fleet = NULL;
    char *json = NULL;
    smf_error error;
    smf_status status = smf_fleet_create(&fleet, &error);
    if (status == SMF_OK)
        status = PY_WITHOUT_GIL(ask(asked, fleet, &json, &error));
    smf_fleet_destroy(fleet);
    Py_XDECREF(asked->inventory);
    return status == SMF_OK ? py_take_text(json) : py_raise(&error);
}

static PyObject *check_json(PyObject *Py_UNUSED(module), PyObject *args) {
    question asked = {0};
    if (!PyArg_ParseTuple(args, "O&zzO&", py_unwrap_engine, &asked.engine, &asked.devices,
                          &asked.driver_version, py_optional_path, &asked.inventory))
        return NULL;
    return answer(&asked);
}

static PyObject *diff_json(PyObject *Py_UNUSED(module), PyObject *args) {
    question asked = {0};
    if (!PyArg_ParseTuple(args, "O&O&zzO&", py_unwrap_engine, &asked.engine, py_unwrap_engine, &asked.after,
                          &asked.devices, &asked.driver_version, py_optional_path, &asked.inventory))
        return NULL;
    return answer(&asked);
}

PyMethodDef py_fleet_functions[] = {
    {"check_json", check_json, METH_VARARGS, NULL},
    {"diff_json", diff_json, METH_VARARGS, NULL},
    {0},
};
