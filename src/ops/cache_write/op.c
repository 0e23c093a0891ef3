#include "ops/kind.h"

#include <inttypes.h>

#define ARG(member) SMF_MEMBER(smf_cache_write_args, member)

static const smf_field fields[] = {
    {SMF_DESC(kv_heads), 10, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .is_required = true,
     .mistaken_names = "num_kv_heads num_key_value_heads"},
    {SMF_DESC(head_dim), 11, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .is_required = true,
     .mistaken_names = "head_size d"},
    {.member.name = NULL},
};

static const smf_size sizes[] = {
    {ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)},
    {ARG(pages), .role = SMF_SIZE_COUNT},
    {ARG(page_size), SMF_SIZE_COUNT, SMF_IN_SHAPE(page_size)},
    {.member.name = NULL},
};

static const smf_operand operands[] = {
    {ARG(k),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "kv_heads", "head_dim"},
     {ARG(k_token_stride), ARG(k_head_stride)},
     .stated_dtype = ARG(input_dtype)},
    {ARG(v),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "kv_heads", "head_dim"},
     {ARG(v_token_stride), ARG(v_head_stride)},
     .presence = SMF_NULLABLE},
    {ARG(slots), SMF_READ, SMF_FORMAT_INT64, {"tokens"}, .alignment = SMF_ELEMENT_ALIGNED},
    SMF_CACHE_SCALE(ARG(k_scale)),
    SMF_CACHE_SCALE(ARG(v_scale)),
    {ARG(k_cache),
     SMF_WRITTEN_BY_PAGE,
     SMF_WEIGHT_TYPE,
     {"pages", "page_size", "kv_heads", "head_dim"},
     {ARG(k_cache_page_stride), ARG(k_cache_token_stride), ARG(k_cache_head_stride)},
     .alignment = SMF_ALIGNED_LIKE_INPUT,
     .stated_dtype = ARG(weight_dtype)},
    {ARG(v_cache),
     SMF_WRITTEN_BY_PAGE,
     SMF_WEIGHT_TYPE,
     {"pages", "page_size", "kv_heads", "head_dim"},
     {ARG(v_cache_page_stride), ARG(v_cache_token_stride), ARG(v_cache_head_stride)},
     .alignment = SMF_ALIGNED_LIKE_INPUT,
     .presence = SMF_NULLABLE},
    {.pointer.name = NULL},
};

static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    (void)op;
    const smf_cache_write_args *args = arguments;
    /* The kernel divides a slot in 32 bits. */
    if (args->pages * args->page_size > INT32_MAX)
        return SMF_BROKEN_RULE(error, "pages * page_size is %" PRId64 ", and must be from 1 to %d",
                               args->pages * args->page_size, INT32_MAX);
    if (args->k_cache && args->k_cache == args->v_cache)
        return SMF_BROKEN_RULE(error,
                               "k_cache and v_cache are the same memory; point v_cache at the first value");
    if (!args->v != !args->v_cache)
        return SMF_BROKEN_RULE(error, "%s is NULL; give both v and v_cache, or neither to write keys alone",
                               args->v ? "v_cache" : "v");
    return SMF_OK;
}

/* Without values the keys take their place, so that the kernels of every release store only keys. */
static void stand_in(void *arguments) {
    smf_cache_write_args *args = arguments;
    if (args->v)
        return;
    args->v = args->k;
    args->v_token_stride = args->k_token_stride;
    args->v_head_stride = args->k_head_stride;
    args->v_scale = args->k_scale;
    args->v_cache = args->k_cache;
    args->v_cache_page_stride = args->k_cache_page_stride;
    args->v_cache_token_stride = args->k_cache_token_stride;
    args->v_cache_head_stride = args->k_cache_head_stride;
}

const smf_kind smf_cache_write_kind = {
    .name = "cache_write",
    .summary = "Copies each token's key and value into its slot of a paged cache.",
    .mistaken_names = "kv_write reshape_and_cache",
    .fields = fields,
    .constants = smf_cache_constants,
    .has_cache = true,
    SMF_ARGS(smf_cache_write_args),
    .sizes = sizes,
    .operands = operands,
    .prepare = prepare,
    .stand_in = stand_in,
};
