#include "config/op.h"

#include "base/arithmetic.h"
#include "config/document/document.h"
#include "config/limits.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Names reach file names, reports and generated source, so they hold nothing that needs quoting. */
static smf_status check_name(const char *name, smf_status failure, smf_error *error) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    if (!name || !*name)
        return SMF_FAIL(error, failure, "an operation needs a name, by which calls find it");
    size_t length = strspn(name, allowed);
    if (name[length] != '\0' || length > SMF_LIMIT_NAME_BYTES || name[0] == '.' || name[0] == '-')
        return SMF_FAIL(
            error, failure,
            "'%s' cannot name an operation; use up to %d ASCII letters, digits, '_', '.' and '-', "
            "and start with neither of the last two",
            smf_shown(name).text, SMF_LIMIT_NAME_BYTES);
    return SMF_OK;
}

static smf_status check_sizes(const smf_op_desc *op, smf_status failure, smf_error *error) {
    const struct {
        smf_op_kind kind;
        const char *name;
        int64_t value, min, max;
    } sizes[] = {
        {SMF_OP_GEMM, "n", op->n, 1, SMF_LIMIT_WIDTH},
        {SMF_OP_GEMM, "k", op->k, 1, SMF_LIMIT_WIDTH},
        {SMF_OP_ATTENTION, "heads", op->heads, 1, SMF_LIMIT_HEADS},
        {SMF_OP_ATTENTION, "kv_heads", op->kv_heads, 0, SMF_LIMIT_HEADS},
        {SMF_OP_ATTENTION, "head_dim", op->head_dim, 1, SMF_LIMIT_HEAD_DIM},
        {SMF_OP_ATTENTION, "window", op->window, 0, INT32_MAX},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(sizes); i++) {
        if (sizes[i].kind != op->kind && sizes[i].value != 0)
            return SMF_FAIL(error, failure, "%s: %s has no %s; leave it 0", op->name,
                            smf_op_kind_name(op->kind), sizes[i].name);
        if (sizes[i].kind == op->kind && (sizes[i].value < sizes[i].min || sizes[i].value > sizes[i].max))
            return SMF_FAIL(error, failure, "%s: %s is %" PRId64 "; give one from %" PRId64 " to %" PRId64,
                            op->name, sizes[i].name, sizes[i].value, sizes[i].min, sizes[i].max);
    }
    if (op->kv_heads > 0 && op->heads % op->kv_heads != 0)
        return SMF_FAIL(error, failure, "%s: heads (%d) must be a multiple of kv_heads (%d)", op->name,
                        op->heads, op->kv_heads);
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
    if (op->output_dtype == SMF_DTYPE_FP8_E4M3)
        return SMF_FAIL(error, failure, "%s: the output cannot be fp8; use f16, bf16 or f32", op->name);
    if (op->scales != SMF_SCALES_NONE && op->scales != SMF_SCALES_TOKEN_CHANNEL)
        return SMF_FAIL(error, failure, "%s: %d is not an smf_scale_layout", op->name, (int)op->scales);
    return SMF_OK;
}

smf_status smf_op_check(const smf_op_desc *op, smf_status failure, smf_error *error) {
    SMF_TRY(check_name(op->name, failure, error));
    if (op->kind != SMF_OP_GEMM && op->kind != SMF_OP_ATTENTION)
        return SMF_FAIL(error, failure, "%s: kind must be SMF_OP_GEMM or SMF_OP_ATTENTION", op->name);
    SMF_TRY(check_sizes(op, failure, error));
    if (op->kind == SMF_OP_GEMM && (op->scale != 0 || op->softcap != 0 || op->non_causal))
        return SMF_FAIL(error, failure, "%s: gemm has no scale, softcap or non_causal; leave them 0",
                        op->name);
    if (!is_zero_or_positive_float(op->scale) || !is_zero_or_positive_float(op->softcap))
        return SMF_FAIL(error, failure, "%s: scale and softcap must be positive and within the range of fp32",
                        op->name);
    return check_types(op, failure, error);
}

smf_status smf_op_settle(smf_op_desc *op, smf_dtype dtype, smf_dtype sixteen_bit, smf_error *error) {
    bool is_attention = op->kind == SMF_OP_ATTENTION;
    if (op->input_dtype == SMF_DTYPE_DEFAULT)
        op->input_dtype = dtype == SMF_DTYPE_FP8_E4M3 && is_attention ? sixteen_bit : dtype;
    bool is_fp8 = op->input_dtype == SMF_DTYPE_FP8_E4M3;
    if (op->weight_dtype == SMF_DTYPE_DEFAULT)
        op->weight_dtype = op->input_dtype;
    if (op->output_dtype == SMF_DTYPE_DEFAULT)
        op->output_dtype = is_fp8 ? sixteen_bit : op->input_dtype;
    if (is_fp8 && !is_attention)
        op->scales = SMF_SCALES_TOKEN_CHANNEL;
    else if (op->scales != SMF_SCALES_NONE)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%s: only an fp8 GEMM takes scales; use SMF_SCALES_NONE", op->name);
    if (is_attention && op->kv_heads == 0)
        op->kv_heads = op->heads;
    if (is_attention && op->scale == 0)
        op->scale = 1 / sqrt(op->head_dim);
    return SMF_OK;
}
