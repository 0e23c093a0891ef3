/* The memory of a call's tensors. Every call checks it before anything is launched. */
#ifndef SMF_RUNTIME_REGIONS_H
#define SMF_RUNTIME_REGIONS_H

#include <smforge/runtime.h>

enum {
    SMF_MAX_AXES = 3,
    SMF_MAX_REGIONS = 20, /* of one call */
};

/* No tensor spans more elements, so sums of a few offsets in bytes cannot overflow. */
#define SMF_MAX_EXTENT (INT64_C(1) << 56)

typedef enum smf_access {
    SMF_READ = 0,
    SMF_WRITTEN,
    /* A cache, whose last axis counts pages. A call writes only some, so K and V may be two views of one pool
     * of pages, as long as the K and the V of each page are apart. */
    SMF_WRITTEN_BY_PAGE,
} smf_access;

/* Rows of packed bytes, along up to three axes from the inside out. */
typedef struct smf_region {
    const char *name;
    const void *data; /* NULL if the call has no such tensor */
    smf_access access;
    int group; /* if not 0, it may be the very same tensor as another of that group */
    int64_t row_bytes;
    struct {
        int64_t count, stride_bytes; /* an axis with a count below 2 adds nothing */
    } axes[SMF_MAX_AXES];
} smf_region;

typedef enum smf_overlap {
    SMF_APART = 0, /* views that interleave, such as two ranges of columns, are apart too */
    SMF_OVERLAPPING,
    SMF_UNDECIDED, /* their strides would take too long to compare */
} smf_overlap;

smf_overlap smf_regions_overlap(const smf_region *a, const smf_region *b);
/* Refuses a written region that overlaps another. */
smf_status smf_check_overlaps(const smf_op *op, const smf_region *regions, size_t count, smf_error *error);
/* That, and with check_pointers whether the driver says that it can reach each one. */
smf_status smf_check_regions(const smf_op *op, const smf_region *regions, size_t count, smf_error *error);

static inline smf_region smf_vector_region(const char *name, const void *data, smf_access access,
                                           int64_t count, size_t element_bytes) {
    return (smf_region){name, data, access, .row_bytes = count * (int64_t)element_bytes};
}

#endif
