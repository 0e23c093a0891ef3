/* The launches of an attention route, with their grids, arguments and workspace. */
#include "ops/attention/plan/attention.h"

#include "base/arithmetic.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    NAME_BYTES = 128,
    ALIGNMENT = 256,
    FOLD_REGISTERS = 255,
    MOST_AUDITORS = 256, /* CTAs that audit the batch's tables */
    MOST_SHARES = 32768, /* which leaves the auditors room in the grid's y */
    /* Room for the partial results of decode. A sequence that finds none is not cut, with the same bits. */
    MAX_PARTIAL_BYTES = 32 << 20,
    TMA_SWIZZLE_BYTES = 128,
};

/* What the launches of one route share. */
typedef struct route_plan {
    const smf_problem *problem;
    smf_draft *draft;
    smf_attention_kernel prefill, decode;
    smf_expression prefills, decodes; /* true if a call may hold sequences for that kernel */
    smf_expression prefill_blocks;
    smf_expression shares;    /* rows of the decode grid */
    smf_expression fold_rows; /* equal to shares, or 0 if decode is skipped */
    smf_expression arguments;
} route_plan;

const char *smf_attention_unit_name(smf_attention_unit unit) {
    static const char *const names[] = {[SMF_ATTENTION_PLAIN] = "plain",
                                        [SMF_ATTENTION_MMA] = "mma",
                                        [SMF_ATTENTION_WGMMA] = "wgmma",
                                        [SMF_ATTENTION_TCGEN05] = "tcgen05"};
    return names[unit];
}

/* Names the forms that all three launches are compiled for. */
static const char *forms_suffix(const route_plan *plan) {
    const smf_op_desc *op = plan->problem->op;
    return SMF_DRAFT_TEXT(plan->draft, "%s%s%s",
                          op->chunk ? SMF_DRAFT_TEXT(plan->draft, "_c%d", op->chunk) : "",
                          op->sinks ? "_sinks" : "", op->spans ? "_spans" : "");
}

/* Appends the part of a kernel's name that identifies the operation, such as "bf16_d128_g4_w4096". */
static void append_op(smf_text *name, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    smf_text_append(name, "%s%s_d%d_g%d", smf_dtype_name(op->input_dtype), smf_attention_cache_suffix(op),
                    op->head_dim, smf_attention_group(problem));
    if (op->window > 0)
        smf_text_append(name, "_w%d", op->window);
    static const char *const caps[] = {[SMF_ATTENTION_NO_CAP] = "",
                                       [SMF_ATTENTION_PLAIN_CAP] = "_softcap",
                                       [SMF_ATTENTION_PRECISE_CAP] = "_precise_softcap"};
    smf_text_append(name, "%s%s", caps[smf_attention_cap_form(op)], op->non_causal ? "_noncausal" : "");
}

static const char *kernel_name(const route_plan *plan, const smf_attention_kernel *kernel) {
    char op[NAME_BYTES];
    smf_text text = smf_text_over(op, sizeof op);
    append_op(&text, plan->problem);
    return SMF_DRAFT_TEXT(plan->draft, "attention_%s_%s_%s%s_%dx%d_w%d%s",
                          kernel->decode ? "decode" : "prefill", smf_attention_unit_name(kernel->unit), op,
                          forms_suffix(plan), kernel->rows, kernel->order.block_keys, kernel->warps,
                          kernel->order.segment_levels > 0 ? "" : "_unsegmented");
}

static void add_scales(smf_draft *draft, const smf_op_desc *op) {
    int cap = smf_attention_cap_form(op);
    const double scales[] = {
        M_LOG2E * (cap == SMF_ATTENTION_PLAIN_CAP ? op->softcap : op->scale),
        cap == SMF_ATTENTION_NO_CAP ? 0 : 2 * M_LOG2E * op->scale / op->softcap,
        op->softcap / op->scale,
    };
    for (size_t i = 0; i < SMF_COUNT_OF(scales); i++)
        smf_draft_float_argument(draft, (float)fmin(scales[i], FLT_MAX));
}

/* An operation's kernels know nothing of the forms that it lacks. */
static void add_forms(smf_draft *draft, const smf_op_desc *op) {
    if (op->chunk)
        smf_draft_define(draft, "CHUNK_KEYS", op->chunk);
    if (op->sinks) {
        smf_draft_define(draft, "SINKS", 1);
        smf_draft_arguments(draft, "sink_logits");
    }
    if (op->spans) {
        smf_draft_define(draft, "SPANS", 1);
        smf_draft_arguments(draft, "span_ends");
    }
}

/* Starts a launch with the defines and arguments that every attention kernel has. */
static smf_launch *start_launch(const route_plan *plan, smf_kernel kernel, smf_expression when) {
    const smf_op_desc *op = plan->problem->op;
    smf_strings_add(&kernel.defines, plan->draft->arena, "ELEMENT=%s", smf_dtype_name(op->input_dtype));
    smf_launch *launch = smf_draft_launch(plan->draft, &kernel);
    launch->when = when;
    launch->dependent_launch = plan->problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    smf_draft_define(plan->draft, "HEAD_DIM", op->head_dim);
#define ARGUMENT(type, name) smf_draft_arguments(plan->draft, #name);
    SMF_ATTENTION_CALL_ARGUMENTS(ARGUMENT)
#undef ARGUMENT
    smf_draft_arguments(plan->draft, "%s", plan->arguments);
    add_scales(plan->draft, op);
    if (smf_has_fp8_cache(op)) {
        smf_draft_define(plan->draft, "FP8_CACHE", 1);
        smf_draft_arguments(plan->draft, "k_scale; v_scale; %d; %d", smf_attention_group(plan->problem),
                            op->softcap != 0);
    }
    add_forms(plan->draft, op);
    smf_draft_arguments(plan->draft, "workspace");
    return launch;
}

static void define_tile(const route_plan *plan, const smf_attention_kernel *kernel) {
    const smf_op_desc *op = plan->problem->op;
    bool is_mma = kernel->unit == SMF_ATTENTION_MMA, is_plain = kernel->unit == SMF_ATTENTION_PLAIN;
    const struct {
        const char *name;
        int value;
        bool used;
    } defines[] = {
        {"GROUP", smf_attention_group(plan->problem), true},
        {"CAUSAL", !op->non_causal, true},
        {"WINDOW", op->window, true},
        {"SOFTCAP", smf_attention_cap_form(op), true},
        {"PACKED_HEADS", kernel->packed_heads, true},
        {"TILE_ROWS", kernel->rows, true},
        {"BLOCK_KEYS", kernel->order.block_keys, true},
        {"SEGMENT_SHIFT", kernel->order.segment_shift, true},
        {"SEGMENT_LEVELS", kernel->order.segment_levels, true},
        {"DECODE", kernel->decode, is_plain || kernel->unit == SMF_ATTENTION_TCGEN05},
        {"WARPS", kernel->warps, is_mma},
        {"STAGE_KEYS", kernel->stage_keys, is_mma},
        {"STAGE_COLUMNS", kernel->stage_columns, kernel->is_wide},
        {"STAGES", kernel->stages, !is_plain},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(defines); i++)
        if (defines[i].used)
            smf_draft_define(plan->draft, defines[i].name, defines[i].value);
}

static const char *source_stem(const smf_attention_kernel *kernel) {
    if (kernel->decode && kernel->unit == SMF_ATTENTION_MMA)
        return "decode";
    if (kernel->unit == SMF_ATTENTION_TCGEN05)
        return "tcgen05/tiles";
    return kernel->is_wide ? "wide" : smf_attention_unit_name(kernel->unit);
}

static smf_launch *launch_tiles(const route_plan *plan, const smf_attention_kernel *kernel,
                                smf_expression when) {
    smf_kernel described = {
        .name = kernel_name(plan, kernel),
        .source = SMF_DRAFT_TEXT(plan->draft, "attention/%s.cu", source_stem(kernel)),
        .architecture_specific = kernel->unit == SMF_ATTENTION_WGMMA,
        .family_specific = kernel->unit == SMF_ATTENTION_TCGEN05,
        .threads = kernel->threads,
        .shared_bytes = kernel->shared_bytes,
        .register_budget = kernel->registers,
    };
    smf_launch *launch = start_launch(plan, described, when);
    define_tile(plan, kernel);
    return launch;
}

/* The boxes of every map are one panel of a head wide. */
static smf_tensor_map head_map(const route_plan *plan, smf_expression base, int rank) {
    return (smf_tensor_map){
        .element_bytes = 2,
        .rank = rank,
        .swizzle_bytes = TMA_SWIZZLE_BYTES,
        .l2_promotion_bytes = TMA_SWIZZLE_BYTES,
        .base = base,
        .dims = {SMF_DRAFT_TEXT(plan->draft, "%d", plan->problem->op->head_dim)},
        .box = {SMF_DRAFT_TEXT(plan->draft, "%d", SMF_ATTENTION_PANEL_COLUMNS)},
    };
}

static void set_axis(smf_tensor_map *map, int axis, smf_expression size, smf_expression stride,
                     smf_expression box) {
    map->dims[axis] = size;
    map->byte_strides[axis - 1] = stride;
    map->box[axis] = box;
}

/* Returns the keys in a TMA box: the largest power of two that divides the page size and a block. */
static smf_expression box_keys(const route_plan *plan) {
    smf_expression keys = SMF_DRAFT_TEXT(plan->draft, "%d", SMF_ATTENTION_MIN_BOX_KEYS);
    for (int size = 2 * SMF_ATTENTION_MIN_BOX_KEYS; size <= plan->prefill.order.block_keys; size *= 2)
        keys = SMF_DRAFT_TEXT(plan->draft, "%s + (page_size %% %d == 0) * %d", keys, size, size / 2);
    return keys;
}

static void add_query_map(const route_plan *plan) {
    smf_draft *draft = plan->draft;
    int heads = plan->prefill.packed_heads;
    smf_tensor_map map = head_map(plan, "q", 3);
    set_axis(&map, 1, "heads", "2 * q_head_stride", SMF_DRAFT_TEXT(draft, "%d", heads));
    set_axis(&map, 2, "tokens", "2 * q_token_stride",
             SMF_DRAFT_TEXT(draft, "%d", SMF_ATTENTION_WGMMA_ROWS / heads));
    smf_draft_map_argument(draft, &map);
}

static void add_cache_maps(const route_plan *plan) {
    smf_draft *draft = plan->draft;
    for (const char *cache = "kv"; *cache; cache++) {
        smf_tensor_map map = head_map(plan, SMF_DRAFT_TEXT(draft, "%c_cache", *cache), 4);
        set_axis(&map, 1, "page_size", SMF_DRAFT_TEXT(draft, "2 * %c_token_stride", *cache), box_keys(plan));
        set_axis(&map, 2, "kv_heads", SMF_DRAFT_TEXT(draft, "2 * %c_head_stride", *cache), "1");
        set_axis(&map, 3, "pages", SMF_DRAFT_TEXT(draft, "2 * %c_page_stride", *cache), "1");
        smf_draft_map_argument(draft, &map);
    }
}

static void launch_prefill(const route_plan *plan) {
    launch_tiles(plan, &plan->prefill, plan->prefills)->grid[0] = plan->prefill_blocks;
    if (plan->prefill.unit == SMF_ATTENTION_WGMMA) {
        add_query_map(plan);
        add_cache_maps(plan);
        plan->draft->route.when =
            SMF_DRAFT_TEXT(plan->draft, "page_size %% %d == 0", SMF_ATTENTION_MIN_BOX_KEYS);
    } else if (plan->prefill.unit == SMF_ATTENTION_TCGEN05) { /* it takes other pages by cp.async */
        add_cache_maps(plan);
    }
}

static void launch_decode(const route_plan *plan) {
    smf_launch *launch = launch_tiles(plan, &plan->decode, plan->decodes);
    launch->grid[0] = "kv_heads";
    launch->grid[1] = plan->shares;
    if (plan->decode.unit == SMF_ATTENTION_TCGEN05)
        add_cache_maps(plan);
}

static void launch_fold(const route_plan *plan) {
    const smf_op_desc *op = plan->problem->op;
    bool is_aligned = plan->decode.unit != SMF_ATTENTION_PLAIN;
    smf_kernel kernel = {
        .name = SMF_DRAFT_TEXT(plan->draft, "attention_fold_%s%s_d%d%s%s", smf_dtype_name(op->input_dtype),
                               smf_attention_cache_suffix(op), op->head_dim, forms_suffix(plan),
                               is_aligned ? "" : "_plain"),
        .source = "attention/fold.cu",
        .threads = SMF_ATTENTION_FOLD_THREADS,
        .register_budget = FOLD_REGISTERS,
    };
    smf_launch *launch = start_launch(plan, kernel, NULL);
    smf_draft_define(plan->draft, "ALIGNED", is_aligned);
    launch->grid[0] =
        SMF_DRAFT_TEXT(plan->draft, "ceil_div(heads * %d, %d)",
                       (int)smf_ceil_div(op->head_dim, SMF_ATTENTION_FOLD_COLUMNS), kernel.threads);
    launch->grid[1] = SMF_DRAFT_TEXT(plan->draft, "%s + ceil_div(min(sequences, %d), %s)", plan->fold_rows,
                                     MOST_AUDITORS, launch->grid[0]);
}

/* Sizes the grids by the device, not by the length bound. Where the bounds rule out a short sequence among
 * long ones, decode is skipped and prefill takes the whole batch. */
static void plan_grids(route_plan *plan) {
    const smf_attention_kernel *prefill = &plan->prefill, *decode = &plan->decode;
    smf_draft *draft = plan->draft;
    int limit = smf_attention_decode_limit(decode);
    plan->prefills = SMF_DRAFT_TEXT(draft, "max_query_len > %d", limit);
    plan->decodes =
        SMF_DRAFT_TEXT(draft, "(max_query_len <= %d || tokens < sequences * max_query_len)", limit);
    plan->prefill_blocks =
        SMF_DRAFT_TEXT(draft, "min(sm_count * %d, (tokens * %d / %d + sequences) * (heads / %d))",
                       prefill->blocks_per_sm, prefill->packed_heads, prefill->rows, prefill->packed_heads);
    plan->shares = SMF_DRAFT_TEXT(draft, "min(max(sm_count * %d / kv_heads, 1), %d)", decode->blocks_per_sm,
                                  MOST_SHARES);
    plan->fold_rows = SMF_DRAFT_TEXT(draft, "%s * %s", plan->decodes, plan->shares);
}

/* Returns an upper bound on the total number of pieces into which decode splits the sequences. */
static smf_expression most_pieces(const route_plan *plan) {
    const smf_attention_order *order = &plan->decode.order;
    if (order->segment_levels == 0)
        return SMF_DRAFT_TEXT(plan->draft, "(%s + min(sequences, %s))", plan->shares, plan->shares);
    int first = (int)smf_attention_segment_keys(order, 0);
    int reach = smf_attention_reach(plan->problem->op);
    smf_expression segments = SMF_DRAFT_TEXT(plan->draft, "ceil_div(max_kv_len, %d)", first);
    for (int level = 1; level < order->segment_levels; level++)
        segments = SMF_DRAFT_TEXT(plan->draft, "min(%s, ceil_div(max_kv_len, %d) + %d)", segments,
                                  first << level, smf_attention_segment_bias(level));
    if (reach > 0)
        segments = SMF_DRAFT_TEXT(plan->draft, "min(%s, %d)", segments, reach / first + 3);
    return SMF_DRAFT_TEXT(plan->draft, "min(sequences, %s) * %s", plan->shares, segments);
}

/* Returns the bytes for each CTA. Decode on mma.sync keeps its totals in registers, unless the head is wide.
 */
static int totals_in_workspace(const route_plan *plan, const smf_attention_kernel *kernel) {
    int head_dim = plan->problem->op->head_dim;
    bool keeps_them = kernel->unit == SMF_ATTENTION_MMA ? kernel->decode && !kernel->is_wide
                                                        : kernel->unit != SMF_ATTENTION_TCGEN05;
    if (keeps_them || kernel->order.segment_levels == 0)
        return 0;
    return kernel->is_wide
               ? SMF_ATTENTION_DECODE_WARPS *
                     smf_attention_totals_bytes(kernel->rows, smf_attention_team_columns(head_dim))
               : smf_attention_totals_bytes(kernel->rows, head_dim);
}

/* The workspace holds the list of splits, then decode's partial results, then the totals of prefill or
 * decode. */
static void plan_workspace(route_plan *plan) {
    smf_draft *draft = plan->draft;
    int limit = smf_attention_decode_limit(&plan->decode);
    int head_bytes = smf_attention_partial_floats(plan->problem->op->head_dim) * (int)sizeof(float);
    smf_expression partials =
        SMF_DRAFT_TEXT(draft, "round_up(%s * %d, %d)", plan->shares, SMF_ATTENTION_SPLIT_BYTES, ALIGNMENT);
    smf_expression slots = SMF_DRAFT_TEXT(draft, "min(%s * min(max_query_len, %d), %d / heads)",
                                          most_pieces(plan), limit, MAX_PARTIAL_BYTES / head_bytes);
    smf_expression totals =
        SMF_DRAFT_TEXT(draft, "%s + round_up(%s * heads * %d, %d)", partials, slots, head_bytes, ALIGNMENT);
    plan->arguments =
        SMF_DRAFT_TEXT(draft, "%s; %s; %" PRIu32 " / page_size; %s; %s * %d; %s; %d", partials, totals,
                       UINT32_MAX, slots, plan->decodes, limit, plan->fold_rows, plan->problem->op->window);
    smf_expression bytes = SMF_DRAFT_TEXT(draft, "(%s) * %s * %d", plan->prefills, plan->prefill_blocks,
                                          totals_in_workspace(plan, &plan->prefill));
    int decode_bytes = totals_in_workspace(plan, &plan->decode);
    if (decode_bytes > 0) /* even where a call skips decode, since its workspace must serve any smaller one */
        bytes = SMF_DRAFT_TEXT(draft, "max(%s, kv_heads * %s * %d)", bytes, plan->shares, decode_bytes);
    draft->route.workspace_bytes = SMF_DRAFT_TEXT(draft, "%s + %s", totals, bytes);
}

static void set_boundaries(const route_plan *plan) {
    const smf_attention_order *order = &plan->prefill.order;
    smf_boundaries *boundaries = &plan->draft->route.boundaries;
    int64_t tile_tokens = smf_ceil_div(plan->prefill.rows, plan->prefill.packed_heads);
    boundaries->rows[0] = smf_attention_decode_limit(&plan->decode);
    size_t count = 1;
    if (tile_tokens > boundaries->rows[0])
        boundaries->rows[count++] = tile_tokens;
    boundaries->rows[count] = plan->decode.rows / plan->decode.packed_heads; /* one pass of decode */
    boundaries->depth[0] = order->block_keys;
    boundaries->depth[1] = 2 * (int64_t)order->block_keys;
    if (order->segment_levels > 0) {
        int64_t first = smf_attention_segment_keys(order, 0);
        boundaries->depth[2] = first;
        boundaries->depth[3] = 2 * first;
        /* The end of the first segment of the next level. */
        boundaries->depth[4] = order->segment_levels > 1 ? 10 * first : 0;
    }
}

void smf_attention_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    route_plan plan = {
        .problem = problem,
        .draft = draft,
        .prefill = smf_attention_fit_prefill(variant->shape, problem),
        .decode = smf_attention_fit_decode(variant->shape, problem),
    };
    plan_grids(&plan);
    plan_workspace(&plan);
    set_boundaries(&plan);
    launch_prefill(&plan);
    launch_decode(&plan);
    launch_fold(&plan);
}
