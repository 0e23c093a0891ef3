/* The bind option check_pointers. Only the driver can tell this GPU's memory from any other memory. */
#include "runtime/call.h"

static smf_status refuse_host_memory(const smf_op *op, const char *name, const void *data, smf_error *error) {
    return SMF_REFUSE(op, error,
                      "%s is at %p, in host memory or none that CUDA knows; copy it to CUDA device %d", name,
                      data, op->context->device.ordinal);
}

/* Memory that was registered, or is write-combined, may have another address on the device. */
static smf_status check_pinned(const smf_op *op, const char *name, const void *data, smf_error *error) {
    const smf_driver *driver = op->context->driver;
    CUdeviceptr address = (uintptr_t)data, on_device = 0;
    CUresult result = driver->cuPointerGetAttribute(&on_device, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
    if (result == CUDA_ERROR_INVALID_VALUE)
        return refuse_host_memory(op, name, data, error);
    SMF_TRY(smf_driver_check(driver, result, "cuPointerGetAttribute", error));
    if (on_device == address)
        return SMF_OK;
    return SMF_REFUSE(op, error, "%s is at %p, pinned memory that kernels see at 0x%llx; pass that address",
                      name, data, on_device);
}

static smf_status check_address(const smf_op *op, const char *name, const void *data, smf_error *error) {
    const smf_driver *driver = op->context->driver;
    CUdeviceptr address = (uintptr_t)data;
    int ours = op->context->device.ordinal, owner = 0;
    unsigned type = 0, is_managed = 0;
    CUresult result = driver->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    if (result == CUDA_ERROR_INVALID_VALUE)
        return refuse_host_memory(op, name, data, error);
    SMF_TRY(smf_driver_check(driver, result, "cuPointerGetAttribute", error));
    if (type == CU_MEMORYTYPE_HOST)
        return check_pinned(op, name, data, error);
    SMF_TRY(
        SMF_CU(driver, error, cuPointerGetAttribute, &is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address));
    if (is_managed)
        return SMF_OK;
    SMF_TRY(
        SMF_CU(driver, error, cuPointerGetAttribute, &owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
    if (owner == ours)
        return SMF_OK;
    return SMF_REFUSE(
        op, error,
        "%s is on CUDA device %d, and the context on device %d; copy it, or use that device's context", name,
        owner, ours);
}

smf_status smf_check_addresses(const smf_op *op, const smf_frame *frame, smf_error *error) {
    bool pushed = false; /* the driver answers for the current context */
    SMF_TRY(smf_gpu_enter(op->context, &pushed, error));
    smf_status status = SMF_OK;
    size_t count = op->shapes.count + (frame->workspace_bytes > 0);
    for (size_t i = 0; status == SMF_OK && i < count; i++) {
        int64_t address =
            frame->slots[i < op->shapes.count ? op->shapes.operands[i].pointer : SMF_SLOT_WORKSPACE];
        if (address)
            status = check_address(op, smf_operand_name(op, frame, i), (const void *)address, error);
    }
    return smf_gpu_leave(op->context, pushed, status, error);
}
