#include "config/timings.h"

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/text.h"
#include "config/json_writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_NAME "smforge-timings"
enum {
    FORMAT_VERSION = 1,
    MAX_FILE_BYTES = 4 << 20,
};

static const struct {
    const char *key;
    size_t offset;
} workload_fields[] = {
    {"rows", offsetof(smf_workload, rows)},
    {"sequences", offsetof(smf_workload, sequences)},
    {"kv_len", offsetof(smf_workload, kv_len)},
    {"page_size", offsetof(smf_workload, page_size)},
};

static int64_t *workload_field(const smf_workload *workload, size_t index) {
    return (int64_t *)((const char *)workload + workload_fields[index].offset);
}

void smf_timings_shape(const smf_op_desc *op, char buffer[SMF_TIMINGS_SHAPE_SIZE]) {
    smf_text text = smf_text_over(buffer, SMF_TIMINGS_SHAPE_SIZE);
    smf_text_append(&text, "%s %s %s %s ", smf_op_kind_name(op->kind), smf_dtype_name(op->input_dtype),
                    smf_dtype_name(op->weight_dtype), smf_dtype_name(op->output_dtype));
    if (op->kind == SMF_OP_GEMM)
        smf_text_append(&text, "n=%" PRId64 " k=%" PRId64, op->n, op->k);
    else
        smf_text_append(&text, "heads=%d kv_heads=%d head_dim=%d window=%d%s%s", op->heads, op->kv_heads,
                        op->head_dim, op->window, op->softcap != 0 ? " softcap" : "",
                        op->non_causal ? " non_causal" : "");
}

/* Orders by all but the variant. */
static int compare_calls(const smf_timing *a, const smf_timing *b) {
    int order = a->cc == b->cc ? strcmp(a->shape, b->shape) : a->cc < b->cc ? -1 : 1;
    for (size_t i = 0; order == 0 && i < SMF_COUNT_OF(workload_fields); i++) {
        int64_t left = *workload_field(&a->workload, i), right = *workload_field(&b->workload, i);
        order = (left > right) - (left < right);
    }
    return order;
}

static int compare_timings(const void *left, const void *right) {
    const smf_timing *a = left, *b = right;
    int order = compare_calls(a, b);
    return order ? order : strcmp(a->variant, b->variant);
}

static void sort_timings(smf_timings *timings) {
    if (timings->count)
        qsort(timings->items, timings->count, sizeof *timings->items, compare_timings);
}

double smf_timings_find(const smf_timings *timings, smf_compute_capability cc, const smf_op_desc *op,
                        const char *variant, const smf_workload *workload) {
    if (!timings || !timings->count)
        return 0;
    char shape[SMF_TIMINGS_SHAPE_SIZE];
    smf_timings_shape(op, shape);
    smf_timing key = {.cc = cc, .shape = shape, .workload = *workload, .variant = variant};
    const smf_timing *found = bsearch(&key, timings->items, timings->count, sizeof key, compare_timings);
    return found ? found->seconds : 0;
}

/* ---- Reading ---- */

static smf_status member(json_object *object, const char *key, json_type type, json_object **value,
                         smf_error *error) {
    if (json_object_object_get_ex(object, key, value) && json_object_is_type(*value, type))
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_INPUT, "\"%s\" must be present and of type %s", key,
                    json_type_to_name(type));
}

static smf_status read_text(json_object *entry, const char *key, smf_arena *arena, const char **text,
                            smf_error *error) {
    json_object *value;
    SMF_TRY(member(entry, key, json_type_string, &value, error));
    *text = smf_arena_strdup(arena, json_object_get_string(value));
    return smf_arena_status(arena, error);
}

static smf_status read_call(json_object *entry, smf_arena *arena, smf_timing *call, smf_error *error) {
    const char *target;
    SMF_TRY(read_text(entry, "target", arena, &target, error));
    if (smf_compute_capability_parse(target, &call->cc, NULL) != SMF_OK || call->cc == SMF_CC_CURRENT)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "\"target\" must be a target such as sm_90, not '%s'",
                        target);
    SMF_TRY(read_text(entry, "device", arena, &call->device, error));
    SMF_TRY(read_text(entry, "op", arena, &call->shape, error));
    for (size_t i = 0; i < SMF_COUNT_OF(workload_fields); i++) {
        const char *key = workload_fields[i].key;
        json_object *value;
        if (i > 0 && !json_object_object_get_ex(entry, key, NULL))
            continue;
        SMF_TRY(member(entry, key, json_type_int, &value, error));
        if (json_object_get_int64(value) < 1)
            return SMF_FAIL(error, SMF_ERROR_INPUT, "\"%s\" must be at least 1", key);
        *workload_field(&call->workload, i) = json_object_get_int64(value);
    }
    return SMF_OK;
}

static smf_status read_measurement(json_object *entry, smf_arena *arena, smf_timings *timings,
                                   smf_error *error) {
    smf_timing timing = {0};
    json_object *times;
    SMF_TRY(read_call(entry, arena, &timing, error));
    SMF_TRY(member(entry, "microseconds", json_type_object, &times, error));
    json_object_iter time;
    json_object_object_foreachC(times, time) {
        bool is_number =
            json_object_is_type(time.val, json_type_double) || json_object_is_type(time.val, json_type_int);
        timing.seconds = is_number ? json_object_get_double(time.val) / 1e6 : 0;
        if (!isfinite(timing.seconds) || timing.seconds <= 0)
            return SMF_FAIL(error, SMF_ERROR_INPUT, "the time of %s must be a positive number", time.key);
        timing.variant = smf_arena_strdup(arena, time.key);
        timings->items = smf_arena_grow(arena, timings->items, timings->count, sizeof timing);
        if (!timings->items)
            return SMF_FAIL_MEMORY(error);
        timings->items[timings->count++] = timing;
    }
    return smf_arena_status(arena, error);
}

static smf_status read_document(json_object *document, smf_arena *arena, smf_timings *timings,
                                smf_error *error) {
    json_object *format, *version, *measurements;
    if (member(document, "format", json_type_string, &format, NULL) != SMF_OK ||
        strcmp(json_object_get_string(format), FORMAT_NAME) != 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "this is not a timing file");
    SMF_TRY(member(document, "version", json_type_int, &version, error));
    if (json_object_get_int64(version) != FORMAT_VERSION)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "it has version %s, and this release reads version %d",
                        json_object_get_string(version), FORMAT_VERSION);
    SMF_TRY(member(document, "measurements", json_type_array, &measurements, error));
    for (size_t i = 0; i < json_object_array_length(measurements); i++) {
        smf_status status =
            read_measurement(json_object_array_get_idx(measurements, i), arena, timings, error);
        if (status != SMF_OK) {
            smf_error_prefix(error, "measurements[%zu]: ", i);
            return status;
        }
    }
    sort_timings(timings);
    for (size_t i = 1; i < timings->count; i++) {
        const smf_timing *timing = &timings->items[i];
        if (compare_timings(timing - 1, timing) == 0)
            return SMF_FAIL(error, SMF_ERROR_INPUT, "%s has two times for %" PRId64 " rows of %s",
                            timing->variant, timing->workload.rows, timing->shape);
    }
    return SMF_OK;
}

smf_status smf_timings_load(const char *path, smf_arena *arena, const smf_timings **timings,
                            smf_error *error) {
    smf_timings *loaded = smf_arena_alloc(arena, 1, sizeof *loaded);
    if (!loaded)
        return SMF_FAIL_MEMORY(error);
    char *text;
    size_t size;
    SMF_TRY(smf_file_read(path, "timing file", MAX_FILE_BYTES, &text, &size, error));
    json_object *document = json_tokener_parse(text);
    free(text);
    smf_status status = read_document(document, arena, loaded, error);
    json_object_put(document);
    if (status == SMF_ERROR_INPUT) {
        smf_error_prefix(error, "%s: ", path);
        smf_error_append(error, "; write a new one with `smforge tune`");
    }
    *timings = loaded;
    return status;
}

/* ---- Writing ---- */

/* Returns the object that takes the call's times. */
static smf_json write_call(smf_json measurements, const smf_timing *call) {
    char target[16];
    smf_compute_capability_format(call->cc, target, sizeof target);
    smf_json entry = smf_json_object(measurements, NULL);
    smf_json_string(entry, "target", target);
    smf_json_string(entry, "device", call->device);
    smf_json_string(entry, "op", call->shape);
    for (size_t i = 0; i < SMF_COUNT_OF(workload_fields); i++) {
        int64_t value = *workload_field(&call->workload, i);
        if (value)
            smf_json_integer(entry, workload_fields[i].key, value);
    }
    return smf_json_object(entry, "microseconds");
}

smf_status smf_timings_save(const char *path, smf_timings *timings, smf_error *error) {
    sort_timings(timings);
    bool failed;
    smf_json document = smf_json_root(&failed), times = document;
    smf_json_string(document, "format", FORMAT_NAME);
    smf_json_integer(document, "version", FORMAT_VERSION);
    smf_json measurements = smf_json_array(document, "measurements");
    for (size_t i = 0; i < timings->count; i++) {
        const smf_timing *timing = &timings->items[i];
        if (i == 0 || compare_calls(timing - 1, timing) != 0)
            times = write_call(measurements, timing);
        smf_json_number(times, timing->variant, fmax(1, round(timing->seconds * 1e9)) / 1e3);
    }
    char *text = NULL;
    SMF_TRY(smf_json_to_text(smf_json_finish(document), &text, error));
    smf_status status = smf_file_replace(path, text, strlen(text), error);
    free(text);
    return status;
}
