#include "base/arithmetic.h"
#include "cpu/cpu.h"
#include "device/driver.h"
#include "fixture.h"

#include <pthread.h>

static smf_context *context;

static CUcontext current_context(void) {
    CUcontext current = NULL;
    cr_assert_eq(driver->cuCtxGetCurrent(&current), CUDA_SUCCESS);
    return current;
}

Test(bind, a_refused_cubin_falls_back_to_its_ptx_where_that_is_allowed) {
    start_simulator("a100");
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    ASSERT_OK(try_binding(plan, 0, NULL, &context));
    cr_assert(smf_context_binding(context).via == SMF_CODE_PTX &&
              smf_context_binding(context).target == SMF_CC_SM80);
    cr_assert_eq(error.status, SMF_OK, "success leaves the error alone");
    cr_assert(smf_context_device(context).prefix_continuation_bit_exact);
    cr_assert_eq(sim.call_count("cuModuleGetFunction"), 1, "functions load at bind");
    smf_context_destroy(context);

    smf_bind_options options = {.struct_size = sizeof options, .forbid_ptx = true};
    ASSERT_FAILS(try_binding(plan, 0, &options, &context), SMF_ERROR_DRIVER, "forbid_ptx rules out its PTX");
    plan->targets->kernels->ptx = (smf_blob){0};
    ASSERT_FAILS(try_binding(plan, 0, NULL, &context), SMF_ERROR_DRIVER, "the engine has no PTX");
    ASSERT_CONTAINS(error.message, "the kernel store of sm_80");
}

Test(bind, a_cubin_that_loads_is_kept) {
    start_simulator("a100");
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    plan->targets->kernels->cubin = plan->targets->kernels->ptx; /* the only kind that the simulator takes */
    ASSERT_OK(try_binding(plan, 0, NULL, &context));
    cr_assert(smf_context_binding(context).via == SMF_CODE_CUBIN &&
              sim.call_count("cuModuleLoadDataEx") == 1);
    smf_context_destroy(context);
}

Test(bind, each_driver_failure_is_reported_and_leaks_nothing) {
    start_simulator("a100");
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    plan->targets->kernels->shared_bytes = 65536;
    const char *const failures[] = {"cuCtxGetCurrent#1",   "cuCtxGetCurrent#2",    "cuDevicePrimaryCtxRetain",
                                    "cuCtxPushCurrent",    "cuModuleLoadDataEx#1", "cuModuleLoadDataEx#2",
                                    "cuModuleGetFunction", "cuFuncSetAttribute"};
    for (size_t i = 0; i < SMF_COUNT_OF(failures); i++) {
        fail_driver_calls(test_text("%s=999", failures[i]));
        const char *call = test_text("%.*s", (int)strcspn(failures[i], "#"), failures[i]);
        ASSERT_FAILS(try_binding(plan, 0, NULL, &context), SMF_ERROR_DRIVER, call);
        cr_assert_eq(error.driver_result, 999, "after %s", failures[i]);
        fail_driver_calls("");
        cr_assert(sim.live_objects() == 0 && !current_context(), "after %s", failures[i]);
    }
    fail_driver_calls("cuModuleLoadDataEx=222");
    ASSERT_FAILS(try_binding(plan, 0, NULL, &context), SMF_ERROR_DRIVER, "rebuild with min_driver");
}

Test(bind, a_device_that_cannot_run_the_engine_is_refused) {
    start_simulator("t4");
    ASSERT_FAILS(try_binding(TOY_PLAN(SMF_CC_SM89), 0, NULL, &context), SMF_ERROR_UNSUPPORTED,
                 "add sm_75 to targets");

    smf_engine *engine = toy_engine(TOY_PLAN(SMF_CC_SM89));
    smf_device_properties other = smf_device_properties_default();
    ASSERT_FAILS(smf_context_create(engine, driver, &other, NULL, &context, &error), SMF_ERROR_ARGUMENT,
                 "no backend");
    ASSERT_OK(smf_device_describe("l4", &other, &error));
    ASSERT_FAILS(smf_context_create(engine, NULL, &other, NULL, &context, &error), SMF_ERROR_ARGUMENT,
                 "are not those of CUDA device 0 (sm_75, 40 SMs)");
    other.ordinal = 1;
    ASSERT_FAILS(smf_context_create(engine, driver, &other, NULL, &context, &error), SMF_ERROR_ARGUMENT,
                 "there is no CUDA device 1");
    smf_engine_close(engine);
}

Test(bind, two_devices_serve_one_thread_and_its_cuda_context_stays) {
    start_simulator("t4,h100");
    CUcontext callers = NULL;
    cr_assert_eq(driver->cuDevicePrimaryCtxRetain(&callers, 1), CUDA_SUCCESS);
    cr_assert_eq(driver->cuCtxPushCurrent_v2(callers), CUDA_SUCCESS);
    smf_plan *plan = TOY_PLAN(SMF_CC_SM75, SMF_CC_SM90);
    plan->targets[1].ops[TOY_GEMM].routes->launches->arguments[1].value = "90";
    bound_toy t4 = bind_toy(plan, 0), h100 = bind_toy(plan, 1);
    cr_assert_eq(sim.call_count("cuDevicePrimaryCtxRetain"), 2, "the H100 takes the caller's context");

    uint64_t pushes = sim.call_count("cuCtxPushCurrent");
    ASSERT_OK(smf_gemm(h100.gemm, &h100.gemm_args, &error));
    cr_assert_eq(sim.call_count("cuCtxPushCurrent"), pushes);
    ASSERT_OK(smf_gemm(t4.gemm, &t4.gemm_args, &error));
    ASSERT_OK(smf_context_synchronize(t4.context, &error));
    cr_assert(read_value(&t4, t4.gemm_args.y) == 3 && read_value(&h100, h100.gemm_args.y) == 90);
    unbind_toy(&t4);
    unbind_toy(&h100);
    cr_assert(current_context() == callers && sim.live_objects() == 0);
}

typedef struct caller {
    const bound_toy *toy;
    int64_t rows;
    int right;
} caller;

enum {
    CALLS = 50
};

static void *call_repeatedly(void *argument) {
    caller *self = argument;
    smf_gemm_args args = self->toy->gemm_args;
    args.m = self->rows;
    args.y = (char *)args.y + 1024 * self->rows;
    for (int i = 0; i < CALLS; i++) {
        int64_t stored = 0;
        smf_memory_upload(self->toy->context, args.y, &stored, sizeof stored, NULL);
        smf_gemm(self->toy->gemm, &args, NULL);
        smf_memory_download(self->toy->context, &stored, args.y, sizeof stored, NULL);
        self->right += stored == self->rows;
    }
    return NULL;
}

Test(bind, threads_share_a_context_that_outlives_its_driver_handle) {
    start_simulator("a100");
    bound_toy toy = bind_toy(TOY_PLAN(SMF_CC_SM80), 0);
    smf_driver_close(driver);
    caller callers[8];
    pthread_t threads[SMF_COUNT_OF(callers)];
    for (size_t i = 0; i < SMF_COUNT_OF(callers); i++) {
        callers[i] = (caller){.toy = &toy, .rows = (int64_t)i + 1};
        cr_assert_eq(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]), 0);
    }
    for (size_t i = 0; i < SMF_COUNT_OF(callers); i++) {
        pthread_join(threads[i], NULL);
        cr_assert_eq(callers[i].right, CALLS);
    }
    unbind_toy(&toy);
}

Test(bind, operations_are_listed_and_found_by_name) {
    const smf_op *op = NULL;
    smf_op_details details = {.struct_size = sizeof details};
    ASSERT_OK(try_binding(TOY_PLAN(SMF_CC_SM80), -1, NULL, &context));
    cr_assert(smf_op_count(context) == 2 && !smf_op_at(context, 2));
    ASSERT_OK(smf_op_info(smf_op_at(context, 1), NULL, &details, &error));
    cr_assert(details.desc->heads == 4 && details.max_context == TOY_MAX_CONTEXT && !details.variant);
    ASSERT_OK(smf_op_info(smf_op_at(context, 0), &(smf_call_shape){sizeof(smf_call_shape), .rows = 1},
                          &details, &error));
    cr_assert(strstr(details.numerics, smf_cpu_recipe(details.desc)), "the library's, not the engine's: %s",
              details.numerics);
    ASSERT_FAILS(smf_op_find(context, "projekt", &op, &error), SMF_ERROR_ARGUMENT, "did you mean 'project'?");
    ASSERT_FAILS(smf_op_find(context, "lm_head", &op, &error), SMF_ERROR_ARGUMENT,
                 "it has: project, attention");
    smf_context_destroy(context);
}

Test(bind, the_cpu_needs_no_driver) {
    bound_toy toy = bind_toy(TOY_PLAN(SMF_CC_SM80), -1);
    cr_assert_eq(smf_context_binding(toy.context).via, SMF_CODE_CPU);
    for (size_t i = 0; i < BUFFER_BYTES; i++) /* the inputs and the weights */
        smf_convert_from_f32(SMF_DTYPE_F16, toy.memory + 2 * i, &(float){1.5F}, 1);
    const float *out = toy.gemm_args.y;
    toy.gemm_args.out_dtype = toy.attention_args.out_dtype = SMF_DTYPE_F32;
    ASSERT_OK(smf_gemm(toy.gemm, &toy.gemm_args, &error));
    cr_assert_eq(out[3 * 8 - 1], 16 * 1.5F * 1.5F);

    const int32_t batch[] = {0, -1, -1, -1, 1, -1, -1, -1, 0, 4, 5, 4, 8};
    ASSERT_OK(
        smf_memory_upload(toy.context, (void *)toy.attention_args.block_table, batch, sizeof batch, &error));
    ASSERT_OK(smf_attention(toy.attention, &toy.attention_args, &error));
    cr_assert_eq(out[5 * 4 * 16 - 1], 1.5F);
    toy.attention_args.pages = 1;
    ASSERT_FAILS(smf_attention(toy.attention, &toy.attention_args, &error), SMF_ERROR_ARGUMENT,
                 "attention: sequence 1");
    unbind_toy(&toy);

    smf_bind_options options = {.struct_size = sizeof options, .cpu_threads = -1};
    ASSERT_FAILS(try_binding(TOY_PLAN(SMF_CC_SM80), -1, &options, &context), SMF_ERROR_ARGUMENT,
                 "cpu_threads");
}

Test(bind, memory_is_aligned_and_its_lack_is_an_error) {
    start_simulator("t4");
    for (int ordinal = -1; ordinal <= 0; ordinal++) {
        bound_toy toy = bind_toy(TOY_PLAN(SMF_CC_SM75), ordinal);
        void *memory = toy.memory;
        cr_assert_eq((uintptr_t)memory % 256, 0);
        ASSERT_OK(smf_memory_alloc(toy.context, 0, &memory, &error));
        cr_assert_null(memory);
        ASSERT_FAILS(smf_memory_alloc(toy.context, SIZE_MAX - 4096, &memory, &error), SMF_ERROR_MEMORY,
                     "no room");
        ASSERT_FAILS(smf_memory_upload(toy.context, NULL, "x", 1, &error), SMF_ERROR_ARGUMENT,
                     "a destination");
        unbind_toy(&toy);
    }
}
