/* usage: cpu-bits ENGINE...
 * Prints the instruction set, and then a digest of each result of each operation on the CPU, for comparison
 * with another processor's. It fails unless the engines hold every kind in every type, and every weight
 * format. The self-check's trials lay out the calls, but the values here fill their types, so that every sum
 * rounds. */
#include "base/arithmetic.h"
#include "cpu/backend.h"
#include "formats/floats.h"
#include "harness/weights.h"
#include "runtime/self_check/trial.h"

#include <smforge/smforge.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    THREADS = 2,
    TILE_ROWS = 8,
    KEYS = 128,
    ROWS_PER_SPECIAL = 2, /* so that other rows stay finite */
};

typedef struct call_case {
    const char *name;
    smf_trial_form form;
    int exponent; /* of the first operand's largest values */
    bool has_specials;
} call_case;

static const call_case cases[] = {
    {"tiles", {SMF_TRIAL_TILES, 16, .is_in_f32 = true}, .exponent = 1},
    {"decode", {SMF_TRIAL_DECODE, 5, .is_bare = true}, .exponent = 1},
    {"large", {SMF_TRIAL_FEW, 16, .is_in_f32 = true}, .exponent = 7},
    {"subnormal-f16", {SMF_TRIAL_FEW, 16, .is_bare = true}, .exponent = -13},
    {"subnormal-f32", {SMF_TRIAL_FEW, 16, .is_bare = true}, .exponent = -125},
    {"special", {SMF_TRIAL_PREFILL, 16, .is_in_f32 = true}, .exponent = 1, .has_specials = true},
};

static bool has_kind[SMF_OP_KIND_END][SMF_DTYPE_FP8_E4M3 + 1];
static uint64_t weight_formats[SMF_OP_KIND_END]; /* a bit for each */

/* One value in special_one_in is a special one, or none if that is 0. */
static float drawn_value(uint64_t random, int exponent, int64_t special_one_in) {
    static const float specials[] = {INFINITY, -INFINITY, NAN, -NAN, 0, -0.F, 3e38F, -3e38F};
    if (special_one_in && (random >> 40) % (uint64_t)special_one_in == 0)
        return specials[random % SMF_COUNT_OF(specials)];
    float from_one_to_two = smf_f32_from_bits(((uint32_t)random & 0x807FFFFFU) | smf_f32_bits(1));
    return ldexpf(from_one_to_two, exponent - 1 - (int)(random >> 32 & 3));
}

static void fill_values(const smf_trial *trial, const call_case *call, char *image) {
    for (size_t index = 0; index < trial->op.shapes.count; index++) {
        const smf_trial_tensor *tensor = &trial->tensors[index];
        smf_role role = tensor->operand->role;
        if (tensor->format->encoding == SMF_ENCODING_INTEGER || !tensor->format->from_f32 ||
            (role != SMF_READ && role != SMF_UPDATED))
            continue;
        bool is_first = index == 0, is_scale = strstr(tensor->operand->pointer.name, "_scale");
        int64_t special_one_in =
            is_first && call->has_specials ? ROWS_PER_SPECIAL * tensor->count / trial->rows : 0;
        for (int64_t i = 0; i < tensor->count; i++) {
            float value = drawn_value(smf_trial_draw(index, (uint64_t)i), is_first ? call->exponent : 0,
                                      special_one_in);
            value = is_scale ? fabsf(value) : value;
            tensor->format->from_f32(image + tensor->offset + smf_bytes_of(tensor->format, i), &value, 1);
        }
    }
}

/* Every NaN counts as the same, since processors differ in its sign and payload. Returns the other values'
 * count.
 */
static int64_t add_to_digest(const smf_trial_tensor *tensor, const char *values, uint64_t *digest) {
    int64_t numbers = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        const char *bytes = values + smf_bytes_of(tensor->format, i);
        float value = 0;
        uint64_t bits = 0;
        if (tensor->format->encoding != SMF_ENCODING_INTEGER)
            tensor->format->to_f32(&value, bytes, 1);
        memcpy(&bits, bytes, (size_t)tensor->format->bits / 8);
        *digest = harness_hash(*digest, isnan(value) ? UINT64_MAX : bits);
        numbers += !isnan(value);
    }
    return numbers;
}

static smf_status print_results(const smf_trial *trial, const call_case *call, const char *image,
                                smf_error *error) {
    const smf_op_desc *op = &trial->plan.desc;
    int64_t numbers = 0;
    for (size_t i = 0; i < trial->op.shapes.count; i++) {
        const smf_trial_tensor *tensor = &trial->tensors[i];
        uint64_t digest = 0;
        if (!tensor->is_written || tensor->count == 0)
            continue;
        numbers += add_to_digest(tensor, image + tensor->offset, &digest);
        printf("%s %s %s %s %016" PRIx64 "\n", op->name, smf_dtype_name(op->input_dtype), call->name,
               tensor->operand->pointer.name, digest);
    }
    if (numbers == 0 && !call->has_specials)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s gives only NaN in the case %s", op->name, call->name);
    return SMF_OK;
}

static smf_status run_case(const smf_op *op, const call_case *call, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    const smf_op_desc *desc = &op->plan->desc;
    smf_route route = op->plan->routes[0];
    route.boundaries =
        (smf_boundaries){.rows = {TILE_ROWS}, .columns = {desc->n}, .depth = {desc->k ? desc->k : KEYS}};
    smf_trial trial = {.form = &call->form};
    SMF_TRY(smf_trial_lay_out(&trial, op->context, op->plan, &route, &arena, error));
    char *image = smf_arena_alloc(&arena, trial.image_bytes, 1);
    if (!image)
        return SMF_FAIL_MEMORY(error);
    smf_trial_fill(&trial, image);
    fill_values(&trial, call, image);

    smf_any_args args = trial.args;
    for (size_t i = 0; i < trial.op.shapes.count; i++) {
        const smf_trial_tensor *tensor = &trial.tensors[i];
        uint64_t layout = 0;
        if (tensor->count == 0)
            continue;
        *(char **)smf_trial_member(&args, &tensor->operand->pointer) = image + tensor->offset;
        if (tensor->operand->format == SMF_FORMAT_PACKED)
            SMF_TRY(harness_weights_upload(&(harness_weights){.op = &trial.plan.desc}, op->context, &trial.op,
                                           image + tensor->offset, &layout, error));
    }
    SMF_TRY(smf_call_on_route(&trial.op, SMF_DISPATCH, &args, error));
    return print_results(&trial, call, image, error);
}

static smf_status run_operations(const smf_context *context, smf_error *error) {
    for (size_t i = 0; i < smf_op_count(context); i++) {
        const smf_op *op = smf_op_at(context, i);
        const smf_op_desc *desc = &op->plan->desc;
        has_kind[desc->kind][desc->input_dtype] = true;
        weight_formats[desc->kind] |= UINT64_C(1) << desc->weight_format;
        for (size_t call = 0; call < SMF_COUNT_OF(cases); call++)
            SMF_TRY(run_case(op, &cases[call], error));
    }
    return SMF_OK;
}

static smf_status run_engine(const char *path, smf_error *error) {
    smf_device_properties cpu = smf_device_properties_default();
    smf_bind_options options = {.struct_size = sizeof options, .cpu_threads = THREADS};
    smf_engine *engine = NULL;
    smf_context *context = NULL;
    SMF_TRY(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &cpu, error));
    SMF_TRY(smf_engine_open(path, &engine, error));
    smf_status status = smf_context_create(engine, NULL, &cpu, &options, &context, error);
    if (status == SMF_OK)
        status = run_operations(context, error);
    smf_context_destroy(context);
    smf_engine_close(engine);
    return status;
}

static smf_status check_coverage(smf_op_kind kind, smf_error *error) {
    static const smf_dtype types[] = {SMF_DTYPE_F32, SMF_DTYPE_F16, SMF_DTYPE_BF16};
    const smf_kind *declared = smf_kind_of(kind);
    for (size_t i = 0; i < SMF_COUNT_OF(types); i++)
        if (!has_kind[kind][types[i]])
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "no engine has a %s in %s; add one to ops.yaml",
                            declared->name, smf_dtype_name(types[i]));
    for (const smf_field *field = declared->fields; field->member.name; field++)
        for (int i = 0; strcmp(field->member.name, "weight_format") == 0 && field->choices[i]; i++)
            if (!(weight_formats[kind] >> i & 1))
                return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                                "no engine has a %s with %s weights; add one to ops.yaml", declared->name,
                                field->choices[i]);
    return SMF_OK;
}

int main(int count, char **words) {
    smf_error error;
    smf_status status = SMF_OK;
    puts(smf_cpu_kernels_at(0)->name);
    for (int i = 1; status == SMF_OK && i < count; i++)
        status = run_engine(words[i], &error);
    for (int kind = 1; status == SMF_OK && kind < SMF_OP_KIND_END; kind++)
        status = check_coverage((smf_op_kind)kind, &error);
    if (status != SMF_OK)
        fprintf(stderr, "cpu-bits: %s\n", error.message);
    return status != SMF_OK;
}
