/* What a tile's kernel takes of an SM. */
#include "ops/gemm/plan/gemm.h"

#include "base/arithmetic.h"
#include "gemm/grouped/layout.h"
#include "gemm/layout.h"
#include "gemm/tcgen05/layout.h"

#include <math.h>

enum {
    WARP_SIZE = 32,
    /* On every architecture an SM has four schedulers, each with its own registers. */
    SCHEDULERS = 4,
    REGISTERS_PER_SCHEDULER = 16384,
};

bool smf_gemm_uses_tma(const smf_gemm_tile *tile) {
    return tile->kernel == SMF_GEMM_TMA || tile->kernel == SMF_GEMM_WGMMA || tile->kernel == SMF_GEMM_TCGEN05;
}

bool smf_gemm_stages_output(const smf_gemm_tile *tile) {
    return !tile->gathers &&
           SMF_GEMM_STAGES_OUTPUT(tile->kernel == SMF_GEMM_WGMMA, tile->swap, tile->warps_m * tile->warps_n);
}

int smf_gemm_stage_depth(const smf_gemm_tile *tile, const smf_problem *problem) {
    return tile->k_bytes * smf_gemm_element_values(problem) /
           (tile->kernel == SMF_GEMM_PLAIN ? (int)sizeof(float) : smf_gemm_value_bytes(problem));
}

int smf_gemm_threads(const smf_gemm_tile *tile) {
    int warps = tile->warps_m * tile->warps_n;
    if (tile->kernel == SMF_GEMM_TCGEN05)
        warps = SMF_TCGEN05_WARPS(warps, tile->gathers ? SMF_GROUPED_PRODUCER_WARPS : 1);
    else if (smf_gemm_uses_tma(tile))
        warps += tile->gathers ? SMF_GROUPED_PRODUCER_WARPS
                               : SMF_GEMM_PRODUCER_WARPS(tile->kernel == SMF_GEMM_WGMMA, warps);
    return warps * WARP_SIZE;
}

static int pipeline_bytes(const smf_gemm_tile *tile, const smf_problem *problem) {
    if (tile->kernel == SMF_GEMM_PLAIN)
        return SMF_GEMM_PLAIN_BYTES(tile->m, tile->n, tile->k_bytes / (int)sizeof(float));
    int barriers = smf_gemm_uses_tma(tile) ? SMF_GEMM_BARRIER_BYTES(tile->stages) : 0;
    if (tile->kernel == SMF_GEMM_TCGEN05)
        return tile->stages * SMF_TCGEN05_STAGE_BYTES(tile->m, tile->n, tile->k_bytes,
                                                      smf_gemm_cluster_size(tile),
                                                      smf_gemm_scale_tiles(tile, problem)) +
               barriers + SMF_TCGEN05_CONTROL_BYTES;
    int staging = smf_gemm_stages_output(tile) ? SMF_GEMM_STAGING_BYTES(tile->m, tile->n) : 0;
    int stage = SMF_GEMM_STAGE_BYTES(tile->m, tile->n, tile->k_bytes);
    if (smf_gemm_unpacks(problem))
        stage = SMF_GEMM_PACKED_STAGE_BYTES(tile->m, tile->n, tile->k_bytes,
                                            smf_packed_layout_of(problem->op).bits,
                                            smf_gemm_stage_record_bytes(tile, problem));
    if (smf_gemm_uses_scaled_mma(tile))
        stage = SMF_GEMM_SCALED_STAGE_BYTES(tile->m, tile->n, tile->k_bytes,
                                            smf_gemm_stage_depth(tile, problem) / problem->op->group_size);
    return tile->stages * stage + staging + barriers;
}

int smf_gemm_shared_bytes(const smf_gemm_tile *tile, const smf_problem *problem) {
    int tables = SMF_GROUPED_SHARED_BYTES(tile->m, smf_gemm_threads(tile), smf_gemm_uses_tma(tile));
    return pipeline_bytes(tile, problem) + (tile->gathers ? tables : 0);
}

int smf_gemm_register_blocks(const smf_gemm_tile *tile) {
    int warps = SCHEDULERS * (REGISTERS_PER_SCHEDULER / (WARP_SIZE * tile->registers));
    return warps * WARP_SIZE / smf_gemm_threads(tile);
}

int smf_gemm_resident_blocks(const smf_gemm_tile *tile, const smf_problem *problem) {
    int blocks = smf_blocks_per_sm(problem, smf_gemm_threads(tile), tile->registers,
                                   smf_gemm_shared_bytes(tile, problem));
    return (int)smf_max(1, smf_min(blocks, smf_gemm_register_blocks(tile)));
}

int smf_gemm_cluster_size(const smf_gemm_tile *tile) {
    return tile->paired ? 2 : 1;
}

int smf_gemm_cluster_rows(const smf_gemm_tile *tile) {
    return tile->m * smf_gemm_cluster_size(tile);
}

/* The tiles in flight read least when they form a square of y. A power of two divides common row counts. */
int smf_gemm_group_height(const smf_gemm_tile *tile, const smf_problem *problem) {
    double in_flight = (double)problem->device->sm_count * smf_gemm_resident_blocks(tile, problem);
    double side = sqrt(in_flight * tile->m * tile->n) / smf_gemm_cluster_rows(tile);
    return side > 1 ? 1 << lround(log2(side)) : 1;
}
