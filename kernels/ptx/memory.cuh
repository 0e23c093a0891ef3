// Moving data between global memory, shared memory and registers. Shared memory is addressed by 32-bit
// offsets in its own state space.
#pragma once

#include "ptx/types.cuh"

namespace smf {

// The start of dynamic shared memory. Swizzles act on the address, hence the alignment.
extern __shared__ __align__(1024) u8 smf_dynamic_shared[];

SMF_DEVICE u32 shared_base() {
    return u32(__cvta_generic_to_shared(smf_dynamic_shared));
}

// What lies that many bytes into it.
template <class T>
SMF_DEVICE T *shared_at(int offset) {
    return reinterpret_cast<T *>(smf_dynamic_shared + offset);
}

SMF_DEVICE void store_shared(u32 address, u16 value) {
    asm volatile("st.shared.b16 [%0], %1;" ::"r"(address), "h"(value) : "memory");
}

SMF_DEVICE void store_shared(u32 address, u32 value) {
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

SMF_DEVICE void store_shared(u32 address, uint4 value) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(value.x), "r"(value.y),
                 "r"(value.z), "r"(value.w)
                 : "memory");
}

template <class T>
SMF_DEVICE T load_shared(u32 address) {
    T value;
    if constexpr (is_same<T, u16>) {
        asm volatile("ld.shared.b16 %0, [%1];" : "=h"(value) : "r"(address) : "memory");
    } else if constexpr (is_same<T, u32>) {
        asm volatile("ld.shared.b32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
    } else {
        asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                     : "=f"(value.x), "=f"(value.y)
                     : "r"(address)
                     : "memory");
    }
    return value;
}

// 16 bytes of global memory, or zeros without touching `source`.
SMF_DEVICE uint4 load_global_16(const void *source, bool valid) {
    return valid ? *static_cast<const uint4 *>(source) : uint4{0, 0, 0, 0};
}

// As one access, which the compiler does not always make of an assignment.
SMF_DEVICE void store_global_8(void *destination, u32 low, u32 high) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(destination)), "r"(low),
                 "r"(high)
                 : "memory");
}

SMF_DEVICE void store_global_8(void *destination, float low, float high) {
    store_global_8(destination, __float_as_uint(low), __float_as_uint(high));
}

SMF_DEVICE void store_global_16(void *destination, const float (&values)[4]) {
    asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(destination)),
                 "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
                 : "memory");
}

// Copies 16 bytes to shared memory, or writes zeros without touching `source`. sm_75 has no cp.async: there
// the copy is done on return, and the commit and the wait do nothing.
SMF_DEVICE void cp_async_16(u32 destination, const void *source, bool valid) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(destination),
                 "l"(__cvta_generic_to_global(source)), "r"(valid ? 16 : 0)
                 : "memory");
#else
    store_shared(destination, load_global_16(source, valid));
#endif
}

#if __CUDA_ARCH__ >= 800
SMF_DEVICE void cp_async_4(u32 destination, const void *source, bool valid) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(destination),
                 "l"(__cvta_generic_to_global(source)), "r"(valid ? 4 : 0)
                 : "memory");
}
#endif

SMF_DEVICE void cp_async_commit() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most `Pending` of this thread's committed groups are unfinished.
template <int Pending>
SMF_DEVICE void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// Loads four 8x8 matrices of 16-bit values; lanes 8i to 8i+7 give the row addresses of matrix i.
template <bool Transpose = false>
SMF_DEVICE void ldmatrix_x4(u32 (&r)[4], u32 address) {
#define SMF_LDMATRIX(TRANS)                                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" TRANS ".shared.b16 {%0, %1, %2, %3}, [%4];"                 \
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                                            \
                 : "r"(address)                                                                              \
                 : "memory")
    if constexpr (Transpose) {
        SMF_LDMATRIX(".trans");
    } else {
        SMF_LDMATRIX("");
    }
#undef SMF_LDMATRIX
}

// The reverse of ldmatrix_x4, from sm_90.
SMF_DEVICE void stmatrix_x4(u32 address, const u32 (&r)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(r[0]),
                 "r"(r[1]), "r"(r[2]), "r"(r[3])
                 : "memory");
}

} // namespace smf
