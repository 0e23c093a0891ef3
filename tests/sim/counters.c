// Counters, and the sampling of blocks.
#include "sim/harness.h"

static const smf_sim_launch *launch_of(trial wanted) {
    run_for_data(wanted);
    cr_assert_null(smf_sim_launch_at(1));
    return smf_sim_launch_at(0);
}

static uint64_t conflicts_of(unsigned stride, const char *access) {
    return launch_of((trial){.body = test_text("mad.lo.u32 %%r1, %%t, %u, %%s; %s", stride, access)})
        ->total.shared_bank_conflicts;
}

Test(counters, bank_conflicts_follow_the_stride_and_width) {
    const char *word = "ld.shared.u32 %r2, [%r1];";
    const char *matrices = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r2, %r3, %r4, %r5}, [%r1];";
    cr_assert_eq(conflicts_of(0, word), 0);
    cr_assert_eq(conflicts_of(4, word), 0);
    cr_assert_eq(conflicts_of(8, word), 1);
    cr_assert_eq(conflicts_of(128, word), 31);
    cr_assert_eq(conflicts_of(132, word), 0);
    cr_assert_eq(conflicts_of(2, "st.shared.u16 [%r1], %t;"), 0);
    cr_assert_eq(conflicts_of(8, "ld.shared.u64 %rd1, [%r1];"), 0);
    cr_assert_eq(conflicts_of(16, "ld.shared.u64 %rd1, [%r1];"), 2);
    cr_assert_eq(conflicts_of(128, matrices), 4 * 7);
    cr_assert_eq(conflicts_of(144, matrices), 0);
    cr_assert_eq(conflicts_of(32, "cp.async.cg.shared.global [%r1], [%data], 16;"), 4);
}

Test(counters, sectors_show_what_is_not_coalesced) {
    const smf_sim_counters *total =
        &launch_of((trial){.body = "ld.global.u32 %r1, [%slot+4]; mad.wide.u32 %rd1, %t, 64, %data; "
                                   "st.global.u16 [%rd1], %t;"})
             ->total;
    cr_assert(total->global_read_bytes == 128 && total->global_read_sectors == 5);
    cr_assert(total->global_write_bytes == 64 && total->global_write_sectors == 32);
}

Test(counters, bytes_read_twice_are_unique_once) {
    const smf_sim_launch *launch =
        launch_of((trial){"ld.global.u32 %r1, [%slot];", .threads = 64, .blocks = 10, .workers = 3});
    cr_assert_eq(launch->traffic_count, 1);
    cr_assert_eq(launch->traffic[0].size, sizeof(uint32_t) * DATA_WORDS);
    cr_assert(launch->traffic[0].read_bytes == 2560 && launch->traffic[0].unique_read_bytes == 256 &&
              launch->traffic[0].write_bytes == 0);
}

Test(counters, main_loops_are_told_from_the_rest) {
    const char *body = "mad.lo.u32 %r1, %t, 8, %s; mov.u32 %r5, 0; ld.shared.u32 %r2, [%r1];\n"
                       "outer: mov.u32 %r6, 0; ld.shared.u32 %r2, [%r1];\n"
                       "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%t, %t, %t, "
                       "%t}, {%t, %t}, {%f0, %f1, %f2, %f3};\n"
                       "inner: ld.shared.u32 %r2, [%r1]; // marked\n"
                       "add.u32 %r6, %r6, 1; setp.lt.u32 %p1, %r6, 5; @%p1 bra inner;\n"
                       "add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 3; @%p1 bra outer;";
    const smf_sim_launch *launch = launch_of((trial){.body = body});
    cr_assert_str_eq(launch->kernel, "test");
    cr_assert(launch->total.shared_bank_conflicts == 19 && launch->in_loops.shared_bank_conflicts == 18 &&
              launch->in_mma_loops.shared_bank_conflicts == 3);
    cr_assert(launch->total.mma_instructions == 3 && launch->total.mma_products == 3 * 16 * 8 * 16);
    cr_assert_eq(launch->in_loops.instructions, 3 * (6 + 5 * 4));
    const smf_sim_line *last = &launch->lines[launch->line_count - 1];
    cr_assert(last->line == line_of(body, strstr(body, "marked")) && last->loop_depth == 2 &&
              last->counters.instructions == 15);
}

#define MARK_BLOCK "mov.u32 %r1, %ctaid.x; mad.wide.u32 %rd1, %r1, 4, %data; st.global.u32 [%rd1], -1;"

Test(counters, a_sample_has_the_first_the_last_and_seeded_blocks) {
    uint64_t middle[2];
    for (uint64_t seed = 0; seed < 2; seed++) {
        const uint32_t *data =
            run_for_data((trial){MARK_BLOCK, .blocks = 1000, .cluster = 2, .sample = 8, .seed = seed});
        const smf_sim_launch *launch = smf_sim_launch_at(0);
        cr_assert(launch->blocks_run == 8 && launch->sampled_blocks[0] == 0 &&
                  launch->sampled_blocks[7] == 999);
        unsigned listed = 0;
        for (unsigned block = 0; block < 1000; block++) {
            bool ran = listed < 8 && launch->sampled_blocks[listed] == block;
            cr_assert_eq(data[block] == UINT32_MAX, ran);
            listed += ran;
        }
        middle[seed] = launch->sampled_blocks[3];
    }
    cr_assert_neq(middle[0], middle[1]);
}

Test(counters, a_small_grid_runs_whole) {
    const uint32_t *data =
        run_for_data((trial){MARK_BLOCK, .blocks = 36, .sample = 36, .seed = 5, .workers = 2});
    cr_assert_null(smf_sim_launch_at(0)->sampled_blocks);
    for (unsigned block = 0; block < 40; block++) {
        cr_assert_eq(data[block] == UINT32_MAX, block < 36);
    }
}
