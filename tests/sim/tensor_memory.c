// Tensor memory: what a kernel may not do with it (see assert_caught), and how ld and st lay out their
// values.
#include "sim/harness.h"

#define HAZARD(name, code, message_part, ...)                                                                \
    Test(tensor_memory, name) {                                                                              \
        assert_caught((trial){.target = "sm_100a", .threads = 128, __VA_ARGS__}, CUDA_ERROR_##code,          \
                      message_part);                                                                         \
    }

// clang-format off
// After START, %r10 is an allocation of 64 columns and %r11 has the warp's lanes in it. %p5 is the first warp, %p7 its
// first thread, and %rd7 describes a matrix at the start of shared memory.
#define ALLOC(group, columns) "@%p5 tcgen05.alloc.cta_group::" #group ".sync.aligned.shared::cta.b32 [%s+8176], " columns ";"
#define DEALLOC(group) "@%p5 tcgen05.dealloc.cta_group::" #group ".sync.aligned.b32 %r10, 64;"
#define FIRST_WARP "setp.lt.u32 %p5, %t, 32;"
#define START_IN(group, sync) INIT_MBARRIER(1) FIRST_WARP ALLOC(group, "64") sync \
    "ld.shared.u32 %r10, [%s+8176]; and.b32 %r11, %t, 96; shl.b32 %r11, %r11, 16; add.u32 %r11, %r11, %r10; mov.b64 %rd7, 0x0000401000080040;\n"
#define START START_IN(1, "bar.sync 0;")
#define END "\nbar.sync 0;" DEALLOC(1)
#define LD(column) "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%r11+" #column "];"
#define ST(column) "tcgen05.st.sync.aligned.32x32b.x8.b32 [%r11+" #column "], {%r2, %r2, %r2, %r2, %r2, %r2, %r2, %r2};"
#define WAIT(what) "tcgen05.wait::" #what ".sync.aligned;"
#define WRITE(column) ST(column) WAIT(st) "bar.sync 0;"
#define MMA_WITH(a, b, shape, accumulates) "tcgen05.mma.cta_group::1.kind::f16 [%r10], " a ", " b ", " shape ", " accumulates ";"
#define M128_N8 "0x08020010"
#define MMA "@%p7 " MMA_WITH("%rd7", "%rd7", M128_N8, "0")
#define SCALED_MMA "tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [%r10], %rd7, %rd7, 0x08820000, [%r10+32], [%r10+32], 0;"
#define COPY "tcgen05.cp.cta_group::1.32x128b.warpx4 [%r10+32], %rd7;"
#define COMMIT_BY(thread) "@" thread " tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 " MBARRIER ";"
#define COMMIT COMMIT_BY("%p7")
#define FINISH COMMIT AWAIT_MBARRIER(0)

HAZARD(result_read_before_the_wait, LAUNCH_FAILED, "wait on its mbarrier first",
       .body = START MMA COMMIT "bar.sync 0; <<" AWAIT_MBARRIER(0) ">>\n" LD(0) "// here\n" WAIT(ld) END)
HAZARD(result_read_after_an_earlier_commit, LAUNCH_FAILED, "follow that with tcgen05.commit",
       .body = START FINISH "bar.sync 0;" MMA "bar.sync 0; <<" COMMIT AWAIT_MBARRIER(1) ">>\n" LD(0) "// here\n" WAIT(ld) END)
HAZARD(arrival_in_place_of_a_commit, LAUNCH_FAILED, "follow that with tcgen05.commit",
       .body = START MMA "tcgen05.fence::before_thread_sync; <<" COMMIT "bra wait;>> @%p7 mbarrier.arrive.shared.b64 _, " MBARRIER "; wait:"
               AWAIT_MBARRIER(0) "tcgen05.fence::after_thread_sync;\n" LD(0) "// here\n" WAIT(ld) END)
HAZARD(wait_without_a_commit, LAUNCH_TIMEOUT, "no tcgen05.commit has followed line",
       .body = START MMA "<<" COMMIT ">>\n" AWAIT_MBARRIER(0) "// here" END)
HAZARD(commit_by_another_lane, LAUNCH_FAILED, "covers only its own thread's work",
       .body = START MMA "setp.eq.u32 %p1, %t, 1<<-1>>;\n" COMMIT_BY("%p1") "// here\n" AWAIT_MBARRIER(0) END)
HAZARD(commit_by_another_warp, LAUNCH_FAILED, "follow that with tcgen05.commit",
       .body = START MMA "bar.sync 0; setp.eq.u32 %p1, %t, 32<<-32>>;" COMMIT_BY("%p1") AWAIT_MBARRIER(0) "\n" LD(0) "// here\n" WAIT(ld) END)
HAZARD(operand_overwritten_early, LAUNCH_FAILED, "while the tcgen05.mma at line",
       .body = START MMA COMMIT "bar.sync 0; <<" AWAIT_MBARRIER(0) ">>\nst.shared.u32 [%own], %t; // here" END)
HAZARD(operand_reloaded_early, LAUNCH_FAILED, "while the tcgen05.mma at line",
       .body = START MMA "<<" FINISH ">> bar.sync 0;" EXPECT_BYTES(1024) TMA_LOAD(0, 0) "; // here\n" AWAIT_MBARRIER(1) END)
HAZARD(source_of_a_copy_overwritten_early, LAUNCH_FAILED, "while the tcgen05.cp at line",
       .body = START "@%p7 " COPY COMMIT "bar.sync 0; <<" AWAIT_MBARRIER(0) ">>\nst.shared.u32 [%own], %t; // here" END)
HAZARD(scales_overwritten_early, LAUNCH_FAILED, "read of scales",
       .body = START WRITE(32) "@%p7 " SCALED_MMA COMMIT "bar.sync 0; <<" AWAIT_MBARRIER(0) ">>\n" ST(32) "// here\n" WAIT(st) END)
HAZARD(a_overwritten_early, LAUNCH_FAILED, "read of A",
       .body = START WRITE(32) "@%p7 " MMA_WITH("[%r10+32]", "%rd7", M128_N8, "0") COMMIT "bar.sync 0; <<" AWAIT_MBARRIER(0) ">>\n" ST(32) "// here\n" WAIT(st) END)
HAZARD(store_before_the_wait_for_a_load, LAUNCH_FAILED, "tcgen05.wait::ld must come between",
       .body = START WRITE(0) LD(7) WAIT(st) "<<" WAIT(ld) ">>\n" ST(0) "// here\n" WAIT(st) END)
HAZARD(mma_before_the_wait_for_a_load, LAUNCH_FAILED, "tcgen05.wait::ld must come between",
       .body = START WRITE(0) LD(0) "<<" WAIT(ld) ">> bar.sync 0;\n" MMA "// here\n" FINISH END)
HAZARD(load_before_the_wait_for_a_store, LAUNCH_FAILED, "tcgen05.wait::st must come between",
       .body = START ST(0) WAIT(ld) "<<" WAIT(st) ">>\n" LD(0) "// here\n" WAIT(ld) END)
HAZARD(mma_before_the_wait_for_a_store, LAUNCH_FAILED, "tcgen05.wait::st must come between",
       .body = START ST(0) "<<" WAIT(st) ">> bar.sync 0;\n@%p7 " MMA_WITH("%rd7", "%rd7", M128_N8, "1") "// here\n" FINISH END)
HAZARD(wait_after_the_barrier, LAUNCH_FAILED, "tensor-memory race",
       .body = START WRITE(0) LD(0) "bar.sync 0;" WAIT(ld) "<<bar.sync 0;>>\n" MMA "// here\n" FINISH END)
HAZARD(copy_of_another_warp_without_its_fence, LAUNCH_FAILED, "may overtake the tcgen05.cp",
       .body = START "setp.eq.u32 %p1, %t, 32; @%p1 " COPY "<<tcgen05.fence::before_thread_sync;>> bar.sync 0; tcgen05.fence::after_thread_sync;\n"
               "@%p7 " SCALED_MMA "// here\n" FINISH END)
HAZARD(operand_without_a_proxy_fence, LAUNCH_FAILED, "missing proxy fence",
       .body = START "st.shared.u32 [%own], %t; <<fence.proxy.async;>> bar.sync 0;\n" MMA "// here\n" FINISH END)
HAZARD(copy_without_a_proxy_fence, LAUNCH_FAILED, "missing proxy fence",
       .body = START "st.shared.u32 [%own], %t; <<fence.proxy.async;>> bar.sync 0;\n@%p7 " COPY "// here\n" FINISH END)

HAZARD(load_of_what_was_never_written, LAUNCH_FAILED, "never written",
       .body = START WRITE(0) "<<" WRITE(8) ">>\n" LD(8) "// here\n" WAIT(ld) END)
HAZARD(sum_onto_what_was_never_written, LAUNCH_FAILED, "a false enable-input-d",
       .body = START "@%p7 " MMA_WITH("%rd7", "%rd7", M128_N8, "1<<-1>>") "// here\n" FINISH END)
HAZARD(lanes_that_m64_leaves_out, LAUNCH_FAILED, "never written",
       .body = START "@%p7 " MMA_WITH("%rd7", "%rd7", "0x04020010<<+0x04000000>>", "0") FINISH "\n" LD(0) "// here\n" WAIT(ld) END)
HAZARD(scales_in_one_quarter, LAUNCH_FAILED, "needs a copy of the scales",
       .body = START "<<@!%p5 " ST(32) ">> @%p5 " WRITE(32) "\n@%p7 " SCALED_MMA "// here\n" FINISH END)
HAZARD(scales_whose_copies_differ, ILLEGAL_INSTRUCTION, "needs the same copy",
       .body = START "and.b32 %r2, %t, 63<<-32>>;" WRITE(32) "\n@%p7 " SCALED_MMA "// here\n" FINISH END)
HAZARD(lanes_of_another_warp, ILLEGAL_ADDRESS, "put 32 * (warp % 4) in its upper half",
       .body = START "<<@%p5>> mov.u32 %r11, %r10;\n" WRITE(0) "// here" END)
HAZARD(address_for_each_thread, ILLEGAL_INSTRUCTION, "different operands",
       .body = START "mad.lo.u32 %r11, %t, 0x10000<<-0x10000>>, %r11;\n" WRITE(0) "// here" END)
HAZARD(columns_past_the_allocation, ILLEGAL_ADDRESS, "no one allocation holds",
       .body = START "add.u32 %r11, %r11, 57<<-1>>;\n" WRITE(0) "// here" END)
HAZARD(result_past_the_allocation, ILLEGAL_ADDRESS, "no one allocation holds",
       .body = START "@%p7 " MMA_WITH("%rd7", "%rd7", "0x08120010<<-0x20000>>", "0") "// here\n" FINISH END)
HAZARD(use_after_the_dealloc, ILLEGAL_ADDRESS, "free it last", .body = START END "<<ret;>> bar.sync 0;\n" ST(0) "// here")
HAZARD(mma_by_a_whole_warp, ILLEGAL_INSTRUCTION, "32 lanes would each issue",
       .body = START "setp.lt.u32 %p1, %t, 32<<-31>>;\n@%p1 " MMA_WITH("%rd7", "%rd7", M128_N8, "0") "// here\n" FINISH END)
HAZARD(descriptor_of_wgmma, ILLEGAL_INSTRUCTION, "bits 46 to 48 must hold 1",
       .body = START "@%p7 " MMA_WITH("%rd7", "0x1000080040<<+0x400000000000>>", M128_N8, "0") "// here\n" FINISH END)
HAZARD(operand_past_shared_memory, ILLEGAL_ADDRESS, "of shared memory",
       .body = START "@%p7 " MMA_WITH("0x404000080040<<-0x3000000000>>", "%rd7", M128_N8, "0") "// here\n" FINISH END)
HAZARD(shape_that_does_not_exist, ILLEGAL_INSTRUCTION, "M = 32",
       .body = START "@%p7 " MMA_WITH("%rd7", "%rd7", "0x02020010<<+0x02000000>>", "0") "// here\n" FINISH END)
HAZARD(fp4_with_the_code_of_another_kind, ILLEGAL_INSTRUCTION, "whose code here is 1",
       .body = START WRITE(32) "\n@%p7 tcgen05.mma.cta_group::1.kind::mxf4.block_scale [%r10], %rd7, %rd7, 0x08821680<<-0x1200>>, [%r10+32], [%r10+32], 0; // here\n" FINISH END)
HAZARD(collector_that_was_not_filled, ILLEGAL_INSTRUCTION, "does not hold this A",
       .body = START "@%p7 tcgen05.mma.cta_group::1.kind::f16<<.collector::a::fill>> [%r10], %rd7, %rd7, " M128_N8 ", 0;\n"
               "@%p7 tcgen05.mma.cta_group::1.kind::f16.collector::a::lastuse [%r10], %rd7, %rd7, " M128_N8 ", 1; // here\n" FINISH END)

HAZARD(leak, LAUNCH_FAILED, "free them with tcgen05.dealloc", .body = START "<<" DEALLOC(1) ">>\nret; // here")
HAZARD(dealloc_while_others_load, LAUNCH_FAILED, "this tcgen05.dealloc",
       .body = START WRITE(0) LD(0) "bar.sync 0;" WAIT(ld) "<<bar.sync 0;>>\n" DEALLOC(1) "// here")
HAZARD(dealloc_during_an_mma, LAUNCH_FAILED, "this tcgen05.dealloc", .body = START MMA "<<" FINISH ">>" END "// here")
HAZARD(dealloc_twice, ILLEGAL_ADDRESS, "which is no allocation", .body = START END "<<ret;>>\n" DEALLOC(1) "// here")
HAZARD(address_read_before_a_barrier, LAUNCH_FAILED, "shared-memory race",
       .body = FIRST_WARP ALLOC(1, "64") "// here\n<<bar.sync 0;>>\nld.shared.u32 %r10, [%s+8176]; // here" END)
HAZARD(columns_that_are_no_power_of_two, ILLEGAL_INSTRUCTION, "not 96",
       .body = FIRST_WARP ALLOC(1, "96<<-32>>") "// here\nbar.sync 0; ld.shared.u32 %r10, [%s+8176];" END)
HAZARD(alloc_that_grows, ILLEGAL_INSTRUCTION, "allocate the largest first", .body = START END "<<ret;>>\n" ALLOC(1, "128") "// here")
HAZARD(alloc_after_relinquishing, ILLEGAL_INSTRUCTION, "allocate first",
       .body = START "@%p5 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" END "<<ret;>>\n" ALLOC(1, "32") "// here")
HAZARD(alloc_of_more_than_there_is, LAUNCH_TIMEOUT, "columns of tensor memory that nobody frees",
       .body = FIRST_WARP "<<ret;>>" ALLOC(1, "512") "\n" ALLOC(1, "32") "// here")

#define PAIR .blocks = 2, .cluster = 2
#define START_PAIR START_IN(2, CLUSTER_SYNC) "mov.u32 %r3, %cluster_ctarank; setp.eq.and.u32 %p4, %r3, 0, %p7; setp.eq.u32 %p3, %r3, 1; mov.b16 %h1, 3;"
#define PAIR_MMA "@%p4 tcgen05.mma.cta_group::2.kind::f16 [%r10], %rd7, %rd7, 0x10040010, 0;"
#define PAIR_COMMIT "@%p4 tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 " MBARRIER ", %h1;"
HAZARD(peer_overwrites_its_operand_early, LAUNCH_FAILED, "while the tcgen05.mma at line", PAIR,
       .body = START_PAIR PAIR_MMA PAIR_COMMIT CLUSTER_SYNC "<<" AWAIT_MBARRIER(0) ">>\n@%p3 st.shared.u32 [%own], %t; // here\n" CLUSTER_SYNC DEALLOC(2))
HAZARD(mma_while_the_peer_loads, LAUNCH_FAILED, "of the pair's other block", PAIR,
       .body = START_PAIR WRITE(0) "@%p3 " LD(0) CLUSTER_SYNC WAIT(ld) "bar.sync 0; <<" CLUSTER_SYNC ">>\n" PAIR_MMA "// here\n" PAIR_COMMIT AWAIT_MBARRIER(0) CLUSTER_SYNC DEALLOC(2))
HAZARD(dealloc_before_the_peer_is_done, LAUNCH_FAILED, "this tcgen05.dealloc", PAIR,
       .body = START_PAIR WRITE(0) "<<" CLUSTER_SYNC ">>\n" DEALLOC(2) "// here")
HAZARD(alloc_by_one_block_of_a_pair, LAUNCH_TIMEOUT, "the pair's other block must run this", PAIR,
       .body = "mov.u32 %r3, %cluster_ctarank; <<mov.u32 %r3, 0;>> mad.lo.u32 %r3, %r3, 32, %t; setp.lt.u32 %p5, %r3, 32;\n" ALLOC(2, "64") "// here\n"
               CLUSTER_SYNC "ld.shared.u32 %r10, [%s+8176];" DEALLOC(2))
HAZARD(pair_without_a_cluster, ILLEGAL_INSTRUCTION, "an even number of blocks", .body = FIRST_WARP "<<ret;>>\n" ALLOC(2, "64") "// here")
// clang-format on

static const uint32_t *run_warpgroup(const char *body, uint64_t seed) {
    return run_for_data((trial){body, .threads = 128, .target = "sm_100f", .seed = seed});
}

Test(tensor_memory, an_mma_after_cp_async_only_warns) {
    run_warpgroup(
        START "cp.async.ca.shared.global [%own], [%slot], 4; cp.async.wait_all; bar.sync 0;" MMA FINISH END,
        0);
    ASSERT_CONTAINS(smf_sim_warning_at(0), "no fence.proxy.async");
}

Test(tensor_memory, an_allocation_need_not_start_at_column_0) {
    uint32_t seen = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        seen |= run_warpgroup(START "st.global.u32 [%data], %r10;" END, seed)[0];
    }
    cr_assert(seen != 0 && (seen & ~0x1C0U) == 0);
}

Test(tensor_memory, counters_and_the_evidence_for_rounding) {
    run_warpgroup(START WRITE(0) "mov.u32 %r5, 0; again: @%p7 " COPY MMA
                                 "add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 3; @%p1 bra again;" FINISH LD(0)
                                     WAIT(ld) END,
                  0);
    const smf_sim_launch *launch = smf_sim_launch_at(0);
    cr_assert(launch->in_mma_loops.mma_instructions == 3 && launch->total.mma_products == 3 * 128 * 8 * 16);
    cr_assert_eq(launch->in_mma_loops.tensor_memory_write_bytes, 3 * 2048);
    cr_assert(launch->total.tensor_memory_write_bytes == 3 * 2048 + 4096 &&
              launch->total.tensor_memory_read_bytes == 512);
    cr_assert(launch->total.shared_bank_conflicts == 0 && launch->rounding == SMF_SIM_ROUNDING_PUBLISHED);
}

// What each bit of a thread's number, and of a register's, adds to 256 * lane + column. From CuTe's copy
// traits.
static const struct shape {
    const char *name; // for four registers
    const char *split;
    uint16_t thread_bits[5], register_bits[2];
} shapes[] = {
    {"32x32b.x4", "", {0x100, 0x200, 0x400, 0x800, 0x1000}, {1, 2}},
    {"16x64b.x4", "", {0x800, 1, 0x100, 0x200, 0x400}, {2, 4}},
    {"16x128b.x2", "", {1, 2, 0x100, 0x200, 0x400}, {0x800, 4}},
    {"16x256b.x1", "", {2, 4, 0x100, 0x200, 0x400}, {1, 0x800}},
    {"16x32bx2.x4", ", 8", {0x100, 0x200, 0x400, 0x800, 0}, {1, 2}},
};

static uint32_t place_of(const struct shape *shape, unsigned thread, unsigned number, bool packs) {
    uint32_t place = (number & 1) * shape->register_bits[0] + number / 2 * shape->register_bits[1];
    for (unsigned bit = 0; bit < 5; bit++) {
        place += (thread >> bit & 1) * shape->thread_bits[bit];
    }
    uint32_t first_lane = (thread & 96) + (shape == shapes ? 0 : 16);
    return place + (packs ? place & 0xFF : 0) + (*shape->split && thread % 32 >= 16 ? 8 : 0) +
           256 * first_lane;
}

#define FOUR "{%r4, %r5, %r6, %r7}"

// Each of 16 columns holds its own place. The shape loads them, and stores them again 16 columns on.
static void assert_shape(const struct shape *shape, bool packs) {
    const char *body = test_text(
        "%s add.u32 %%r12, %%r11, %u; tcgen05.ld.sync.aligned.%s%s.b32 %s, [%%r12]%s; "
        "tcgen05.st.sync.aligned.%s%s.b32 [%%r12+16]%s, %s; %s",
        START WRITE(16)
            WRITE(24) "mov.u32 %r3, 0; fill: mad.lo.u32 %r1, %t, 256, %r3; add.u32 %r8, %r11, %r3;"
                      "tcgen05.st.sync.aligned.32x32b.x1.b32 [%r8], {%r1}; add.u32 %r3, %r3, 1; setp.lt.u32 "
                      "%p1, %r3, 16; @%p1 bra fill;" WAIT(st),
        shape == shapes ? 0 : 16 << 16, shape->name, packs ? ".pack::16b" : "", FOUR, shape->split,
        shape->name, packs ? ".unpack::16b" : "", shape->split, FOUR,
        WAIT(ld) WAIT(
            st) "mad.wide.u32 %rd1, %t, 16, %data; st.global.v4.u32 [%rd1], " FOUR
                "; mad.wide.u32 %rd1, %t, 64, %data;"
                "show: add.u32 %r8, %r11, %r3; tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%r8]; "
                "st.global.u32 [%rd1+2048], %r1;"
                "add.u64 %rd1, %rd1, 4; add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 32; @%p1 bra show;" WAIT(
                    ld) END);
    const uint32_t *data = run_warpgroup(body, 0);
    for (unsigned i = 0; i < 512; i++) {
        uint32_t place = place_of(shape, i / 4, i % 4, packs);
        const uint32_t *stored = &data[512 + place / 256 * 16 + place % 256];
        cr_assert_eq(data[i], packs ? place | (place + 1) << 16 : place, "%s, value %u", shape->name, i);
        cr_assert(stored[0] == place && (!packs || stored[1] == place + 1), "%s, value %u", shape->name, i);
    }
}

Test(tensor_memory, loads_and_stores_in_every_shape) {
    for (size_t i = 0; i < 2 * SIM_COUNT_OF(shapes); i++) {
        assert_shape(&shapes[i / 2], i % 2);
    }
}
