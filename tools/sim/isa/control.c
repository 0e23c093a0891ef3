// Branches, exits, fences and hints.
#include "isa/isa.h"

#include "check/clock.h"
#include "check/warpgroup.h"

sim_step sim_do_nothing(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)warp, (void)instruction, (void)mask;
    return SIM_NEXT;
}

// The scheduler does the work.
static sim_step transfer(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)warp, (void)mask;
    return instruction->traits & SIM_IS_BRANCH ? SIM_BRANCH : SIM_EXIT;
}

static sim_step trap(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)instruction;
    return sim_fault(warp, sim_first_lane(mask), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

static void decode_branch(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_take(parser, "uni");
    sim_bind_label(parser);
    parser->instruction.traits |= SIM_IS_BRANCH;
    parser->instruction.run = transfer;
}

// The operands are the index, and the value of it that leads to this instruction's target.
static sim_step branch_on_index(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    const uint32_t *indices = sim_words(warp, &instruction->operands[0]);
    uint32_t wanted = *sim_words(warp, &instruction->operands[1]);
    warp->chosen_lanes = 0;
    SIM_EACH_LANE(lane, mask) {
        warp->chosen_lanes |= (uint32_t)(indices[lane] == wanted) << lane;
    }
    return warp->chosen_lanes ? SIM_BRANCH_CHOSEN : SIM_NEXT;
}

static sim_step index_out_of_range(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    unsigned lane = sim_first_lane(mask);
    return sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "out of bounds: brx.idx has no target %u",
                     sim_words(warp, &instruction->operands[0])[lane]);
}

// brx.idx becomes a conditional branch for each target, so that no basic block has more than two successors.
static void decode_indexed_branch(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_instruction *instruction = &parser->instruction;
    sim_need(parser, "idx");
    sim_take(parser, "uni");
    sim_bind_source(parser, SIM_U32);
    uint32_t count = 0;
    const sim_text *targets = sim_need_branch_targets(parser, &count);
    uint32_t traits = instruction->traits;
    instruction->traits |= SIM_IS_BRANCH | SIM_IS_GUARDED;
    instruction->run = branch_on_index;
    for (uint32_t i = 0; i < count && sim_parse_ok(parser); i++) {
        sim_bind_constant(parser, SIM_U32, i);
        sim_branch_to(parser, targets[i]);
        sim_append_instruction(parser);
        parser->statement.next_argument = 0;
        sim_bind_source(parser, SIM_U32);
    }
    parser->statement.next_argument = 2;
    instruction->traits = traits | SIM_IS_EXIT;
    instruction->run = index_out_of_range;
}

static void decode_exit(sim_parser *parser, unsigned is_trap) {
    sim_take(parser, "uni");
    parser->instruction.traits |= SIM_IS_EXIT;
    parser->instruction.run = is_trap ? trap : transfer;
}

static sim_step fence_proxy(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)instruction, (void)mask;
    sim_clock_fence_proxy(warp);
    return SIM_NEXT;
}

// Blocks on other host threads see global memory through the host's own ordering.
static sim_step fence_memory(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)warp, (void)instruction, (void)mask;
    atomic_thread_fence(memory_order_seq_cst);
    return SIM_NEXT;
}

static void decode_fence(sim_parser *parser, unsigned variant) {
    (void)variant;
    if (sim_take(parser, "proxy")) {
        sim_need_target(parser, 90);
        sim_need(parser, "async");
        parser->instruction.run = sim_take_space(parser) == SIM_GLOBAL ? sim_do_nothing : fence_proxy;
        return;
    }
    sim_take_ordering(parser);
    sim_need_target(parser, sim_take_any(parser, "mbarrier_init sc gl") == 0 ? 90 : 0);
    parser->instruction.run = fence_memory;
}

static sim_step await_dependency(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)instruction, (void)mask;
    warp->dependency_met_at = (uint32_t)sim_min(warp->dependency_met_at, warp->reached[SIM_THREADS]);
    return SIM_NEXT;
}

static void decode_dependency(sim_parser *parser, unsigned variant) {
    (void)variant;
    parser->instruction.run =
        sim_need_any(parser, "wait launch_dependents") == 0 ? await_dependency : sim_do_nothing;
}

static void decode_sleep(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_bind_source(parser, sim_need_type(parser, SIM_ONLY(U32)));
    parser->instruction.run = sim_do_nothing;
}

// The count is the new limit, and the mode says .inc.
static sim_step limit_registers(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    uint32_t now = warp->register_limit;
    uint32_t wanted = now ? instruction->count : 0;
    if (instruction->mode ? wanted < now : wanted > now) {
        return sim_fault(warp, sim_first_lane(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "setmaxnreg goes the wrong way, from %u registers to %u", now, wanted);
    }
    if (wanted > now + warp->block->spare_registers) {
        return sim_block_on(warp, SIM_AWAITS_REGISTERS);
    }
    sim_step step = sim_converge_warpgroup(warp, mask, NULL);
    if (step == SIM_NEXT) {
        warp->block->spare_registers = warp->block->spare_registers + now - wanted;
        warp->register_limit = wanted;
        warp->cluster->events++;
    }
    return step;
}

static void decode_register_limit(sim_parser *parser, unsigned variant) {
    (void)variant;
    if (!parser->module->suffix) {
        sim_refuse(parser, "needs an architecture-specific .target such as sm_90a");
    }
    sim_instruction *instruction = &parser->instruction;
    instruction->mode = (uint8_t)sim_need_any(parser, "dec inc");
    sim_need(parser, "sync");
    sim_need(parser, "aligned");
    sim_need_type(parser, SIM_ONLY(U32));
    instruction->count = (uint16_t)sim_need_literal(parser, 24, 256);
    if (instruction->count % 8) {
        sim_refuse(parser, "the register count must be a multiple of 8");
    }
    parser->kernel->largest_setmaxnreg =
        (uint32_t)sim_max(parser->kernel->largest_setmaxnreg, instruction->count);
    instruction->traits |= SIM_IS_SETMAXNREG;
    instruction->run = limit_registers;
}

const sim_opcode sim_control_opcodes[] = {
    {"bra", .decode = decode_branch},
    {"brx", .decode = decode_indexed_branch},
    {"ret", .decode = decode_exit},
    {"exit", .decode = decode_exit},
    {"trap", .decode = decode_exit, .variant = true},
    {"fence", .decode = decode_fence},
    {"membar", .decode = decode_fence},
    {"griddepcontrol", .decode = decode_dependency, .lowest_target = 90},
    {"nanosleep", .decode = decode_sleep},
    {"setmaxnreg", .decode = decode_register_limit, .lowest_target = 90},
    {0},
};
