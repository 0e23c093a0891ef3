// The state that the parts of the PTX reader share. After the first error every step does nothing
// harmful, so callers check once, at the end of a statement.
#ifndef SMF_SIM_PTX_PARSER_H
#define SMF_SIM_PTX_PARSER_H

#include "ptx/program.h"
#include "support/table.h"

typedef enum sim_symbol_kind {
    SIM_REGISTERS,
    SIM_PLACED,
    SIM_STATIC_SHARED,
    SIM_EXTERN_SHARED,
    SIM_BRANCH_TARGETS // `size` of the parser's branch_targets, from `value` on
} sim_symbol_kind;

typedef struct sim_symbol {
    sim_text name;
    sim_symbol_kind kind;
    sim_space space;
    uint64_t value; // the bits of a register, or the address of what is SIM_PLACED
    uint32_t size;  // bytes; for %r<N>, N
    uint32_t alignment;
    uint32_t shadowed; // 1 + the index of the symbol that had this name before, or 0
} sim_symbol;

// A label, or a branch to one.
typedef struct sim_label {
    sim_text name;
    uint32_t scope;
    uint32_t instruction;
} sim_label;

typedef enum sim_term_kind {
    SIM_TERM_REGISTER,
    SIM_TERM_INTEGER,
    SIM_TERM_F32,
    SIM_TERM_F64,
    SIM_TERM_DYNAMIC_SHARED,
    SIM_TERM_SINK,
    SIM_TERM_BRANCH_TARGETS, // the value is the index of its symbol
    SIM_TERM_NAME,           // neither register nor variable: a label, or a mistake
} sim_term_kind;

typedef struct sim_term {
    sim_term_kind kind;
    sim_space space; // of the variable whose address this is
    bool negated;
    uint64_t value;
    sim_text text;
} sim_term;

typedef enum sim_shape {
    SIM_SCALAR,
    SIM_PAIR,
    SIM_VECTOR,
    SIM_ADDRESS
} sim_shape;

// An address's terms are its base and then any coordinates.
typedef struct sim_argument {
    sim_shape shape;
    unsigned first_term;
    unsigned term_count;
    int64_t displacement;
} sim_argument;

// The instruction being decoded.
typedef struct sim_statement {
    sim_text opcode;
    sim_text modifiers[SIM_MAX_MODIFIERS]; // emptied as they are taken
    unsigned modifier_count;
    sim_argument arguments[SIM_MAX_ARGUMENTS];
    unsigned argument_count;
    unsigned next_argument;
    sim_term terms[SIM_MAX_TERMS];
    unsigned term_count;
} sim_statement;

typedef struct sim_parser {
    sim_lexer lexer;
    sim_error *error;
    uint32_t line; // where the current statement starts
    sim_module *module;
    sim_kernel *kernel;
    SIM_LIST(sim_symbol) symbols; // a stack, innermost last
    size_t outer_symbols;         // those that are not of the innermost scope
    sim_table names;              // 1 + the index of each name's innermost symbol
    sim_table
        used; // by this kernel: 1 + the number of each register and constant, and shared variables' addresses
    SIM_LIST(sim_register) registers;
    SIM_LIST(sim_label) labels;
    SIM_LIST(sim_label) branches;
    SIM_LIST(sim_text) branch_targets;
    SIM_LIST(uint32_t) scope_parents;
    uint32_t scope;
    uint32_t dynamic_alignment;
    uint32_t live_steps;
    sim_statement statement;
    sim_instruction instruction;
} sim_parser;

// parser.c. These three return false, or whether all is still well.
bool sim_parse_fail(sim_parser *parser, const char *format, ...) SIM_PRINTF(2);
bool sim_parse_out_of_memory(sim_parser *parser);
bool sim_parse_expect(sim_parser *parser, const char *spelling);
uint32_t sim_parse_count(sim_parser *parser, uint32_t limit);

static inline bool sim_parse_ok(const sim_parser *parser) {
    return parser->error->code == CUDA_SUCCESS;
}

// declarations.c
void sim_parse_registers(sim_parser *parser);
void sim_parse_variable(sim_parser *parser, sim_space space, bool external);

// Takes room for a variable at the end of a space, and returns its offset.
uint32_t sim_place_variable(sim_parser *parser, const sim_symbol *symbol, uint32_t *used, uint32_t limit);

// symbols.c
void sim_add_symbol(sim_parser *parser, sim_symbol symbol);
void sim_add_kernel_name(sim_parser *parser, sim_text name);

// The second takes what the first gave, and forgets the symbols added since.
size_t sim_open_symbols(sim_parser *parser);
void sim_close_symbols(sim_parser *parser, size_t outer_symbols);

void sim_resolve_name(sim_parser *parser, sim_term *term);
uint32_t sim_new_register(sim_parser *parser, unsigned bits);
uint32_t sim_preset_register(sim_parser *parser, sim_role role, uint64_t value, unsigned bits);

// labels.c
void sim_add_label(sim_parser *parser, sim_text name);
void sim_parse_branch_targets(sim_parser *parser, sim_text name);
void sim_resolve_branches(sim_parser *parser);

// statement.c
void sim_parse_instruction(sim_parser *parser, sim_token first);

// Ends the instruction being decoded, so that a statement can become several.
void sim_append_instruction(sim_parser *parser);

sim_term sim_parse_number(sim_parser *parser);
uint64_t sim_number_bits(const sim_term *number, sim_type type);

// The instruction set (isa/) provides these two.
void sim_decode(sim_parser *parser, sim_text name);
void sim_link_contractions(sim_parser *parser);

#endif
