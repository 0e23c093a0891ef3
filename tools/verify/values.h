/* Seeded test data. Every row of every input is a window into one pool of values, so a row's content follows
 * from its identity alone, and even a gigabyte of weights costs only copies. */
#ifndef SMF_VERIFY_VALUES_H
#define SMF_VERIFY_VALUES_H

#include "internal/support.h"
#include "oracle/oracle.h"

typedef enum verify_values {
    VERIFY_WIDE,     /* 13 binades, zeros and subnormals: the order of a sum shows in its bits */
    VERIFY_INTEGERS, /* -3 to 3: every order gives the exact sum */
    VERIFY_VALUES_COUNT
} verify_values;

/* The root mean square of VERIFY_WIDE values, roughly. */
#define VERIFY_WIDE_RMS 1.9

enum {
    VERIFY_WINDOW = 1 << 16 /* every row of a pool is at least this long */
};

typedef struct verify_pool {
    smf_dtype dtype;
    float *values;
    unsigned char *bytes; /* the same values in dtype */
} verify_pool;

typedef struct verify_window {
    const float *values;
    const unsigned char *bytes;
} verify_window;

/* The pools of one operation, each made when it is first needed. */
typedef struct verify_pools {
    smf_arena *arena;
    uint64_t seed;
    int64_t longest_row;
    verify_pool made[VERIFY_VALUES_COUNT][SMF_FORMAT_END];
} verify_pools;

smf_status verify_pool_get(verify_pools *pools, smf_dtype dtype, verify_values values,
                           const verify_pool **pool, smf_error *error);
/* Returns the index-th row of a stream. The first 262,139 rows of a stream all differ. */
verify_window verify_pool_row(const verify_pool *pool, uint64_t stream, int64_t index);

/* Room for values that no pool holds. */
typedef struct verify_buffer {
    float values[ORACLE_RUN];
    _Alignas(float) unsigned char bytes[ORACLE_RUN * sizeof(float)];
} verify_buffer;

/* Rounds the buffer's first values to the format, and gives them in both forms. */
verify_window verify_buffer_round(verify_buffer *buffer, const smf_number_format *format, int64_t count);

#endif
