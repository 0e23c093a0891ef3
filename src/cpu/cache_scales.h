/* The scales of an fp8 KV cache, for the kinds that write and read one. */
#ifndef SMF_CPU_CACHE_SCALES_H
#define SMF_CPU_CACHE_SCALES_H

#include "base/error.h"

#include <smforge/op.h>

#include <float.h>

static inline float cache_scale(const float *scales, int64_t kv_head) {
    return scales ? scales[kv_head] : 1;
}

static inline smf_status check_cache_scales(const smf_op_desc *op, const char *name, const float *scales,
                                            smf_error *error) {
    for (int head = 0; scales && head < op->kv_heads; head++)
        if (!(scales[head] >= FLT_MIN && scales[head] <= FLT_MAX))
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "%s[%d] is %g; give a finite scale of at least 1.2e-38, or none for 1", name,
                            head, (double)scales[head]);
    return SMF_OK;
}

#endif
