// What the simulator saw: errors, warnings and launches.
#include "driver/state.h"

#include "internal/support.h"
#include "tensor/model.h"

#include <stdio.h>

enum {
    MOST_LAUNCHES = 1024,
    MOST_WARNINGS = 1024
};

// The Driver API returns only a code, so this is how a person learns the cause.
void sim_print(const char *kind, const char *message) {
    if (!sim.settings.quiet) {
        char escaped[SMF_MAX_ESCAPED_BYTES * SIM_MESSAGE_SIZE];
        smf_text line = smf_text_over(escaped, sizeof escaped);
        smf_text_append_escaped(&line, message, strlen(message));
        (void)fprintf(stderr, "smforge-sim: %s: %s\n", kind, escaped);
    }
}

void sim_log_warning(const char *message) {
    for (size_t i = 0; i < sim.warnings.count; i++) {
        if (strcmp(sim.warnings.items[i], message) == 0) {
            return;
        }
    }
    sim_print("warning", message);
    char *copy = sim.warnings.count < MOST_WARNINGS ? strdup(message) : NULL;
    char **entry = copy ? SIM_APPEND(sim.warnings) : NULL;
    if (entry) {
        *entry = copy;
    } else {
        free(copy);
    }
}

void sim_log_launch(smf_sim_launch *record) {
    smf_sim_launch *copy = sim.launches.count < MOST_LAUNCHES && record->kernel ? malloc(sizeof *copy) : NULL;
    smf_sim_launch **entry = copy ? SIM_APPEND(sim.launches) : NULL;
    if (entry) {
        *copy = *record;
        *entry = copy;
    } else {
        sim_record_free(record);
        free(copy);
    }
}

void sim_log_clear(void) {
    for (size_t i = 0; i < sim.warnings.count; i++) {
        free(sim.warnings.items[i]);
    }
    for (size_t i = 0; i < sim.launches.count; i++) {
        sim_record_free(sim.launches.items[i]);
        free(sim.launches.items[i]);
    }
    free((void *)sim.warnings.items);
    free((void *)sim.launches.items);
    memset(&sim.warnings, 0, sizeof sim.warnings);
    memset(&sim.launches, 0, sizeof sim.launches);
    sim.last_error[0] = '\0';
}

SIM_EXPORT const char *smf_sim_last_error(void) {
    static _Thread_local char copy[SIM_MESSAGE_SIZE];
    sim_lock();
    memcpy(copy, sim.last_error, sizeof copy);
    sim_unlock();
    return copy;
}

SIM_EXPORT const char *smf_sim_warning_at(size_t index) {
    sim_lock();
    const char *warning = index < sim.warnings.count ? sim.warnings.items[index] : NULL;
    sim_unlock();
    return warning;
}

SIM_EXPORT const smf_sim_launch *smf_sim_launch_at(size_t index) {
    sim_lock();
    const smf_sim_launch *launch = index < sim.launches.count ? sim.launches.items[index] : NULL;
    sim_unlock();
    return launch;
}

SIM_EXPORT void smf_sim_clear_log(void) {
    sim_lock();
    sim_log_clear();
    sim_unlock();
}

SIM_EXPORT smf_sim_rounding smf_sim_mma_evidence(int compute_capability, smf_sim_mma instruction,
                                                 int operand_bits) {
    const sim_tensor_model *model =
        sim_tensor_model_for((unsigned)compute_capability, (unsigned)operand_bits, instruction);
    return model ? model->evidence : SMF_SIM_ROUNDING_NONE;
}

// Where fp8 has two instructions, this is about the one that the hardware has: wgmma.
SIM_EXPORT smf_sim_rounding smf_sim_rounding_evidence(int compute_capability, int operand_bits) {
    smf_sim_rounding evidence = smf_sim_mma_evidence(compute_capability, SMF_SIM_WGMMA, operand_bits);
    return evidence ? evidence : smf_sim_mma_evidence(compute_capability, SMF_SIM_MMA_SYNC, operand_bits);
}
