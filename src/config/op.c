#include "config/op.h"

#include "base/arithmetic.h"
#include "base/op_kind.h"
#include "base/text.h"
#include "config/document/document.h"
#include "config/limits.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Names reach file names, reports and generated source, so they hold nothing that needs quoting. */
smf_status smf_name_check(const char *name, const char *what, smf_status failure, smf_error *error) {
    if (!name || !*name)
        return SMF_FAIL(error, failure, "%s needs a name, by which calls find it", what);
    if (!smf_is_plain_name(name, SMF_LIMIT_NAME_BYTES))
        return SMF_FAIL(
            error, failure,
            "'%s' cannot name %s; use up to %d ASCII letters, digits, '_', '.' and '-', and start "
            "with neither of the last two",
            smf_shown(name).text, what, SMF_LIMIT_NAME_BYTES);
    return SMF_OK;
}

enum {
    HAS_WIDTH = SMF_KIND(NORM) | SMF_KIND(ACTIVATION) | SMF_KIND(QUANTIZE),
    HAS_QUERIES = SMF_KIND(ATTENTION) | SMF_KIND(ROTARY),
    HAS_KEYS = HAS_QUERIES | SMF_KIND(CACHE_WRITE),
};

/* A field's range in the kinds that have it. Of reals and flags, this sees only whether they are set. */
static smf_status check_fields(const smf_op_desc *op, smf_status failure, smf_error *error) {
    const struct {
        unsigned kinds;
        const char *name;
        int64_t value, min, max;
    } fields[] = {
        {SMF_KIND(GEMM), "n", op->n, 1, SMF_LIMIT_WIDTH},
        {SMF_KIND(GEMM), "k", op->k, 1, SMF_LIMIT_WIDTH},
        {SMF_KIND(GEMM), "whole_n", op->whole_n, 0, SMF_LIMIT_WIDTH},
        {HAS_QUERIES | SMF_KIND(NORM), "heads", op->heads, op->kind != SMF_OP_NORM, SMF_LIMIT_HEADS},
        {HAS_KEYS, "kv_heads", op->kv_heads, op->kind == SMF_OP_CACHE_WRITE, SMF_LIMIT_HEADS},
        {HAS_KEYS, "head_dim", op->head_dim, 1, SMF_LIMIT_HEAD_DIM},
        {SMF_KIND(ATTENTION), "window", op->window, 0, INT32_MAX},
        {SMF_KIND(ATTENTION), "scale", op->scale != 0, 0, 1},
        {SMF_KIND(ATTENTION), "softcap", op->softcap != 0, 0, 1},
        {SMF_KIND(ATTENTION), "non_causal", op->non_causal, 0, 1},
        {HAS_WIDTH, "width", op->width, 1, SMF_LIMIT_WIDTH},
        {SMF_KIND(NORM), "norm", op->norm, 0, SMF_NORM_TYPE_END - 1},
        {SMF_KIND(NORM), "epsilon", op->epsilon != 0, 0, 1},
        {SMF_KIND(NORM), "weight_plus_one", op->weight_plus_one, 0, 1},
        {SMF_KIND(NORM), "weight_per_head", op->weight_per_head, 0, 1},
        {SMF_KIND(ROTARY), "rotary_dim", op->rotary_dim, 0, op->head_dim},
        {SMF_KIND(ROTARY), "interleaved", op->interleaved, 0, 1},
        {SMF_KIND(ACTIVATION), "function", op->function, 0, SMF_ACTIVATION_FUNCTION_END - 1},
        {SMF_KIND(ACTIVATION), "gated", op->gated, 0, 1},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(fields); i++) {
        bool has_it = fields[i].kinds >> op->kind & 1;
        if (!has_it && fields[i].value != 0)
            return SMF_FAIL(error, failure, "%s: %s has no %s; leave it 0", op->name,
                            smf_op_kind_name(op->kind), fields[i].name);
        if (has_it && (fields[i].value < fields[i].min || fields[i].value > fields[i].max))
            return SMF_FAIL(error, failure, "%s: %s is %" PRId64 "; give one from %" PRId64 " to %" PRId64,
                            op->name, fields[i].name, fields[i].value, fields[i].min, fields[i].max);
    }
    return SMF_OK;
}

static smf_status check_heads(const smf_op_desc *op, smf_status failure, smf_error *error) {
    if (op->kind == SMF_OP_ATTENTION && op->kv_heads > 0 && op->heads % op->kv_heads != 0)
        return SMF_FAIL(error, failure, "%s: heads (%d) must be a multiple of kv_heads (%d)", op->name,
                        op->heads, op->kv_heads);
    int32_t turning = op->rotary_dim ? op->rotary_dim : op->head_dim;
    if (op->kind == SMF_OP_ROTARY && turning % 2 != 0)
        return SMF_FAIL(error, failure,
                        "%s: values turn in pairs, so %d of them cannot; give an even rotary_dim", op->name,
                        turning);
    return SMF_OK;
}

/* Kernels hold these, and their reciprocals, in fp32. */
static bool is_zero_or_positive_float(double value) {
    return value == 0 || (value >= FLT_MIN && value <= 1 / FLT_MIN);
}

static smf_status check_types(const smf_op_desc *op, smf_status failure, smf_error *error) {
    const smf_dtype types[] = {op->input_dtype, op->weight_dtype, op->output_dtype};
    for (size_t i = 0; i < SMF_COUNT_OF(types); i++)
        if (types[i] != SMF_DTYPE_DEFAULT && smf_dtype_size(types[i]) == 0)
            return SMF_FAIL(error, failure, "%s: %d is not an smf_dtype", op->name, (int)types[i]);
    if (op->output_dtype == SMF_DTYPE_FP8_E4M3 && op->kind != SMF_OP_QUANTIZE)
        return SMF_FAIL(error, failure, "%s: the output cannot be fp8; use f16, bf16 or f32", op->name);
    if (op->scales != SMF_SCALES_NONE && op->scales != SMF_SCALES_TOKEN_CHANNEL)
        return SMF_FAIL(error, failure, "%s: %d is not an smf_scale_layout", op->name, (int)op->scales);
    return SMF_OK;
}

smf_status smf_op_check(const smf_op_desc *op, smf_status failure, smf_error *error) {
    SMF_TRY(smf_name_check(op->name, "an operation", failure, error));
    if (op->kind < SMF_OP_GEMM || (int)op->kind >= SMF_OP_KIND_END)
        return SMF_FAIL(error, failure, "%s: kind must be SMF_OP_GEMM or another smf_op_kind", op->name);
    SMF_TRY(check_fields(op, failure, error));
    SMF_TRY(check_heads(op, failure, error));
    if (!is_zero_or_positive_float(op->epsilon))
        return SMF_FAIL(error, failure,
                        "%s: epsilon must be positive and within the range of fp32, from 1.2e-38 to 8.5e37",
                        op->name);
    if (!is_zero_or_positive_float(op->scale) || !is_zero_or_positive_float(op->softcap))
        return SMF_FAIL(
            error, failure,
            "%s: scale and softcap must be positive and within the range of fp32, from 1.2e-38 to 8.5e37",
            op->name);
    return check_types(op, failure, error);
}

static smf_dtype row_output_type(const smf_op_desc *op) {
    return op->kind == SMF_OP_QUANTIZE ? SMF_DTYPE_FP8_E4M3 : op->input_dtype;
}

static smf_status check_row_types(const smf_op_desc *op, smf_error *error) {
    if (op->input_dtype == SMF_DTYPE_FP8_E4M3)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%s: %s cannot read fp8; set its dtype to f16, bf16 or f32", op->name,
                        smf_op_kind_name(op->kind));
    if (op->weight_dtype != op->input_dtype || op->output_dtype != row_output_type(op))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%s: the types of %s all follow from its dtype; leave out weight_dtype and "
                        "output_dtype, and ask for an f32 result in the call",
                        op->name, smf_op_kind_name(op->kind));
    return SMF_OK;
}

static smf_status settle_types(smf_op_desc *op, smf_dtype dtype, smf_dtype sixteen_bit, smf_error *error) {
    bool is_gemm = op->kind == SMF_OP_GEMM, is_row = smf_is_row_kind(op->kind);
    if (op->input_dtype == SMF_DTYPE_DEFAULT)
        op->input_dtype = dtype == SMF_DTYPE_FP8_E4M3 && !is_gemm ? sixteen_bit : dtype;
    bool is_fp8 = op->input_dtype == SMF_DTYPE_FP8_E4M3;
    if (op->weight_dtype == SMF_DTYPE_DEFAULT)
        op->weight_dtype = op->input_dtype;
    if (op->output_dtype == SMF_DTYPE_DEFAULT)
        op->output_dtype = is_row ? row_output_type(op) : is_fp8 ? sixteen_bit : op->input_dtype;
    if (is_fp8 && is_gemm)
        op->scales = SMF_SCALES_TOKEN_CHANNEL;
    else if (op->scales != SMF_SCALES_NONE)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%s: only an fp8 GEMM takes scales; use SMF_SCALES_NONE", op->name);
    return is_row ? check_row_types(op, error) : SMF_OK;
}

smf_status smf_op_settle(smf_op_desc *op, smf_dtype dtype, smf_dtype sixteen_bit, smf_error *error) {
#define DEFAULT(kinds, field, value)                                                                         \
    op->field = ((kinds) >> op->kind & 1) && op->field == 0 ? (value) : op->field
    DEFAULT(SMF_KIND(GEMM), whole_n, op->n);
    DEFAULT(HAS_QUERIES, kv_heads, op->heads);
    DEFAULT(SMF_KIND(ATTENTION), scale, 1 / sqrt(op->head_dim));
    DEFAULT(SMF_KIND(NORM), heads, 1);
    DEFAULT(SMF_KIND(NORM), epsilon, 1e-5);
    DEFAULT(SMF_KIND(ROTARY), rotary_dim, op->head_dim);
#undef DEFAULT
    return settle_types(op, dtype, sixteen_bit, error);
}
