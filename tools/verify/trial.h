/* Running one case, and what each kind of operation must supply for that. */
#ifndef SMF_VERIFY_TRIAL_H
#define SMF_VERIFY_TRIAL_H

#include "harness/call.h"
#include "internal/support.h"
#include "verify/tensor.h"

enum {
    VERIFY_OUTPUTS = 2, /* those that follow out_dtype come first */
    VERIFY_SAMPLED_BLOCKS = 3,
    VERIFY_PIECE_VALUES = 1 << 21,
};

/* Consecutive values of a result. One with at most VERIFY_PIECE_VALUES is a single piece. */
typedef struct verify_piece {
    int64_t row, first, count;
} verify_piece;

typedef struct verify_kind verify_kind;

/* What the cases of one operation share. */
typedef struct verify_op_run {
    const verify_kind *kind;
    verify_cases cases;
    verify_pools pools;
    verify_results results;
    struct verify_ledger *ledger;
    smf_json launches;
    smf_strings *warnings; /* shared by the target's operations */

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
    size_t route;      /* the route that the call takes */
    bool is_reference; /* it runs on the simulator, for a GPU's bits to be compared with */

    /* Set by the kind's prepare. A result is a row of all outputs, one after the other. */
    harness_call call;
    int64_t live_rows, result_width;
    int64_t output_offset; /* elements by which the first output is misaligned */
    const void *kind_state;

    const verify_pool *pools[SMF_MAX_OPERANDS]; /* in each operand's format; NULL for indices */
    void *inputs[SMF_MAX_OPERANDS];
    const harness_tensor *outputs[VERIFY_OUTPUTS];
    oracle_call *oracle;
} verify_trial;

struct verify_kind {
    void (*list_cases)(verify_cases *cases);
    void (*describe_shape)(const smf_op_desc *desc, smf_text *text);
    void (*describe_case)(const verify_case *item, smf_text *text);
    /* Lays the call out. */
    smf_status (*prepare)(verify_trial *trial, smf_error *error);
    /* Optional: places the inputs that outlast the trial. */
    smf_status (*place_lasting)(verify_trial *trial, smf_error *error);
    /* An operand's values before the call. A window without any leaves NaN there. */
    verify_window (*read)(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                          verify_buffer *buffer);
    int64_t (*read_index)(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                          int64_t column);
    /* Optional: takes the place of the one launch. Tensors of indices, and those that a call updates, are
     * then its own to place and to check. */
    smf_status (*launch)(const verify_trial *trial, const harness_launch *launch,
                         const verify_output *outputs, smf_error *error);
    /* Gives a row's key, or false to skip the row. Rows of a shape with equal keys must be equal. */
    bool (*identify)(const verify_trial *trial, int64_t row, uint64_t *key);
    /* Asks the oracle for the piece's values, or for a sample of them. The others keep a negative bound. */
    smf_status (*reference)(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                            smf_error *error);
    void (*name_element)(const verify_trial *trial, int64_t row, int64_t column, smf_text *text);
    /* Optional: makes further calls, and compares them with the outputs of the trial's first. */
    smf_status (*cross_check)(const verify_trial *trial, verify_output *first, smf_error *error);
};

extern const verify_kind verify_gemm_kind, verify_grouped_kind, verify_attention_kind, verify_rows_kind;
extern const verify_kind verify_latent_kind, verify_recurrent_kind;

/* Failed checks go into run->results. An error means that the call could not be made or that a kernel
 * faulted; its message names the call. A route that does not admit the case is passed over. */
smf_status verify_trial_run(verify_op_run *run, verify_rig *rig, const verify_case *item, bool is_reference,
                            smf_error *error);

/* Returns the elements to add to a stride so that it has a gap but stays aligned; 0 in a dense case. */
int64_t verify_trial_gap(const verify_trial *trial, smf_dtype dtype);

/* Adds the launches in the simulator's log to the run's list, and its new warnings to the target's. */
void verify_record_launches(const verify_trial *trial);

/* Checks f32 outputs: guards, accuracy, and bits against the ledger. */
smf_status verify_judge(const verify_trial *trial, verify_output *outputs, smf_error *error);
/* A second launch of the same call must give the first one's bits, or those rounded to its narrower type. */
smf_status verify_judge_repeat(const verify_trial *trial, verify_output *first, verify_output *second,
                               smf_error *error);

#endif
