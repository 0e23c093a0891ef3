/* The GPU architecture that an engine is built for. */
#ifndef SMFORGE_COMPUTE_CAPABILITY_H
#define SMFORGE_COMPUTE_CAPABILITY_H

#include <smforge/status.h>

typedef struct smf_driver smf_driver;

/* Values compare with == and <. Their order says nothing about features or limits. */
typedef enum smf_compute_capability {
    SMF_CC_NONE = 0,    /* the default; no build accepts it */
    SMF_CC_CURRENT = 1, /* the calling thread's current device, else device 0; stands alone in a list */
    SMF_CC_SM75 = 75,
    SMF_CC_SM80 = 80,
    SMF_CC_SM86 = 86,
    SMF_CC_SM87 = 87,
    SMF_CC_SM88 = 88,
    SMF_CC_SM89 = 89,
    SMF_CC_SM90 = 90,
    SMF_CC_SM100 = 100,
    SMF_CC_SM103 = 103,
    SMF_CC_SM107 = 107,
    SMF_CC_SM110 = 110,
    SMF_CC_SM120 = 120,
    SMF_CC_SM121 = 121,
    SMF_CC_MAX_ENUM = INT32_MAX, /* keeps 32 bits, and room for any value that a driver reports */
} smf_compute_capability;

/* The index-th known target in ascending order, or SMF_CC_NONE past the last. */
SMF_API smf_compute_capability smf_compute_capability_at(size_t index);
SMF_API bool smf_compute_capability_equal(smf_compute_capability a, smf_compute_capability b);
/* "none", "current" or "sm_86". */
SMF_API size_t smf_compute_capability_format(smf_compute_capability cc, char *text, size_t size);
/* Reads one spelling, such as sm_86, kSM86, 86, 8.6+PTX or current. */
SMF_API smf_status smf_compute_capability_parse(const char *text, smf_compute_capability *cc,
                                                smf_error *error);
/* Turns SMF_CC_CURRENT into what the driver reports, known target or not. Other values pass through, but
 * SMF_CC_NONE is an error. A NULL driver means the default one. */
SMF_API smf_status smf_compute_capability_resolve(smf_driver *driver, smf_compute_capability cc,
                                                  smf_compute_capability *resolved, smf_error *error);

#endif
