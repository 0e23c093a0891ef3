#include "engine/features.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/scope.h"

#include <string.h>

enum {
    NAME_BYTES = 128
};

static bool mentions(const smf_expression *expressions, size_t count, const char *word) {
    for (size_t i = 0; i < count; i++)
        for (const char *at = expressions[i]; at && (at = strstr(at, word)); at++)
            if ((at == expressions[i] || !strchr(SMF_IDENTIFIER_CHARACTERS, at[-1])) &&
                strspn(at, SMF_IDENTIFIER_CHARACTERS) == strlen(word))
                return true;
    return false;
}

#define ANY_MENTIONS(array, word) mentions(array, SMF_COUNT_OF(array), word)

static bool launch_mentions(const smf_launch *launch, const char *word) {
    bool found = mentions(&launch->when, 1, word) || ANY_MENTIONS(launch->grid, word);
    for (size_t i = 0; !found && i < launch->argument_count; i++) {
        const smf_tensor_map *map = launch->arguments[i].map;
        found = mentions(&launch->arguments[i].value, 1, word) ||
                (map && (mentions(&map->base, 1, word) || ANY_MENTIONS(map->dims, word) ||
                         ANY_MENTIONS(map->byte_strides, word) || ANY_MENTIONS(map->box, word)));
    }
    return found;
}

bool smf_route_mentions(const smf_route *route, const char *word) {
    const smf_expression own[] = {route->when, route->workspace_bytes, route->zeroed_bytes};
    bool found = ANY_MENTIONS(own, word);
    for (size_t i = 0; !found && i < route->launch_count; i++)
        found = launch_mentions(&route->launches[i], word);
    return found;
}

/* A feature of one kind: its name, and what an operation must hold in order to need it. */
typedef struct feature {
    char name[NAME_BYTES];
    smf_op_kind kind;
    const smf_field *field; /* needed if off its default, and equal to any nonzero value */
    size_t type_offset;     /* a type in smf_op_desc that equals value */
    int value;
    const char *word;               /* needed if an expression of a route contains this */
    const smf_stored_field *stored; /* or else a record's field, needed if it has a value */
} feature;

typedef void feature_visitor(const feature *found, void *state);

#define VISIT(conditions, ...)                                                                               \
    do {                                                                                                     \
        feature found = conditions;                                                                          \
        found.kind = number;                                                                                 \
        smf_format(found.name, sizeof found.name, __VA_ARGS__);                                              \
        visit(&found, state);                                                                                \
    } while (0)

static void visit_types(smf_op_kind number, feature_visitor *visit, void *state) {
    const smf_kind *kind = smf_kind_of(number);
    const struct {
        const char *key;
        size_t offset;
        bool follows_input;
        bool may_be_fp8; /* although it otherwise follows the input */
    } types[] = {
        {"dtype", offsetof(smf_op_desc, input_dtype), false, false},
        {"weight_dtype", offsetof(smf_op_desc, weight_dtype), !kind->has_free_types, kind->has_cache},
        {"output_dtype", offsetof(smf_op_desc, output_dtype), !kind->has_free_types && !kind->output_dtype,
         false},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(types); i++)
        for (int format = 0; format < SMF_FORMAT_END; format++)
            if (types[i].follows_input ? types[i].may_be_fp8 && format == SMF_DTYPE_FP8_E4M3
                                       : smf_is_dtype(format))
                VISIT(((feature){.type_offset = types[i].offset, .value = format}), "%s.%s.%s", kind->name,
                      types[i].key, smf_dtype_name(format));
}

static void visit_kind(smf_op_kind number, feature_visitor *visit, void *state) {
    const smf_kind *kind = smf_kind_of(number);
    VISIT((feature){0}, "%s", kind->name);
    for (const smf_field *field = kind->fields; field->member.name; field++) {
        if (!field->is_advisory)
            VISIT((feature){.field = field}, "%s.%s", kind->name, smf_field_key(field));
        for (int choice = 1; !field->is_advisory && field->choices && field->choices[choice]; choice++)
            VISIT(((feature){.field = field, .value = choice}), "%s.%s.%s", kind->name, smf_field_key(field),
                  field->choices[choice]);
    }
    visit_types(number, visit, state);
    smf_scope scope = smf_scope_of(&(smf_op_desc){.kind = number}, 0);
    for (size_t slot = 0; slot < scope.count; slot++)
        if (scope.names[slot])
            VISIT((feature){.word = scope.names[slot]}, "%s.variable.%s", kind->name, scope.names[slot]);
    for (size_t i = 0; smf_expression_function(i); i++)
        VISIT((feature){.word = smf_expression_function(i)}, "function.%s", smf_expression_function(i));
}

static bool op_needs(const smf_op_plan *op, const feature *wanted) {
    if (op->desc.kind != wanted->kind)
        return false;
    if (wanted->field)
        return !smf_field_is_default(wanted->field, &op->desc) &&
               (!wanted->value || smf_field_get(wanted->field, &op->desc) == wanted->value);
    if (wanted->type_offset)
        return (int)*(const smf_dtype *)((const char *)&op->desc + wanted->type_offset) == wanted->value;
    for (size_t i = 0; wanted->word && i < op->route_count; i++)
        if (smf_route_mentions(&op->routes[i], wanted->word))
            return true;
    return !wanted->word;
}

static bool target_needs(const smf_target_plan *target, const feature *wanted) {
    for (size_t i = 0; i < target->op_count; i++)
        if (op_needs(&target->ops[i], wanted))
            return true;
    return false;
}

/* Whether the record, or one within it, has a value for the wanted field. */
static bool record_holds(const smf_stored_field *fields, const char *record, const smf_stored_field *wanted) {
    for (const smf_stored_field *field = fields; field->name; field++)
        for (size_t i = 0; i < smf_stored_count(field, record); i++) {
            const void *value = smf_stored_value(field, record, i);
            if (value && (field == wanted || (field->fields && record_holds(field->fields, value, wanted))))
                return true;
        }
    return false;
}

typedef struct collection {
    const smf_stored_field *fields; /* the table of the record's fields */
    const void *record;             /* the whole plan, when collecting the features of kinds */
    smf_arena *arena;
    smf_strings *features;
} collection;

static void add_if_needed(const feature *wanted, void *state) {
    const collection *into = state;
    const smf_plan *plan = into->record;
    if (smf_is_in_version_1(wanted->name))
        return;
    bool is_needed = wanted->stored ? record_holds(into->fields, into->record, wanted->stored)
                                    : target_needs(&plan->cpu, wanted);
    for (size_t i = 0; !wanted->stored && !is_needed && i < plan->target_count; i++)
        is_needed = target_needs(&plan->targets[i], wanted);
    if (is_needed)
        smf_strings_add_new(into->features, into->arena, wanted->name);
}

static void visit_records(const smf_stored_field *fields, feature_visitor *visit, void *state) {
    for (const smf_stored_field *field = fields; field && field->name; field++) {
        if (field->is_advisory)
            continue;
        feature found = {.stored = field};
        smf_format(found.name, sizeof found.name, "%s.%s", field->owner, field->name);
        visit(&found, state);
        visit_records(field->fields, visit, state);
    }
}

void smf_add_record_features(const smf_stored_field *fields, const void *record, smf_arena *arena,
                             smf_strings *features) {
    visit_records(fields, add_if_needed, &(collection){fields, record, arena, features});
}

void smf_add_plan_features(const smf_plan *plan, smf_arena *arena, smf_strings *features) {
    /* Newest kind first: a runtime names the first feature it lacks, and a kind says more than a detail. */
    for (smf_op_kind kind = SMF_OP_KIND_END - 1; smf_kind_of(kind); kind--)
        visit_kind(kind, add_if_needed, &(collection){smf_plan_fields, plan, arena, features});
    smf_add_record_features(smf_plan_fields, plan, arena, features);
}

typedef struct search {
    const char *name;
    size_t length;
    bool is_found;
} search;

static void compare_name(const feature *known, void *state) {
    search *wanted = state;
    wanted->is_found |=
        strlen(known->name) == wanted->length && memcmp(known->name, wanted->name, wanted->length) == 0;
}

bool smf_knows_feature(const char *name, size_t length) {
    search wanted = {name, length, false};
    /* A feature's name starts with its kind's. Every kind has those of the functions. */
    smf_op_kind owner = SMF_OP_GEMM;
    for (smf_op_kind kind = SMF_OP_GEMM; smf_kind_of(kind); kind++) {
        size_t prefix = strlen(smf_kind_of(kind)->name);
        if (prefix <= length && memcmp(name, smf_kind_of(kind)->name, prefix) == 0 &&
            (prefix == length || name[prefix] == '.'))
            owner = kind;
    }
    visit_kind(owner, compare_name, &wanted);
    if (!wanted.is_found)
        visit_records(smf_plan_fields, compare_name, &wanted);
    return wanted.is_found;
}
