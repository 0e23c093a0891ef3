/* Showing text from outside, such as a name or a path, so that it cannot steer a terminal or a CI log. */
#ifndef SMF_BASE_ESCAPE_H
#define SMF_BASE_ESCAPE_H

#include "base/arena.h"
#include "base/text.h"

/* No byte of text takes more room than this once it is escaped. */
enum {
    SMF_MAX_ESCAPED_BYTES = 4
};

/* Does the text start with a control character, a line or paragraph separator, a control of bidirectional
 * text, or the "##" of a CI server's command, as in "##[error]"? */
bool smf_starts_with_control(const char *text);

/* Appends the first size bytes of the text as one line. What smf_starts_with_control finds, each byte that is
 * not UTF-8, and a leading "::", which starts a command in GitHub's logs, become escapes such as \n, \x1B and
 * \u202E. Escaping the result again does not change it. */
void smf_text_append_escaped(smf_text *out, const char *text, size_t size);
bool smf_needs_escaping(const char *text);

/* Appends a tool's log, each line of it escaped, on a line of its own and behind a margin. */
void smf_text_append_log(smf_text *out, const char *log);

/* Quote a word for a command that a user will paste into Bash. The result needs no escaping, and so still
 * names the same file after it has passed through a message. */
void smf_text_append_shell_word(smf_text *out, const char *word);
const char *smf_shell_word(smf_arena *arena, const char *word);

#endif
