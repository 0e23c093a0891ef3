/* Reading a text file as UTF-8. */
#ifndef SMF_CONFIG_DOCUMENT_SOURCE_H
#define SMF_CONFIG_DOCUMENT_SOURCE_H

#include "config/document/document.h"

/* Reads UTF-8, with or without a byte order mark, or UTF-16 with one. The text, which the caller frees, is
 * UTF-8 without the mark and without NULs. */
smf_status smf_source_read(smf_source source, const char *what, size_t limit, char **text, smf_error *error);

/* Returns the line and column of `to`, given that `from` is at the location `at`. */
smf_location smf_location_after(smf_location at, const char *from, const char *to);

#endif
