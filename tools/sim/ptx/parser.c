// Modules, kernels and their bodies. Each function is one rule of the grammar.
#include "ptx/parser.h"

#include "ptx/flow.h"
#include "support/bits.h"

#include <math.h>

bool sim_parse_fail(sim_parser *parser, const char *format, ...) {
    if (sim_parse_ok(parser)) {
        sim_error_set(parser->error, CUDA_ERROR_INVALID_PTX, "PTX line %u: ", parser->line);
        va_list arguments;
        va_start(arguments, format);
        sim_error_append_list(parser->error, format, arguments);
        va_end(arguments);
    }
    return false;
}

bool sim_parse_out_of_memory(sim_parser *parser) {
    sim_error_set(parser->error, CUDA_ERROR_OUT_OF_MEMORY, "out of host memory while reading PTX");
    return false;
}

static bool fail_expecting(sim_parser *parser, const char *what) {
    const sim_token *token = &parser->lexer.token;
    if (token->kind == SIM_TOKEN_END) {
        return sim_parse_fail(parser, "expected %s, but the text ends", what);
    }
    return sim_parse_fail(parser, "expected %s before '%.*s'", what, SIM_TEXT_ARGUMENTS(token->text));
}

bool sim_parse_expect(sim_parser *parser, const char *spelling) {
    return sim_parse_ok(parser) &&
           (sim_lexer_accept(&parser->lexer, spelling) || fail_expecting(parser, spelling));
}

uint32_t sim_parse_count(sim_parser *parser, uint32_t limit) {
    if (parser->lexer.token.kind != SIM_TOKEN_INTEGER) {
        return fail_expecting(parser, "an integer");
    }
    sim_token token = sim_lexer_take(&parser->lexer);
    if (token.value > limit) {
        return sim_parse_fail(parser, "%.*s is above the limit of %u", SIM_TEXT_ARGUMENTS(token.text), limit);
    }
    return (uint32_t)token.value;
}

static bool accept(sim_parser *parser, const char *spelling) {
    return sim_parse_ok(parser) && sim_lexer_accept(&parser->lexer, spelling);
}

// hint = (".loc" | ".file" | ".pragma") up to the end of the line or a ";"
static bool parse_hint(sim_parser *parser) {
    sim_lexer *lexer = &parser->lexer;
    uint32_t line = lexer->token.line;
    if (!accept(parser, ".loc") && !accept(parser, ".file") && !accept(parser, ".pragma")) {
        return false;
    }
    while (lexer->token.kind != SIM_TOKEN_END && lexer->token.line == line && !accept(parser, ";")) {
        sim_lexer_take(lexer);
    }
    return true;
}

// space = ".shared" | ".local" | ".const" | ".global"
static sim_space parse_space(sim_parser *parser) {
    static const char *const spellings[] = {
        [SIM_GLOBAL] = ".global", [SIM_SHARED] = ".shared", [SIM_LOCAL] = ".local", [SIM_CONST] = ".const"};
    for (unsigned space = 0; space < SIM_COUNT_OF(spellings); space++) {
        if (spellings[space] && accept(parser, spellings[space])) {
            return (sim_space)space;
        }
    }
    return SIM_GENERIC;
}

// statement = hint | registers | space variable ";" | name ":" (".branchtargets" branch targets)? |
// instruction
static void parse_statement(sim_parser *parser) {
    if (parse_hint(parser)) {
        return;
    }
    if (accept(parser, ".reg")) {
        sim_parse_registers(parser);
        return;
    }
    sim_space space = parse_space(parser);
    if (space != SIM_GENERIC) {
        sim_parse_variable(parser, space, false);
        sim_parse_expect(parser, ";");
        return;
    }
    if (parser->lexer.token.kind == SIM_TOKEN_END) {
        fail_expecting(parser, "}");
        return;
    }
    sim_token first = sim_lexer_take(&parser->lexer);
    if (first.kind == SIM_TOKEN_WORD && accept(parser, ":")) {
        (accept(parser, ".branchtargets") ? sim_parse_branch_targets : sim_add_label)(parser, first.text);
    } else if (!sim_text_is(first.text, ";")) {
        sim_parse_instruction(parser, first);
    }
}

static void open_scope(sim_parser *parser) {
    uint32_t *parent = SIM_APPEND(parser->scope_parents);
    if (!parent) {
        sim_parse_out_of_memory(parser);
        return;
    }
    *parent = parser->scope;
    parser->scope = (uint32_t)parser->scope_parents.count - 1;
}

// body = "{" (statement | body)* "}"
static void parse_body(sim_parser *parser) {
    size_t outer_symbols[SIM_MAX_NESTING] = {sim_open_symbols(parser)};
    unsigned depth = 1;
    sim_parse_expect(parser, "{");
    open_scope(parser);
    while (depth > 0 && sim_parse_ok(parser)) {
        parser->line = parser->lexer.token.line;
        if (accept(parser, "}")) {
            sim_close_symbols(parser, outer_symbols[--depth]);
            parser->scope = parser->scope_parents.items[parser->scope];
        } else if (!accept(parser, "{")) {
            parse_statement(parser);
        } else if (depth == SIM_MAX_NESTING) {
            sim_parse_fail(parser, "braces are nested more than %d deep", SIM_MAX_NESTING);
        } else {
            outer_symbols[depth++] = sim_open_symbols(parser);
            open_scope(parser);
        }
    }
}

// dimensions = integer ("," integer ("," integer)?)?
static void parse_dimensions(sim_parser *parser, uint32_t dimensions[3]) {
    for (unsigned axis = 0; axis < 3; axis++) {
        dimensions[axis] = axis == 0 || accept(parser, ",") ? sim_parse_count(parser, 1024) : 1;
        if (dimensions[axis] == 0) {
            sim_parse_fail(parser, "a dimension is 0");
        }
    }
}

// tuning = (".maxntid" | ".reqntid" | ".reqnctapercluster") dimensions | ".maxnreg" integer | ...
static bool parse_tuning(sim_parser *parser) {
    sim_kernel *kernel = parser->kernel;
    parser->line = parser->lexer.token.line;
    if (accept(parser, ".maxntid")) {
        parse_dimensions(parser, kernel->max_threads);
    } else if (accept(parser, ".reqntid")) {
        parse_dimensions(parser, kernel->required_threads);
    } else if (accept(parser, ".reqnctapercluster")) {
        parse_dimensions(parser, kernel->required_cluster);
        if (parser->module->target < 90) {
            sim_parse_fail(parser, "clusters need .target sm_90 or higher");
        }
    } else if (accept(parser, ".maxnreg")) {
        kernel->max_registers = sim_parse_count(parser, 1024);
    } else if (accept(parser, ".minnctapersm")) {
        kernel->least_blocks = sim_parse_count(parser, 1024);
    } else if (accept(parser, ".maxclusterrank")) {
        sim_parse_count(parser, 1024);
    } else {
        return accept(parser, ".explicitcluster") || parse_hint(parser);
    }
    return true;
}

// parameters = "(" (".param" variable ("," ".param" variable)*)? ")"
static void parse_parameters(sim_parser *parser) {
    if (!accept(parser, "(") || accept(parser, ")")) {
        return;
    }
    do {
        parser->line = parser->lexer.token.line;
        sim_parse_expect(parser, ".param");
        sim_parse_variable(parser, SIM_PARAM, false);
    } while (accept(parser, ","));
    sim_parse_expect(parser, ")");
}

// Control that reaches the closing brace returns.
static void add_final_return(sim_parser *parser) {
    sim_lexer outer = parser->lexer;
    sim_lexer_start(&parser->lexer, "ret;");
    sim_parse_instruction(parser, sim_lexer_take(&parser->lexer));
    parser->lexer = outer;
}

static void finish_kernel(sim_parser *parser) {
    sim_kernel *kernel = parser->kernel;
    kernel->dynamic_shared_start =
        (uint32_t)sim_round_up(SIM_SHARED_START + kernel->static_shared_bytes, parser->dynamic_alignment);
    sim_flow flow = {0};
    if (sim_flow_analyse(parser, &flow)) {
        sim_link_contractions(parser);
    }
    if (sim_parse_ok(parser)) {
        sim_allocate_registers(parser, &flow);
    }
    sim_flow_free(&flow);
}

static bool start_kernel(sim_parser *parser, sim_text name) {
    sim_module *module = parser->module;
    sim_add_kernel_name(parser, name);
    if (module->kernels.count == SIM_MAX_KERNELS) {
        return sim_parse_fail(parser, "there are more than %d kernels", SIM_MAX_KERNELS);
    }
    parser->kernel = SIM_APPEND(module->kernels);
    if (!parser->kernel) {
        return sim_parse_out_of_memory(parser);
    }
    parser->kernel->module = module;
    parser->kernel->name = strndup(name.start, (size_t)name.length);
    sim_table_free(&parser->used);
    parser->registers.count = parser->labels.count = parser->branches.count = parser->scope_parents.count = 0;
    parser->branch_targets.count = 0;
    parser->scope = 0;
    parser->dynamic_alignment = 16;
    return parser->kernel->name || sim_parse_out_of_memory(parser);
}

// entry = ".entry" name parameters tuning* body
static void parse_entry(sim_parser *parser) {
    if (parser->lexer.token.kind != SIM_TOKEN_WORD) {
        fail_expecting(parser, "a kernel's name");
        return;
    }
    if (!start_kernel(parser, sim_lexer_take(&parser->lexer).text)) {
        return;
    }
    size_t outer_symbols = sim_open_symbols(parser);
    parse_parameters(parser);
    while (parse_tuning(parser)) {
    }
    parse_body(parser);
    add_final_return(parser);
    if (sim_parse_ok(parser)) {
        sim_resolve_branches(parser);
    }
    if (sim_parse_ok(parser)) {
        finish_kernel(parser);
    }
    sim_close_symbols(parser, outer_symbols);
    parser->kernel = NULL;
}

// section = ".section" name "{" debug data "}"
static void skip_section(sim_parser *parser) {
    while (parser->lexer.token.kind != SIM_TOKEN_END && !accept(parser, "}")) {
        sim_lexer_take(&parser->lexer);
    }
}

// definition = hint | section | linkage? (entry | space variable ";")
static void parse_definition(sim_parser *parser) {
    parser->line = parser->lexer.token.line;
    if (parse_hint(parser)) {
        return;
    }
    if (accept(parser, ".section")) {
        skip_section(parser);
        return;
    }
    bool external = !accept(parser, ".visible") && !accept(parser, ".weak") && accept(parser, ".extern");
    sim_space space = parse_space(parser);
    if (space != SIM_GENERIC && space != SIM_LOCAL) {
        sim_parse_variable(parser, space, external);
        sim_parse_expect(parser, ";");
    } else if (accept(parser, ".func")) {
        sim_parse_fail(parser, "the simulator does not run function calls; make the function inline");
    } else if (sim_parse_expect(parser, ".entry")) {
        parse_entry(parser);
    }
}

// header = ".version" number ".target" name ("," name)* ".address_size" "64"
static bool parse_header(sim_parser *parser, const char *text) {
    sim_module *module = parser->module;
    if (strnlen(text, SIM_MAX_TEXT_BYTES + 1) > SIM_MAX_TEXT_BYTES) {
        sim_error_set(parser->error, CUDA_ERROR_INVALID_PTX,
                      "the PTX is longer than %d MiB; split the module", SIM_MAX_TEXT_BYTES >> 20);
        return false;
    }
    sim_lexer_start(&parser->lexer, text);
    parser->line = parser->lexer.token.line;
    sim_parse_expect(parser, ".version");
    sim_token version = sim_lexer_take(&parser->lexer);
    if (version.kind != SIM_TOKEN_F64 || !(sim_double(version.value) < 100)) {
        return sim_parse_fail(parser, ".version needs a number such as 8.0");
    }
    module->version = (unsigned)lround(sim_double(version.value) * 10);
    parser->line = parser->lexer.token.line;
    sim_parse_expect(parser, ".target");
    sim_text target = sim_lexer_take(&parser->lexer).text;
    if (target.length < 5 || target.length > 7 || strncmp(target.start, "sm_", 3) != 0) {
        return sim_parse_fail(parser, ".target needs a name such as sm_80");
    }
    char *end = NULL;
    module->target = (unsigned)strtoul(target.start + 3, &end, 10);
    module->suffix = (char)(*end == 'a' || *end == 'f' ? *end++ : 0);
    if (end != target.start + target.length) {
        return sim_parse_fail(parser, "unknown target %.*s", SIM_TEXT_ARGUMENTS(target));
    }
    while (accept(parser, ",")) {
        sim_lexer_take(&parser->lexer);
    }
    parser->line = parser->lexer.token.line;
    return sim_parse_expect(parser, ".address_size") && sim_parse_expect(parser, "64");
}

bool sim_module_read_header(sim_module *module, const char *text, sim_error *error) {
    sim_parser parser = {.error = error, .module = module};
    return parse_header(&parser, text);
}

bool sim_module_parse(sim_module *module, const char *text, sim_error *error) {
    sim_parser parser = {.error = error, .module = module};
    parse_header(&parser, text);
    while (sim_parse_ok(&parser) && parser.lexer.token.kind != SIM_TOKEN_END) {
        parse_definition(&parser);
    }
    free(parser.symbols.items);
    free(parser.registers.items);
    sim_table_free(&parser.names);
    sim_table_free(&parser.used);
    free(parser.labels.items);
    free(parser.branches.items);
    free(parser.branch_targets.items);
    free(parser.scope_parents.items);
    return sim_parse_ok(&parser);
}

void sim_module_free(sim_module *module) {
    for (size_t i = 0; i < module->kernels.count; i++) {
        sim_kernel *kernel = &module->kernels.items[i];
        free(kernel->name);
        free(kernel->code.items);
        free(kernel->operands.items);
        free(kernel->presets.items);
        free(kernel->parameters.items);
    }
    free(module->kernels.items);
    free(module->constants.items);
    *module = (sim_module){0};
}
