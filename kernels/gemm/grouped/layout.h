/* Sizes that the grouped GEMM's kernels and their planner must agree on. Plain C.
 *
 * A pair is a token and one of its choices. The pairs of one expert are cut into row tiles. Pairs whose id is
 * no expert's make one more group, after the last expert's. */
#ifndef SMF_GEMM_GROUPED_LAYOUT_H
#define SMF_GEMM_GROUPED_LAYOUT_H

enum {
    SMF_GROUPED_CHOICE_BITS = 10,      /* a pair is one word, with its token above these */
    SMF_GROUPED_MOST_TOKENS = 1 << 20, /* so that an int counts the pairs and their padding */
    SMF_GROUPED_MOST_EXPERTS = 1024,
    SMF_GROUPED_PAIR_BYTES = 4,
    SMF_GROUPED_TILE_BYTES = 8,

    SMF_GROUPED_SORT_THREADS = SMF_GROUPED_MOST_EXPERTS,
    SMF_GROUPED_PRODUCER_WARPS = 4, /* they gather x for wgmma */
};

/* Up to this many pairs need no sorting kernel: each block sorts them itself, one to a thread. */
#define SMF_GROUPED_FEW_PAIRS(tile_m, threads) ((tile_m) > 64 ? 0 : (threads) < 128 ? (threads) : 128)

/* Shared memory ends with the tables of the tiles in flight, the sorted few pairs, and four mbarriers. */
#define SMF_GROUPED_TABLE_BYTES(tile_m) (32 + (tile_m)*20)
#define SMF_GROUPED_FEW_BYTES(few_pairs) (16 + (few_pairs)*16)
#define SMF_GROUPED_SHARED_BYTES(tile_m, threads, is_persistent)                                             \
    (SMF_GROUPED_TABLE_BYTES(tile_m) * ((is_persistent) ? 2 : 1) +                                           \
     SMF_GROUPED_FEW_BYTES(SMF_GROUPED_FEW_PAIRS(tile_m, threads)) + ((is_persistent) ? 32 : 0))

#endif
