/* What a trial keeps of a row operation's call. */
#ifndef SMF_VERIFY_ROWS_CALL_H
#define SMF_VERIFY_ROWS_CALL_H

#include <smforge/rows.h>

enum {
    VERIFY_ROW_TOKENS = 7, /* distinct ones; a prime, so that no block's size maps a row to its like */
    VERIFY_ROW_INPUTS = 4,
};

/* The distinct tokens of one input, packed. */
typedef struct verify_row_input {
    const float *values;
    const unsigned char *bytes; /* the same in the input type */
    int64_t token_values;       /* 0 if all tokens share the first one's */
} verify_row_input;

typedef struct verify_rows_call {
    verify_row_input inputs[VERIFY_ROW_INPUTS];
    union {
        smf_norm_args norm;
        smf_rotary_args rotary;
        smf_activation_args activation;
        smf_cache_write_args cache_write;
        smf_quantize_args quantize;
    };
} verify_rows_call;

#endif
