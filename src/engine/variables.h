/* The variables that a route's expressions may use, and their slots. */
#ifndef SMF_ENGINE_VARIABLES_H
#define SMF_ENGINE_VARIABLES_H

#include "engine/expression.h"

#include <smforge/op.h>

/* clang-format off */
#define SMF_COMMON_VARIABLES(X) X(workspace) X(sm_count) X(index_report)

#define SMF_GEMM_VARIABLES(X)                                                                                \
    X(m) X(x) X(w) X(y) X(bias) X(x_stride) X(w_stride) X(y_stride) X(x_scale) X(w_scale) X(y_f32) X(n) X(k)

#define SMF_ATTENTION_VARIABLES(X)                                                                           \
    X(tokens) X(sequences) X(pages) X(page_size) X(max_query_len) X(max_kv_len)                              \
    X(q) X(k_cache) X(v_cache) X(out) X(lse) X(block_table) X(query_starts) X(kv_lengths) X(table_stride)    \
    X(q_token_stride) X(q_head_stride) X(k_page_stride) X(k_token_stride) X(k_head_stride)                   \
    X(v_page_stride) X(v_token_stride) X(v_head_stride) X(out_token_stride) X(out_head_stride)               \
    X(out_f32) X(heads) X(kv_heads)

/* The row operations: X(a field of the call's arguments), IS_F32(whether out_dtype is f32). */
#define SMF_STRIDED(X, tensor) X(tensor) X(tensor##_token_stride) X(tensor##_head_stride)

#define SMF_NORM_VARIABLES(X, IS_F32)                                                                        \
    X(tokens) SMF_STRIDED(X, x) SMF_STRIDED(X, residual) X(weight) X(bias) SMF_STRIDED(X, y) IS_F32(out_f32)

#define SMF_ROTARY_VARIABLES(X, IS_F32)                                                                      \
    X(tokens) SMF_STRIDED(X, q) SMF_STRIDED(X, k) SMF_STRIDED(X, q_out) SMF_STRIDED(X, k_out)                \
    X(positions) X(cos) X(sin) X(table_rows) X(table_stride) IS_F32(out_f32)

#define SMF_ACTIVATION_VARIABLES(X, IS_F32) X(tokens) X(x) X(up) X(x_stride) X(y) X(y_stride) IS_F32(out_f32)

#define SMF_CACHE_WRITE_VARIABLES(X, IS_F32)                                                                 \
    X(tokens) SMF_STRIDED(X, k) SMF_STRIDED(X, v) X(slots) X(pages) X(page_size)                             \
    SMF_STRIDED(X, k_cache) X(k_cache_page_stride) SMF_STRIDED(X, v_cache) X(v_cache_page_stride)

#define SMF_QUANTIZE_VARIABLES(X, IS_F32) X(tokens) X(x) X(x_stride) X(y) X(y_stride) X(scale) IS_F32(out_f32)

/* Each kind of operation numbers its own variables after the common ones. */
#define SMF_VARIABLE_SLOT(name) SMF_VAR_##name,
enum { SMF_COMMON_VARIABLES(SMF_VARIABLE_SLOT) SMF_OWN_VARIABLES };
enum { SMF_BEFORE_GEMM = SMF_OWN_VARIABLES - 1, SMF_GEMM_VARIABLES(SMF_VARIABLE_SLOT) };
enum { SMF_BEFORE_ATTENTION = SMF_OWN_VARIABLES - 1, SMF_ATTENTION_VARIABLES(SMF_VARIABLE_SLOT) };
#undef SMF_VARIABLE_SLOT
/* clang-format on */

/* The operation's shape is fixed in it, and so is sm_count unless that is 0. */
smf_scope smf_scope_of(const smf_op_desc *op, int32_t sm_count);

#endif
