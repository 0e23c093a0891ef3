#include "ops/desc.h"

#include <float.h>

static smf_status check_field(const smf_field *field, const smf_op_desc *op, smf_error *error) {
    double value = smf_field_get(field, op), min = (double)field->min, max = (double)field->max;
    switch (field->type) {
    case SMF_FIELD_REAL:
        if ((value >= FLT_MIN && value <= 1 / FLT_MIN) || (value == 0 && !field->default_of))
            return SMF_OK;
        return SMF_BROKEN_RULE(error,
                               "%s must be positive and within the range of fp32, from 1.2e-38 to 8.5e37",
                               field->member.name);
    case SMF_FIELD_CHOICE:
        for (max = 0; field->choices[(size_t)max + 1];)
            max++;
        break;
    case SMF_FIELD_INTEGER: break;
    default: return SMF_OK;
    }
    if (value >= min && value <= max)
        return SMF_OK;
    return SMF_BROKEN_RULE(error, "%s is %.0f; give one from %.0f to %.0f", field->member.name, value, min,
                           max);
}

static bool has_member(const smf_kind *kind, const smf_member *member) {
    for (const smf_field *field = kind->fields; field->member.name; field++)
        if (field->member.offset == member->offset)
            return true;
    return false;
}

static smf_status check_no_foreign_field(const smf_kind *kind, const smf_op_desc *op, smf_error *error) {
    for (smf_op_kind other = SMF_OP_GEMM; smf_kind_of(other); other++)
        for (const smf_field *field = smf_kind_of(other)->fields; field->member.name; field++)
            if (smf_field_get(field, op) != 0 && !has_member(kind, &field->member))
                return SMF_BROKEN_RULE(error, "%s has no %s; leave it 0", kind->name, field->member.name);
    return SMF_OK;
}

static bool carries_scales(smf_dtype dtype) {
    return dtype != SMF_DTYPE_DEFAULT && smf_number_format_of(dtype)->scales != SMF_SCALES_NONE;
}

static smf_status check_known_types(const smf_kind *kind, const smf_op_desc *op, smf_error *error) {
    const smf_dtype types[] = {op->input_dtype, op->weight_dtype, op->output_dtype};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i] != SMF_DTYPE_DEFAULT && !smf_is_dtype(types[i]))
            return SMF_BROKEN_RULE(error, "%d is not an smf_dtype", (int)types[i]);
    if (carries_scales(op->output_dtype) && op->output_dtype != kind->output_dtype)
        return SMF_BROKEN_RULE(error, "the output cannot be %s; use f16, bf16 or f32",
                               smf_dtype_name(op->output_dtype));
    return SMF_OK;
}

static void fill_defaults(const smf_kind *kind, smf_op_desc *op) {
    for (const smf_field *field = kind->fields; field->member.name; field++)
        if (field->default_of && smf_field_get(field, op) == 0)
            smf_field_set(field, op, field->default_of(op));
}

/* A default may follow from the fields before it, so each is filled in only once those have passed. */
static smf_status check(smf_op_desc op, bool fills_defaults, smf_error *error) {
    const smf_kind *kind = smf_kind_of(op.kind);
    if (!kind)
        return SMF_BROKEN_RULE(error, "kind is %d; kind must be SMF_OP_GEMM or another smf_op_kind",
                               (int)op.kind);
    for (const smf_field *field = kind->fields; field->member.name; field++) {
        if (fills_defaults && field->default_of && smf_field_get(field, &op) == 0)
            smf_field_set(field, &op, field->default_of(&op));
        SMF_TRY(check_field(field, &op, error));
    }
    SMF_TRY(check_no_foreign_field(kind, &op, error));
    SMF_TRY(check_known_types(kind, &op, error));
    return kind->check ? kind->check(&op, error) : SMF_OK;
}

smf_status smf_desc_check(const smf_op_desc *op, smf_error *error) {
    return check(*op, true, error);
}

static smf_status check_settled_types(const smf_kind *kind, const smf_op_desc *op, smf_error *error) {
    if (kind->has_free_types)
        return SMF_OK;
    if (carries_scales(op->input_dtype))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s cannot read %s; set its dtype to f16, bf16 or f32",
                        kind->name, smf_dtype_name(op->input_dtype));
    if (kind->has_cache && op->weight_dtype != op->input_dtype && !smf_has_fp8_cache(op))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%s cannot keep %s in a cache of %s; leave out weight_dtype, or set it to fp8",
                        kind->name, smf_dtype_name(op->input_dtype), smf_dtype_name(op->weight_dtype));
    if ((op->weight_dtype == op->input_dtype || kind->has_cache) &&
        op->output_dtype == (kind->output_dtype ? kind->output_dtype : op->input_dtype))
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                    "the types of %s all follow from its dtype; leave out weight_dtype and output_dtype%s",
                    kind->name, kind->out_dtype.name ? ", and ask for an f32 result in the call" : "");
}

smf_status smf_desc_settle(smf_op_desc *op, smf_dtype dtype, smf_dtype sixteen_bit, smf_error *error) {
    const smf_kind *kind = smf_kind_of(op->kind);
    /* Reports give an fp8 GEMM of unpacked operands as this pair. */
    if (op->weight_format == SMF_WEIGHTS_FP8 && op->input_dtype == SMF_DTYPE_FP8_E4M3)
        op->weight_format = SMF_WEIGHTS_DENSE;
    fill_defaults(kind, op);
    if (op->input_dtype == SMF_DTYPE_DEFAULT)
        op->input_dtype =
            carries_scales(dtype) && (!kind->takes_scales || op->weight_format) ? sixteen_bit : dtype;
    if (op->weight_dtype == SMF_DTYPE_DEFAULT)
        op->weight_dtype = op->input_dtype;
    if (op->output_dtype == SMF_DTYPE_DEFAULT)
        op->output_dtype = kind->output_dtype                ? kind->output_dtype
                           : carries_scales(op->input_dtype) ? sixteen_bit
                                                             : op->input_dtype;
    if (kind->takes_scales && carries_scales(op->input_dtype))
        op->scales = smf_number_format_of(op->input_dtype)->scales;
    else if (op->scales != SMF_SCALES_NONE)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "only an fp8 GEMM takes scales; use SMF_SCALES_NONE");
    if (kind->derive)
        kind->derive(op, 0);
    if (kind->check && kind->check(op, error) != SMF_OK)
        return SMF_ERROR_ARGUMENT;
    return check_settled_types(kind, op, error);
}

smf_status smf_desc_check_settled(const smf_op_desc *op, smf_error *error) {
    SMF_TRY(check(*op, false, error));
    if (!op->input_dtype || !op->weight_dtype || !op->output_dtype)
        return SMF_BROKEN_RULE(error, "a data type is unknown");
    return check_settled_types(smf_kind_of(op->kind), op, error);
}
