// Linear-scan register allocation.
#include "ptx/flow.h"

#include "support/bits.h"

#define NONE UINT32_MAX

// Places are shared only within a class, so that a lane never overlaps another lane's value.
enum {
    NARROW,
    WIDE,
    PREDICATE,
    CLASSES
};
static const uint32_t class_words[CLASSES] = {SIM_LANES, 2 * SIM_LANES, 1};

typedef struct interval {
    uint32_t next_starting; // lists of the registers that start and end at one instruction
    uint32_t next_ending;
    bool fixed; // has a place of its own
} interval;

typedef struct allocator {
    sim_kernel *kernel;
    sim_register *registers;
    uint32_t register_count;
    sim_lifetime *lifetimes;
    interval *intervals;
    uint32_t words;
} allocator;

static unsigned class_of(const sim_register *named) {
    if (named->bits == 1) {
        return PREDICATE;
    }
    return named->bits == 64 ? WIDE : NARROW;
}

static uint32_t new_place(allocator *state, unsigned class) {
    uint32_t at = class == PREDICATE ? state->words : (uint32_t)sim_round_up(state->words, SIM_LANES);
    state->words = at + class_words[class];
    return at;
}

// wgmma goes on using its registers after it has been issued, so they share with nothing.
static void place_wgmma_operands(allocator *state) {
    for (size_t position = 0; position < state->kernel->code.count; position++) {
        const sim_instruction *instruction = &state->kernel->code.items[position];
        for (unsigned i = 0; (instruction->traits & SIM_IS_WGMMA) && i < instruction->operand_count; i++) {
            uint32_t number = instruction->operands[i].at;
            sim_register *named = &state->registers[number];
            if (named->role == SIM_VARIABLE && named->bits == 32 && !state->intervals[number].fixed) {
                state->intervals[number].fixed = true;
                named->at = new_place(state, NARROW);
            }
        }
    }
    state->kernel->wgmma_words = state->words;
}

static bool place_variables(allocator *state) {
    size_t length = state->kernel->code.count;
    uint32_t *starting = malloc((2 * length + 1) * sizeof *starting);
    if (!starting) {
        return false;
    }
    uint32_t *ending = starting + length;
    memset(starting, 0xFF, 2 * length * sizeof *starting);
    for (uint32_t number = 0; number < state->register_count; number++) {
        interval *range = &state->intervals[number];
        sim_lifetime lifetime = state->lifetimes[number];
        if (lifetime.first != SIM_NEVER_NAMED && !range->fixed &&
            state->registers[number].role == SIM_VARIABLE) {
            range->next_starting = starting[lifetime.first];
            range->next_ending = ending[lifetime.last];
            starting[lifetime.first] = ending[lifetime.last] = number;
        }
    }
    uint32_t retired[CLASSES] = {NONE, NONE, NONE}; // stacks of registers whose places are free
    for (size_t position = 0; position < length; position++) {
        for (uint32_t number = starting[position]; number != NONE;
             number = state->intervals[number].next_starting) {
            unsigned class = class_of(&state->registers[number]);
            uint32_t donor = retired[class];
            state->registers[number].at =
                donor == NONE ? new_place(state, class) : state->registers[donor].at;
            retired[class] = donor == NONE ? NONE : state->intervals[donor].next_starting;
        }
        for (uint32_t number = ending[position]; number != NONE;
             number = state->intervals[number].next_ending) {
            unsigned class = class_of(&state->registers[number]);
            state->intervals[number].next_starting = retired[class];
            retired[class] = number;
        }
    }
    free(starting);
    state->kernel->variable_words = state->words;
    return true;
}

static bool place_presets(allocator *state) {
    for (uint32_t number = 0; number < state->register_count; number++) {
        sim_register *named = &state->registers[number];
        if (named->role == SIM_VARIABLE) {
            continue;
        }
        named->at = new_place(state, class_of(named));
        sim_register *preset = SIM_APPEND(state->kernel->presets);
        if (!preset) {
            return false;
        }
        *preset = *named;
    }
    state->kernel->register_words = (uint32_t)sim_round_up(state->words, SIM_LANES);
    return true;
}

static void rewrite_operands(const allocator *state) {
    sim_kernel *kernel = state->kernel;
    for (size_t i = 0; i < kernel->operands.count; i++) {
        kernel->operands.items[i].at = state->registers[kernel->operands.items[i].at].at;
    }
    for (size_t i = 0; i < kernel->code.count; i++) {
        sim_instruction *instruction = &kernel->code.items[i];
        instruction->guard = state->registers[instruction->guard].at;
        for (unsigned j = 0; j < instruction->operand_count; j++) {
            if (instruction->operands[j].at < kernel->wgmma_words) {
                instruction->traits |= SIM_USES_WGMMA_REGISTER;
            }
        }
    }
}

static bool allocate(allocator *state, sim_parser *parser, const sim_flow *flow) {
    sim_kernel *kernel = state->kernel;
    if (!state->lifetimes || !state->intervals || !SIM_EXTEND(kernel->operands, 0)) {
        return false;
    }
    for (size_t i = 0; i < kernel->code.count; i++) {
        kernel->code.items[i].operands = kernel->operands.items + kernel->code.items[i].first_operand;
    }
    place_wgmma_operands(state);
    return sim_find_lifetimes(parser, flow, state->lifetimes) && place_variables(state) &&
           place_presets(state);
}

void sim_allocate_registers(sim_parser *parser, const sim_flow *flow) {
    allocator state = {.kernel = parser->kernel,
                       .registers = parser->registers.items,
                       .register_count = (uint32_t)parser->registers.count};
    state.lifetimes = calloc(state.register_count, sizeof *state.lifetimes);
    state.intervals = calloc(state.register_count, sizeof *state.intervals);
    if (allocate(&state, parser, flow)) {
        rewrite_operands(&state);
    } else {
        sim_parse_out_of_memory(parser); // unless there is an error already
    }
    free(state.lifetimes);
    free(state.intervals);
}
