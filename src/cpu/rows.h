/* What the row operations share. Each task is one token. It walks a row in runs that are widened to f32 on
 * the stack. */
#ifndef SMF_CPU_ROWS_H
#define SMF_CPU_ROWS_H

#include "base/arithmetic.h"
#include "cpu/backend.h"

#include <smforge/memory.h>

enum {
    RUN = 512, /* even, and a multiple of SMF_CPU_LANES */
};

/* The values of a tensor from some element on. */
typedef struct view {
    char *bytes; /* NULL for a tensor that the call leaves out */
    smf_dtype dtype;
} view;

static inline view view_at(const void *base, smf_dtype dtype, int64_t offset) {
    return (view){base ? (char *)base + offset * (int64_t)smf_dtype_size(dtype) : NULL, dtype};
}

/* Reads the run that starts at `first` and ends by `end`, and gives its length. */
static inline int64_t read_run(const smf_cpu_job *work, view from, int64_t first, int64_t end,
                               float values[RUN]) {
    int64_t count = smf_min(RUN, end - first);
    work->kernels->widen(from.dtype, values, view_at(from.bytes, from.dtype, first).bytes, count);
    return count;
}

static inline void write_run(view to, int64_t first, const float *values, int64_t count) {
    smf_convert_from_f32(to.dtype, view_at(to.bytes, to.dtype, first).bytes, values, (size_t)count);
}

#endif
