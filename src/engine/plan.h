/* The plan as data. The planner writes it, the engine file stores it, and the runtime follows it without
 * knowing any variant by name. */
#ifndef SMF_ENGINE_PLAN_H
#define SMF_ENGINE_PLAN_H

#include "base/arena.h"
#include "base/embedded.h"
#include "base/inputs.h"
#include "engine/provenance.h"
#include "target/architecture.h"

#include <smforge/engine.h>
#include <smforge/op.h>

enum {
    SMF_MAX_LAUNCHES = 4,
    SMF_MAX_ARGUMENTS = 48,
    SMF_MAX_TENSOR_MAPS = 6, /* in one launch */
    SMF_MAX_TENSOR_RANK = 5,
    SMF_MAX_BOUNDARIES = 8,
    SMF_FP8_MMA_K = 32,
};

/* The text of a 64-bit integer expression over a call's variables, such as "ceil_div(m, 128)". */
typedef const char *smf_expression;

typedef struct smf_blob {
    const void *bytes; /* compressed; NULL if absent */
    size_t stored_size, size;
} smf_blob;

typedef struct smf_rejection {
    const char *variant;
    const char *reason;
} smf_rejection;

/* What only a user's own kernel has. No route launches one: its caller gives the grid and the arguments. */
typedef struct smf_custom_part {
    const char *entry;         /* NULL for smforge's kernels */
    int32_t alternative;       /* from 1 */
    const char *require;       /* as device/requirements.h reads it; a device must meet it to bind */
    smf_rejection *rejections; /* the other alternatives */
    size_t rejection_count;
    const smf_embedded_file *files; /* the source, then what it includes; no engine holds them */
    uint32_t *parameter_bytes;      /* set by the build */
    size_t parameter_count;
} smf_custom_part;

typedef struct smf_kernel {
    const char *name;           /* unique in its target */
    const char *source;         /* under kernels/, or as a user named it */
    smf_strings defines;        /* NAME=VALUE */
    bool architecture_specific; /* compiled for sm_90a rather than sm_90 */
    bool family_specific;    /* for sm_100f; a build whose NVRTC has no such target sets the flag above too */
    int32_t threads;         /* 0 for a user's */
    int32_t shared_bytes;    /* dynamic */
    int32_t register_budget; /* for each thread; the build fails past it */
    smf_custom_part custom;

    /* Set by the build. */
    int32_t registers;
    int32_t static_shared_bytes;
    smf_blob cubin, ptx;
} smf_kernel;

static inline bool smf_kernel_is_custom(const smf_kernel *kernel) {
    return kernel->custom.entry != NULL;
}

static inline const char *smf_kernel_entry(const smf_kernel *kernel) {
    return smf_kernel_is_custom(kernel) ? kernel->custom.entry : kernel->name;
}

/* The kernel's static and dynamic shared memory together. */
static inline int64_t smf_kernel_shared_bytes(const smf_kernel *kernel) {
    return (int64_t)kernel->shared_bytes + kernel->static_shared_bytes;
}

/* A tiled tensor map, innermost dimension first. Reads outside the tensor give zeros. */
typedef struct smf_tensor_map {
    int32_t element_bytes;
    int32_t rank;
    int32_t swizzle_bytes;      /* 0, 32, 64 or 128 */
    int32_t l2_promotion_bytes; /* 0, 64, 128 or 256 */
    smf_expression base;
    smf_expression dims[SMF_MAX_TENSOR_RANK];
    smf_expression byte_strides[SMF_MAX_TENSOR_RANK - 1]; /* of dims[1] and up */
    smf_expression box[SMF_MAX_TENSOR_RANK];
} smf_tensor_map;

/* Exactly one is set. A parameter narrower than 64 bits takes the value's low bytes. */
typedef struct smf_argument {
    smf_expression value;
    const smf_tensor_map *map;
} smf_argument;

typedef struct smf_launch {
    uint32_t kernel;        /* index into the target's kernels */
    smf_expression when;    /* NULL for always */
    smf_expression grid[3]; /* NULL for 1; a grid of no blocks is skipped */
    /* The kernel waits (griddepcontrol.wait) before it touches memory, so it may start before the last ends.
     */
    bool dependent_launch;
    smf_argument *arguments;
    size_t argument_count;
} smf_launch;

typedef enum smf_mma_kind {
    SMF_MMA_NONE = 0,
    SMF_MMA_WARP = 1,      /* mma.sync */
    SMF_MMA_WARPGROUP = 2, /* wgmma */
    SMF_MMA_TCGEN05 = 3,
    SMF_MMA_WARP_SCALED = 4, /* mma.sync with block scales */
} smf_mma_kind;

/* All that fixes the arithmetic behind one output value. How the instruction rounds depends on the device. */
typedef struct smf_numerics {
    const char *recipe; /* order, rounding points, approximate functions and a revision: "chain-r1" */
    smf_mma_kind mma;
    int32_t mma_k;         /* the products of one instruction; 0 for integers, which nothing rounds */
    bool depends_on_batch; /* the order follows the call's sizes, so even this one route is not bit-exact */
} smf_numerics;

/* Sizes at which a route's code changes path; verify tries both sides of each. Lists end at the first 0. */
typedef struct smf_boundaries {
    int64_t rows[SMF_MAX_BOUNDARIES];    /* GEMM: tile rows. Attention: query tokens in a tile or a launch */
    int64_t columns[SMF_MAX_BOUNDARIES]; /* GEMM: tile columns */
    int64_t depth[SMF_MAX_BOUNDARIES];   /* k or KV positions: a block, a full pipeline, the first segments */
} smf_boundaries;

typedef struct smf_route {
    const char *variant;
    int64_t min_rows, max_rows;
    smf_expression when; /* NULL, or what else a call must satisfy */
    smf_numerics numerics;
    smf_boundaries boundaries;
    smf_expression workspace_bytes; /* NULL for none; never falls as a size of the call grows */
    smf_expression zeroed_bytes;    /* NULL, or how much of the workspace to clear before the launches */
    smf_launch *launches;           /* none on the CPU */
    size_t launch_count;
} smf_route;

typedef struct smf_op_plan {
    smf_op_desc desc;
    int64_t max_tokens, max_context;
    int32_t alignment;            /* bytes; see smf_op_details */
    const char *tensor_core_rule; /* the call of smf_can_use_tensor_cores and its answer, or NULL */
    smf_route *routes;            /* the first match wins, and every valid call has one */
    size_t route_count;
    smf_rejection *rejections;
    size_t rejection_count;
} smf_op_plan;

static inline bool smf_op_plan_uses_mma(const smf_op_plan *op) {
    for (size_t i = 0; i < op->route_count; i++)
        if (op->routes[i].numerics.mma != SMF_MMA_NONE)
            return true;
    return false;
}

/* What the cost model took a card to have. */
typedef struct smf_card_rates {
    int32_t sm_count;
    int64_t bytes_per_second, tensor_flops_per_second;
} smf_card_rates;

typedef struct smf_target_plan {
    smf_compute_capability cc; /* SMF_CC_NONE for the CPU */
    const char *device_name;   /* what the cost model planned for */
    bool keep_ptx;
    int32_t min_driver; /* what the profile asks for, or 0; 12080 is CUDA 12.8 */
    smf_op_plan *ops;
    size_t op_count;
    smf_kernel *kernels;
    size_t kernel_count;
    smf_strings warnings;

    /* Set by the planner, and not stored. */
    bool is_optional;  /* the build leaves it out if no NVRTC knows it */
    smf_strings notes; /* what was assumed about the card, and which layers an operation serves */
    smf_card_rates rates;

    /* Set by the build. */
    int32_t nvrtc_version;
    const char *nvrtc_build_id;
} smf_target_plan;

struct smf_plan {
    smf_arena arena; /* owns everything below */
    const char *name;
    smf_target_plan *targets; /* in ascending order */
    size_t target_count;
    smf_target_plan cpu;
    smf_provenance provenance;
    smf_strings unchecked_kernels; /* the user's kernels that verify --strict lets pass */
    smf_strings unsupported;       /* what would be computed wrongly; smf_build refuses a plan with any */
    smf_inputs inputs;             /* the files that it was made from; no engine file holds them */
};

static inline bool smf_target_is_family_specific(const smf_target_plan *target) {
    for (size_t i = 0; i < target->kernel_count; i++)
        if (target->kernels[i].family_specific)
            return true;
    return false;
}

/* NULL if the target has no kernel of that name. */
const smf_kernel *smf_target_kernel(const smf_target_plan *target, const char *name);
/* The same for an operation. Plans mostly list the same ones, so the search starts at the likely index. */
const smf_op_plan *smf_target_op(const smf_target_plan *target, const char *name, size_t likely);

/* The signature of these numerics where the code runs on the given compute capability (SMF_CC_NONE: the CPU).
 * Routes with equal signatures give equal bits. */
size_t smf_numerics_format(const smf_numerics *numerics, smf_dtype input, smf_compute_capability runs_on,
                           char *text, size_t size);
bool smf_numerics_agree(const smf_numerics *a, const smf_numerics *b, smf_dtype input,
                        smf_compute_capability runs_on);
/* Do all routes of the operation, or of every operation, give a token the same bits there? */
bool smf_op_plan_is_bit_exact(const smf_op_plan *op, smf_compute_capability runs_on);
bool smf_target_plan_is_bit_exact(const smf_target_plan *target, smf_compute_capability runs_on);

#endif
