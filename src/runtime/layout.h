/* The strides of a tensor whose innermost dimension is a packed row. */
#ifndef SMF_RUNTIME_LAYOUT_H
#define SMF_RUNTIME_LAYOUT_H

#include "runtime/call.h"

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
#define SMF_ROWS_LAYOUT(tensor, width, stride, count)                                                        \
    ((smf_layout){#tensor, width, {SMF_AXIS(stride, count)}})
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

/* The memory of a tensor with a settled layout. */
SMF_INLINE smf_region smf_layout_region(const smf_layout *layout, const void *data, smf_dtype dtype,
                                        smf_access access) {
    int64_t size = (int64_t)smf_dtype_size(dtype);
    smf_region region = smf_vector_region(layout->name, data, access, layout->width, (size_t)size);
    for (int i = 0; i < SMF_MAX_AXES && layout->axes[i].name; i++) {
        region.axes[i].count = layout->axes[i].count;
        region.axes[i].stride_bytes = *layout->axes[i].stride * size;
    }
    return region;
}

/* All that the caller lends, whether or not this call's route needs it. The CPU uses none. */
SMF_INLINE smf_region smf_workspace_region(const smf_op *op, const void *workspace, size_t bytes) {
    return smf_vector_region("workspace", op->context->cpu ? NULL : workspace, SMF_WRITTEN,
                             bytes < SMF_MAX_EXTENT ? (int64_t)bytes : SMF_MAX_EXTENT, 1);
}

/* A size that kernels hold in 32 bits. */
smf_status smf_check_count(const smf_op *op, const char *name, int64_t count, smf_error *error);

#endif
