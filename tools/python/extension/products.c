/* Context.gemm and Context.attention. */
#include "call.h"

#include "base/arithmetic.h"
#include "cpu/cpu.h"

PY_DECLARE_LAUNCH(gemm) {
    enum {
        OP,
        X,
        W,
        BIAS,
        X_SCALE,
        W_SCALE,
        OUT_DTYPE,
        OUT,
        WORKSPACE,
        STREAM,
        COUNT
    };
    static const py_signature signature = {
        SMF_OP_GEMM, .required = W + 1, .positional = W + 1, .count = COUNT,
        .names = {"op", "x", "w", "bias", "x_scale", "w_scale", "out_dtype", "out", "workspace", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const smf_op_desc *desc = call.desc;
    const py_tensor *x = py_input(&call, X, desc->input_dtype, PY_SHAPE(PY_ANY, desc->k));
    int64_t m = x->shape[0];
    const py_tensor *w = py_input(&call, W, desc->weight_dtype, PY_SHAPE(desc->n, desc->k));
    const py_tensor *bias = py_input(&call, BIAS, desc->output_dtype, PY_SHAPE(desc->n));
    const py_tensor *x_scale = py_input(&call, X_SCALE, SMF_DTYPE_F32, PY_SHAPE(m));
    const py_tensor *w_scale = py_input(&call, W_SCALE, SMF_DTYPE_F32, PY_SHAPE(desc->n));
    const py_tensor *y = py_output(&call, OUT, py_dtype(&call, OUT_DTYPE), PY_SHAPE(m, desc->n));
    if (desc->scales != SMF_SCALES_NONE && !(x_scale->object && w_scale->object))
        py_refuse(&call, "it is scaled, so give x_scale and w_scale");
    smf_call_shape shape = {.struct_size = sizeof shape, .rows = m};
    size_t workspace_bytes = 0;
    const py_tensor *workspace = py_workspace(&call, WORKSPACE, &shape, &workspace_bytes);
    py_place(&call);
    smf_gemm_args launch = {
        .struct_size = sizeof launch,
        .m = m,
        .x = x->address,
        .w = w->address,
        .y = y->address,
        .bias = bias->address,
        .x_stride = x->strides[0],
        .w_stride = w->strides[0],
        .y_stride = y->strides[0],
        .x_scale = x_scale->address,
        .w_scale = w_scale->address,
        .out_dtype = y->dtype,
        .workspace = workspace->address,
        .workspace_bytes = workspace_bytes,
        .stream = call.stream.handle,
    };
    PY_LAUNCH(&call, smf_gemm, &launch);
    return py_end(&call, y, NULL);
}

/* The library sees only the table's stride, which is more than its width in a slice. */
static int64_t bound_kv_len(const py_call *call, int64_t given, int64_t table_tokens) {
    int64_t limit = call->op->details.max_context;
    return given > limit ? given : smf_min(given ? given : limit, table_tokens);
}

/* A simulated device's tables are on the host too, so a bad one can be refused at once, as on the CPU. */
static void check_simulated_batch(py_call *call, smf_attention_args batch, const py_tensor *table,
                                  const py_tensor *starts, const py_tensor *lengths) {
    bool has_bad_sizes = batch.page_size < 1 || batch.max_query_len < 0 || batch.max_kv_len < 0;
    if (call->failed || !py_stages_tensors(call->context) || has_bad_sizes) /* the library names those */
        return;
    batch.block_table = table->data;
    batch.query_starts = starts->data;
    batch.kv_lengths = lengths->data;
    batch.max_query_len = batch.max_query_len ? batch.max_query_len : batch.tokens;
    smf_error problem;
    if (smf_cpu_check_batch(call->desc, &batch, &problem) != SMF_OK)
        py_refuse(call, "%s", problem.message);
}

PY_DECLARE_LAUNCH(attention) {
    enum {
        OP,
        Q,
        K,
        V,
        TABLE,
        STARTS,
        LENGTHS,
        QUERY_LEN,
        KV_LEN,
        LSE,
        OUT_DTYPE,
        OUT,
        WORKSPACE,
        STREAM,
        COUNT
    };
    static const py_signature signature = {
        SMF_OP_ATTENTION, .required = LENGTHS + 1, .positional = LENGTHS + 1, .count = COUNT,
        .names = {"op", "q", "k", "v", "block_table", "query_starts", "kv_lengths", "max_query_len",
                  "max_kv_len", "lse", "out_dtype", "out", "workspace", "stream"}};
    py_call call;
    if (!py_begin(&call, context, &signature, args, count, keywords))
        return NULL;
    const smf_op_desc *desc = call.desc;
    int64_t heads = desc->heads, kv_heads = desc->kv_heads, width = desc->head_dim;
    const py_tensor *q = py_input(&call, Q, desc->input_dtype, PY_SHAPE(PY_ANY, heads, width));
    const py_tensor *k = py_input(&call, K, desc->weight_dtype, PY_SHAPE(PY_ANY, PY_ANY, kv_heads, width));
    int64_t tokens = q->shape[0], pages = k->shape[0], page_size = k->shape[1];
    const py_tensor *v = py_input(&call, V, desc->weight_dtype, PY_SHAPE(pages, page_size, kv_heads, width));
    const py_tensor *table = py_input(&call, TABLE, PY_INT32, PY_SHAPE(PY_ANY, PY_ANY));
    int64_t sequences = table->shape[0];
    const py_tensor *starts = py_input(&call, STARTS, PY_INT32, PY_SHAPE(sequences + 1));
    const py_tensor *lengths = py_input(&call, LENGTHS, PY_INT32, PY_SHAPE(sequences));
    const py_tensor *lse = py_dense(&call, py_update(&call, LSE, SMF_DTYPE_F32, PY_SHAPE(tokens, heads)));
    const py_tensor *out = py_output(&call, OUT, py_dtype(&call, OUT_DTYPE), PY_SHAPE(tokens, heads, width));
    py_clear_if_created(&call, out);
    int64_t max_query_len = py_integer(&call, QUERY_LEN);
    int64_t max_kv_len = bound_kv_len(&call, py_integer(&call, KV_LEN), table->shape[1] * page_size);
    smf_call_shape shape = {sizeof shape, tokens, sequences, max_query_len, max_kv_len, page_size};
    size_t workspace_bytes = 0;
    const py_tensor *workspace = py_workspace(&call, WORKSPACE, &shape, &workspace_bytes);
    py_place(&call);
    smf_attention_args launch = {
        .struct_size = sizeof launch,
        .tokens = tokens,
        .sequences = sequences,
        .pages = pages,
        .page_size = page_size,
        .max_query_len = max_query_len,
        .max_kv_len = max_kv_len,
        .q = q->address,
        .k = k->address,
        .v = v->address,
        .out = out->address,
        .lse = lse->address,
        .block_table = table->address,
        .query_starts = starts->address,
        .kv_lengths = lengths->address,
        .table_stride = table->strides[0] ? table->strides[0] : table->shape[1],
        PY_HEAD_STRIDES(q, q),
        PY_PAGE_STRIDES(k, k),
        PY_PAGE_STRIDES(v, v),
        PY_HEAD_STRIDES(out, out),
        .out_dtype = out->dtype,
        .workspace = workspace->address,
        .workspace_bytes = workspace_bytes,
        .stream = call.stream.handle,
    };
    check_simulated_batch(&call, launch, table, starts, lengths);
    PY_LAUNCH(&call, smf_attention, &launch);
    return py_end(&call, out, NULL);
}
