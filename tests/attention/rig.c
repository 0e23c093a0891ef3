#include "attention/rig.h"

#include "base/arithmetic.h"
#include "internal/calls.h"
#include "ops/kind.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_PLANS = 1024,
    MAX_BUFFERS = 16,
    PADDING_TOKENS = 1
};

/* These stay reachable until the test's process ends, so they are not reported as leaks. */
static smf_plan *plans[MAX_PLANS];
static size_t plan_count;
static smf_arena memory;

static void *take(size_t count, size_t size) {
    void *block = smf_arena_alloc(&memory, count + 1, size);
    cr_assert(block);
    return block;
}

const smf_plan *plan_attention(const char *device, const char *op, const char *more, smf_plan_mode mode) {
    const char *profile = test_text("targets: [%s]\ncontext: 131072\nops: [{name: a, attention: {%s}}]\n%s\n",
                                    device, op, more);
    smf_error error;
    smf_config *config = NULL;
    smf_build_spec spec;
    cr_assert_lt(plan_count, MAX_PLANS);
    ASSERT_OK(smf_config_load(scratch_file("profile.yaml", profile), &config, &error));
    ASSERT_OK(smf_config_settle(config, NULL, &memory, &spec, &error));
    ASSERT_OK(smf_plan_from_spec(&spec, mode, &plans[plan_count], &error));
    smf_config_destroy(config);
    return plans[plan_count++];
}

rig rig_open(const char *device, int sm_count, const char *op, const char *more, smf_plan_mode mode) {
    return rig_open_plan(device, sm_count, plan_attention(device, op, more, mode));
}

rig rig_open_plan(const char *device, int sm_count, const smf_plan *plan) {
    rig opened = {0};
    smf_error error;
    smf_driver *driver = NULL;
    smf_device_properties gpu = smf_device_properties_default(), cpu = gpu;
    ASSERT_OK(smf_build(plan, NULL, &opened.engine, &error));
    cr_assert(smf_sim_control_load(dlopen(SIMULATOR_PATH, RTLD_NOW), &opened.sim));
    cr_assert(opened.sim.configure(&(smf_sim_settings){.devices = device, .sm_count = (uint32_t)sm_count}));
    ASSERT_OK(smf_driver_open(SIMULATOR_PATH, &driver, &error));
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &gpu, &error));
    ASSERT_OK(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &cpu, &error));
    ASSERT_OK(smf_context_create(opened.engine, driver, &gpu, NULL, &opened.gpu, &error));
    ASSERT_OK(smf_context_create(opened.engine, NULL, &cpu, NULL, &opened.cpu, &error));
    smf_driver_close(driver);
    opened.plan = smf_op_plan_of(smf_op_at(opened.gpu, 0));
    return opened;
}

void rig_close(rig *opened) {
    smf_context_destroy(opened->gpu);
    smf_context_destroy(opened->cpu);
    smf_engine_close(opened->engine);
}

static float *not_numbers(size_t count) {
    float *values = take(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
    return values;
}

/* Values in (-2, 2) that follow from the tensor, the prompt and the position alone. */
static void fill_token(float *values, int64_t count, int tensor, int prompt, int position) {
    uint64_t state = (uint64_t)tensor << 48 | (uint64_t)prompt << 32 | (uint64_t)position;
    for (int64_t i = 0; i < count; i++) {
        state = (state ^ state >> 29) * 0xBF58476D1CE4E5B9U + 0x9E3779B97F4A7C15U;
        values[i] = (float)(state >> 40) / (1 << 22) - 2;
    }
}

static void measure(inputs *in, const batch *work) {
    smf_attention_args *sizes = &in->sizes;
    *sizes = (smf_attention_args){.struct_size = sizeof *sizes,
                                  .sequences = work->count,
                                  .page_size = work->page_size ? work->page_size : 16,
                                  .max_kv_len = work->max_kv_len};
    for (int i = 0; i < work->count; i++) {
        in->starts[i + 1] = in->starts[i] + work->sequences[i].tokens;
        in->lengths[i] = work->sequences[i].keys;
        sizes->pages += smf_ceil_div(in->lengths[i], sizes->page_size);
        sizes->max_query_len = smf_max(sizes->max_query_len, work->sequences[i].tokens);
        sizes->max_kv_len = smf_max(sizes->max_kv_len, in->lengths[i]);
    }
    sizes->tokens = in->starts[work->count] + PADDING_TOKENS;
    sizes->table_stride = smf_ceil_div(sizes->max_kv_len, sizes->page_size);
}

/* Fills one sequence, taking pages from the last down. Positions before the window or chunk are left
 * unwritten. */
static void fill_sequence(inputs *in, const smf_op_desc *op, const sequence *one, int index,
                          int32_t *free_pages) {
    int64_t page_size = in->sizes.page_size;
    int64_t q_width = (int64_t)op->heads * op->head_dim, kv_width = (int64_t)op->kv_heads * op->head_dim;
    int past = one->keys - one->tokens;
    int first = op->chunk ? past - past % op->chunk : 0;
    for (int key = op->window ? (int)smf_max(past + 1 - op->window, first) : first; key < one->keys; key++) {
        int32_t *page = &in->table[index * in->sizes.table_stride + key / page_size];
        *page = *page < 0 ? --*free_pages : *page;
        int64_t row = (*page * page_size + key % page_size) * kv_width;
        fill_token(in->k + row, kv_width, 1, one->keys, key);
        fill_token(in->v + row, kv_width, 2, one->keys, key);
    }
    for (int token = 0; token < one->tokens; token++) {
        float *row = in->q + (in->starts[index] + token) * q_width;
        fill_token(row, q_width, 3, one->keys, past + token);
        for (int64_t i = 0; i < q_width; i++) /* scores far enough apart for a row's reference to move */
            row[i] *= 2;
    }
}

static float *scales_from(float first, int count) {
    float *scales = take((size_t)count, sizeof *scales);
    for (int i = 0; i < count; i++)
        scales[i] = first / (float)(i + 1);
    return scales;
}

static inputs make_inputs(const smf_op_desc *op, const batch *work) {
    inputs in = {0};
    measure(&in, work);
    in.q_count = (size_t)(in.sizes.tokens * op->heads * op->head_dim);
    in.cache_count = (size_t)(in.sizes.pages * in.sizes.page_size * op->kv_heads * op->head_dim);
    in.q = not_numbers(in.q_count);
    in.k = not_numbers(in.cache_count);
    in.v = not_numbers(in.cache_count);
    if (smf_has_fp8_cache(op)) {
        in.k_scale = scales_from(1.1F, op->kv_heads);
        in.v_scale = scales_from(0.7F, op->kv_heads);
    }
    in.sink_logits = op->sinks ? scales_from(9, op->heads) : NULL;
    in.span_ends = op->spans ? take((size_t)in.sizes.tokens, sizeof *in.span_ends) : NULL;
    size_t entries = (size_t)(work->count * in.sizes.table_stride);
    in.table = memset(take(entries, sizeof *in.table), 0xFF, entries * sizeof *in.table);
    int32_t free_pages = (int32_t)in.sizes.pages;
    for (int i = 0; i < work->count; i++)
        fill_sequence(&in, op, &work->sequences[i], i, &free_pages);
    return in;
}

typedef struct buffers {
    const smf_context *context;
    void *items[MAX_BUFFERS];
    size_t count;
} buffers;

/* Allocates device memory, and uploads the values to it unless they are NULL. */
static void *place(buffers *on, const void *values, size_t bytes) {
    smf_error error;
    void **item = &on->items[on->count++];
    ASSERT_OK(smf_memory_alloc(on->context, bytes, item, &error));
    if (values)
        ASSERT_OK(smf_memory_upload(on->context, *item, values, bytes, &error));
    return *item;
}

static void *place_as(buffers *on, smf_dtype dtype, const float *values, size_t count) {
    void *converted = take(count, smf_dtype_size(dtype));
    smf_convert_from_f32(dtype, converted, values, count);
    return place(on, converted, count * smf_dtype_size(dtype));
}

static const float *fetch(const buffers *on, smf_dtype dtype, const void *from, size_t count) {
    smf_error error;
    void *raw = take(count, smf_dtype_size(dtype));
    float *values = take(count, sizeof *values);
    ASSERT_OK(smf_memory_download(on->context, raw, from, count * smf_dtype_size(dtype), &error));
    smf_convert_to_f32(dtype, values, raw, count);
    return values;
}

static result run_on(const smf_context *context, const batch *work, size_t route) {
    const smf_op *op = smf_op_at(context, 0);
    const smf_op_desc *desc = &smf_op_plan_of(op)->desc;
    inputs in = make_inputs(desc, work);
    result got = {.rows = (size_t)in.starts[work->count] * (size_t)desc->heads};
    if (work->edit)
        work->edit(&in);
    smf_attention_args args = in.sizes;
    smf_call_shape shape = {sizeof shape,       args.tokens,     args.sequences,
                            args.max_query_len, args.max_kv_len, args.page_size};
    smf_error error;
    buffers on = {.context = context};
    ASSERT_OK(smf_route_workspace_bytes(op, route, &shape, &args.workspace_bytes, &error));
    args.out_dtype = work->rounded ? desc->output_dtype : SMF_DTYPE_F32;
    args.q = place_as(&on, desc->input_dtype, in.q, in.q_count);
    args.k = place_as(&on, desc->weight_dtype, in.k, in.cache_count);
    args.v = place_as(&on, desc->weight_dtype, in.v, in.cache_count);
    args.k_scale = in.k_scale ? place_as(&on, SMF_DTYPE_F32, in.k_scale, (size_t)desc->kv_heads) : NULL;
    args.v_scale = in.v_scale ? place_as(&on, SMF_DTYPE_F32, in.v_scale, (size_t)desc->kv_heads) : NULL;
    args.sink_logits =
        in.sink_logits ? place_as(&on, SMF_DTYPE_F32, in.sink_logits, (size_t)desc->heads) : NULL;
    args.span_ends = in.span_ends ? place(&on, in.span_ends, (size_t)args.tokens * sizeof(int32_t)) : NULL;
    /* Zeros, so that a NaN in the result is one that was written. */
    args.out = place_as(&on, args.out_dtype, take(in.q_count, sizeof(float)), in.q_count);
    args.lse = work->rounded ? NULL
                             : place_as(&on, SMF_DTYPE_F32, take(in.q_count, sizeof(float)),
                                        (size_t)(args.tokens * desc->heads));
    args.block_table = place(&on, in.table, (size_t)(args.sequences * args.table_stride) * sizeof(int32_t));
    args.query_starts = place(&on, in.starts, (size_t)(args.sequences + 1) * sizeof(int32_t));
    args.kv_lengths = place(&on, in.lengths, (size_t)args.sequences * sizeof(int32_t));
    args.workspace = place(&on, NULL, args.workspace_bytes);
    ASSERT_OK(smf_call_on_route(op, route, &args, &error));

    got.status = smf_context_synchronize(context, &got.error);
    cr_assert(got.status == SMF_OK || work->edit, "%s", got.error.message);
    got.k = (uintptr_t)args.k;
    got.v = (uintptr_t)args.v;
    got.out = fetch(&on, args.out_dtype, args.out, got.rows * (size_t)desc->head_dim);
    got.lse = args.lse ? fetch(&on, SMF_DTYPE_F32, args.lse, got.rows) : NULL;
    for (size_t i = 0; i < on.count; i++)
        smf_memory_free(context, on.items[i]);
    return got;
}

result run_batch(const rig *on, const batch *work) {
    on->sim.clear_log();
    return run_on(on->gpu, work, work->route);
}

static void assert_near(const float *got, const float *expected, size_t count, double tolerance,
                        const char *what) {
    size_t i = 0;
    while (i < count && fabs((double)got[i] - expected[i]) <= fmax(tolerance, fabsf(expected[i]) * 0x1p-21))
        i++;
    cr_assert_eq(i, count, "%s[%zu] is %g, not %g", what, i, got[i], expected[i]);
}

void assert_matches_cpu(const rig *on, const batch *work, const result *got, double tolerance) {
    result expected = run_on(on->cpu, work, 0);
    const char *variant = on->plan->routes[work->route].variant;
    assert_near(got->out, expected.out, got->rows * (size_t)on->plan->desc.head_dim, tolerance,
                test_text("%s: out", variant));
    if (got->lse)
        assert_near(got->lse, expected.lse, got->rows, 1e-4, test_text("%s: lse", variant));
}

const smf_sim_launch *launch_named(const rig *on, const char *part) {
    const smf_sim_launch *launch = on->sim.launch_at(0);
    for (size_t next = 1; launch && !strstr(launch->kernel, part); next++)
        launch = on->sim.launch_at(next);
    return launch;
}
