/* Sizes that the tcgen05 GEMM kernels and their planner must agree on. Plain C. */
#ifndef SMF_GEMM_TCGEN05_LAYOUT_H
#define SMF_GEMM_TCGEN05_LAYOUT_H

#include "formats/layout.h"

enum {
    SMF_TCGEN05_CHUNK_COLUMNS = 32, /* of the sums, which a warp takes from tensor memory at a time */
    SMF_TCGEN05_MOST_ACCUMULATORS = 4,
    /* Behind the stages' mbarriers: two for each accumulator, and the address of tensor memory. */
    SMF_TCGEN05_CONTROL_BYTES = 16 * SMF_TCGEN05_MOST_ACCUMULATORS + 16,
};

/* What the width of a narrowed tile is a multiple of. Where w gives the lanes of a decode tile, any will do;
 * block scales and whole sectors of y need 16. */
#define SMF_TCGEN05_WIDTH_STEP(swap, tile_n, block_scales)                                                   \
    (!(swap) ? SMF_TCGEN05_CHUNK_COLUMNS : (tile_n) == 64 && !(block_scales) ? 1 : SMF_PACKED_BLOCK_ROWS)

/* The scales of that many rows, for `depth` tiles along k. */
#define SMF_TCGEN05_SCALE_BYTES(rows, depth)                                                                 \
    (((rows) + SMF_SCALE_TILE_ROWS - 1) / SMF_SCALE_TILE_ROWS * SMF_SCALE_TILE_BYTES * (depth))

/* Each block of a pair holds half of the rows of w, but the scales of all. */
#define SMF_TCGEN05_STAGE_BYTES(tile_m, tile_n, k_bytes, blocks, scale_tiles)                                \
    (((tile_m) + (tile_n) / (blocks)) * (k_bytes) +                                                          \
     (SMF_TCGEN05_SCALE_BYTES(tile_m, scale_tiles) + SMF_TCGEN05_SCALE_BYTES(tile_n, scale_tiles) + 1023) /  \
         1024 * 1024)

/* The warps that drain come first, then those that load, and then the one that issues. Eight draining warps
 * need the registers of the others, and only whole warpgroups can give those up. */
#define SMF_TCGEN05_WARPS(draining, loading)                                                                 \
    ((draining) == 8 ? ((draining) + (loading) + 4) / 4 * 4 : (draining) + (loading) + 1)

#endif
