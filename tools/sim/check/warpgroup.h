// The four warps of a warpgroup must execute the same wgmma and setmaxnreg instructions, with the same
// descriptors. They do so at their own pace: the first to come to one notes it, and the others compare.
#ifndef SMF_SIM_CHECK_WARPGROUP_H
#define SMF_SIM_CHECK_WARPGROUP_H

#include "machine/machine.h"

void sim_warpgroups_start(sim_block *block);

// Counts the current instruction once it gives SIM_NEXT. `descriptors` is NULL or has two.
sim_step sim_converge_warpgroup(sim_warp *warp, uint32_t mask, const uint64_t *descriptors);

// For a warp whose last lanes exit.
sim_step sim_leave_warpgroup(sim_warp *warp);

// For the accumulators and any fragments of A, as a wgmma is issued. False after a fault.
bool sim_claim_wgmma_registers(sim_warp *warp, const sim_operand *operands, unsigned count);

// False, after a fault, if the instruction reads an unfinished result or overwrites an operand.
bool sim_check_wgmma_registers(sim_warp *warp, const sim_instruction *instruction, uint32_t mask);

#endif
