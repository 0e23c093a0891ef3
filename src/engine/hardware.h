/* Which code has passed verify on a real card. It is known by its bytes, so any change to a kernel, or
 * another compiler, ends the claim. */
#ifndef SMF_ENGINE_HARDWARE_H
#define SMF_ENGINE_HARDWARE_H

#include "engine/plan.h"

typedef struct smf_image_run {
    uint64_t digest; /* XXH3 of the cubin or the PTX, as `smforge check --json` gives it */
    const char *kernel;
} smf_image_run;

/* The kernels of one target that one card has run. */
typedef struct smf_hardware_run {
    const char *card;
    smf_compute_capability target;
    smf_code_form via;
    const smf_image_run *images;
    size_t count;
} smf_hardware_run;

/* It ends with a row that has no card. docs/verify.md has the same table. */
extern const smf_hardware_run smf_hardware_runs[];

typedef struct smf_image_record {
    uint64_t digest;  /* 0 if the engine lacks the image */
    const char *card; /* NULL if none has run it */
} smf_image_record;

typedef struct smf_hardware_record {
    smf_image_record cubin, ptx;
} smf_hardware_record;

smf_status smf_hardware_record_of(const smf_kernel *kernel, smf_hardware_record *record, smf_error *error);

#endif
