/* What both examples do once they have an engine and a device. */
#ifndef EXAMPLE_CHECKED_GEMM_H
#define EXAMPLE_CHECKED_GEMM_H

#include <smforge/smforge.h>

/* Binds the engine, runs the named GEMM on made-up data and compares the result with a loop on the host.
 * Returns false, with the reason in error, if a call fails or the result is wrong. */
bool run_checked_gemm(const smf_engine *engine, const smf_device_properties *device, const char *name,
                      smf_error *error);

#endif
