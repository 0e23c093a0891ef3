#include "rig.h"

#include "internal/calls.h"

#include <smforge/smforge.h>

#include <math.h>
#include <stdlib.h>

enum {
    ROW_PADDING = 16
};

smf_plan *plan_for(const char *device, const char *dtype, smf_plan_mode mode, const char *rest) {
    smf_error error;
    smf_config *config = NULL;
    const char *text = test_text("targets: [%s]\ndtype: %s\n%s\n", device, dtype, rest);
    ASSERT_OK(smf_config_load(scratch_file("gemm.yaml", text), &config, &error));
    smf_arena arena = {0};
    smf_build_spec spec = {0};
    smf_plan *plan = NULL;
    ASSERT_OK(smf_config_settle(config, NULL, &arena, &spec, &error));
    ASSERT_OK(smf_plan_from_spec(&spec, mode, &plan, &error));
    smf_arena_release(&arena);
    smf_config_destroy(config);
    return plan;
}

size_t route_for_rows(const smf_op_plan *op, int64_t rows) {
    size_t route = 0;
    while (route < op->route_count && op->routes[route].max_rows < rows)
        route++;
    cr_assert_lt(route, op->route_count);
    return route;
}

gemm_rig rig_open(smf_plan *plan, const char *device, int sm_count) {
    smf_error error;
    smf_engine *engine = NULL;
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    smf_plan_destroy(plan);

    use_simulator(device);
    gemm_rig result = {.sim_library = dlopen(SIMULATOR_PATH, RTLD_NOW)};
    cr_assert(result.sim_library && smf_sim_control_load(result.sim_library, &result.sim));
    smf_driver *driver = NULL;
    smf_device_properties properties = smf_device_properties_default();
    ASSERT_OK(smf_driver_open(NULL, &driver, &error));
    ASSERT_OK(smf_device_probe(driver, SMF_BACKEND_CUDA, 0, &properties, &error));
    if (sm_count > 0)
        properties.sm_count = sm_count;
    ASSERT_OK(smf_context_create(engine, driver, &properties, NULL, &result.context, &error));
    smf_driver_close(driver);
    smf_engine_close(engine);
    return result;
}

void rig_close(gemm_rig *rig) {
    smf_context_destroy(rig->context);
    dlclose(rig->sim_library);
}

void *device_bytes(const gemm_rig *rig, size_t bytes) {
    smf_error error;
    void *memory = NULL;
    ASSERT_OK(smf_memory_alloc(rig->context, bytes, &memory, &error));
    return memory;
}

static void *host_array(int64_t count, size_t size) {
    void *array = calloc((size_t)count, size);
    cr_assert_not_null(array);
    return array;
}

/* Values of both signs over eight binades, so that the order of a sum shows in its bits. Runs of 128 columns
 * differ in size as well, since fp8 sums of one size would add exactly. */
static float next_value(uint32_t *seed, int64_t column) {
    *seed = *seed * 1664525u + 1013904223u;
    return ldexpf((float)(*seed >> 16) / 32768 - 1, (int)(*seed >> 8 & 7) + (int)(column / 128 * 5 % 10) - 8);
}

typedef struct matrix {
    void *device;
    float *values; /* as rounded to the type */
    int64_t stride;
} matrix;

static matrix random_matrix(const gemm_rig *rig, smf_dtype dtype, int64_t rows, int64_t columns,
                            uint32_t seed) {
    matrix result = {.stride = columns + ROW_PADDING};
    size_t count = (size_t)(rows * result.stride), size = smf_dtype_size(dtype);
    result.values = host_array(rows * result.stride, sizeof(float));
    for (size_t i = 0; i < count; i++)
        result.values[i] =
            (int64_t)i % result.stride < columns ? next_value(&seed, (int64_t)i % result.stride) : NAN;
    void *stored = host_array(rows * result.stride, size);
    smf_convert_from_f32(dtype, stored, result.values, count);
    smf_convert_to_f32(dtype, result.values, stored, count);
    result.device = device_bytes(rig, count * size);
    smf_error error;
    ASSERT_OK(smf_memory_upload(rig->context, result.device, stored, count * size, &error));
    free(stored);
    return result;
}

gemm_call call_create(const gemm_rig *rig, size_t op, int64_t m, int64_t y_stride) {
    gemm_call c = {.rig = rig, .op = smf_op_at(rig->context, op)};
    c.desc = &smf_op_plan_of(c.op)->desc;
    int64_t n = c.desc->n, k = c.desc->k;
    bool scaled = c.desc->scales != SMF_SCALES_NONE;
    matrix x = random_matrix(rig, c.desc->input_dtype, m, k, 1);
    matrix w = random_matrix(rig, c.desc->input_dtype, n, k, 2);
    matrix bias = random_matrix(rig, c.desc->output_dtype, 1, n, 3);
    matrix x_scale = scaled ? random_matrix(rig, SMF_DTYPE_F32, 1, m, 4) : (matrix){0};
    matrix w_scale = scaled ? random_matrix(rig, SMF_DTYPE_F32, 1, n, 5) : (matrix){0};
    c.args = (smf_gemm_args){.struct_size = sizeof c.args,
                             .m = m,
                             .x = x.device,
                             .w = w.device,
                             .bias = bias.device,
                             .x_stride = x.stride,
                             .w_stride = w.stride,
                             .y_stride = y_stride,
                             .x_scale = x_scale.device,
                             .w_scale = w_scale.device};
    c.expected = host_array(m * n, sizeof(double));
    c.magnitude = host_array(m * n, sizeof(double));
    for (int64_t i = 0; i < m * n; i++) {
        double scale = scaled ? (double)x_scale.values[i / n] * w_scale.values[i % n] : 1;
        const float *x_row = x.values + i / n * x.stride, *w_row = w.values + i % n * w.stride;
        c.expected[i] = bias.values[i % n];
        c.magnitude[i] = fabs(c.expected[i]);
        for (int64_t j = 0; j < k; j++) {
            c.expected[i] += scale * x_row[j] * w_row[j];
            c.magnitude[i] += fabs(scale * x_row[j] * w_row[j]);
        }
    }
    float *host[] = {x.values, w.values, bias.values, x_scale.values, w_scale.values};
    for (size_t i = 0; i < sizeof host / sizeof *host; i++)
        free(host[i]);
    return c;
}

void call_destroy(gemm_call *call) {
    const smf_gemm_args *args = &call->args;
    const void *device[] = {args->x, args->w, args->bias, args->x_scale, args->w_scale};
    for (size_t i = 0; i < sizeof device / sizeof *device; i++)
        smf_memory_free(call->rig->context, (void *)device[i]);
    free(call->expected);
    free(call->magnitude);
}

float *call_run(gemm_call *call, size_t route, smf_dtype out_dtype) {
    smf_error error;
    smf_context *context = call->rig->context;
    smf_gemm_args args = call->args;
    smf_call_shape shape = {.struct_size = sizeof shape, .rows = args.m};
    ASSERT_OK(smf_route_workspace_bytes(call->op, route, &shape, &args.workspace_bytes, &error));
    int64_t n = call->desc->n, count = (args.m + 1) * args.y_stride;
    size_t size = smf_dtype_size(out_dtype);
    args.out_dtype = out_dtype;
    args.workspace = device_bytes(call->rig, args.workspace_bytes);
    args.y = device_bytes(call->rig, (size_t)count * size);
    call->rig->sim.clear_log();
    ASSERT_OK(smf_call_on_route(call->op, route, &args, &error));

    void *stored = host_array(count, size);
    float *y = host_array(count, sizeof *y);
    ASSERT_OK(smf_memory_download(context, stored, args.y, (size_t)count * size, &error));
    smf_convert_to_f32(out_dtype, y, stored, (size_t)count);
    int64_t kept = 0, strays = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i / args.y_stride < args.m && i % args.y_stride < n)
            y[kept++] = y[i];
        else
            strays += !isnan(y[i]);
    }
    cr_assert_eq(strays, 0, "%s wrote outside y", smf_op_plan_of(call->op)->routes[route].variant);
    free(stored);
    smf_memory_free(context, args.y);
    smf_memory_free(context, args.workspace);
    return y;
}
