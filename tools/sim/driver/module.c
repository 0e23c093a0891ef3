// Modules and functions.
#include "driver/work.h"

#include "internal/engines.h"

#include <stdio.h>

typedef struct loaded_module {
    sim_object object;
    sim_module program;
} loaded_module;

// 87 for PTX ISA 8.7. From CUDA 11 on the two numbers move together, but for CUDA 12.6, which brought no new
// ISA.
static unsigned newest_ptx(unsigned driver_version) {
    unsigned major = driver_version / 1000;
    unsigned minor = driver_version % 1000 / 10;
    return major < 5 ? 0 : 10 * (major - 4) + (unsigned)sim_min(minor - (major == 12 && minor >= 6), 9);
}

static CUresult check_is_text(const char *image) {
    if (!image) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the image is NULL");
    }
    if (strncmp(image, "\177ELF", 4) == 0 || strncmp(image, "\x50\xED\x55\xBA", 4) == 0) {
        return SIM_REFUSE(CUDA_ERROR_NO_BINARY_FOR_GPU, "the simulator runs PTX, not cubins");
    }
    return strstr(image, ".version") ? CUDA_SUCCESS
                                     : SIM_REFUSE(CUDA_ERROR_INVALID_IMAGE, "the image is not PTX");
}

static CUresult check_header(const sim_module *program) {
    unsigned device = (unsigned)smf_device_cc(&sim_current_device()->properties);
    unsigned newest = newest_ptx(sim.settings.driver_version);
    if (program->version > newest) {
        return SIM_REFUSE(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                          "the PTX has version %u.%u, and this driver reads up to %u.%u",
                          program->version / 10, program->version % 10, newest / 10, newest % 10);
    }
    bool runs = device >= program->target && (program->suffix != 'a' || device == program->target) &&
                (program->suffix != 'f' || device / 10 == program->target / 10);
    if (!runs) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_PTX, "PTX for sm_%u%.1s does not run on sm_%u", program->target,
                          &program->suffix, device);
    }
    return CUDA_SUCCESS;
}

static void warn_of_contractions(const sim_module *program) {
    for (size_t i = 0; i < program->kernels.count; i++) {
        const sim_kernel *kernel = &program->kernels.items[i];
        if (kernel->contraction_line) {
            char message[SIM_MESSAGE_SIZE];
            (void)snprintf(message, sizeof message,
                           "kernel %s, PTX line %u: ptxas may contract this addition with a multiplication, "
                           "as neither has .rn; here the seed decides",
                           kernel->name, kernel->contraction_line);
            sim_log_warning(message);
        }
    }
}

static void clean_up(sim_object *object) {
    sim_module_free(&((loaded_module *)object)->program);
}

static CUresult load(CUmodule *result, const char *image) {
    SIM_TRY(check_is_text(image));
    loaded_module *module = sim_object_create(SIM_MODULE, sizeof *module, &sim.context->object);
    if (!module) {
        return sim.error.code;
    }
    module->object.clean_up = clean_up;
    if (sim_module_read_header(&module->program, image, &sim.error) &&
        check_header(&module->program) == CUDA_SUCCESS &&
        sim_module_parse(&module->program, image, &sim.error) &&
        SIM_GIVE(result, module->object.handle) == CUDA_SUCCESS) {
        warn_of_contractions(&module->program);
    } else {
        sim_object_destroy(&module->object);
    }
    return sim.error.code;
}

// Writes one of the two logs, if it was asked for, and says whether it was.
static bool write_log(unsigned count, const CUjit_option *options, void **values, CUjit_option which,
                      const char *text) {
    char *buffer = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        buffer = options[i] == which ? values[i] : buffer;
        size = options[i] == which + 1 ? &values[i] : size;
    }
    if (!buffer || !size || !*size) {
        return false;
    }
    (void)snprintf(buffer, (unsigned)(uintptr_t)*size, "%s", text);
    *size = (void *)(uintptr_t)strlen(buffer);
    return true;
}

static CUresult load_with_logs(CUmodule *result, const void *image, unsigned count,
                               const CUjit_option *options, void **values) {
    if (count > 0 && (!options || !values)) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the options are NULL");
    }
    CUresult code = load(result, image);
    write_log(count, options, values, CU_JIT_INFO_LOG_BUFFER, "");
    if (!write_log(count, options, values, CU_JIT_ERROR_LOG_BUFFER, code ? sim.error.message : "") &&
        code == CUDA_ERROR_INVALID_PTX) {
        sim_print("error", sim.error.message);
    }
    return code;
}

static CUresult unload(CUmodule handle) {
    if (!sim_object_find_here(SIM_MODULE, handle)) {
        return sim.error.code;
    }
    sim_warn_if_running("cuModuleUnload need not wait for the module's kernels; synchronise first");
    return sim_destroy_handle(SIM_MODULE, handle);
}

static sim_function *function_of(const loaded_module *module, const sim_kernel *kernel) {
    for (sim_object *object = sim.objects; object; object = object->next) {
        if (object->kind == SIM_FUNCTION && ((sim_function *)object)->kernel == kernel) {
            return (sim_function *)object;
        }
    }
    sim_function *function = sim_object_create(SIM_FUNCTION, sizeof *function, &module->object);
    if (function) {
        uint32_t limit = sim_current_device()->properties.shared_memory_per_block_bytes;
        function->kernel = kernel;
        function->max_dynamic_shared_bytes = limit - (uint32_t)sim_min(limit, kernel->static_shared_bytes);
    }
    return function;
}

static CUresult get_function(CUfunction *result, CUmodule handle, const char *name) {
    const loaded_module *module = sim_object_find_here(SIM_MODULE, handle);
    if (!module || !name) {
        return module ? SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the name is NULL") : sim.error.code;
    }
    for (size_t i = 0; i < module->program.kernels.count; i++) {
        if (strcmp(module->program.kernels.items[i].name, name) == 0) {
            const sim_function *function = function_of(module, &module->program.kernels.items[i]);
            return function ? SIM_GIVE(result, function->object.handle) : sim.error.code;
        }
    }
    return SIM_REFUSE(CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
}

uint32_t sim_most_threads(const sim_kernel *kernel) {
    uint64_t most = (uint64_t)sim_current_device()->properties.max_threads_per_block;
    const uint32_t *declared = kernel->required_threads[0] ? kernel->required_threads : kernel->max_threads;
    return (uint32_t)(declared[0] ? sim_min(most, sim_volume(declared)) : most);
}

static CUresult set_attribute(CUfunction handle, CUfunction_attribute attribute, int value) {
    sim_function *function = sim_object_find_here(SIM_FUNCTION, handle);
    if (!function) {
        return sim.error.code;
    }
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100) {
        return CUDA_SUCCESS;
    }
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "function attribute %d cannot be set to %d",
                          (int)attribute, value);
    }
    const smf_device_properties *device = &sim_current_device()->properties;
    uint64_t limit = sim_max(device->shared_memory_optin_bytes, device->shared_memory_per_block_bytes);
    if ((uint64_t)value + function->kernel->static_shared_bytes > limit) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE,
                          "%s asks for %d + %u bytes of shared memory, and %s allows %llu",
                          function->kernel->name, value, function->kernel->static_shared_bytes, device->name,
                          (unsigned long long)limit);
    }
    function->max_dynamic_shared_bytes = (uint32_t)value;
    return CUDA_SUCCESS;
}

static CUresult get_attribute(int *result, CUfunction_attribute attribute, CUfunction handle) {
    const sim_function *function = sim_object_find_here(SIM_FUNCTION, handle);
    if (!function) {
        return sim.error.code;
    }
    const sim_kernel *kernel = function->kernel;
    // Only ptxas knows the registers, so that answer is .maxnreg or 0.
    const uint32_t answers[] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = sim_most_threads(kernel),
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = kernel->static_shared_bytes,
        [CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES] = (uint32_t)kernel->module->constants.count,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = kernel->local_bytes,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = kernel->max_registers,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = kernel->module->target,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = (uint32_t)smf_device_cc(&sim_current_device()->properties),
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = function->max_dynamic_shared_bytes,
    };
    if ((size_t)attribute >= SIM_COUNT_OF(answers)) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the simulator does not know function attribute %d",
                          (int)attribute);
    }
    return SIM_GIVE(result, (int)answers[attribute]);
}

SIM_EXPORT CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return SIM_CALL(SIM_NEEDS_NO_CAPTURE, load_with_logs(module, image, 0, NULL, NULL));
}

SIM_EXPORT CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned int numOptions,
                                       CUjit_option *options, void **optionValues) {
    return SIM_CALL(SIM_NEEDS_NO_CAPTURE, load_with_logs(module, image, numOptions, options, optionValues));
}

SIM_EXPORT CUresult cuModuleUnload(CUmodule hmod) {
    return SIM_CALL(SIM_NEEDS_CONTEXT, unload(hmod));
}

SIM_EXPORT CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    return SIM_CALL(SIM_NEEDS_NO_CAPTURE, get_function(hfunc, hmod, name));
}

SIM_EXPORT CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, set_attribute(hfunc, attrib, value));
}

SIM_EXPORT CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, get_attribute(pi, attrib, hfunc));
}
