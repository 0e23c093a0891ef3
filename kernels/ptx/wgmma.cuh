// Warpgroup-wide asynchronous tensor-core products (sm_90a): a 64xN tile over 32 bytes of k. Warp w of the
// warpgroup holds rows 16w to 16w+15, and d[j] is columns 8j to 8j+7 laid out as in ptx/mma.cuh.
#pragma once

#include "ptx/types.cuh"

namespace smf {

constexpr int kWarpgroupSize = 128;

// Describes a matrix in shared memory whose rows of 128 bytes are swizzled as in SwizzledTile. `panel_bytes`
// matters to transposed operands only: it is the distance to the next 128 bytes of the non-k dimension.
// Adding (bytes >> 4) to a descriptor moves its start.
SMF_DEVICE u64 wgmma_descriptor(u32 address, u32 panel_bytes = 16) {
    constexpr u32 eight_rows_bytes = 1024, swizzle_128 = 1;
    const u32 low = (address & 0x3FFFFu) >> 4 | (panel_bytes >> 4) << 16;
    const u32 high = eight_rows_bytes >> 4 | swizzle_128 << 30;
    return u64(high) << 32 | low;
}

// Comes before the first product, and after any other instruction has touched its registers.
SMF_DEVICE void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

SMF_DEVICE void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
SMF_DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Emits nothing, but keeps the compiler from moving uses of `d` across a neighbouring fence or wait.
template <int Tiles>
SMF_DEVICE void wgmma_pin(float (&d)[Tiles][4]) {
#pragma unroll
    for (int i = 0; i < Tiles * 4; ++i) {
        asm volatile("" : "+f"(d[i / 4][i % 4])::"memory");
    }
}

template <class Word, int Tiles>
SMF_DEVICE void wgmma_pin(Word (&d)[Tiles][4]) {
#pragma unroll
    for (int i = 0; i < Tiles * 4; ++i) {
        asm volatile("" : "+r"(d[i / 4][i % 4])::"memory");
    }
}

// Wgmma<N>::ss takes both operands by descriptor; rs takes A as mma.sync fragments. Each computes
// d = a * b + (accumulate ? d : 0). B is stored [n][k], or [k][n] with TransposeB (16-bit types only).
template <int N>
struct Wgmma;

// Inline assembly needs its operands spelled out, so the lists are built up width by width.
#define SMF_REGS_8 "%0, %1, %2, %3"
#define SMF_REGS_16 SMF_REGS_8 ", %4, %5, %6, %7"
#define SMF_REGS_32 SMF_REGS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define SMF_REGS_48 SMF_REGS_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define SMF_REGS_64 SMF_REGS_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define SMF_REGS_80 SMF_REGS_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define SMF_REGS_96 SMF_REGS_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define SMF_REGS_112 SMF_REGS_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define SMF_REGS_128 SMF_REGS_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define SMF_REGS_144 SMF_REGS_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define SMF_REGS_160 SMF_REGS_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define SMF_REGS_176 SMF_REGS_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define SMF_REGS_192 SMF_REGS_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define SMF_REGS_208 SMF_REGS_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define SMF_REGS_224 SMF_REGS_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define SMF_REGS_240 SMF_REGS_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define SMF_REGS_256 SMF_REGS_240 ", %120, %121, %122, %123, %124, %125, %126, %127"

#define SMF_ACC(C, J) C(d[J][0]), C(d[J][1]), C(d[J][2]), C(d[J][3])
#define SMF_ACC_8(C) SMF_ACC(C, 0)
#define SMF_ACC_16(C) SMF_ACC_8(C), SMF_ACC(C, 1)
#define SMF_ACC_32(C) SMF_ACC_16(C), SMF_ACC(C, 2), SMF_ACC(C, 3)
#define SMF_ACC_48(C) SMF_ACC_32(C), SMF_ACC(C, 4), SMF_ACC(C, 5)
#define SMF_ACC_64(C) SMF_ACC_48(C), SMF_ACC(C, 6), SMF_ACC(C, 7)
#define SMF_ACC_80(C) SMF_ACC_64(C), SMF_ACC(C, 8), SMF_ACC(C, 9)
#define SMF_ACC_96(C) SMF_ACC_80(C), SMF_ACC(C, 10), SMF_ACC(C, 11)
#define SMF_ACC_112(C) SMF_ACC_96(C), SMF_ACC(C, 12), SMF_ACC(C, 13)
#define SMF_ACC_128(C) SMF_ACC_112(C), SMF_ACC(C, 14), SMF_ACC(C, 15)
#define SMF_ACC_144(C) SMF_ACC_128(C), SMF_ACC(C, 16), SMF_ACC(C, 17)
#define SMF_ACC_160(C) SMF_ACC_144(C), SMF_ACC(C, 18), SMF_ACC(C, 19)
#define SMF_ACC_176(C) SMF_ACC_160(C), SMF_ACC(C, 20), SMF_ACC(C, 21)
#define SMF_ACC_192(C) SMF_ACC_176(C), SMF_ACC(C, 22), SMF_ACC(C, 23)
#define SMF_ACC_208(C) SMF_ACC_192(C), SMF_ACC(C, 24), SMF_ACC(C, 25)
#define SMF_ACC_224(C) SMF_ACC_208(C), SMF_ACC(C, 26), SMF_ACC(C, 27)
#define SMF_ACC_240(C) SMF_ACC_224(C), SMF_ACC(C, 28), SMF_ACC(C, 29)
#define SMF_ACC_256(C) SMF_ACC_240(C), SMF_ACC(C, 30), SMF_ACC(C, 31)

// C is the accumulators' constraint, and TAIL what follows the flag.
#define SMF_WGMMA_ASM(N, K_AND_TYPES, C, OPERANDS, FLAG, TAIL, ...)                                          \
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %" #FLAG                                                  \
                 ", 0;\nwgmma.mma_async.sync.aligned.m64n" #N K_AND_TYPES " {" SMF_REGS_##N                  \
                 "}, " OPERANDS ", p" TAIL ";\n}"                                                            \
                 : SMF_ACC_##N(C)                                                                            \
                 : __VA_ARGS__)

#define SMF_WGMMA_BY_TYPE(N, OPERANDS, FLAG, TRANSPOSES, ...)                                                \
    if constexpr (is_same<T, f16>) {                                                                         \
        SMF_WGMMA_ASM(N, "k16.f32.f16.f16", "+f", OPERANDS, FLAG, ", 1, 1" TRANSPOSES, __VA_ARGS__);         \
    } else if constexpr (is_same<T, bf16>) {                                                                 \
        SMF_WGMMA_ASM(N, "k16.f32.bf16.bf16", "+f", OPERANDS, FLAG, ", 1, 1" TRANSPOSES, __VA_ARGS__);       \
    } else {                                                                                                 \
        static_assert(is_same<T, e4m3> && !TransposeB, "no such product");                                   \
        SMF_WGMMA_ASM(N, "k32.f32.e4m3.e4m3", "+f", OPERANDS, FLAG, ", 1, 1", __VA_ARGS__);                  \
    }

// I0 to I6 are the numbers of the operands that follow the N / 2 accumulators.
#define SMF_DEFINE_WGMMA(N, I0, I1, I2, I3, I4, I5, I6)                                                      \
    template <>                                                                                              \
    struct Wgmma<N> {                                                                                        \
        template <class T, bool TransposeB = false>                                                          \
        static SMF_DEVICE void ss(float (&d)[N / 8][4], u64 a, u64 b, bool accumulate) {                     \
            SMF_WGMMA_BY_TYPE(N, "%" #I0 ", %" #I1, I2, ", 0, %" #I3, "l"(a), "l"(b), "r"(int(accumulate)),  \
                              "n"(int(TransposeB)))                                                          \
        }                                                                                                    \
        template <class T>                                                                                   \
        static SMF_DEVICE void ss(i32 (&d)[N / 8][4], u64 a, u64 b, bool accumulate) {                       \
            static_assert(is_same<T, i8>, "only int8 has integer sums");                                     \
            SMF_WGMMA_ASM(N, "k32.s32.s8.s8", "+r", "%" #I0 ", %" #I1, I2, "", "l"(a), "l"(b),               \
                          "r"(int(accumulate)));                                                             \
        }                                                                                                    \
        template <class T, bool TransposeB = false>                                                          \
        static SMF_DEVICE void rs(float (&d)[N / 8][4], const u32 (&a)[4], u64 b, bool accumulate) {         \
            SMF_WGMMA_BY_TYPE(N, "{%" #I0 ", %" #I1 ", %" #I2 ", %" #I3 "}, %" #I4, I5, ", %" #I6,           \
                              "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(accumulate)),      \
                              "n"(int(TransposeB)))                                                          \
        }                                                                                                    \
    };

SMF_DEFINE_WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
SMF_DEFINE_WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
SMF_DEFINE_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
SMF_DEFINE_WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
SMF_DEFINE_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
SMF_DEFINE_WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
SMF_DEFINE_WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
SMF_DEFINE_WGMMA(112, 56, 57, 58, 59, 60, 61, 62)
SMF_DEFINE_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
SMF_DEFINE_WGMMA(144, 72, 73, 74, 75, 76, 77, 78)
SMF_DEFINE_WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
SMF_DEFINE_WGMMA(176, 88, 89, 90, 91, 92, 93, 94)
SMF_DEFINE_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
SMF_DEFINE_WGMMA(208, 104, 105, 106, 107, 108, 109, 110)
SMF_DEFINE_WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
SMF_DEFINE_WGMMA(240, 120, 121, 122, 123, 124, 125, 126)
SMF_DEFINE_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)

} // namespace smf
