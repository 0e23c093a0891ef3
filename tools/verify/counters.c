/* What the simulator counted and warned of, for the report. */
#include "verify/trial.h"

#define COUNTERS(X)                                                                                          \
    X(global_read_bytes)                                                                                     \
    X(global_read_sectors)                                                                                   \
    X(global_write_bytes)                                                                                    \
    X(global_write_sectors)                                                                                  \
    X(shared_requests)                                                                                       \
    X(shared_bank_conflicts)                                                                                 \
    X(local_bytes)                                                                                           \
    X(instructions)                                                                                          \
    X(mma_instructions)                                                                                      \
    X(mma_products)

static int64_t volume(const uint32_t sizes[3]) {
    return (int64_t)sizes[0] * sizes[1] * sizes[2];
}

static void write_launch(const verify_trial *trial, const smf_sim_launch *launch) {
    smf_json out = smf_json_object(trial->run->launches, NULL);
    smf_json_string(out, "op", trial->run->cases.op->desc.name);
    smf_json_string(out, "call", trial->text);
    smf_json_string(out, "kernel", launch->kernel);
    smf_json_integer(out, "blocks", volume(launch->grid));
    smf_json_integer(out, "blocks_run", (int64_t)launch->blocks_run);
    smf_json_integer(out, "threads", volume(launch->block));
    smf_json_integer(out, "shared_bytes", launch->shared_bytes);
    smf_json counters = smf_json_object(out, "counters");
#define WRITE(name) smf_json_integer(counters, #name, (int64_t)launch->total.name);
    COUNTERS(WRITE)
#undef WRITE
    smf_json_integer(counters, "other_instructions",
                     (int64_t)(launch->total.instructions - launch->total.mma_instructions));
    smf_json_integer(counters, "main_loop_bank_conflicts",
                     (int64_t)launch->in_mma_loops.shared_bank_conflicts);
}

void verify_record_launches(const verify_trial *trial) {
    if (trial->is_reference)
        return;
    const smf_sim_control *sim = &trial->rig->machine->sim;
    for (size_t i = 0; sim->launch_at(i); i++)
        write_launch(trial, sim->launch_at(i));
    for (size_t i = 0; sim->warning_at(i); i++)
        smf_strings_add_new(trial->run->warnings, trial->run->cases.target_arena, sim->warning_at(i));
}
