// Follows each register backwards from the blocks that read it to those that write it. That costs a step for
// each block in which it is live, where sets of all registers for all blocks would cost their product.
#include "ptx/flow.h"

#include "support/bits.h"

// A block in one of a register's two lists.
typedef struct mention {
    uint32_t block;
    uint32_t next; // 1 + the index of a mention, or 0
} mention;

// The heads of those lists: the blocks that read a value from outside, and those that write one.
typedef struct mentions {
    uint32_t reads, writes;
} mentions;

// Both are 1 + the last register for which it was so.
typedef struct block_marks {
    uint32_t written, live;
} block_marks;

typedef struct analysis {
    sim_parser *parser;
    const sim_basic_block *blocks;
    sim_lifetime *lifetimes;
    mentions *lists; // for each register
    SIM_LIST(mention) mentions;
    block_marks *marks;
    uint32_t *work;
} analysis;

static void cover(sim_lifetime *lifetime, uint32_t position) {
    lifetime->first = (uint32_t)sim_min(lifetime->first, position);
    lifetime->last = (uint32_t)sim_max(lifetime->last, position);
}

static bool starts_with(const analysis *state, uint32_t list, uint32_t block) {
    return list && state->mentions.items[list - 1].block == block;
}

static void note(analysis *state, uint32_t number, bool writes, uint32_t block, uint32_t position) {
    mentions *lists = &state->lists[number];
    uint32_t *list = writes ? &lists->writes : &lists->reads;
    cover(&state->lifetimes[number], position);
    if (state->parser->registers.items[number].role != SIM_VARIABLE ||
        starts_with(state, lists->writes, block) || starts_with(state, *list, block)) {
        return;
    }
    mention *added = SIM_APPEND(state->mentions);
    if (added) {
        *added = (mention){block, *list};
        *list = (uint32_t)state->mentions.count;
    } else {
        sim_parse_out_of_memory(state->parser);
    }
}

static void scan_instruction(analysis *state, uint32_t block, uint32_t position) {
    const sim_instruction *instruction = &state->parser->kernel->code.items[position];
    const sim_operand *operands = instruction->operands;
    note(state, instruction->guard, false, block, position);
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        // A guarded write, and wgmma's accumulators, keep part of the old value.
        if (!operands[i].written || (instruction->traits & (SIM_IS_GUARDED | SIM_IS_WGMMA))) {
            note(state, operands[i].at, false, block, position);
        }
    }
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        if (operands[i].written) {
            note(state, operands[i].at, true, block, position);
        }
    }
}

static void follow(const analysis *state, uint32_t number) {
    const mention *all = state->mentions.items;
    const uint32_t mark = number + 1;
    uint32_t count = 0;
    for (uint32_t at = state->lists[number].writes; at; at = all[at - 1].next) {
        state->marks[all[at - 1].block].written = mark;
    }
    for (uint32_t at = state->lists[number].reads; at; at = all[at - 1].next) {
        state->marks[all[at - 1].block].live = mark;
        state->work[count++] = all[at - 1].block;
    }
    sim_lifetime lifetime = state->lifetimes[number];
    for (uint32_t i = 0; i < count; i++) {
        cover(&lifetime, state->blocks[state->work[i]].first);
        SIM_EACH_ENTRY(edge, state->blocks, state->work[i]) {
            block_marks *from = &state->marks[edge / 2];
            cover(&lifetime, state->blocks[edge / 2].end - 1);
            state->parser->live_steps++;
            if (from->written != mark && from->live != mark) {
                from->live = mark;
                state->work[count++] = edge / 2;
            }
        }
    }
    state->lifetimes[number] = lifetime;
}

static void analyse(analysis *state, size_t block_count) {
    sim_parser *parser = state->parser;
    for (size_t number = 0; number < parser->registers.count; number++) {
        state->lifetimes[number] = (sim_lifetime){.first = SIM_NEVER_NAMED};
    }
    for (uint32_t block = 0; block < block_count; block++) {
        for (uint32_t position = state->blocks[block].first; position < state->blocks[block].end;
             position++) {
            scan_instruction(state, block, position);
        }
    }
    for (uint32_t number = 0; number < parser->registers.count && sim_parse_ok(parser); number++) {
        follow(state, number);
        if (parser->live_steps > SIM_MAX_LIVE_STEPS) {
            sim_parse_fail(parser,
                           "live registers cross between basic blocks more than %d times; split the module",
                           SIM_MAX_LIVE_STEPS);
        }
    }
}

bool sim_find_lifetimes(sim_parser *parser, const sim_flow *flow, sim_lifetime *lifetimes) {
    analysis state = {.parser = parser, .blocks = flow->blocks.items, .lifetimes = lifetimes};
    state.lists = calloc(parser->registers.count, sizeof *state.lists);
    state.marks = calloc(flow->blocks.count, sizeof *state.marks);
    state.work = calloc(flow->blocks.count, sizeof *state.work);
    if (state.lists && state.marks && state.work && SIM_EXTEND(state.mentions, 0)) {
        analyse(&state, flow->blocks.count);
    } else {
        sim_parse_out_of_memory(parser);
    }
    free(state.lists);
    free(state.mentions.items);
    free(state.marks);
    free(state.work);
    return sim_parse_ok(parser);
}
