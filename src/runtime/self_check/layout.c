/* The sizes of a trial: the least that cross the boundaries at which the route's code changes path. */
#include "runtime/self_check/trial.h"

#include "base/arithmetic.h"
#include "formats/weights.h"

enum {
    RAGGED_ROWS = 19, /* past the last whole tile */
    FEW_ROWS = 3,
    PREFILL_ROWS = 128, /* a grouped GEMM sorts no fewer in a launch of their own */
    RAGGED_KEYS = 37,
    SHORT_LENGTH = 70,
    DEEPEST_BOUNDARY = 4096, /* of those that a sequence crosses */
    LONGEST_WINDOW = 16384,
    CACHED_KEYS = 1024, /* a longer sequence uses pages again */
    OTHER_COUNTS = 7,   /* such as the states of a pool, and the rows of a table */

    /* Narrowing keeps n's and k's remainders by these, and so their alignment. */
    COLUMN_UNIT = 32,
    DEPTH_UNIT = 256,
    /* Small tiles spend this many products on a deeper k, so that each part of a split fills its pipeline. */
    PRODUCTS = 1 << 23,
    DEEPEST_K = 16384,
    FEW_EXPERTS = 3,
    MANY_EXPERTS = 256,
    LATENT_HEADS = 32,
    QUERY_VALUES = 4096,
};

static int64_t largest_up_to(const int64_t boundaries[SMF_MAX_BOUNDARIES], int64_t limit) {
    int64_t largest = 0;
    for (int i = 0; i < SMF_MAX_BOUNDARIES && boundaries[i]; i++)
        largest = boundaries[i] <= limit ? smf_max(largest, boundaries[i]) : largest;
    return largest;
}

static int64_t largest_of(const int64_t boundaries[SMF_MAX_BOUNDARIES]) {
    return largest_up_to(boundaries, SMF_LIMIT_WIDTH);
}

/* Crosses the route's boundaries and the mask's. */
static int64_t long_length(const smf_op_plan *plan) {
    int64_t reach = smf_max(plan->desc.window, plan->desc.chunk);
    int64_t deepest = largest_up_to(plan->routes->boundaries.depth, DEEPEST_BOUNDARY);
    return smf_max(deepest, reach <= LONGEST_WINDOW ? reach : 0) + RAGGED_KEYS;
}

/* Shortens the sequence to the engine's limits, or leaves it out. */
static void add_sequence(smf_trial *trial, int64_t new_tokens, int64_t length) {
    int64_t context = smf_kind_uses_context(trial->op.kind) ? trial->plan.max_context : INT32_MAX;
    new_tokens = smf_min(smf_min(new_tokens, trial->plan.max_tokens - trial->rows), context);
    if (new_tokens < 1)
        return;
    trial->rows += new_tokens;
    trial->new_tokens[trial->sequences] = (int32_t)new_tokens;
    trial->lengths[trial->sequences++] = (int32_t)smf_min(smf_max(length, new_tokens), context);
}

/* A route's first boundary of rows is the most new tokens that its decode kernel takes. */
static void choose_batch(smf_trial *trial, int64_t rows) {
    const smf_boundaries *boundaries = &trial->plan.routes->boundaries;
    int64_t decoded = boundaries->rows[0], longest = long_length(&trial->plan);
    if (trial->form->batch == SMF_TRIAL_PREFILL) {
        add_sequence(trial, rows, 0);
        return;
    }
    add_sequence(trial, 1, longest);
    if (trial->form->batch == SMF_TRIAL_TILES) {
        add_sequence(trial, rows, rows + boundaries->depth[0] + RAGGED_KEYS);
        add_sequence(trial, decoded + 1, longest - 1);
        add_sequence(trial, decoded, SHORT_LENGTH);
    } else {
        add_sequence(trial, trial->form->batch == SMF_TRIAL_FEW ? decoded + 1 : 1, SHORT_LENGTH);
    }
}

static void choose_rows(smf_trial *trial) {
    const smf_op_desc *desc = &trial->plan.desc;
    bool is_ragged = smf_size_named(trial->op.kind, "sequences") != NULL;
    int64_t tile = largest_of(trial->plan.routes->boundaries.rows);
    int64_t rows = trial->form->batch == SMF_TRIAL_PREFILL ? smf_max(2 * tile, PREFILL_ROWS) + RAGGED_ROWS
                   : trial->form->batch != SMF_TRIAL_TILES ? FEW_ROWS
                   : desc->n || is_ragged                  ? tile + RAGGED_ROWS
                                                           : tile + FEW_ROWS;
    if (is_ragged)
        choose_batch(trial, rows);
    else
        trial->rows = smf_min(trial->form->batch == SMF_TRIAL_DECODE ? 1 : rows, trial->plan.max_tokens);
}

/* The least size above `least` with the real one's remainder, unless the real one is smaller. */
static int64_t narrowed(int64_t real, int64_t least, int64_t unit) {
    return smf_min(real, (least / unit + 1) * unit + real % unit);
}

static void narrow_matrices(smf_trial *trial) {
    smf_op_desc *desc = &trial->plan.desc;
    const smf_trial_form *form = trial->form;
    const smf_boundaries *boundaries = &trial->plan.routes->boundaries;
    desc->experts = (int32_t)smf_min(desc->experts, form->is_for_experts ? MANY_EXPERTS : FEW_EXPERTS);
    if (desc->grouping == SMF_GROUPING_BY_HEAD)
        desc->top_k = desc->experts = (int32_t)smf_min(desc->experts, FEW_EXPERTS);
    desc->n = narrowed(desc->n, form->is_for_experts ? 0 : largest_of(boundaries->columns), COLUMN_UNIT);
    int64_t depth = form->is_for_experts ? 0 : largest_of(boundaries->depth);
    if (form->is_on_one_sm)
        depth = smf_max(depth, smf_min(PRODUCTS / (smf_max(trial->rows, RAGGED_ROWS) * desc->n), DEEPEST_K));
    desc->k = narrowed(desc->k, depth, DEPTH_UNIT);
}

/* Kernels are compiled for the heads that share a KV head. */
static void narrow_kv_heads(smf_trial *trial) {
    smf_op_desc *desc = &trial->plan.desc;
    int32_t group = desc->heads / desc->kv_heads;
    desc->kv_heads = (int32_t)smf_min(desc->kv_heads, group * desc->head_dim < QUERY_VALUES ? 2 : 1);
    desc->heads = group * desc->kv_heads;
}

/* The boundary of columns is the heads of one tile. */
static void narrow_latent_heads(smf_trial *trial) {
    smf_op_desc *desc = &trial->plan.desc;
    int64_t tile = smf_max(trial->plan.routes->boundaries.columns[0], 1);
    desc->heads = (int32_t)smf_min(desc->heads, smf_round_up(LATENT_HEADS, tile));
}

/* These kinds' launches take the sizes as arguments. Any other kind runs in its real shape. */
static void (*const narrowings[SMF_OP_KIND_END])(smf_trial *trial) = {
    [SMF_OP_GEMM] = narrow_matrices,
    [SMF_OP_GROUPED_GEMM] = narrow_matrices,
    [SMF_OP_ATTENTION] = narrow_kv_heads,
    [SMF_OP_RECURRENCE] = narrow_kv_heads,
    [SMF_OP_LATENT_ATTENTION] = narrow_latent_heads,
};

static int64_t most_of(const int32_t *values, int64_t count) {
    int64_t most = 0;
    for (int64_t i = 0; i < count; i++)
        most = smf_max(most, values[i]);
    return most;
}

static void set_sizes(smf_trial *trial) {
    const smf_kind *kind = trial->op.kind;
    int64_t page_size = trial->form->page_size, longest = most_of(trial->lengths, trial->sequences);
    trial->pages = smf_ceil_div(trial->sequences ? CACHED_KEYS : trial->rows, page_size) + 1;
    const struct {
        const char *name;
        int64_t value;
    } sizes[] = {
        {kind->sizes[0].member.name, trial->rows},
        {"sequences", trial->sequences},
        {"pages", trial->pages},
        {"page_size", page_size},
        {"table_stride", smf_ceil_div(longest, page_size)},
        {"max_query_len", most_of(trial->new_tokens, trial->sequences)},
        {"max_kv_len", longest},
    };
    for (const smf_size *size = kind->sizes; size->member.name; size++) {
        int64_t *value = smf_trial_member(&trial->args, &size->member);
        *value = size->role == SMF_SIZE_ROWS || size->role == SMF_SIZE_COUNT ? OTHER_COUNTS : 0;
        for (size_t i = 0; i < SMF_COUNT_OF(sizes); i++)
            *value = strcmp(sizes[i].name, size->member.name) == 0 ? sizes[i].value : *value;
    }
}

static bool is_given(const smf_trial *trial, const smf_operand_slots *slots) {
    return slots->is_allowed && (slots->operand->presence == SMF_REQUIRED || !trial->form->is_bare);
}

/* Nothing reads through these, but expressions ask whether they are NULL, aligned or equal. */
static void pretend_addresses(const smf_trial *trial, bool required_too, smf_frame *frame) {
    memcpy(smf_frame_args(frame), &trial->args, trial->op.kind->args_size);
    for (size_t i = 0; i < trial->op.shapes.count; i++) {
        const smf_operand_slots *slots = &trial->op.shapes.operands[i];
        if (is_given(trial, slots) && (required_too || slots->operand->presence != SMF_REQUIRED))
            frame->slots[slots->pointer] = (int64_t)(i + 1) << 40;
    }
}

/* The required addresses stay NULL, so that the kind's prepare does not divide one tensor into two. */
static smf_status measure_tensors(smf_trial *trial, smf_error *error) {
    const smf_kind *kind = trial->op.kind;
    smf_dtype out_dtype = trial->form->is_in_f32 && kind->out_dtype.name ? SMF_DTYPE_F32 : SMF_DTYPE_DEFAULT;
    if (out_dtype)
        *(smf_dtype *)smf_trial_member(&trial->args, &kind->out_dtype) = out_dtype;
    smf_frame frame;
    bool is_empty = false;
    pretend_addresses(trial, false, &frame);
    SMF_TRY(smf_check_sizes(&trial->op, &frame, &is_empty, error));
    for (size_t i = 0; i < trial->op.shapes.count; i++) {
        const smf_operand_slots *slots = &trial->op.shapes.operands[i];
        smf_trial_tensor *tensor = &trial->tensors[i];
        tensor->operand = slots->operand;
        tensor->format = smf_operand_format(slots->operand, &trial->plan.desc, out_dtype);
        tensor->is_written |= slots->operand->role != SMF_READ;
        if (slots->operand->presence == SMF_IN_PLACE_BY_DEFAULT && !is_given(trial, slots))
            trial->tensors[smf_operand_replaced(kind, slots->operand) - kind->operands].is_written = true;
        tensor->width = frame.slots[slots->shape[slots->rank - 1]];
        tensor->count = is_given(trial, slots);
        for (int axis = 0; axis < slots->rank; axis++)
            tensor->count = smf_min(tensor->count * frame.slots[slots->shape[axis]], INT32_MAX);
    }
    return SMF_OK;
}

static void place_tensors(smf_trial *trial, bool written) {
    for (smf_trial_tensor *tensor = trial->tensors; tensor < trial->tensors + trial->op.shapes.count;
         tensor++) {
        if (tensor->count == 0 || tensor->is_written != written)
            continue;
        tensor->offset = trial->image_bytes;
        trial->image_bytes += (size_t)smf_round_up(
            smf_bytes_of(tensor->format, tensor->count) + SMF_TRIAL_GAP_BYTES, SMF_WORKSPACE_ALIGNMENT);
    }
}

/* Finds what the call would launch, and its workspace. */
static smf_status rehearse(smf_trial *trial, smf_error *error) {
    const smf_op *op = &trial->op;
    const smf_bound_route *route = op->routes;
    smf_frame frame;
    bool is_empty = false;
    pretend_addresses(trial, true, &frame);
    SMF_TRY(smf_check_sizes(op, &frame, &is_empty, error));
    SMF_TRY(smf_pack_strides(op, &frame, error));
    if (smf_route_choose(op, &frame, &route, NULL) != SMF_OK)
        return SMF_OK;
    SMF_TRY(smf_route_evaluate(op, route, &frame, error));
    const int64_t *slots = frame.slots;
    trial->workspace_bytes = (size_t)slots[route->program.workspace_bytes];
    for (const smf_bound_launch *launch = route->launches; launch != route->launches_end; launch++)
        if (slots[launch->when] && slots[launch->grid[0]] && slots[launch->grid[1]] && slots[launch->grid[2]])
            trial->launched |= 1U << (launch - route->launches);
    return SMF_OK;
}

static smf_status bind(smf_trial *trial, const smf_context *context, smf_arena *arena, smf_error *error) {
    trial->gpu = *context;
    trial->gpu.arena = *arena;
    trial->gpu.ops = &trial->op; /* so it reports bad indices in the first word */
    trial->gpu.checks_pointers = false;
    if (trial->form->is_on_one_sm)
        trial->gpu.device.sm_count = 1;
    smf_status status = smf_op_bind(&trial->gpu, &trial->plan, &trial->op, error);
    *arena = trial->gpu.arena;
    return status;
}

smf_status smf_trial_lay_out(smf_trial *trial, const smf_context *context, const smf_op_plan *op,
                             const smf_route *route, smf_arena *arena, smf_error *error) {
    trial->plan = *op;
    trial->plan.routes = (smf_route *)route;
    trial->plan.route_count = 1;
    const smf_kind *kind = trial->op.kind = smf_kind_of(op->desc.kind);
    choose_rows(trial);
    if (narrowings[op->desc.kind])
        narrowings[op->desc.kind](trial);
    SMF_TRY(bind(trial, context, arena, error));

    memcpy(&trial->args, &kind->args_size, sizeof kind->args_size);
    if (kind->packed_layout.name && op->desc.weight_format)
        *(uint64_t *)smf_trial_member(&trial->args, &kind->packed_layout) =
            smf_packed_layout_id(&trial->plan.desc);
    set_sizes(trial);
    SMF_TRY(measure_tensors(trial, error));
    place_tensors(trial, false);
    trial->written_offset = trial->image_bytes;
    place_tensors(trial, true);
    return rehearse(trial, error);
}
