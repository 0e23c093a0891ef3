// The Blackwell driver's bug in maps of small tensors, and NVIDIA's workaround for it.
#include "sim/harness.h"

#define LOAD_BOX                                                                                             \
    INIT_MBARRIER(1)                                                                                         \
    "bar.sync 0;" EXPECT_BYTES(16) "@%p7 cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::"          \
                                   "complete_tx::bytes [%s], [%map, {0, 1, 0}], " MBARRIER                   \
                                   ";" AWAIT_MBARRIER(                                                       \
                                       0) "ld.shared.u32 %r1, [%s]; @%p7 st.global.u32 [%data], %r1;"
#define WORKAROUND (UINT64_C(1) << 21)

// Rows of 4 words.
typedef struct layout {
    cuuint64_t rows, row_stride, planes, plane_stride;
} layout;

static layout wanted;
static uint64_t flipped;

static void make_map(CUtensorMap *map, CUdeviceptr data) {
    ASSERT_CU(cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 3, (void *)data,
                                     (cuuint64_t[]){4, wanted.rows, wanted.planes},
                                     (cuuint64_t[]){wanted.row_stride, wanted.plane_stride},
                                     (cuuint32_t[]){4, 1, 1}, (cuuint32_t[]){1, 1, 1}, 0, 0, 0, 0));
    map->opaque[1] ^= flipped;
}

static bool warns(const char *target, layout tensor) {
    wanted = tensor;
    const uint32_t *data = run_for_data((trial){LOAD_BOX, .target = target, .make_map = make_map});
    cr_assert_eq(data[0], tensor.row_stride / 4);
    if (smf_sim_warning_at(0)) {
        ASSERT_CONTAINS(smf_sim_warning_at(0), "lacks the workaround for a Blackwell driver bug");
    }
    return smf_sim_warning_at(0) != NULL;
}

static const layout with_gaps = {8, 32, 1, 256};

Test(tensor_maps, a_small_tensor_with_gaps_needs_the_workaround_on_blackwell_alone) {
    cr_assert(warns("sm_100", with_gaps) && warns("sm_120", with_gaps) && warns("sm_121", with_gaps));
    cr_assert_not(warns("sm_90", with_gaps));
    flipped = WORKAROUND;
    cr_assert_not(warns("sm_120", with_gaps));
}

Test(tensor_maps, overlaps_need_it_and_dense_tensors_do_not) {
    cr_assert(warns("sm_120", (layout){8, 16, 2, 64}));
    cr_assert(warns("sm_120", (layout){8, 16, 2, 0}));
    cr_assert_not(warns("sm_120", (layout){8, 16, 2, 128}));
    cr_assert_not(warns("sm_120", (layout){8, 32, 2, 16}));
    cr_assert_not(warns("sm_120", (layout){8, 16, 1, 4096}));
}

Test(tensor_maps, a_span_of_128_kib_is_safe) {
    cr_assert(warns("sm_120", (layout){2, 16, 2, (128 << 10) - 32}));
    cr_assert_not(warns("sm_120", (layout){2, 16, 2, (128 << 10) - 16}));
}

Test(tensor_maps, no_other_bit_may_change) {
    wanted = with_gaps;
    flipped = WORKAROUND << 1;
    cr_assert_eq(run_kernel((trial){LOAD_BOX, .target = "sm_120", .make_map = make_map})->code,
                 CUDA_ERROR_ILLEGAL_INSTRUCTION);
    ASSERT_CONTAINS(smf_sim_last_error(), "not a tensor map that cuTensorMapEncodeTiled made");
}
