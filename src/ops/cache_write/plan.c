#include "ops/kind.h"
#include "plan/rows.h"

#include <inttypes.h>

static int64_t granule(const smf_op_desc *op) {
    return op->head_dim;
}

static smf_row_work work(const smf_op_desc *op, int64_t chunk, smf_arena *arena) {
    (void)arena;
    return (smf_row_work){.rows_per_token = 1, .chunks = op->kv_heads * (op->head_dim / chunk)};
}

static void complete(const smf_op_desc *op, int64_t chunk, smf_draft *draft) {
    smf_draft_arguments(draft, SMF_STRIDED(k) SMF_STRIDED(v) SMF_PAGED(k_cache) SMF_PAGED(v_cache) "slots");
    smf_draft_arguments(draft, "pages * page_size; page_size; %" PRId64 "; index_report",
                        op->head_dim / chunk);
    if (smf_has_fp8_cache(op)) {
        smf_draft_define(draft, "FP8_CACHE", 1);
        smf_draft_arguments(draft, "k_scale; v_scale");
    }
}

static const smf_row_kernel kernel = {.recipe = "copy-r1",
                                      .fp8_cache_recipe = "fp8kv-divide-r1",
                                      .granule = granule,
                                      .work = work,
                                      .complete = complete};

const smf_kind_planner smf_cache_write_planner = {&smf_row_variants, &kernel};
