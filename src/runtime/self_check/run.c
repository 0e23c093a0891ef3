/* Making a trial's call on the GPU and on the CPU. */
#include "runtime/self_check/trial.h"

#include "formats/weights.h"

#include <smforge/pack.h>

/* The trial's operation as the CPU backend computes it. */
typedef struct reference {
    smf_context context;
    smf_op_plan plan;
    smf_op op;
    char *packed; /* its weights, in the CPU's own layout */
} reference;

static smf_any_args args_at(const smf_trial *trial, uintptr_t image) {
    smf_any_args args = trial->args;
    for (size_t i = 0; i < trial->op.shapes.count; i++)
        if (trial->tensors[i].count > 0)
            *(uintptr_t *)smf_trial_member(&args, &trial->tensors[i].operand->pointer) =
                image + trial->tensors[i].offset;
    return args;
}

static const smf_trial_tensor *packed_tensor(const smf_trial *trial) {
    for (size_t i = 0; i < trial->op.shapes.count; i++)
        if (trial->tensors[i].count > 0 && trial->tensors[i].operand->format == SMF_FORMAT_PACKED)
            return &trial->tensors[i];
    return NULL;
}

static smf_status prepare(const smf_trial *trial, char *image, reference *cpu, smf_error *error) {
    cpu->plan = trial->plan;
    cpu->plan.route_count = 0;
    if (trial->op.kind->derive)
        trial->op.kind->derive(&cpu->plan.desc, 0);
    SMF_TRY(smf_op_bind(&cpu->context, &cpu->plan, &cpu->op, error));
    smf_trial_fill(trial, image);
    if (!packed_tensor(trial))
        return SMF_OK;

    cpu->packed = smf_arena_alloc(&cpu->context.arena, smf_op_packed_bytes(&cpu->op), 1);
    if (!cpu->packed)
        return SMF_FAIL_MEMORY(error);
    smf_op on_gpu = trial->op;
    on_gpu.context = &cpu->context; /* or smf_pack would start threads */
    return smf_trial_pack((const smf_op *[]){&on_gpu, &cpu->op},
                          (char *[]){image + packed_tensor(trial)->offset, cpu->packed}, error);
}

/* Waits for the upload, since the CPU then computes in the same image. */
static smf_status start_gpu(const smf_trial *trial, const smf_trial_bed *bed, smf_error *error) {
    const smf_driver *driver = trial->gpu.driver;
    const smf_kind *kind = trial->op.kind;
    smf_any_args args = args_at(trial, bed->memory);
    *(CUstream *)smf_trial_member(&args, &kind->stream) = bed->stream;
    if (trial->workspace_bytes > 0 && kind->workspace.name) {
        CUdeviceptr workspace = bed->memory + trial->image_bytes;
        *(CUdeviceptr *)smf_trial_member(&args, &kind->workspace) = workspace;
        *(size_t *)smf_trial_member(&args, &kind->workspace_bytes) = trial->workspace_bytes;
        SMF_TRY(SMF_CU(driver, error, cuMemsetD8Async, workspace, SMF_TRIAL_UNWRITTEN, trial->workspace_bytes,
                       bed->stream));
    }
    SMF_TRY(SMF_CU(driver, error, cuMemcpyHtoDAsync_v2, bed->memory, bed->image, trial->image_bytes,
                   bed->stream));
    SMF_TRY(SMF_CU(driver, error, cuStreamSynchronize, bed->stream));
    return smf_call_on_route(&trial->op, 0, &args, error);
}

static smf_status run_cpu(const smf_trial *trial, char *image, const reference *cpu, smf_error *error) {
    smf_any_args args = args_at(trial, (uintptr_t)image);
    if (cpu->packed) {
        *(char **)smf_trial_member(&args, &packed_tensor(trial)->operand->pointer) = cpu->packed;
        *(uint64_t *)smf_trial_member(&args, &cpu->op.kind->packed_layout) =
            smf_packed_layout_id(&cpu->plan.desc);
    }
    return smf_call_on_route(&cpu->op, SMF_DISPATCH, &args, error);
}

static smf_status download(const smf_trial *trial, const smf_trial_bed *bed, void *to, CUdeviceptr from,
                           size_t bytes, smf_error *error) {
    SMF_TRY(SMF_CU(trial->gpu.driver, error, cuMemcpyDtoHAsync_v2, to, from, bytes, bed->stream));
    return SMF_CU(trial->gpu.driver, error, cuStreamSynchronize, bed->stream);
}

/* Clears the report too, so that the next trial is not blamed for it. */
static smf_status check_no_report(const smf_trial *trial, const smf_trial_bed *bed, smf_error *error) {
    const smf_index_reports *reports = trial->gpu.index_reports;
    if (!reports)
        return SMF_OK;
    SMF_TRY(download(trial, bed, reports->copy, reports->words, sizeof *reports->copy, error));
    if (reports->copy[0] == 0)
        return SMF_OK;
    SMF_TRY(SMF_CU(trial->gpu.driver, error, cuMemsetD8Async, reports->words, 0, sizeof *reports->copy,
                   bed->stream));
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "it reports a bad index where there is none");
}

static smf_status run_both(const smf_trial *trial, const smf_trial_bed *bed, reference *cpu,
                           smf_error *error) {
    SMF_TRY(prepare(trial, bed->image, cpu, error));
    SMF_TRY(start_gpu(trial, bed, error));
    SMF_TRY(run_cpu(trial, bed->image, cpu, error));
    SMF_TRY(download(trial, bed, bed->results, bed->memory + trial->written_offset,
                     trial->image_bytes - trial->written_offset, error));
    SMF_TRY(check_no_report(trial, bed, error));
    return smf_trial_compare(trial, bed->results, bed->image + trial->written_offset, error);
}

smf_status smf_trial_run(const smf_trial *trial, const smf_trial_bed *bed, smf_error *error) {
    reference cpu = {.context = {.cpu = bed->cpu}};
    smf_status status = run_both(trial, bed, &cpu, error);
    smf_arena_release(&cpu.context.arena);
    return status;
}
