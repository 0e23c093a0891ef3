/* Telling whether two engines come from one profile, whichever of its targets each was built for. */
#ifndef SMF_CONFIG_DIGEST_H
#define SMF_CONFIG_DIGEST_H

#include "config/config.h"
#include "config/timings.h"

/* Each of the first four folds something into a digest that starts at 0. Where the profile lies and how it is
 * spelled do not count. */
uint64_t smf_text_digest(uint64_t digest, const char *text);
uint64_t smf_timings_digest(uint64_t digest, const smf_timings *timings);
uint64_t smf_settings_digest(uint64_t digest, const smf_settings *settings);
/* Of a user's kernel, with the text of its sources. */
uint64_t smf_alternative_digest(uint64_t digest, const smf_alternative *alternative);
/* The names and text of a list of files. */
uint64_t smf_files_digest(const smf_embedded_file *files);
/* Of where a kernel's source and headers are to be found. */
uint64_t smf_source_digest(const smf_custom_kernel_desc *desc);

#endif
