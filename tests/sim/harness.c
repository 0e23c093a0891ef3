#include "sim/harness.h"

void assert_result(CUresult got, CUresult expected, const char *message_part, const char *file, int line) {
    const char *message = got == CUDA_SUCCESS ? "" : smf_sim_last_error();
    cr_assert(got == expected && strstr(message, message_part), "%s:%d: expected %d with '%s', got %d: %s",
              file, line, expected, message_part, got, message);
}

void configure(smf_sim_settings settings) {
    smf_sim_reset();
    settings.quiet = true;
    cr_assert(smf_sim_configure(&settings), "%s", smf_sim_last_error());
}

void start_with(smf_sim_settings settings) {
    configure(settings);
    CUcontext context = NULL;
    ASSERT_CU(cuInit(0));
    ASSERT_CU(cuDevicePrimaryCtxRetain(&context, 0));
    ASSERT_CU(cuCtxSetCurrent(context));
}

void start_device(const char *devices) {
    start_with((smf_sim_settings){.devices = devices});
}

static bool is_blackwell(const char *target) {
    return target && strncmp(target, "sm_1", 4) == 0;
}

static const char *tuned_module_text(const char *target, const char *tuning, const char *body) {
    return test_text(
        ".version %s\n.target %s\n.address_size 64\n%s %s {\n%s%s\n}\n", is_blackwell(target) ? "8.8" : "8.7",
        target,
        ".extern .shared .align 1024 .b8 dynamic[];\n"
        ".visible .entry test(.param .u64 data, .param .align 64 .b8 map[128])",
        tuning,
        ".reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %t, %s, %own; .reg .f32 %f<16>;\n"
        ".reg .b64 %rd<8>, %data, %slot, %map;\n"
        "mov.u32 %t, %tid.x; mov.u32 %s, dynamic; mad.lo.u32 %own, %t, 4, %s;\n"
        "ld.param.u64 %data, [data]; mad.wide.u32 %slot, %t, 4, %data; cvta.param.u64 %map, map;\n",
        body);
}

const char *module_text(const char *target, const char *body) {
    return tuned_module_text(target, "", body);
}

unsigned line_of(const char *body, const char *place) {
    const char *text = module_text("sm_90a", body);
    const char *end = strstr(text, body) + (place - body);
    unsigned line = 1;
    for (; text < end; text++) {
        line += *text == '\n';
    }
    return line;
}

CUfunction load_kernel(const char *text) {
    CUmodule module = NULL;
    CUfunction function = NULL;
    ASSERT_CU(cuModuleLoadData(&module, text));
    ASSERT_CU(cuModuleGetFunction(&function, module, "test"));
    return function;
}

void make_square_map(CUtensorMap *map, CUdeviceptr data) {
    ASSERT_CU(cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, (void *)data,
                                     (cuuint64_t[]){64, 64}, (cuuint64_t[]){256}, (cuuint32_t[]){32, 8},
                                     (cuuint32_t[]){1, 1}, 0, CU_TENSOR_MAP_SWIZZLE_128B, 0, 0));
}

const trial_result *run_kernel(trial wanted) {
    static trial_result result;
    const char *device = is_blackwell(wanted.target) ? test_text("%.6s", wanted.target) : "h100";
    start_with((smf_sim_settings){
        .devices = device, .seed = wanted.seed, .threads = wanted.workers ? wanted.workers : 1});
    smf_sim_sample_blocks(wanted.sample);
    CUfunction function = load_kernel(tuned_module_text(wanted.target ? wanted.target : "sm_90a",
                                                        wanted.tuning ? wanted.tuning : "", wanted.body));
    for (uint32_t i = 0; i < DATA_WORDS; i++) {
        result.data[i] = wanted.input ? wanted.input[i] : i;
    }
    CUdeviceptr data = 0;
    ASSERT_CU(cuMemAlloc(&data, sizeof result.data));
    ASSERT_CU(cuMemcpyHtoD(data, result.data, sizeof result.data));
    _Alignas(128) CUtensorMap map = {0};
    (wanted.make_map ? wanted.make_map : make_square_map)(&map, data);
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {wanted.cluster, 1, 1}};
    unsigned blocks = wanted.blocks ? wanted.blocks : 1;
    CUlaunchConfig config = {blocks,
                             1,
                             1,
                             wanted.threads ? wanted.threads : 32,
                             1,
                             1,
                             SHARED_BYTES,
                             NULL,
                             &cluster,
                             wanted.cluster > 0};
    result.code = cuLaunchKernelEx(&config, function, (void *[]){&data, &map}, NULL);
    if (result.code == CUDA_SUCCESS) {
        ASSERT_CU(cuMemcpyDtoH(result.data, data, sizeof result.data));
    }
    return &result;
}

const uint32_t *run_for_data(trial wanted) {
    const trial_result *result = run_kernel(wanted);
    cr_assert_eq(result->code, CUDA_SUCCESS, "%s\nin:\n%s", smf_sim_last_error(), wanted.body);
    return result->data;
}

enum {
    SEEDS = 6
};

static const char *without_marks(const char *body, bool keep_cure) {
    const char *start = strstr(body, "<<");
    const char *end = strstr(body, ">>");
    cr_assert(start && end);
    return test_text("%.*s%.*s%s", (int)(start - body), body, keep_cure ? (int)(end - start - 2) : 0,
                     start + 2, end + 2);
}

static void assert_names_a_marked_line(const char *body, const char *message) {
    bool named = false;
    for (const char *marker = strstr(body, "// here"); marker; marker = strstr(marker + 1, "// here")) {
        named |=
            strstr(message, test_text("kernel test, PTX line %u, block (", line_of(body, marker))) != NULL;
    }
    cr_assert(named, "the wrong line: %s", message);
    ASSERT_CONTAINS(message, "), thread (");
}

void assert_caught(trial wanted, CUresult code, const char *message_part) {
    const char *body = wanted.body;
    for (wanted.seed = 0; wanted.seed < SEEDS; wanted.seed++) {
        wanted.body = without_marks(body, true);
        run_for_data(wanted);
        cr_assert_null(smf_sim_warning_at(0));
        wanted.body = without_marks(body, false);
        ASSERT_CU_FAILS(run_kernel(wanted)->code, code, message_part);
        assert_names_a_marked_line(wanted.body, smf_sim_last_error());
    }
}
