// Checks a launch as the driver does, and runs it.
#include "driver/work.h"

#include "internal/engines.h"
#include "internal/support.h"

#define BAD_LAUNCH(...) SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

static CUresult run(const sim_work *work, const sim_stream *stream) {
    const sim_function *function = sim_object_find_here(SIM_FUNCTION, work->function);
    if (!function) {
        return sim.error.code;
    }
    const smf_device_properties *device = &sim_current_device()->properties;
    sim_grid grid = work->grid;
    grid.kernel = function->kernel;
    grid.heap = &sim.heap;
    grid.owner = sim.context;
    grid.compute_capability = (unsigned)smf_device_cc(device);
    grid.sm_count = device->sm_count > 0 ? (uint32_t)device->sm_count : 1;
    grid.seed = sim.settings.seed;
    grid.sample_limit = sim.sample_limit;
    grid.workers = sim.settings.threads ? sim.settings.threads : (uint32_t)smf_usable_cpus();
    grid.overlapped = work->may_overlap ? sim.context->last_launch : 0;
    grid.serial = sim.context->last_launch = ++sim.launches_made;
    sim_outcome outcome = {0};
    sim_grid_run(&grid, &sim.pool, &outcome);
    sim_note_launch(stream, &outcome.record);
    sim_log_launch(&outcome.record);
    if (outcome.warning.code != CUDA_SUCCESS) {
        sim_log_warning(outcome.warning.message);
    }
    if (outcome.fault.code != CUDA_SUCCESS) {
        sim_print("fault", outcome.fault.message);
        sim.error = sim.context->fault = outcome.fault;
    }
    return sim.error.code;
}

static CUresult check_extent(const char *what, const uint32_t extent[3], const uint32_t largest[3]) {
    for (unsigned axis = 0; axis < 3; axis++) {
        if (extent[axis] == 0 || extent[axis] > largest[axis]) {
            return BAD_LAUNCH("the %s's %c dimension is %u; it must be from 1 to %u", what, "xyz"[axis],
                              extent[axis], largest[axis]);
        }
    }
    return CUDA_SUCCESS;
}

static CUresult check_block(const sim_function *function, const sim_grid *grid) {
    const sim_kernel *kernel = function->kernel;
    SIM_TRY(check_extent("block", grid->threads, sim_largest_block));
    unsigned threads = (unsigned)sim_volume(grid->threads);
    if (threads > sim_most_threads(kernel)) {
        return BAD_LAUNCH("%s is launched with %u threads in a block, and takes at most %u", kernel->name,
                          threads, sim_most_threads(kernel));
    }
    if (kernel->required_threads[0] &&
        memcmp(kernel->required_threads, grid->threads, sizeof grid->threads) != 0) {
        return BAD_LAUNCH("the block is not the one that the .reqntid of %s asks for", kernel->name);
    }
    if (kernel->max_registers * threads > SIM_REGISTERS_PER_BLOCK) {
        return SIM_REFUSE(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "%u threads with %u registers each do not fit",
                          threads, kernel->max_registers);
    }
    if (grid->dynamic_shared_bytes > function->max_dynamic_shared_bytes) {
        return BAD_LAUNCH("%s is launched with %u bytes of dynamic shared memory, and may have %u; "
                          "cuFuncSetAttribute allows more",
                          kernel->name, grid->dynamic_shared_bytes, function->max_dynamic_shared_bytes);
    }
    return CUDA_SUCCESS;
}

// The cluster is all zeros unless an attribute gave one.
static CUresult settle_cluster(const sim_kernel *kernel, sim_grid *grid) {
    bool given = grid->cluster[0] || grid->cluster[1] || grid->cluster[2];
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t required = kernel->required_cluster[axis];
        uint32_t size = grid->cluster[axis] = given ? grid->cluster[axis] : (uint32_t)sim_max(required, 1);
        if (size == 0 || size > SIM_MAX_CLUSTER || (required && size != required) ||
            grid->blocks[axis] % size) {
            return SIM_REFUSE(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                              "a cluster of %u in %c does not suit %s and a grid of %u", size, "xyz"[axis],
                              kernel -> name, grid -> blocks[axis]);
        }
    }
    unsigned largest = sim_current_device()->properties.capabilities.cluster_launch ? SIM_MAX_CLUSTER : 1;
    if (sim_volume(grid->cluster) > largest) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a cluster has at most %u blocks on this device",
                          largest);
    }
    return CUDA_SUCCESS;
}

static CUresult read_attributes(const CUlaunchConfig *config, sim_work *work) {
    if (config->numAttrs > 0 && !config->attrs) {
        return BAD_LAUNCH("the launch attributes are NULL");
    }
    bool can_overlap = smf_device_features(&sim_current_device()->properties) & SMF_FEATURE_DEPENDENT_LAUNCH;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            memcpy(work->grid.cluster, &attribute->value.clusterDim, sizeof work->grid.cluster);
        } else if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
            work->may_overlap = can_overlap && attribute->value.programmaticStreamSerializationAllowed;
        } else if (attribute->id != CU_LAUNCH_ATTRIBUTE_IGNORE &&
                   attribute->id != CU_LAUNCH_ATTRIBUTE_PRIORITY) {
            return SIM_REFUSE(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not have launch attribute %d",
                              (int)attribute->id);
        }
    }
    return CUDA_SUCCESS;
}

static CUresult copy_buffer(const sim_kernel *kernel, void **extra, uint8_t *packed) {
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE;
         extra += 2) {
        buffer = extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ? extra[1] : buffer;
        size = extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE ? extra[1] : size;
    }
    if (extra[0] != CU_LAUNCH_PARAM_END || !buffer || !size || *size < kernel->parameter_bytes) {
        return BAD_LAUNCH("%s needs a buffer of %u bytes of parameters", kernel->name,
                          kernel->parameter_bytes);
    }
    memcpy(packed, buffer, kernel->parameter_bytes);
    return CUDA_SUCCESS;
}

static CUresult pack_parameters(const sim_kernel *kernel, void **arguments, void **extra, uint8_t *packed) {
    if (extra) {
        return arguments ? BAD_LAUNCH("the parameters are given twice") : copy_buffer(kernel, extra, packed);
    }
    for (size_t i = 0; i < kernel->parameters.count; i++) {
        if (!arguments || !arguments[i]) {
            return BAD_LAUNCH("parameter %zu of %s is NULL", i, kernel->name);
        }
        memcpy(packed + kernel->parameters.items[i].offset, arguments[i], kernel->parameters.items[i].size);
    }
    return CUDA_SUCCESS;
}

static CUresult launch(const CUlaunchConfig *config, CUfunction handle, void **arguments, void **extra) {
    const sim_function *function = sim_object_find_here(SIM_FUNCTION, handle);
    if (!function || !config) {
        return function ? BAD_LAUNCH("the launch configuration is NULL") : sim.error.code;
    }
    sim_work work = {.run = run, .function = handle, .bytes = function->kernel->parameter_bytes};
    work.grid = (sim_grid){.blocks = {config->gridDimX, config->gridDimY, config->gridDimZ},
                           .threads = {config->blockDimX, config->blockDimY, config->blockDimZ},
                           .dynamic_shared_bytes = config->sharedMemBytes};
    SIM_TRY(read_attributes(config, &work));
    SIM_TRY(check_extent("grid", work.grid.blocks, sim_largest_grid));
    SIM_TRY(check_block(function, &work.grid));
    SIM_TRY(settle_cluster(function->kernel, &work.grid));
    uint8_t *packed = calloc(work.bytes + 1, 1);
    if (!packed) {
        return SIM_OUT_OF_MEMORY();
    }
    work.grid.parameters = packed;
    if (pack_parameters(function->kernel, arguments, extra, packed) == CUDA_SUCCESS) {
        sim_submit(config->hStream, &work);
    }
    free(packed);
    return sim.error.code;
}

SIM_EXPORT CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                                   unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                                   unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                                   void **kernelParams, void **extra) {
    CUlaunchConfig config = {gridDimX,  gridDimY,       gridDimZ, blockDimX, blockDimY,
                             blockDimZ, sharedMemBytes, hStream,  NULL,      0};
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, launch(&config, f, kernelParams, extra));
}

SIM_EXPORT CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                                     void **extra) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, launch(config, f, kernelParams, extra));
}
