/* The runtime of 0.1.0, built from its commit, runs each new engine as this one does or refuses it by name.
 * The engines follow from the tables: every kind, in every type and with every field off its default. */
#include "base/text.h"
#include "bench/idle_driver.h"
#include "engine/features.h"
#include "oracle/oracle.h"
#include "support/support.h"
#include "target/spelling.h"

#include <smforge/smforge.h>

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#define OLD_COMMIT "3a10250"
#define OLD_FOLDER SMF_BINARY_DIR "/runtime-0.1.0"

enum {
    TOKENS = 3
};

static smf_error error;
static void *old_library, *new_library;
static int compared, refused;

/* Both runtimes are loaded side by side, so each call names its library. */
#define CALL(library, function, ...) ((__typeof__(&(function)))dlsym(library, #function))(__VA_ARGS__)

static smf_status open_in(void *library, const smf_engine *built, smf_engine **engine) {
    ASSERT_OK(smf_engine_save(built, scratch_path("engine"), &error));
    return CALL(library, smf_engine_open, scratch_path("engine"), engine, &error);
}

static void *upload(void *library, smf_context *context, const harness_call *call,
                    const harness_tensor *tensor) {
    int64_t count = harness_span(tensor);
    size_t bytes = (size_t)smf_bytes_of(tensor->format, count);
    char *host = malloc(bytes);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = i / tensor->width;
        if (harness_holds_indices(tensor))
            harness_store_index(
                tensor, host, i,
                oracle_of(call->desc.kind)->choose_index(call, tensor, row, i % tensor->width, row));
        else
            tensor->format->from_f32(host + smf_bytes_of(tensor->format, i),
                                     &(float){sinf((float)(i + count))}, 1);
    }
    void *memory = NULL;
    ASSERT_OK(CALL(library, smf_memory_alloc, context, bytes, &memory, &error));
    ASSERT_OK(CALL(library, smf_memory_upload, context, memory, host, bytes, &error));
    free(host);
    return memory;
}

/* Gives a digest of each written tensor after the call. */
static const char *call_in(void *library, smf_context *context, const smf_op_desc *desc) {
    harness_call call;
    harness_call_start(&call, desc, (smf_call_shape){.rows = TOKENS, .sequences = 1});
    if (oracle_of(desc->kind)->choose_sizes)
        oracle_of(desc->kind)->choose_sizes(&call, TOKENS);
    ASSERT_OK(harness_call_lay_out(&call, HARNESS_EVERY_OPTION, &error));
    void *memory[SMF_MAX_OPERANDS] = {0}, *workspace = NULL;
    HARNESS_EACH(tensor, &call)
        if (tensor->is_present)
            harness_place(&call.args, tensor,
                          memory[tensor - call.tensors] = upload(library, context, &call, tensor));
    const smf_op *op = CALL(library, smf_op_at, context, 0);
    size_t bytes = 0;
    ASSERT_OK(CALL(library, smf_op_workspace_bytes, op, NULL, &bytes, &error));
    ASSERT_OK(CALL(library, smf_memory_alloc, context, bytes, &workspace, &error));
    memcpy((char *)&call.args + call.kind->workspace.offset, (void *)&workspace, call.kind->workspace.size);
    memcpy((char *)&call.args + call.kind->workspace_bytes.offset, &bytes, call.kind->workspace_bytes.size);
    smf_status (*launch)(const smf_op *, const void *, smf_error *) =
        dlsym(library, test_text("smf_%s", call.kind->name));
    ASSERT_OK(launch(op, &call.args, &error));

    const char *text = "";
    HARNESS_EACH(tensor, &call) {
        unsigned char result[1 << 14];
        bytes = tensor->is_present && tensor->operand->role != SMF_READ
                    ? (size_t)smf_bytes_of(tensor->format, harness_span(tensor))
                    : 0;
        cr_assert_leq(bytes, sizeof result);
        ASSERT_OK(CALL(library, smf_memory_download, context, result, memory[tensor - call.tensors], bytes,
                       &error));
        text = test_text("%s %016llx", text, (unsigned long long)XXH64(result, bytes, 0));
    }
    return text;
}

static const char *run_in(void *library, const smf_engine *built, smf_backend backend) {
    smf_engine *engine = NULL;
    smf_context *context = NULL;
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(open_in(library, built, &engine));
    ASSERT_OK(CALL(library, smf_device_probe, NULL, backend, 0, &device, &error));
    ASSERT_OK(CALL(library, smf_context_create, engine, NULL, &device, NULL, &context, &error));
    const char *result = call_in(library, context, &smf_engine_plan(built)->cpu.ops[0].desc);
    CALL(library, smf_context_destroy, context);
    CALL(library, smf_engine_close, engine);
    return result;
}

/* A refusal needs no code, which spares most of the compiling. */
static bool is_refused(smf_plan *plan) {
    smf_engine *stand_in = NULL, *opened = NULL;
    ASSERT_OK(bench_engine_without_code(plan, &stand_in, &error));
    smf_status status = open_in(old_library, stand_in, &opened);
    CALL(old_library, smf_engine_close, opened);
    smf_engine_close(stand_in);
    if (status != SMF_OK)
        ASSERT_FAILS(status, SMF_ERROR_UNSUPPORTED,
                     test_text("needs the feature '%s", smf_op_kind_name(plan->cpu.ops[0].desc.kind)));
    return status != SMF_OK;
}

static void try_profile(const char *op, smf_backend backend) {
    smf_config *config = NULL;
    smf_plan *plans[2] = {0};
    const char *profile =
        test_text("targets: l4\ntokens: {max: 8}\ncontext: 64\nmetadata: {a: b}\nops: [{name: it, %s}]", op);
    ASSERT_OK(smf_config_load(scratch_file("profile.yaml", profile), &config, &error));
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(smf_plan_create(config, NULL, &plans[i], &error));
        plans[i]->target_count = backend == SMF_BACKEND_CUDA;
    }
    if (is_refused(plans[0])) {
        refused++;
    } else {
        smf_engine *built = NULL;
        ASSERT_OK(backend == SMF_BACKEND_CUDA ? smf_build(plans[1], NULL, &built, &error)
                                              : bench_engine_without_code(plans[1], &built, &error));
        cr_assert_str_eq(run_in(old_library, built, backend), run_in(new_library, built, backend), "%s", op);
        smf_engine_close(built);
        compared++;
    }
    smf_plan_destroy(plans[0]);
    smf_plan_destroy(plans[1]);
    smf_config_destroy(config);
}

/* The required fields are 32 or the first choice. changed may be NULL. */
static void try_kind(const smf_kind *kind, const char *dtype, const smf_field *changed, const char *value) {
    const char *fields = test_text("dtype: %s", dtype);
    for (const smf_field *field = kind->fields; field->member.name; field++)
        if (field == changed || field->is_required)
            fields = test_text("%s, %s: %s", fields, smf_field_key(field),
                               field == changed                                            ? value
                               : field->choices                                            ? field->choices[0]
                               : smf_lists_word("heads kv_heads taps", field->member.name) ? "4"
                                                                                           : "32");
    try_profile(test_text("%s: {%s}", kind->name, fields), SMF_BACKEND_CPU);
    try_profile(test_text("%s: {%s}", kind->name, fields), SMF_BACKEND_CUDA);
}

static void try_field(const smf_kind *kind, const smf_field *field) {
    static const char *const values[] = {[SMF_FIELD_INTEGER] = "2",
                                         [SMF_FIELD_REAL] = "0.5",
                                         [SMF_FIELD_FLAG] = "true",
                                         [SMF_FIELD_NEGATED_FLAG] = "false"};
    /* These fields are valid only beside others. */
    static const char *const combinations[][2] = {{"group_size", "32, weight_format: int4"},
                                                  {"gptq_v2", "true, weight_format: int4"},
                                                  {"zero_points", "true, weight_format: int4"},
                                                  {"act_order", "true, weight_format: int4, group_size: 16"},
                                                  {"activation_scales", "token, weight_format: fp8"}};
    for (size_t i = 0; i < SMF_COUNT_OF(combinations); i++) {
        if (strcmp(smf_field_key(field), combinations[i][0]) == 0) {
            try_kind(kind, "f16", field, combinations[i][1]);
            return;
        }
    }
    if (kind == &smf_activation_kind && strcmp(smf_field_key(field), "interleaved") == 0) {
        try_kind(kind, "f16", field, "true, gated: true");
        return;
    }
    for (size_t choice = 1; field->choices && field->choices[choice]; choice++) {
        const char *name = field->choices[choice];
        try_kind(kind, "f16", field, strcmp(name, "swiglu_oai") == 0 ? "swiglu_oai, gated: true" : name);
    }
    if (!field->choices && !field->is_required)
        try_kind(kind, "f16", field, field->is_advisory ? "4096" : values[field->type]);
}

Test(slow_old_runtime, runs_a_new_engine_rightly_or_refuses_it_by_name) {
    command_result built = run_command("'%s/tests/release/build-runtime' " OLD_COMMIT " '%s' '%s/..'",
                                       SMF_SOURCE_DIR, OLD_FOLDER, SMF_CUDA_INCLUDE);
    cr_assert_eq(built.status, 0, "%s%s", built.out, built.err);
    use_simulator("l4");
    old_library = dlopen(OLD_FOLDER "/build/libsmforge.so", RTLD_NOW | RTLD_DEEPBIND);
    new_library = dlopen(SMF_BINARY_DIR "/libsmforge.so", RTLD_NOW | RTLD_DEEPBIND);
    cr_assert(old_library && new_library && dlsym(old_library, "smf_gemm") != dlsym(new_library, "smf_gemm"));

    for (smf_op_kind number = SMF_OP_GEMM; smf_kind_of(number); number++) {
        const smf_kind *kind = smf_kind_of(number);
        for (int format = 0; format < SMF_FORMAT_END; format++)
            if (smf_is_dtype(format) && (kind->takes_scales || !smf_number_format_of(format)->scales))
                try_kind(kind, smf_dtype_name(format), NULL, NULL);
        int refused_before = refused;
        if (kind->has_cache) {
            try_kind(kind, "f16, weight_dtype: fp8", NULL, NULL);
            cr_expect_eq(refused, refused_before + 2, "0.1.0 took an fp8 cache in %s", kind->name);
        }
        /* A later kind is refused as a whole, whatever its fields. */
        for (const smf_field *field = kind->fields; field->member.name && number <= SMF_OP_QUANTIZE; field++)
            if (!field->is_derived)
                try_field(kind, field);
    }
    cr_log_info("%d engines gave the same bits, and %d were refused", compared, refused);
    cr_assert(compared > 50 && refused > 10, "%d compared, %d refused", compared, refused);
}
