// The tensor cores of sm_100, sm_103 and sm_110, and their tensor memory: 128 lanes by 512 columns of 32 bits
// in each block. A kernel that includes this must be planned as family_specific.
//
// `Blocks` is 1, or 2 for a pair: a cluster of two whose even block issues the products for both. A kernel
// uses one value throughout.
#pragma once

#include "ptx/sync.cuh"
#include "ptx/tma.cuh"

namespace smf {

constexpr int kTmemColumns = 512;
constexpr int kTcgen05SliceBytes = 32; // of k, for one product

// What an allocation of that many columns must ask for.
__host__ __device__ constexpr int tmem_allocation(int columns) {
    return columns <= 32 ? 32 : 2 * tmem_allocation((columns + 1) / 2);
}

// The 32 lanes that this warp may load and store. Add a column to it.
SMF_DEVICE u32 tmem_lanes_of(int warp) {
    return u32(warp) % 4 * kWarpSize << 16;
}

// By one whole warp of each block. It writes the first column to `result` in shared memory.
template <int Blocks>
SMF_DEVICE void tmem_allocate(u32 result, int columns) {
    asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(result),
                 "r"(columns), "n"(Blocks)
                 : "memory");
    asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" ::"n"(Blocks) : "memory");
}

// By the same warp, once every use has ended in both blocks of a pair.
template <int Blocks>
SMF_DEVICE void tmem_free(u32 first, int columns) {
    asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(first), "r"(columns),
                 "n"(Blocks)
                 : "memory");
}

// These stand on the two sides of a barrier that hands tensor memory to another thread.
SMF_DEVICE void tcgen05_fence_before_sync() {
    asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

SMF_DEVICE void tcgen05_fence_after_sync() {
    asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

// Arrives on `barrier`, in both blocks of a pair, once all of this thread's products and copies have ended.
template <int Blocks>
SMF_DEVICE void tcgen05_commit(u32 barrier) {
    if constexpr (Blocks == 1) {
        asm volatile(
            "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier)
            : "memory");
    } else {
        asm volatile(
            "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 "
            "[%0], %1;" ::"r"(barrier),
            "h"(u16(0b11))
            : "memory");
    }
}

// The same shared address in the even block of a pair.
SMF_DEVICE u32 in_even_block(u32 address) {
    return address & ~(1u << 24);
}

// As tma_load, but `barrier` may be the other block's.
SMF_DEVICE void tma_load_for_pair(u32 destination, const TensorMap &map, u32 barrier, int c0, int c1) {
    asm volatile("cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4}], [%2];" ::"r"(destination),
                 "l"(&map), "r"(barrier), "r"(c0), "r"(c1)
                 : "memory");
}

// Describes a matrix in shared memory. `RowBytes` is its swizzle, as in SwizzledTile, or 16 for none.
// `panel_bytes` matters to transposed operands only: it is the distance to the next RowBytes of the non-k
// dimension. Adding (bytes >> 4) to a descriptor moves its start.
template <int RowBytes = 128>
SMF_DEVICE u64 tcgen05_descriptor(u32 address, u32 panel_bytes = 0) {
    static_assert(RowBytes == 128 || RowBytes == 64 || RowBytes == 32 || RowBytes == 16, "no such swizzle");
    constexpr u32 swizzle = RowBytes == 128 ? 2 : RowBytes == 64 ? 4 : RowBytes == 32 ? 6 : 0, version = 1;
    const u32 low = (address & 0x3FFFFu) >> 4 | (panel_bytes >> 4) << 16;
    const u32 high = 8 * RowBytes >> 4 | version << 14 | swizzle << 29;
    return u64(high) << 32 | low;
}

// The instruction descriptor of D[m, n] = A * B with f32 sums. For a pair, m and n count both blocks. A and B
// are stored [m][k] and [n][k], or if transposed the other way round.
template <class T>
__host__ __device__ constexpr u32 tcgen05_shape(int m, int n, bool transpose_a = false,
                                                bool transpose_b = false) {
    static_assert(is_same<T, f16> || is_same<T, bf16> || is_same<T, e4m3>, "no such product");
    constexpr u32 f32_sums = 1, type = is_same<T, bf16>;
    return f32_sums << 4 | type << 7 | type << 10 | u32(transpose_a) << 15 | u32(transpose_b) << 16 |
           u32(n / 8) << 17 | u32(m / 16) << 24;
}

// %0 is D, %1 A, %2 B, %3 the instruction descriptor, %4 whether to accumulate, and %5 the blocks.
#define SMF_TCGEN05_MMA(KIND, A, SCALES, ...)                                                                \
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %4, 0;\ntcgen05.mma.cta_group::%5.kind::" KIND            \
                 " [%0], " A ", %2, %3" SCALES ", p;\n}" ::__VA_ARGS__                                       \
                 : "memory")
#define SMF_TCGEN05_OPERANDS(A) "r"(d), A(a), "l"(b), "r"(shape), "r"(int(accumulate)), "n"(Blocks)

// By one thread: D = A * B + (accumulate ? D : 0), over 32 bytes of k. With 128 rows in a block, D(m, n) is
// at lane m and column d + n. With 64, row m is at lane 32 * (m / 16) + m % 16.
template <class T, int Blocks = 1>
SMF_DEVICE void tcgen05_mma(u32 d, u64 a, u64 b, u32 shape, bool accumulate) {
    if constexpr (sizeof(T) == 2) {
        SMF_TCGEN05_MMA("f16", "%1", "", SMF_TCGEN05_OPERANDS("l"));
    } else {
        SMF_TCGEN05_MMA("f8f6f4", "%1", "", SMF_TCGEN05_OPERANDS("l"));
    }
}

// The same with A in tensor memory: in D's lanes, and 8 columns with k packed from the low bits up.
template <class T, int Blocks = 1>
SMF_DEVICE void tcgen05_mma_from_tmem(u32 d, u32 a, u64 b, u32 shape, bool accumulate) {
    if constexpr (sizeof(T) == 2) {
        SMF_TCGEN05_MMA("f16", "[%1]", "", SMF_TCGEN05_OPERANDS("r"));
    } else {
        SMF_TCGEN05_MMA("f8f6f4", "[%1]", "", SMF_TCGEN05_OPERANDS("r"));
    }
}

enum class Tcgen05Scaling {
    mxfp8,
    mxfp4,
    nvfp4
};

// The instruction descriptor of a product with block scales, which start at byte `first_scale` of their
// cells.
__host__ __device__ constexpr u32 tcgen05_scaled_shape(Tcgen05Scaling scaling, int m, int n,
                                                       u32 first_scale) {
    const u32 type = scaling != Tcgen05Scaling::mxfp8, is_ue8m0 = scaling != Tcgen05Scaling::nvfp4;
    return first_scale << 4 | type << 7 | type << 10 | u32(n / 8) << 17 | is_ue8m0 << 23 |
           u32(m / 128) << 27 | first_scale << 29;
}

// NVRTC 12.8 knows only the second spelling, which no family target takes.
#ifdef __CUDA_ARCH_FAMILY_SPECIFIC__
#define SMF_TCGEN05_BLOCK(VALUES, SCALES) ".block_scale.block" #VALUES
#else
#define SMF_TCGEN05_BLOCK(VALUES, SCALES) ".block_scale.scale_vec::" #SCALES "X"
#endif
#define SMF_TCGEN05_SCALED_MMA(KIND)                                                                         \
    SMF_TCGEN05_MMA(KIND, "%1", ", [%6], [%7]", SMF_TCGEN05_OPERANDS("l"), "r"(a_scales), "r"(b_scales))

// The scales of row i of A or B are in column i / 32, where tmem_copy_scales puts them.
template <Tcgen05Scaling Scaling, int Blocks = 1>
SMF_DEVICE void tcgen05_scaled_mma(u32 d, u64 a, u64 b, u32 shape, u32 a_scales, u32 b_scales,
                                   bool accumulate) {
    if constexpr (Scaling == Tcgen05Scaling::mxfp8) {
        SMF_TCGEN05_SCALED_MMA("mxf8f6f4" SMF_TCGEN05_BLOCK(32, 1));
    } else if constexpr (Scaling == Tcgen05Scaling::mxfp4) {
        SMF_TCGEN05_SCALED_MMA("mxf4" SMF_TCGEN05_BLOCK(32, 2));
    } else {
        SMF_TCGEN05_SCALED_MMA("mxf4nvf4" SMF_TCGEN05_BLOCK(16, 4));
    }
}

// By the thread that issues the products: copies 512 bytes, a tile of 128 rows by 4 scales, to 4 columns of
// every group of 32 lanes. Each block of a pair copies its own.
template <int Blocks = 1>
SMF_DEVICE void tmem_copy_scales(u32 column, u32 source) {
    asm volatile("tcgen05.cp.cta_group::%2.32x128b.warpx4 [%0], %1;" ::"r"(column),
                 "l"(tcgen05_descriptor<16>(source)), "n"(Blocks)
                 : "memory");
}

// Loads and stores are by whole warps, and asynchronous. Inline assembly needs their registers spelled out.
#define SMF_TMEM_LIST_1 "%0"
#define SMF_TMEM_LIST_2 SMF_TMEM_LIST_1 ", %1"
#define SMF_TMEM_LIST_4 SMF_TMEM_LIST_2 ", %2, %3"
#define SMF_TMEM_LIST_8 SMF_TMEM_LIST_4 ", %4, %5, %6, %7"
#define SMF_TMEM_LIST_16 SMF_TMEM_LIST_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define SMF_TMEM_LIST_32                                                                                     \
    SMF_TMEM_LIST_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SMF_TMEM_CELLS_1(AS, I) AS(r[I])
#define SMF_TMEM_CELLS_2(AS, I) SMF_TMEM_CELLS_1(AS, I), SMF_TMEM_CELLS_1(AS, (I) + 1)
#define SMF_TMEM_CELLS_4(AS, I) SMF_TMEM_CELLS_2(AS, I), SMF_TMEM_CELLS_2(AS, (I) + 2)
#define SMF_TMEM_CELLS_8(AS, I) SMF_TMEM_CELLS_4(AS, I), SMF_TMEM_CELLS_4(AS, (I) + 4)
#define SMF_TMEM_CELLS_16(AS, I) SMF_TMEM_CELLS_8(AS, I), SMF_TMEM_CELLS_8(AS, (I) + 8)
#define SMF_TMEM_CELLS_32(AS, I) SMF_TMEM_CELLS_16(AS, I), SMF_TMEM_CELLS_16(AS, (I) + 16)

#define SMF_TMEM_LOAD(SHAPE, N, AS)                                                                          \
    if constexpr (Count == (N)) {                                                                            \
        asm volatile("tcgen05.ld.sync.aligned." SHAPE ".b32 {" SMF_TMEM_LIST_##N "}, [%" #N "];"             \
                     : SMF_TMEM_CELLS_##N(AS, 0)                                                             \
                     : "r"(address)                                                                          \
                     : "memory");                                                                            \
    }
#define SMF_TMEM_STORE(SHAPE, N, AS)                                                                         \
    if constexpr (Count == (N)) {                                                                            \
        asm volatile("tcgen05.st.sync.aligned." SHAPE ".b32 [%" #N "], {" SMF_TMEM_LIST_##N                  \
                     "};" ::SMF_TMEM_CELLS_##N(AS, 0),                                                       \
                     "r"(address)                                                                            \
                     : "memory");                                                                            \
    }
#define SMF_TMEM_BY_LANE(MOVE, AS)                                                                           \
    static_assert(Count > 0 && Count <= 32 && (Count & (Count - 1)) == 0, "no such shape");                  \
    MOVE("32x32b.x1", 1, AS)                                                                                 \
    MOVE("32x32b.x2", 2, AS)                                                                                 \
    MOVE("32x32b.x4", 4, AS)                                                                                 \
    MOVE("32x32b.x8", 8, AS) MOVE("32x32b.x16", 16, AS) MOVE("32x32b.x32", 32, AS)

// Lane t of the warp takes `Count` columns of its lane t of tensor memory.
template <int Count>
SMF_DEVICE void tmem_load(float *r, u32 address) {
    SMF_TMEM_BY_LANE(SMF_TMEM_LOAD, "=f")
}

template <int Count>
SMF_DEVICE void tmem_store(u32 address, const float *r) {
    SMF_TMEM_BY_LANE(SMF_TMEM_STORE, "f")
}

template <int Count>
SMF_DEVICE void tmem_store(u32 address, const u32 *r) {
    SMF_TMEM_BY_LANE(SMF_TMEM_STORE, "r")
}

// Takes 16 lanes by 2 * Count columns, as 16x8 blocks in the layout of ptx/mma.cuh. The address may name the
// second 16 of the warp's lanes.
template <int Count>
SMF_DEVICE void tmem_load_blocks(float *r, u32 address) {
    static_assert(Count == 4 || Count == 8 || Count == 16 || Count == 32, "no such shape");
    SMF_TMEM_LOAD("16x256b.x1", 4, "=f")
    SMF_TMEM_LOAD("16x256b.x2", 8, "=f")
    SMF_TMEM_LOAD("16x256b.x4", 16, "=f")
    SMF_TMEM_LOAD("16x256b.x8", 32, "=f")
}

// The reverse of tmem_load_blocks.
template <int Count>
SMF_DEVICE void tmem_store_blocks(u32 address, const float *r) {
    static_assert(Count == 32, "no such shape");
    SMF_TMEM_STORE("16x256b.x8", 32, "f")
}

// Fills 16 lanes by 2 * Count columns from A operands of ptx/mma.cuh, as tcgen05_mma_from_tmem reads them.
template <int Count>
SMF_DEVICE void tmem_store_operands(u32 address, const u32 *r) {
    static_assert(Count == 32, "no such shape");
    SMF_TMEM_STORE("16x128b.x16", 32, "r")
}

// Waits for all of this thread's loads, and keeps the compiler from using `loaded` any earlier.
template <int Count>
SMF_DEVICE void tmem_wait_for_loads(float (&loaded)[Count]) {
    asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        asm volatile("" : "+f"(loaded[i])::"memory");
    }
}

SMF_DEVICE void tmem_wait_for_stores() {
    asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory");
}

} // namespace smf
