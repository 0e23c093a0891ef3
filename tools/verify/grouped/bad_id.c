/* An id past the last expert is reported. The CPU then writes nothing. On a GPU that pair becomes NaN, and
 * every other keeps its bits. */
#include "verify/grouped/grouped.h"

#include "verify/operands.h"

#include <smforge/memory.h>

#include <math.h>
#include <string.h>

typedef struct bad_call {
    const verify_trial *trial;
    int64_t row, choice;
    harness_launch launch;
    verify_output y[VERIFY_OUTPUTS];
} bad_call;

static smf_status set_id(const bad_call *bad, int64_t id, smf_error *error) {
    const verify_trial *trial = bad->trial;
    const int32_t *ids = trial->call.args.as_grouped_gemm.expert_ids + bad->row * trial->shape->desc.top_k;
    return smf_memory_upload(trial->rig->all_sms, (void *)(ids + bad->choice), &(int32_t){(int32_t)id},
                             sizeof *ids, error);
}

static smf_status launch(bad_call *bad, smf_error *error) {
    const verify_trial *trial = bad->trial;
    verify_rig *rig = trial->rig;
    SMF_TRY(smf_route_workspace_bytes(trial->op, trial->route, &trial->call.shape,
                                      &bad->launch.workspace_bytes, error));
    SMF_TRY(smf_memory_alloc(rig->all_sms, bad->launch.workspace_bytes, &bad->launch.workspace, error));
    SMF_TRY(verify_output_create(bad->y, rig, trial->outputs[0], 0, SMF_DTYPE_F32, error));
    SMF_TRY(set_id(bad, trial->shape->desc.experts, error));
    smf_status status = verify_launch(trial, &bad->launch, bad->y, error);
    if (status == SMF_OK)
        status = smf_context_synchronize(trial->item->all_sms ? rig->all_sms : rig->few_sms, error);
    if (status != SMF_OK && status != SMF_ERROR_ARGUMENT)
        return status;
    const char *names_token = smf_arena_printf(trial->scratch, "token %lld the expert %d",
                                               (long long)bad->row, trial->shape->desc.experts);
    if (status == SMF_OK || !strstr(error->message, names_token))
        VERIFY_FAIL(&trial->run->results, VERIFY_GUARDS, "giving %s was not reported as that [%s]",
                    names_token, trial->text);
    return set_id(bad, verify_grouped_expert(trial, bad->row, bad->choice), error);
}

static smf_status compare(bad_call *bad, verify_output *sound, smf_error *error) {
    const verify_trial *trial = bad->trial;
    int64_t width = trial->result_width, n = trial->shape->desc.n, stray = INT64_MAX;
    uint32_t *before = smf_arena_alloc(trial->scratch, 2 * (size_t)width, sizeof *before);
    if (!before)
        return SMF_FAIL_MEMORY(error);
    uint32_t *now = before + width;
    verify_results *results = &trial->run->results;
    SMF_TRY(verify_output_read_guards(bad->y, &stray, error));
    for (int64_t row = 0; row < trial->live_rows; row++) {
        SMF_TRY(verify_output_read(sound, row, 0, width, before, &stray, error));
        SMF_TRY(verify_output_read(bad->y, row, 0, width, now, &stray, error));
        for (int64_t i = 0; i < width; i++) {
            bool is_right = !trial->rig->machine->driver              ? now[i] == VERIFY_UNWRITTEN
                            : row == bad->row && i / n == bad->choice ? isnan(smf_f32_from_bits(now[i]))
                                                                      : now[i] == before[i];
            if (!is_right)
                VERIFY_FAIL(results, VERIFY_GUARDS,
                            "y[%lld, %lld, %lld] is 0x%08x after a bad id at [%lld, %lld] [%s]",
                            (long long)row, (long long)(i / n), (long long)(i % n), now[i],
                            (long long)bad->row, (long long)bad->choice, trial->text);
        }
    }
    if (stray != INT64_MAX)
        VERIFY_FAIL(results, VERIFY_GUARDS, "a bad id led to a write outside y [%s]", trial->text);
    results->tallies[VERIFY_GUARDS].compared++;
    return SMF_OK;
}

smf_status verify_grouped_try_bad_id(const verify_trial *trial, verify_output *y, smf_error *error) {
    bad_call bad = {trial, trial->live_rows / 2, trial->shape->desc.top_k - 1,
                    .launch = {trial->route, SMF_DTYPE_F32}};
    smf_status status = launch(&bad, error);
    if (status == SMF_OK)
        status = compare(&bad, y, error);
    verify_output_release(bad.y);
    smf_memory_free(trial->rig->all_sms, bad.launch.workspace);
    return status;
}
