/* Describing a route's launches. Failures to allocate stay in the arena, for the planner to report. */
#include "plan/variant.h"

#include "formats/floats.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

smf_launch *smf_draft_launch(smf_draft *draft, const smf_kernel *kernel) {
    assert(draft->route.launch_count < SMF_MAX_LAUNCHES);
    size_t index = draft->route.launch_count++;
    draft->kernels[index] = *kernel;
    return &draft->launches[index];
}

void smf_draft_define(smf_draft *draft, const char *name, int64_t value) {
    smf_kernel *kernel = &draft->kernels[draft->route.launch_count - 1];
    smf_strings_add(&kernel->defines, draft->arena, "%s=%" PRId64, name, value);
}

static void add_argument(smf_draft *draft, smf_argument argument) {
    smf_launch *launch = &draft->launches[draft->route.launch_count - 1];
    SMF_APPEND(draft->arena, launch->arguments, launch->argument_count, argument);
}

void smf_draft_arguments(smf_draft *draft, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *list = smf_arena_vprintf(draft->arena, format, args);
    va_end(args);
    while (*list) {
        size_t length = strcspn(list, ";");
        add_argument(draft, (smf_argument){.value = SMF_DRAFT_TEXT(draft, "%.*s", (int)length, list)});
        list += length + strspn(list + length, "; ");
    }
}

void smf_draft_float_argument(smf_draft *draft, float value) {
    smf_draft_arguments(draft, "%" PRIu32, smf_f32_bits(value));
}

void smf_draft_map_argument(smf_draft *draft, const smf_tensor_map *map) {
    add_argument(draft, (smf_argument){.map = smf_arena_copy(draft->arena, map, 1, sizeof *map)});
}
