#include "base/arithmetic.h"
#include "device/driver.h"
#include "fixture.h"
#include "internal/calls.h"

static smf_plan *plan;
static smf_route *few, *many, *attention_route;
static bound_toy toy;

static void plan_for(smf_compute_capability cc) {
    plan = TOY_PLAN(cc);
    few = plan->targets->ops[TOY_GEMM].routes;
    many = few + 1;
    attention_route = plan->targets->ops[TOY_ATTENTION].routes;
}

static void set_up(void) {
    start_simulator("h100");
    plan_for(SMF_CC_SM90);
}

static void tear_down(void) {
    unbind_toy(&toy);
}

TestSuite(launch, .init = set_up, .fini = tear_down);

static void rebind(void) {
    unbind_toy(&toy);
    toy = bind_toy(plan, 0);
    sim.clear_log();
}

/* Gives the route a second launch like its first, and returns that. */
static smf_launch *add_launch(smf_route *route) {
    smf_launch both[] = {*route->launches, *route->launches};
    both[1].arguments = toy_copy(both[0].arguments, both[0].argument_count * sizeof(smf_argument));
    route->launches = toy_copy(both, sizeof both);
    route->launch_count = 2;
    return &route->launches[1];
}

static int64_t run_gemm(void) {
    ASSERT_OK(smf_gemm(toy.gemm, &toy.gemm_args, &error));
    return read_value(&toy, toy.gemm_args.y);
}

typedef struct variable {
    const char *expression;
    int64_t value;
} variable;

Test(launch, gemm_variables_reach_the_kernel) {
    const variable cases[] = {
        {"m", 3},           {"n", 8},
        {"k", 16},          {"w - x", BUFFER_BYTES},
        {"bias - x", 2},    {"x_scale - x", 4},
        {"w_scale - x", 8}, {"workspace - x", 256},
        {"x_stride", 24},   {"w_stride", 16},
        {"y_stride", 11},   {"y_f32", 1},
        {"sm_count", -1},   {"m * 1099511627776", INT64_C(3) << 40},
    };
    plan->targets->ops[TOY_GEMM].desc.scales = SMF_SCALES_TOKEN_CHANNEL;
    for (const variable *c = cases; c < cases + SMF_COUNT_OF(cases); c++) {
        few->launches->arguments[1].value = c->expression;
        rebind();
        smf_gemm_args *args = &toy.gemm_args;
        args->bias = toy.memory + 2, args->workspace = toy.memory + 256;
        args->x_scale = (float *)toy.memory + 1, args->w_scale = (float *)toy.memory + 2;
        args->x_stride = 24, args->y_stride = 11, args->out_dtype = SMF_DTYPE_F32;
        cr_assert_eq(run_gemm(), c->value < 0 ? smf_context_device(toy.context).sm_count : c->value, "%s",
                     c->expression);
    }
}

Test(launch, attention_variables_reach_the_kernel_with_their_defaults) {
    const variable cases[] = {
        {"tokens", 5},
        {"sequences", 2},
        {"heads", 4},
        {"kv_heads", 2},
        {"pages", 9},
        {"page_size", 8},
        {"max_query_len", 5},
        {"max_kv_len", 32},
        {"table_stride", 4},
        {"out_f32", 0},
        {"k_cache - q", BUFFER_BYTES},
        {"v_cache - k_cache", BUFFER_BYTES / 2},
        {"lse - q", BUFFER_BYTES / 2},
        {"query_starts - block_table", 32},
        {"kv_lengths - block_table", 44},
        {"q_head_stride", 24},
        {"q_token_stride", 96},
        {"out_head_stride", 16},
        {"out_token_stride", 64},
        {"k_head_stride", 16},
        {"k_token_stride", 32},
        {"k_page_stride", 256},
        {"v_head_stride", 128},
        {"v_token_stride", 16},
        {"v_page_stride", 512},
    };
    for (const variable *c = cases; c < cases + SMF_COUNT_OF(cases); c++) {
        attention_route->launches->arguments[1].value = c->expression;
        rebind();
        smf_attention_args *args = &toy.attention_args;
        args->lse = (float *)(toy.memory + BUFFER_BYTES / 2), args->max_query_len = 1000,
        args->q_head_stride = 24;
        args->v_head_stride = 128, args->v_token_stride = 16, args->v_page_stride = 512;
        ASSERT_OK(smf_attention(toy.attention, args, &error));
        cr_assert_eq(read_value(&toy, args->out), c->value, "%s", c->expression);
    }
}

static const char *variant_for(int64_t rows) {
    smf_call_shape shape = {.struct_size = sizeof shape, .rows = rows};
    smf_op_details details = {.struct_size = sizeof details};
    ASSERT_OK(smf_op_info(toy.gemm, &shape, &details, &error));
    cr_assert(details.tensor_cores && details.alignment_bytes == 16 && details.desc->n == 8);
    cr_assert_str_eq(details.numerics, "f16/toy-r1/g16f25");
    return details.variant;
}

Test(launch, the_first_matching_route_wins_unless_one_is_forced) {
    few->when = "bias == 0";
    many->launches->arguments[1].value = "1000 + m";
    rebind();
    cr_assert_str_eq(variant_for(4), "few");
    cr_assert_str_eq(variant_for(5), "many");
    toy.gemm_args.m = 4;
    cr_assert_eq(run_gemm(), 4);
    toy.gemm_args.m = 5;
    cr_assert_eq(run_gemm(), 1005);
    ASSERT_OK(smf_call_on_route(toy.gemm, 0, &toy.gemm_args, &error));
    cr_assert_eq(read_value(&toy, toy.gemm_args.y), 5);

    toy.gemm_args.m = 4, toy.gemm_args.bias = toy.memory;
    cr_assert_eq(run_gemm(), 1004);
    ASSERT_FAILS(smf_call_on_route(toy.gemm, 0, &toy.gemm_args, &error), SMF_ERROR_UNSUPPORTED, "bias == 0");
    ASSERT_FAILS(smf_call_on_route(toy.attention, 1, &toy.attention_args, &error), SMF_ERROR_ARGUMENT,
                 "no route 1");
    many->min_rows = 6;
    rebind();
    toy.gemm_args.m = 5;
    ASSERT_FAILS(smf_gemm(toy.gemm, &toy.gemm_args, &error), SMF_ERROR_UNSUPPORTED, "no route takes");
}

Test(launch, launches_run_in_order_and_those_without_work_are_skipped) {
    smf_launch *second = add_launch(few);
    second->arguments[1].value = "77";
    second->when = "m != 2";
    second->grid[0] = "2", second->grid[1] = "m - 1", second->grid[2] = "5";
    plan->targets->kernels->shared_bytes = 200000;
    rebind();
    cr_assert_eq(run_gemm(), 77);
    cr_assert_arr_eq(sim.launch_at(1)->grid, ((uint32_t[]){2, 2, 5}), sizeof(uint32_t[3]));
    cr_assert_eq(sim.launch_at(1)->shared_bytes, 200000);
    for (toy.gemm_args.m = 1; toy.gemm_args.m <= 2; toy.gemm_args.m++)
        cr_assert_eq(run_gemm(), toy.gemm_args.m);
}

Test(launch, a_fault_in_the_last_launch_stops_the_first) {
    smf_launch *second = add_launch(few);
    const char *const cases[][2] = {
        {"65533 + m", "a grid of 1 x 65536 x 1 blocks"},
        {"2 - m", "a grid of 1 x -1 x 1 blocks"},
        {"1 / (m - 3)", "overflow, or divide by zero"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        second->grid[1] = cases[i][0];
        rebind();
        ASSERT_FAILS(smf_gemm(toy.gemm, &toy.gemm_args, &error), SMF_ERROR_ARGUMENT, cases[i][1]);
        cr_assert_eq(launch_count(), 0);
    }
}

static size_t workspace_for(const smf_op *op, smf_call_shape shape) {
    size_t bytes = 1;
    shape.struct_size = sizeof shape;
    ASSERT_OK(smf_op_workspace_bytes(op, shape.rows < 0 ? NULL : &shape, &bytes, &error));
    return bytes;
}

Test(launch, the_workspace_size_covers_every_smaller_call) {
    few->workspace_bytes = "1000 * m", few->when = "m != 4";
    many->workspace_bytes = "100 * m", many->min_rows = 4;
    attention_route->workspace_bytes = "sequences * max_kv_len + max_query_len";
    rebind();
    const int64_t cases[][2] = {
        {0, 100 * TOY_MAX_TOKENS}, {2, 2000}, {10, 4000}, {50, 5000}, {-1, 100 * TOY_MAX_TOKENS}};
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        cr_assert_eq(workspace_for(toy.gemm, (smf_call_shape){.rows = cases[i][0]}), (size_t)cases[i][1]);
    cr_assert_eq(workspace_for(toy.attention, (smf_call_shape){.rows = 10}), 10 * TOY_MAX_CONTEXT + 10);
    cr_assert_eq(workspace_for(toy.attention, (smf_call_shape){0, 10, 2, 7, 100, 1}), 207);

    smf_call_shape shape = {.struct_size = sizeof shape, .rows = 10, .max_kv_len = TOY_MAX_CONTEXT + 1};
    size_t bytes = 0;
    ASSERT_OK(smf_route_workspace_bytes(toy.gemm, 0, &shape, &bytes, &error));
    cr_assert_eq(bytes, 10000);
    ASSERT_FAILS(smf_op_workspace_bytes(toy.attention, &shape, &bytes, &error), SMF_ERROR_ARGUMENT,
                 "raise context");
}

Test(launch, the_workspace_is_checked_and_its_prefix_cleared) {
    few->workspace_bytes = "100 * m", few->zeroed_bytes = "16";
    rebind();
    smf_gemm_args *args = &toy.gemm_args;
    args->workspace_bytes = 300;
    ASSERT_FAILS(smf_gemm(toy.gemm, args, &error), SMF_ERROR_ARGUMENT, "300 bytes, and this call has 0");
    char *spare = toy.memory + BUFFER_BYTES / 2;
    args->workspace = spare + 128;
    ASSERT_FAILS(smf_gemm(toy.gemm, args, &error), SMF_ERROR_ARGUMENT, "aligned to 256 bytes");
    args->workspace = spare, args->workspace_bytes = 299;
    ASSERT_FAILS(smf_gemm(toy.gemm, args, &error), SMF_ERROR_ARGUMENT, "300 bytes, and this call has 299");
    cr_assert(launch_count() == 0 && read_value(&toy, spare) == -1);

    args->workspace_bytes = 300;
    cr_assert_eq(run_gemm(), 3);
    cr_assert(read_value(&toy, spare + 8) == 0 && read_value(&toy, spare + 16) == -1);
}

static uint64_t dependent_launches(void) {
    rebind();
    uint64_t before = sim.call_count("cuLaunchKernelEx");
    toy.gemm_args.workspace = toy.memory + BUFFER_BYTES / 2, toy.gemm_args.workspace_bytes = BUFFER_BYTES / 2;
    cr_assert_eq(run_gemm(), 3);
    return sim.call_count("cuLaunchKernelEx") - before;
}

Test(launch, only_code_that_can_wait_starts_early_and_only_behind_a_kernel) {
    plan->targets->kernels->ptx = toy_blob(toy_ptx("sm_90", ""));
    add_launch(few)->dependent_launch = true;
    cr_assert_eq(dependent_launches(), 1);
    few->launches->dependent_launch = true;
    cr_assert_eq(dependent_launches(), 2);
    few->workspace_bytes = few->zeroed_bytes = "8";
    cr_assert_eq(dependent_launches(), 1);
    plan->targets->nvrtc_version = 12000;
    driver->version = 12020;
    cr_assert_eq(dependent_launches(), 0, "the driver's graphs cannot hold one");
    driver->version = 12030;
    cr_assert_eq(dependent_launches(), 1);
    plan->targets->cc = SMF_CC_SM89;
    plan->targets->kernels->ptx = toy_blob(toy_ptx("sm_89", ""));
    cr_assert_eq(dependent_launches(), 0);
}

static const char *encoded_map;

static CUresult record_map(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
                           const cuuint64_t *dims, const cuuint64_t *strides, const cuuint32_t *box,
                           const cuuint32_t *steps, CUtensorMapInterleave interleave,
                           CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                           CUtensorMapFloatOOBfill fill) {
    cr_assert(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 && rank == 2 && base == toy.gemm_args.x);
    cr_assert(swizzle == CU_TENSOR_MAP_SWIZZLE_32B && promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
    cr_assert((uintptr_t)map % 128 == 0 && !interleave && !fill && steps[0] == 1 && steps[1] == 1);
    encoded_map =
        test_text("%dx%d by %d in %ux%u", (int)dims[0], (int)dims[1], (int)strides[0], box[0], box[1]);
    return CUDA_SUCCESS;
}

Test(launch, tensor_maps_are_encoded_for_each_call) {
    smf_argument arguments[] = {{.value = "y"}, {.value = "m"}, {.map = toy_map()}};
    plan->targets->kernels->ptx = toy_blob(toy_ptx("sm_90", ", .param .align 64 .b8 map[128]"));
    few->launches->arguments = arguments, few->launches->argument_count = 3;
    rebind();
    cr_assert_eq(run_gemm(), 3);
    toy.gemm_args.x_stride = INT64_C(1) << 39;
    ASSERT_FAILS(smf_gemm(toy.gemm, &toy.gemm_args, &error), SMF_ERROR_ARGUMENT,
                 "the tensor at `x` does not suit TMA");
    fail_driver_calls("cuTensorMapEncodeTiled=201");
    ASSERT_FAILS(smf_gemm(toy.gemm, &toy.gemm_args, &error), SMF_ERROR_DRIVER,
                 "project: the tensor at `x`: ");

    driver->cuTensorMapEncodeTiled = record_map;
    toy.gemm_args.x_stride = 40;
    cr_assert_eq(run_gemm(), 3);
    cr_assert_str_eq(encoded_map, "16x3 by 80 in 16x3");
}

Test(launch, a_failed_launch_names_its_kernel) {
    rebind();
    fail_driver_calls("cuLaunchKernel=701");
    ASSERT_FAILS(smf_gemm(toy.gemm, &toy.gemm_args, &error), SMF_ERROR_DRIVER, "project: kernel store: ");
    ASSERT_CONTAINS(error.message, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
}

/* Dense calls have routes of their own, which fold what the row range and the strides fix. */
Test(launch, dense_calls_compute_what_forced_ones_do_for_every_row_count) {
    const char *const values[] = {"min(m, 4) + 100 * min(m, 5) + 10000 * min(m, 64)",
                                  "ceil_div(m, 4) * 3 + 100 * ceil_div(m, 8) + round_up(m, 64) * 1000",
                                  "x_stride + 100 * w_stride + 10000 * y_stride + y_f32"};
    plan->targets->ops[TOY_GEMM].desc.output_dtype = SMF_DTYPE_F32;
    many->min_rows = 5;
    for (size_t i = 0; i < SMF_COUNT_OF(values); i++) {
        few->launches->arguments[1].value = values[i];
        many->launches->arguments[1].value = test_text("%s + 7", values[i]);
        rebind();
        smf_gemm_args *args = &toy.gemm_args;
        for (args->m = 1; args->m <= TOY_MAX_TOKENS; args->m++) {
            int64_t dense = run_gemm();
            ASSERT_OK(smf_call_on_route(toy.gemm, args->m > 4, args, &error));
            cr_assert_eq(dense, read_value(&toy, args->y), "%s at %d", values[i], (int)args->m);
        }
    }
}
