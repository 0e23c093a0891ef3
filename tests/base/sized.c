#include "base/sized.h"
#include "support/support.h"

typedef struct older {
    size_t struct_size;
    int64_t first;
} older;

typedef struct newer {
    size_t struct_size;
    int64_t first, second;
} newer;

Test(sized, an_older_caller_gets_defaults_and_no_overrun) {
    smf_error error;
    older theirs = {sizeof theirs, 7};
    newer ours = {0, 1, 2};
    ASSERT_OK(smf_sized_read(&ours, sizeof ours, &theirs, "older", &error));
    cr_assert(ours.struct_size == sizeof ours && ours.first == 7 && ours.second == 0);

    newer surroundings = {sizeof(older), 0, 99};
    ASSERT_OK(smf_sized_write(&surroundings, &ours, sizeof ours, "older", &error));
    cr_assert(surroundings.struct_size == sizeof(older) && surroundings.first == 7 &&
              surroundings.second == 99);
}

Test(sized, a_newer_callers_field_is_never_ignored) {
    smf_error error;
    older ours;
    ASSERT_OK(smf_sized_read(&ours, sizeof ours, &(newer){sizeof(newer), 1, 0}, "newer", &error));
    ASSERT_FAILS(smf_sized_read(&ours, sizeof ours, &(newer){sizeof(newer), 1, 2}, "newer", &error),
                 SMF_ERROR_UNSUPPORTED, "upgrade");
    ASSERT_FAILS(smf_sized_read(&ours, sizeof ours, &(newer){0}, "newer", &error), SMF_ERROR_ARGUMENT,
                 "sizeof(newer)");
}
