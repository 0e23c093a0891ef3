// What names stand for. A kernel gets a register, a constant or a shared variable when it first uses it.
#include "ptx/parser.h"

#include "support/bits.h"

#include <xxhash.h>

enum {
    LONGEST_INDEX = 8 // digits
};

// Names that may be spelt alike.
typedef enum name_class {
    WHOLE_NAME,
    NUMBERED_PREFIX,
    KERNEL_NAME
} name_class;

static sim_key name_key(sim_text name, name_class class) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(name.start, (size_t)name.length, class);
    return (sim_key){hash.high64, hash.low64};
}

static bool is_numbered(const sim_symbol *symbol) {
    return symbol->kind == SIM_REGISTERS && symbol->size > 0;
}

static sim_key symbol_key(const sim_symbol *symbol) {
    return name_key(symbol->name, is_numbered(symbol) ? NUMBERED_PREFIX : WHOLE_NAME);
}

static bool set_name(sim_parser *parser, sim_key key, size_t value) {
    if (sim_max(parser->names.count, parser->symbols.count) >= SIM_MAX_NAMES) {
        return sim_parse_fail(parser, "the module has more than %d names", SIM_MAX_NAMES);
    }
    return sim_table_set(&parser->names, key, (uint32_t)value) || sim_parse_out_of_memory(parser);
}

void sim_add_symbol(sim_parser *parser, sim_symbol symbol) {
    sim_key key = symbol_key(&symbol);
    symbol.shadowed = sim_table_get(&parser->names, key);
    if (is_numbered(&symbol) && symbol.shadowed > parser->outer_symbols) {
        sim_parse_fail(parser, "the registers %.*s are declared twice", SIM_TEXT_ARGUMENTS(symbol.name));
    } else if (set_name(parser, key, parser->symbols.count + 1)) {
        sim_symbol *added = SIM_APPEND(parser->symbols);
        if (added) {
            *added = symbol;
        } else {
            (void)sim_table_set(&parser->names, key, symbol.shadowed);
            sim_parse_out_of_memory(parser);
        }
    }
}

void sim_add_kernel_name(sim_parser *parser, sim_text name) {
    sim_key key = name_key(name, KERNEL_NAME);
    if (sim_table_get(&parser->names, key)) {
        sim_parse_fail(parser, "the kernel %.*s is defined twice", SIM_TEXT_ARGUMENTS(name));
    }
    set_name(parser, key, 1);
}

size_t sim_open_symbols(sim_parser *parser) {
    size_t outer_symbols = parser->outer_symbols;
    parser->outer_symbols = parser->symbols.count;
    return outer_symbols;
}

void sim_close_symbols(sim_parser *parser, size_t outer_symbols) {
    while (parser->symbols.count > parser->outer_symbols) {
        const sim_symbol *symbol = &parser->symbols.items[--parser->symbols.count];
        (void)sim_table_set(&parser->names, symbol_key(symbol), symbol->shadowed);
    }
    parser->outer_symbols = outer_symbols;
}

static uint32_t add_register(sim_parser *parser, sim_register named) {
    if (parser->registers.count == SIM_MAX_REGISTERS) {
        return sim_parse_fail(parser, "a kernel uses more than %d registers and constants",
                              SIM_MAX_REGISTERS);
    }
    sim_register *added = SIM_APPEND(parser->registers);
    if (!added) {
        return sim_parse_out_of_memory(parser);
    }
    *added = named;
    return (uint32_t)parser->registers.count - 1;
}

uint32_t sim_new_register(sim_parser *parser, unsigned bits) {
    return add_register(parser, (sim_register){.bits = (uint8_t)bits});
}

static uint32_t remember_use(sim_parser *parser, sim_key key, uint32_t value) {
    if (sim_parse_ok(parser) && !sim_table_set(&parser->used, key, value)) {
        sim_parse_out_of_memory(parser);
    }
    return value;
}

static uint32_t register_once(sim_parser *parser, sim_key key, sim_register named) {
    uint32_t known = sim_table_get(&parser->used, key);
    return (known ? known : remember_use(parser, key, 1 + add_register(parser, named))) - 1;
}

uint32_t sim_preset_register(sim_parser *parser, sim_role role, uint64_t value, unsigned bits) {
    return register_once(parser, (sim_key){(uint64_t)role << 8 | bits, value},
                         (sim_register){.value = value, .bits = (uint8_t)bits, .role = (uint8_t)role});
}

static uint32_t shared_address_once(sim_parser *parser, sim_key key, const sim_symbol *symbol) {
    uint32_t known = sim_table_get(&parser->used, key);
    uint32_t *used = &parser->kernel->static_shared_bytes;
    return known ? known
                 : remember_use(parser, key,
                                SIM_SHARED_START +
                                    sim_place_variable(parser, symbol, used, SIM_MAX_STATIC_SHARED));
}

static void resolve_symbol(sim_parser *parser, const sim_symbol *symbol, uint32_t index, sim_term *term) {
    sim_key key = {(uintptr_t)symbol->name.start, index}; // where it is declared tells it from all others
    term->kind = SIM_TERM_INTEGER;
    term->space = symbol->space;
    switch (symbol->kind) {
    case SIM_REGISTERS:
        term->kind = SIM_TERM_REGISTER;
        term->value = register_once(parser, key, (sim_register){.bits = (uint8_t)symbol->value});
        break;
    case SIM_PLACED: term->value = symbol->value; break;
    case SIM_STATIC_SHARED: term->value = shared_address_once(parser, key, symbol); break;
    case SIM_BRANCH_TARGETS:
        term->kind = SIM_TERM_BRANCH_TARGETS;
        term->value = (uint64_t)(symbol - parser->symbols.items);
        break;
    case SIM_EXTERN_SHARED:
        term->kind = SIM_TERM_DYNAMIC_SHARED;
        parser->dynamic_alignment = (uint32_t)sim_max(parser->dynamic_alignment, symbol->alignment);
        break;
    }
}

// 1 + the index of the innermost symbol that has the name, whole or as a prefix and a number; or 0.
static uint32_t find_symbol(const sim_parser *parser, sim_text name, uint32_t *index) {
    uint32_t innermost = sim_table_get(&parser->names, name_key(name, WHOLE_NAME));
    uint32_t number = 0;
    for (uint32_t digits = 0, place = 1; digits < LONGEST_INDEX && name.length > 1; digits++, place *= 10) {
        char digit = name.start[--name.length];
        if (digit < '0' || digit > '9') {
            break;
        }
        number += (uint32_t)(digit - '0') * place;
        uint32_t found = sim_table_get(&parser->names, name_key(name, NUMBERED_PREFIX));
        while (found > innermost && number >= parser->symbols.items[found - 1].size) {
            found = parser->symbols.items[found - 1].shadowed;
        }
        if (found > innermost) {
            innermost = found;
            *index = number;
        }
    }
    return innermost;
}

void sim_resolve_name(sim_parser *parser, sim_term *term) {
    static const char *const specials[] = {
#define SIM_SPECIAL_SPELLING(constant, spelling) spelling,
        SIM_SPECIALS(SIM_SPECIAL_SPELLING)
#undef SIM_SPECIAL_SPELLING
    };
    uint32_t index = 0;
    uint32_t found = find_symbol(parser, term->text, &index);
    if (found) {
        resolve_symbol(parser, &parser->symbols.items[found - 1], index, term);
        return;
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
