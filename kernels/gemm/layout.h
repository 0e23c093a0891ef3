/* Sizes that the GEMM kernels and their planner must agree on. Plain C. */
#ifndef SMF_GEMM_LAYOUT_H
#define SMF_GEMM_LAYOUT_H

/* A stage holds `k_bytes` of every row of both tiles, cut into swizzled panels at most this wide. */
#define SMF_GEMM_PANEL_BYTES 128
#define SMF_GEMM_STAGE_BYTES(tile_m, tile_n, k_bytes) (((tile_m) + (tile_n)) * (k_bytes))

/* Packed weights take fewer bytes than x, and are followed by the records of their groups; see
 * formats/layout.h. A stage that is shorter than a group holds that group's record. */
#define SMF_GEMM_STAGE_RECORDS(stage_k, group)                                                               \
    ((group) ? ((stage_k) + (group)-1) / ((group) ? (group) : 1) : 0)
#define SMF_GEMM_PACKED_STAGE_BYTES(tile_m, tile_n, k_bytes, bits, record_bytes)                             \
    (((tile_m) * (k_bytes) + (tile_n) * (k_bytes) * (bits) / 16 + (tile_n) / 16 * (record_bytes) + 1023) /   \
     1024 * 1024)

/* Operands that mma.sync scales itself are followed by a byte for each group of each row. */
#define SMF_GEMM_SCALED_STAGE_BYTES(tile_m, tile_n, k_bytes, groups)                                         \
    ((((tile_m) + (tile_n)) * ((k_bytes) + (groups)) + 1023) / 1024 * 1024)

/* The kernel that gathers or quantises x. */
#define SMF_GEMM_STAGING_THREADS 512
#define SMF_GEMM_STAGED_RUN 8

/* Large wgmma tiles write 16-bit y through shared memory, in boxes of 16 rows. Each of their eight warps has
 * room for its share of the tile, up to a limit. This follows the stages. */
#define SMF_GEMM_STAGES_OUTPUT(wgmma, swap, math_warps) ((wgmma) && !(swap) && (math_warps) == 8)
#define SMF_GEMM_BOX_ROWS 16
#define SMF_GEMM_BOX_COLUMNS(tile_n) ((tile_n) % 64 == 0 ? 64 : 32)
#define SMF_GEMM_STAGING_BYTES(tile_m, tile_n) ((tile_m) * (tile_n) < 16384 ? (tile_m) * (tile_n)*2 : 32768)

/* TMA kernels keep two mbarriers a stage behind everything else. */
#define SMF_GEMM_BARRIER_BYTES(stages) ((stages)*16)

/* Eight wgmma warps need the registers of their producer, and only a whole warpgroup can give those up. */
#define SMF_GEMM_PRODUCER_WARPS(wgmma, math_warps) ((wgmma) && (math_warps) == 8 ? 4 : 1)

/* The plain kernel keeps floats, in rows padded so that neighbours start in different banks. */
#define SMF_GEMM_PLAIN_ROW_FLOATS(tile_k) ((tile_k) + 4)
#define SMF_GEMM_PLAIN_BYTES(tile_m, tile_n, tile_k)                                                         \
    (((tile_m) + (tile_n)) * SMF_GEMM_PLAIN_ROW_FLOATS(tile_k) * 4)

/* Segments of k are multiples of this many values, which every stage depth divides. */
#define SMF_GEMM_SEGMENT_UNIT 256

/* A block of the fold takes this many columns of one row, four to a thread. */
#define SMF_GEMM_FOLD_THREADS 128
#define SMF_GEMM_FOLD_COLUMNS (4 * SMF_GEMM_FOLD_THREADS)

#endif
