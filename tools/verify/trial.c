#include "verify/trial.h"

#include "verify/operands.h"

#include <smforge/memory.h>

#include <xxhash.h>

enum {
    TEXT_BYTES = 512
};

/* Each launch of a trial has its own schedule and finds its own garbage in the workspace. */
typedef enum attempt {
    FIRST,
    AGAIN,
    AGAIN_NARROW
} attempt;

static const unsigned char garbage[] = {[FIRST] = 0xFF, [AGAIN] = 0x5A, [AGAIN_NARROW] = 0x01};

int64_t verify_trial_gap(const verify_trial *trial, smf_dtype dtype) {
    if (trial->item->layout == VERIFY_DENSE)
        return 0;
    return 3 * smf_ceil_div(smf_max(trial->run->cases.op->alignment, 1), (int64_t)smf_dtype_size(dtype));
}

static smf_status launch_and_wait(const verify_trial *trial, const harness_launch *launch,
                                  const verify_output *outputs, attempt which, smf_error *error) {
    const verify_machine *machine = trial->rig->machine;
    SMF_TRY(harness_fill(machine->driver, launch->workspace, garbage[which], launch->workspace_bytes, NULL,
                         error));
    uint64_t seed = XXH64(trial->text, strlen(trial->text), harness_hash(trial->run->pools.seed, which));
    verify_machine_schedule(machine, seed, trial->item->sample_blocks ? VERIFY_SAMPLED_BLOCKS : 0);
    smf_status status = verify_launch(trial, launch, outputs, error);
    if (status == SMF_OK)
        status = smf_context_synchronize(trial->rig->all_sms, error);
    if (!machine->simulated)
        return status;
    if (status == SMF_ERROR_DRIVER && !strstr(error->message, machine->sim.last_error()))
        smf_error_append(error, "; %s", machine->sim.last_error());
    if (which == FIRST)
        verify_record_launches(trial);
    return status;
}

/* The caller releases the outputs. */
static smf_status run_attempt(const verify_trial *trial, attempt which, verify_output *outputs,
                              smf_error *error) {
    harness_launch launch = {
        .route = trial->item->variant ? trial->route : SMF_DISPATCH,
        .out_dtype = which == AGAIN_NARROW ? trial->shape->desc.output_dtype : SMF_DTYPE_F32,
    };
    for (int i = 0; i < VERIFY_OUTPUTS; i++)
        SMF_TRY(verify_output_create(&outputs[i], trial->rig, trial->outputs[i],
                                     i == 0 ? trial->output_offset : 0, launch.out_dtype, error));
    SMF_TRY(smf_route_workspace_bytes(trial->op, launch.route, &trial->call.shape, &launch.workspace_bytes,
                                      error));
    SMF_TRY(smf_memory_alloc(trial->rig->all_sms, launch.workspace_bytes, &launch.workspace, error));
    smf_status status = launch_and_wait(trial, &launch, outputs, which, error);
    smf_memory_free(trial->rig->all_sms, launch.workspace);
    return status;
}

static void release_outputs(verify_output *outputs) {
    for (int i = 0; i < VERIFY_OUTPUTS; i++)
        verify_output_release(&outputs[i]);
}

static smf_status repeat(const verify_trial *trial, attempt which, verify_output *first, smf_error *error) {
    verify_output second[VERIFY_OUTPUTS] = {0};
    smf_status status = run_attempt(trial, which, second, error);
    if (status == SMF_OK)
        status = verify_judge_repeat(trial, first, second, error);
    release_outputs(second);
    return status;
}

static void count_call(const verify_trial *trial) {
    verify_op_run *run = trial->run;
    if (trial->is_reference)
        return;
    run->calls++;
    run->sampled_calls += trial->item->sample_blocks;
    run->real_shape_calls += trial->shape->is_real;
    run->routes_taken[trial->route] = true;
    run->results.tallies[VERIFY_EXECUTION].compared++;
}

static smf_status run_attempts(const verify_trial *trial, verify_output *first, smf_error *error) {
    SMF_TRY(run_attempt(trial, FIRST, first, error));
    count_call(trial);
    SMF_TRY(verify_judge(trial, first, error));
    if (trial->item->again && !trial->is_reference)
        SMF_TRY(repeat(trial, AGAIN, first, error));
    if (trial->item->again_narrow && !trial->is_reference && trial->shape->desc.output_dtype != SMF_DTYPE_F32)
        SMF_TRY(repeat(trial, AGAIN_NARROW, first, error));
    if (trial->run->kind->cross_check && !trial->is_reference)
        SMF_TRY(trial->run->kind->cross_check(trial, first, error));
    return SMF_OK;
}

static void describe(verify_trial *trial, const char *variant) {
    static const char *const layouts[] = {"", ", padded strides", ", awkward layout"};
    const verify_case *item = trial->item;
    char buffer[TEXT_BYTES];
    smf_text text = smf_text_over(buffer, sizeof buffer);
    smf_text_append(&text, "%s%s, ", variant, item->variant ? " (forced)" : "");
    trial->run->kind->describe_shape(&trial->shape->desc, &text);
    trial->run->kind->describe_case(item, &text);
    smf_text_append(&text, "%s%s%s%s%s", layouts[item->layout],
                    item->values == VERIFY_INTEGERS ? ", integers" : "", item->all_sms ? ", all SMs" : "",
                    item->sample_blocks ? ", sampled blocks" : "", trial->is_reference ? ", simulated" : "");
    trial->text = smf_arena_strdup(trial->run->cases.arena, buffer);
}

/* Takes the first route of the variant that admits the call. */
static smf_status run_on_variant(verify_trial *trial, const char *variant, smf_error *error) {
    const smf_op_plan *op = trial->run->cases.op;
    for (trial->route = 0; trial->route < op->route_count; trial->route++) {
        if (strcmp(op->routes[trial->route].variant, variant) != 0)
            continue;
        verify_output outputs[VERIFY_OUTPUTS] = {0};
        smf_status status = run_attempts(trial, outputs, error);
        release_outputs(outputs);
        if (status != SMF_ERROR_UNSUPPORTED || !trial->item->variant)
            return status;
    }
    return SMF_OK;
}

static const float *read_for_oracle(const void *source, const harness_tensor *tensor, oracle_run run,
                                    float buffer[ORACLE_RUN]) {
    const verify_trial *trial = source;
    verify_buffer made;
    const float *values = trial->run->kind->read(trial, tensor, run, &made).values;
    return values == made.values ? memcpy(buffer, values, (size_t)run.count * sizeof *values) : values;
}

static int64_t read_index_for_oracle(const void *source, const harness_tensor *tensor, int64_t row,
                                     int64_t column) {
    const verify_trial *trial = source;
    return trial->run->kind->read_index(trial, tensor, row, column);
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const verify_kind *kind = trial->run->kind;
    SMF_TRY(kind->prepare(trial, error));
    HARNESS_EACH(tensor, &trial->call)
        if (tensor->is_present && tensor->operand->role != SMF_WRITTEN && tensor->format->to_f32)
            SMF_TRY(verify_pool_get(&trial->run->pools, tensor->format->number, trial->item->values,
                                    &trial->pools[tensor - trial->call.tensors], error));
    if (kind->place_lasting)
        SMF_TRY(kind->place_lasting(trial, error));
    return verify_place_inputs(trial, error);
}

static smf_status prepare_and_run(verify_trial *trial, smf_error *error) {
    smf_op_details details = {.struct_size = sizeof details, .variant = trial->item->variant};
    describe(trial, details.variant ? details.variant : "dispatch");
    SMF_TRY(prepare(trial, error));
    if (!details.variant) {
        SMF_TRY(smf_op_info(trial->op, &trial->call.shape, &details, error));
        describe(trial, details.variant);
    }
    return run_on_variant(trial, details.variant, error);
}

smf_status verify_trial_run(verify_op_run *run, verify_rig *rig, const verify_case *item, bool is_reference,
                            smf_error *error) {
    SMF_SCOPED_ARENA(scratch);
    verify_trial trial = {
        .run = run,
        .rig = rig,
        .item = item,
        .shape = &run->cases.shapes[item->shape],
        .op = smf_op_at(item->all_sms ? rig->all_sms : rig->few_sms, item->shape),
        .scratch = &scratch,
        .is_reference = is_reference,
        .oracle = &(oracle_call){&trial.call, smf_op_plan_uses_mma(run->cases.op), &trial, read_for_oracle,
                                 .read_index = read_index_for_oracle},
    };
    smf_status status = prepare_and_run(&trial, error);
    if (status != SMF_OK)
        smf_error_append(error, " [%s]", trial.text);
    for (size_t i = 0; i < trial.call.count; i++)
        if (trial.inputs[i])
            smf_memory_free(rig->all_sms, trial.inputs[i]);
    return status;
}
