/* Users' own kernels. smforge._kernels has checked the arguments, and turned all but tensors into bytes. */
#include "producer.h"
#include "read_only.h"
#include "staging.h"

#include "internal/support.h"

typedef struct kernel_call {
    py_context *context;
    const char *name;
    const smf_custom_kernel *kernel;
    smf_custom_kernel_args args;
    py_stream stream;
    size_t tensor_count;
    /* Each has room for every argument. */
    py_tensor *tensors;
    py_elements *elements; /* of each tensor, on a simulated GPU */
    void **addresses;
} kernel_call;

static const smf_custom_kernel *find_kernel(const py_context *context, const char *name) {
    const smf_custom_kernel *kernel = NULL;
    smf_error error;
    if (smf_custom_kernel_find(context->context, name, &kernel, &error) != SMF_OK)
        py_raise(&error);
    return kernel;
}

static bool describe(const smf_custom_kernel *kernel, smf_custom_kernel_details *details) {
    smf_error error;
    details->struct_size = sizeof *details;
    return smf_custom_kernel_info(kernel, details, &error) == SMF_OK || py_raise(&error);
}

/* Takes the reference to the item. After a failure, the list is NULL. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *py_kernel_names(py_context *context, PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyList_New(0);
    smf_custom_kernel_details details;
    for (size_t i = 0; names && smf_custom_kernel_at(context->context, i); i++)
        append(&names, describe(smf_custom_kernel_at(context->context, i), &details)
                           ? PyUnicode_FromString(details.name)
                           : NULL);
    return names;
}

PyObject *py_describe_kernel(py_context *context, PyObject *args) {
    const char *name = NULL;
    const smf_custom_kernel *kernel = PyArg_ParseTuple(args, "s", &name) ? find_kernel(context, name) : NULL;
    smf_custom_kernel_details details;
    if (!kernel || !describe(kernel, &details))
        return NULL;
    PyObject *defines = PyList_New(0);
    for (size_t i = 0; defines && i < details.define_count; i++)
        append(&defines, PyUnicode_FromString(details.defines[i]));
    PyObject *sizes = defines ? PyList_New(0) : NULL;
    for (size_t i = 0; sizes && i < details.parameter_count; i++)
        append(&sizes, PyLong_FromUnsignedLong(details.parameter_bytes[i]));
    return Py_BuildValue("snNNn", details.entry, (Py_ssize_t)details.alternative, defines, sizes,
                         (Py_ssize_t)details.max_shared_bytes);
}

/* Any tensor that is not read-only may get written. */
static bool take_tensor(kernel_call *call, size_t index, PyObject *object) {
    char name[32];
    smf_format(name, sizeof name, "argument %zu", index + 1);
    py_elements *elements = &call->elements[call->tensor_count];
    py_tensor *tensor = &call->tensors[call->tensor_count++];
    call->addresses[index] = (void *)&tensor->address;
    *tensor = (py_tensor){.name = name, .object = object, .is_written = true};
    dl_tensor view;
    uint64_t flags = 0;
    smf_error error;
    bool is_taken = py_view(call->context, tensor, &call->stream, &view, &flags);
    tensor->is_written = !(flags & DL_READ_ONLY);
    if (is_taken &&
        (py_read_place(tensor, &view, flags, call->context->cuda_ordinal, &error) != SMF_OK ||
         py_read_as_bytes(tensor, &view, &error) != SMF_OK ||
         (py_stages_tensors(call->context) && py_read_elements(&view, elements, &error) != SMF_OK)))
        is_taken = py_raise(&error);
    tensor->name = NULL;
    return is_taken;
}

static bool take_arguments(kernel_call *call, PyObject *values) {
    for (size_t i = 0; i < call->args.argument_count; i++) {
        PyObject *value = PyTuple_GetItem(values, (Py_ssize_t)i);
        if (PyBytes_Check(value))
            call->addresses[i] = PyBytes_AsString(value);
        else if (!take_tensor(call, i, value))
            return false;
    }
    return true;
}

static smf_status check_stores(const kernel_call *call, smf_error *error) {
    size_t found = 0, index = 0;
    SMF_TRY(py_find_forbidden_store(call->tensors, call->elements, call->tensor_count, &found, error));
    if (found == call->tensor_count)
        return SMF_OK;
    while (call->addresses[index] != (void *)&call->tensors[found].address)
        index++;
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                    "kernel %s: argument %zu is read-only, and the kernel wrote to it, so no argument was "
                    "changed; pass a writable tensor",
                    call->name, index + 1);
}

static smf_status launch(kernel_call *call, smf_error *error) {
    call->args.arguments = call->addresses;
    call->args.stream = call->stream.handle;
    if (!py_stages_tensors(call->context))
        return smf_custom_kernel_launch(call->kernel, &call->args, error);
    SMF_TRY(py_staging_place(call->context, call->tensors, call->tensor_count, error));
    smf_status status = py_staging_begin(call->context, call->tensors, call->tensor_count, error);
    if (status == SMF_OK)
        status = smf_custom_kernel_launch(call->kernel, &call->args, error);
    if (status == SMF_OK)
        status = check_stores(call, error);
    return py_staging_end(call->context, call->tensors, call->tensor_count, status, error);
}

static PyObject *run(kernel_call *call, PyObject *values) {
    if (!call->tensors || !call->elements || !call->addresses)
        return PyErr_NoMemory();
    if (!take_arguments(call, values))
        return NULL;
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(launch(call, &error));
    for (const py_tensor *tensor = call->tensors; tensor < call->tensors + call->tensor_count; tensor++)
        if (tensor->is_changed && !py_mark_overwritten(call->context, tensor))
            return NULL;
    return status == SMF_OK ? Py_NewRef(Py_None) : py_context_raise(call->context, &error);
}

static PyObject *unless_none(PyObject *object) {
    return object == Py_None ? NULL : object;
}

PyObject *py_launch_kernel(py_context *context, PyObject *args) {
    kernel_call call = {.context = context, .args = {.struct_size = sizeof call.args}};
    uint32_t *grid = call.args.grid, *block = call.args.block;
    Py_ssize_t shared_bytes = 0;
    PyObject *values = NULL, *first_tensor = NULL, *stream = NULL;
    if (!PyArg_ParseTuple(args, "sO!O(III)(III)nO", &call.name, &PyTuple_Type, &values, &first_tensor,
                          &grid[0], &grid[1], &grid[2], &block[0], &block[1], &block[2], &shared_bytes,
                          &stream))
        return NULL;
    call.kernel = find_kernel(context, call.name);
    if (!call.kernel ||
        !py_find_stream(context, unless_none(stream), unless_none(first_tensor), &call.stream))
        return NULL;
    size_t count = call.args.argument_count = (size_t)PyTuple_Size(values);
    call.args.shared_bytes = (size_t)shared_bytes;
    call.tensors = PyMem_Calloc(count, sizeof *call.tensors);
    call.elements = PyMem_Calloc(count, sizeof *call.elements);
    call.addresses = (void **)PyMem_Calloc(count, sizeof(void *));
    PyObject *result = run(&call, values);
    py_release(context, call.tensors, call.tensor_count);
    PyMem_Free(call.tensors);
    for (size_t i = 0; i < call.tensor_count; i++)
        free(call.elements[i].axes);
    PyMem_Free(call.elements);
    PyMem_Free((void *)call.addresses);
    return result;
}
