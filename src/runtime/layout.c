#include "runtime/layout.h"

#include <inttypes.h>

smf_status smf_layout_settle(const smf_op *op, const smf_layout *layout, smf_alignment alignment,
                             smf_error *error) {
    int64_t packed = layout->width;
    for (const smf_axis *axis = layout->axes; axis < layout->axes + SMF_MAX_AXES && axis->name; axis++) {
        if (*axis->stride == 0)
            *axis->stride = packed;
        SMF_TRY(smf_check_stride(op, axis->name, *axis->stride, layout->width, SMF_MAX_EXTENT / axis->count,
                                 alignment.stride_mask, error));
        packed = *axis->stride * axis->count;
    }
    return SMF_OK;
}

/* Each axis must step over all that the axes with shorter strides span. */
smf_status smf_layout_check_disjoint(const smf_op *op, const smf_layout *layout, smf_error *error) {
    const smf_axis *axes = layout->axes;
    for (int i = 0; i < SMF_MAX_AXES && axes[i].name; i++) {
        int64_t stride = *axes[i].stride, span = layout->width;
        for (int j = 0; j < SMF_MAX_AXES && axes[j].name; j++)
            if (*axes[j].stride < stride || (*axes[j].stride == stride && j < i))
                span += (axes[j].count - 1) * *axes[j].stride;
        if (axes[i].count > 1 && span > stride)
            return SMF_REFUSE(op, error,
                              "with %s %" PRId64 ", rows of %s overlap; what it steps over spans %" PRId64
                              " elements",
                              axes[i].name, stride, layout->name, span);
    }
    return SMF_OK;
}

smf_status smf_check_count(const smf_op *op, const char *name, int64_t count, smf_error *error) {
    if (count >= 1 && count <= INT32_MAX)
        return SMF_OK;
    return SMF_REFUSE(op, error, "%s is %" PRId64 ", and must be from 1 to %d", name, count, INT32_MAX);
}
