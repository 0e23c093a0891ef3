/* Which calls verify a convolution or a recurrence. Most run on few heads or channels, which never meet. */
#include "verify/cases.h"

#include "internal/support.h"

enum {
    NARROW_WIDTH = 1040, /* more than one block's channels */
    LONG_PROMPT = 2100,
    REAL_PROMPT = 40,
    POOL_COPIES = 15, /* the slots of two sequences and a spare, on the device and twice on the host */
};

static smf_op_desc narrowed(smf_op_desc desc) {
    if (desc.kind == SMF_OP_CONVOLUTION) {
        desc.width = smf_min(desc.width, NARROW_WIDTH + desc.width % 8); /* which keeps its alignment */
        return desc;
    }
    int32_t group = (int32_t)smf_min(desc.heads / desc.kv_heads, 2);
    desc.kv_heads = (int32_t)smf_min(desc.kv_heads, 2);
    desc.heads = group * desc.kv_heads;
    return desc;
}

static void add(verify_cases *cases, size_t shape, verify_check check, verify_case item) {
    item.shape = shape;
    item.bits_check = check;
    verify_cases_add(cases, &item);
}

/* A route with a condition takes only decode steps. */
static void add_variant(verify_cases *cases, size_t shape, const smf_route *route, int64_t tile) {
    int64_t step = route->when ? 1 : tile + 2, length = route->when ? 3 : 2 * tile + 3;
    verify_case item = {.variant = route->variant,
                        .layout = VERIFY_AWKWARD,
                        .again = true,
                        .again_narrow = true,
                        .recurrent = {{length, length}, step, step, .moves = true}};
    add(cases, shape, VERIFY_ROUTE_BITS, item);
    item = (verify_case){.variant = route->variant, .recurrent = {{2, 2}, 1, 1, .is_bare = true}};
    add(cases, shape, VERIFY_ROUTE_BITS, item);
    item.recurrent = (verify_recurrent_case){{step, step, step}, step, .fault = VERIFY_SLOT_PAST_THE_POOL};
    add(cases, shape, VERIFY_BATCH_BITS, item);
    item.recurrent.fault = VERIFY_SLOT_OF_ANOTHER;
    if (cases->op->max_tokens >= 3 * step) /* else the two may not meet in one call */
        add(cases, shape, VERIFY_BATCH_BITS, item);
}

static void add_edges(verify_cases *cases, size_t shape) {
    int64_t tile = 1;
    for (size_t i = 0; i < cases->op->route_count; i++)
        tile = smf_max(tile, verify_sizes_of(cases->op->routes[i].boundaries.rows, 16).at[0]);
    int64_t prompt = 2 * tile + 5;
    add(cases, shape, VERIFY_DECODE_BITS,
        (verify_case){.again_narrow = true, .recurrent = {{prompt, prompt - 2}, prompt}});
    add(cases, shape, VERIFY_DECODE_BITS, (verify_case){.recurrent = {{10, 9}, 1, 1}});
    add(cases, shape, VERIFY_DECODE_BITS, (verify_case){.recurrent = {{tile + 6, tile + 5}, tile + 3, 1}});
    /* Chunks that are shorter than a convolution's state, and then ones that end anywhere in a tile. */
    add(cases, shape, VERIFY_CHUNK_BITS,
        (verify_case){.layout = VERIFY_PADDED, .recurrent = {{11, 11}, 2, 2, .moves = true}});
    add(cases, shape, VERIFY_CHUNK_BITS, (verify_case){.recurrent = {{prompt, prompt - 2}, tile, tile + 1}});
    add(cases, shape, VERIFY_BATCH_BITS,
        (verify_case){.all_sms = true, .recurrent = {{1, prompt - 2, 0, tile, 2 * tile + 1, 2}, prompt}});
    for (size_t i = 0; i < cases->op->route_count; i++)
        if (verify_leads_variant(cases->op, i))
            add_variant(cases, shape, &cases->op->routes[i], tile);
    if (cases->budget.can_sample)
        return;
    add(cases, shape, VERIFY_CHUNK_BITS,
        (verify_case){.all_sms = true, .recurrent = {{LONG_PROMPT}, LONG_PROMPT}});
    add(cases, shape, VERIFY_CHUNK_BITS,
        (verify_case){.all_sms = true, .recurrent = {{LONG_PROMPT}, 1001, 333}});
}

void verify_recurrent_list_cases(verify_cases *cases) {
    const smf_op_desc *desc = &cases->op->desc;
    smf_op_desc narrow = narrowed(*desc);
    bool is_narrow = narrow.heads == desc->heads && narrow.width == desc->width;
    add_edges(cases, verify_cases_shape(cases, &narrow, is_narrow));
    if (cases->budget.can_sample)
        smf_strings_add(&cases->left_out, cases->arena, "sequences of more than a few tiles");
    if (is_narrow)
        return;
    int64_t prompt = cases->budget.can_sample ? 3 : REAL_PROMPT;
    double values = POOL_COPIES * ((double)desc->heads * desc->value_dim * desc->head_dim +
                                   (double)desc->width * (double)(desc->taps + prompt));
    if (values * sizeof(float) > cases->budget.bytes) {
        smf_strings_add(&cases->left_out, cases->arena, "the real shape, whose states are too large");
        return;
    }
    size_t shape = verify_cases_shape(cases, desc, true);
    add(cases, shape, VERIFY_DECODE_BITS, (verify_case){.all_sms = true, .recurrent = {{prompt, 2}, prompt}});
    add(cases, shape, VERIFY_DECODE_BITS, (verify_case){.all_sms = true, .recurrent = {{2, 2}, 1, 1}});
}
