/* Libraries that are loaded at run time. */
#ifndef SMF_BENCH_LIBRARY_H
#define SMF_BENCH_LIBRARY_H

#include "internal/support.h"

typedef struct bench_symbol {
    const char *name;
    void *function; /* the address of a function pointer */
} bench_symbol;

typedef struct bench_library {
    const char *title;
    const char *variable;     /* names the file, and then nothing else is tried */
    const char *const *files; /* ends with NULL */
} bench_library;

/* Tries the loader's own search, then toolkit, conda and wheel folders. The library is never unloaded, since
 * these leave threads and exit handlers behind. */
smf_status bench_library_open(const bench_library *library, void **handle, smf_error *error);
smf_status bench_library_bind(void *handle, const char *title, const bench_symbol *symbols, size_t count,
                              smf_error *error);

#endif
