#include "support/toy_plan.h"

#include "base/arithmetic.h"
#include "support/support.h"

static smf_arena memory;

void *toy_copy(const void *value, size_t size) {
    void *copy = smf_arena_copy(&memory, value, 1, size);
    cr_assert_not_null(copy);
    return copy;
}

smf_blob toy_blob(const char *text) {
    smf_error error;
    smf_blob blob;
    ASSERT_OK(smf_blob_pack(&memory, text, strlen(text), &blob, &error));
    return blob;
}

const char *toy_ptx(const char *target, const char *more_parameters) {
    return test_text(".version 8.0\n.target %s\n.address_size 64\n"
                     ".visible .entry store(.param .u64 address, .param .u64 value%s)\n{\n"
                     ".reg .b64 %%rd<3>;\n%s"
                     "ld.param.u64 %%rd1, [address];\nld.param.u64 %%rd2, [value];\n"
                     "st.global.u64 [%%rd1], %%rd2;\nret;\n}\n",
                     target, more_parameters, strcmp(target, "sm_90") == 0 ? "griddepcontrol.wait;\n" : "");
}

smf_tensor_map *toy_map(void) {
    smf_tensor_map map = {.element_bytes = 2,
                          .rank = 2,
                          .swizzle_bytes = 32,
                          .l2_promotion_bytes = 128,
                          .base = "x",
                          .dims = {"k", "m"},
                          .byte_strides = {"2 * x_stride"},
                          .box = {"16", "min(m, 8)"}};
    return toy_copy(&map, sizeof map);
}

static smf_route toy_route(const char *variant, int64_t min_rows, int64_t max_rows, const char *address,
                           const char *value, bool on_gpu) {
    smf_argument arguments[] = {{.value = address}, {.value = value}};
    smf_launch launch = {.arguments = toy_copy(arguments, sizeof arguments), .argument_count = 2};
    return (smf_route){
        .variant = variant,
        .min_rows = min_rows,
        .max_rows = max_rows,
        .numerics = {.recipe = "toy-r1", .mma = on_gpu ? SMF_MMA_WARP : SMF_MMA_NONE, .mma_k = 16},
        .launches = on_gpu ? toy_copy(&launch, sizeof launch) : NULL,
        .launch_count = on_gpu};
}

static smf_op_plan toy_op(smf_op_desc desc, const smf_route *routes, size_t route_count, bool on_gpu) {
    desc.input_dtype = desc.weight_dtype = desc.output_dtype = SMF_DTYPE_F16;
    return (smf_op_plan){.desc = desc,
                         .max_tokens = TOY_MAX_TOKENS,
                         .max_context = TOY_MAX_CONTEXT,
                         .alignment = on_gpu ? 16 : 2,
                         .routes = toy_copy(routes, route_count * sizeof *routes),
                         .route_count = route_count};
}

static smf_target_plan toy_target(smf_compute_capability cc) {
    bool on_gpu = cc != SMF_CC_NONE;
    smf_op_desc gemm = {.name = "project", .kind = SMF_OP_GEMM, .n = 8, .k = 16};
    smf_op_desc attention = {.name = "attention",
                             .kind = SMF_OP_ATTENTION,
                             .heads = 4,
                             .kv_heads = 2,
                             .head_dim = 16,
                             .scale = 0.25};
    smf_route gemm_routes[] = {toy_route("few", 1, 4, "y", "m", on_gpu),
                               toy_route("many", 1, TOY_MAX_TOKENS, "y", "m", on_gpu)};
    smf_route attention_route = toy_route("only", 1, TOY_MAX_TOKENS, "out", "tokens", on_gpu);
    smf_op_plan ops[] = {toy_op(gemm, gemm_routes, 2, on_gpu),
                         toy_op(attention, &attention_route, 1, on_gpu)};
    smf_kernel kernel = {.name = "store",
                         .source = "toy.cu",
                         .threads = 1,
                         .cubin = toy_blob(test_text("\177ELF, as if for sm_%-64d", (int)cc)),
                         .ptx = toy_blob(toy_ptx("sm_75", ""))};
    return (smf_target_plan){.cc = cc,
                             .device_name = "toy",
                             .keep_ptx = true,
                             .ops = toy_copy(ops, sizeof ops),
                             .op_count = SMF_COUNT_OF(ops),
                             .kernels = on_gpu ? toy_copy(&kernel, sizeof kernel) : NULL,
                             .kernel_count = on_gpu,
                             .nvrtc_version = on_gpu ? 13000 : 0};
}

smf_plan *toy_plan(const smf_compute_capability *targets) {
    smf_plan plan = {.name = "toy", .cpu = toy_target(SMF_CC_NONE)};
    while (targets[plan.target_count] != SMF_CC_NONE)
        plan.target_count++;
    plan.targets = smf_arena_alloc(&memory, plan.target_count, sizeof *plan.targets);
    cr_assert_not_null(plan.targets);
    for (size_t i = 0; i < plan.target_count; i++)
        plan.targets[i] = toy_target(targets[i]);
    return toy_copy(&plan, sizeof plan);
}

smf_engine *toy_engine(const smf_plan *plan) {
    smf_error error;
    smf_engine *engine = NULL;
    ASSERT_OK(smf_engine_from_plan(plan, &engine, &error));
    return engine;
}
