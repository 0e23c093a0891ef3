#include "fixture.h"
#include "runtime/regions.h"

#include <stdlib.h>

enum {
    ARENA_BYTES = 1024
};

static char arena[ARENA_BYTES];

static smf_region random_region(unsigned *seed) {
    smf_region region = {.data = arena + rand_r(seed) % 200, .row_bytes = 1 + rand_r(seed) % 4};
    for (int i = 0; i < SMF_MAX_AXES; i++) {
        region.axes[i].count = 1 + rand_r(seed) % 4;
        region.axes[i].stride_bytes = 1 + rand_r(seed) % 80;
    }
    return region;
}

static void mark(const smf_region *region, char bit) {
    for (int64_t i = 0; i < region->axes[0].count * region->axes[1].count * region->axes[2].count; i++) {
        char *row = (char *)region->data;
        for (int64_t axis = 0, rest = i; axis < SMF_MAX_AXES; rest /= region->axes[axis++].count)
            row += rest % region->axes[axis].count * region->axes[axis].stride_bytes;
        for (int64_t byte = 0; byte < region->row_bytes; byte++)
            row[byte] = (char)(row[byte] | bit);
    }
}

Test(overlap, the_answer_is_that_of_marking_every_byte) {
    unsigned seed = 1;
    int overlaps = 0, wrong = 0;
    for (int i = 0; i < 20000; i++) {
        smf_region a = random_region(&seed), b = random_region(&seed);
        memset(arena, 0, sizeof arena);
        mark(&a, 1);
        mark(&b, 2);
        bool expected = memchr(arena, 3, sizeof arena);
        overlaps += expected;
        wrong += smf_regions_overlap(&a, &b) != (expected ? SMF_OVERLAPPING : SMF_APART);
    }
    cr_assert(wrong == 0 && overlaps > 4000 && overlaps < 16000, "%d wrong, %d overlap", wrong, overlaps);
}

#define REFUSED(kind, edit, message)                                                                         \
    do {                                                                                                     \
        smf_##kind##_args args = toy.kind##_args;                                                            \
        (edit);                                                                                              \
        ASSERT_FAILS(smf_##kind(toy.kind, &args, &error), SMF_ERROR_ARGUMENT, message);                      \
    } while (0)

static void check_outputs(bound_toy toy) {
    REFUSED(gemm, args.y = toy.memory + 3 * 32 - 2, "project: y overlaps x");
    REFUSED(gemm, args.y = (char *)args.w - 2, "y overlaps w");
    REFUSED(gemm, args.bias = (char *)args.y + 32, "y overlaps bias");
    REFUSED(attention, args.out = (char *)args.v + 16, "attention: out overlaps v");
    REFUSED(attention, args.lse = (float *)args.kv_lengths + 1, "lse overlaps kv_lengths");
    smf_gemm_args beside = toy.gemm_args;
    beside.y = toy.memory + 32;
    beside.x_stride = beside.y_stride = 24;
    ASSERT_OK(smf_gemm(toy.gemm, &beside, &error));
}

Test(overlap, the_cpu_refuses_it) {
    bound_toy toy = bind_toy(TOY_PLAN(SMF_CC_SM80), -1);
    check_outputs(toy);
    unbind_toy(&toy);
}

Test(overlap, a_gpu_refuses_it) {
    start_simulator("a100");
    bound_toy toy = bind_toy(TOY_PLAN(SMF_CC_SM80), 0);
    REFUSED(gemm, args.y = toy.memory, "y overlaps x");
    REFUSED(attention, args.out = toy.memory, "out overlaps q");
    REFUSED(gemm, (args.workspace = toy.memory + 256, args.workspace_bytes = BUFFER_BYTES),
            "workspace overlaps w");
    check_outputs(toy);
    cr_assert_eq(launch_count(), 1);
    unbind_toy(&toy);
}

Test(overlap, long_views_with_unlike_strides_are_never_passed_unproven) {
    smf_region a = {arena, .row_bytes = 64, .axes = {{1 << 20, 256}}};
    smf_region b = {arena + 64, .row_bytes = 64, .axes = {{1 << 20, 384}}};
    cr_assert_eq(smf_regions_overlap(&a, &b), SMF_APART);
    b.row_bytes++;
    cr_assert_eq(smf_regions_overlap(&a, &b), SMF_OVERLAPPING);

    /* b's rows drift by a byte each, and reach one of a's only after half a million. */
    a = (smf_region){arena, .row_bytes = 1, .axes = {{1 << 20, 1 << 20}}};
    b = (smf_region){(const void *)((uintptr_t)arena + (1 << 19)), .row_bytes = 1,
                     .axes = {{1 << 20, (1 << 20) + 1}}};
    cr_assert_neq(smf_regions_overlap(&a, &b), SMF_APART);
    cr_assert_neq(smf_regions_overlap(&b, &a), SMF_APART);
}
