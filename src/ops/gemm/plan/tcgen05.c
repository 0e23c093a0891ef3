/* What sets the tcgen05 kernels apart: which problems they take, the width of their tiles, and their scales.
 */
#include "ops/gemm/plan/gemm.h"

#include "base/arithmetic.h"
#include "gemm/layout.h"
#include "gemm/tcgen05/layout.h"

enum {
    NARROWEST_TILE = 8,
    DECODE_ROWS = 16,
    SCALE_WORD_BYTES = 8, /* the widest element of a tensor map, so that one box holds a stage's scales */
};

/* Family code has no int8 products, and weights that are unpacked would have to go back to memory. */
bool smf_gemm_uses_tcgen05(const smf_problem *problem) {
    return problem->tensor_cores && smf_has_tcgen05(problem) && !smf_gemm_unpacks(problem) &&
           !smf_gemm_is_int8(problem);
}

int smf_gemm_scale_tiles(const smf_gemm_tile *tile, const smf_problem *problem) {
    if (!smf_gemm_is_microscaled(problem))
        return 0;
    return smf_gemm_stage_depth(tile, problem) / problem->op->group_size / SMF_SCALE_TILE_GROUPS;
}

/* Returns what a narrowed tile's width is a multiple of, or 0 if the tile keeps its own. A grouped launch
 * knows only a bound on its row tiles, which is tight in decode. */
static int width_step(const smf_gemm_tile *tile, const smf_problem *problem) {
    if (tile->kernel != SMF_GEMM_TCGEN05 || (tile->gathers && tile->m > DECODE_ROWS) ||
        smf_gemm_is_microscaled(problem))
        return 0;
    return SMF_TCGEN05_WIDTH_STEP(tile->swap, tile->n, smf_gemm_has_block_scales(problem));
}

/* The next two agree: n is cut into as many tiles as the waves of full ones have room for. */

int64_t smf_gemm_width(const smf_gemm_tile *tile, const smf_problem *problem, int64_t strips) {
    int step = width_step(tile, problem);
    if (step == 0)
        return tile->n;
    int64_t n = problem->op->n, wave = smf_max(problem->device->sm_count / smf_gemm_cluster_size(tile), 1);
    int64_t tiles = smf_round_up(strips * smf_ceil_div(n, tile->n), wave) / strips;
    return smf_max(smf_round_up(smf_ceil_div(n, tiles), step), NARROWEST_TILE);
}

smf_expression smf_gemm_width_expression(smf_draft *draft, const smf_gemm_tile *tile,
                                         const smf_problem *problem, smf_expression strips) {
    int step = width_step(tile, problem);
    if (step == 0)
        return SMF_DRAFT_TEXT(draft, "%d", tile->n);
    smf_expression tiles =
        SMF_DRAFT_TEXT(draft, "round_up(%s * ceil_div(n, %d), max(sm_count / %d, 1)) / (%s)", strips, tile->n,
                       smf_gemm_cluster_size(tile), strips);
    return SMF_DRAFT_TEXT(draft, "max(round_up(ceil_div(n, %s), %d), %d)", tiles, step, NARROWEST_TILE);
}

void smf_gemm_add_scale_map(smf_draft *draft, const smf_gemm_tile *tile, const smf_problem *problem,
                            smf_gemm_scale_matrix scales, smf_expression expert_bytes) {
    smf_expression words =
        SMF_DRAFT_TEXT(draft, "%s * %d", smf_gemm_staged_row_of(draft, problem).scale_bytes,
                       SMF_SCALE_TILE_ROWS / SCALE_WORD_BYTES);
    smf_gemm_matrix matrix = {
        .base = scales.base,
        .columns = words,
        .rows = SMF_DRAFT_TEXT(draft, "ceil_div(%s, %d)", scales.rows, SMF_SCALE_TILE_ROWS),
        .stride = words,
        .element_bytes = SCALE_WORD_BYTES,
        .box_bytes = smf_gemm_scale_tiles(tile, problem) * SMF_SCALE_TILE_BYTES,
        .is_unswizzled = true,
    };
    int box_rows = (int)smf_ceil_div(scales.tile_rows, SMF_SCALE_TILE_ROWS);
    smf_gemm_add_map(draft, matrix, SMF_DRAFT_TEXT(draft, "%d", box_rows), expert_bytes);
}
