/* The builder's readers, each through planning and into an engine. */
#include "fuzz/readers/properties.h"
#include "fuzz/readers/readers.h"
#include "fuzz/readers/sandbox.h"

#include "compile/cubin.h"

#include <stdlib.h>
#include <string.h>

/* What the planner accepts must have a report, and make an engine that opens. */
static bool plans(const smf_config *config) {
    smf_error error;
    smf_plan *plan = NULL;
    if (!ACCEPTS(smf_plan_create(config, NULL, &plan, &error)))
        return false;
    free(fuzz_plan_report(plan));
    smf_engine_close(fuzz_engine_without_code(plan));
    smf_plan_destroy(plan);
    return true;
}

static bool profile_plans(const void *profile, size_t size) {
    smf_error error;
    smf_config *config = NULL;
    const char *path = fuzz_sandbox_write("profile.yaml", profile, size);
    bool accepted = ACCEPTS(smf_config_load(path, &config, &error)) && plans(config);
    smf_config_destroy(config);
    return accepted;
}

bool fuzz_profile(const uint8_t *bytes, size_t size) {
    fuzz_sandbox_enter();
    bool accepted = profile_plans(bytes, size);
    fuzz_sandbox_leave();
    return accepted;
}

/* The profile names the input as input.json. */
static bool plans_with_file(const char *profile, const uint8_t *bytes, size_t size) {
    fuzz_sandbox_enter();
    fuzz_sandbox_write("input.json", bytes, size);
    bool accepted = profile_plans(profile, strlen(profile));
    fuzz_sandbox_leave();
    return accepted;
}

/* The input's size picks the settings, so that a finding can be replayed. */
bool fuzz_config(const uint8_t *bytes, size_t size) {
    static const char *const profiles[] = {
        "{model: input.json, tokens: 16, targets: sm_80}",
        "{model: input.json, tokens: 16, targets: sm_90, dtype: fp8}",
        "{model: input.json, tokens: 16, targets: sm_120, tensor_parallel: 2}",
    };
    return plans_with_file(profiles[size % 3], bytes, size);
}

bool fuzz_probe(const uint8_t *bytes, size_t size) {
    return plans_with_file("{targets: input.json, tokens: 256, ops: [{name: g, gemm: {n: 256, k: 4096}}, "
                           "{name: a, attention: {heads: 4, head_dim: 64}}]}",
                           bytes, size);
}

bool fuzz_timings(const uint8_t *bytes, size_t size) {
    return plans_with_file("{timings: input.json, targets: sm_80, tokens: 16, "
                           "ops: [{name: g, gemm: {n: 64, k: 64}}]}",
                           bytes, size);
}

/* The same text is also read as a list of devices with their drivers, and as a fleet file. */
bool fuzz_targets(const uint8_t *bytes, size_t size) {
    static const smf_op_desc op = {.struct_size = sizeof op, .name = "n", .kind = SMF_OP_NORM, .width = 64};
    smf_error error;
    smf_config *config = NULL;
    smf_fleet *fleet = NULL;
    char *list = fuzz_text(bytes, size);
    fuzz_sandbox_enter();
    REQUIRE_OK(smf_config_create(&config, &error));
    REQUIRE_OK(smf_config_add_op(config, &op, &error));
    bool accepted = ACCEPTS(smf_config_set_targets(config, list, &error)) && plans(config);
    REQUIRE_OK(smf_fleet_create(&fleet, &error));
    ACCEPTS(smf_fleet_add(fleet, list, NULL, &error));
    ACCEPTS(smf_fleet_add_file(fleet, fuzz_sandbox_write("fleet.csv", bytes, size), NULL, &error));
    smf_fleet_destroy(fleet);
    fuzz_sandbox_leave();
    smf_config_destroy(config);
    free(list);
    return accepted;
}

bool fuzz_cubin(const uint8_t *bytes, size_t size) {
    smf_error error;
    smf_cubin_resources resources;
    if (!ACCEPTS(smf_cubin_read(bytes, size, "argmax", &resources, &error)))
        return false;
    REQUIRE(resources.registers > 0 && resources.stack_bytes >= 0 && resources.shared_bytes >= 0);
    return true;
}
