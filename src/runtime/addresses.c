/* The bind option check_pointers: only the driver can tell a host's or another GPU's memory from this one's.
 */
#include "runtime/call.h"

static smf_status check_address(const smf_op *op, const char *name, CUdeviceptr address, smf_error *error) {
    const smf_driver *driver = op->context->driver;
    int ours = op->context->device.ordinal, owner = 0;
    unsigned type = 0, is_managed = 0;
    CUresult result = driver->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    if (result == CUDA_ERROR_INVALID_VALUE)
        return SMF_REFUSE(
            op, error, "%s is at 0x%llx, in host memory or none that CUDA knows; copy it to CUDA device %d",
            name, address, ours);
    SMF_TRY(smf_driver_check(driver, result, "cuPointerGetAttribute", error));
    SMF_TRY(
        SMF_CU(driver, error, cuPointerGetAttribute, &is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address));
    if (type == CU_MEMORYTYPE_HOST || is_managed) /* every GPU reaches pinned and managed memory */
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

smf_status smf_check_addresses(const smf_op *op, const int64_t slots[SMF_SLOTS], smf_error *error) {
    smf_scope scope = smf_scope_of(&op->plan->desc, 0);
    for (size_t i = 0; i < scope.count; i++)
        if (smf_is_address(&scope, i) && slots[i] != 0)
            SMF_TRY(check_address(op, scope.names[i], (CUdeviceptr)slots[i], error));
    return SMF_OK;
}
