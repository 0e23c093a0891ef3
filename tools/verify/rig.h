/* One operation bound to a machine in every shape that its cases need. Kernels take n, k and the head counts
 * as arguments, so the same routes and code serve a narrowed shape. */
#ifndef SMF_VERIFY_RIG_H
#define SMF_VERIFY_RIG_H

#include "verify/cases.h"
#include "verify/machine.h"

#include <smforge/runtime.h>

enum {
    VERIFY_FEW_SMS = 4
};

typedef struct verify_rig {
    const verify_machine *machine;
    smf_context *few_sms, *all_sms; /* operation i has shape i; memory serves both */

    /* The weights of the last GEMM case, which the next one often shares. */
    void *weights;
    uint64_t layout; /* of packed ones */
    const verify_case *weights_of;
} verify_rig;

/* Gives narrow only those of the target's kernels that op uses, since binding loads all. Returns copies of
 * op's routes that refer to them. */
smf_route *verify_keep_routes(smf_arena *arena, const smf_target_plan *target, const smf_op_plan *op,
                              smf_target_plan *narrow);

/* Close the rig whether or not this succeeds. */
smf_status verify_rig_open(verify_rig *rig, const verify_machine *machine, const smf_plan *plan,
                           const smf_target_plan *target, const verify_cases *cases, smf_error *error);
void verify_rig_close(verify_rig *rig);

#endif
