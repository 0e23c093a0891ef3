/* The native half of Context.pack. The caller keeps the tensors whose addresses it passes. */
#include "context.h"

#include "internal/support.h"

PyObject *py_packed_bytes(py_context *context, PyObject *args) {
    PyObject *name = NULL;
    const py_op *op = PyArg_ParseTuple(args, "O", &name) ? py_find_op(context, name) : NULL;
    return op ? PyLong_FromSize_t(smf_op_packed_matrix_bytes(op->op)) : NULL;
}

/* A tensor is its name, its type, the address and the length of its shape, and the address of its data. */
static bool read_layer(PyObject *list, smf_arena *arena, smf_checkpoint_layer *layer) {
    Py_ssize_t count = PyList_Size(list);
    smf_checkpoint_tensor *tensors =
        count < 0 ? NULL : smf_arena_alloc(arena, (size_t)count + 1, sizeof *tensors);
    if (!tensors)
        return count >= 0 && PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        unsigned long long shape = 0, rank = 0, data = 0;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "ssKKK", &tensors[i].name, &tensors[i].type, &shape,
                              &rank, &data))
            return false;
        tensors[i].shape = (const int64_t *)(uintptr_t)shape;
        tensors[i].rank = rank;
        tensors[i].data = (const void *)(uintptr_t)data;
    }
    *layer = (smf_checkpoint_layer){tensors, (size_t)count};
    return true;
}

PyObject *py_pack(py_context *context, PyObject *args) {
    PyObject *name = NULL, *lists = NULL;
    smf_pack_args given = {.struct_size = sizeof given};
    unsigned long long address = 0, bytes = 0;
    if (!PyArg_ParseTuple(args, "OO!zKK", &name, &PyList_Type, &lists, &given.checkpoint_format, &address,
                          &bytes))
        return NULL;
    const py_op *op = py_find_op(context, name);
    if (!op)
        return NULL;
    SMF_SCOPED_ARENA(arena);
    given.layer_count = (size_t)PyList_Size(lists);
    smf_checkpoint_layer *layers = smf_arena_alloc(&arena, given.layer_count + 1, sizeof *layers);
    if (!layers)
        return PyErr_NoMemory();
    for (size_t i = 0; i < given.layer_count; i++)
        if (!read_layer(PyList_GetItem(lists, (Py_ssize_t)i), &arena, &layers[i]))
            return NULL;
    given.layers = layers;
    given.packed = (void *)(uintptr_t)address;
    given.packed_bytes = bytes;
    uint64_t layout = 0;
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_pack(op->op, &given, &layout, &error));
    return status == SMF_OK ? PyLong_FromUnsignedLongLong(layout) : py_raise(&error);
}
