// Warp-wide tensor-core products. With g = lane / 4 and t = lane % 4, a thread's four accumulators are
// (row g, columns 2t and 2t+1) and then (row g+8, the same columns) of a 16x8 tile.
#pragma once

#include "ptx/types.cuh"

namespace smf {

SMF_DEVICE void mma_m16n8k8(float (&d)[4], u32 a0, u32 a1, u32 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a0), "r"(a1), "r"(b));
}

// d += a * b over 32 bytes of k: 16 values of f16 or bf16, or 32 of e4m3.
template <class T>
SMF_DEVICE void mma(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#define SMF_MMA(SHAPE, TYPE)                                                                                 \
    asm("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE ".f32 "                                      \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                    \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                     \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#if __CUDA_ARCH__ < 800
    static_assert(is_same<T, f16>, "sm_75 tensor cores take only f16");
    mma_m16n8k8(d, a[0], a[1], b0);
    mma_m16n8k8(d, a[2], a[3], b1);
#else
    if constexpr (is_same<T, f16>) {
        SMF_MMA("m16n8k16", "f16");
    } else if constexpr (is_same<T, bf16>) {
        SMF_MMA("m16n8k16", "bf16");
    } else {
        static_assert(is_same<T, e4m3>, "no tensor-core product for this type");
        SMF_MMA("m16n8k32", "e4m3");
    }
#endif
#undef SMF_MMA
}

SMF_DEVICE void mma_m8n8k16(i32 &d0, i32 &d1, u32 a, u32 b) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(d0), "+r"(d1)
        : "r"(a), "r"(b));
}

// The same for 32 values of int8.
template <class T>
SMF_DEVICE void mma(i32 (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    static_assert(is_same<T, i8>, "only int8 has integer sums");
#if __CUDA_ARCH__ < 800
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        mma_m8n8k16(d[i % 2 * 2], d[i % 2 * 2 + 1], a[i], i < 2 ? b0 : b1);
    }
#else
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

} // namespace smf
