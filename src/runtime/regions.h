/* Whether two strided tensors share a byte. */
#ifndef SMF_RUNTIME_REGIONS_H
#define SMF_RUNTIME_REGIONS_H

#include "ops/kind.h"

enum {
    SMF_MAX_AXES = SMF_MAX_RANK - 1
};

/* An axis with a count below 2 adds nothing. */
typedef struct smf_axis {
    int64_t count, stride_bytes;
} smf_axis;

/* Rows of packed bytes, repeated along the axes. */
typedef struct smf_region {
    const void *data;
    int64_t row_bytes;
    smf_axis axes[SMF_MAX_AXES];
} smf_region;

typedef enum smf_overlap {
    SMF_APART = 0, /* views that interleave, such as two ranges of columns, are apart too */
    SMF_OVERLAPPING,
    SMF_UNDECIDED, /* their strides would take too long to compare */
} smf_overlap;

smf_overlap smf_regions_overlap(const smf_region *a, const smf_region *b);

#endif
