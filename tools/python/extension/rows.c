/* The methods of Context for the operations that take each token alone. */
#include "call.h"

PY_DECLARE_LAUNCH(norm) {
    enum {
        OP,
        X,
        WEIGHT,
        BIAS,
        RESIDUAL,
        OUT_DTYPE,
        OUT,
        STREAM,
        COUNT
    };
    static const py_signature signature = {
        SMF_OP_NORM, .required = X + 1, .positional = WEIGHT + 1, .count = COUNT,
        .names = {"op", "x", "weight", "bias", "residual", "out_dtype", "out", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const smf_op_desc *desc = call.desc;
    py_shape wanted = PY_SHAPE(PY_ANY, desc->heads, desc->width);
    wanted.may_drop_head = desc->heads == 1;
    const py_tensor *x = py_input(&call, X, desc->input_dtype, wanted);
    py_shape shape = py_shape_of(x);
    py_shape scales = desc->weight_per_head ? PY_SHAPE(desc->heads, desc->width) : PY_SHAPE(desc->width);
    const py_tensor *weight = py_dense(&call, py_input(&call, WEIGHT, desc->weight_dtype, scales));
    const py_tensor *bias = py_dense(&call, py_input(&call, BIAS, desc->weight_dtype, scales));
    const py_tensor *residual = py_update(&call, RESIDUAL, desc->input_dtype, shape);
    const py_tensor *y = py_output(&call, OUT, py_dtype(&call, OUT_DTYPE), shape);
    py_place(&call);
    smf_norm_args launch = {
        .struct_size = sizeof launch,
        .tokens = x->shape[0],
        .stream = call.stream.handle,
        .x = x->address,
        .residual = residual->address,
        .weight = weight->address,
        .bias = bias->address,
        .y = y->address,
        PY_HEAD_STRIDES(x, x),
        PY_HEAD_STRIDES(residual, residual),
        PY_HEAD_STRIDES(y, y),
        .out_dtype = y->dtype,
    };
    PY_LAUNCH(&call, smf_norm, &launch);
    return py_end(&call, y, NULL);
}

static void require_same_stride(py_call *call, const py_tensor *first, const py_tensor *second) {
    if (second->object && first->strides[0] != second->strides[0])
        py_refuse(call, "%s and %s must have the same row stride", first->name, second->name);
}

PY_DECLARE_LAUNCH(rotary) {
    enum {
        OP,
        Q,
        K,
        POSITIONS,
        COS,
        SIN,
        OUT_DTYPE,
        Q_OUT,
        K_OUT,
        STREAM,
        COUNT
    };
    static const py_signature signature = {
        SMF_OP_ROTARY, .required = SIN + 1, .positional = SIN + 1, .count = COUNT,
        .names = {"op", "q", "k", "positions", "cos", "sin", "out_dtype", "q_out", "k_out", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const smf_op_desc *desc = call.desc;
    bool in_place = !call.values[Q_OUT];
    if (in_place != !call.values[K_OUT])
        py_refuse(&call, "give both q_out and k_out, or neither to turn q and k in place");
    smf_dtype out_dtype = py_dtype(&call, OUT_DTYPE);
    __typeof__(py_input) *take = in_place ? py_update : py_input;
    const py_tensor *q = take(&call, Q, desc->input_dtype, PY_SHAPE(PY_ANY, desc->heads, desc->head_dim));
    int64_t tokens = q->shape[0], pairs = desc->rotary_dim / 2;
    const py_tensor *k = take(&call, K, desc->input_dtype, PY_SHAPE(tokens, desc->kv_heads, desc->head_dim));
    const py_tensor *positions = py_input(&call, POSITIONS, PY_INT32, PY_SHAPE(tokens));
    const py_tensor *cos = py_input(&call, COS, SMF_DTYPE_F32, PY_SHAPE(PY_ANY, pairs));
    const py_tensor *sin = py_input(&call, SIN, SMF_DTYPE_F32, PY_SHAPE(cos->shape[0], pairs));
    require_same_stride(&call, cos, sin);
    const py_tensor *q_out = in_place ? q : py_output(&call, Q_OUT, out_dtype, py_shape_of(q));
    const py_tensor *k_out = in_place ? k : py_output(&call, K_OUT, q_out->dtype, py_shape_of(k));
    py_place(&call);
    smf_rotary_args launch = {
        .struct_size = sizeof launch,
        .tokens = tokens,
        .stream = call.stream.handle,
        .q = q->address,
        .k = k->address,
        .positions = positions->address,
        .cos = cos->address,
        .sin = sin->address,
        .table_rows = cos->shape[0],
        .table_stride = cos->strides[0],
        PY_HEAD_STRIDES(q, q),
        PY_HEAD_STRIDES(k, k),
        .q_out = q_out->address,
        .k_out = k_out->address,
        PY_HEAD_STRIDES(q_out, q_out),
        PY_HEAD_STRIDES(k_out, k_out),
        .out_dtype = in_place ? out_dtype : (smf_dtype)q_out->dtype,
    };
    PY_LAUNCH(&call, smf_rotary, &launch);
    return py_end(&call, q_out, k_out);
}

PY_DECLARE_LAUNCH(activation) {
    enum {
        OP,
        X,
        UP,
        OUT_DTYPE,
        OUT,
        STREAM,
        COUNT
    };
    static const py_signature signature = {SMF_OP_ACTIVATION, .required = X + 1, .positional = UP + 1,
                                           .count = COUNT,
                                           .names = {"op", "x", "up", "out_dtype", "out", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const smf_op_desc *desc = call.desc;
    int64_t halves = desc->gated && !call.values[UP] ? 2 : 1;
    const py_tensor *x = py_input(&call, X, desc->input_dtype, PY_SHAPE(PY_ANY, halves * desc->width));
    py_shape shape = PY_SHAPE(x->shape[0], desc->width);
    const py_tensor *up = py_input(&call, UP, desc->input_dtype, shape);
    require_same_stride(&call, x, up);
    const py_tensor *y = py_output(&call, OUT, py_dtype(&call, OUT_DTYPE), shape);
    py_place(&call);
    smf_activation_args launch = {
        .struct_size = sizeof launch,
        .tokens = x->shape[0],
        .stream = call.stream.handle,
        .x = x->address,
        .up = up->address,
        .y = y->address,
        .x_stride = x->strides[0],
        .y_stride = y->strides[0],
        .out_dtype = y->dtype,
    };
    PY_LAUNCH(&call, smf_activation, &launch);
    return py_end(&call, y, NULL);
}

PY_DECLARE_LAUNCH(cache_write) {
    enum {
        OP,
        K,
        V,
        SLOTS,
        K_CACHE,
        V_CACHE,
        STREAM,
        COUNT
    };
    static const py_signature signature = {
        SMF_OP_CACHE_WRITE, .required = V_CACHE + 1, .positional = V_CACHE + 1, .count = COUNT,
        .names = {"op", "k", "v", "slots", "k_cache", "v_cache", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const smf_op_desc *desc = call.desc;
    const py_tensor *k =
        py_input(&call, K, desc->input_dtype, PY_SHAPE(PY_ANY, desc->kv_heads, desc->head_dim));
    const py_tensor *v = py_input(&call, V, desc->input_dtype, py_shape_of(k));
    const py_tensor *slots = py_input(&call, SLOTS, PY_INT64, PY_SHAPE(k->shape[0]));
    const py_tensor *k_cache = py_update(&call, K_CACHE, desc->weight_dtype,
                                         PY_SHAPE(PY_ANY, PY_ANY, desc->kv_heads, desc->head_dim));
    const py_tensor *v_cache = py_update(&call, V_CACHE, desc->weight_dtype, py_shape_of(k_cache));
    py_place(&call);
    smf_cache_write_args launch = {
        .struct_size = sizeof launch,
        .tokens = k->shape[0],
        .stream = call.stream.handle,
        .k = k->address,
        .v = v->address,
        .slots = slots->address,
        .k_cache = k_cache->address,
        .v_cache = v_cache->address,
        .pages = k_cache->shape[0],
        .page_size = k_cache->shape[1],
        PY_HEAD_STRIDES(k, k),
        PY_HEAD_STRIDES(v, v),
        PY_PAGE_STRIDES(k_cache, k_cache),
        PY_PAGE_STRIDES(v_cache, v_cache),
    };
    PY_LAUNCH(&call, smf_cache_write, &launch);
    return py_end(&call, NULL, NULL);
}

PY_DECLARE_LAUNCH(quantize) {
    enum {
        OP,
        X,
        OUT_DTYPE,
        OUT,
        SCALE,
        STREAM,
        COUNT
    };
    static const py_signature signature = {SMF_OP_QUANTIZE, .required = X + 1, .positional = X + 1,
                                           .count = COUNT,
                                           .names = {"op", "x", "out_dtype", "out", "scale", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const py_tensor *x = py_input(&call, X, call.desc->input_dtype, PY_SHAPE(PY_ANY, call.desc->width));
    const py_tensor *y = py_output(&call, OUT, py_dtype(&call, OUT_DTYPE), py_shape_of(x));
    const py_tensor *scale = py_output(&call, SCALE, SMF_DTYPE_F32, PY_SHAPE(x->shape[0]));
    py_place(&call);
    smf_quantize_args launch = {
        .struct_size = sizeof launch,
        .tokens = x->shape[0],
        .stream = call.stream.handle,
        .x = x->address,
        .y = y->address,
        .scale = scale->address,
        .x_stride = x->strides[0],
        .y_stride = y->strides[0],
        .out_dtype = y->dtype,
    };
    PY_LAUNCH(&call, smf_quantize, &launch);
    return py_end(&call, y, scale);
}
