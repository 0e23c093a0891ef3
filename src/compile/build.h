/* smf_build for tools and tests that bring their own kernel sources. */
#ifndef SMF_COMPILE_BUILD_H
#define SMF_COMPILE_BUILD_H

#include "base/embedded.h"

#include <smforge/builder.h>

/* sources takes the place of smf_kernel_files. The options given may be NULL. */
smf_status smf_build_from_sources(const smf_plan *plan, const smf_embedded_file *sources,
                                  const smf_build_options *given, smf_engine **engine, smf_error *error);

#endif
