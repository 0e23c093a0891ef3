// A kernel's control-flow graph, and the two analyses that use it.
#ifndef SMF_SIM_PTX_FLOW_H
#define SMF_SIM_PTX_FLOW_H

#include "ptx/parser.h"

#define SIM_NO_BLOCK UINT32_MAX

typedef struct sim_basic_block {
    uint32_t first; // instructions [first, end)
    uint32_t end;
    uint32_t successors[2];
    uint32_t first_entry; // a list of the edges that lead here; an edge is 2 * block + successor
    uint32_t next_entry[2];
} sim_basic_block;

typedef struct sim_flow {
    SIM_LIST(sim_basic_block) blocks;
} sim_flow;

#define SIM_EACH_ENTRY(edge, blocks, block)                                                                  \
    for (uint32_t edge = (blocks)[block].first_entry; (edge) != SIM_NO_BLOCK;                                \
         (edge) = (blocks)[(edge) / 2].next_entry[(edge) % 2])

// Finds the blocks of the parser's kernel, and sets each instruction's loop depth, rank and flow traits.
bool sim_flow_analyse(sim_parser *parser, sim_flow *flow);
void sim_flow_free(sim_flow *flow);

// Gives registers their places in a warp's file and rewrites the operands. PTX uses thousands of
// short-lived registers; sharing places among them keeps the file in the host's cache.
void sim_allocate_registers(sim_parser *parser, const sim_flow *flow);

#define SIM_NEVER_NAMED UINT32_MAX

// The instructions [first, last] take in all at which the register is live.
typedef struct sim_lifetime {
    uint32_t first; // or SIM_NEVER_NAMED
    uint32_t last;
} sim_lifetime;

// Fills one for each of the parser's registers. False after an error.
bool sim_find_lifetimes(sim_parser *parser, const sim_flow *flow, sim_lifetime *lifetimes);

#endif
