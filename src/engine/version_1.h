/* What the runtime of release 0.1.0 knows. */
#ifndef SMF_ENGINE_VERSION_1_H
#define SMF_ENGINE_VERSION_1_H

#include <stdbool.h>

enum {
    SMF_LAST_FIELD_TAG_OF_VERSION_1 = 24
};

/* For a feature's name, such as "activation.function.silu". */
bool smf_is_in_version_1(const char *feature);

#endif
