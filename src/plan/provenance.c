/* What a plan records about its profile. */
#include "plan/steps.h"

#include "config/digest.h"
#include "plan/documents.h"

#include <inttypes.h>
#include <string.h>

/* Field by field as reports give them, so that a new field needs no line here. */
static smf_status mix_op(uint64_t *digest, const smf_op_desc *op, smf_error *error) {
    bool failed = false;
    smf_json fields = smf_json_root(&failed);
    smf_op_desc_write(fields, op);
    char *text = NULL;
    SMF_TRY(smf_json_to_text(smf_json_finish(fields), &text, error));
    *digest = smf_text_digest(*digest, text);
    smf_free(text);
    return SMF_OK;
}

static bool ranks_a_target(const smf_build_spec *spec, smf_plan_mode mode, const char *path) {
    for (size_t i = 0; mode == SMF_PLAN_BEST && i < spec->target_count; i++)
        if (spec->targets[i].timings_path && strcmp(spec->targets[i].timings_path, path) == 0)
            return true;
    return false;
}

/* A file that this plan does not need may be missing, as it is before tune writes it. */
static smf_status mix_timings(uint64_t *digest, const smf_build_spec *spec, smf_plan_mode mode,
                              smf_timing_file *held, smf_error *error) {
    for (size_t i = 0; i < spec->timing_files.count; i++) {
        const char *path = spec->timing_files.items[i];
        const smf_timings *timings = NULL;
        smf_error problem;
        smf_status status = smf_timing_file_use(held, path, &timings, &problem);
        if (status != SMF_OK && (status != SMF_ERROR_INPUT || ranks_a_target(spec, mode, path)))
            return smf_error_copy(error, &problem);
        if (status == SMF_OK)
            *digest = smf_timings_digest(*digest, timings);
    }
    return SMF_OK;
}

static smf_status copy_absent_targets(const smf_provenance *from, smf_arena *arena, smf_provenance *to,
                                      smf_error *error) {
    smf_absent_target *absent =
        smf_arena_copy(arena, from->absent_targets, from->absent_target_count, sizeof *absent);
    if (!absent)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < from->absent_target_count; i++)
        if (absent[i].device_name)
            absent[i].device_name = smf_arena_strdup(arena, absent[i].device_name);
    to->absent_targets = absent;
    to->absent_target_count = from->absent_target_count;
    return SMF_OK;
}

smf_status smf_plan_provenance(const smf_build_spec *spec, smf_plan_mode mode, smf_timing_file *timing_file,
                               smf_plan *plan, smf_error *error) {
    uint64_t digest = smf_text_digest(spec->profile_digest, spec->name);
    for (size_t i = 0; i < spec->cpu.op_count; i++)
        SMF_TRY(mix_op(&digest, &spec->cpu.ops[i], error));
    for (size_t i = 0; i < spec->unchecked_kernels.count; i++)
        digest = smf_text_digest(digest, spec->unchecked_kernels.items[i]);
    SMF_TRY(mix_timings(&digest, spec, mode, timing_file, error));

    smf_provenance *provenance = &plan->provenance;
    provenance->profile_digest = smf_arena_printf(&plan->arena, "%016" PRIx64, digest);
    const char *builder = mode == SMF_PLAN_BEST ? SMF_VERSION : SMF_VERSION " with every variant";
    provenance->merge_key =
        smf_text_digest(digest, builder) >> 1; /* engine files hold no negative integers */
    SMF_TRY(copy_absent_targets(&spec->provenance, &plan->arena, provenance, error));
    return smf_metadata_set_all(&provenance->metadata, &plan->arena, &spec->provenance.metadata, error);
}
