/* A GEMM variant is a tile, which makes a kernel, and a way of walking k. */
#ifndef SMF_OPS_GEMM_PLAN_H
#define SMF_OPS_GEMM_PLAN_H

#include "formats/weights.h"
#include "plan/variant.h"

typedef enum smf_gemm_kernel {
    SMF_GEMM_PLAIN,    /* CUDA cores */
    SMF_GEMM_BUFFERED, /* mma.sync, loading through registers */
    SMF_GEMM_ASYNC,    /* mma.sync, loading by cp.async */
    SMF_GEMM_TMA,      /* mma.sync, loading by TMA */
    SMF_GEMM_WGMMA,    /* wgmma, loading by TMA */
    SMF_GEMM_TCGEN05,  /* tcgen05, likewise; the warps are those that drain tensor memory */
    SMF_GEMM_KERNEL_COUNT,
} smf_gemm_kernel;

typedef enum smf_gemm_inputs {
    SMF_GEMM_ANY_INPUT,
    SMF_GEMM_16_BIT_INPUT, /* or int8, which also needs only one set of accumulators */
    SMF_GEMM_FP8_INPUT,
    SMF_GEMM_FP8_BLOCK_INPUT,
    SMF_GEMM_NO_BLOCK_INPUT, /* as any, but for fp8 with block scales */
    SMF_GEMM_MICROSCALED_INPUT,
    SMF_GEMM_PACKED_INPUT, /* weights that the kernel unpacks */
} smf_gemm_inputs;

typedef struct smf_gemm_tile {
    smf_gemm_kernel kernel;
    int m, n;    /* rows of x and of w in a block */
    int k_bytes; /* of each row in a stage */
    int stages;
    int warps_m, warps_n;
    int registers; /* for each thread; the launch bounds hold the compiler to it */
    smf_gemm_inputs inputs;
    bool swap;    /* w is on the tensor core's 16-row side */
    bool paired;  /* a cluster of two CTAs along m shares its rows of w */
    bool gathers; /* its rows of x and y lie anywhere, as a grouped GEMM's do */
} smf_gemm_tile;

typedef enum smf_gemm_walk {
    SMF_GEMM_WHOLE,  /* one chain over all of k */
    SMF_GEMM_SPLIT,  /* split-K: a CTA for each segment, then a kernel that folds them */
    SMF_GEMM_REPLAY, /* one CTA sums the segments in turn and folds them itself */
} smf_gemm_walk;

typedef struct smf_gemm_shape {
    smf_gemm_tile tile;
    smf_gemm_walk walk;
    int segments; /* 0: as many as smf_gemm_exact_segments says */
} smf_gemm_shape;

/* The families of a kind, which describes and costs its routes by these two functions. */
#define SMF_GEMM_FAMILY(uses_tensor_cores, needed, describer, coster)                                        \
    {                                                                                                        \
        .tensor_cores = (uses_tensor_cores), .features = (needed), .name = smf_gemm_name,                    \
        .objection = smf_gemm_objection, .numerics = smf_gemm_numerics, .describe = (describer),             \
        .cost = (coster)                                                                                     \
    }
#define SMF_GEMM_FAMILIES(...)                                                                               \
    {                                                                                                        \
        [SMF_GEMM_PLAIN] = SMF_GEMM_FAMILY(false, 0, __VA_ARGS__),                                           \
        [SMF_GEMM_BUFFERED] = SMF_GEMM_FAMILY(true, 0, __VA_ARGS__),                                         \
        [SMF_GEMM_ASYNC] = SMF_GEMM_FAMILY(true, SMF_FEATURE_CP_ASYNC, __VA_ARGS__),                         \
        [SMF_GEMM_TMA] = SMF_GEMM_FAMILY(true, SMF_FEATURE_TMA, __VA_ARGS__),                                \
        [SMF_GEMM_WGMMA] =                                                                                   \
            SMF_GEMM_FAMILY(true, SMF_FEATURE_TMA | SMF_FEATURE_WGMMA | SMF_FEATURE_CLUSTERS, __VA_ARGS__),  \
        [SMF_GEMM_TCGEN05] = SMF_GEMM_FAMILY(true, SMF_FEATURE_TCGEN05, __VA_ARGS__),                        \
    }

/* One for each kind of kernel. A variant's shape is an smf_gemm_shape. */
extern const smf_variant_family smf_gemm_families[SMF_GEMM_KERNEL_COUNT];

static inline bool smf_gemm_uses_scaled_mma(const smf_gemm_tile *tile) {
    return tile->inputs == SMF_GEMM_MICROSCALED_INPUT && tile->kernel != SMF_GEMM_TCGEN05;
}

static inline bool smf_gemm_unpacks(const smf_problem *problem) {
    return problem->op->packing == SMF_PACKING_FRAGMENTS;
}

static inline bool smf_gemm_quantises(const smf_problem *problem) {
    return smf_quantises_input(problem->op);
}

/* Whether x and w are NVFP4, MXFP4 or MXFP8, whose scales the tensor cores apply themselves. */
static inline bool smf_gemm_is_microscaled(const smf_problem *problem) {
    return problem->op->packing == SMF_PACKING_TILES;
}

static inline bool smf_gemm_is_int8(const smf_problem *problem) {
    return smf_gemm_quantises(problem) && problem->op->weight_format == SMF_WEIGHTS_INT8;
}

static inline bool smf_gemm_is_fp8(const smf_problem *problem) {
    return problem->op->input_dtype == SMF_DTYPE_FP8_E4M3 ||
           (problem->op->packing == SMF_PACKING_ROWS && !smf_gemm_is_int8(problem));
}

static inline bool smf_gemm_has_block_scales(const smf_problem *problem) {
    return problem->op->packing == SMF_PACKING_ROWS && problem->op->group_size > 0;
}

/* The size of one element of x as the main kernel reads it. Strides and tensor maps count elements. */
static inline int smf_gemm_value_bytes(const smf_problem *problem) {
    return smf_gemm_quantises(problem) ? 1 : (int)smf_dtype_size(problem->op->input_dtype);
}

/* The values in such an element. */
static inline int smf_gemm_element_values(const smf_problem *problem) {
    return smf_gemm_is_microscaled(problem) ? 8 / smf_weight_traits_of(problem->op->weight_format)->bits : 1;
}

/* plan.c: the parts of the variant table that serve a grouped GEMM too. */
bool smf_gemm_applies(const smf_variant *variant, const smf_op_desc *op);
smf_mma_shape smf_gemm_mma_shape(const smf_op_desc *op);
int32_t smf_gemm_alignment(const smf_problem *problem);
/* Lists ranges of rows, each as wide as `width` says for the rows before it. */
size_t smf_gemm_regimes(const smf_target_spec *target, int64_t (*width)(int64_t rows_before),
                        smf_regime regimes[SMF_MAX_REGIMES]);

/* families.c */
const char *smf_gemm_objection(const smf_variant *variant, const smf_problem *problem);

/* packed.c */
/* A staged row of x, with its padding: its values, its elements, and the bytes of its scales. */
typedef struct smf_gemm_staged_row {
    smf_expression width, stride, scale_bytes;
} smf_gemm_staged_row;
smf_gemm_staged_row smf_gemm_staged_row_of(smf_draft *draft, const smf_problem *problem);
/* The type of an element of x, as kernels/ptx/types.cuh names it. */
const char *smf_gemm_element_type(const smf_problem *problem);
/* Starts a launch of that source, which is built around kernels/gemm/stage_row.cuh. */
smf_launch *smf_gemm_start_staging(smf_draft *draft, const smf_problem *problem, const char *source);
/* Whether a first kernel gathers, aligns or quantises x into the workspace. */
bool smf_gemm_stages_input(const smf_problem *problem);
/* Appends what sets the code for these packed weights apart, such as int4g128z. */
void smf_gemm_append_format(smf_text *name, const smf_problem *problem);
/* Adds the defines that describe the packed weights to the draft's last kernel. */
void smf_gemm_define_format(smf_draft *draft, const smf_problem *problem);
/* The expressions for a main kernel's x and scales, and for the workspace that they take. */
typedef struct smf_gemm_input {
    smf_expression x, x_stride, scales, workspace_bytes;
    smf_expression scale_tiles; /* of a microscaled x, which are not among the epilogue's scales */
} smf_gemm_input;
/* Adds the launch that stages x, if there is one. */
smf_gemm_input smf_gemm_add_input(smf_draft *draft, const smf_problem *problem);
/* Adds GEMM_SCALE_PARAMETERS, if the tile uses block-scaled mma.sync. */
void smf_gemm_add_microscales(smf_draft *draft, const smf_gemm_tile *tile, smf_expression x_scales);
/* The bytes of the records that one stage holds for 16 rows of w. */
int smf_gemm_stage_record_bytes(const smf_gemm_tile *tile, const smf_problem *problem);

/* numerics.c */
/* Returns the number of segments into which bit-exact routes split k. It depends on whole_n, k and the
 * architecture, never on n, so that every slice of a weight sums in the same order as the whole. */
int smf_gemm_exact_segments(const smf_problem *problem);
int smf_gemm_segments(const smf_gemm_shape *shape, const smf_problem *problem);
int64_t smf_gemm_segment_length(int64_t k, int segments);
smf_numerics smf_gemm_exact_numerics(const smf_problem *problem);
smf_numerics smf_gemm_numerics(const smf_variant *variant, const smf_problem *problem);

/* resources.c */
bool smf_gemm_uses_tma(const smf_gemm_tile *tile);
bool smf_gemm_stages_output(const smf_gemm_tile *tile);
/* Returns the number of k values in one pipeline stage. */
int smf_gemm_stage_depth(const smf_gemm_tile *tile, const smf_problem *problem);
int smf_gemm_threads(const smf_gemm_tile *tile);
int smf_gemm_shared_bytes(const smf_gemm_tile *tile, const smf_problem *problem);
/* Returns how many CTAs an SM has the registers for. */
int smf_gemm_register_blocks(const smf_gemm_tile *tile);
int smf_gemm_resident_blocks(const smf_gemm_tile *tile, const smf_problem *problem);
int smf_gemm_cluster_size(const smf_gemm_tile *tile);
int smf_gemm_cluster_rows(const smf_gemm_tile *tile);
/* Returns how many clusters the tile order visits along m before it steps along n. */
int smf_gemm_group_height(const smf_gemm_tile *tile, const smf_problem *problem);

/* route.c */
#define SMF_GEMM_PART_STRIDE "round_up(n, 8)" /* of the sums of a split */
/* Each of these starts a launch of that source. The first is built around a tile, and the second around
 * kernels/gemm/fold.cuh. */
smf_launch *smf_gemm_start_main(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem,
                                const char *source);
smf_launch *smf_gemm_start_fold(smf_draft *draft, const smf_problem *problem, const char *source);
/* Adds the arguments n to group_m of kernels/gemm/problem.cuh. */
void smf_gemm_add_sizes(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem);
/* A matrix for TMA. Its box is one panel wide. */
typedef struct smf_gemm_matrix {
    smf_expression base, columns, rows, stride;
    int element_bytes, box_bytes;
    bool is_unswizzled;
} smf_gemm_matrix;
/* With expert_bytes, the map covers a stack of such matrices. */
void smf_gemm_add_map(smf_draft *draft, smf_gemm_matrix operand, const char *box_rows,
                      smf_expression expert_bytes);
/* Adds GEMM_WEIGHT_PARAMETERS, or GEMM_MAP_PARAMETERS. expert_bytes is NULL for one matrix. */
void smf_gemm_add_weights(smf_draft *draft, const smf_gemm_tile *tile, const smf_problem *problem,
                          smf_expression expert_bytes);
/* The same for TMA, with tiles of `width` rows. */
void smf_gemm_add_weight_maps(smf_draft *draft, const smf_gemm_tile *tile, const smf_problem *problem,
                              smf_expression width, smf_expression expert_bytes);
/* The width of the main kernel's tiles, for that many row tiles. */
smf_expression smf_gemm_launch_width(smf_draft *draft, const smf_gemm_shape *shape,
                                     const smf_problem *problem, smf_expression row_tiles);
/* The main kernel's grid, for that many clusters' worth of row tiles. */
smf_expression smf_gemm_grid(smf_draft *draft, const smf_gemm_shape *shape, const smf_problem *problem,
                             smf_expression row_tiles);
smf_boundaries smf_gemm_boundaries(const smf_gemm_shape *shape, const smf_problem *problem);
void smf_gemm_name(const smf_variant *variant, const smf_problem *problem, smf_text *name);
void smf_gemm_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft);

/* tcgen05.c */
/* Whether the problem's bit-exact routes all use tcgen05. */
bool smf_gemm_uses_tcgen05(const smf_problem *problem);
/* Returns how many tiles of scales a stage has along k. */
int smf_gemm_scale_tiles(const smf_gemm_tile *tile, const smf_problem *problem);
/* The columns of y that a launch gives each tile. `strips` counts its pieces of work for one tile along n. */
int64_t smf_gemm_width(const smf_gemm_tile *tile, const smf_problem *problem, int64_t strips);
smf_expression smf_gemm_width_expression(smf_draft *draft, const smf_gemm_tile *tile,
                                         const smf_problem *problem, smf_expression strips);
/* The tiles of scales of x or w. */
typedef struct smf_gemm_scale_matrix {
    smf_expression base, rows;
    int tile_rows;
} smf_gemm_scale_matrix;
void smf_gemm_add_scale_map(smf_draft *draft, const smf_gemm_tile *tile, const smf_problem *problem,
                            smf_gemm_scale_matrix scales, smf_expression expert_bytes);

/* cost.c */
/* How a call's rows fall into row tiles, and how many matrices they read. */
typedef struct smf_gemm_rows {
    double count, matrices, tiles;
    double in_tile; /* the rows of x that a tile loads */
} smf_gemm_rows;
double smf_gemm_clocks(const smf_gemm_shape *shape, const smf_problem *problem, smf_gemm_rows rows);
double smf_gemm_cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload);

#endif
