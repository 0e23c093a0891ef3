#include "plan/calls.h"

#include "harness/call.h"

#include <inttypes.h>

typedef struct maker {
    harness_call call;
    smf_op_details details;
    dice *random;
    uintptr_t addresses; /* given out so far */
} maker;

static void *address(maker *made, int64_t alignment) {
    return (void *)((++made->addresses << 56) + (uintptr_t)(alignment * roll(made->random, 0, 32)));
}

static void draw_sizes(maker *made, int64_t rows) {
    const smf_op_desc *desc = made->details.desc;
    smf_call_shape shape = {.rows = rows, .sequences = roll_size(made->random, rows)};
    shape.max_query_len = roll_size(made->random, rows);
    shape.max_kv_len = roll_size(made->random, made->details.max_context);
    shape.page_size = roll_multiple(made->random, 8, 1 << 12);
    harness_call_start(&made->call, desc, shape);
    int64_t slot_values = smf_max(desc->kv_heads, desc->heads * desc->value_dim) * (int64_t)desc->head_dim +
                          desc->taps * desc->width;
    int64_t slots = smf_min(MAX_TENSOR_VALUES / smf_max(slot_values, 1), INT32_MAX);
    for (const smf_size *size = made->call.kind->sizes; size->member.name; size++)
        if (!size->in_shape.name) /* the pages of a cache, or the rows of a table */
            *harness_size(&made->call, size->member.name) =
                roll_size(made->random, smf_max(1, slots / shape.page_size));
}

/* Each tensor is just as aligned as its operand asks for. */
static void place(maker *made, const harness_tensor *tensor, smf_dtype out_dtype) {
    bool is_loose = tensor->operand->alignment == SMF_ELEMENT_ALIGNED;
    int64_t vector = (int64_t)made->details.alignment_bytes, gaps[SMF_MAX_RANK - 1] = {0};
    if (tensor->operand->alignment == SMF_ALIGNED_TO_16)
        vector = 16;
    int64_t step = is_loose ? 1 : vector / (int64_t)smf_dtype_size(made->details.desc->input_dtype);
    for (int axis = 0; axis < tensor->rank - 1; axis++)
        gaps[axis] = one_in(made->random, 2) ? 0 : step * roll_size(made->random, 64);
    harness_call_spread(&made->call, tensor, gaps, one_in(made->random, 2));
    int64_t element = smf_bytes_of(smf_operand_format(tensor->operand, &made->call.desc, out_dtype), 1);
    harness_place(&made->call.args, tensor, address(made, is_loose ? element : smf_max(vector, element)));
}

/* Reserves a workspace for the call's own sizes or for larger ones, which must suffice as well. */
static smf_status reserve(maker *made, const smf_op *op, harness_launch *launch, smf_error *error) {
    smf_call_shape shape = made->call.shape;
    launch->workspace = address(made, 256);
    if (one_in(made->random, 2)) {
        shape.rows = roll(made->random, shape.rows, made->details.max_tokens);
        shape.sequences = roll(made->random, shape.sequences, shape.rows);
        shape.max_query_len = roll(made->random, shape.max_query_len, shape.rows);
        shape.max_kv_len = roll(made->random, shape.max_kv_len, made->details.max_context);
    }
    return smf_op_workspace_bytes(op, one_in(made->random, 8) ? NULL : &shape, &launch->workspace_bytes,
                                  error);
}

static smf_status make(maker *made, const smf_op *op, int64_t rows, smf_error *error) {
    draw_sizes(made, rows);
    SMF_TRY(harness_call_lay_out(&made->call, (uint32_t)roll(made->random, 0, UINT16_MAX), error));
    bool is_in_place = one_in(made->random, 4);
    harness_launch launch = {SMF_DISPATCH, .out_dtype = !is_in_place && one_in(made->random, 2)
                                                            ? SMF_DTYPE_F32
                                                            : made->call.desc.output_dtype};
    HARNESS_EACH(tensor, &made->call)
        if (tensor->is_present && !(is_in_place && tensor->operand->presence == SMF_IN_PLACE_BY_DEFAULT))
            place(made, tensor, launch.out_dtype);
    SMF_TRY(reserve(made, op, &launch, error));
    return harness_call_launch(op, &made->call.args, &launch, error);
}

smf_status make_random_call(const smf_op *op, int64_t rows, dice *random, smf_error *error) {
    maker made = {.details.struct_size = sizeof made.details, .random = random};
    SMF_TRY(smf_op_info(op, NULL, &made.details, error));
    const smf_op_desc *desc = made.details.desc;
    int64_t row_values =
        smf_max(smf_max(desc->n, desc->k) * smf_max(desc->top_k, 1),
                smf_max(desc->heads + desc->kv_heads + desc->top_k, 1) *
                    (desc->width + desc->head_dim + desc->experts + desc->value_dim + desc->latent_dim));
    rows = smf_min(rows, MAX_TENSOR_VALUES / row_values);
    smf_status status = make(&made, op, rows, error);
    if (status != SMF_OK)
        smf_error_prefix(error, "a call of %" PRId64 " rows: ", rows);
    return status;
}
