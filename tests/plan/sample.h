/* A random profile for one target, with the files that it names. */
#ifndef SMF_TESTS_PLAN_SAMPLE_H
#define SMF_TESTS_PLAN_SAMPLE_H

#include "plan/dice.h"
#include "plan/planner.h"
#include "support/support.h"

/* The largest sizes to draw. */
typedef struct sample_bounds {
    int64_t width, heads, head_dim, tokens, context;
    int ops;
    bool models;
    int nvrtc; /* if not 0, only targets that this version compiles */
} sample_bounds;

enum {
    SAMPLE_MAX_EXCLUDES = 3
};

typedef struct sample {
    uint64_t seed;
    const char *target; /* a card, or a saved probe in the scratch folder */
    smf_device_properties device;
    bool is_cramped; /* its SMs are smaller than its architecture's */
    bool bit_exact;

    /* Lines of the profile. Only the first may bear on bits. */
    const char *work, *limits;
    const char *exclude[SAMPLE_MAX_EXCLUDES + 1]; /* ends with NULL */
    bool has_timings;
} sample;

/* Replaces the files of the sample before it. */
sample sample_draw(uint64_t seed, const sample_bounds *bounds);
const char *sample_profile(const sample *drawn);
/* Leaves the profile in the scratch folder, as profile.yaml. */
smf_status sample_plan(const sample *drawn, smf_plan_mode mode, smf_plan **plan, smf_error *error);
bool sample_excludes(const sample *drawn, const char *variant);

#endif
