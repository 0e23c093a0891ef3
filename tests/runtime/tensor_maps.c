/* The workaround for the Blackwell driver's bug in maps of small tensors. */
#include "base/arithmetic.h"
#include "device/driver.h"
#include "fixture.h"

#include <string.h>

static bound_toy toy;
static CUtensorMap launched;

static void tear_down(void) {
    unbind_toy(&toy);
}

TestSuite(tensor_maps, .fini = tear_down);

/* The toy GEMM for sm_90, which later devices run from its PTX, with a TMA load of x. */
static void bind_with_map(const char *device, smf_tensor_map *map) {
    static const char ptx[] =
        ".version 8.0\n.target sm_90\n.address_size 64\n"
        ".visible .entry store(.param .align 64 .b8 map[128])\n{\n"
        ".shared .align 1024 .b8 box[256]; .shared .align 8 .b64 done; .reg .b64 %map; .reg .pred %p;\n"
        "cvta.param.u64 %map, map; mbarrier.init.shared.b64 [done], 1;\n"
        "mbarrier.arrive.expect_tx.shared.b64 _, [done], 96;\n"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%map, {0, 0}], "
        "[done];\n"
        "retry: mbarrier.try_wait.parity.shared.b64 %p, [done], 0; @!%p bra retry;\nret;\n}\n";
    start_simulator(device);
    smf_plan *plan = TOY_PLAN(SMF_CC_SM90);
    plan->targets->kernels->ptx = toy_blob(ptx);
    smf_launch *launch = plan->targets->ops[TOY_GEMM].routes->launches;
    launch->arguments = toy_copy(&(smf_argument){.map = map}, sizeof(smf_argument));
    launch->argument_count = 1;
    toy = bind_toy(plan, 0);
}

static CUresult set_every_bit(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
                              const cuuint64_t *dims, const cuuint64_t *strides, const cuuint32_t *box,
                              const cuuint32_t *steps, CUtensorMapInterleave interleave,
                              CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                              CUtensorMapFloatOOBfill fill) {
    (void)type, (void)rank, (void)base, (void)dims, (void)strides, (void)box, (void)steps;
    (void)interleave, (void)swizzle, (void)promotion, (void)fill;
    memset(map, 0xFF, sizeof *map);
    return CUDA_SUCCESS;
}

static CUresult keep_map(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                         CUstream stream, void **parameters, void **extra) {
    (void)function, (void)grid_x, (void)grid_y, (void)grid_z, (void)block_x, (void)block_y, (void)block_z;
    (void)shared_bytes, (void)stream, (void)extra;
    memcpy(&launched, parameters[0], sizeof launched);
    return CUDA_SUCCESS;
}

/* Also asserts that no other bit of the driver's map changes. */
static bool clears_the_bit(int64_t x_stride) {
    driver->cuTensorMapEncodeTiled = set_every_bit;
    driver->cuLaunchKernel = keep_map;
    memset(&launched, 0, sizeof launched);
    smf_gemm_args args = toy.gemm_args;
    args.m = 2;
    args.x_stride = x_stride;
    args.y = (char *)args.y + BUFFER_BYTES / 2; /* clear of x's second row */
    ASSERT_OK(smf_gemm(toy.gemm, &args, &error));
    for (size_t i = 0; i < SMF_COUNT_OF(launched.opaque); i++)
        cr_assert_eq(launched.opaque[i] | (i == 1 ? UINT64_C(1) << 21 : 0), UINT64_MAX);
    return launched.opaque[1] != UINT64_MAX;
}

Test(tensor_maps, the_simulator_finds_the_workaround_in_place) {
    bind_with_map("rtx-5090", toy_map());
    toy.gemm_args.x_stride = 40;
    ASSERT_OK(smf_gemm(toy.gemm, &toy.gemm_args, &error));
    cr_assert_gt(sim.launch_at(0)->total.global_read_bytes, 0);
    cr_assert_null(sim.warning_at(0), "%s", sim.warning_at(0));
}

#define TEST_ON(name, device, is_affected)                                                                   \
    Test(tensor_maps, name) {                                                                                \
        bind_with_map(device, toy_map());                                                                    \
        cr_assert_eq(clears_the_bit(0), is_affected);                                                        \
        cr_assert_eq(clears_the_bit(40), is_affected);                                                       \
    }
TEST_ON(hopper_keeps_the_bit, "h100", false)
TEST_ON(sm_100_loses_it, "b200", true)
TEST_ON(sm_110_loses_it, "thor", true)
TEST_ON(sm_121_loses_it, "gb10", true)

Test(tensor_maps, a_span_of_128_kib_keeps_the_bit) {
    bind_with_map("rtx-5090", toy_map());
    cr_assert(clears_the_bit((64 << 10) - 16));
    cr_assert_not(clears_the_bit((64 << 10) - 8));
}

static bool clears_it_in_a_fixed_shape(const char *rows, const char *byte_stride) {
    smf_tensor_map *map = toy_map();
    map->dims[1] = rows;
    map->byte_strides[0] = byte_stride;
    map->box[1] = "1";
    bind_with_map("rtx-5090", map);
    return clears_the_bit(0);
}

Test(tensor_maps, a_small_fixed_shape_loses_the_bit) {
    cr_assert(clears_it_in_a_fixed_shape("8", "64"));
}

Test(tensor_maps, a_span_that_wraps_in_64_bits_keeps_the_bit) {
    cr_assert_not(clears_it_in_a_fixed_shape("1073741825", "17179869184"));
}
