// mma.sync with block scales, which only sm_120's family has. Its operands lie as those of mma.cuh do.
#pragma once

#include "ptx/types.cuh"

namespace smf {

// d += a * b over 32 bytes of k, where every Group values of a row of A, or a column of B, have a scale. The
// scales are the lowest bytes of the last two arguments. With g = lane / 4, lanes 4g and 4g + 1 give those of
// A's rows g and g + 8, and lane 4g those of B's column g.
template <class T, int Group>
SMF_DEVICE void mma_scaled(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1, u32 a_scales, u32 b_scales) {
#define SMF_MMA(KIND, SHAPE, TYPE, SCALE)                                                                    \
    asm("mma.sync.aligned.kind::" KIND "." SHAPE ".row.col.f32." TYPE "." TYPE ".f32." SCALE                 \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, %10, {0, 0}, %11, {0, 0};"         \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                     \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(a_scales), "r"(b_scales))
    if constexpr (is_same<T, e2m1x2> && Group == 16) {
        SMF_MMA("mxf4nvf4.block_scale.scale_vec::4X", "m16n8k64", "e2m1", "ue4m3");
    } else if constexpr (is_same<T, e2m1x2> && Group == 32) {
        SMF_MMA("mxf4.block_scale.scale_vec::2X", "m16n8k64", "e2m1", "ue8m0");
    } else {
        static_assert(is_same<T, e4m3> && Group == 32, "no block-scaled product for this format");
        SMF_MMA("mxf8f6f4.block_scale.scale_vec::1X", "m16n8k32", "e4m3", "ue8m0");
    }
#undef SMF_MMA
}

} // namespace smf
