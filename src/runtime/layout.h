/* The strides of a tensor whose innermost dimension is a packed row. */
#ifndef SMF_RUNTIME_LAYOUT_H
#define SMF_RUNTIME_LAYOUT_H

#include "runtime/call.h"

enum {
    SMF_MAX_AXES = 3
};

typedef struct smf_axis {
    const char *name; /* of its stride; NULL for no axis */
    int64_t *stride;
    int64_t count;
} smf_axis;

typedef struct smf_layout {
    const char *name;
    int64_t width;               /* of a row */
    smf_axis axes[SMF_MAX_AXES]; /* from the inside out */
} smf_layout;

/* These expect the call's arguments, by the name args. */
#define SMF_AXIS(stride, count)                                                                              \
    { #stride, &args->stride, count }
#define SMF_HEADS_LAYOUT(tensor, heads, width)                                                               \
    ((smf_layout){#tensor,                                                                                   \
                  width,                                                                                     \
                  {SMF_AXIS(tensor##_head_stride, heads), SMF_AXIS(tensor##_token_stride, args->tokens)}})
#define SMF_PAGES_LAYOUT(tensor, heads, width)                                                               \
    ((smf_layout){#tensor,                                                                                   \
                  width,                                                                                     \
                  {SMF_AXIS(tensor##_head_stride, heads), SMF_AXIS(tensor##_token_stride, args->page_size),  \
                   SMF_AXIS(tensor##_page_stride, args->pages)}})

/* Checks the strides. One of 0 packs its axis around the one before it. */
smf_status smf_layout_settle(const smf_op *op, const smf_layout *layout, smf_alignment alignment,
                             smf_error *error);
/* For a settled layout that gets written. */
smf_status smf_layout_check_disjoint(const smf_op *op, const smf_layout *layout, smf_error *error);
/* A size that kernels hold in 32 bits. */
smf_status smf_check_count(const smf_op *op, const char *name, int64_t count, smf_error *error);

#endif
