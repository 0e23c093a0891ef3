#include "runtime/rows/check.h"

#include "base/arithmetic.h"
#include "runtime/layout.h"

#include <inttypes.h>

typedef struct tensor {
    const void *data;
    smf_dtype dtype;
    smf_layout layout;
} tensor;

#define HEADS(name, dtype, heads, width) ((tensor){args->name, dtype, SMF_HEADS_LAYOUT(name, heads, width)})
#define PAGES(name, desc)                                                                                    \
    ((tensor){args->name, (desc)->weight_dtype, SMF_PAGES_LAYOUT(name, (desc)->kv_heads, (desc)->head_dim)})
#define ROWS(name, dtype, width, stride, count)                                                              \
    ((tensor){args->name, dtype, SMF_ROWS_LAYOUT(name, width, stride, count)})

/* Kernels move equally many values of every tensor at once, in accesses of at most the operation's alignment.
 */
static smf_alignment alignment_for(const smf_op *op, smf_dtype dtype) {
    int64_t size = (int64_t)smf_dtype_size(dtype);
    int64_t values =
        smf_min(op->input.stride_mask + 1, smf_ceil_div((int64_t)op->input.pointer_mask + 1, size));
    return (smf_alignment){(uintptr_t)(values * size) - 1, values - 1};
}

static smf_status settle_input(const smf_op *op, const tensor *input, smf_error *error) {
    smf_alignment alignment = alignment_for(op, input->dtype);
    SMF_TRY(smf_check_pointer(op, input->layout.name, input->data, alignment.pointer_mask, error));
    return smf_layout_settle(op, &input->layout, alignment, error);
}

static smf_status settle_output(const smf_op *op, const tensor *output, smf_error *error) {
    SMF_TRY(settle_input(op, output, error));
    return smf_layout_check_disjoint(op, &output->layout, error);
}

static smf_status check_in_place(const smf_op *op, const tensor *output, const tensor *input,
                                 smf_error *error) {
    if (output->data != input->data)
        return SMF_OK;
    if (output->dtype != input->dtype)
        return SMF_REFUSE(op, error, "a result in %s cannot replace %s, which is %s; give %s its own memory",
                          smf_dtype_name(output->dtype), input->layout.name, smf_dtype_name(input->dtype),
                          output->layout.name);
    for (int i = 0; i < SMF_MAX_AXES && output->layout.axes[i].name; i++) {
        const smf_axis *own = &output->layout.axes[i], *other = &input->layout.axes[i];
        if (own->count > 1 && *own->stride != *other->stride)
            return SMF_REFUSE(op, error,
                              "%s replaces %s, so %s must equal %s; they are %" PRId64 " and %" PRId64,
                              output->layout.name, input->layout.name, own->name, other->name, *own->stride,
                              *other->stride);
    }
    return SMF_OK;
}

static smf_status settle_pair(const smf_op *op, const tensor *input, const tensor *output, smf_error *error) {
    SMF_TRY(settle_input(op, input, error));
    SMF_TRY(settle_output(op, output, error));
    return check_in_place(op, output, input, error);
}

/* The groups of tensors among which an output may replace an input. */
enum {
    APART,
    FIRST_GROUP,
    SECOND_GROUP
};

static smf_region region_of(const tensor *settled, smf_access access, int group) {
    smf_region region = smf_layout_region(&settled->layout, settled->data, settled->dtype, access);
    region.group = group;
    return region;
}

#define CHECK_REGIONS(op, error, ...)                                                                        \
    smf_check_regions(op, (smf_region[]){__VA_ARGS__}, SMF_COUNT_OF(((smf_region[]){__VA_ARGS__})), error)

smf_status smf_norm_settle(const smf_op *op, smf_norm_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(SMF_CHECK_DTYPE(op, args, weight_dtype, error));
    SMF_TRY(smf_check_out_dtype(op, &args->out_dtype, error));
    SMF_TRY(smf_check_optional_pointer(op, "weight", args->weight, op->weight.pointer_mask, error));
    SMF_TRY(smf_check_optional_pointer(op, "bias", args->bias, op->weight.pointer_mask, error));
    tensor x = HEADS(x, desc->input_dtype, desc->heads, desc->width);
    tensor y = HEADS(y, args->out_dtype, desc->heads, desc->width);
    SMF_TRY(settle_pair(op, &x, &y, error));
    tensor residual = HEADS(residual, desc->input_dtype, desc->heads, desc->width);
    if (args->residual) {
        SMF_TRY(settle_pair(op, &x, &residual, error));
        SMF_TRY(check_in_place(op, &y, &residual, error));
    }
    int64_t weights = desc->width * (desc->weight_per_head ? desc->heads : 1);
    size_t weight_bytes = smf_dtype_size(desc->weight_dtype);
    return CHECK_REGIONS(op, error, region_of(&x, SMF_READ, FIRST_GROUP),
                         region_of(&y, SMF_WRITTEN, FIRST_GROUP),
                         args->residual ? region_of(&residual, SMF_WRITTEN, FIRST_GROUP) : (smf_region){0},
                         smf_vector_region("weight", args->weight, SMF_READ, weights, weight_bytes),
                         smf_vector_region("bias", args->bias, SMF_READ, weights, weight_bytes));
}

static void turn_in_place(smf_rotary_args *args) {
    args->q_out = args->q;
    args->q_out_token_stride = args->q_token_stride;
    args->q_out_head_stride = args->q_head_stride;
    args->k_out = args->k;
    args->k_out_token_stride = args->k_token_stride;
    args->k_out_head_stride = args->k_head_stride;
}

smf_status smf_rotary_settle(const smf_op *op, smf_rotary_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(smf_check_out_dtype(op, &args->out_dtype, error));
    SMF_TRY(smf_check_pointer(op, "positions", args->positions, sizeof(int32_t) - 1, error));
    SMF_TRY(smf_check_count(op, "table_rows", args->table_rows, error));
    tensor cos = ROWS(cos, SMF_DTYPE_F32, desc->rotary_dim / 2, table_stride, args->table_rows);
    tensor sin = ROWS(sin, SMF_DTYPE_F32, desc->rotary_dim / 2, table_stride, args->table_rows);
    SMF_TRY(settle_input(op, &cos, error));
    SMF_TRY(settle_input(op, &sin, error));
    if (!args->q_out != !args->k_out)
        return SMF_REFUSE(op, error, "give both q_out and k_out, or neither to turn q and k in place");
    if (args->q && args->q == args->k)
        return SMF_REFUSE(op, error,
                          "q and k are the same memory; inside a fused buffer, k starts after q's heads");
    if (!args->q_out)
        turn_in_place(args);
    tensor q = HEADS(q, desc->input_dtype, desc->heads, desc->head_dim);
    tensor k = HEADS(k, desc->input_dtype, desc->kv_heads, desc->head_dim);
    tensor q_out = HEADS(q_out, args->out_dtype, desc->heads, desc->head_dim);
    tensor k_out = HEADS(k_out, args->out_dtype, desc->kv_heads, desc->head_dim);
    SMF_TRY(settle_pair(op, &q, &q_out, error));
    SMF_TRY(settle_pair(op, &k, &k_out, error));
    return CHECK_REGIONS(
        op, error, region_of(&q, SMF_READ, FIRST_GROUP), region_of(&k, SMF_READ, SECOND_GROUP),
        region_of(&q_out, SMF_WRITTEN, FIRST_GROUP), region_of(&k_out, SMF_WRITTEN, SECOND_GROUP),
        region_of(&cos, SMF_READ, APART), region_of(&sin, SMF_READ, APART),
        smf_vector_region("positions", args->positions, SMF_READ, args->tokens, sizeof(int32_t)));
}

smf_status smf_activation_settle(const smf_op *op, smf_activation_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(smf_check_out_dtype(op, &args->out_dtype, error));
    if (args->up && !desc->gated)
        return SMF_REFUSE(op, error, "it is not gated; leave out up, or build it with gated: true");
    bool holds_up = desc->gated && !args->up;
    tensor x = ROWS(x, desc->input_dtype, holds_up ? 2 * desc->width : desc->width, x_stride, args->tokens);
    tensor y = ROWS(y, args->out_dtype, desc->width, y_stride, args->tokens);
    SMF_TRY(settle_pair(op, &x, &y, error));
    if (holds_up)
        args->up = (const char *)args->x + (size_t)desc->width * smf_dtype_size(desc->input_dtype);
    tensor up = ROWS(up, desc->input_dtype, desc->width, x_stride, args->tokens);
    if (args->up)
        SMF_TRY(settle_pair(op, &up, &y, error));
    x.layout.width = desc->width; /* the rest is up */
    return CHECK_REGIONS(op, error, region_of(&x, SMF_READ, FIRST_GROUP),
                         region_of(&up, SMF_READ, FIRST_GROUP), region_of(&y, SMF_WRITTEN, FIRST_GROUP));
}

smf_status smf_cache_write_settle(const smf_op *op, smf_cache_write_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(SMF_CHECK_DTYPE(op, args, weight_dtype, error));
    SMF_TRY(smf_check_pointer(op, "slots", args->slots, sizeof(int64_t) - 1, error));
    SMF_TRY(smf_check_count(op, "pages", args->pages, error));
    SMF_TRY(smf_check_count(op, "page_size", args->page_size, error));
    SMF_TRY(smf_check_count(op, "pages * page_size", args->pages * args->page_size, error));
    if (args->k_cache && args->k_cache == args->v_cache)
        return SMF_REFUSE(op, error,
                          "k_cache and v_cache are the same memory; point v_cache at the first value");
    tensor k = HEADS(k, desc->input_dtype, desc->kv_heads, desc->head_dim);
    tensor v = HEADS(v, desc->input_dtype, desc->kv_heads, desc->head_dim);
    tensor k_cache = PAGES(k_cache, desc), v_cache = PAGES(v_cache, desc);
    SMF_TRY(settle_input(op, &k, error));
    SMF_TRY(settle_input(op, &v, error));
    SMF_TRY(settle_output(op, &k_cache, error));
    SMF_TRY(settle_output(op, &v_cache, error));
    return CHECK_REGIONS(op, error, region_of(&k, SMF_READ, APART), region_of(&v, SMF_READ, APART),
                         region_of(&k_cache, SMF_WRITTEN_BY_PAGE, APART),
                         region_of(&v_cache, SMF_WRITTEN_BY_PAGE, APART),
                         smf_vector_region("slots", args->slots, SMF_READ, args->tokens, sizeof(int64_t)));
}

smf_status smf_quantize_settle(const smf_op *op, smf_quantize_args *args, smf_error *error) {
    const smf_op_desc *desc = &op->plan->desc;
    SMF_TRY(SMF_CHECK_DTYPE(op, args, input_dtype, error));
    SMF_TRY(smf_check_out_dtype(op, &args->out_dtype, error));
    SMF_TRY(smf_check_pointer(op, "scale", args->scale, sizeof(float) - 1, error));
    tensor x = ROWS(x, desc->input_dtype, desc->width, x_stride, args->tokens);
    tensor y = ROWS(y, args->out_dtype, desc->width, y_stride, args->tokens);
    SMF_TRY(settle_pair(op, &x, &y, error));
    return CHECK_REGIONS(op, error, region_of(&x, SMF_READ, FIRST_GROUP),
                         region_of(&y, SMF_WRITTEN, FIRST_GROUP),
                         smf_vector_region("scale", args->scale, SMF_WRITTEN, args->tokens, sizeof(float)));
}
