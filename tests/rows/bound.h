/* One operation bound to a device, and arrays there. All lives until the next bind_op or the test's end. */
#ifndef SMF_TESTS_ROWS_BOUND_H
#define SMF_TESTS_ROWS_BOUND_H

#include "base/arithmetic.h"
#include "support/support.h"

#include <smforge/smforge.h>

#define FLOATS(...) (const float[]){__VA_ARGS__}, SMF_COUNT_OF(((const float[]){__VA_ARGS__}))
#define INDICES(type, ...) bytes_on_device((const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}))
/* A loop whose body has the name in `device`. */
#define ON_EACH_BACKEND for (const char *const *each_ = backends, *device; (device = *each_); each_++)

extern smf_error error;
/* The CPU and a simulated card, then NULL. */
extern const char *const backends[];

/* device is "cpu", "sm_75" or "sm_90"; op is an entry of ops: without its name and braces. */
const smf_op *bind_op(const char *device, const char *op);
void release_op(void);
smf_status synchronize(void);

/* Its contents are undefined. */
void *device_memory(size_t bytes);
void *bytes_on_device(const void *bytes, size_t size);
/* These three convert to and from the given type. */
void *on_device(smf_dtype dtype, const float *values, size_t count);
float value_on_device(smf_dtype dtype, const void *memory, size_t index);
/* A NaN expects a NaN. */
void assert_values(smf_dtype dtype, const void *memory, double tolerance, const float *expected,
                   size_t count);

#endif
