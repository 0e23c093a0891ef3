/* The internal interface, part 3: calling an operation of any kind, and the driver behind a context. args is
 * always the struct of the operation's kind. */
#ifndef SMF_INTERNAL_CALLS_H
#define SMF_INTERNAL_CALLS_H

#include "device/driver.h"
#include "engine/scope.h"
#include "gemm/grouped/layout.h"
#include "internal/engines.h"

enum {
    SMF_WORKSPACE_ALIGNMENT = 256
};

/* In place of a route's index: the call takes the first route that matches, as the public calls do. */
#define SMF_DISPATCH SIZE_MAX

const smf_op_plan *smf_op_plan_of(const smf_op *op);
const smf_shapes *smf_op_shapes(const smf_op *op);

/* Takes the route of that index whatever its rows say. If its `when` does not hold, this fails with
 * SMF_ERROR_UNSUPPORTED and launches nothing. */
smf_status smf_call_on_route(const smf_op *op, size_t index, const void *args, smf_error *error);
smf_status smf_route_workspace_bytes(const smf_op *op, size_t index, const smf_call_shape *given,
                                     size_t *bytes, smf_error *error);
/* An ordinary call whose messages name the operands by their Python keywords. */
smf_status smf_call_by_keywords(const smf_op *op, const void *args, smf_error *error);

/* Fills device memory with zeros, in the stream's order. */
smf_status smf_gpu_clear(const smf_context *context, void *memory, size_t bytes, CUstream stream,
                         smf_error *error);

/* Calls work(data) once on each of several threads, and returns when all have finished. This is OpenMP's
 * GOMP_parallel, for which 0 threads means its default number. */
typedef void smf_thread_team(void (*work)(void *), void *data, unsigned threads, unsigned flags);
/* Makes a CPU context run on another library's threads, since two pools that spin while they wait slow each
 * other down. Call it before any launch. It does nothing to a GPU context. */
void smf_context_borrow_threads(smf_context *context, smf_thread_team *team, unsigned threads);

/* Checks the values of the operands that hold indices, in host memory, as a call on the CPU does first. Its
 * messages leave out the operation's name. */
smf_status smf_cpu_check_indices(const smf_op_desc *op, const void *args, smf_error *error);
/* A GEMM of m rows on the CPU holds at most this many rows of x in f32. */
int64_t smf_cpu_gemm_packed_rows(int64_t m);

#endif
