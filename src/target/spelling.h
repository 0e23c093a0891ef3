/* Names as people write them. */
#ifndef SMF_TARGET_SPELLING_H
#define SMF_TARGET_SPELLING_H

#include <smforge/compute_capability.h>

/* Compares without case, spaces, hyphens and underscores: TensorCores is tensor_cores, RTX4090 is rtx-4090.
 */
bool smf_same_name(const char *a, const char *b);

/* Copies the next word of a list that has spaces, commas or semicolons between its words, cut to fit, and
 * moves *list past it. False at the end. */
bool smf_next_word(const char **list, char *word, size_t size);
bool smf_lists_word(const char *words, const char *wanted);

/* Whether smf_compute_capability_parse knows what is meant, even if that is no valid target. */
bool smf_spells_compute_capability(const char *text);

/* The 'a' or 'f' of a spelling of cc such as 8.0a, if CUDA has no such variant of it; else NUL. */
char smf_absent_suffix(const char *text, smf_compute_capability cc);

typedef struct smf_target_text {
    char text[16];
} smf_target_text;

/* "sm_86", or "cpu" for SMF_CC_NONE. The result lives to the end of the expression. */
smf_target_text smf_target_name(smf_compute_capability cc);

#endif
