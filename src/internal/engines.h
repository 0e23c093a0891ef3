/* The internal interface, part 2: the plan inside an engine, and the tables that give it meaning. */
#ifndef SMF_INTERNAL_ENGINES_H
#define SMF_INTERNAL_ENGINES_H

#include "engine/plan.h"
#include "formats/floats.h"
#include "formats/weights.h"
#include "ops/kind.h"
#include "target/cuda_version.h"
#include "target/spelling.h"

#define SMF_ENGINE_MAGIC "\x89SMF\r\n\x1a\n"

enum {
    SMF_MAGIC_BYTES = 8
};

/* An engine with a deep copy of the plan and its images, checked as one read from a file is. Tools edit a
 * shallow copy of smf_engine_plan (narrower shapes, other PTX) and pass it here. */
smf_status smf_engine_from_plan(const smf_plan *plan, smf_engine **engine, smf_error *error);
/* Returns the plan of one target, or the CPU's for SMF_CC_NONE, or NULL if the engine lacks it. */
const smf_target_plan *smf_engine_target(const smf_engine *engine, smf_compute_capability cc);
/* Whether an earlier release built the operation with a kernel that has since been corrected. */
bool smf_has_known_fault(const smf_op_plan *op);

smf_status smf_blob_pack(smf_arena *arena, const void *bytes, size_t size, smf_blob *blob, smf_error *error);
/* Decompresses the blob and appends a NUL. The caller frees the bytes. */
smf_status smf_blob_unpack(const smf_blob *blob, char **bytes, smf_error *error);

/* The engines that are to be merged. */
typedef struct smf_parts {
    const smf_engine *const *items;
    size_t count;
} smf_parts;

/* Fails as a merge would if the parts come from different profiles, or differ in a target that both hold. */
smf_status smf_check_parts_agree(const smf_engine *first, const smf_engine *second, smf_error *error);
/* Whether every NVRTC of the parts is too old for the target, so that their build of `all` leaves it out. */
bool smf_parts_predate(smf_parts parts, smf_compute_capability cc);

#endif
