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
