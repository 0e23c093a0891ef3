/* What makes the kernels fast, as far as the simulator can count it. */
#include "internal/support.h"
#include "recurrent/calls.h"
#include "sim/control.h"
#include "verify/engines.h"

#include <smforge/memory.h>

#define GATED_DELTA "recurrence: {rule: gated_delta, heads: 2, kv_heads: 1, head_dim: 128, value_dim: 128}"
#define MAMBA2 "recurrence: {rule: mamba2, heads: 4, kv_heads: 1, head_dim: 128, value_dim: 64}"

enum {
    WARP = 32,
    SECTOR = 32,
    STATE_VALUES = 2 * 128 * 128, /* of a sequence, with either rule */
    PROMPT = 128,
};

typedef struct counted {
    smf_sim_launch launch; /* without its lists */
    smf_sim_traffic input, state, y;
} counted;

static smf_sim_traffic traffic_at(const smf_sim_launch *launch, const void *address) {
    for (size_t i = 0; i < launch->traffic_count; i++)
        if (launch->traffic[i].address == (uintptr_t)address)
            return launch->traffic[i];
    return (smf_sim_traffic){0};
}

static counted count_on(smf_context *context, const smf_sim_control *sim, int64_t sequences, int64_t length) {
    smf_error error;
    SMF_SCOPED_ARENA(arena);
    const smf_op *op = smf_op_at(context, 0);
    seeded_call made = seeded_call_of(&smf_op_plan_of(op)->desc, sequences, length, &arena);
    void *placed[SMF_MAX_OPERANDS] = {0};
    for (size_t i = 0; i < made.call.count; i++) {
        if (!made.memory[i])
            continue;
        ASSERT_OK(smf_memory_alloc(context, made.bytes[i], &placed[i], &error));
        ASSERT_OK(smf_memory_upload(context, placed[i], made.memory[i], made.bytes[i], &error));
        harness_place(&made.call.args, &made.call.tensors[i], placed[i]);
    }
    sim->clear_log();
    ASSERT_OK(harness_call_launch(op, &made.call.args, &(harness_launch){.route = SMF_DISPATCH}, &error));
    ASSERT_OK(smf_context_synchronize(context, &error));
    const smf_sim_launch *launch = sim->launch_at(0);
    cr_assert(launch && !sim->launch_at(1), "a call is one launch");
    counted found = {*launch, traffic_at(launch, placed[0]),
                     traffic_at(launch, placed[operand_index(&made, "state")]),
                     traffic_at(launch, placed[operand_index(&made, "y")])};
    for (size_t i = 0; i < made.call.count; i++)
        smf_memory_free(context, placed[i]);
    cr_expect_eq(found.launch.total.shared_bank_conflicts, 0, "%s", launch->kernel);
    cr_expect_eq(found.launch.total.local_bytes, 0, "%s", launch->kernel);
    cr_expect_eq(found.y.write_bytes, found.y.size, "%s", launch->kernel);
    cr_expect_leq(launch->total.global_write_sectors * SECTOR, launch->total.global_write_bytes * 102 / 100,
                  "%s", launch->kernel);
    return found;
}

static counted count(const char *device, const char *op, int64_t sequences, int64_t length) {
    smf_error error;
    smf_sim_control sim;
    smf_driver *driver = NULL;
    smf_context *context = NULL;
    smf_device_properties gpu = smf_device_properties_default();
    const char *dtype = strcmp(device, "t4") == 0 ? "f16" : "bf16"; /* Turing has no bf16 instructions */
    smf_engine *engine =
        build_variants(test_text("targets: %s\ndtype: %s\nops: [{name: op, %s}]\n", device, dtype, op),
                       strstr(op, "taps") ? "*_vector_*" : "*_direct_* *_staged_*");
    cr_assert(smf_sim_control_load(dlopen(SIMULATOR_PATH, RTLD_NOW), &sim));
    cr_assert(sim.configure(&(smf_sim_settings){.devices = device}));
    ASSERT_OK(smf_driver_open(SIMULATOR_PATH, &driver, &error));
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &gpu, &error));
    ASSERT_OK(smf_context_create(engine, driver, &gpu, NULL, &context, &error));
    counted found = count_on(context, &sim, sequences, length);
    smf_context_destroy(context);
    smf_driver_close(driver);
    smf_engine_close(engine);
    return found;
}

static void check_state_moves_once(const counted *found) {
    cr_expect_eq(found->state.read_bytes, found->state.size / 2);
    cr_expect_eq(found->state.unique_read_bytes, found->state.read_bytes);
    cr_expect_eq(found->state.write_bytes, found->state.size / 2);
}

/* arithmetic is the multiplications and multiply-adds that one value of the state needs for a token. */
static void check_recurrence(const char *device, const char *op, double arithmetic) {
    counted decode = count(device, op, 3, 1), prefill = count(device, op, 1, PROMPT);
    check_state_moves_once(&decode);
    check_state_moves_once(&prefill);
    cr_expect_eq(decode.launch.shared_bytes, 0);
    /* An SM issues about 9 instructions while its share of an H100's memory moves 32 bytes. */
    double moved = (double)(decode.state.read_bytes + decode.state.write_bytes);
    double per_sector = (double)decode.launch.total.instructions / (moved / SECTOR);
    cr_expect_leq(per_sector, 3.0, "%.2f instructions for each sector", per_sector);
    /* One sequence of Qwen3.5's 32 heads, or of Nemotron's 64, then has 128 blocks. */
    cr_expect_eq(prefill.launch.blocks_run, 8);
    cr_expect_eq(decode.launch.blocks_run, 3 * 8);
    /* The PTX also has moves between iterations, which ptxas removes. */
    double per_value = (double)prefill.launch.total.instructions * WARP / ((double)PROMPT * STATE_VALUES);
    cr_expect_leq(per_value, 1.85 * arithmetic, "%.2f instructions for each value", per_value);
}

static void check_convolution(const char *device) {
    const char *op = "convolution: {width: 1024, taps: 4}";
    counted decode = count(device, op, 5, 1), prefill = count(device, op, 1, PROMPT);
    check_state_moves_once(&decode);
    check_state_moves_once(&prefill);
    cr_expect_eq(decode.input.read_bytes, decode.input.size);
    cr_expect_eq(prefill.input.read_bytes, prefill.input.size * (16 + 3) / 16,
                 "a tile and the rows before it");
    cr_expect_eq(prefill.launch.blocks_run, PROMPT / 16);
}

Test(counters, h100) {
    check_recurrence("h100", GATED_DELTA, 4);
    check_recurrence("h100", MAMBA2, 3);
    check_convolution("h100");
}

Test(slow_counters, t4) {
    check_recurrence("t4", GATED_DELTA, 4);
    check_convolution("t4");
}
