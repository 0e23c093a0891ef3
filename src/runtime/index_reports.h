/* Bad indices in device memory, which only a kernel can see. kernels/report/layout.h has the reports' form.
 */
#ifndef SMF_RUNTIME_INDEX_REPORTS_H
#define SMF_RUNTIME_INDEX_REPORTS_H

#include <smforge/runtime.h>

#include <cuda.h>
#include <pthread.h>

typedef struct smf_index_reports {
    CUdeviceptr words;    /* one for each operation */
    uint64_t *copy;       /* of them, on the host */
    pthread_mutex_t lock; /* so that two threads that synchronise do not both get one report */
} smf_index_reports;

/* Each of these expects the context's CUDA context to be current. */

/* Leaves context->index_reports NULL if none of the target's kernels reports. Destroy after a failure too. */
smf_status smf_index_reports_create(smf_context *context, CUstream stream, smf_error *error);
void smf_index_reports_destroy(smf_context *context);
/* Fails with SMF_ERROR_ARGUMENT if a finished kernel has left a report, and clears every such report. */
smf_status smf_index_reports_take(const smf_context *context, smf_error *error);

#endif
