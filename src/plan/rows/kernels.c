/* What each kernel under kernels/rows/ takes. */
#include "plan/rows/rows.h"

#include "base/op_kind.h"

#include <inttypes.h>

#define STRIDED(tensor) #tensor "; " #tensor "_token_stride; " #tensor "_head_stride; "
#define PAGED(cache) #cache "; " #cache "_page_stride; " #cache "_token_stride; " #cache "_head_stride; "

static int64_t width_of(const smf_op_desc *op) {
    return op->width;
}

static smf_row_work whole_rows(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    (void)arena;
    return (smf_row_work){.rows_per_token = op->heads > 0 ? op->heads : 1, .chunks = op->width / chunk};
}

static void complete_norm(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)chunk;
    smf_draft_arguments(draft, STRIDED(x) STRIDED(residual) "weight; bias; " STRIDED(y) "out_f32");
    smf_draft_arguments(draft, "%d; %" PRId64 "; %d; %d", op->heads, op->weight_per_head ? op->width : 0,
                        op->norm == SMF_NORM_LAYER, op->weight_plus_one);
    smf_draft_float_argument(draft, (float)op->epsilon);
}

static void complete_quantize(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)op, (void)chunk;
    smf_draft_arguments(draft, "x; x_stride; y; y_stride; out_f32; scale");
}

static const char *function_of(const smf_op_desc *op) {
    return smf_activation_function_name(op->function);
}

static void complete_activation(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    (void)chunk;
    smf_strings_add(&draft->kernels[0].defines, draft->arena, "ROWS_FUNCTION=%s", function_of(op));
    smf_draft_arguments(draft, "x; up; x_stride; y; y_stride; out_f32");
}

static int64_t rotary_granule(const smf_op_desc *op) {
    int64_t sizes = op->rotary_dim / 2 | op->head_dim;
    return sizes & -sizes;
}

/* In place, the values that do not turn need no task. */
static smf_expression tasks_per_head(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    return smf_arena_printf(arena, "(%" PRId64 " + (q_out != q || k_out != k) * %" PRId64 ")",
                            op->rotary_dim / 2 / chunk, (op->head_dim - op->rotary_dim) / chunk);
}

static smf_row_work rotary_work(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    int heads = op->heads + op->kv_heads;
    return (smf_row_work){
        .rows_per_token = 1,
        .chunks = heads * (op->rotary_dim / 2 / chunk),
        .call_chunks = smf_arena_printf(arena, "%d * %s", heads, tasks_per_head(op, chunk, arena)),
    };
}

static const char *pairing_of(const smf_op_desc *op) {
    return op->interleaved ? "interleaved" : "halves";
}

static void complete_rotary(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    smf_draft_define(draft, "ROWS_INTERLEAVED", op->interleaved);
    smf_draft_arguments(draft, STRIDED(q) STRIDED(k) STRIDED(q_out) STRIDED(k_out) "out_f32");
    smf_draft_arguments(draft, "positions; cos; sin; table_rows; table_stride; %d; %s; %d; index_report",
                        op->heads, tasks_per_head(op, chunk, draft->arena), op->rotary_dim / 2);
}

static int64_t head_dim_of(const smf_op_desc *op) {
    return op->head_dim;
}

static smf_row_work cache_write_work(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    (void)arena;
    return (smf_row_work){.rows_per_token = 1, .chunks = op->kv_heads * (op->head_dim / chunk)};
}

static void complete_cache_write(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    smf_draft_arguments(draft, STRIDED(k) STRIDED(v) PAGED(k_cache) PAGED(v_cache) "slots");
    smf_draft_arguments(draft, "pages * page_size; page_size; %" PRId64 "; index_report",
                        op->head_dim / chunk);
}

const smf_row_kernel *smf_row_kernel_of(smf_op_kind kind) {
    static const smf_row_kernel kernels[SMF_OP_KIND_END] = {
        [SMF_OP_NORM] = {"tree-r2", true, true, width_of, whole_rows, NULL, complete_norm},
        [SMF_OP_ROTARY] = {"fma-r1", false, false, rotary_granule, rotary_work, pairing_of, complete_rotary},
        [SMF_OP_ACTIVATION] = {"ex2-rcp-r1", false, false, width_of, whole_rows, function_of,
                               complete_activation},
        [SMF_OP_CACHE_WRITE] = {"copy-r1", false, false, head_dim_of, cache_write_work, NULL,
                                complete_cache_write},
        [SMF_OP_QUANTIZE] = {"amax-r1", true, false, width_of, whole_rows, NULL, complete_quantize},
    };
    return &kernels[kind];
}
