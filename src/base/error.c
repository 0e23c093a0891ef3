#include "base/error.h"

#include "base/arithmetic.h"
#include "base/escape.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MESSAGE_BYTES = sizeof((smf_error){0}).message
};

const char *smf_version(void) {
    return SMF_VERSION;
}

void smf_free(void *memory) {
    free(memory);
}

const char *smf_status_name(smf_status status) {
    switch (status) {
#define NAME(name, value, meaning)                                                                           \
    case name: return #name;
        SMF_STATUSES(NAME)
#undef NAME
    }
    return "unknown status";
}

const char *smf_status_meaning(smf_status status) {
    switch (status) {
#define MEANING(name, value, meaning)                                                                        \
    case name: return meaning;
        SMF_STATUSES(MEANING)
#undef MEANING
    }
    return "unknown status";
}

/* Where a place in the format lies in the formatted text. */
__attribute__((format(printf, 1, 0))) static size_t formatted_offset(const char *format, const char *place,
                                                                     va_list args) {
    char head[MESSAGE_BYTES];
    smf_format(head, sizeof head, "%.*s", (int)(place - format), format);
    smf_text counter = smf_text_over(NULL, 0);
    va_list copy;
    va_copy(copy, args);
    smf_text_vappend(&counter, head, copy);
    va_end(copy);
    return counter.length;
}

/* The arguments may come from outside, so only the format's own line breaks stay unescaped. */
__attribute__((format(printf, 2, 0))) static void append_escaped(smf_text *out, const char *format,
                                                                 va_list args) {
    char raw[MESSAGE_BYTES];
    smf_text whole = smf_text_over(raw, sizeof raw);
    va_list copy;
    va_copy(copy, args);
    smf_text_vappend(&whole, format, copy);
    va_end(copy);
    size_t start = 0, size = strlen(raw);
    for (const char *line_break = format; (line_break = strchr(line_break, '\n')); line_break++) {
        size_t end = formatted_offset(format, line_break, args);
        if (end >= size)
            break;
        smf_text_append_escaped(out, raw + start, end - start);
        smf_text_append(out, "\n");
        start = end + 1;
    }
    smf_text_append_escaped(out, raw + start, size - start);
}

void smf_error_set(smf_error *error, smf_status status, const char *format, ...) {
    if (!error)
        return;
    /* Built apart, since an argument may be the old message. */
    smf_error fresh = {.status = status};
    smf_text text = smf_text_over(fresh.message, sizeof fresh.message);
    va_list args;
    va_start(args, format);
    append_escaped(&text, format, args);
    va_end(args);
    *error = fresh;
}

smf_status smf_error_copy(smf_error *error, const smf_error *source) {
    if (error)
        *error = *source;
    return source->status;
}

__attribute__((format(printf, 2, 0))) static void prepend(smf_error *error, const char *format,
                                                          va_list args) {
    if (!error)
        return;
    char message[MESSAGE_BYTES];
    smf_text text = smf_text_over(message, sizeof message);
    append_escaped(&text, format, args);
    smf_text_append(&text, "%s", error->message);
    smf_format(error->message, sizeof error->message, "%s", message);
}

void smf_error_prefix(smf_error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    prepend(error, format, args);
    va_end(args);
}

smf_status smf_prefix_failure(smf_status status, smf_error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (status != SMF_OK)
        prepend(error, format, args);
    va_end(args);
    return status;
}

static smf_text message_of(smf_error *error) {
    return (smf_text){error->message, sizeof error->message, strlen(error->message)};
}

void smf_error_append(smf_error *error, const char *format, ...) {
    if (!error)
        return;
    smf_text text = message_of(error);
    va_list args;
    va_start(args, format);
    append_escaped(&text, format, args);
    va_end(args);
}

void smf_error_append_log(smf_error *error, const char *log) {
    if (!error)
        return;
    smf_text text = message_of(error);
    smf_text_append_log(&text, log);
}

static const struct {
    int problem;
    smf_status status;
    const char *cure;
} machine_problems[] = {
    {ENOMEM, SMF_ERROR_MEMORY, "free some memory"},
    {ENOSPC, SMF_ERROR_SYSTEM, "free some space"},
    {EDQUOT, SMF_ERROR_SYSTEM, "free some space"},
    {EFBIG, SMF_ERROR_SYSTEM, "raise `ulimit -f`"},
    {EMFILE, SMF_ERROR_SYSTEM, "raise `ulimit -n`"},
    {ENFILE, SMF_ERROR_SYSTEM, "close some files"},
    {EIO, SMF_ERROR_SYSTEM, "check the disk or the network file system"},
    {ESTALE, SMF_ERROR_SYSTEM, "try again, or mount the network file system anew"},
};

smf_status smf_fail_errno(smf_error *error, int problem, smf_status status, const char *cure,
                          const char *format, ...) {
    for (size_t i = 0; i < SMF_COUNT_OF(machine_problems); i++) {
        if (machine_problems[i].problem == problem) {
            status = machine_problems[i].status;
            cure = machine_problems[i].cure;
        }
    }
    char action[sizeof error->message];
    smf_text text = smf_text_over(action, sizeof action);
    va_list args;
    va_start(args, format);
    smf_text_vappend(&text, format, args);
    va_end(args);
    return SMF_FAIL(error, status, "%s: %s; %s", action, strerror(problem), cure);
}
