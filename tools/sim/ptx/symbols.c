// Declarations of registers and variables, and what names stand for.
#include "ptx/parser.h"

#include "support/bits.h"

enum {
    MAX_REGISTERS = 1 << 20,
    MAX_SYMBOLS = 1 << 14,
    MAX_VARIABLE_BYTES = 1 << 24,
    MAX_STATIC_SHARED = 48 * 1024,
    MAX_LOCAL = 512 * 1024,
    MAX_PARAMETERS = 32764,
};

static uint32_t add_registers(sim_parser *parser, unsigned bits, uint32_t count) {
    size_t first = parser->registers.count;
    if (first + count > MAX_REGISTERS) {
        return sim_parse_fail(parser, "a kernel has more than %d registers", MAX_REGISTERS);
    }
    sim_register *added = SIM_EXTEND(parser->registers, count);
    if (!added) {
        return sim_parse_out_of_memory(parser);
    }
    for (uint32_t i = 0; i < count; i++) {
        added[i].bits = (uint8_t)bits;
    }
    return (uint32_t)first;
}

uint32_t sim_new_register(sim_parser *parser, unsigned bits) {
    return add_registers(parser, bits, 1);
}

uint32_t sim_preset_register(sim_parser *parser, sim_role role, uint64_t value, unsigned bits) {
    // Looking only at recent ones keeps reading linear; a repeat costs one more register.
    enum {
        SEARCHED = 1024
    };
    size_t count = parser->preset_numbers.count;
    for (size_t i = count > SEARCHED ? count - SEARCHED : 0; i < count; i++) {
        const sim_register *known = &parser->registers.items[parser->preset_numbers.items[i]];
        if (known->value == value && known->role == role && known->bits == bits) {
            return parser->preset_numbers.items[i];
        }
    }
    uint32_t number = sim_new_register(parser, bits);
    uint32_t *entry = sim_parse_ok(parser) ? SIM_APPEND(parser->preset_numbers) : NULL;
    if (!entry) {
        return sim_parse_out_of_memory(parser);
    }
    parser->registers.items[number].role = (uint8_t)role;
    parser->registers.items[number].value = value;
    *entry = number;
    return number;
}

static void add_symbol(sim_parser *parser, sim_symbol symbol) {
    if (parser->symbols.count == MAX_SYMBOLS) {
        sim_parse_fail(parser, "more than %d names are in scope", MAX_SYMBOLS);
        return;
    }
    sim_symbol *added = SIM_APPEND(parser->symbols);
    if (added) {
        *added = symbol;
    } else {
        sim_parse_out_of_memory(parser);
    }
}

static sim_type parse_type(sim_parser *parser) {
    sim_text word = sim_lexer_take(&parser->lexer).text;
    sim_type type =
        word.start[0] == '.' ? sim_type_named((sim_text){word.start + 1, word.length - 1}) : SIM_NO_TYPE;
    if (type == SIM_NO_TYPE) {
        sim_parse_fail(parser, "the simulator has no type '%.*s'", SIM_TEXT_ARGUMENTS(word));
        return SIM_B8;
    }
    return type;
}

static sim_text parse_name(sim_parser *parser) {
    sim_token token = sim_lexer_take(&parser->lexer);
    if (token.kind != SIM_TOKEN_WORD || token.text.start[0] == '.') {
        sim_parse_fail(parser, "expected a name, not '%.*s'", SIM_TEXT_ARGUMENTS(token.text));
    }
    return token.text;
}

// registers = type name ("<" integer ">")? ("," name ("<" integer ">")?)* ";"
void sim_parse_registers(sim_parser *parser) {
    unsigned bits = sim_types[parse_type(parser)].bits;
    do {
        sim_symbol symbol = {.name = parse_name(parser), .kind = SIM_REGISTERS};
        if (sim_lexer_accept(&parser->lexer, "<")) {
            symbol.size = sim_parse_count(parser, MAX_REGISTERS);
            sim_parse_expect(parser, ">");
        }
        symbol.value = add_registers(parser, bits, symbol.size ? symbol.size : 1);
        add_symbol(parser, symbol);
    } while (sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, ","));
    sim_parse_expect(parser, ";");
}

// alignment = (".align" integer)?
static uint32_t parse_alignment(sim_parser *parser) {
    uint32_t alignment = sim_lexer_accept(&parser->lexer, ".align") ? sim_parse_count(parser, 1 << 16) : 1;
    if (alignment == 0 || (alignment & (alignment - 1))) {
        sim_parse_fail(parser, "an alignment must be a power of two");
        return 1;
    }
    return alignment;
}

// extents = ("[" integer? "]")*
static uint32_t parse_extents(sim_parser *parser, uint32_t element_size) {
    uint64_t size = element_size;
    while (sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, "[")) {
        size *= sim_text_is(parser->lexer.token.text, "]") ? 0 : sim_parse_count(parser, MAX_VARIABLE_BYTES);
        sim_parse_expect(parser, "]");
        if (size > MAX_VARIABLE_BYTES) {
            return sim_parse_fail(parser, "a variable is larger than %d bytes", MAX_VARIABLE_BYTES);
        }
    }
    return (uint32_t)size;
}

// Takes room for a variable at the end of a space, and returns its offset.
static uint32_t place(sim_parser *parser, const sim_symbol *symbol, uint32_t *used, uint32_t limit) {
    uint64_t offset = sim_round_up(*used, symbol->alignment);
    if (offset + symbol->size > limit) {
        return sim_parse_fail(parser, "%.*s brings its state space to %llu bytes; the limit is %u",
                              SIM_TEXT_ARGUMENTS(symbol->name), (unsigned long long)offset + symbol->size,
                              limit);
    }
    *used = (uint32_t)offset + symbol->size;
    return (uint32_t)offset;
}

// initialiser = "=" (number | "{" number ("," number)* "}")
static void parse_initialiser(sim_parser *parser, uint8_t *bytes, uint32_t size, sim_type type) {
    uint32_t step = (sim_types[type].bits + 7U) / 8;
    bool braced = sim_lexer_accept(&parser->lexer, "{");
    uint32_t offset = 0;
    do {
        sim_term number = sim_parse_number(parser);
        if (offset + step > size) {
            sim_parse_fail(parser, "there are more values than elements");
            return;
        }
        uint64_t bits = sim_number_bits(&number, type);
        memcpy(bytes + offset, &bits, step);
        offset += step;
    } while (braced && sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, ","));
    if (braced) {
        sim_parse_expect(parser, "}");
    }
}

static void place_constant(sim_parser *parser, sim_symbol *symbol, sim_type type) {
    sim_module *module = parser->module;
    uint32_t used = (uint32_t)module->constants.count;
    uint32_t offset = place(parser, symbol, &used, MAX_VARIABLE_BYTES);
    if (!SIM_EXTEND(module->constants, used - module->constants.count)) {
        sim_parse_out_of_memory(parser);
    }
    symbol->value = offset + (symbol->space == SIM_GLOBAL ? sim_window(SIM_CONST) : 0);
    if (sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, "=")) {
        parse_initialiser(parser, module->constants.items + offset, symbol->size, type);
    }
}

static void place_parameter(sim_parser *parser, sim_symbol *symbol) {
    symbol->value = place(parser, symbol, &parser->kernel->parameter_bytes, MAX_PARAMETERS);
    sim_parameter *parameter = SIM_APPEND(parser->kernel->parameters);
    if (parameter) {
        *parameter = (sim_parameter){(uint32_t)symbol->value, symbol->size};
    } else {
        sim_parse_out_of_memory(parser);
    }
}

// variable = alignment type (".ptr" space? alignment)? name extents initialiser?
void sim_parse_variable(sim_parser *parser, sim_space space, bool external) {
    uint32_t alignment = parse_alignment(parser);
    sim_type type = parse_type(parser);
    if (sim_lexer_accept(&parser->lexer, ".ptr")) {
        sim_lexer_accept(&parser->lexer, ".global");
        parse_alignment(parser);
    }
    uint32_t element_size = (sim_types[type].bits + 7U) / 8;
    sim_symbol symbol = {.name = parse_name(parser), .kind = SIM_PLACED, .space = space};
    symbol.alignment = (uint32_t)sim_max(alignment, element_size);
    symbol.size = parse_extents(parser, element_size);
    if (space == SIM_SHARED) {
        symbol.kind = external ? SIM_EXTERN_SHARED : SIM_STATIC_SHARED;
    } else if (external) {
        sim_parse_fail(parser, "%.*s is external, and nothing defines it", SIM_TEXT_ARGUMENTS(symbol.name));
    } else if (space == SIM_PARAM) {
        place_parameter(parser, &symbol);
    } else if (space == SIM_LOCAL) {
        symbol.value = place(parser, &symbol, &parser->kernel->local_bytes, MAX_LOCAL);
    } else {
        place_constant(parser, &symbol, type);
    }
    add_symbol(parser, symbol);
}

// Whether `name` is the symbol's, or one of its numbered registers.
static bool matches(const sim_symbol *symbol, sim_text name, uint32_t *index) {
    *index = 0;
    if (symbol->kind != SIM_REGISTERS || symbol->size == 0) {
        return sim_text_equals(symbol->name, name);
    }
    int prefix = symbol->name.length;
    if (name.length <= prefix || !sim_text_equals(symbol->name, (sim_text){name.start, prefix})) {
        return false;
    }
    for (int i = prefix; i < name.length && *index < symbol->size; i++) {
        if (name.start[i] < '0' || name.start[i] > '9') {
            return false;
        }
        *index = *index * 10 + (uint32_t)(name.start[i] - '0');
    }
    return *index < symbol->size;
}

static void resolve_symbol(sim_parser *parser, sim_symbol *symbol, uint32_t index, sim_term *term) {
    if (symbol->kind == SIM_STATIC_SHARED && symbol->value == 0) {
        symbol->value =
            SIM_SHARED_START + place(parser, symbol, &parser->kernel->static_shared_bytes, MAX_STATIC_SHARED);
    }
    term->kind = symbol->kind == SIM_REGISTERS ? SIM_TERM_REGISTER : SIM_TERM_INTEGER;
    term->space = symbol->space;
    term->value = symbol->value + index;
    if (symbol->kind == SIM_EXTERN_SHARED) {
        term->kind = SIM_TERM_DYNAMIC_SHARED;
        parser->dynamic_alignment = (uint32_t)sim_max(parser->dynamic_alignment, symbol->alignment);
    }
}

void sim_resolve_name(sim_parser *parser, sim_term *term) {
    static const char *const specials[] = {
#define SIM_SPECIAL_SPELLING(constant, spelling) spelling,
        SIM_SPECIALS(SIM_SPECIAL_SPELLING)
#undef SIM_SPECIAL_SPELLING
    };
    uint32_t index = 0;
    for (size_t i = parser->symbols.count; i-- > 0;) {
        if (matches(&parser->symbols.items[i], term->text, &index)) {
            resolve_symbol(parser, &parser->symbols.items[i], index, term);
            return;
        }
    }
    term->kind = sim_text_is(term->text, "_") ? SIM_TERM_SINK : SIM_TERM_NAME;
    if (sim_text_is(term->text, "WARP_SZ")) {
        term->kind = SIM_TERM_INTEGER;
        term->value = SIM_LANES;
    }
    for (unsigned special = 0; special < SIM_SPECIAL_COUNT; special++) {
        if (sim_text_is(term->text, specials[special])) {
            term->kind = SIM_TERM_REGISTER;
            term->value = sim_preset_register(parser, SIM_SPECIAL, special, 32);
        }
    }
}
