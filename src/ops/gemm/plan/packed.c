/* What packed weights add to a GEMM's route: their format, and a first launch that stages x. */
#include "ops/gemm/plan/gemm.h"

#include "gemm/layout.h"

enum {
    STAGING_REGISTERS = 64
};

static const char *const scalings[] = {
    [SMF_ACTIVATIONS_STATIC] = "static", [SMF_ACTIVATIONS_TOKEN] = "token",
    [SMF_ACTIVATIONS_BLOCK] = "block",   [SMF_ACTIVATIONS_BLOCK_UE8M0] = "ue8m0",
    [SMF_ACTIVATIONS_NVFP4] = "a4",      [SMF_ACTIVATIONS_MXFP4] = "a4",
    [SMF_ACTIVATIONS_MXFP8] = "a8"};

/* The types of kernels/formats/microscale.cuh. */
static const char *const microscales[] = {[SMF_ACTIVATIONS_NVFP4] = "Nvfp4Scale",
                                          [SMF_ACTIVATIONS_MXFP4] = "Mxfp4Scale",
                                          [SMF_ACTIVATIONS_MXFP8] = "Mxfp8Scale"};

bool smf_gemm_stages_input(const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    bool is_ragged =
        problem->tensor_cores && op->k * smf_gemm_value_bytes(problem) % SMF_PACKED_CHUNK_BYTES != 0;
    return op->weight_format && (smf_gemm_quantises(problem) || op->act_order || is_ragged);
}

void smf_gemm_append_format(smf_text *name, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    smf_text_append(name, "%s", smf_weight_format_names[op->weight_format]);
    if (smf_packed_layout_of(op).group && !smf_weight_traits_of(op->weight_format)->group_size)
        smf_text_append(name, "g%d", smf_packed_layout_of(op).group);
    smf_text_append(name, "%s", op->zero_points ? "z" : "");
    if (smf_gemm_quantises(problem))
        smf_text_append(name, "_%s", scalings[op->activation_scales]);
}

static void define_text(smf_draft *draft, const char *name, const char *value) {
    smf_strings_add(&draft->kernels[draft->route.launch_count - 1].defines, draft->arena, "%s=%s", name,
                    value);
}

void smf_gemm_define_format(smf_draft *draft, const smf_problem *problem) {
    static const char *const codes[] = {[SMF_CODES_E4M3] = "e4m3_codes",
                                        [SMF_CODES_E2M1] = "e2m1_codes",
                                        [SMF_CODES_INT8] = "int8_codes",
                                        [SMF_CODES_INT4] = "int4_codes"};
    if (smf_gemm_has_block_scales(problem))
        smf_draft_define(draft, "GEMM_BLOCK_SCALES", 1);
    if (!smf_gemm_unpacks(problem))
        return;
    smf_packed_layout layout = smf_packed_layout_of(problem->op);
    smf_draft_define(draft, "GEMM_UNPACKS", 1);
    define_text(draft, "GEMM_CODES", codes[layout.codes]);
    define_text(draft, "GEMM_SCALE", smf_dtype_name(layout.scale_dtype));
    smf_draft_define(draft, "GEMM_GROUP", layout.group);
    smf_draft_define(draft, "GEMM_ZEROS", layout.has_zeros);
}

void smf_gemm_add_microscales(smf_draft *draft, const smf_gemm_tile *tile, smf_expression x_scales) {
    if (smf_gemm_uses_scaled_mma(tile))
        smf_draft_arguments(draft, "%s; packed + packed_records", x_scales);
}

int smf_gemm_stage_record_bytes(const smf_gemm_tile *tile, const smf_problem *problem) {
    smf_packed_layout layout = smf_packed_layout_of(problem->op);
    int records = SMF_GEMM_STAGE_RECORDS(smf_gemm_stage_depth(tile, problem), layout.group);
    return smf_gemm_unpacks(problem) ? records * (int)layout.record_bytes : 0;
}

smf_gemm_staged_row smf_gemm_staged_row_of(smf_draft *draft, const smf_problem *problem) {
    if (!smf_gemm_is_microscaled(problem))
        return (smf_gemm_staged_row){"round_up(k, 128)", "round_up(k, 128)",
                                     smf_gemm_has_block_scales(problem) ? "ceil_div(k, 128) * 4" : "4"};
    const char *width = SMF_DRAFT_TEXT(draft, "round_up(k, %d)", SMF_SCALED_DEPTH_UNIT);
    return (smf_gemm_staged_row){width,
                                 SMF_DRAFT_TEXT(draft, "(%s / %d)", width, smf_gemm_element_values(problem)),
                                 SMF_DRAFT_TEXT(draft, "(%s / %d)", width, problem->op->group_size)};
}

const char *smf_gemm_element_type(const smf_problem *problem) {
    smf_dtype given = problem->op->input_dtype;
    if (!smf_gemm_quantises(problem) && given != SMF_DTYPE_FP8_E4M3)
        return smf_dtype_name(given);
    return smf_gemm_is_int8(problem) ? "i8" : smf_gemm_element_values(problem) == 2 ? "e2m1x2" : "e4m3";
}

static const char *staging_name(smf_draft *draft, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    const char *kind = smf_op_kind_name(op->kind), *from = smf_dtype_name(op->input_dtype);
    if (!smf_gemm_quantises(problem))
        return SMF_DRAFT_TEXT(draft, "%s_gather_%s", kind, from);
    if (smf_gemm_is_microscaled(problem))
        return SMF_DRAFT_TEXT(draft, "%s_quantize_%s_%s", kind, from,
                              smf_activation_scales_names[op->activation_scales]);
    return SMF_DRAFT_TEXT(draft, "%s_quantize_%s_%s_%s", kind, from,
                          smf_gemm_is_int8(problem) ? "int8" : "fp8", scalings[op->activation_scales]);
}

smf_launch *smf_gemm_start_staging(smf_draft *draft, const smf_problem *problem, const char *source) {
    const smf_op_desc *op = problem->op;
    smf_kernel kernel = {
        .name = staging_name(draft, problem),
        .source = source,
        .threads = SMF_GEMM_STAGING_THREADS,
        .register_budget = STAGING_REGISTERS,
    };
    smf_launch *launch = smf_draft_launch(draft, &kernel);
    launch->dependent_launch = problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    define_text(draft, "STAGE_FROM", smf_dtype_name(op->input_dtype));
    define_text(draft, "STAGE_TO", smf_gemm_element_type(problem));
    smf_draft_define(draft, "STAGE_SCALING",
                     smf_gemm_quantises(problem) ? op->activation_scales : SMF_ACTIVATIONS_NONE);
    if (smf_gemm_is_microscaled(problem))
        define_text(draft, "STAGE_MICROSCALE", microscales[op->activation_scales]);
    return launch;
}

static void add_staging(smf_draft *draft, const smf_problem *problem, smf_expression scales) {
    smf_gemm_start_staging(draft, problem, "gemm/stage_input.cu")->grid[0] = "m";
    smf_draft_arguments(draft, "k; x; x_stride; workspace; %s; %s; %s; packed + packed_input_scale",
                        smf_gemm_staged_row_of(draft, problem).width, scales,
                        problem->op->act_order ? "packed + packed_order" : "0");
}

smf_gemm_input smf_gemm_add_input(smf_draft *draft, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    if (!smf_gemm_stages_input(problem))
        return (smf_gemm_input){"x", "x_stride",
                                .scales = op->weight_format ? "0; packed"
                                          : op->scales      ? "x_scale; w_scale"
                                                            : "0; 0"};
    smf_gemm_staged_row row = smf_gemm_staged_row_of(draft, problem);
    const char *staged = SMF_DRAFT_TEXT(draft, "m * %s * %d", row.stride, smf_gemm_value_bytes(problem));
    smf_gemm_input input = {"workspace", row.stride, "0; packed", .workspace_bytes = staged};
    const char *x_scales =
        smf_gemm_quantises(problem) ? SMF_DRAFT_TEXT(draft, "workspace + %s", staged) : "0";
    add_staging(draft, problem, x_scales);
    if (smf_gemm_is_microscaled(problem)) {
        input.scale_tiles = x_scales;
        input.workspace_bytes =
            SMF_DRAFT_TEXT(draft, "%s + round_up(m, %d) * %s", staged, SMF_SCALE_TILE_ROWS, row.scale_bytes);
    } else if (smf_gemm_quantises(problem)) {
        input.scales = SMF_DRAFT_TEXT(draft, "%s; packed%s", x_scales,
                                      smf_gemm_has_block_scales(problem) ? " + packed_records" : "");
        input.workspace_bytes = SMF_DRAFT_TEXT(draft, "%s + round_up(m * %s, 128)", staged, row.scale_bytes);
    }
    return input;
}
