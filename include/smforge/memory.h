/* Memory on a context's device, for programs that have no CUDA code of their own. It works on the CPU backend
 * too. Launches accept memory from any allocator. */
#ifndef SMFORGE_MEMORY_H
#define SMFORGE_MEMORY_H

#include <smforge/runtime.h>

/* Aligned to 256 bytes. Zero bytes give NULL. */
SMF_API smf_status smf_memory_alloc(const smf_context *context, size_t bytes, void **memory,
                                    smf_error *error);
/* Waits for every launch first. */
SMF_API void smf_memory_free(const smf_context *context, void *memory);
/* Both copies wait for earlier launches, except those on a non-blocking stream, and are finished when they
 * return. */
SMF_API smf_status smf_memory_upload(const smf_context *context, void *to_device, const void *from_host,
                                     size_t bytes, smf_error *error);
SMF_API smf_status smf_memory_download(const smf_context *context, void *to_host, const void *from_device,
                                       size_t bytes, smf_error *error);
/* Waits for every launch, and reports a kernel's fault. If a launch since the last such call met a bad index
 * in device memory, it fails once with SMF_ERROR_ARGUMENT, and the context stays usable. */
SMF_API smf_status smf_context_synchronize(const smf_context *context, smf_error *error);
/* Reports a bad index in the same way, for a caller that has waited for its own stream or event. Like a copy,
 * it does not wait for non-blocking streams. */
SMF_API smf_status smf_context_check_indices(const smf_context *context, smf_error *error);

/* Host arrays between float and a data type, rounding to nearest even. fp8 saturates at +-448. */
SMF_API void smf_convert_from_f32(smf_dtype dtype, void *to, const float *from, size_t count);
SMF_API void smf_convert_to_f32(smf_dtype dtype, float *to, const void *from, size_t count);

#endif
