// What hardware hides; see assert_caught.
#include "sim/harness.h"

#define HAZARD(name, code, message_part, ...)                                                                \
    Test(hazards, name) {                                                                                    \
        assert_caught((trial){__VA_ARGS__}, CUDA_ERROR_##code, message_part);                                \
    }

// clang-format off
#define OTHER_WARPS_WORD "xor.b32 %r1, %own, 128;\n"
#define NEIGHBOURS_WORD "xor.b32 %r1, %own, 4;\n"
#define FIRST_WARP "setp.lt.u32 %p1, %t, 32;\n"
#define COPY_OWN_WORD "cp.async.ca.shared.global [%own], [%slot], 4;"
#define WGMMA "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, {%r4, %r5, %r6, %r7}, %rd1, 0, 1, 1, 0;"
#define WGMMA_READY "mov.b64 %rd1, 0x0000000800080040; wgmma.fence.sync.aligned;\n"
#define WGMMA_COMMIT "wgmma.commit_group.sync.aligned;"
#define WGMMA_WAIT(pending) "wgmma.wait_group.sync.aligned " #pending ";"
#define ARRIVE "mbarrier.arrive.shared.b64 _, " MBARRIER ";"
#define BULK_WAIT "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"

HAZARD(global_read_past_the_end, ILLEGAL_ADDRESS, "thread (31,0,0): out of bounds: 4 bytes at offset 16384 of 16384",
       .body = "<<setp.lt.u32 %p1, %t, 31;>>\n@%p1 ld.global.u32 %r1, [%slot+16260]; // here")
HAZARD(global_write_before_the_start, ILLEGAL_ADDRESS, "at offset -4 of",
       .body = "st.global.u32 [%slot+-4<<+4>>], %t; // here")
HAZARD(pointer_cut_to_32_bits, ILLEGAL_ADDRESS, "in no allocation",
       .body = "and.b64 %rd1, %slot, 0xffffffff<<ffffffff>>;\nld.u32 %r1, [%rd1]; // here")
HAZARD(misaligned_vector, MISALIGNED_ADDRESS, "not a multiple of 16",
       .body = "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%data+8<<+8>>]; // here")
HAZARD(shared_past_the_end, ILLEGAL_ADDRESS, "of 8192 bytes of shared memory",
       .body = "st.shared.u32 [%own+8068<<-4>>], %t; // here")
HAZARD(misaligned_matrix_row, MISALIGNED_ADDRESS, "shared address",
       .body = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s+8<<+8>>]; // here")
HAZARD(local_past_the_end, ILLEGAL_ADDRESS, "local memory",
       .body = ".local .align 4 .b8 depot[16];\nst.local.u32 [depot+16<<-4>>], %t; // here")
HAZARD(copy_source_past_the_end, ILLEGAL_ADDRESS, "global memory",
       .body = "cp.async.ca.shared.global [%own], [%slot+16384], 4<<, 0>>; // here")
HAZARD(branch_index_past_the_list, ILLEGAL_INSTRUCTION, "no target 2",
       .body = "list: .branchtargets end, end; and.b32 %r1, %t, 2<<-1>>;\nbrx.idx %r1, list; // here\nend:")
HAZARD(trap, LAUNCH_FAILED, "trap", .body = "<<ret;>>\ntrap; // here")

HAZARD(read_after_write, LAUNCH_FAILED, "race", .threads = 64,
       .body = OTHER_WARPS_WORD "st.shared.u32 [%own], %t; // here\n<<bar.sync 0;>>\nld.shared.u32 %r2, [%r1]; // here")
HAZARD(write_after_read, LAUNCH_FAILED, "race", .threads = 64,
       .body = OTHER_WARPS_WORD "ld.shared.u32 %r2, [%r1]; // here\n<<bar.sync 0;>>\nst.shared.u32 [%own], %t; // here")
HAZARD(writes_of_different_values, LAUNCH_FAILED, "race", .threads = 64,
       .body = "shr.u32 %r1, %t, 5; <<mov.u32 %r1, 7;>>\nst.shared.u32 [%s], %r1; // here\nld.shared.u32 %r2, [%s];")
HAZARD(lanes_of_one_warp, LAUNCH_FAILED, "race",
       .body = NEIGHBOURS_WORD "st.shared.u32 [%own], %t;\n<<bar.warp.sync -1;>>\nld.shared.u32 %r2, [%r1]; // here")
HAZARD(write_after_a_broadcast, LAUNCH_FAILED, "race",
       .body = "ld.shared.u32 %r2, [%s];\n<<bar.warp.sync -1;>>\nst.shared.u32 [%own], %t; // here")
HAZARD(one_byte_of_a_wide_read, LAUNCH_FAILED, "race", .threads = 64,
       .body = FIRST_WARP "@%p1 ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [%s]; // here\n@!%p1 st.shared.u8 [%s+15<<+1>>], 1; // here")
HAZARD(neighbouring_bytes_are_apart, LAUNCH_FAILED, "race", .threads = 64,
       .body = "shr.u32 %r1, %t, 1; <<mov.u32 %r1, %t;>> add.u32 %r1, %r1, %s;\nst.shared.u8 [%r1], %t; // here\nld.shared.u8 %r2, [%r1];")
HAZARD(barrier_of_other_warps, LAUNCH_FAILED, "race", .threads = 128,
       .body = "xor.b32 %r1, %own, 256; shr.u32 %r3, %t, 6;\nst.shared.u32 [%own], %t; // here\nbar.sync %r3, 64; <<bar.sync 2;>>\nld.shared.u32 %r2, [%r1]; // here")
HAZARD(arriving_is_not_waiting, LAUNCH_FAILED, "race", .threads = 64,
       .body = FIRST_WARP OTHER_WARPS_WORD "@%p1 st.shared.u32 [%own], %t; // here\n@%p1 bar.arrive 1, 64; <<@!%p1 bar.sync 1, 64;>>\n"
               "@!%p1 ld.shared.u32 %r2, [%r1]; // here")
HAZARD(plain_read_of_atomics, LAUNCH_FAILED, "race", .threads = 64,
       .body = "red.shared.add.u32 [%s], 2;\n<<bar.sync 0;>>\nld.shared.u32 %r2, [%s]; // here")

HAZARD(copy_read_before_its_wait, LAUNCH_FAILED, "before the wait for the cp.async",
       .body = COPY_OWN_WORD "cp.async.commit_group; <<cp.async.wait_group 0;>> bar.sync 0;\nld.shared.u32 %r2, [%own]; // here")
HAZARD(copy_waited_for_too_loosely, LAUNCH_FAILED, "before the wait for the cp.async",
       .body = COPY_OWN_WORD "cp.async.commit_group; <<cp.async.commit_group;>> cp.async.wait_group 1;\nld.shared.u32 %r2, [%own]; // here")
HAZARD(copy_never_committed, LAUNCH_FAILED, "before the wait for the cp.async",
       .body = COPY_OWN_WORD "<<cp.async.commit_group;>> cp.async.wait_group 0;\nld.shared.u32 %r2, [%own]; // here")
HAZARD(copy_of_another_warp, LAUNCH_FAILED, "cp.async", .threads = 64,
       .body = OTHER_WARPS_WORD COPY_OWN_WORD "// here\nbar.sync 0; cp.async.wait_all; <<bar.sync 0;>>\nld.shared.u32 %r2, [%r1]; // here")
HAZARD(copy_through_an_mbarrier, LAUNCH_FAILED, "cp.async", .threads = 64,
       .body = INIT_MBARRIER(64) "bar.sync 0;" OTHER_WARPS_WORD COPY_OWN_WORD "<<cp.async.mbarrier.arrive.shared.b64 " MBARRIER ";>>\n"
               "mbarrier.arrive.shared.b64 _, " MBARRIER ";" AWAIT_MBARRIER(0) "\nld.shared.u32 %r2, [%r1]; // here")
HAZARD(tma_read_before_its_wait, LAUNCH_FAILED, "before the wait for the TMA",
       .body = INIT_MBARRIER(1) EXPECT_BYTES(1024) TMA_LOAD(0, 0) "; bar.sync 0; <<" AWAIT_MBARRIER(0) ">>\nld.shared.u32 %r2, [%own]; // here")
HAZARD(tma_awaited_with_the_wrong_parity, LAUNCH_FAILED, "before the wait for the TMA",
       .body = INIT_MBARRIER(1) "bar.sync 0;" AWAIT_MBARRIER(1) EXPECT_BYTES(1024) TMA_LOAD(0, 0) "; <<" AWAIT_MBARRIER(0) ">>\nld.shared.u32 %r2, [%own]; // here")
HAZARD(tma_overwrites_what_is_being_read, LAUNCH_FAILED, "race", .threads = 64,
       .body = INIT_MBARRIER(1) "bar.sync 0;\nld.shared.u32 %r2, [%own]; // here\nfence.proxy.async; <<bar.sync 0;>>" EXPECT_BYTES(1024) TMA_LOAD(0, 0) "; // here\n" AWAIT_MBARRIER(0))
HAZARD(tma_overwrites_what_was_read_without_a_proxy_fence, LAUNCH_FAILED, "between the read of shared memory", .threads = 64,
       .body = INIT_MBARRIER(1) "bar.sync 0; ld.shared.u32 %r2, [%own]; <<fence.proxy.async;>> bar.sync 0;" EXPECT_BYTES(1024) "\n" TMA_LOAD(0, 0) "; // here\n" AWAIT_MBARRIER(0))
HAZARD(exit_during_a_tma_load, LAUNCH_FAILED, "exit before the wait for a bulk copy",
       .body = INIT_MBARRIER(1) "bar.sync 0;" EXPECT_BYTES(1024) TMA_LOAD(0, 0) "; <<" AWAIT_MBARRIER(0) ">>\nret; // here")
HAZARD(tma_store_source_overwritten, LAUNCH_FAILED, "before the wait for the bulk store",
       .body = "setp.eq.u32 %p7, %t, 0;" TMA_STORE(0, 0) "<<" BULK_WAIT ">> bar.sync 0;\nst.shared.u32 [%own], %t; // here")
HAZARD(exit_during_a_tma_store, LAUNCH_FAILED, "exit before the wait",
       .body = "setp.eq.u32 %p7, %t, 0;" TMA_STORE(0, 0) "<<" BULK_WAIT ">>\nret; // here")
HAZARD(tma_destination_misaligned, MISALIGNED_ADDRESS, "not a multiple of 128",
       .body = "add.u32 %s, %s, 64; <<add.u32 %s, %s, 64;>> setp.eq.u32 %p7, %t, 0;\n" TMA_STORE(0, 0) "// here\n" BULK_WAIT)
HAZARD(tma_without_a_map, ILLEGAL_INSTRUCTION, "not a tensor map",
       .body = "setp.eq.u32 %p7, %t, 0; <<bra go;>> mov.b64 %map, %data; go:\n" TMA_STORE(0, 0) "// here\n" BULK_WAIT)
HAZARD(mbarrier_used_before_its_init_is_seen, LAUNCH_FAILED, "race", .threads = 64,
       .body = INIT_MBARRIER(64) "<<bar.sync 0;>>\nmbarrier.arrive.shared.b64 _, " MBARRIER "; // here")

HAZARD(mbarrier_initialised_twice, LAUNCH_FAILED, "mbarrier.inval must come first",
       .body = INIT_MBARRIER(1) "<<@%p7 mbarrier.inval.shared.b64 " MBARRIER ";>>\n@%p7 mbarrier.init.shared.b64 " MBARRIER ", 2; // here")
HAZARD(mbarrier_phase_that_nobody_saw, LAUNCH_FAILED, "before any wait has seen", .threads = 1,
       .body = INIT_MBARRIER(1) ARRIVE "<<" AWAIT_MBARRIER(0) ">>\n" ARRIVE "// here")
HAZARD(mbarrier_completed_by_no_complete, LAUNCH_FAILED, ".noComplete ends the phase", .threads = 1,
       .body = INIT_MBARRIER(2) "\nmbarrier.arrive.noComplete.shared.b64 %rd1, " MBARRIER ", 2<<-1>>; // here")
HAZARD(mbarrier_parity_out_of_range, LAUNCH_FAILED, "a parity of 0 or 1", .threads = 1,
       .body = INIT_MBARRIER(1) "\nmbarrier.test_wait.parity.shared.b64 %p1, " MBARRIER ", 3<<-2>>; // here")
HAZARD(mbarrier_state_of_an_old_phase, LAUNCH_FAILED, "this phase or the one before", .threads = 1,
       .body = INIT_MBARRIER(1) "mbarrier.arrive.shared.b64 %rd1, " MBARRIER ";" AWAIT_MBARRIER(0) "<<@!%p7>> " ARRIVE
               "\nmbarrier.test_wait.shared.b64 %p1, " MBARRIER ", %rd1; // here")

HAZARD(wgmma_result_read_before_its_wait, LAUNCH_FAILED, "read of a wgmma result before its wait", .threads = 128,
       .body = WGMMA_READY WGMMA WGMMA_COMMIT WGMMA_WAIT(1) "<<" WGMMA_WAIT(0) ">>\nadd.rn.f32 %f5, %f3, %f3; // here")
HAZARD(wgmma_result_read_through_a_copy, LAUNCH_FAILED, "read of a wgmma result before its wait", .threads = 128,
       .body = WGMMA_READY WGMMA WGMMA_COMMIT "mov.b32 %f6, %f0; <<" WGMMA_WAIT(0) ">>\nst.global.f32 [%slot], %f6; // here")
HAZARD(wgmma_operand_overwritten, LAUNCH_FAILED, "write to a register of a wgmma", .threads = 128,
       .body = WGMMA_READY WGMMA WGMMA_COMMIT "<<" WGMMA_WAIT(0) ">>\nadd.u32 %r5, %t, 1; // here")
HAZARD(wgmma_tile_overwritten, LAUNCH_FAILED, "before the wait for the wgmma", .threads = 128,
       .body = WGMMA_READY WGMMA WGMMA_COMMIT "<<" WGMMA_WAIT(0) ">> bar.sync 0;\nst.shared.u32 [%own], %t; // here")
HAZARD(wgmma_without_its_fence, LAUNCH_FAILED, "wgmma.fence", .threads = 128,
       .body = "mov.b64 %rd1, 0x0000000800080040; <<wgmma.fence.sync.aligned;>>\n" WGMMA "// here")
HAZARD(wgmma_operand_written_after_its_fence, LAUNCH_FAILED, "another instruction that uses its registers", .threads = 128,
       .body = WGMMA_READY "add.u32 %r5, %t, 1; <<wgmma.fence.sync.aligned;>>\n" WGMMA "// here")
HAZARD(wgmma_result_read_after_the_next_fence, LAUNCH_FAILED, "another instruction that uses its registers", .threads = 128,
       .body = WGMMA_READY "st.global.f32 [%slot], %f2; <<wgmma.fence.sync.aligned;>>\n" WGMMA "// here")
HAZARD(wgmma_with_a_descriptor_for_each_warp, ILLEGAL_INSTRUCTION, "different descriptors", .threads = 128,
       .body = WGMMA_READY "shr.u32 %r1, %t, 5<<0>>; mad.wide.u32 %rd1, %r1, 16, %rd1;\n" WGMMA "// here")
HAZARD(wgmma_skipped_by_a_warp, ILLEGAL_INSTRUCTION, "divergent warpgroup", .threads = 128,
       .body = WGMMA_READY "setp.lt.u32 %p1, %t, 96<<0>>;\n@%p1 " WGMMA "// here\n" WGMMA_COMMIT "// here")
HAZARD(warp_that_leaves_its_warpgroup, ILLEGAL_INSTRUCTION, "divergent warpgroup", .threads = 128,
       .body = "setp.ge.u32 %p1, %t, 96<<0>>;\n@%p1 ret; // here\n" WGMMA_COMMIT "// here")
HAZARD(warp_that_never_catches_up, LAUNCH_TIMEOUT, "deadlock", .threads = 128,
       .body = "setp.ge.u32 %p1, %t, 96<<0>>;\n@%p1 bar.sync 0; // here\nmov.u32 %r1, 0; again:" WGMMA_COMMIT
               "add.u32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 200; @%p2 bra again;")
HAZARD(more_registers_than_were_given_up, LAUNCH_TIMEOUT, "setmaxnreg asks for more", .threads = 384, .tuning = ".maxntid 384 .minnctapersm 1",
       .body = "setp.lt.u32 %p1, %t, 128; @%p1 setmaxnreg.dec.sync.aligned.u32 48<<-8>>;\n@!%p1 setmaxnreg.inc.sync.aligned.u32 232; // here")
HAZARD(registers_that_shrink_upwards, ILLEGAL_INSTRUCTION, "from 64 registers to 72", .threads = 128, .tuning = ".maxnreg 64",
       .body = "setmaxnreg.dec.sync.aligned.u32 72<<-16>>; // here")
HAZARD(setmaxnreg_that_differs_within_a_warpgroup, ILLEGAL_INSTRUCTION, "divergent warpgroup", .threads = 128, .tuning = ".maxnreg 64",
       .body = FIRST_WARP "@%p1 setmaxnreg.dec.sync.aligned.u32 40; // here\n@!%p1 setmaxnreg.dec.sync.aligned.u32 48<<-8>>; // here")
HAZARD(wgmma_without_a_proxy_fence, LAUNCH_FAILED, "missing proxy fence", .threads = 128,
       .body = "st.shared.u32 [%own], %t; <<fence.proxy.async;>> bar.sync 0;" WGMMA_READY WGMMA "// here")
HAZARD(proxy_fence_before_the_write, LAUNCH_FAILED, "missing proxy fence", .threads = 128,
       .body = "fence.proxy.async; st.shared.u32 [%own], %t; bar.sync 0; <<fence.proxy.async;>>" WGMMA_READY WGMMA "// here")
HAZARD(tma_store_without_a_proxy_fence, LAUNCH_FAILED, "missing proxy fence",
       .body = "st.shared.u32 [%own], %t; <<fence.proxy.async.shared::cta;>> bar.sync 0; setp.eq.u32 %p7, %t, 0;\n" TMA_STORE(0, 0) "// here\n" BULK_WAIT)

HAZARD(barrier_skipped_by_lanes, ILLEGAL_INSTRUCTION, "divergent barrier",
       .body = "setp.lt.u32 %p1, %t, 16<<0>>;\n@%p1 bar.sync 0; // here")
HAZARD(barrier_after_lanes_exit, ILLEGAL_INSTRUCTION, "divergent barrier",
       .body = "setp.gt.u32 %p1, %t, 16<<0>>; @%p1 ret;\nbar.sync 0; // here")
HAZARD(barriers_in_both_branches, LAUNCH_TIMEOUT, "divergent barrier",
       .body = "setp.lt.u32 %p1, %t, 16<<0>>; @%p1 bra other;\nbar.sync 0; // here\nret; other:\nbar.sync 0; // here")
HAZARD(barrier_skipped_by_a_warp, LAUNCH_TIMEOUT, "divergent barrier", .threads = 64,
       .body = "setp.lt.u32 %p1, %t, 32<<0>>; @!%p1 ret;\nbar.sync 0; // here")
HAZARD(shuffle_with_lanes_elsewhere, LAUNCH_TIMEOUT, "divergent",
       .body = "setp.lt.u32 %p1, %t, 16; @!%p1 bra join;\nshfl.sync.bfly.b32 %r1, %t, 1, 31, 0xffff0000<<-0xffff0000>>+0xffff; // here\njoin:\nbar.sync 0; // here")
HAZARD(mma_with_half_a_warp, ILLEGAL_INSTRUCTION, "needs all 32 lanes",
       .body = "setp.gt.u32 %p1, %t, 16<<0>>; @%p1 ret;\n"
               "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%r1, %r2}, {%r3}, {%f0, %f1, %f2, %f3}; // here")
HAZARD(warps_at_different_barriers, LAUNCH_TIMEOUT, "deadlock", .threads = 64,
       .body = "shr.u32 %r1, %t, 5<<0>>;\nbar.sync %r1; // here")
HAZARD(warp_that_arrives_twice, ILLEGAL_INSTRUCTION, "a second time", .threads = 64,
       .body = FIRST_WARP "@%p1 bar.arrive 1, 64;\n@%p1 bar.arrive 1<<+1>>, 64; // here")
HAZARD(arrival_without_a_count, ILLEGAL_INSTRUCTION, "for 0 threads", .body = "bar.arrive 1, 0<<+32>>; // here")
HAZARD(vote_at_a_plain_barrier, ILLEGAL_INSTRUCTION, "bar.red meets", .threads = 64,
       .body = FIRST_WARP "<<mov.pred %p1, 0;>>\n@%p1 bar.sync 1, 64; // here\n@!%p1 bar.red.or.pred %p2, 1, 64, %p1; // here")
HAZARD(mbarrier_short_of_arrivals, LAUNCH_TIMEOUT, "deadlock",
       .body = INIT_MBARRIER(33) "bar.sync 0; mbarrier.arrive.shared.b64 _, " MBARRIER "; <<@%p7 mbarrier.arrive.shared.b64 _, " MBARRIER ";>>\n" AWAIT_MBARRIER(0) "// here")
HAZARD(mbarrier_short_of_bytes, LAUNCH_TIMEOUT, "deadlock",
       .body = INIT_MBARRIER(1) "bar.sync 0;" EXPECT_BYTES(1024) "<<" TMA_LOAD(0, 0) ";>>\n" AWAIT_MBARRIER(0) "// here")

#define PEERS_WORD "mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1; mapa.shared::cluster.u32 %r2, %own, %r1;"
HAZARD(race_across_a_cluster, LAUNCH_FAILED, "race", .blocks = 2, .cluster = 2,
       .body = PEERS_WORD CLUSTER_SYNC "\nst.shared::cluster.u32 [%r2], %t; // here\n<<" CLUSTER_SYNC ">>\nld.shared.u32 %r3, [%own]; // here\n" CLUSTER_SYNC)
HAZARD(peer_has_exited, ILLEGAL_ADDRESS, "has exited", .blocks = 2, .cluster = 2,
       .body = PEERS_WORD CLUSTER_SYNC "\nld.shared::cluster.u32 %r3, [%r2]; // here\n<<" CLUSTER_SYNC ">>")
#define PEERS(own) "mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1; <<xor.b32 %r1, %r1, 1;>> mapa.shared::cluster.u32 %r2, " own ", %r1;"
HAZARD(wait_on_another_blocks_mbarrier, ILLEGAL_ADDRESS, "another block's mbarrier", .blocks = 2, .cluster = 2,
       .body = INIT_MBARRIER(1) PEERS("%s") CLUSTER_SYNC "\nmbarrier.test_wait.parity.shared.b64 %p1, [%r2+8184], 1; // here\n" CLUSTER_SYNC)
HAZARD(tma_that_signals_another_block, ILLEGAL_ADDRESS, "must be in one block", .blocks = 2, .cluster = 2,
       .body = INIT_MBARRIER(1) EXPECT_BYTES(1024) PEERS("%s") CLUSTER_SYNC
               "\n@%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r2], [%data], 1024, " MBARRIER "; // here\n" AWAIT_MBARRIER(0) CLUSTER_SYNC)
HAZARD(turing_reads_every_lanes_matrix_address, ILLEGAL_ADDRESS, "out of bounds", .target = "sm_75",
       .body = "<<and.b32 %t, %t, 7;>> mad.lo.u32 %r2, %t, 1024, %s;\nldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r2]; // here")
// clang-format on

Test(hazards, wgmma_after_cp_async_only_warns) {
    run_for_data((trial){COPY_OWN_WORD "cp.async.wait_all; bar.sync 0;" WGMMA_READY WGMMA, .threads = 128});
    ASSERT_CONTAINS(smf_sim_warning_at(0), "no fence.proxy.async");
}

Test(hazards, a_fault_names_its_block_and_thread_and_sticks) {
    const char *body =
        "mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 100, %t; setp.eq.u32 %p1, %r1, 545; @%p1 trap;";
    ASSERT_CU_FAILS(run_kernel((trial){body, .threads = 64, .blocks = 9})->code, CUDA_ERROR_LAUNCH_FAILED,
                    "block (5,0,0), thread (45,0,0)");
    cr_assert(smf_sim_launch_at(0)->faulted);
    ASSERT_CU_FAILS(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "trap");
    ASSERT_CU(cuDevicePrimaryCtxReset(0));
    ASSERT_CU(cuCtxSynchronize());
}

Test(hazards, unwritten_memory_holds_poison) {
    cr_assert_eq(run_for_data((trial){.body = "ld.shared.u32 %r1, [%own]; st.global.u32 [%slot], %r1;"})[3],
                 UINT32_MAX);
    CUdeviceptr huge = 0;
    uint64_t word = 0;
    ASSERT_CU(cuMemAlloc(&huge, (size_t)60 << 30));
    ASSERT_CU(cuMemcpyDtoH(&word, huge + ((size_t)59 << 30), sizeof word));
    cr_assert_eq(word, UINT64_MAX);
}

// The number of seeds, out of 16, that give another word 0 than seed 0 does.
static unsigned seeds_that_differ(trial wanted) {
    uint32_t first = run_for_data(wanted)[0];
    unsigned differing = 0;
    for (wanted.seed = 1; wanted.seed < 16; wanted.seed++) {
        differing += run_for_data(wanted)[0] != first;
    }
    return differing;
}

Test(hazards, the_seed_changes_the_order_of_warps_and_blocks) {
    cr_assert_gt(seeds_that_differ((trial){"st.global.u32 [%data], %t;", .threads = 256}), 4);
    cr_assert_gt(
        seeds_that_differ((trial){"mov.u32 %r1, %ctaid.x; st.global.u32 [%data], %r1;", .blocks = 16}), 4);
}

#define PRODUCT_MINUS_ONE(rounding)                                                                          \
    "mov.f32 %f1, 0f3F800001; mul" rounding                                                                  \
    ".f32 %f2, %f1, %f1; sub.f32 %f3, %f2, 0f3F800002; st.global.f32 [%data], %f3;"

Test(hazards, a_multiply_add_without_rn_depends_on_the_seed) {
    cr_assert_gt(seeds_that_differ((trial){.body = PRODUCT_MINUS_ONE("")}), 2);
    ASSERT_CONTAINS(smf_sim_warning_at(0), "ptxas may contract");
    cr_assert_eq(seeds_that_differ((trial){.body = PRODUCT_MINUS_ONE(".rn")}), 0);
    cr_assert_null(smf_sim_warning_at(0));
}

static CUresult launch_after_a_writer(const char *body) {
    start_device("h100");
    CUdeviceptr data = 0;
    CUtensorMap map = {0};
    void *arguments[] = {&data, &map};
    CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {1, 1, 1, 64, 1, 1, 0, NULL, &overlap, 1};
    ASSERT_CU(cuMemAlloc(&data, 256));
    ASSERT_CU(cuLaunchKernelEx(&config, load_kernel(module_text("sm_90", "st.global.u32 [%slot], %t;")),
                               arguments, NULL));
    return cuLaunchKernelEx(&config, load_kernel(module_text("sm_90", body)), arguments, NULL);
}

Test(hazards, a_dependent_launch_must_wait_before_it_reads) {
    ASSERT_CU(launch_after_a_writer("griddepcontrol.wait; ld.global.u32 %r1, [%slot];"));
    ASSERT_CU_FAILS(launch_after_a_writer("ld.global.u32 %r1, [%slot]; griddepcontrol.wait;"),
                    CUDA_ERROR_LAUNCH_FAILED, "read before griddepcontrol.wait");
}

#define FIRST_WARP_WAITS FIRST_WARP "@%p1 griddepcontrol.wait;"

Test(hazards, one_warps_wait_for_a_launch_needs_a_barrier_to_serve_another) {
    ASSERT_CU(launch_after_a_writer(FIRST_WARP_WAITS "bar.sync 0; ld.global.u32 %r1, [%slot];"));
    ASSERT_CU_FAILS(launch_after_a_writer("bar.sync 0;" FIRST_WARP_WAITS "ld.global.u32 %r1, [%slot];"),
                    CUDA_ERROR_LAUNCH_FAILED, "read before griddepcontrol.wait");
}

Test(hazards, a_noncoherent_load_is_not_covered_by_the_wait_for_a_launch) {
    run_for_data((trial){.body = "ld.global.nc.u32 %r1, [%slot];"});
    ASSERT_CU_FAILS(launch_after_a_writer("griddepcontrol.wait; ld.global.nc.u32 %r1, [%slot];"),
                    CUDA_ERROR_LAUNCH_FAILED, "ld.global.nc");
}

Test(slow_hazards, an_endless_loop_is_stopped) {
    ASSERT_CU_FAILS(
        run_kernel((trial){.body = "again: add.u32 %r1, %r1, 1; add.u32 %r2, %r2, 1; bra again;"})->code,
        CUDA_ERROR_LAUNCH_TIMEOUT, "endless loop");
}
