// What an instruction's decoder calls: it takes the modifiers it knows, in any order, binds the
// operands left to right and sets parser->instruction.run. Whatever is left over is an error.
#ifndef SMF_SIM_PTX_DECODER_H
#define SMF_SIM_PTX_DECODER_H

#include "ptx/parser.h"

// An error that quotes the opcode.
void sim_refuse(sim_parser *parser, const char *format, ...) SIM_PRINTF(2);
void sim_need_target(sim_parser *parser, unsigned lowest);
void sim_need_version(sim_parser *parser, unsigned lowest);

// For what only the a and f targets of some major versions have. `targets` names those.
void sim_need_family(sim_parser *parser, unsigned first_major, unsigned last_major, const char *targets);

bool sim_take(sim_parser *parser, const char *modifier);
void sim_need(sim_parser *parser, const char *modifier);

// `choices` has spaces between them. Gives the position of the one taken, or -1.
int sim_take_any(sim_parser *parser, const char *choices);
unsigned sim_need_any(sim_parser *parser, const char *choices);

// Refuses by name the modifiers that PTX has and the simulator lacks.
void sim_refuse_any(sim_parser *parser, const char *choices);

// Takes a modifier such as m64n128k16.
void sim_need_shape(sim_parser *parser, unsigned *m, unsigned *n, unsigned *k);

// The first type not yet taken, or SIM_NO_TYPE.
sim_type sim_peek_type(const sim_parser *parser);

// Takes that type, which must be in the set `allowed`.
sim_type sim_need_type(sim_parser *parser, uint32_t allowed);

// The next argument, or NULL when there is none.
const sim_argument *sim_peek_argument(const sim_parser *parser);

typedef enum sim_use {
    SIM_READ = 0,
    SIM_WRITE = 1,
    SIM_MAY_BE_WIDER = 2, // the register may be wider than the type, as in ld, st and cvt
    SIM_MAY_BE_NEGATED = 4,
} sim_use;

// Binds a vector of `count` terms; for a count of 1 the braces are optional.
void sim_bind(sim_parser *parser, sim_type type, unsigned count, unsigned use);

static inline void sim_bind_result(sim_parser *parser, sim_type type) {
    sim_bind(parser, type, 1, SIM_WRITE);
}

static inline void sim_bind_source(sim_parser *parser, sim_type type) {
    sim_bind(parser, type, 1, SIM_READ);
}

// A result and then `sources` sources, all of one type.
void sim_bind_uniform(sim_parser *parser, sim_type type, unsigned sources);

// Binds `d|p` as two results; a missing p is discarded.
void sim_bind_result_pair(sim_parser *parser, sim_type type);

// Binds the base, with its displacement, and then that many coordinates.
void sim_bind_address(sim_parser *parser, sim_space space, unsigned coordinates);

// Binds the next argument, or a constant if there is none.
void sim_bind_optional(sim_parser *parser, sim_type type, uint64_t otherwise);
void sim_bind_constant(sim_parser *parser, sim_type type, uint64_t value);

// The size in bits of the next argument's register, or 0 if it is something else.
unsigned sim_peek_register_bits(const sim_parser *parser);

// Consumes an integer literal in [lowest, highest] without binding it.
int sim_need_literal(sim_parser *parser, int lowest, int highest);

void sim_bind_label(sim_parser *parser);
void sim_branch_to(sim_parser *parser, sim_text label);

// Consumes the name of a .branchtargets list, and gives its labels.
const sim_text *sim_need_branch_targets(sim_parser *parser, uint32_t *count);

#endif
