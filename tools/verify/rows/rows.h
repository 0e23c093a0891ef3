/* What the row operations share in verify: their cases, their inputs and the layouts of their tensors. */
#ifndef SMF_VERIFY_ROWS_ROWS_H
#define SMF_VERIFY_ROWS_ROWS_H

#include "verify/trial.h"

/* The rounding error of one fp32 operation, relative to its result. */
#define VERIFY_F32_ROUNDING 0x1p-24

void verify_rows_list_cases(verify_cases *cases);
void verify_rows_describe_shape(const smf_op_desc *desc, smf_text *text);
void verify_rows_describe_case(const verify_case *item, smf_text *text);
bool verify_rows_identify(const verify_trial *trial, int64_t row, uint64_t *key);
void verify_rows_name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text);

#define VERIFY_ROWS_KIND(prepare_call, launch_call, identify_row, reference_row)                             \
    {                                                                                                        \
        .list_cases = verify_rows_list_cases, .describe_shape = verify_rows_describe_shape,                  \
        .describe_case = verify_rows_describe_case, .prepare = (prepare_call), .launch = (launch_call),      \
        .identify = (identify_row), .reference = (reference_row), .name_element = verify_rows_name_element   \
    }

/* Which of the few distinct tokens a row holds. */
int64_t verify_rows_token(const verify_trial *trial, int64_t row);
/* In a case with extras, some rows are padding. */
bool verify_rows_is_padding(const verify_trial *trial, int64_t row);

/* Dense, or with gaps if the case has them. Tensors with different numbers get different gaps. */
verify_extent verify_rows_extent(const verify_trial *trial, int number, int64_t rows, int64_t parts,
                                 int64_t width);
/* Sets the extent of the next output. */
const verify_extent *verify_rows_add_output(verify_trial *trial, int64_t rows, int64_t parts, int64_t width,
                                            smf_dtype dtype);

/* Gives trial->rows.inputs[number] its shape. */
void verify_rows_add_input(verify_trial *trial, int number, int64_t parts, int64_t width);
/* The same, and puts a row for each token of the call on the device, with these strides. */
smf_status verify_rows_upload_input(verify_trial *trial, int number, const verify_extent *extent,
                                    const void **memory, smf_error *error);
/* A weight of so many parts of the operation's width. Every row reads the same values from it. */
smf_status verify_rows_upload_constant(verify_trial *trial, int number, int64_t parts, const void **memory,
                                       smf_error *error);
/* Gives at most VERIFY_ROW_RUN of a row's parts * width values. */
void verify_rows_read(const verify_trial *trial, int number, verify_piece run, float *values);
/* The run of a piece that starts `done` values into it. It ends with the piece, or with a part of that width.
 */
verify_piece verify_rows_run(verify_piece piece, int64_t done, int64_t width);
/* For a kind's prepare. */
smf_status verify_rows_add_summary(verify_trial *trial, smf_error *error);

/* Fills an output with an input's values, for a call that updates it. */
smf_status verify_rows_preload(const verify_trial *trial, const verify_launch *how, int output, int number,
                               smf_error *error);
/* Can this launch of the case write over its input? */
bool verify_rows_runs_in_place(const verify_trial *trial, const verify_launch *how);

#endif
