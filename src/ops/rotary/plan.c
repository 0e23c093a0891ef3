#include "plan/rows.h"

#include <inttypes.h>

/* Returns the largest power of two that divides both the number of pairs and head_dim. */
static int64_t granule(const smf_op_desc *op) {
    int64_t sizes = op->rotary_dim / 2 | op->head_dim;
    return sizes & -sizes;
}

/* In place, the values that are not rotated need no task. */
static smf_expression tasks_per_head(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    return smf_arena_printf(arena, "(%" PRId64 " + (q_out != q || k_out != k) * %" PRId64 ")",
                            op->rotary_dim / 2 / chunk, (op->head_dim - op->rotary_dim) / chunk);
}

static smf_row_work work(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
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

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    smf_draft_define(draft, "ROWS_INTERLEAVED", op->interleaved);
    smf_draft_arguments(draft, SMF_STRIDED(q) SMF_STRIDED(k) SMF_STRIDED(q_out) SMF_STRIDED(k_out) "out_f32");
    smf_draft_arguments(draft, "positions; cos; sin; table_rows; table_stride; %d; %s; %d; index_report",
                        op->heads, tasks_per_head(op, chunk, draft->arena), op->rotary_dim / 2);
}

static const smf_row_kernel kernel = {
    .recipe = "fma-r1", .granule = granule, .work = work, .flavour = pairing_of, .complete = complete};

const smf_kind_planner smf_rotary_planner = {&smf_row_variants, &kernel};
