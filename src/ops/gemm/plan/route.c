/* A GEMM variant's name, kernels and launches. */
#include "ops/gemm/plan/gemm.h"

#include "gemm/layout.h"

enum {
    NAME_BYTES = 96,
    FOLD_REGISTERS = 128,
    L2_PROMOTION_BYTES = 256,
};

static const struct {
    const char *name, *source;
} kernel_kinds[SMF_GEMM_KERNEL_COUNT] = {
    [SMF_GEMM_PLAIN] = {"plain", "gemm/plain.cu"},
    [SMF_GEMM_BUFFERED] = {"mma", "gemm/multistage.cu"},
    [SMF_GEMM_ASYNC] = {"mma", "gemm/multistage.cu"},
    [SMF_GEMM_TMA] = {"tma", "gemm/persistent.cu"},
    [SMF_GEMM_WGMMA] = {"wgmma", "gemm/persistent.cu"},
    [SMF_GEMM_TCGEN05] = {"tcgen05", "gemm/tcgen05/dense.cu"},
};

/* The arguments y to w_scale of kernels/gemm/problem.cuh, for writing y and for writing split-K sums. */
static const char to_output[] = "y; y_stride; y_f32; bias";
static const char to_parts[] = SMF_GEMM_PART_STRIDE "; 1; 0";

/* A route in the making. */
typedef struct gemm_route {
    smf_draft *draft;
    const smf_problem *problem;
    const smf_gemm_shape *shape;
    smf_gemm_input input;
    smf_expression parts; /* the address of the split-K sums */
    smf_expression width; /* of a tile */
} gemm_route;

static void append_types(smf_text *name, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    smf_text_append(name, "%s", smf_dtype_name(op->input_dtype));
    if (op->output_dtype != op->input_dtype)
        smf_text_append(name, "_%s", smf_dtype_name(op->output_dtype));
    if (op->weight_format) {
        smf_text_append(name, "_");
        smf_gemm_append_format(name, problem);
    }
}

static void append_kernel_name(smf_text *name, const smf_gemm_shape *shape, const smf_problem *problem) {
    const smf_gemm_tile *tile = &shape->tile;
    smf_text_append(name, "%s_%s_", smf_op_kind_name(problem->op->kind), kernel_kinds[tile->kernel].name);
    append_types(name, problem);
    smf_text_append(name, "_%dx%dx%d", tile->m, tile->n, smf_gemm_stage_depth(tile, problem));
    if (tile->kernel != SMF_GEMM_PLAIN)
        smf_text_append(name, "_s%d", tile->stages);
    if (tile->paired)
        smf_text_append(name, "_pair");
    if (shape->walk == SMF_GEMM_REPLAY)
        smf_text_append(name, "_replay");
}

void smf_gemm_name(const smf_variant *variant, const smf_problem *problem, smf_text *name) {
    const smf_gemm_shape *shape = variant->shape;
    append_kernel_name(name, shape, problem);
    if (shape->walk == SMF_GEMM_SPLIT && shape->segments > 0)
        smf_text_append(name, "_split%d", shape->segments);
    else if (shape->walk == SMF_GEMM_SPLIT)
        smf_text_append(name, "_splitk");
}

static const char *device_type(smf_dtype dtype) {
    return dtype == SMF_DTYPE_FP8_E4M3 ? "e4m3" : smf_dtype_name(dtype);
}

static smf_launch *start_launch(smf_draft *draft, const smf_problem *problem, smf_kernel kernel) {
    smf_strings_add(&kernel.defines, draft->arena, "GEMM_IN=%s", smf_gemm_element_type(problem));
    smf_strings_add(&kernel.defines, draft->arena, "GEMM_OUT=%s", device_type(problem->op->output_dtype));
    smf_launch *launch = smf_draft_launch(draft, &kernel);
    launch->dependent_launch = problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    smf_gemm_define_format(draft, problem);
    if (problem->op->kind == SMF_OP_GROUPED_GEMM)
        smf_draft_define(draft, "GEMM_GROUPED", 1);
    return launch;
}

static void define_tile(smf_draft *draft, const smf_gemm_shape *shape) {
    const smf_gemm_tile *tile = &shape->tile;
    smf_draft_define(draft, "GEMM_TILE_M", tile->m);
    smf_draft_define(draft, "GEMM_TILE_N", tile->n);
    smf_draft_define(draft, "GEMM_K_BYTES", tile->k_bytes);
    smf_draft_define(draft, "GEMM_STAGES", tile->stages);
    smf_draft_define(draft, "GEMM_WARPS_M", tile->warps_m);
    smf_draft_define(draft, "GEMM_WARPS_N", tile->warps_n);
    smf_draft_define(draft, "GEMM_BLOCKS_PER_SM", smf_gemm_register_blocks(tile));
    smf_draft_define(draft, "GEMM_SWAP", tile->swap);
    smf_draft_define(draft, "GEMM_WGMMA", tile->kernel == SMF_GEMM_WGMMA);
    smf_draft_define(draft, "GEMM_REPLAY", shape->walk == SMF_GEMM_REPLAY);
    smf_draft_define(draft, "GEMM_CLUSTER", smf_gemm_cluster_size(tile));
}

smf_launch *smf_gemm_start_main(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem,
                                const char *source) {
    const smf_gemm_tile *tile = &shape->tile;
    char buffer[NAME_BYTES];
    smf_text name = smf_text_over(buffer, sizeof buffer);
    append_kernel_name(&name, shape, problem);
    smf_kernel kernel = {
        .name = smf_arena_strdup(draft->arena, buffer),
        .source = source,
        .architecture_specific = tile->kernel == SMF_GEMM_WGMMA,
        .family_specific = tile->kernel == SMF_GEMM_TCGEN05 || smf_gemm_uses_scaled_mma(tile),
        .threads = smf_gemm_threads(tile),
        .shared_bytes = smf_gemm_shared_bytes(tile, problem),
        .register_budget = tile->registers,
    };
    smf_launch *launch = start_launch(draft, problem, kernel);
    define_tile(draft, shape);
    if (smf_gemm_uses_scaled_mma(tile))
        smf_draft_define(draft, "GEMM_MICROSCALE", problem->op->group_size);
    if (tile->kernel == SMF_GEMM_TCGEN05) {
        smf_draft_define(draft, "GEMM_TCGEN05", 1);
        smf_draft_define(draft, "GEMM_SCALE_TILES", smf_gemm_scale_tiles(tile, problem));
    }
    return launch;
}

smf_launch *smf_gemm_start_fold(smf_draft *draft, const smf_problem *problem, const char *source) {
    char buffer[NAME_BYTES];
    smf_text types = smf_text_over(buffer, sizeof buffer);
    append_types(&types, problem);
    smf_kernel kernel = {.name =
                             SMF_DRAFT_TEXT(draft, "%s_fold_%s", smf_op_kind_name(problem->op->kind), buffer),
                         .source = source,
                         .threads = SMF_GEMM_FOLD_THREADS,
                         .register_budget = FOLD_REGISTERS};
    return start_launch(draft, problem, kernel);
}

/* Returns smf_gemm_segment_length as an expression. */
static const char *segment_length(smf_draft *draft, int segments) {
    return segments == 1
               ? "k"
               : SMF_DRAFT_TEXT(draft, "round_up(ceil_div(k, %d), %d)", segments, SMF_GEMM_SEGMENT_UNIT);
}

void smf_gemm_add_sizes(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem) {
    smf_draft_arguments(draft, "n; k; %s; %d", segment_length(draft, smf_gemm_segments(shape, problem)),
                        smf_gemm_group_height(&shape->tile, problem));
}

static void add_problem_arguments(const gemm_route *route, bool writes_y) {
    smf_draft *draft = route->draft;
    smf_draft_arguments(draft, "m");
    smf_gemm_add_sizes(draft, route->shape, route->problem);
    if (writes_y)
        smf_draft_arguments(draft, "%s; %s", to_output, route->input.scales);
    else
        smf_draft_arguments(draft, "%s; %s; %s", route->parts, to_parts,
                            smf_gemm_has_block_scales(route->problem) ? route->input.scales : "0; 0");
}

void smf_gemm_add_map(smf_draft *draft, smf_gemm_matrix operand, const char *box_rows,
                      smf_expression expert_bytes) {
    smf_tensor_map map = {
        .element_bytes = operand.element_bytes,
        .rank = 2,
        .swizzle_bytes = operand.is_unswizzled ? 0 : operand.box_bytes,
        .l2_promotion_bytes = L2_PROMOTION_BYTES,
        .base = operand.base,
        .dims = {operand.columns, operand.rows},
        .byte_strides = {SMF_DRAFT_TEXT(draft, "%s * %d", operand.stride, operand.element_bytes)},
        .box = {SMF_DRAFT_TEXT(draft, "%d", operand.box_bytes / operand.element_bytes), box_rows},
    };
    if (expert_bytes) {
        map.rank = 3;
        map.dims[2] = "experts";
        map.byte_strides[1] = expert_bytes;
        map.box[2] = "1";
    }
    smf_draft_map_argument(draft, &map);
}

#define PACKED_VALUES "packed + packed_values"
#define PACKED_RECORDS "packed + packed_records"

void smf_gemm_add_weight_maps(smf_draft *draft, const smf_gemm_tile *tile, const smf_problem *problem,
                              smf_expression width, smf_expression expert_bytes) {
    smf_gemm_matrix w = {
        "w", "k", "n", "w_stride", smf_gemm_value_bytes(problem), .box_bytes = SMF_GEMM_PANEL_BYTES};
    if (problem->op->weight_format)
        w = (smf_gemm_matrix){PACKED_VALUES,
                              "packed_row_bytes",
                              "round_up(n, 16)",
                              "packed_row_bytes",
                              1,
                              .box_bytes = smf_gemm_unpacks(problem)
                                               ? smf_gemm_stage_depth(tile, problem) *
                                                     smf_packed_layout_of(problem->op).bits / 8
                                               : SMF_GEMM_PANEL_BYTES};
    smf_gemm_add_map(draft, w, tile->paired ? SMF_DRAFT_TEXT(draft, "%s / 2", width) : width, expert_bytes);
    if (tile->kernel == SMF_GEMM_TCGEN05 && smf_gemm_is_microscaled(problem))
        smf_gemm_add_scale_map(draft, tile, problem, (smf_gemm_scale_matrix){PACKED_RECORDS, "n", tile->n},
                               expert_bytes);
    int record_bytes = smf_gemm_stage_record_bytes(tile, problem);
    if (record_bytes > 0)
        smf_gemm_add_map(draft,
                         (smf_gemm_matrix){PACKED_RECORDS, "packed_record_pitch / 4", "ceil_div(n, 16)",
                                           "packed_record_pitch / 4", 4, record_bytes, true},
                         SMF_DRAFT_TEXT(draft, "%d", tile->n / SMF_PACKED_BLOCK_ROWS), expert_bytes);
}

void smf_gemm_add_weights(smf_draft *draft, const smf_gemm_tile *tile, const smf_problem *problem,
                          smf_expression expert_bytes) {
    if (smf_gemm_uses_tma(tile)) {
        smf_gemm_add_weight_maps(draft, tile, problem, SMF_DRAFT_TEXT(draft, "%d", tile->n), expert_bytes);
        return;
    }
    if (expert_bytes)
        smf_draft_arguments(draft, "%s", expert_bytes);
    smf_draft_arguments(draft, "%s",
                        problem->op->weight_format ? PACKED_VALUES "; packed_row_bytes" : "w; w_stride");
    if (smf_gemm_unpacks(problem))
        smf_draft_arguments(draft, PACKED_RECORDS "; packed_record_pitch");
}

/* The kernel uses this map only for a 16-bit y that is aligned. Rounding keeps it valid for any other. */
static void add_output_map(smf_draft *draft, const smf_gemm_tile *tile) {
    smf_tensor_map map = {
        .element_bytes = 2,
        .rank = 2,
        .swizzle_bytes = 2 * SMF_GEMM_BOX_COLUMNS(tile->n),
        .base = "y / 16 * 16",
        .dims = {"n", "m"},
        .byte_strides = {"round_up(y_stride, 8) * 2"},
        .box = {SMF_DRAFT_TEXT(draft, "%d", SMF_GEMM_BOX_COLUMNS(tile->n)),
                SMF_DRAFT_TEXT(draft, "%d", SMF_GEMM_BOX_ROWS)},
    };
    smf_draft_map_argument(draft, &map);
}

/* k may end within an element of a microscaled x, so there the map takes in the staged row's zeros. */
static void add_input_map(const gemm_route *route) {
    const smf_gemm_input *input = &route->input;
    smf_gemm_matrix x = {input->x,
                         smf_gemm_is_microscaled(route->problem) ? input->x_stride : "k",
                         "m",
                         input->x_stride,
                         smf_gemm_value_bytes(route->problem),
                         .box_bytes = SMF_GEMM_PANEL_BYTES};
    smf_gemm_add_map(route->draft, x, SMF_DRAFT_TEXT(route->draft, "min(m, %d)", route->shape->tile.m), NULL);
}

static void add_tcgen05_arguments(const gemm_route *route) {
    const smf_gemm_tile *tile = &route->shape->tile;
    smf_draft_arguments(route->draft, "%s", route->width);
    add_input_map(route);
    if (route->input.scale_tiles)
        smf_gemm_add_scale_map(route->draft, tile, route->problem,
                               (smf_gemm_scale_matrix){route->input.scale_tiles, "m", tile->m}, NULL);
    smf_gemm_add_weight_maps(route->draft, tile, route->problem, route->width, NULL);
}

static void add_operand_arguments(const gemm_route *route) {
    smf_draft *draft = route->draft;
    const smf_problem *problem = route->problem;
    const smf_gemm_tile *tile = &route->shape->tile;
    if (tile->kernel == SMF_GEMM_TCGEN05) {
        add_tcgen05_arguments(route);
        return;
    }
    if (smf_gemm_uses_tma(tile))
        add_input_map(route);
    else
        smf_draft_arguments(draft, "%s; %s", route->input.x, route->input.x_stride);
    smf_gemm_add_weights(draft, tile, problem, NULL);
    smf_gemm_add_microscales(draft, tile, route->input.scale_tiles);
    if (smf_gemm_stages_output(tile))
        add_output_map(draft, tile);
}

/* The pieces of work that share one tile's columns. */
static smf_expression strips_of(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem,
                                smf_expression row_tiles) {
    if (shape->walk != SMF_GEMM_SPLIT)
        return row_tiles;
    return SMF_DRAFT_TEXT(draft, "%s * ceil_div(k, %s)", row_tiles,
                          segment_length(draft, smf_gemm_segments(shape, problem)));
}

smf_expression smf_gemm_launch_width(smf_draft *draft, const smf_gemm_shape *shape,
                                     const smf_problem *problem, smf_expression row_tiles) {
    return smf_gemm_width_expression(draft, &shape->tile, problem,
                                     strips_of(draft, shape, problem, row_tiles));
}

/* Launches one CTA for each piece of work, or for a persistent kernel no more than fit on the device. */
smf_expression smf_gemm_grid(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem,
                             smf_expression row_tiles) {
    const smf_gemm_tile *tile = &shape->tile;
    int cluster = smf_gemm_cluster_size(tile);
    smf_expression strips = strips_of(draft, shape, problem, row_tiles);
    const char *pieces = SMF_DRAFT_TEXT(draft, "%s * ceil_div(n, %s)", strips,
                                        smf_gemm_width_expression(draft, tile, problem, strips));
    if (!smf_gemm_uses_tma(tile))
        return pieces;
    return SMF_DRAFT_TEXT(draft, "min(%s, max(sm_count * %d / %d, 1)) * %d", pieces,
                          smf_gemm_resident_blocks(tile, problem), cluster, cluster);
}

static void add_fold(const gemm_route *route) {
    smf_draft *draft = route->draft;
    smf_gemm_start_fold(draft, route->problem, "gemm/fold.cu")->grid[0] =
        SMF_DRAFT_TEXT(draft, "m * ceil_div(n, %d)", SMF_GEMM_FOLD_COLUMNS);
    add_problem_arguments(route, true);
    smf_draft_arguments(draft, "%s; " SMF_GEMM_PART_STRIDE, route->parts);
}

smf_boundaries smf_gemm_boundaries(const smf_gemm_shape *shape, const smf_problem *problem) {
    const smf_gemm_tile *tile = &shape->tile;
    int64_t depth = smf_gemm_stage_depth(tile, problem);
    smf_boundaries result = {
        .rows = {tile->m, tile->paired ? 2 * tile->m : 0},
        .columns = {tile->n},
        .depth = {depth, depth * (tile->stages + 1)},
    };
    if (shape->walk != SMF_GEMM_WHOLE) /* with only two segments, fold order cannot change a bit */
        result.depth[2] = 3 * (int64_t)SMF_GEMM_SEGMENT_UNIT;
    return result;
}

void smf_gemm_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    const smf_gemm_shape *shape = variant->shape;
    const smf_gemm_tile *tile = &shape->tile;
    bool splits = shape->walk == SMF_GEMM_SPLIT;
    gemm_route route = {draft, problem, shape, smf_gemm_add_input(draft, problem), .parts = "workspace"};
    const char *staged = draft->route.workspace_bytes = route.input.workspace_bytes;
    if (staged)
        route.parts = SMF_DRAFT_TEXT(draft, "workspace + %s", staged);
    const char *row_tiles = SMF_DRAFT_TEXT(draft, "ceil_div(m, %d)", smf_gemm_cluster_rows(tile));
    route.width = smf_gemm_launch_width(draft, shape, problem, row_tiles);
    smf_gemm_start_main(draft, shape, problem, kernel_kinds[tile->kernel].source)->grid[0] =
        smf_gemm_grid(draft, shape, problem, row_tiles);
    add_problem_arguments(&route, !splits);
    add_operand_arguments(&route);
    if (splits) {
        add_fold(&route);
        draft->route.workspace_bytes =
            SMF_DRAFT_TEXT(draft, "%s%sm * " SMF_GEMM_PART_STRIDE " * 4 * %d", staged ? staged : "",
                           staged ? " + " : "", smf_gemm_segments(shape, problem));
    }
    draft->route.boundaries = smf_gemm_boundaries(shape, problem);
}
