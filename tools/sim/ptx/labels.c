// Labels, and the branches that name them.
#include "ptx/parser.h"

#include <string.h>

void sim_add_label(sim_parser *parser, sim_text name) {
    if (parser->labels.count == SIM_MAX_LABELS) {
        sim_parse_fail(parser, "a kernel has more than %d labels", SIM_MAX_LABELS);
        return;
    }
    sim_label *label = SIM_APPEND(parser->labels);
    if (!label) {
        sim_parse_out_of_memory(parser);
        return;
    }
    *label = (sim_label){name, parser->scope, (uint32_t)parser->kernel->code.count};
}

// branch targets = name ("," name)* ";", after a label and ".branchtargets"
void sim_parse_branch_targets(sim_parser *parser, sim_text name) {
    sim_symbol list = {.name = name, .kind = SIM_BRANCH_TARGETS, .value = parser->branch_targets.count};
    do {
        if (parser->branch_targets.count == SIM_MAX_LABELS) {
            sim_parse_fail(parser, "a kernel has more than %d branch targets", SIM_MAX_LABELS);
            return;
        }
        sim_text *target = SIM_APPEND(parser->branch_targets);
        if (!target) {
            sim_parse_out_of_memory(parser);
            return;
        }
        *target = sim_lexer_take(&parser->lexer).text;
        list.size++;
    } while (sim_lexer_accept(&parser->lexer, ","));
    if (sim_parse_expect(parser, ";")) {
        sim_add_symbol(parser, list);
    }
}

static int compare_labels(const void *left, const void *right) {
    const sim_label *a = left;
    const sim_label *b = right;
    if (a->scope != b->scope) {
        return a->scope < b->scope ? -1 : 1;
    }
    int lengths = a->name.length - b->name.length;
    return lengths ? lengths : memcmp(a->name.start, b->name.start, (size_t)a->name.length);
}

static const sim_label *find_label(const sim_parser *parser, sim_label wanted) {
    while (parser->labels.count > 0) {
        const sim_label *found =
            bsearch(&wanted, parser->labels.items, parser->labels.count, sizeof wanted, compare_labels);
        if (found || wanted.scope == 0) {
            return found;
        }
        wanted.scope = parser->scope_parents.items[wanted.scope];
    }
    return NULL;
}

void sim_resolve_branches(sim_parser *parser) {
    sim_label *labels = parser->labels.items;
    sim_instruction *code = parser->kernel->code.items;
    if (parser->labels.count > 0) {
        qsort(labels, parser->labels.count, sizeof *labels, compare_labels);
    }
    for (size_t i = 1; i < parser->labels.count; i++) {
        if (compare_labels(&labels[i - 1], &labels[i]) == 0) {
            parser->line = code[labels[i].instruction].line;
            sim_parse_fail(parser, "the label %.*s is defined twice", SIM_TEXT_ARGUMENTS(labels[i].name));
        }
    }
    for (size_t i = 0; i < parser->branches.count; i++) {
        const sim_label *branch = &parser->branches.items[i];
        const sim_label *label = find_label(parser, *branch);
        if (!label) {
            parser->line = code[branch->instruction].line;
            sim_parse_fail(parser, "unknown label %.*s", SIM_TEXT_ARGUMENTS(branch->name));
            return;
        }
        code[branch->instruction].target = label->instruction;
    }
}
