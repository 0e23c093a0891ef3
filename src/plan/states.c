#include "plan/states.h"

#include "base/arithmetic.h"
#include "recurrent/layout.h"

enum {
    MAX_GRID_Y = 65535,
    SM_REGISTERS = 65536,
    REGISTER_GRANULE = 8,
    MAX_REGISTERS = 255,
};

void smf_draft_state_launch(smf_draft *draft, const smf_problem *problem, const smf_state_kernel *kernel) {
    int registers = SM_REGISTERS / SMF_RECURRENT_THREADS / kernel->blocks_per_sm;
    smf_kernel compiled = {
        .name = draft->route.variant,
        .source = kernel->source,
        .threads = SMF_RECURRENT_THREADS,
        .shared_bytes = kernel->shared_bytes,
        .register_budget = (int32_t)smf_min(registers - registers % REGISTER_GRANULE, MAX_REGISTERS),
    };
    smf_strings_add(&compiled.defines, draft->arena, "ROWS_TYPE=%s",
                    smf_dtype_name(problem->op->input_dtype));
    smf_launch *launch = smf_draft_launch(draft, &compiled);
    launch->dependent_launch = problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    launch->grid[0] = kernel->parts;
    launch->grid[1] = SMF_DRAFT_TEXT(draft, "min(%s, %d)", kernel->places, MAX_GRID_Y);
    launch->grid[2] = SMF_DRAFT_TEXT(draft, "ceil_div(%s, %d)", kernel->places, MAX_GRID_Y);
    smf_draft_define(draft, "ROWS_CHUNK", kernel->chunk);
    smf_draft_define(draft, "RECURRENT_BLOCKS_PER_SM", kernel->blocks_per_sm);
    smf_draft_arguments(draft,
                        "query_starts; read_slots; write_slots; sequences; tokens; slots; index_report");
}
