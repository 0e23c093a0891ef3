// Allocating, copying and filling device memory.
#include "driver/work.h"

// For a saved probe that does not say.
#define ASSUMED_MEMORY (UINT64_C(16) << 30)

static uint64_t capacity(const sim_device *device) {
    return device->properties.total_memory_bytes ? device->properties.total_memory_bytes : ASSUMED_MEMORY;
}

static CUresult allocate(CUdeviceptr *result, size_t bytes) {
    sim_device *device = sim_current_device();
    if (!result || bytes == 0) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "an allocation needs a size and a place for its address");
    }
    sim_allocation *allocation =
        bytes <= capacity(device) - device->allocated_bytes ? sim_heap_allocate(&sim.heap, bytes) : NULL;
    if (!allocation) {
        return SIM_REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "there is no room for %zu bytes on %s", bytes,
                          device->properties.name);
    }
    allocation->owner = sim.context;
    device->allocated_bytes += bytes;
    *result = allocation->address;
    return CUDA_SUCCESS;
}

static void release(sim_allocation *allocation) {
    sim.devices.items[((const sim_context *)allocation->owner)->device].allocated_bytes -= allocation->size;
    sim_heap_free(&sim.heap, allocation);
}

void sim_free_allocations_of(const sim_context *context) {
    for (size_t slot = 0; slot < sim_min(sim.heap.next_slot, SIM_HEAP_SLOTS); slot++) {
        if (sim.heap.slots[slot] && sim.heap.slots[slot]->owner == context) {
            release(sim.heap.slots[slot]);
        }
    }
}

static CUresult free_address(CUdeviceptr address) {
    sim_allocation *allocation = sim_heap_nearest(&sim.heap, address);
    if (address && (!allocation || allocation->address != address)) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "0x%llx is not the start of an allocation", address);
    }
    SIM_TRY(sim_check_no_capture());
    if (allocation) {
        sim_warn_if_running("cuMemFree need not wait for a kernel that uses the memory; synchronise first");
        release(allocation);
    }
    return CUDA_SUCCESS;
}

static sim_allocation *find(CUdeviceptr address, size_t bytes) {
    sim_allocation *allocation = sim_heap_nearest(&sim.heap, address);
    if (!allocation || !sim_allocation_holds(allocation, address, bytes)) {
        sim_error_set(&sim.error, CUDA_ERROR_INVALID_VALUE,
                      "the %zu bytes at 0x%llx are not within an allocation", bytes, address);
        return NULL;
    }
    return allocation;
}

static uint8_t *inverted_bytes(CUdeviceptr address, size_t bytes) {
    const sim_allocation *allocation = find(address, bytes);
    return allocation ? allocation->inverted + (address - allocation->address) : NULL;
}

static uint8_t *bytes_to_overwrite(CUdeviceptr address, size_t bytes) {
    const sim_allocation *allocation = find(address, bytes);
    if (allocation) {
        sim_note_store(allocation, address - allocation->address, bytes);
    }
    return inverted_bytes(address, bytes);
}

static CUresult copy(const sim_work *work, const sim_stream *stream) {
    (void)stream;
    sim_end_overlap();
    if (work->bytes == 0) {
        return CUDA_SUCCESS;
    }
    void *to = work->destination ? work->destination : bytes_to_overwrite(work->to, work->bytes);
    const void *from = work->source ? work->source : inverted_bytes(work->from, work->bytes);
    if (!to || !from) {
        return sim.error.code;
    }
    if (work->destination || work->source) {
        sim_copy_inverted(to, from, work->bytes);
    } else {
        memmove(to, from, work->bytes);
    }
    return CUDA_SUCCESS;
}

static CUresult fill(const sim_work *work, const sim_stream *stream) {
    (void)stream;
    sim_end_overlap();
    uint8_t *bytes = work->bytes ? bytes_to_overwrite(work->to, work->bytes) : NULL;
    if (!bytes) {
        return sim.error.code;
    }
    uint32_t inverted = ~work->pattern;
    size_t done = sim_min(sizeof inverted, work->bytes);
    memcpy(bytes, &inverted, done);
    for (size_t more = 0; done < work->bytes; done += more) {
        more = sim_min(done, work->bytes - done);
        memcpy(bytes + done, bytes, more);
    }
    return CUDA_SUCCESS;
}

static CUresult submit_copy(CUstream stream, sim_work work) {
    work.run = copy;
    return sim_submit(stream, &work);
}

// The copies without a stream wait for the legacy one first. Host memory here is always pageable.
static CUresult copy_and_wait(sim_work work) {
    SIM_TRY(submit_copy(NULL, work));
    sim_note_wait(NULL);
    sim_note_staged_copy(work.to);
    return CUDA_SUCCESS;
}

static CUresult submit_fill(CUstream stream, CUdeviceptr address, uint32_t value, size_t size, size_t count) {
    if (address % size || count > SIZE_MAX / size) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "cannot fill %zu elements of %zu bytes at 0x%llx", count,
                          size, address);
    }
    uint32_t pattern = value * (UINT32_MAX / (uint32_t)sim_low_bits(8 * (unsigned)size));
    return sim_submit(stream,
                      &(sim_work){.run = fill, .to = address, .bytes = size * count, .pattern = pattern});
}

static CUresult get_pointer_attribute(void *data, CUpointer_attribute attribute, CUdeviceptr address) {
    const sim_allocation *allocation = find(address, 1);
    if (!allocation) {
        return sim.error.code;
    }
    const sim_context *context = allocation->owner;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return SIM_GIVE((CUcontext *)data, context->object.handle);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return SIM_GIVE((unsigned *)data, CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        SIM_TRY(sim_find_current_context());
        return context == sim.context
                   ? SIM_GIVE((CUdeviceptr *)data, address)
                   : SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the memory belongs to another context");
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return SIM_GIVE((unsigned *)data, 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return SIM_GIVE((int *)data, context->device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return SIM_GIVE((CUdeviceptr *)data, allocation->address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return SIM_GIVE((size_t *)data, allocation->size);
    default:
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "the simulator does not know pointer attribute %d",
                          (int)attribute);
    }
}

static CUresult get_memory_info(size_t *free_bytes, size_t *total) {
    SIM_TRY(SIM_GIVE(total, capacity(sim_current_device())));
    return SIM_GIVE(free_bytes, *total - sim_current_device()->allocated_bytes);
}

SIM_EXPORT const uint8_t *smf_sim_track_stores(uint64_t address) {
    sim_lock();
    sim_allocation *allocation = find(address, 1);
    const uint8_t *flag = allocation && sim_track_stores(allocation)
                              ? allocation->stored + (address - allocation->address)
                              : NULL;
    sim_unlock();
    return flag;
}

#define COPY(needs, stream, ...) SIM_CALL(needs, submit_copy(stream, (sim_work){__VA_ARGS__}))

SIM_EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *dptr, size_t bytesize) {
    return SIM_CALL(SIM_NEEDS_NO_CAPTURE, allocate(dptr, bytesize));
}

SIM_EXPORT CUresult cuMemFree_v2(CUdeviceptr dptr) {
    return SIM_CALL(SIM_NEEDS_CONTEXT, free_address(dptr));
}

SIM_EXPORT CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, get_memory_info(free, total));
}

SIM_EXPORT CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr) {
    return SIM_CALL(SIM_NEEDS_INIT, get_pointer_attribute(data, attribute, ptr));
}

SIM_EXPORT CUresult cuMemcpyHtoD_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
    return SIM_CALL(SIM_NEEDS_NO_CAPTURE,
                    copy_and_wait((sim_work){.to = dstDevice, .source = srcHost, .bytes = ByteCount}));
}

SIM_EXPORT CUresult cuMemcpyDtoH_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
    return SIM_CALL(SIM_NEEDS_NO_CAPTURE,
                    copy_and_wait((sim_work){.destination = dstHost, .from = srcDevice, .bytes = ByteCount}));
}

SIM_EXPORT CUresult cuMemcpyDtoD_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount) {
    return COPY(SIM_NEEDS_NO_CAPTURE, NULL, .to = dstDevice, .from = srcDevice, .bytes = ByteCount);
}

SIM_EXPORT CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                                         CUstream hStream) {
    return COPY(SIM_NEEDS_HEALTHY_CONTEXT, hStream, .to = dstDevice, .source = srcHost, .bytes = ByteCount);
}

SIM_EXPORT CUresult cuMemcpyDtoHAsync_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                                         CUstream hStream) {
    return COPY(SIM_NEEDS_HEALTHY_CONTEXT, hStream, .destination = dstHost, .from = srcDevice,
                .bytes = ByteCount);
}

SIM_EXPORT CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                                         CUstream hStream) {
    return COPY(SIM_NEEDS_HEALTHY_CONTEXT, hStream, .to = dstDevice, .from = srcDevice, .bytes = ByteCount);
}

// Defines cuMemsetD<bits>_v2 and cuMemsetD<bits>Async.
#define DEFINE_FILLS(bits, type, value)                                                                      \
    SIM_EXPORT CUresult cuMemsetD##bits##_v2(CUdeviceptr dstDevice, type value, size_t N) {                  \
        return SIM_CALL(SIM_NEEDS_NO_CAPTURE, submit_fill(NULL, dstDevice, value, sizeof(type), N));         \
    }                                                                                                        \
    SIM_EXPORT CUresult cuMemsetD##bits##Async(CUdeviceptr dstDevice, type value, size_t N,                  \
                                               CUstream hStream) {                                           \
        return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, submit_fill(hStream, dstDevice, value, sizeof(type), N)); \
    }
DEFINE_FILLS(8, unsigned char, uc)
DEFINE_FILLS(16, unsigned short, us)
DEFINE_FILLS(32, unsigned int, ui)
