// A kernel's control-flow graph, and the two analyses that use it.
#ifndef SMF_SIM_PTX_FLOW_H
#define SMF_SIM_PTX_FLOW_H

#include "ptx/program.h"

#define SIM_NO_BLOCK UINT32_MAX

typedef struct sim_basic_block {
    uint32_t first; // instructions [first, end)
    uint32_t end;
    uint32_t successors[2];
} sim_basic_block;

typedef struct sim_flow {
    SIM_LIST(sim_basic_block) blocks;
} sim_flow;

// Finds the blocks, and sets each instruction's loop depth, rank and flow traits.
// This and the last return false when memory runs out.
bool sim_flow_analyse(sim_flow *flow, sim_kernel *kernel);
void sim_flow_free(sim_flow *flow);

// Gives registers their places in a warp's file and rewrites the operands. PTX uses thousands of
// short-lived registers; sharing places among them keeps the file in the host's cache.
bool sim_allocate_registers(sim_kernel *kernel, const sim_flow *flow, sim_register *registers,
                            size_t register_count);

#endif
