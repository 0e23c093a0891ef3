// The syntax of one instruction. What it means is for the instruction set's decoders to say.
#include "ptx/decoder.h"

#include "support/bits.h"

// number = "-"? (integer | float)
sim_term sim_parse_number(sim_parser *parser) {
    bool negative = sim_lexer_accept(&parser->lexer, "-");
    sim_token token = sim_lexer_take(&parser->lexer);
    sim_term term = {.kind = SIM_TERM_INTEGER, .text = token.text};
    if (token.kind == SIM_TOKEN_INTEGER) {
        term.value = negative ? 0 - token.value : token.value;
    } else if (token.kind == SIM_TOKEN_F32 || token.kind == SIM_TOKEN_F64) {
        term.kind = token.kind == SIM_TOKEN_F32 ? SIM_TERM_F32 : SIM_TERM_F64;
        term.value = token.value ^ (uint64_t)negative << (token.kind == SIM_TOKEN_F32 ? 31 : 63);
    } else {
        sim_parse_fail(parser, "expected an operand, not '%.*s'", SIM_TEXT_ARGUMENTS(token.text));
    }
    return term;
}

uint64_t sim_number_bits(const sim_term *number, sim_type type) {
    unsigned bits = sim_types[type].bits;
    if (type == SIM_PRED) {
        return number->value ? SIM_ALL_LANES : 0;
    }
    if (number->kind == SIM_TERM_F64 && bits == 32) {
        return sim_float_bits((float)sim_double(number->value));
    }
    if (number->kind == SIM_TERM_F32 && bits == 64) {
        return sim_double_bits(sim_float((uint32_t)number->value));
    }
    return number->value & sim_low_bits(bits);
}

// term = "!"? (name | number)
static void parse_term(sim_parser *parser, sim_argument *argument) {
    sim_statement *statement = &parser->statement;
    bool negated = sim_lexer_accept(&parser->lexer, "!");
    sim_term term = {0};
    if (parser->lexer.token.kind == SIM_TOKEN_WORD) {
        term.text = sim_lexer_take(&parser->lexer).text;
        sim_resolve_name(parser, &term);
    } else {
        term = sim_parse_number(parser);
    }
    term.negated = negated;
    if (statement->term_count == SIM_MAX_TERMS) {
        sim_parse_fail(parser, "there are too many operands");
        return;
    }
    statement->terms[statement->term_count++] = term;
    argument->term_count++;
}

// vector = "{" term ("," term)* "}", its brace already read
static void parse_vector(sim_parser *parser, sim_argument *argument) {
    do {
        parse_term(parser, argument);
    } while (sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, ","));
    sim_parse_expect(parser, "}");
}

// displacement = ("+" number | "-" integer)*
static void parse_displacement(sim_parser *parser, sim_argument *argument) {
    uint64_t sum = 0;
    while (sim_parse_ok(parser) &&
           (sim_lexer_accept(&parser->lexer, "+") || sim_text_is(parser->lexer.token.text, "-"))) {
        sum += sim_parse_number(parser).value;
    }
    argument->displacement = (int64_t)sum;
}

// argument = vector | "[" term displacement ("," vector)? "]" | term "|" term | term displacement
static void parse_argument(sim_parser *parser, sim_argument *argument) {
    sim_lexer *lexer = &parser->lexer;
    *argument = (sim_argument){.shape = SIM_SCALAR, .first_term = parser->statement.term_count};
    if (sim_lexer_accept(lexer, "{")) {
        argument->shape = SIM_VECTOR;
        parse_vector(parser, argument);
        return;
    }
    bool is_address = sim_lexer_accept(lexer, "[");
    parse_term(parser, argument);
    parse_displacement(parser, argument);
    if (is_address) {
        argument->shape = SIM_ADDRESS;
        if (sim_lexer_accept(lexer, ",") && sim_parse_expect(parser, "{")) {
            parse_vector(parser, argument);
        }
        sim_parse_expect(parser, "]");
    } else if (sim_lexer_accept(lexer, "|")) {
        argument->shape = SIM_PAIR;
        parse_term(parser, argument);
    }
}

// arguments = (argument ("," argument)*)? ";"
static void parse_arguments(sim_parser *parser) {
    sim_statement *statement = &parser->statement;
    if (sim_lexer_accept(&parser->lexer, ";")) {
        return;
    }
    do {
        if (statement->argument_count == SIM_MAX_ARGUMENTS) {
            sim_parse_fail(parser, "there are too many operands");
            return;
        }
        parse_argument(parser, &statement->arguments[statement->argument_count++]);
    } while (sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, ","));
    sim_parse_expect(parser, ";");
}

// Splits the opcode at its dots, and returns the part before the first.
static sim_text split_opcode(sim_parser *parser) {
    sim_statement *statement = &parser->statement;
    sim_text name = {statement->opcode.start, 0};
    sim_text *part = &name;
    for (int i = 0; i < statement->opcode.length; i++) {
        if (statement->opcode.start[i] != '.') {
            part->length++;
        } else if (statement->modifier_count == SIM_MAX_MODIFIERS) {
            sim_parse_fail(parser, "there are too many modifiers");
        } else {
            part = &statement->modifiers[statement->modifier_count++];
            *part = (sim_text){statement->opcode.start + i + 1, 0};
        }
    }
    return name;
}

// guard = "@" "!"? name, its mark already read
static void parse_guard(sim_parser *parser) {
    sim_instruction *instruction = &parser->instruction;
    instruction->guard_flip = sim_lexer_accept(&parser->lexer, "!") ? SIM_ALL_LANES : 0;
    sim_term term = {.text = sim_lexer_take(&parser->lexer).text};
    sim_resolve_name(parser, &term);
    if (!sim_parse_ok(parser) || term.kind != SIM_TERM_REGISTER ||
        parser->registers.items[term.value].bits != 1) {
        sim_parse_fail(parser, "%.*s is not a predicate", SIM_TEXT_ARGUMENTS(term.text));
    }
    instruction->guard = (uint32_t)term.value;
    instruction->traits |= SIM_IS_GUARDED;
}

static void reject_leftovers(sim_parser *parser) {
    const sim_statement *statement = &parser->statement;
    for (unsigned i = 0; i < statement->modifier_count; i++) {
        if (statement->modifiers[i].length > 0) {
            sim_refuse(parser, "the simulator does not take .%.*s here",
                       SIM_TEXT_ARGUMENTS(statement->modifiers[i]));
        }
    }
    if (statement->next_argument < statement->argument_count) {
        sim_refuse(parser, "there are too many operands");
    }
}

void sim_append_instruction(sim_parser *parser) {
    sim_kernel *kernel = parser->kernel;
    if (kernel->code.count + 1 == 1U << SIM_INSTRUCTION_BITS) {
        sim_parse_fail(parser, "a kernel has more than %zu instructions", kernel->code.count);
        return;
    }
    sim_instruction *added = SIM_APPEND(kernel->code);
    if (!added) {
        sim_parse_out_of_memory(parser);
        return;
    }
    *added = parser->instruction;
    added->operand_count = (uint16_t)(kernel->operands.count - added->first_operand);
    if (added->traits & SIM_IS_COUNTED) {
        added->target = kernel->counted_instructions++;
    }
    kernel->traits |= added->traits;
    parser->instruction.first_operand = (uint32_t)kernel->operands.count;
}

// instruction = guard? opcode arguments
void sim_parse_instruction(sim_parser *parser, sim_token first) {
    sim_statement *statement = &parser->statement;
    statement->modifier_count = statement->argument_count = statement->next_argument = statement->term_count =
        0;
    parser->instruction =
        (sim_instruction){.line = parser->line, .first_operand = (uint32_t)parser->kernel->operands.count};
    if (sim_text_is(first.text, "@")) {
        parse_guard(parser);
        first = sim_lexer_take(&parser->lexer);
    } else {
        parser->instruction.guard = sim_preset_register(parser, SIM_CONSTANT, SIM_ALL_LANES, 1);
    }
    if (first.kind != SIM_TOKEN_WORD || first.text.start[0] == '.') {
        sim_parse_fail(parser, "expected an instruction, not '%.*s'", SIM_TEXT_ARGUMENTS(first.text));
    }
    statement->opcode = first.text;
    sim_text name = split_opcode(parser);
    parse_arguments(parser);
    if (sim_parse_ok(parser)) {
        sim_decode(parser, name);
        reject_leftovers(parser);
    }
    if (sim_parse_ok(parser)) {
        sim_append_instruction(parser);
    }
}
