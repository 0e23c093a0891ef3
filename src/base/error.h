/* Filling an smf_error. Arguments are escaped as base/escape.h says, so only a format can break a line. */
#ifndef SMF_BASE_ERROR_H
#define SMF_BASE_ERROR_H

#include <smforge/status.h>

#define SMF_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns from the enclosing function unless the call succeeds. */
#define SMF_TRY(call)                                                                                        \
    do {                                                                                                     \
        smf_status tried_status = (call);                                                                    \
        if (tried_status != SMF_OK)                                                                          \
            return tried_status;                                                                             \
    } while (0)

/* Fills error, which may be NULL, and gives status. A macro, so that analysers see which status that is. */
#define SMF_FAIL(error, status, ...) (smf_error_set(error, status, __VA_ARGS__), (status))
#define SMF_FAIL_MEMORY(error) SMF_FAIL(error, SMF_ERROR_MEMORY, "out of memory")

void smf_error_set(smf_error *error, smf_status status, const char *format, ...) SMF_PRINTF(3)
    __attribute__((cold));
/* Reports an errno value after the text given, and returns the status. The status and cure given serve unless
 * the machine is at fault, as with a full disk. */
smf_status smf_fail_errno(smf_error *error, int problem, smf_status status, const char *cure,
                          const char *format, ...) SMF_PRINTF(5) __attribute__((cold));
/* Puts context, such as "qkv on sm_86: ", before the message. */
void smf_error_prefix(smf_error *error, const char *format, ...) SMF_PRINTF(2);
/* Does the same if status is a failure, and returns status. */
smf_status smf_prefix_failure(smf_status status, smf_error *error, const char *format, ...) SMF_PRINTF(3);
void smf_error_append(smf_error *error, const char *format, ...) SMF_PRINTF(2);
/* Appends a tool's log, which keeps its lines. */
void smf_error_append_log(smf_error *error, const char *log);
/* Passes on a failure with its lines, and returns its status. */
smf_status smf_error_copy(smf_error *error, const smf_error *source);

#endif
