/* How a kernel tells the host of a bad index in device memory. Plain C, included by both.
 *
 * Each operation has one 64-bit word, which is 0 while nothing is wrong. Kernels raise it with an atomic
 * maximum, so it holds one whole report, that of the lowest index, whichever thread comes first. */
#ifndef SMF_KERNELS_REPORT_LAYOUT_H
#define SMF_KERNELS_REPORT_LAYOUT_H

/* Stored engines hold these numbers. */
typedef enum smf_index_fault {
    SMF_INDEX_OK = 0,
    SMF_INDEX_POSITION = 1,      /* positions[index] is past the table */
    SMF_INDEX_SLOT = 2,          /* slots[index] is past the cache */
    SMF_INDEX_PAGE = 3,          /* a sequence's row of block_table names a page outside the cache */
    SMF_INDEX_LONG_LENGTH = 4,   /* kv_lengths[index] is past max_kv_len or the table's row */
    SMF_INDEX_SHORT_LENGTH = 5,  /* kv_lengths[index] is below the sequence's new tokens */
    SMF_INDEX_LONG_QUERY = 6,    /* a sequence has more new tokens than max_query_len */
    SMF_INDEX_QUERY_START = 7,   /* query_starts[index] falls, or lies outside 0 to tokens */
    SMF_INDEX_SPAN = 8,          /* span_ends[index] leaves the sequence, or the span's next token differs */
    SMF_INDEX_EXPERT = 9,        /* a token's row of expert_ids names an expert past the last */
    SMF_INDEX_STATE_SLOT = 10,   /* read_slots[index] or write_slots[index] is past the pool */
    SMF_INDEX_SHARED_STATE = 11, /* sequence index uses a slot that another one writes */
    SMF_INDEX_KEY = 12,          /* row index of indices is empty, out of order, or past its token */
} smf_index_fault;

/* From the top: SMF_REPORT_MAX_INDEX minus the index, the fault, and the bad value as an int32. */
enum {
    SMF_REPORT_INDEX_SHIFT = 36,
    SMF_REPORT_MAX_INDEX = (1 << 28) - 1,
    SMF_REPORT_FAULT_SHIFT = 32,
    SMF_REPORT_FAULT_MASK = 15,
};

#endif
