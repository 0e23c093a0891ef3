/* The variant table: what the planner needs to know about each way of computing an operation. */
#ifndef SMF_PLAN_VARIANT_H
#define SMF_PLAN_VARIANT_H

#include "base/text.h"
#include "config/spec.h"
#include "config/timings.h"
#include "engine/plan.h"
#include "ops/kind.h"

/* What a kernel may use of an SM: the lesser of the device's limit and the target architecture's. */
typedef struct smf_sm_limits {
    int shared_bytes_per_block, shared_bytes, registers, threads, blocks;
} smf_sm_limits;

/* One operation on one target. */
typedef struct smf_problem {
    const smf_op_desc *op;
    const smf_target_spec *target;
    const smf_device_properties *device;
    const smf_architecture *architecture;
    smf_sm_limits sm;
    int mma_flops_per_sm_clock; /* of the card's tensor cores: dense, 16-bit, with f32 sums */
    bool tensor_cores; /* smf_can_use_tensor_cores agrees, and the target has an MMA for the input type */
    smf_arena *arena;  /* for text that a route keeps */
} smf_problem;

/* Whether the target's kernels may use tcgen05. Each that does must be family_specific. */
static inline bool smf_has_tcgen05(const smf_problem *problem) {
    return smf_spec_features(problem->target) & SMF_FEATURE_TCGEN05;
}

/* A route being described. Start a launch with smf_draft_launch; the calls after it add to that launch. */
typedef struct smf_draft {
    smf_arena *arena;
    smf_route route; /* set when, boundaries, workspace_bytes and zeroed_bytes directly */
    smf_launch launches[SMF_MAX_LAUNCHES];
    smf_kernel kernels[SMF_MAX_LAUNCHES]; /* of each launch */
} smf_draft;

/* Kernels with one name must be identical, so a name must encode every define that varies on a target. */
smf_launch *smf_draft_launch(smf_draft *draft, const smf_kernel *kernel);
void smf_draft_define(smf_draft *draft, const char *name, int64_t value);
/* Adds one argument, or several separated by semicolons: "x; w; y; ceil_div(k, %d)". */
void smf_draft_arguments(smf_draft *draft, const char *format, ...) SMF_PRINTF(2);
void smf_draft_float_argument(smf_draft *draft, float value);
void smf_draft_map_argument(smf_draft *draft, const smf_tensor_map *map);
/* Formats a name or an expression in the draft's arena. */
#define SMF_DRAFT_TEXT(draft, ...) smf_arena_printf((draft)->arena, __VA_ARGS__)

typedef struct smf_variant smf_variant;

/* The planner itself checks features, the tensor-core rule, resources, exclude and numerics. */
typedef struct smf_variant_family {
    bool tensor_cores;
    unsigned features; /* smf_feature bits that the target must have */
    void (*name)(const smf_variant *variant, const smf_problem *problem, smf_text *name);
    /* Returns why the variant cannot serve the problem, with the numbers at fault, or NULL if it can. */
    const char *(*objection)(const smf_variant *variant, const smf_problem *problem);
    smf_numerics (*numerics)(const smf_variant *variant, const smf_problem *problem);
    /* The route must be correct for every call that its own `when` admits, whatever the row count. */
    void (*describe)(const smf_variant *variant, const smf_problem *problem, smf_draft *draft);
    /* Returns the estimated time in seconds. */
    double (*cost)(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload);
} smf_variant_family;

struct smf_variant {
    const smf_variant_family *family;
    const void *shape; /* the family's own parameters */
};

enum {
    SMF_MMA_TILE = 16,
    SMF_MAX_REGIMES = 64,
    SMF_MAX_REGIME_WORKLOADS = 4
};

/* A range of rows with one ranking. A variant's score is the geometric mean of its workloads' costs. */
typedef struct smf_regime {
    int64_t min_rows, max_rows;
    smf_workload workloads[SMF_MAX_REGIME_WORKLOADS];
    size_t workload_count;
} smf_regime;

/* Kernels mask the edges of m and n, so those are whole tiles. */
typedef struct smf_mma_shape {
    int64_t m, n, k;
    const char *k_name; /* in a profile */
} smf_mma_shape;

typedef struct smf_variant_table {
    const smf_variant *variants;
    size_t variant_count;
    /* Optional: a variant that does not apply is no candidate at all, and no report lists it. */
    bool (*applies)(const smf_variant *variant, const smf_op_desc *op);
    /* Returns the arithmetic of every route when bit-exactness is on. It depends only on the architecture,
     * problem->tensor_cores, the types and the shape. */
    smf_numerics (*exact_numerics)(const smf_problem *problem);
    /* Lists the regimes in ascending order, covering every row count, and returns their number. */
    size_t (*regimes)(const smf_target_spec *target, smf_regime regimes[SMF_MAX_REGIMES]);
    bool is_tuned; /* timing files rank its variants */
    /* For kinds that can have tensor cores: the shape to which the tensor-core rule applies. */
    smf_mma_shape (*mma_shape)(const smf_op_desc *op);
    /* Optional: the bytes that pointers and strides must be multiples of. By default they are 16 with tensor
     * cores. */
    int32_t (*alignment)(const smf_problem *problem);
} smf_variant_table;

/* What each kind's plan.c defines. */
typedef struct smf_kind_planner {
    const smf_variant_table *table;
    const struct smf_row_kernel *row_kernel; /* if the table is smf_row_variants */
} smf_kind_planner;

#define SMF_DECLARE_PLANNER(kind, name) extern const smf_kind_planner smf_##name##_planner;
SMF_KIND_LIST(SMF_DECLARE_PLANNER)
#undef SMF_DECLARE_PLANNER

const smf_kind_planner *smf_planner_of(smf_op_kind kind);

smf_sm_limits smf_sm_limits_of(const smf_device_properties *device, const smf_architecture *architecture);
/* For cost models: the blocks that one SM holds at a time, and the device's rates per second. Where a device
 * does not report a figure, these take a typical one. */
int smf_blocks_per_sm(const smf_problem *problem, int threads, int registers, int shared_bytes);
double smf_clock_rate(const smf_problem *problem);
double smf_memory_rate(const smf_problem *problem);

#endif
