// Single instructions, with answers worked out from the PTX ISA.
#include "sim/harness.h"

typedef struct example {
    const char *text; // leaves its answer in %r0, %rd0, %h0 or %p0, whichever it names first
    uint64_t answer;
} example;

static const char *store_for(const char *text) {
    static const char *const stores[][2] = {
        {"%rd0", "st.global.u64 [%data], %rd0;"},
        {"%r0", "st.global.v2.u32 [%data], {%r0, 0};"},
        {"%h0", "cvt.u64.u16 %rd0, %h0; st.global.u64 [%data], %rd0;"},
        {"%p0", "selp.u64 %rd0, 1, 0, %p0; st.global.u64 [%data], %rd0;"}};
    size_t kind = 0;
    while (kind + 1 < SIM_COUNT_OF(stores) && !strstr(text, stores[kind][0])) {
        kind++;
    }
    return stores[kind][1];
}

static void check(const example *examples, size_t count, const char *target) {
    for (size_t i = 0; i < count; i++) {
        const uint32_t *data =
            run_for_data((trial){test_text("%s;\n%s", examples[i].text, store_for(examples[i].text)),
                                 .threads = 1, .target = target});
        unsigned long long got = data[0] | (uint64_t)data[1] << 32;
        cr_expect_eq(got, examples[i].answer, "%s gives 0x%llx", examples[i].text, got);
    }
}

#define EXAMPLES(name, ...) EXAMPLES_ON(NULL, name, __VA_ARGS__)
#define EXAMPLES_ON(target, name, ...)                                                                       \
    Test(instructions, name) {                                                                               \
        static const example examples[] = {__VA_ARGS__};                                                     \
        check(examples, SIM_COUNT_OF(examples), target);                                                     \
    }

// clang-format off
EXAMPLES(integers,
    {"add.s16 %h0, 0x7fff, 0x8002", 1}, {"sub.u64 %rd0, 1, 2", UINT64_MAX},
    {"mul.hi.s32 %r0, -2, 3", 0xffffffff}, {"mul.hi.u32 %r0, -2, 3", 2}, {"mul.hi.u64 %rd0, -1, -1", UINT64_MAX - 1},
    {"mul.hi.s64 %rd0, -1, -1", 0}, {"mul.wide.s32 %rd0, -2, 3", (uint64_t)-6}, {"mul.wide.u32 %rd0, -2, 3", 0x2fffffffa},
    {"mul.wide.s16 %r0, -2, 3", 0xfffffffa}, {"mad.wide.s32 %rd0, -2, 3, 0x100000000", 0xfffffffa},
    {"mad.hi.u32 %r0, 0x80000000, 6, 1", 4}, {"mul24.lo.s32 %r0, 0x1ffffff, 2", 0xfffffffe}, {"mul24.hi.u32 %r0, 0xffffff, 0x100", 0xffff},
    {"div.s32 %r0, -7, 2", 0xfffffffd}, {"rem.s32 %r0, -7, 2", 0xffffffff}, {"div.u64 %rd0, -1, 16", UINT64_MAX / 16},
    {"div.s64 %rd0, 0x8000000000000000, -1", 0x8000000000000000}, {"div.u32 %r0, 1, 0", 0xffffffff},
    {"min.s32 %r0, -1, 1", 0xffffffff}, {"min.u32 %r0, -1, 1", 1}, {"max.s16 %h0, -1, 1", 1}, {"abs.s32 %r0, -5", 5},
    {"sad.s32 %r0, -1, 4, 10", 15})

EXAMPLES(bits,
    {"shl.b32 %r0, 1, 32", 0}, {"shl.b64 %rd0, 1, 40", 0x10000000000}, {"shl.b16 %h0, 0x101, 8", 0x100},
    {"shr.s32 %r0, -8, 100", 0xffffffff}, {"shr.u32 %r0, -8, 32", 0}, {"shr.s16 %h0, 0x8000, 4", 0xf800}, {"shr.s64 %rd0, -8, 1", (uint64_t)-4},
    {"shf.l.wrap.b32 %r0, 0x12345678, 0x9abcdef0, 36", 0xabcdef01}, {"shf.r.clamp.b32 %r0, 0x12345678, 0x9abcdef0, 36", 0x9abcdef0},
    {"bfe.u32 %r0, 0xabcd, 4, 8", 0xbc}, {"bfe.s32 %r0, 0xabcd, 4, 8", 0xffffffbc}, {"bfe.s32 %r0, 0x80000000, 28, 8", 0xfffffff8},
    {"bfe.u32 %r0, -1, 4, 0", 0}, {"bfi.b32 %r0, 0xfff, 0x1234, 4, 8", 0x1ff4},
    {"popc.b64 %r0, 0xf00000000f", 8}, {"clz.b32 %r0, 0", 32}, {"clz.b64 %r0, 1", 63}, {"brev.b32 %r0, 6", 0x60000000},
    {"bfind.u32 %r0, 0", 0xffffffff}, {"bfind.s32 %r0, -9", 3}, {"bfind.shiftamt.u32 %r0, 16", 27}, {"cnot.b32 %r0, 0", 1},
    {"prmt.b32 %r0, 0x83221100, 0x77665544, 0xb740", 0xff774400}, {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
    {"mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b64 %rd0, {%h1, %h2, %h2, %h1}", 0x1000200020001},
    {"mov.b64 %rd1, 0x500000007; mov.b64 {_, %r0}, %rd1", 5})

EXAMPLES(floats,
    {"add.rz.f32 %r0, 0f3f800000, 0f33ffffff", 0x3f800000}, {"add.rp.f32 %r0, 0f3f800000, 0f00000001", 0x3f800001},
    {"add.rm.f32 %r0, 1.0, -1.0", 0x80000000}, {"fma.rn.f32 %r0, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000},
    {"fma.rm.f32 %r0, 1.0, 1.0, 0f80000001", 0x3f7fffff}, {"mul.rn.f32 %r0, 0f00000001, 1.0", 1}, {"mul.rn.ftz.f32 %r0, 0f80000001, 1.0", 0x80000000},
    {"mul.rz.f32 %r0, 0f7f7fffff, 2.0", 0x7f7fffff}, {"mul.rn.f32 %r0, 0f7f800000, 0.0", 0x7fffffff}, {"add.rn.sat.f32 %r0, 0.75, 0.75", 0x3f800000},
    {"max.f32 %r0, 0fffc00000, -2.0", 0xc0000000}, {"min.f32 %r0, 2.0, 0f7fffffff", 0x40000000}, {"max.NaN.f32 %r0, 0fffc00000, 2.0", 0x7fffffff},
    {"max.f32 %r0, 0f80000000, 0f00000000", 0}, {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000}, {"min.ftz.f32 %r0, 0f00000000, 0f80000001", 0x80000000},
    {"div.approx.f32 %r0, 0f7f000000, 0fff000000", 0x80000000}, {"div.full.f32 %r0, 0f7f000000, 0fff000000", 0xbf800000},
    {"div.rn.f32 %r0, 1.0, 3.0", 0x3eaaaaab}, {"div.rz.f32 %r0, 1.0, 3.0", 0x3eaaaaaa}, {"sqrt.rn.f32 %r0, 2.0", 0x3fb504f3},
    {"ex2.approx.ftz.f32 %r0, 0.0", 0x3f800000}, {"ex2.approx.ftz.f32 %r0, 0.5", 0x3fb504f3}, {"ex2.approx.ftz.f32 %r0, 0fff800000", 0},
    {"ex2.approx.ftz.f32 %r0, -127.0", 0}, {"ex2.approx.f32 %r0, -127.0", 0x400000}, {"ex2.approx.ftz.f32 %r0, 128.0", 0x7f800000},
    {"ex2.approx.ftz.f32 %r0, 0f7fc00000", 0x7fffffff}, {"lg2.approx.f32 %r0, 8.0", 0x40400000}, {"rcp.approx.ftz.f32 %r0, 0f80000001", 0xff800000},
    {"tanh.approx.f32 %r0, 0f7f800000", 0x3f800000}, {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
    {"fma.rn.f64 %rd0, 0d3ff0000000000001, 0d3ff0000000000001, 0dbff0000000000002", 0x3970000000000000},
    {"mov.b32 %r1, 0x3c004000; add.rn.f16x2 %r0, %r1, %r1", 0x40004400},
    /* Ties that a tiny addend breaks, subnormals, signed zeros, and NaN. */
    {"mov.b32 %r1, 0x3fc03fc0; mov.b32 %r2, 0x3f813f81; mov.b32 %r3, 0x80010000; fma.rn.bf16x2 %r0, %r1, %r2, %r3", 0x3fc13fc2},
    {"mov.b32 %r1, 0x3e003e00; mov.b32 %r2, 0x3c013c01; mov.b32 %r3, 0x80010000; fma.rn.f16x2 %r0, %r1, %r2, %r3", 0x3e013e02},
    {"mov.b32 %r1, 0x80000010; mov.b32 %r2, 0x7b007b00; mov.b32 %r3, 0x80008000; fma.rn.bf16x2 %r0, %r1, %r2, %r3", 0x80003a80},
    {"mov.b32 %r1, 0x7c000003; mov.b32 %r2, 0x00003800; mov.b32 %r3, 0; fma.rn.f16x2 %r0, %r1, %r2, %r3", 0x7fff0002},
    {"mov.b16 %h1, 0x3f88; mov.b16 %h2, 0x0001; fma.rn.bf16 %h0, %h1, %h1, %h2", 0x3f91})

EXAMPLES(conversions,
    {"cvt.s32.s8 %r0, 0x80", 0xffffff80}, {"cvt.u64.s32 %rd0, -1", UINT64_MAX}, {"cvt.sat.u8.s32 %r0, 300", 255}, {"cvt.sat.u8.s32 %r0, -3", 0},
    {"cvt.sat.s8.s32 %r0, -300", 0xffffff80}, {"cvt.rn.f32.u32 %r0, 0xffffffff", 0x4f800000}, {"cvt.rz.f32.u32 %r0, 0xffffffff", 0x4f7fffff},
    {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001}, {"cvt.rzi.s32.f32 %r0, -2.7", 0xfffffffe}, {"cvt.rni.s32.f32 %r0, 2.5", 2},
    {"cvt.rmi.f32.f32 %r0, -0.5", 0xbf800000}, {"cvt.rzi.u32.f32 %r0, 1e20", 0xffffffff}, {"cvt.rzi.s32.f32 %r0, 0f7fc00000", 0},
    {"cvt.rn.f16.f32 %h0, 65520.0", 0x7c00}, {"cvt.rz.f16.f32 %h0, 1e9", 0x7bff}, {"cvt.rn.f16.f32 %h0, 0f33000001", 1},
    {"cvt.rn.bf16.f32 %h0, 0f3f808000", 0x3f80}, {"cvt.rn.bf16.f32 %h0, 0fffc00000", 0x7fff}, {"cvt.rn.bf16x2.f32 %r0, 1.0, -2.0", 0x3f80c000},
    {"cvt.rn.relu.f16x2.f32 %r0, 1.0, -2.0", 0x3c000000}, {"mov.b16 %h1, 1; cvt.f32.f16 %r0, %h1", 0x33800000}, {"cvt.f64.f32 %rd0, 1.5", 0x3ff8000000000000},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0", 0x7eb8}, {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7f800000, 0f7fc00000", 0x7b7f},
    {"mov.b16 %h1, 0x7e01; cvt.rn.f16x2.e4m3x2 %r0, %h1", 0x5f001800})

#define TO_FP4(a, b) ".reg .b8 byte; cvt.rn.satfinite.e2m1x2.f32 byte, " a ", " b "; cvt.u32.u8 %r0, byte"
EXAMPLES_ON("sm_120f", blackwell_conversions,
    {TO_FP4("2.5", "-0.25"), 0x48}, {TO_FP4("5.0", "0.75"), 0x62}, {TO_FP4("-1e9", "0fffc00000"), 0xf7},
    {".reg .b8 byte; cvt.u8.u32 byte, 0xf1; cvt.rn.f16x2.e2m1x2 %r0, byte", 0xc6003800},
    {".reg .b8 byte; cvt.u8.u32 byte, 0xf1; cvt.rn.relu.f16x2.e2m1x2 %r0, byte", 0x3800},
    {"cvt.rn.satfinite.e2m3x2.f32 %h0, 100.0, -0.125", 0x1f21}, {"cvt.rn.satfinite.e3m2x2.f32 %h0, 26.0, 0f7fc00000", 0x1e1f},
    {"mov.b16 %h1, 0x1f21; cvt.rn.f16x2.e2m3x2 %r0, %h1", 0x4780b000}, {"mov.b16 %h1, 0x1f01; cvt.rn.f16x2.e3m2x2 %r0, %h1", 0x4f002c00},
    {"cvt.rz.satfinite.ue8m0x2.f32 %h0, 3.0, -1.0", 0x807f}, {"cvt.rp.satfinite.ue8m0x2.f32 %h0, 3.0, 2.0", 0x8180},
    {"cvt.rp.satfinite.ue8m0x2.f32 %h0, 0f7f7fffff, 0f7fc00000", 0xfeff}, {"cvt.rp.ue8m0x2.f32 %h0, 0f7f7fffff, 0.0", 0xff00},
    {"cvt.rp.ue8m0x2.f32 %h0, 0f00400000, 0f00400001", 1}, {"mov.b32 %r1, 0x7f803fc0; cvt.rp.satfinite.ue8m0x2.bf16x2 %h0, %r1", 0xfe80},
    {"mov.b16 %h1, 0x0080; cvt.rn.bf16x2.ue8m0x2 %r0, %h1", 0x00404000}, {"mov.b16 %h1, 0xff7f; cvt.rn.bf16x2.ue8m0x2 %r0, %h1", 0x7fff3f80})

EXAMPLES(comparisons,
    {"setp.lt.s32 %p0, -1, 0", 1}, {"setp.lt.u32 %p0, -1, 0", 0}, {"setp.hs.u64 %p0, -1, 0", 1}, {"setp.gt.s16 %p0, 0x8000, 0", 0},
    {"setp.ne.f32 %p0, 0f7fc00000, 1.0", 0}, {"setp.neu.f32 %p0, 0f7fc00000, 1.0", 1}, {"setp.nan.f64 %p0, 1.0, 1.0", 0},
    {"setp.eq.f32 %p0, 0f80000000, 0.0", 1}, {"setp.gt.ftz.f32 %p0, 0f00000001, 0.0", 0},
    {"mov.pred %p2, 0; setp.eq.or.s32 %p1|%p0, 1, 1, !%p2", 1}, {"mov.pred %p2, 1; setp.eq.and.s32 %p1|%p0, 1, 1, %p2", 0},
    {"set.lt.f32.s32 %r0, 1, 2", 0x3f800000}, {"testp.subnormal.f32 %p0, 0f00000001", 1}, {"isspacep.global %p0, %data", 1})

EXAMPLES(memory,
    {"st.shared.u8 [%s], 0x80; ld.shared.s8 %r0, [%s]", 0xffffff80}, {"ld.global.nc.L1::no_allocate.u32 %rd0, [%data+20]", 5},
    {"cvta.shared.u64 %rd1, dynamic; st.u32 [%rd1+4], 9; ld.shared.u32 %r0, [dynamic+4]", 9},
    {".local .align 8 .b8 depot[16]; cvta.local.u64 %rd1, depot; st.u64 [%rd1+8], -2; ld.local.u64 %rd0, [depot+8]", UINT64_MAX - 1},
    {"createpolicy.fractional.L2::evict_first.b64 %rd1, 1.0; ld.global.L2::cache_hint.v2.u32 {%r1, %r0}, [%data+8], %rd1", 3},
    {"atom.global.add.u32 %r0, [%data+28], 5", 7}, {"red.global.max.s32 [%data+28], -1; ld.global.u32 %r0, [%data+28]", 7},
    {"atom.global.cas.b32 %r1, [%data+28], 7, 1; atom.global.cas.b32 %r0, [%data+28], 7, 2", 1},
    {"atom.inc.u32 %r1, [%data+28], 7; ld.u32 %r0, [%data+28]", 0},
    {"st.shared.f32 [%s], 1.0; red.shared.add.f32 [%s], 2.0; ld.shared.u32 %r0, [%s]", 0x40400000},
    {"cp.async.cg.shared.global [%s], [%data+16], 16, 5; cp.async.wait_all; ld.shared.u64 %rd0, [%s]", 0x500000004})
// clang-format on

static void check_lanes(const char *text, unsigned lane, uint32_t answer) {
    uint32_t got = run_for_data((trial){.body = test_text("%s; st.global.u32 [%%slot], %%r0;", text)})[lane];
    cr_expect_eq(got, answer, "%s gives 0x%x in lane %u", text, got, lane);
}

Test(instructions, across_a_warp) {
    check_lanes("shfl.sync.up.b32 %r0, %t, 3, 0, -1", 5, 2);
    check_lanes("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1", 10, 10);
    check_lanes("shfl.sync.down.b32 %r1|%p1, %t, 3, 0x181f, -1; selp.u32 %r0, %r1, 99, %p1", 13, 99);
    check_lanes("shfl.sync.idx.b32 %r0, %t, 2, 0x181f, -1", 21, 18);
    check_lanes("shfl.sync.bfly.b32 %r0, %t, 17, 31, -1", 3, 18);
    check_lanes("setp.lt.u32 %p1, %t, 5; vote.sync.ballot.b32 %r0, !%p1, -1", 0, 0xffffffe0);
    check_lanes("setp.lt.u32 %p1, %t, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p1; vote.sync.all.pred %p2, "
                "%p1, %r1; selp.u32 %r0, 1, 0, %p2",
                3, 1);
    check_lanes("redux.sync.add.u32 %r0, %t, -1", 7, 496);
    check_lanes("sub.s32 %r1, %t, 4; redux.sync.min.s32 %r0, %r1, -1", 7, (uint32_t)-4);
    check_lanes("and.b32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1", 1, 0x22222222);
    check_lanes("elect.sync _|%p1, -1; vote.sync.ballot.b32 %r0, %p1, -1", 9, 1);
    check_lanes("setp.lt.u32 %p1, %t, 5; bar.red.popc.u32 %r0, 0, %p1", 9, 5);
    check_lanes("mov.u32 %r0, %lanemask_le", 3, 15);
}

Test(instructions, lanes_meet_again_after_loops_and_distant_blocks) {
    check_lanes("mov.u32 %r1, 0; loop: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, %t; @%p1 bra loop; "
                "activemask.b32 %r0",
                0, UINT32_MAX);
    check_lanes("setp.lt.u32 %p1, %t, 4; @%p1 bra cold; join: activemask.b32 %r0; bra end; cold: bra join; "
                "end: mov.u32 %r1, 0",
                9, UINT32_MAX);
    check_lanes(
        "setp.lt.u32 %p1, %t, 4; mov.u32 %r0, 0; @!%p1 bra end; activemask.b32 %r0; end: mov.u32 %r1, 0", 2,
        15);
}

Test(instructions, an_indexed_branch_parts_the_lanes) {
    const char *text =
        "list: .branchtargets one, two, one; rem.u32 %r1, %t, 4; setp.ne.u32 %p1, %r1, 3; mov.u32 %r0, 0;"
        "@%p1 brx.idx %r1, list; add.u32 %r0, %r0, 100; one: add.u32 %r0, %r0, 10; two: add.u32 %r0, %r0, 1";
    const uint32_t answers[] = {11, 1, 11, 111};
    for (unsigned lane = 4; lane < 8; lane++) {
        check_lanes(text, lane, answers[lane % 4]);
    }
}

Test(instructions, a_look_at_an_mbarrier_does_not_block_for_good) {
    check_lanes(INIT_MBARRIER(1) "bar.sync 0; mbarrier.test_wait.parity.shared.b64 %p1, " MBARRIER
                                 ", 0; selp.u32 %r0, 1, 2, %p1",
                0, 2);
}

Test(instructions, atomics_of_many_blocks_add_up) {
    cr_assert_eq(run_for_data((trial){"red.global.add.u32 [%data], 1;", .threads = 256, .blocks = 64,
                                      .workers = 4})[0],
                 256 * 64);
}

Test(instructions, extremes_of_three) {
    const uint32_t *data =
        run_for_data((trial){"max.f32 %f0, 1.0, 0f7fffffff, 2.0; min.f32 %f1, 0f00000000, 1.0, 0f80000000; "
                             "max.NaN.f32 %f2, 1.0, 2.0, 0f7fc00000;"
                             "max.f32 %f3, 1.0, 4.0, 2.0; st.global.v4.f32 [%data], {%f0, %f1, %f2, %f3};",
                             .target = "sm_100"});
    cr_assert_arr_eq(data, ((uint32_t[]){0x40000000, 0x80000000, 0x7fffffff, 0x40800000}), 4 * sizeof *data);
}
