#include "config/fleet_types.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "ops/kind.h"

#include <string.h>

enum {
    TEXT_BYTES = 256
};

/* "input is f16, not bf16, and output is f16, not bf16", or NULL. */
static const char *difference_of(const smf_op_desc *op, const smf_op_plan *counterpart, smf_arena *arena) {
    if (!counterpart)
        return NULL;
    const smf_op_desc *other = &counterpart->desc;
    bool has_cache = smf_size_named(smf_kind_of(op->kind), "pages") != NULL;
    const struct {
        const char *name;
        smf_dtype here, there;
    } operands[] = {
        {"input", op->input_dtype, other->input_dtype},
        {has_cache ? "cache" : "weight", op->weight_dtype, other->weight_dtype},
        {"output", op->output_dtype, other->output_dtype},
    };
    char buffer[TEXT_BYTES];
    smf_text text = smf_text_over(buffer, sizeof buffer);
    for (size_t i = 0; i < SMF_COUNT_OF(operands); i++)
        if (operands[i].here != operands[i].there)
            smf_text_append(&text, "%s%s %s instead of %s", text.length ? ", " : "", operands[i].name,
                            smf_dtype_name(operands[i].here), smf_dtype_name(operands[i].there));
    return text.length ? smf_arena_strdup(arena, buffer) : NULL;
}

const char *smf_differing_types(const smf_target_plan *plan, const smf_target_plan *other, smf_arena *arena) {
    const char **differences = smf_arena_alloc(arena, plan->op_count, sizeof *differences), *all = NULL;
    for (size_t i = 0; differences && i < plan->op_count; i++)
        differences[i] =
            difference_of(&plan->ops[i].desc, smf_target_op(other, plan->ops[i].desc.name, i), arena);
    for (size_t i = 0; differences && i < plan->op_count; i++) {
        const char *difference = differences[i];
        if (!difference)
            continue;
        char buffer[TEXT_BYTES];
        smf_text names = smf_text_over(buffer, sizeof buffer);
        for (size_t j = i; j < plan->op_count; j++) {
            if (differences[j] && strcmp(differences[j], difference) == 0) {
                smf_text_append_item(&names, ", ", plan->ops[j].desc.name);
                differences[j] = NULL;
            }
        }
        all = smf_arena_printf(arena, "%s%s%s%s: %s", all ? all : "", all ? "; " : "", buffer,
                               names.length >= sizeof buffer ? "..." : "", difference);
    }
    return all;
}
