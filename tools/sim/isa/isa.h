// The instruction set. Each file here holds one family: its handlers, its decoders and their table.
#ifndef SMF_SIM_ISA_ISA_H
#define SMF_SIM_ISA_ISA_H

#include "machine/lanes.h"
#include "ptx/decoder.h"

typedef struct sim_opcode {
    const char *name; // NULL ends a table
    void (*decode)(sim_parser *parser, unsigned variant);
    unsigned variant;
    unsigned lowest_target; // 0 if every target has it
    uint32_t types;         // if not 0, the row applies only when the first type is one of these
} sim_opcode;

extern const sim_opcode sim_float_opcodes[], sim_integer_opcodes[], sim_convert_opcodes[],
    sim_compare_opcodes[], sim_move_opcodes[], sim_memory_opcodes[], sim_atomic_opcodes[], sim_warp_opcodes[],
    sim_control_opcodes[], sim_barrier_opcodes[], sim_mbarrier_opcodes[], sim_copy_opcodes[],
    sim_matrix_opcodes[], sim_wgmma_opcodes[], sim_tcgen05_opcodes[];

// control.c
sim_handler sim_do_nothing;

// warp.c: waits for the lanes that the last operand names.
sim_handler sim_converge_members;

// memory.c
sim_space sim_take_space(sim_parser *parser);

// The same, where only shared memory will do.
sim_space sim_take_shared_space(sim_parser *parser);

// Takes a memory order and a scope. True if the access is then an atomic one.
bool sim_take_ordering(sim_parser *parser);

// Takes cache modifiers, which change nothing here. True if a policy operand follows the others.
bool sim_take_cache_hints(sim_parser *parser);

// Finds the space of each lane's address and calls `access` once for each space, with addresses in it.
typedef sim_step sim_space_access(sim_warp *warp, const sim_instruction *instruction, uint32_t mask,
                                  sim_space space, const uint64_t *addresses);
sim_step sim_access_by_space(sim_warp *warp, const sim_instruction *instruction, uint32_t mask,
                             const sim_operand *address, sim_space_access *access);

// mbarrier.c. NULL after a fault.
sim_mbarrier *sim_mbarrier_at(sim_warp *warp, unsigned lane, uint64_t shared_address);

// Counts arrivals and a change in the bytes awaited, and ends the phase if nothing is missing.
sim_step sim_mbarrier_update(sim_warp *warp, unsigned lane, sim_mbarrier *mbarrier, int64_t arrivals,
                             int64_t bytes);

// cp.async.mbarrier.arrive.
void sim_decode_arrive_after_copies(sim_parser *parser);

// bulk.c: cp.async.bulk and its forms.
void sim_decode_bulk(sim_parser *parser);

// tcgen05.c: refuses a target that lacks those instructions.
void sim_need_tcgen05(sim_parser *parser);

// copy.c: commit_group and wait_group for one kind of operation. False if this is neither.
bool sim_decode_group(sim_parser *parser, sim_agent_kind kind);

#endif
