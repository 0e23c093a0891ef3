#include "isa/isa.h"

void sim_decode(sim_parser *parser, sim_text name) {
    static const sim_opcode *const families[] = {
        sim_move_opcodes,    sim_float_opcodes,   sim_integer_opcodes,  sim_convert_opcodes,
        sim_compare_opcodes, sim_memory_opcodes,  sim_matrix_opcodes,   sim_control_opcodes,
        sim_warp_opcodes,    sim_barrier_opcodes, sim_mbarrier_opcodes, sim_copy_opcodes,
        sim_wgmma_opcodes,   sim_atomic_opcodes,  sim_tcgen05_opcodes};
    for (size_t i = 0; i < SIM_COUNT_OF(families); i++) {
        for (const sim_opcode *opcode = families[i]; opcode->name; opcode++) {
            if (sim_text_is(name, opcode->name) &&
                (!opcode->types || (opcode->types >> sim_peek_type(parser) & 1))) {
                sim_need_target(parser, opcode->lowest_target);
                opcode->decode(parser, opcode->variant);
                return;
            }
        }
    }
    sim_refuse(parser, "the simulator does not know this instruction");
}
