/* What a trial keeps of a row operation's call. */
#ifndef SMF_VERIFY_ROWS_CALL_H
#define SMF_VERIFY_ROWS_CALL_H

#include <smforge/rows.h>

enum {
    VERIFY_ROW_TOKENS = 7, /* distinct ones; a prime, so that no block's size maps a row to its like */
    VERIFY_ROW_INPUTS = 4,
    VERIFY_ROW_WINDOW = 1 << 16, /* a wider row draws on several windows of its pool */
    VERIFY_ROW_RUN = 1024,       /* values that are made at a time */
};

/* An input's values are made when they are needed, since its rows may be huge. */
typedef struct verify_row_input {
    int64_t parts, width;
    bool is_constant; /* all tokens share the first one's values */
} verify_row_input;

/* What a reference found in a pass over one part of a row, kept for the part's other pieces. */
typedef struct verify_row_summary {
    int64_t row, part; /* -1 at first */
    double mean, mean_error, scale;
} verify_row_summary;

typedef struct verify_rows_call {
    verify_row_input inputs[VERIFY_ROW_INPUTS];
    verify_row_summary *summary;
    union {
        smf_norm_args norm;
        smf_rotary_args rotary;
        smf_activation_args activation;
        smf_cache_write_args cache_write;
        smf_quantize_args quantize;
    };
} verify_rows_call;

#endif
