#include "ptx/decoder.h"

#include "support/bits.h"

void sim_refuse(sim_parser *parser, const char *format, ...) {
    if (sim_parse_ok(parser)) {
        sim_parse_fail(parser, "%.*s: ", SIM_TEXT_ARGUMENTS(parser->statement.opcode));
        va_list arguments;
        va_start(arguments, format);
        sim_error_append_list(parser->error, format, arguments);
        va_end(arguments);
    }
}

void sim_need_target(sim_parser *parser, unsigned lowest) {
    if (parser->module->target < lowest) {
        sim_refuse(parser, "needs .target sm_%u or higher, not sm_%u", lowest, parser->module->target);
    }
}

void sim_need_version(sim_parser *parser, unsigned lowest) {
    if (parser->module->version < lowest) {
        sim_refuse(parser, "needs .version %u.%u or later", lowest / 10, lowest % 10);
    }
}

void sim_need_family(sim_parser *parser, unsigned first_major, unsigned last_major, const char *targets) {
    const sim_module *module = parser->module;
    if (!module->suffix || module->target / 10 < first_major || module->target / 10 > last_major) {
        sim_refuse(parser, "needs an a or f .target of %s, not sm_%u%.1s", targets, module->target,
                   &module->suffix);
    }
    sim_need_version(parser, module->suffix == 'f' ? 88 : 86);
}

void sim_refuse_any(sim_parser *parser, const char *choices) {
    int position = sim_take_any(parser, choices);
    for (int i = 0; i < position; i++) {
        choices += strcspn(choices, " ") + 1;
    }
    if (position >= 0) {
        sim_refuse(parser, "the simulator does not have .%.*s", (int)strcspn(choices, " "), choices);
    }
}

int sim_take_any(sim_parser *parser, const char *choices) {
    sim_statement *statement = &parser->statement;
    for (int position = 0; *choices; position++) {
        sim_text choice = {choices, (int)strcspn(choices, " ")};
        for (unsigned i = 0; i < statement->modifier_count; i++) {
            if (sim_text_equals(statement->modifiers[i], choice)) {
                statement->modifiers[i].length = 0;
                return position;
            }
        }
        choices += choice.length + (choices[choice.length] == ' ');
    }
    return -1;
}

unsigned sim_need_any(sim_parser *parser, const char *choices) {
    int position = sim_take_any(parser, choices);
    if (position < 0) {
        sim_refuse(parser, "the simulator needs %s: %s",
                   strchr(choices, ' ') ? "one of these modifiers" : "this modifier", choices);
        return 0;
    }
    return (unsigned)position;
}

bool sim_take(sim_parser *parser, const char *modifier) {
    return sim_take_any(parser, modifier) >= 0;
}

void sim_need(sim_parser *parser, const char *modifier) {
    sim_need_any(parser, modifier);
}

static bool read_extent(const char **at, char letter, unsigned *extent) {
    if ((*at)[0] != letter || (*at)[1] < '1' || (*at)[1] > '9') {
        return false;
    }
    char *end = NULL;
    *extent = (unsigned)sim_min(strtoul(*at + 1, &end, 10), UINT16_MAX);
    *at = end;
    return true;
}

void sim_need_shape(sim_parser *parser, unsigned *m, unsigned *n, unsigned *k) {
    for (unsigned i = 0; i < parser->statement.modifier_count; i++) {
        sim_text *modifier = &parser->statement.modifiers[i];
        const char *at = modifier->start;
        if (read_extent(&at, 'm', m) && read_extent(&at, 'n', n) && read_extent(&at, 'k', k) &&
            at == modifier->start + modifier->length) {
            modifier->length = 0;
            return;
        }
    }
    *m = *n = *k = 0;
    sim_refuse(parser, "the shape is missing");
}

static unsigned first_type_modifier(const sim_statement *statement) {
    unsigned i = 0;
    while (i < statement->modifier_count && sim_type_named(statement->modifiers[i]) == SIM_NO_TYPE) {
        i++;
    }
    return i;
}

sim_type sim_peek_type(const sim_parser *parser) {
    unsigned i = first_type_modifier(&parser->statement);
    return i < parser->statement.modifier_count ? sim_type_named(parser->statement.modifiers[i])
                                                : SIM_NO_TYPE;
}

sim_type sim_need_type(sim_parser *parser, uint32_t allowed) {
    sim_type type = sim_peek_type(parser);
    if (!(allowed >> type & 1)) {
        sim_refuse(parser, "a type is missing, or is one that the simulator does not take here");
        return (sim_type)__builtin_ctz(allowed);
    }
    parser->statement.modifiers[first_type_modifier(&parser->statement)].length = 0;
    return type;
}

const sim_argument *sim_peek_argument(const sim_parser *parser) {
    const sim_statement *statement = &parser->statement;
    bool exists = sim_parse_ok(parser) && statement->next_argument < statement->argument_count;
    return exists ? &statement->arguments[statement->next_argument] : NULL;
}

static const sim_argument *take_argument(sim_parser *parser) {
    const sim_argument *argument = sim_peek_argument(parser);
    if (!argument) {
        sim_refuse(parser, "an operand is missing");
    }
    parser->statement.next_argument++;
    return argument;
}

static const sim_term *first_term(const sim_parser *parser, const sim_argument *argument) {
    return &parser->statement.terms[argument->first_term];
}

unsigned sim_peek_register_bits(const sim_parser *parser) {
    const sim_argument *argument = sim_peek_argument(parser);
    bool is_register = argument && first_term(parser, argument)->kind == SIM_TERM_REGISTER;
    return is_register ? parser->registers.items[first_term(parser, argument)->value].bits : 0;
}

static void add_operand(sim_parser *parser, sim_operand operand) {
    sim_operand *added = sim_parse_ok(parser) ? SIM_APPEND(parser->kernel->operands) : NULL;
    if (!added) {
        sim_parse_out_of_memory(parser);
        return;
    }
    *added = operand;
    added->bits = parser->registers.items[operand.at].bits;
}

static void check_register(sim_parser *parser, const sim_term *term, unsigned bits, unsigned use) {
    const sim_register *named = &parser->registers.items[term->value];
    bool may_be_wider = (use & SIM_MAY_BE_WIDER) || (named->role == SIM_SPECIAL && bits == 16);
    if (named->bits != bits && !(may_be_wider && named->bits > bits)) {
        sim_refuse(parser, "%.*s has %u bits where %u are needed", SIM_TEXT_ARGUMENTS(term->text),
                   named->bits, bits);
    }
    if (named->role == SIM_SPECIAL && named->value >= SIM_CLUSTERID_X &&
        named->value <= SIM_CLUSTER_NCTARANK) {
        sim_need_target(parser, 90);
    }
    if ((use & SIM_WRITE) && named->role != SIM_VARIABLE) {
        sim_refuse(parser, "%.*s is read-only", SIM_TEXT_ARGUMENTS(term->text));
    }
}

static uint32_t register_for(sim_parser *parser, const sim_term *term, sim_type type, unsigned use) {
    unsigned bits = sim_types[type].bits;
    if (term->kind == SIM_TERM_REGISTER) {
        check_register(parser, term, bits, use);
        return (uint32_t)term->value;
    }
    if (term->kind == SIM_TERM_NAME || term->kind == SIM_TERM_BRANCH_TARGETS) {
        sim_refuse(parser, "unknown name %.*s", SIM_TEXT_ARGUMENTS(term->text));
    } else if ((term->kind == SIM_TERM_SINK) != ((use & SIM_WRITE) != 0)) {
        sim_refuse(parser, "%.*s cannot be %s", SIM_TEXT_ARGUMENTS(term->text),
                   use & SIM_WRITE ? "written" : "read");
    }
    if (term->kind == SIM_TERM_SINK) {
        return sim_new_register(parser, bits);
    }
    sim_role role = term->kind == SIM_TERM_DYNAMIC_SHARED ? SIM_DYNAMIC_SHARED
                    : term->space == SIM_SHARED           ? SIM_SHARED_ADDRESS
                                                          : SIM_CONSTANT;
    return sim_preset_register(parser, role, sim_number_bits(term, type), bits);
}

static void bind_term(sim_parser *parser, sim_term term, int64_t displacement, sim_type type, unsigned use) {
    if (term.negated && !(use & SIM_MAY_BE_NEGATED)) {
        sim_refuse(parser, "%.*s cannot be negated", SIM_TEXT_ARGUMENTS(term.text));
    }
    uint32_t number = register_for(parser, &term, type, use);
    add_operand(parser,
                (sim_operand){displacement, number, .written = use & SIM_WRITE, .negated = term.negated});
}

void sim_bind(sim_parser *parser, sim_type type, unsigned count, unsigned use) {
    const sim_argument *argument = take_argument(parser);
    if (!argument) {
        return;
    }
    if ((argument->shape != SIM_VECTOR && argument->shape != SIM_SCALAR) || argument->term_count != count) {
        sim_refuse(parser, "operand %u must be %u value%s", parser->statement.next_argument, count,
                   count == 1 ? "" : "s");
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        sim_term term = first_term(parser, argument)[i];
        if (argument->displacement != 0 && term.kind == SIM_TERM_REGISTER) {
            sim_refuse(parser, "only an address may add to a register");
            return;
        }
        term.value += (uint64_t)argument->displacement;
        bind_term(parser, term, 0, type, use);
    }
}

void sim_bind_uniform(sim_parser *parser, sim_type type, unsigned sources) {
    sim_bind_result(parser, type);
    for (unsigned i = 0; i < sources; i++) {
        sim_bind_source(parser, type);
    }
}

void sim_bind_result_pair(sim_parser *parser, sim_type type) {
    const sim_argument *argument = sim_peek_argument(parser);
    if (argument && argument->shape == SIM_PAIR) {
        take_argument(parser);
        bind_term(parser, first_term(parser, argument)[0], 0, type, SIM_WRITE);
        bind_term(parser, first_term(parser, argument)[1], 0, SIM_PRED, SIM_WRITE);
    } else {
        sim_bind_result(parser, type);
        bind_term(parser, (sim_term){.kind = SIM_TERM_SINK}, 0, SIM_PRED, SIM_WRITE);
    }
}

void sim_bind_address(sim_parser *parser, sim_space space, unsigned coordinates) {
    bool narrow = space > SIM_GLOBAL && sim_peek_register_bits(parser) == 32;
    const sim_argument *argument = take_argument(parser);
    if (!argument) {
        return;
    }
    if (argument->shape != SIM_ADDRESS || argument->term_count != 1 + coordinates) {
        sim_refuse(parser, "operand %u must be an address with %u coordinates",
                   parser->statement.next_argument, coordinates);
        return;
    }
    const sim_term *terms = first_term(parser, argument);
    uint64_t window = space == SIM_GENERIC ? sim_window(terms[0].space) : 0;
    bind_term(parser, terms[0], (int64_t)((uint64_t)argument->displacement + window),
              narrow ? SIM_U32 : SIM_U64, SIM_READ);
    for (unsigned i = 1; i <= coordinates; i++) {
        bind_term(parser, terms[i], 0, SIM_S32, SIM_READ);
    }
}

void sim_bind_constant(sim_parser *parser, sim_type type, uint64_t value) {
    bind_term(parser, (sim_term){.kind = SIM_TERM_INTEGER, .value = value}, 0, type, SIM_READ);
}

void sim_bind_optional(sim_parser *parser, sim_type type, uint64_t otherwise) {
    if (sim_peek_argument(parser)) {
        sim_bind_source(parser, type);
    } else {
        sim_bind_constant(parser, type, otherwise);
    }
}

int sim_need_literal(sim_parser *parser, int lowest, int highest) {
    const sim_argument *argument = take_argument(parser);
    if (!argument) {
        return lowest;
    }
    const sim_term *term = first_term(parser, argument);
    int64_t value = (int64_t)(term->value + (uint64_t)argument->displacement);
    if (argument->shape != SIM_SCALAR || term->kind != SIM_TERM_INTEGER || value < lowest ||
        value > highest) {
        sim_refuse(parser, "operand %u must be an integer from %d to %d", parser->statement.next_argument,
                   lowest, highest);
        return lowest;
    }
    return (int)value;
}

void sim_branch_to(sim_parser *parser, sim_text label) {
    sim_label *branch = SIM_APPEND(parser->branches);
    if (!branch) {
        sim_parse_out_of_memory(parser);
        return;
    }
    *branch = (sim_label){label, parser->scope, (uint32_t)parser->kernel->code.count};
}

void sim_bind_label(sim_parser *parser) {
    const sim_argument *argument = take_argument(parser);
    if (argument) {
        sim_branch_to(parser, first_term(parser, argument)->text);
    }
}

const sim_text *sim_need_branch_targets(sim_parser *parser, uint32_t *count) {
    const sim_argument *argument = take_argument(parser);
    if (!argument || first_term(parser, argument)->kind != SIM_TERM_BRANCH_TARGETS) {
        sim_refuse(parser, "needs the label of an earlier .branchtargets");
        *count = 0;
        return NULL;
    }
    const sim_symbol *list = &parser->symbols.items[first_term(parser, argument)->value];
    *count = list->size;
    return &parser->branch_targets.items[list->value];
}
