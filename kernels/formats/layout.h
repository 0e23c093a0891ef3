/* The layout of packed weights, which the packer, the CPU and the GPU kernels share. Plain C.
 * docs/quantisation.md describes it. */
#ifndef SMF_KERNELS_FORMATS_LAYOUT_H
#define SMF_KERNELS_FORMATS_LAYOUT_H

enum {
    SMF_PACKED_BLOCK_ROWS = 16, /* rows of w that share a record of scales; n is padded to a multiple */
    SMF_PACKED_LEAST_GROUP = 16,
    SMF_PACKED_LARGEST_GROUP = 128, /* a larger group's scale is stored once for each part of this size */
    SMF_PACKED_CHUNK_BYTES = 16,
    SMF_INT4_MIDPOINT = 8, /* the zero of symmetric int4, whose codes are unsigned */
};

/* A record holds one group's scale for each row of a block, and then a byte for each row's zero point. */
#define SMF_PACKED_RECORD_BYTES(scale_bytes, has_zeros)                                                      \
    (SMF_PACKED_BLOCK_ROWS * ((scale_bytes) + (has_zeros)))

/* Where a row of w is stored. A thread of an MMA holds rows g and g + 8 of a block, which this makes
 * neighbours in y, so that its stores fill whole sectors. */
#define SMF_FRAGMENT_ROW(row) ((row) / 16 * 16 + (row) % 2 * 8 + (row) % 16 / 2)

/* Which of a chunk's values is field `field`, from the lowest, of its 32-bit word `word`. ldmatrix gives word
 * t to the threads that multiply k = 2t, 2t + 1, 2t + 8 and 2t + 9, and one mask then cuts out such a pair.
 */
#define SMF_FRAGMENT_VALUE(bits, word, field)                                                                \
    ((field) % (16 / (bits)) * 8 + (word)*2 + (field) / (16 / (bits)))
/* The reverse: the bit at which value k of a row starts. */
#define SMF_FRAGMENT_BIT(bits, k)                                                                            \
    ((k) / (128 / (bits)) * 128 + (k) % 8 / 2 * 32 + (k) % 2 * 16 + (k) % (128 / (bits)) / 8 * (bits))

/* Tensor cores apply the scales of NVFP4, MXFP4 and MXFP8 themselves. Those are bytes, in tiles of 128 rows
 * by 4 groups, and the tiles of 128 rows follow each other along k. The scales of padding are 0, which is the
 * smallest finite one in both formats. */
enum {
    SMF_SCALE_TILE_ROWS = 128,
    SMF_SCALE_TILE_GROUPS = 4,
    SMF_SCALE_TILE_BYTES = SMF_SCALE_TILE_ROWS * SMF_SCALE_TILE_GROUPS,
    SMF_SCALED_DEPTH_UNIT = 256, /* every row has scales for a multiple of this many values */
};

/* A scale's offset is the sum of these two. `groups` counts a row's, with their padding. */
#define SMF_SCALE_OF_ROW(row, groups)                                                                        \
    ((row) / SMF_SCALE_TILE_ROWS * SMF_SCALE_TILE_ROWS * (groups) + (row) % 32 * 16 +                        \
     (row) % SMF_SCALE_TILE_ROWS / 32 * SMF_SCALE_TILE_GROUPS)
#define SMF_SCALE_OF_GROUP(group)                                                                            \
    ((group) / SMF_SCALE_TILE_GROUPS * SMF_SCALE_TILE_BYTES + (group) % SMF_SCALE_TILE_GROUPS)

#endif
