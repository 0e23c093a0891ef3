/* The tables of kinds and formats as JSON, from which tools/regenerate writes the stubs and the profile's
 * schema, and smforge.torch makes its operators. */
#include "arguments.h"

#include "internal/support.h"

static void write_field(smf_json out, const smf_field *field) {
    static const char *const types[] = {[SMF_FIELD_INTEGER] = "integer",
                                        [SMF_FIELD_REAL] = "real",
                                        [SMF_FIELD_FLAG] = "flag",
                                        [SMF_FIELD_NEGATED_FLAG] = "flag",
                                        [SMF_FIELD_CHOICE] = "choice"};
    smf_json_string(out, "key", smf_field_key(field));
    smf_json_string(out, "type", types[field->type]);
    smf_json_integer(out, "min", field->min);
    smf_json_integer(out, "max", field->max);
    smf_json_bool(out, "required", field->is_required);
    smf_json_bool(out, "takes_null", smf_field_takes_null(field));
    smf_json_string(out, "default", field->default_text);
    smf_json_string(out, "meaning", field->meaning);
    smf_json choices = smf_json_array(out, "choices");
    for (const char *const *choice = field->choices; choice && *choice; choice++)
        smf_json_string(choices, NULL, *choice);
}

static void write_operand(smf_json out, const smf_operand *operand) {
    const smf_number_format *fixed = smf_number_format_of(operand->format);
    smf_json_string(out, "format",
                    fixed                                                                      ? fixed->name
                    : operand->format == SMF_RESULT_TYPE || operand->format == SMF_OUTPUT_TYPE ? "output"
                                                                                               : "input");
    smf_json_bool(out, "may_be_packed", smf_operand_is_weights(operand));
    smf_json_bool(out, "may_be_none", operand->presence == SMF_NULLABLE);
    smf_json_bool(out, "written", operand->role != SMF_READ);
    smf_json_bool(out, "vector_aligned", operand->alignment != SMF_ELEMENT_ALIGNED);
    smf_json_bool(out, "skips_padding", operand->skips_padding);
    smf_json_bool(out, "may_drop_heads", operand->may_drop_heads);
    smf_json_string(out, "stride", operand->strides[0].name);
    smf_json shape = smf_json_array(out, "shape");
    for (int axis = 0; axis < smf_operand_rank(operand); axis++)
        smf_json_string(shape, NULL, operand->shape[axis]);
}

static void write_parameter(smf_json out, const py_signature *signature, int index) {
    const py_parameter *parameter = &signature->parameters[index];
    bool is_tensor = parameter->operand || index == signature->workspace;
    smf_json_string(out, "name", parameter->name);
    smf_json_string(out, "type", is_tensor ? "tensor" : parameter->bound ? "integer" : "object");
    smf_json_bool(out, "required", index < signature->required);
    smf_json_bool(out, "positional", index < signature->positional);
    smf_json_bool(out, "returned", parameter->operand && py_is_returned(parameter->operand));
    if (parameter->operand)
        write_operand(smf_json_object(out, "operand"), parameter->operand);
}

static void write_kind(smf_json out, const py_signature *signature) {
    smf_json_string(out, "name", signature->kind->name);
    smf_json_string(out, "summary", signature->kind->summary);
    smf_dtype output = signature->kind->output_dtype;
    smf_json_string(out, "output_dtype", output ? smf_dtype_name(output) : NULL);
    smf_json fields = smf_json_array(out, "fields"), parameters = smf_json_array(out, "parameters");
    for (const smf_field *field = signature->kind->fields; field->member.name; field++)
        if (!field->is_derived)
            write_field(smf_json_object(fields, NULL), field);
    for (int i = 1; i < signature->count; i++)
        write_parameter(smf_json_object(parameters, NULL), signature, i);
}

static PyObject *tables_json(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    bool failed = false;
    smf_json root = smf_json_root(&failed), kinds = smf_json_array(root, "kinds"),
             dtypes = smf_json_array(root, "dtypes");
    for (smf_op_kind kind = SMF_OP_GEMM; smf_kind_of(kind); kind++)
        write_kind(smf_json_object(kinds, NULL), py_signature_of(kind));
    for (int format = 0; format < SMF_FORMAT_END; format++)
        if (smf_is_dtype(format))
            smf_json_string(dtypes, NULL, smf_number_format_of(format)->spellings);
    char *json = NULL;
    smf_error error;
    return smf_json_to_text(smf_json_finish(root), &json, &error) == SMF_OK ? py_take_text(json)
                                                                            : py_raise(&error);
}

PyMethodDef py_table_functions[] = {{"tables_json", tables_json, METH_NOARGS, NULL}, {0}};
