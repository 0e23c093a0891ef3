/* Engine files taken apart and put together by the format's specification, without the library's writer. */
#ifndef SMF_TESTS_ENGINE_FILES_H
#define SMF_TESTS_ENGINE_FILES_H

#include "engine/format.h"
#include "support/support.h"
#include "support/toy_plan.h"

typedef struct engine_file {
    uint8_t bytes[1 << 17];
    size_t size;
} engine_file;

/* A toy plan that sets every field of every struct somewhere. */
smf_plan *rich_plan(void);
engine_file file_of(const smf_plan *plan);

/* Makes the size and the checksums right again, as far as the sections can be followed. */
void repair_file(engine_file *file);
void append_section(engine_file *file, const char *type, const void *payload, size_t size);

/* Opens and closes it. */
smf_status try_file(const engine_file *file, smf_error *error);

#endif
