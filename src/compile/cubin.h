/* What a cubin and its PTX say about their kernel. */
#ifndef SMF_COMPILE_CUBIN_H
#define SMF_COMPILE_CUBIN_H

#include "base/arena.h"

#include <smforge/status.h>

typedef struct smf_cubin_resources {
    int32_t registers;
    int32_t stack_bytes;  /* spills, and arrays that did not stay in registers */
    int32_t shared_bytes; /* static; where there are clusters, with what the system reserves */
} smf_cubin_resources;

/* Fails unless one of the cubin's kernels is named entry. */
smf_status smf_cubin_read(const void *bytes, size_t size, const char *entry, smf_cubin_resources *resources,
                          smf_error *error);

/* Counts the PTX entry's parameters, and sets *bytes to the size of each. Check the arena afterwards. */
size_t smf_ptx_parameters(const char *ptx, const char *entry, smf_arena *arena, uint32_t **bytes);

#endif
