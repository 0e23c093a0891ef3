/* Running one case, and what that needs from each kind of operation. */
#ifndef SMF_VERIFY_TRIAL_H
#define SMF_VERIFY_TRIAL_H

#include "base/text.h"
#include "harness/route.h"
#include "verify/rows/call.h"
#include "verify/tensor.h"

enum {
    VERIFY_MAX_INPUTS = 8,
    VERIFY_OUTPUTS = 2, /* those that follow out_dtype come first */
    VERIFY_SAMPLED_BLOCKS = 3,
    VERIFY_PIECE_VALUES = 1 << 21,
};

typedef struct verify_expected {
    double value;
    double bound; /* on the error; negative where a sample left the value out */
} verify_expected;

/* Consecutive values of a result. One with at most VERIFY_PIECE_VALUES is a single piece. */
typedef struct verify_piece {
    int64_t row, first, count;
} verify_piece;

typedef struct verify_kind verify_kind;

/* What the cases of one operation share. */
typedef struct verify_op_run {
    const verify_kind *kind;
    verify_cases cases;
    verify_pools pools, bias_pools;
    verify_results results;
    struct verify_ledger *ledger;
    smf_json launches;
    smf_strings *warnings; /* the target's */

    int64_t calls, sampled_calls, real_shape_calls;
    bool *routes_taken;
} verify_op_run;

typedef struct verify_trial {
    verify_op_run *run;
    verify_rig *rig;
    const verify_case *item;
    const verify_shape *shape;
    const smf_op *op;
    smf_arena *scratch;
    const char *text;  /* the call, in words */
    size_t route;      /* the one that it takes */
    bool is_reference; /* it runs on the simulator, for a GPU's bits to be compared with */

    const verify_pool *inputs_pool, *weights_pool, *bias_pool;

    /* Set by the kind's prepare. A result is a row of all outputs, one after the other. */
    smf_call_shape call;
    verify_extent extents[VERIFY_OUTPUTS];
    int64_t live_rows, result_width;
    union {
        smf_gemm_args gemm;
        smf_attention_args attention;
        verify_rows_call rows;
    };
    void *inputs[VERIFY_MAX_INPUTS];
    size_t input_count;
} verify_trial;

/* What differs between the launches of one trial. */
typedef struct verify_launch {
    size_t route; /* or HARNESS_DISPATCH */
    void *outputs[VERIFY_OUTPUTS];
    smf_dtype out_dtype;
    void *workspace;
    size_t workspace_bytes;
} verify_launch;

struct verify_kind {
    void (*list_cases)(verify_cases *cases);
    void (*describe_shape)(const smf_op_desc *desc, smf_text *text);
    void (*describe_case)(const verify_case *item, smf_text *text);
    /* Uploads the inputs. */
    smf_status (*prepare)(verify_trial *trial, smf_error *error);
    smf_status (*launch)(const verify_trial *trial, const verify_launch *launch, smf_error *error);
    /* Rows with equal keys must hold the same result, in any call of that shape. False to pass over the row.
     */
    bool (*identify)(const verify_trial *trial, int64_t row, uint64_t *key);
    /* Fills in the piece's values in double precision, or a sample of them. */
    smf_status (*reference)(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error);
    void (*name_element)(const verify_trial *trial, int64_t row, int64_t column, smf_text *text);
};

extern const verify_kind verify_gemm_kind, verify_attention_kind, verify_norm_kind, verify_rotary_kind,
    verify_activation_kind, verify_cache_write_kind, verify_quantize_kind;

/* Failed checks go into run->results. An error means that the call could not be made or that a kernel
 * faulted; its message names the call. A route that does not admit the case is passed over. */
smf_status verify_trial_run(verify_op_run *run, verify_rig *rig, const verify_case *item, bool is_reference,
                            smf_error *error);

/* For a kind's prepare: device memory that lasts as long as the trial. */
smf_status verify_trial_upload_rows(verify_trial *trial, const verify_rows *rows, const void **memory,
                                    smf_error *error);
smf_status verify_trial_upload(verify_trial *trial, const void *bytes, size_t size, const void **memory,
                               smf_error *error);
/* The elements to add to a stride so that it has a gap and is still aligned. */
int64_t verify_trial_gap(const verify_trial *trial, smf_dtype dtype);

#endif
