// Forms that the conformance cases do not have: their layouts, as the PTX ISA describes them.
#include "sim/harness.h"

#include "support/format.h"

// Copies the first 256 words of shared memory to words 2048 and up of the data.
#define SHOW_SHARED                                                                                          \
    "\nmul.wide.u32 %rd1, %t, 4; add.u64 %rd1, %rd1, %data; ld.shared.u32 %r1, [%own]; st.global.u32 "       \
    "[%rd1+8192], %r1;"
#define LOAD_BOX(x, y) INIT_MBARRIER(1) "bar.sync 0;" EXPECT_BYTES(1024) TMA_LOAD(x, y) ";" AWAIT_MBARRIER(0)
enum {
    SHOWN = 2048
};

// Where word `column` of row `row` lies in a tile with the 128-byte swizzle.
static unsigned swizzled(unsigned row, unsigned column) {
    return 32 * row + 4 * (column / 4 ^ row) + column % 4;
}

Test(copies, a_box_over_the_edge_is_filled_with_zeros) {
    const uint32_t *data = run_for_data((trial){LOAD_BOX(40, -3) SHOW_SHARED, .threads = 256});
    for (unsigned i = 0; i < 256; i++) {
        unsigned row = i / 32;
        unsigned column = i % 32;
        cr_assert_eq(data[SHOWN + swizzled(row, column)],
                     row >= 3 && column < 24 ? 64 * (row - 3) + 40 + column : 0);
    }
}

Test(copies, a_tensor_store_is_clipped_to_the_tensor) {
    const uint32_t *data = run_for_data((trial){
        .body = LOAD_BOX(0, 0) TMA_STORE(48, 60) "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"});
    for (unsigned i = 0; i < DATA_WORDS; i++) {
        cr_assert_eq(data[i], i / 64 >= 60 && i % 64 >= 48 ? i - 60 * 64 - 48 : i);
    }
}

static void make_five_dimensions(CUtensorMap *map, CUdeviceptr data) {
    ASSERT_CU(cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 5, (void *)data,
                                     (cuuint64_t[]){8, 8, 2, 4, 4}, (cuuint64_t[]){32, 256, 512, 2048},
                                     (cuuint32_t[]){4, 4, 1, 2, 2}, (cuuint32_t[]){1, 2, 1, 1, 1}, 0, 0, 0,
                                     0));
}

Test(copies, five_dimensions_with_steps_and_no_swizzle) {
    const char *body = INIT_MBARRIER(1) "bar.sync 0;" EXPECT_BYTES(
        128) "@%p7 cp.async.bulk.tensor.5d.shared::cta.global.tile.mbarrier::complete_tx::bytes [%s], [%map, "
             "{4, 1, 1, 2, 1}], " MBARRIER ";" AWAIT_MBARRIER(0) SHOW_SHARED;
    const uint32_t *data = run_for_data((trial){body, .make_map = make_five_dimensions});
    for (unsigned i = 0; i < 32; i++) {
        cr_assert_eq(data[SHOWN + i],
                     4 + i % 4 + 8 * (1 + 2 * (i / 4 % 2)) + 64 + 128 * (2 + i / 8 % 2) + 512 * (1 + i / 16));
    }
}

Test(copies, plain_bulk_copies_go_both_ways) {
    const char *body = INIT_MBARRIER(1)
        EXPECT_BYTES(64) "@!%p7 ret; cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], "
                         "[%data+16], 64, " MBARRIER ";" AWAIT_MBARRIER(
                             0) "cp.async.bulk.global.shared::cta.bulk_group [%data+400], [%s+16], 32; "
                                "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    const uint32_t *data = run_for_data((trial){.body = body});
    cr_assert(data[99] == 99 && data[100] == 8 && data[107] == 15 && data[108] == 108);
}

Test(copies, a_multicast_feeds_both_blocks_and_reads_once) {
    const char *body = INIT_MBARRIER(1) EXPECT_BYTES(1024) CLUSTER_SYNC
        "mov.u32 %r2, %cluster_ctarank; setp.eq.and.u32 %p1, %r2, 1, %p7; mov.b16 %h1, 3;"
        "@%p1 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%s], [%map, {0, 1}], " MBARRIER
        ", %h1;" AWAIT_MBARRIER(0) "mad.wide.u32 %data, %r2, 128, %data;" SHOW_SHARED CLUSTER_SYNC;
    const uint32_t *data = run_for_data((trial){body, .blocks = 2, .cluster = 2});
    cr_assert(data[SHOWN + 5] == 69 && data[SHOWN + 32 + 5] == 69);
    cr_assert_eq(smf_sim_launch_at(0)->total.global_read_bytes, 1024);
    cr_assert_eq(smf_sim_launch_at(0)->traffic[0].read_bytes, 1024);
}

Test(copies, a_remote_arrival_publishes_remote_stores) {
    const char *body = INIT_MBARRIER(32) CLUSTER_SYNC
        "mov.u32 %r2, %cluster_ctarank; xor.b32 %r3, %r2, 1; mapa.shared::cluster.u32 %r4, %own, %r3; "
        "mapa.shared::cluster.u32 %r5, %s, %r3;"
        "st.shared::cluster.u32 [%r4], %r2; mbarrier.arrive.release.cluster.shared::cluster.b64 _, "
        "[%r5+8184];" AWAIT_MBARRIER(0) "mad.wide.u32 %data, %r2, 128, %data;" SHOW_SHARED CLUSTER_SYNC;
    const uint32_t *data = run_for_data((trial){body, .blocks = 2, .cluster = 2});
    cr_assert(data[SHOWN] == 1 && data[SHOWN + 32] == 0);
}

// Each lane's register holds the 16-bit numbers 2t and 2t + 1: the matrix 0..63, row by row.
#define COUNTING_MATRIX "mad.lo.u32 %r1, %t, 0x20002, 0x10000; mad.lo.u32 %r3, %t, 16, %s;"

static void assert_transposed(const char *body) {
    const uint32_t *data =
        run_for_data((trial){.body = test_text("%s%s st.global.u32 [%%slot], %%r2;", COUNTING_MATRIX, body)});
    for (unsigned lane = 0; lane < 32; lane++) {
        unsigned first = 16 * (lane % 4) + lane / 4;
        cr_assert_eq(data[lane], first | (first + 8) << 16, "%s", body);
    }
}

Test(copies, matrices_are_transposed_on_request) {
    assert_transposed("movmatrix.sync.aligned.m8n8.trans.b16 %r2, %r1;");
    assert_transposed(
        "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r3], {%r1}; ld.shared.u32 %r2, [%own];");
    assert_transposed("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r3], {%t, %r1}; "
                      "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r4, %r2}, [%r3];");
}

static int a_at(unsigned m, unsigned k) {
    return (int)((m * 7 + k * 3) % 11) - 5;
}

static int b_at(unsigned n, unsigned k) {
    return (int)((n * 5 + k * k) % 7) - 3;
}

// Unswizzled 8x8 matrices: the next along K is 128 bytes on, the next along M or N 256.
static void place_tile(uint16_t *tile, unsigned extent, int (*value)(unsigned, unsigned), bool transposed) {
    for (unsigned i = 0; i < extent * 16; i++) {
        unsigned mn = i / 16;
        unsigned k = i % 16;
        unsigned within = transposed ? k % 8 * 8 + mn % 8 : mn % 8 * 8 + k % 8;
        tile[mn / 8 * 128 + k / 8 * 64 + within] =
            (uint16_t)sim_format_encode(&sim_f16, value(mn, k), SIM_TO_NEAREST, false);
    }
}

static void assert_unswizzled_product(bool transposed, int scale) {
    static union {
        uint32_t words[DATA_WORDS];
        uint16_t halves[2 * DATA_WORDS];
    } input;
    place_tile(input.halves, 64, a_at, transposed);
    place_tile(input.halves + 1024, 16, b_at, transposed);
    const char *body = test_text(
        "%s%d, 1, %d, %d;%s",
        INIT_MBARRIER(1) "bar.sync 0;" EXPECT_BYTES(
            2560) "@%p7 cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%data], "
                  "2560, " MBARRIER
                  ";" AWAIT_MBARRIER(0) "wgmma.fence.sync.aligned;"
                                        "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%f0, %f1, %f2, "
                                        "%f3, %f4, %f5, %f6, %f7}, 0x1000080040, 0x10000800c0, 0, ",
        scale, transposed, transposed,
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; mad.wide.u32 %rd1, %t, 32, %data;"
        "st.global.v4.f32 [%rd1+8192], {%f0, %f1, %f2, %f3}; st.global.v4.f32 [%rd1+8208], {%f4, %f5, %f6, "
        "%f7};");
    const uint32_t *data = run_for_data((trial){body, .threads = 128, .input = input.words});
    for (unsigned i = 0; i < 128 * 8; i++) {
        unsigned thread = i / 8;
        unsigned m = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8;
        unsigned n = i / 4 % 2 * 8 + thread % 4 * 2 + i % 2;
        int sum = 0;
        for (unsigned k = 0; k < 16; k++) {
            sum += scale * a_at(m, k) * b_at(n, k);
        }
        cr_assert_eq(sim_format_decode(&sim_f32, data[SHOWN + i]), sum);
    }
}

Test(copies, wgmma_reads_unswizzled_tiles) {
    assert_unswizzled_product(false, 1);
    assert_unswizzled_product(true, -1);
}

Test(copies, a_blocks_own_shared_addresses_carry_its_rank) {
    const char *body = ".shared .b32 word; mov.u32 %r1, %cluster_ctarank; mad.wide.u32 %rd1, %r1, 8, %data; "
                       "mov.u32 %r2, word;"
                       "shr.u32 %r2, %r2, 24; shr.u32 %r3, %s, 24; st.global.v2.u32 [%rd1], {%r2, %r3};";
    const uint32_t *data = run_for_data((trial){body, .blocks = 4, .cluster = 4});
    for (unsigned i = 0; i < 8; i++) {
        cr_assert_eq(data[i], i / 2);
    }
}

// Block 1 feeds blocks 1 and 3, and each one's even neighbour learns of it.
Test(copies, a_multicast_for_pairs_signals_the_blocks_of_the_mbarriers_parity) {
    const char *body = INIT_MBARRIER(1) CLUSTER_SYNC
        "mov.u32 %r2, %cluster_ctarank; setp.eq.and.u32 %p1, %r2, 1, %p7; and.b32 %r3, %s, 0xfeffffff; "
        "mov.b16 %h1, 10;"
        "@%p1 "
        "cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::"
        "cluster "
        "[%s], [%map, {0, 1}], [%r3+8184], %h1; setp.ne.u32 %p2, %r3, %s; @%p2 bra odd;" EXPECT_BYTES(1024)
            AWAIT_MBARRIER(0) "odd:" CLUSTER_SYNC "mad.wide.u32 %data, %r2, 128, %data;" SHOW_SHARED;
    const uint32_t *data = run_for_data((trial){body, .blocks = 4, .cluster = 4, .target = "sm_100f"});
    for (unsigned block = 0; block < 4; block++) {
        cr_assert_eq(data[SHOWN + 32 * block + 5], block % 2 ? 69 : UINT32_MAX);
    }
}

static const uint32_t *counting_bytes(void) {
    static uint32_t words[DATA_WORDS];
    for (unsigned i = 0; i < sizeof words; i++) {
        ((uint8_t *)words)[i] = (uint8_t)(i % 251);
    }
    return words;
}

static struct {
    int type, swizzle; // as cuda.h numbers them from 12.8 on
    uint32_t box;
} narrow_map;

// Rows of 256 values, 256 bytes apart.
static CUresult encode_narrow_map(CUtensorMap *map, CUdeviceptr data) {
    return cuTensorMapEncodeTiled(map, (CUtensorMapDataType)narrow_map.type, 2, (void *)data,
                                  (cuuint64_t[]){256, 7}, (cuuint64_t[]){256},
                                  (cuuint32_t[]){narrow_map.box, 8}, (cuuint32_t[]){1, 1}, 0,
                                  (CUtensorMapSwizzle)narrow_map.swizzle, 0, 0);
}

static void make_narrow_map(CUtensorMap *map, CUdeviceptr data) {
    ASSERT_CU(encode_narrow_map(map, data));
}

// Each 16 bytes of the box's 128-byte rows hold `held` bytes of the tensor, and the mbarrier counts only
// those.
static void assert_narrow_box(unsigned first_value, unsigned first_byte, unsigned held, unsigned atom) {
    const char *body = test_text(
        "%s %u; %s {%u, 0}], %s",
        INIT_MBARRIER(1) "bar.sync 0; @%p7 mbarrier.arrive.expect_tx.shared.b64 _, " MBARRIER ",", 64 * held,
        "@%p7 cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%map,",
        first_value, MBARRIER ";" AWAIT_MBARRIER(0) SHOW_SHARED);
    const uint8_t *shown =
        (const uint8_t *)(SHOWN +
                          run_for_data((trial){body, .threads = 256, .target = "sm_100a",
                                               .input = counting_bytes(), .make_map = make_narrow_map}));
    for (unsigned i = 0; i < 1024; i++) {
        unsigned row = i / 128;
        unsigned at = i % 128 ^ row * atom % 128;
        unsigned wanted = row == 7 ? 0 : (256 * row + first_byte + at / 16 * held + at % 16) % 251;
        cr_assert_eq(shown[i], at % 16 < held ? wanted : SMF_SIM_POISON, "type %d, byte %u", narrow_map.type,
                     i);
    }
}

Test(copies, fp4_and_fp6_are_packed_or_padded) {
    narrow_map.swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
    narrow_map.type = 13, narrow_map.box = 256;
    assert_narrow_box(0, 0, 16, 16);
    narrow_map.type = 14, narrow_map.box = 128;
    assert_narrow_box(128, 64, 8, 16);
    narrow_map.type = 15, narrow_map.swizzle = 4;
    assert_narrow_box(128, 96, 12, 32);

    _Alignas(128) CUtensorMap map;
    ASSERT_CU_FAILS(encode_narrow_map(&map, 16), CUDA_ERROR_INVALID_VALUE, "multiples of 32");
    narrow_map.box = 64;
    ASSERT_CU_FAILS(encode_narrow_map(&map, 256), CUDA_ERROR_INVALID_VALUE, "a box of 128");
    start_device("h100");
    ASSERT_CU_FAILS(encode_narrow_map(&map, 256), CUDA_ERROR_INVALID_VALUE, "this device lacks");
}

// Shared memory holds the bytes 0, 1, 2…, in rows of 16.
static const uint8_t *loaded_bytes(const char *load) {
    const char *body = test_text("%s ldmatrix.sync.aligned.%s, [%%r3]; %s",
                                 "ld.global.u32 %r1, [%slot]; st.shared.u32 [%own], %r1; bar.sync 0; and.b32 "
                                 "%r3, %t, 15; mad.lo.u32 %r3, %r3, 16, %s;",
                                 load, "st.global.u32 [%slot+8192], %r1; st.global.u32 [%slot+8448], %r2;");
    return (const uint8_t *)(SHOWN + run_for_data((trial){body, .threads = 64, .target = "sm_120a",
                                                          .input = counting_bytes()}));
}

Test(copies, ldmatrix_transposes_bytes_and_spreads_fp4) {
    const uint8_t *bytes = loaded_bytes("m16n16.x1.trans.shared.b8 {%r1, %r2}");
    for (unsigned i = 0; i < 128; i++) {
        cr_assert(bytes[i] == (i % 16 * 16 + i / 16) % 251 &&
                  bytes[256 + i] == (i % 16 * 16 + i / 16 + 8) % 251);
    }
    bytes = loaded_bytes("m8n16.x1.shared.b8x16.b4x16_p64 {%r1}");
    for (unsigned i = 0; i < 128; i++) {
        cr_assert_eq(bytes[i], (i / 16 * 16 + i % 16 / 2) >> i % 2 * 4 & 15);
    }
}
