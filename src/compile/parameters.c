/* The parameters of a kernel, as its PTX declares them. */
#include "compile/cubin.h"

#include <stdlib.h>
#include <string.h>

/* Of a declaration such as ".param .u64 .ptr .align 1 name" or ".param .align 8 .b8 name[24]". */
static uint32_t declared_bytes(const char *declaration) {
    unsigned long bits = 0, count = 1;
    for (const char *at = declaration; *at != ',' && *at != ')'; at++) {
        if (at[0] == '.' && strchr("bfsu", at[1]))
            bits = strtoul(at + 2, NULL, 10);
        else if (at[0] == '[')
            count = strtoul(at + 1, NULL, 10);
    }
    return (uint32_t)(bits / 8 * count);
}

size_t smf_ptx_parameters(const char *ptx, const char *entry, smf_arena *arena, uint32_t **bytes) {
    const char *at = strstr(ptx, smf_arena_printf(arena, ".entry %s(", entry));
    const char *end = at ? strchr(at, ')') : NULL;
    size_t count = 0;
    *bytes = NULL;
    while (end && (at = strstr(at + 1, ".param ")) && at < end)
        SMF_APPEND(arena, *bytes, count, declared_bytes(at));
    return count;
}
