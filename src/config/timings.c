#include "config/timings.h"

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/text.h"
#include "config/document/document.h"
#include "config/json_writer.h"
#include "ops/kind.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_NAME "smforge-timings"
enum {
    FORMAT_VERSION = 1,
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
    smf_text_append(&text, "%s %s %s %s", smf_op_kind_name(op->kind), smf_dtype_name(op->input_dtype),
                    smf_dtype_name(op->weight_dtype), smf_dtype_name(op->output_dtype));
    for (const smf_field *field = smf_kind_of(op->kind)->fields; field->member.name; field++) {
        if (field->is_timed_if_set && smf_field_get(field, op) == 0)
            continue;
        if (field->is_timed && field->type == SMF_FIELD_INTEGER)
            smf_text_append(&text, " %s=%.0f", field->member.name, smf_field_get(field, op));
        else if (field->is_timed && field->choices && smf_field_get(field, op) != 0)
            smf_text_append(&text, " %s", smf_choice_name(field->choices, (int64_t)smf_field_get(field, op)));
        else if (field->is_timed && smf_field_get(field, op) != 0)
            smf_text_append(&text, " %s", field->member.name);
    }
}

/* Orders timings by target, shape and workload, and ignores the variant. */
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

static smf_status member(const smf_node *map, const char *key, const smf_node **value, smf_error *error) {
    SMF_TRY(smf_node_expect_map(map, error));
    SMF_TRY(smf_node_find_once(map, key, value, error));
    return *value ? SMF_OK : SMF_FAIL_AT(error, map->at, "the key '%s' is missing", key);
}

static smf_status member_text(const smf_node *map, const char *key, const char **text, smf_error *error) {
    const smf_node *value = NULL;
    SMF_TRY(member(map, key, &value, error));
    return smf_node_text(value, text, error);
}

/* A later release's file may time a target that this one does not know, and tune must keep those times. */
static bool read_target(const char *text, smf_compute_capability *cc) {
    if (smf_compute_capability_parse(text, cc, NULL) == SMF_OK)
        return *cc != SMF_CC_CURRENT;
    size_t digits = strncmp(text, "sm_", 3) == 0 ? strspn(text + 3, "0123456789") : 0;
    if (digits < 2 || digits > 4 || text[3] == '0' || text[3 + digits])
        return false;
    *cc = (smf_compute_capability)strtol(text + 3, NULL, 10);
    return true;
}

static smf_status read_call(const smf_node *entry, smf_timing *call, smf_error *error) {
    const char *target = NULL;
    const smf_node *value = NULL;
    SMF_TRY(member_text(entry, "target", &target, error));
    if (!read_target(target, &call->cc))
        return SMF_FAIL_AT(error, smf_node_find(entry, "target")->at, "'%s' is not a target such as sm_90",
                           smf_shown(target).text);
    SMF_TRY(member_text(entry, "device_name", &call->device, error));
    SMF_TRY(member_text(entry, "shape", &call->shape, error));
    SMF_TRY(member(entry, "rows", &value, error));
    for (size_t i = 0; i < SMF_COUNT_OF(workload_fields); i++) {
        SMF_TRY(smf_node_find_once(entry, workload_fields[i].key, &value, error));
        if (value)
            SMF_TRY(smf_node_integer(value, 1, INT32_MAX, workload_field(&call->workload, i), error));
    }
    return SMF_OK;
}

smf_status smf_timings_add(smf_timings *timings, smf_arena *arena, const smf_timing *timing,
                           smf_error *error) {
    return SMF_APPEND(arena, timings->items, timings->count, *timing) ? SMF_OK : SMF_FAIL_MEMORY(error);
}

static smf_status read_measurement(const smf_node *entry, smf_arena *arena, smf_timings *timings,
                                   smf_error *error) {
    smf_timing timing = {0};
    const smf_node *times = NULL;
    SMF_TRY(read_call(entry, &timing, error));
    SMF_TRY(member(entry, "microseconds", &times, error));
    SMF_TRY(smf_node_expect_map(times, error));
    for (size_t i = 0; i < times->count; i++) {
        const smf_node *time = &times->items[i];
        double microseconds = 0;
        SMF_TRY(smf_node_real(time, &microseconds, error));
        if (microseconds <= 0)
            return SMF_FAIL_AT(error, time->at, "the time of %s must be above 0", smf_shown(time->key).text);
        timing.variant = time->key;
        timing.seconds = microseconds / 1e6;
        SMF_TRY(smf_timings_add(timings, arena, &timing, error));
    }
    return SMF_OK;
}

static smf_status read_root(const char *path, smf_arena *arena, smf_node *root, smf_error *error) {
    const char *format = "";
    SMF_TRY(smf_json_load(path, "timing file", arena, root, error));
    if (member_text(root, "format", &format, error) != SMF_OK || strcmp(format, FORMAT_NAME) != 0)
        return SMF_FAIL_AT(error, root->at, "this is not a timing file");
    return SMF_OK;
}

static smf_status read_measurements(const smf_node *root, smf_arena *arena, smf_timings *timings,
                                    smf_error *error) {
    const smf_node *measurements = NULL;
    SMF_TRY(member(root, "measurements", &measurements, error));
    for (size_t i = 0; i < smf_node_length(measurements); i++) {
        smf_node entry = smf_node_item(measurements, i);
        SMF_TRY(read_measurement(&entry, arena, timings, error));
    }
    sort_timings(timings);
    for (size_t i = 1; i < timings->count; i++) {
        const smf_timing *timing = &timings->items[i];
        if (compare_timings(timing - 1, timing) == 0)
            return SMF_FAIL_AT(error, measurements->at, "%s has two times for %" PRId64 " rows of %s",
                               smf_shown(timing->variant).text, timing->workload.rows,
                               smf_shown(timing->shape).text);
    }
    return SMF_OK;
}

static smf_status with_cure(smf_status status, smf_error *error) {
    if (status == SMF_ERROR_INPUT)
        smf_error_append(error, "; `smforge tune` writes timing files");
    return status;
}

smf_status smf_timings_load(const char *path, smf_arena *arena, const smf_timings **timings,
                            smf_error *error) {
    smf_timings *loaded = smf_arena_alloc(arena, 1, sizeof *loaded);
    *timings = loaded;
    if (!loaded)
        return SMF_FAIL_MEMORY(error);
    smf_node root;
    SMF_TRY(with_cure(read_root(path, arena, &root, error), error));
    SMF_TRY(smf_node_check_version(&root, "format_version", "timing file", FORMAT_VERSION, error));
    return with_cure(read_measurements(&root, arena, loaded, error), error);
}

smf_status smf_timing_file_use(smf_timing_file *held, const char *path, const smf_timings **timings,
                               smf_error *error) {
    if (!held->path || strcmp(held->path, path) != 0) {
        held->path = NULL;
        smf_arena_release(&held->arena);
        SMF_TRY(smf_timings_load(path, &held->arena, &held->timings, error));
        held->path = path;
    }
    *timings = held->timings;
    return SMF_OK;
}

/* ---- Writing ---- */

/* Returns the object that takes the call's times. */
static smf_json write_call(smf_json measurements, const smf_timing *call) {
    smf_json entry = smf_json_object(measurements, NULL);
    smf_json_string(entry, "target", smf_target_name(call->cc).text);
    smf_json_string(entry, "device_name", call->device);
    smf_json_string(entry, "shape", call->shape);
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
    smf_json_integer(document, "format_version", FORMAT_VERSION);
    smf_json_string(document, "smforge_version", SMF_VERSION);
    smf_json measurements = smf_json_array(document, "measurements");
    for (size_t i = 0; i < timings->count; i++) {
        const smf_timing *timing = &timings->items[i];
        if (i == 0 || compare_calls(timing - 1, timing) != 0)
            times = write_call(measurements, timing);
        smf_json_number(times, timing->variant, fmax(1, round(timing->seconds * 1e9)) / 1e3);
    }
    char *text = NULL;
    SMF_TRY(smf_json_to_text(smf_json_finish(document), &text, error));
    smf_status status = smf_file_update(path, "timing file", text, strlen(text), error);
    free(text);
    return status;
}
