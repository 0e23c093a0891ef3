/* A context and its operations. Nothing in them changes after binding, so threads may share them. */
#ifndef SMF_RUNTIME_CONTEXT_H
#define SMF_RUNTIME_CONTEXT_H

#include "cpu/cpu.h"
#include "device/driver.h"
#include "engine/route_program.h"
#include "runtime/index_reports.h"

#include <smforge/custom.h>

enum {
    SMF_MAX_GRID_X = INT32_MAX,
    SMF_MAX_GRID_YZ = 65535,
    SMF_PARAMETER_GROUP = 16, /* a launch finds this many of its parameters in one go */
};

/* A call's working memory, on its stack. Kernel parameters are read straight from here. */
typedef struct smf_frame {
    int64_t slots[SMF_SLOTS]; /* they hold a copy of the call's arguments; see engine/scope.h */
    size_t workspace_bytes;
    bool names_keywords; /* messages give the operands' names in Python */
    _Alignas(128) CUtensorMap maps[SMF_MAX_LAUNCHES][SMF_MAX_TENSOR_MAPS];
} smf_frame;

static inline int64_t smf_workspace_extent(const smf_frame *frame) {
    return frame->workspace_bytes < SMF_MAX_EXTENT ? (int64_t)frame->workspace_bytes : SMF_MAX_EXTENT;
}

typedef struct smf_map_shape {
    cuuint64_t dims[SMF_MAX_TENSOR_RANK], byte_strides[SMF_MAX_TENSOR_RANK - 1];
    cuuint32_t box[SMF_MAX_TENSOR_RANK];
} smf_map_shape;

/* A tensor map, in the driver's terms. */
typedef struct smf_bound_map {
    smf_map_program slots;
    cuuint32_t rank;
    CUtensorMapDataType type;
    CUtensorMapSwizzle swizzle;
    CUtensorMapL2promotion promotion;
    size_t offset;        /* of the encoded map, in the frame */
    bool may_need_repair; /* see smf_map_repair */
    bool has_fixed_shape;
    smf_map_shape fixed_shape;
} smf_bound_map;

typedef struct smf_bound_launch {
    smf_slot when, grid[3];
    CUlaunchConfig config; /* each launch fills in the grid and the stream */
    bool is_dependent;
    CUfunction function;
    const smf_kernel *kernel;
    smf_bound_map *maps, *maps_end;
    size_t parameter_count;
    size_t parameter_offsets[SMF_MAX_ARGUMENTS]; /* in the frame */
} smf_bound_launch;

typedef struct smf_bound_route {
    int64_t min_rows, max_rows;
    bool has_guard;
    smf_route_program program;
    smf_bound_launch *launches, *launches_end;
    const smf_route *plan;
    const char *numerics; /* its signature on this device */
} smf_bound_route;

/* An operand, in the form that costs the checker least. */
typedef struct smf_bound_operand {
    smf_operand_slots slots;
    size_t index;
    const smf_number_format *format;
    smf_presence presence;
    bool is_written;
    smf_slot width;          /* the innermost axis */
    int64_t last_outer_axis; /* -1 for a vector */
    /* The bits that must be clear in its address, which are all if it is not allowed, and in its strides. */
    uintptr_t pointer_mask;
    int64_t stride_mask;
} smf_bound_operand;

typedef struct smf_stated_dtype {
    const smf_member *member; /* NULL past the last */
    smf_dtype dtype;
} smf_stated_dtype;

struct smf_op {
    const smf_context *context;
    const smf_op_plan *plan;
    const smf_kind *kind;
    smf_bound_route *routes, *routes_end;
    smf_slot rows; /* of the size by which calls are routed */
    smf_shapes shapes;
    smf_bound_operand *operands[2]; /* with results in the operation's own type, and in f32 */
    smf_stated_dtype *stated_dtypes;
};

/* A loaded kernel. The public API hands out only those that users wrote. */
typedef struct smf_custom_kernel {
    const smf_context *context;
    const smf_kernel *plan;
    CUmodule module;
    CUfunction function;
} smf_loaded_kernel;

struct smf_context {
    smf_arena arena;
    smf_engine *engine;
    const smf_target_plan *target;
    smf_device_properties device;
    smf_binding binding;
    smf_op *ops;
    bool checks_pointers; /* the bind option, on a GPU */

    smf_cpu *cpu; /* NULL on a GPU */

    smf_driver *driver; /* NULL on the CPU */
    CUdevice cuda_device;
    CUcontext cuda;
    bool holds_primary;
    smf_loaded_kernel *kernels;
    smf_index_reports *index_reports; /* NULL if no kernel reports; its contents do change, under its lock */
};

/* Picks the CUDA context, loads the target's kernels into it and checks them. Unload after a failure too. */
smf_status smf_gpu_load(smf_context *context, smf_driver *driver, const smf_bind_options *options,
                        smf_error *error);
void smf_gpu_unload(smf_context *context);

smf_status smf_op_bind(smf_context *context, const smf_op_plan *plan, smf_op *op, smf_error *error);
/* The part of smf_op_bind that prepares the checker, for an operation whose plan and kind are set. */
smf_status smf_op_bind_operands(smf_op *op, const smf_scope *scope, smf_arena *arena, smf_error *error);

/* Makes the context's CUDA context current, unless it is already. Pass *pushed on to smf_gpu_leave. */
static inline smf_status smf_gpu_enter(const smf_context *context, bool *pushed, smf_error *error) {
    CUcontext current = NULL;
    CUresult result = context->driver->cuCtxGetCurrent(&current);
    *pushed = false;
    if (__builtin_expect(result == CUDA_SUCCESS && current == context->cuda, 1))
        return SMF_OK;
    SMF_TRY(smf_driver_check(context->driver, result, "cuCtxGetCurrent", error));
    SMF_TRY(SMF_CU(context->driver, error, cuCtxPushCurrent_v2, context->cuda));
    *pushed = true;
    return SMF_OK;
}

/* Gives back the status of the work in between, unless only leaving fails. */
static inline smf_status smf_gpu_leave(const smf_context *context, bool pushed, smf_status status,
                                       smf_error *error) {
    if (!pushed)
        return status;
    CUcontext popped = NULL;
    smf_status left = SMF_CU(context->driver, status == SMF_OK ? error : NULL, cuCtxPopCurrent_v2, &popped);
    return status == SMF_OK ? left : status;
}

#endif
