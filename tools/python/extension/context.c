/* Binding, and what a context says of itself. */
#include "context.h"

#include "arguments.h"

#include "internal/calls.h"
#include "internal/support.h"

#include <string.h>

enum {
    ON_CPU = -1,
    ON_CURRENT_GPU = -2
};

typedef struct bind_request {
    smf_engine *engine;
    int ordinal; /* or one of those */
    const char *simulator, *simulated_device, *target;
    smf_bind_options options;
} bind_request;

static smf_status open_driver(py_context *self, const bind_request *asked, smf_driver **driver,
                              smf_error *error) {
    if (asked->simulated_device)
        return py_simulator_open(&self->simulator, asked->simulator, asked->simulated_device, asked->engine,
                                 driver, error);
    SMF_TRY(smf_driver_open(NULL, driver, error));
    smf_sim_control_load((*driver)->library, &self->simulator.control);
    return SMF_OK;
}

static smf_status bind_with(py_context *self, bind_request *asked, smf_driver *driver, smf_error *error) {
    smf_device_properties device = smf_device_properties_default();
    if (asked->ordinal == ON_CURRENT_GPU)
        SMF_TRY(smf_driver_current_device(driver, &asked->ordinal, error));
    self->cuda_ordinal = asked->simulated_device ? ON_CPU : asked->ordinal;
    SMF_TRY(driver ? smf_device_probe(driver, SMF_BACKEND_CUDA, asked->ordinal, &device, error)
                   : smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &device, error));
    return smf_context_create(asked->engine, driver, &device, &asked->options, &self->context, error);
}

static smf_status bind(py_context *self, bind_request *asked, smf_error *error) {
    if (asked->target)
        SMF_TRY(smf_compute_capability_parse(asked->target, &asked->options.target, error));
    smf_driver *driver = NULL;
    if (asked->ordinal != ON_CPU)
        SMF_TRY(open_driver(self, asked, &driver, error));
    smf_status status = bind_with(self, asked, driver, error);
    smf_driver_close(driver);
    return status;
}

static bool index_ops(py_context *self) {
    size_t count = smf_op_count(self->context);
    self->ops = PyMem_Calloc(count, sizeof *self->ops);
    if (!self->ops)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        py_op *op = &self->ops[i];
        *op = (py_op){smf_op_at(self->context, i), {.struct_size = sizeof op->details}};
        smf_error error;
        if (smf_op_info(op->op, NULL, &op->details, &error) != SMF_OK)
            return py_raise(&error);
        PyObject *index = PyLong_FromSize_t(i);
        bool added = index && PyDict_SetItemString(self->op_indices, op->details.desc->name, index) == 0;
        Py_XDECREF(index);
        if (!added)
            return false;
    }
    return true;
}

/* X(member, its value) */
#define HELPER(name) py_import("smforge._tensors", name)
#define REFERENCES(X)                                                                                        \
    X(op_indices, PyDict_New())                                                                              \
    X(exchanges, PyDict_New())                                                                               \
    X(export, HELPER("export"))                                                                              \
    X(empty, HELPER("empty"))                                                                                \
    X(stream_handle, HELPER("stream_handle"))                                                                \
    X(current_stream, HELPER("current_stream"))                                                              \
    X(torch_of, HELPER("torch_of"))                                                                          \
    X(mark_overwritten, HELPER("mark_overwritten"))                                                          \
    X(dtype_text, HELPER("dtype_text"))                                                                      \
    X(numpy_array, py_import("numpy", "ndarray"))                                                            \
    X(numpy_empty, py_import("numpy", "empty"))                                                              \
    X(numpy_types, HELPER("NUMPY_TYPES_BY_VALUE"))                                                           \
    X(dlpack_name, PyUnicode_InternFromString("__dlpack__"))                                                 \
    X(dlpack_args, PyTuple_New(0))                                                                           \
    X(dlpack_keywords, HELPER("VERSIONED"))

static bool make_references(py_context *self) {
#define MAKE(member, value) (self->member = (value)) != NULL &&
    return REFERENCES(MAKE) true;
#undef MAKE
}

static void free_device(py_context *self) {
    PyThreadState *released = PyEval_SaveThread();
    smf_context_destroy(self->context);
    py_simulator_close(&self->simulator);
    PyEval_RestoreThread(released);
    self->context = NULL;
}

/* Waits for every launch, and keeps a failure that nobody has been told of. */
static void find_unreported(py_context *self) {
    smf_status status = PY_WITHOUT_GIL(smf_context_synchronize(self->context, &self->unreported));
    if (status == SMF_OK || (status == SMF_ERROR_DRIVER && self->has_raised_fault))
        self->unreported.status = SMF_OK;
}

/* A destructor cannot raise. A driver's fault is left out, since a forked child's context has one too. */
static void warn_of_bad_index(py_context *self) {
    find_unreported(self);
    if (self->unreported.status != SMF_ERROR_ARGUMENT)
        return;
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyErr_WarnEx(PyExc_RuntimeWarning, self->unreported.message, 1) < 0)
        PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, value, traceback);
}

static void destroy(py_context *self) {
    if (self->context)
        warn_of_bad_index(self);
#define RELEASE(member, value) Py_XDECREF(self->member);
    REFERENCES(RELEASE)
#undef RELEASE
    free_device(self);
    if (self->unfreed)
        PyThread_free_lock(self->unfreed);
    PyMem_Free(self->ops);
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    bind_request asked = {.options = {.struct_size = sizeof asked.options}};
    int forbid_compatible_cubin = 0, forbid_ptx = 0, check_pointers = 0, self_check = 0;
    if (!PyArg_ParseTuple(args, "O&iyzzpppii:bind", py_unwrap_engine, &asked.engine, &asked.ordinal,
                          &asked.simulator, &asked.simulated_device, &asked.target, &forbid_compatible_cubin,
                          &forbid_ptx, &check_pointers, &asked.options.cpu_threads, &self_check))
        return NULL;
    asked.options.forbid_compatible_cubin = forbid_compatible_cubin;
    asked.options.forbid_ptx = forbid_ptx;
    asked.options.check_pointers = check_pointers;
    asked.options.self_check = self_check < 0 ? SMF_SELF_CHECK_DEFAULT
                               : self_check   ? SMF_SELF_CHECK_ON
                                              : SMF_SELF_CHECK_OFF;

    py_context *self = (py_context *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    smf_error error;
    self->unfreed = PyThread_allocate_lock();
    if (!self->unfreed)
        PyErr_NoMemory();
    else if (PY_WITHOUT_GIL(bind(self, &asked, &error)) != SMF_OK)
        py_raise(&error);
    else if (make_references(self) && index_ops(self))
        return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return NULL;
}

PyObject *py_context_raise(py_context *context, smf_error *error) {
    context->has_raised_fault |= error->status == SMF_ERROR_DRIVER;
    py_simulator_explain(&context->simulator, error);
    return py_raise(error);
}

const py_op *py_find_op(const py_context *context, PyObject *name) {
    PyObject *index = PyUnicode_Check(name) ? PyDict_GetItem(context->op_indices, name) : NULL;
    if (index)
        return &context->ops[PyLong_AsSize_t(index)];
    smf_error error = {.status = SMF_ERROR_ARGUMENT,
                       .message = "the first argument must be the name of an operation"};
    const char *text = PyUnicode_Check(name) ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    const smf_op *op = NULL;
    PyErr_Clear();
    if (text)
        smf_op_find(context->context, text, &op, &error);
    py_raise(&error);
    return NULL;
}

static const py_op *read_query(const py_context *self, PyObject *args, smf_call_shape *shape) {
    PyObject *name = NULL;
    long long rows = 0, sequences = 0, max_query_len = 0, max_kv_len = 0, page_size = 0;
    if (!PyArg_ParseTuple(args, "OLLLLL", &name, &rows, &sequences, &max_query_len, &max_kv_len, &page_size))
        return NULL;
    *shape = (smf_call_shape){sizeof *shape, rows, sequences, max_query_len, max_kv_len, page_size};
    return py_find_op(self, name);
}

static PyObject *workspace_bytes(py_context *self, PyObject *args) {
    smf_call_shape shape;
    const py_op *op = read_query(self, args, &shape);
    if (!op)
        return NULL;
    size_t bytes = 0;
    smf_error error;
    smf_status status = smf_op_workspace_bytes(op->op, &shape, &bytes, &error);
    return status == SMF_OK ? PyLong_FromSize_t(bytes) : py_raise(&error);
}

static PyObject *route(py_context *self, PyObject *args) {
    smf_call_shape shape;
    const py_op *op = read_query(self, args, &shape);
    if (!op)
        return NULL;
    smf_op_details details = {.struct_size = sizeof details};
    smf_error error;
    if (smf_op_info(op->op, &shape, &details, &error) != SMF_OK)
        return py_raise(&error);
    return Py_BuildValue("zzN", details.variant, details.numerics, PyBool_FromLong(details.tensor_cores));
}

static PyObject *prefill_rows(py_context *self, PyObject *args) {
    long long length = 0;
    if (!PyArg_ParseTuple(args, "L", &length))
        return NULL;
    smf_device_properties device = smf_context_device(self->context);
    return PyLong_FromLongLong(smf_prefill_rows(&device, length));
}

static PyObject *synchronize(py_context *self, PyObject *Py_UNUSED(args)) {
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_context_synchronize(self->context, &error));
    return status == SMF_OK ? Py_NewRef(Py_None) : py_context_raise(self, &error);
}

static PyObject *check_indices(py_context *self, PyObject *Py_UNUSED(args)) {
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_context_check_indices(self->context, &error));
    return status == SMF_OK ? Py_NewRef(Py_None) : py_context_raise(self, &error);
}

static PyObject *borrow_threads(py_context *self, PyObject *args) {
    unsigned long long address = 0;
    unsigned threads = 0;
    if (!PyArg_ParseTuple(args, "KI", &address, &threads))
        return NULL;
    smf_context_borrow_threads(self->context, (smf_thread_team *)(uintptr_t)address, threads);
    Py_RETURN_NONE;
}

static PyObject *take_leading_axes(py_context *self, PyObject *Py_UNUSED(args)) {
    self->takes_leading_axes = true;
    Py_RETURN_NONE;
}

static PyObject *probe_json(py_context *self, PyObject *Py_UNUSED(args)) {
    char *json = NULL;
    smf_error error;
    smf_device_properties device = smf_context_device(self->context);
    smf_status status = smf_devices_to_json(&device, 1, 0, &json, &error);
    return status == SMF_OK ? py_take_text(json) : py_raise(&error);
}

static PyObject *binding(py_context *self, PyObject *Py_UNUSED(args)) {
    smf_binding bound = smf_context_binding(self->context);
    return Py_BuildValue("sssN", smf_target_name(bound.target).text, smf_code_form_name(bound.via),
                         bound.warning, PyBool_FromLong(self->simulator.control.last_error != NULL));
}

/* A method may run Python code, such as a tensor's __dlpack__, and that may close a context. */
static _Thread_local size_t methods_on_this_thread;

static void finish_closing(py_context *self) {
    find_unreported(self);
    free_device(self);
    PyThread_release_lock(self->unfreed);
}

static bool enter(py_context *self) {
    if (self->is_closed)
        return py_raise(&(smf_error){.status = SMF_ERROR_ARGUMENT,
                                     .message = "the context is closed; bind the engine again"});
    self->running_methods++;
    methods_on_this_thread++;
    return true;
}

static PyObject *leave(py_context *self, PyObject *result) {
    methods_on_this_thread--;
    if (--self->running_methods == 0 && self->is_closed)
        finish_closing(self);
    return result;
}

static PyObject *close_context(py_context *self, PyObject *Py_UNUSED(args)) {
    if (!self->is_closed) {
        self->is_closed = true;
        PyThread_acquire_lock(self->unfreed, NOWAIT_LOCK);
        if (self->running_methods == 0)
            finish_closing(self);
    }
    if (self->context && methods_on_this_thread > 0) /* it might wait for itself */
        Py_RETURN_NONE;
    PyThreadState *released = PyEval_SaveThread();
    PyThread_acquire_lock(self->unfreed, WAIT_LOCK);
    PyThread_release_lock(self->unfreed);
    PyEval_RestoreThread(released);
    if (self->unreported.status == SMF_OK)
        Py_RETURN_NONE;
    py_raise(&self->unreported);
    self->unreported.status = SMF_OK;
    return NULL;
}

static PyObject *is_closed(py_context *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(self->is_closed);
}

/* These define open_FUNCTION, which keeps the context open while FUNCTION runs. */
#define WHILE_OPEN(function)                                                                                 \
    static PyObject *open_##function(py_context *self, PyObject *args) {                                     \
        return enter(self) ? leave(self, function(self, args)) : NULL;                                       \
    }
#define LAUNCH_WHILE_OPEN(kind, name)                                                                        \
    static PyObject *open_##name(py_context *self, PyObject *const *args, Py_ssize_t count,                  \
                                 PyObject *keywords) {                                                       \
        return enter(self) ? leave(self, py_launch(self, kind, args, count, keywords)) : NULL;               \
    }
SMF_KIND_LIST(LAUNCH_WHILE_OPEN)
WHILE_OPEN(synchronize)
WHILE_OPEN(check_indices)
WHILE_OPEN(prefill_rows)
WHILE_OPEN(workspace_bytes)
WHILE_OPEN(route)
WHILE_OPEN(py_packed_bytes)
WHILE_OPEN(py_pack)
WHILE_OPEN(py_kernel_names)
WHILE_OPEN(py_describe_kernel)
WHILE_OPEN(py_launch_kernel)
WHILE_OPEN(borrow_threads)
WHILE_OPEN(probe_json)
WHILE_OPEN(binding)

#define LAUNCH(kind, name) {#name, PY_METHOD(open_##name), METH_FASTCALL | METH_KEYWORDS, NULL},

/* The kinds come first, in their order. */
static PyMethodDef methods[] = {
    SMF_KIND_LIST(LAUNCH) //
    {"synchronize", PY_METHOD(open_synchronize), METH_NOARGS,
     "synchronize($self)\n--\n\nWaits for every launch, and raises a kernel's fault or a bad index."},
    {"check_indices", PY_METHOD(open_check_indices), METH_NOARGS,
     "check_indices($self)\n--\n\nRaises a bad index of a finished launch, without waiting for non-blocking "
     "streams."},
    {"prefill_rows", PY_METHOD(open_prefill_rows), METH_VARARGS,
     "prefill_rows($self, prompt_length, /)\n--\n\n"
     "How many of a prompt's tokens to prefill so that a repeated prompt gives the same bits."},
    {"_close", PY_METHOD(close_context), METH_NOARGS, NULL},
    {"_workspace_bytes", PY_METHOD(open_workspace_bytes), METH_VARARGS, NULL},
    {"_route", PY_METHOD(open_route), METH_VARARGS, NULL},
    {"_packed_bytes", PY_METHOD(open_py_packed_bytes), METH_VARARGS, NULL},
    {"_pack", PY_METHOD(open_py_pack), METH_VARARGS, NULL},
    {"_kernel_names", PY_METHOD(open_py_kernel_names), METH_NOARGS, NULL},
    {"_describe_kernel", PY_METHOD(open_py_describe_kernel), METH_VARARGS, NULL},
    {"_launch_kernel", PY_METHOD(open_py_launch_kernel), METH_VARARGS, NULL},
    {"_borrow_threads", PY_METHOD(open_borrow_threads), METH_VARARGS, NULL},
    {"_take_leading_axes", PY_METHOD(take_leading_axes), METH_NOARGS, NULL},
    {"_probe_json", PY_METHOD(open_probe_json), METH_NOARGS, NULL},
    {"_binding", PY_METHOD(open_binding), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"closed", (getter)is_closed, NULL, "Has close() been called?", NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "smforge._native.Context",
    .basicsize = sizeof(py_context),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, (void *)create},
                             {Py_tp_dealloc, (void *)destroy},
                             {Py_tp_methods, methods},
                             {Py_tp_getset, attributes},
                             {0}},
};

PyObject *py_context_type(void) {
    for (smf_op_kind kind = SMF_OP_GEMM; smf_kind_of(kind); kind++)
        methods[kind - SMF_OP_GEMM].ml_doc = py_signature_of(kind)->doc;
    return PyType_FromSpec(&spec);
}
