#include "arguments.h"

#include "internal/support.h"

#include <string.h>

static int add(py_signature *signature, py_parameter parameter) {
    signature->parameters[signature->count] = parameter;
    return signature->count++;
}

typedef enum group {
    REQUIRED,
    POSITIONAL,
    OPTION,
    OUTPUT
} group;

static group group_of(const smf_operand *operand) {
    if (py_is_returned(operand))
        return OUTPUT;
    if (smf_operand_is_weights(operand) || operand->presence == SMF_NULLABLE)
        return REQUIRED;
    return operand->is_positional                                   ? POSITIONAL
           : operand->presence == SMF_REQUIRED && !operand->only_if ? REQUIRED
                                                                    : OPTION;
}

static int add_operands(py_signature *signature, group wanted) {
    const smf_operand *operands = signature->kind->operands;
    for (int i = 0; operands[i].pointer.name; i++)
        if (group_of(&operands[i]) == wanted)
            signature->operands[i] = operands[i].format == SMF_FORMAT_PACKED
                                         ? signature->operands[i - 1]
                                         : add(signature, (py_parameter){smf_operand_keyword(&operands[i]),
                                                                         .operand = &operands[i]});
    return signature->count;
}

static void write_doc(py_signature *signature) {
    smf_text doc = smf_text_over(signature->doc, sizeof signature->doc);
    smf_text_append(&doc, "%s($self", signature->kind->name);
    for (int i = 0; i < signature->count; i++)
        smf_text_append(&doc, "%s, %s%s", i == signature->positional ? ", *" : "",
                        signature->parameters[i].name, i < signature->required ? "" : "=None");
    smf_text_append(&doc, ")\n--\n\n%s", signature->kind->summary);
}

static void derive(py_signature *signature, const smf_kind *kind) {
    signature->kind = kind;
    add(signature, (py_parameter){.name = "op"});
    signature->required = add_operands(signature, REQUIRED);
    signature->positional = add_operands(signature, POSITIONAL);
    for (const smf_size *size = kind->sizes; size->member.name; size++)
        if (size->role == SMF_SIZE_ROWS_BOUND || size->role == SMF_SIZE_CONTEXT_BOUND)
            add(signature, (py_parameter){size->member.name, .bound = size});
    add_operands(signature, OPTION);
    if (kind->out_dtype.name)
        signature->out_dtype = add(signature, (py_parameter){.name = "out_dtype"});
    add_operands(signature, OUTPUT);
    if (kind->workspace.name)
        signature->workspace = add(signature, (py_parameter){.name = "workspace"});
    add(signature, (py_parameter){.name = "stream"});
    write_doc(signature);
}

const py_signature *py_signature_of(smf_op_kind kind) {
    static py_signature signatures[SMF_OP_KIND_END];
    if (!signatures[kind].kind)
        derive(&signatures[kind], smf_kind_of(kind));
    return &signatures[kind];
}

static bool match_keyword(const py_signature *signature, PyObject *keyword, PyObject *value,
                          PyObject **values) {
    const char *text = PyUnicode_AsUTF8AndSize(keyword, NULL);
    if (!text)
        return false;
    int index = signature->count - 1;
    while (index >= 0 && (*text != *signature->parameters[index].name ||
                          strcmp(text, signature->parameters[index].name) != 0))
        index--;
    if (index < 0 || values[index])
        return PyErr_Format(PyExc_TypeError, "%s() got %s argument '%s'", signature->kind->name,
                            index < 0 ? "an unexpected keyword" : "multiple values for", text);
    values[index] = value;
    return true;
}

bool py_match_arguments(const py_signature *signature, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords, PyObject *values[PY_MAX_PARAMETERS]) {
    if (count > signature->positional)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments, and got %zd",
                            signature->kind->name, signature->positional, count);
    for (int i = 0; i < signature->count; i++)
        values[i] = i < count ? args[i] : NULL;
    for (Py_ssize_t i = keywords ? PyTuple_Size(keywords) : 0; i-- > 0;)
        if (!match_keyword(signature, PyTuple_GetItem(keywords, i), args[count + i], values))
            return false;
    for (int i = 0; i < signature->count; i++) {
        const smf_operand *operand = signature->parameters[i].operand;
        bool is_declined = values[i] == Py_None && operand && operand->presence == SMF_NULLABLE;
        if (values[i] == Py_None)
            values[i] = NULL;
        if (!values[i] && i < signature->required && !is_declined)
            return PyErr_Format(PyExc_TypeError, "%s() needs the argument '%s'", signature->kind->name,
                                signature->parameters[i].name);
    }
    return true;
}
