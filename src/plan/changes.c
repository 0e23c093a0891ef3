#include "plan/changes.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/engine.h"
#include "ops/kind.h"
#include "plan/documents.h"
#include "target/cuda_version.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static int compare_keys(const void *a, const void *b) {
    return strcmp(a, b);
}

static void leave_to_arena(void *key) {
    (void)key;
}

void smf_changes_release(smf_changes *changes) {
    tdestroy(changes->outcomes, leave_to_arena);
    changes->outcomes = NULL;
}

/* The key omits the old and new values, since a numerics signature differs between architectures. */
static const char *key_of(smf_arena *arena, const char *target, const smf_change *change) {
    return smf_arena_printf(arena, "%s/%s/%s/%s/%lld/%lld", target, change->op ? change->op : "",
                            change->kernel ? change->kernel : "", change->what, (long long)change->first_row,
                            (long long)change->last_row);
}

/* Decides whether to list a change. It also records each target's outcomes, so groups do not repeat them. */
static bool admit(smf_changes *changes, const smf_change *change) {
    const smf_change_scope *scope = &changes->scope;
    if (!change->changes_numerics && !change->breaks)
        return !scope->outcomes_only;
    if (scope->listed_under)
        return !tfind(key_of(changes->arena, scope->listed_under, change), &changes->outcomes, compare_keys);
    if (!scope->is_group && !changes->device &&
        !tsearch(key_of(changes->arena, changes->target, change), &changes->outcomes, compare_keys))
        *changes->list.failed = true;
    return true;
}

void smf_add_change(smf_changes *changes, smf_change change) {
    if (!admit(changes, &change))
        return;
    smf_json out = smf_json_object(changes->list, NULL);
    smf_json_string(out, "target", changes->target);
    smf_json_string(out, "device", changes->device);
    if (changes->scope.is_group)
        smf_json_integer(out, "group", (int64_t)changes->scope.group);
    smf_json_string(out, "op", change.op);
    smf_json_string(out, "kernel", change.kernel);
    smf_json_string(out, "what", change.what);
    if (change.first_row) {
        smf_json rows = smf_json_array(out, "rows");
        smf_json_integer(rows, NULL, change.first_row);
        smf_json_integer(rows, NULL, change.last_row);
    }
    smf_json_string(out, "before", change.before);
    smf_json_string(out, "after", change.after);
    smf_json_bool(out, "numerics_changed", change.changes_numerics);
    smf_json_bool(out, "breaking", change.breaks);
    changes->count++;
    changes->breaking |= change.breaks;
    changes->numerics_changed |= change.changes_numerics;
}

static void add_if_different(smf_changes *changes, smf_change change) {
    if (strcmp(change.before ? change.before : "", change.after ? change.after : "") != 0)
        smf_add_change(changes, change);
}

static void compare_numbers(smf_changes *changes, smf_change change, int64_t before, int64_t after) {
    if (before == after)
        return;
    change.before = smf_arena_printf(changes->arena, "%lld", (long long)before);
    change.after = smf_arena_printf(changes->arena, "%lld", (long long)after);
    smf_add_change(changes, change);
}

static void compare_settings(smf_changes *changes, const char *what, const char *before, const char *after) {
    add_if_different(changes, (smf_change){.what = what, .before = before, .after = after});
}

/* json-c needs memory for the text of a number. */
static const char *text_of(smf_changes *changes, json_object *value) {
    const char *text = json_object_get_string(value);
    *changes->list.failed |= value && !text;
    return text;
}

/* Compares the fields as reports give them, so that a new field needs no line here. Each one affects the call
 * and its result, except whole_n, whose effect on the bits shows in the numerics signatures. */
static void compare_descs(smf_changes *changes, const smf_op_desc *before, const smf_op_desc *after) {
    bool first_failed = false, second_failed = false;
    smf_json first = smf_json_root(&first_failed), second = smf_json_root(&second_failed);
    smf_op_desc_write(first, before);
    smf_op_desc_write(second, after);
    if (first_failed || second_failed) {
        *changes->list.failed = true;
    } else {
        json_object_iter field;
        json_object_object_foreachC(second.node, field) {
            const char *key = field.key;
            bool shapes_call = strcmp(key, "whole_n") != 0;
            if (!shapes_call && before->n != after->n)
                continue;
            add_if_different(changes,
                             (smf_change){.op = after->name,
                                          .what = key,
                                          .before = text_of(changes, json_object_object_get(first.node, key)),
                                          .after = text_of(changes, field.val),
                                          .changes_numerics = shapes_call,
                                          .breaks = shapes_call});
        }
    }
    json_object_put(first.node);
    json_object_put(second.node);
}

typedef enum aspect {
    VARIANTS,
    NUMERICS
} aspect;

/* Builds text of any length in the arena. write is called once to measure it, and once to fill it in. */
static const char *written(smf_arena *arena, void (*write)(smf_text *, const void *), const void *subject) {
    smf_text text = smf_text_over(NULL, 0);
    write(&text, subject);
    char *buffer = smf_arena_alloc(arena, text.length + 1, 1);
    if (!buffer)
        return "";
    text = smf_text_over(buffer, text.length + 1);
    write(&text, subject);
    return buffer;
}

typedef struct calls {
    const smf_op_plan *op;
    int64_t rows;
    aspect shown;
    smf_compute_capability runs_on;
} calls;

static void write_routes(smf_text *text, const void *subject) {
    const calls *asked = subject;
    const smf_op_plan *op = asked->op;
    bool is_uniform = asked->shown == NUMERICS && smf_op_plan_is_bit_exact(op, asked->runs_on);
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++) {
        if (asked->rows < route->min_rows || asked->rows > route->max_rows)
            continue;
        char signature[256];
        smf_numerics_format(&route->numerics, op->desc.input_dtype, asked->runs_on, signature,
                            sizeof signature);
        smf_text_append(text, "%s", asked->shown == VARIANTS ? route->variant : signature);
        if (is_uniform)
            return;
        /* A summation order that depends on the batch may depend on the tile too, so name the variant. */
        if (asked->shown == NUMERICS && route->numerics.depends_on_batch)
            smf_text_append(text, " in %s", route->variant);
        if (!route->when)
            return;
        smf_text_append(text, " if %s, else ", route->when);
    }
}

/* Describes in text the routes that calls of this many rows may take. */
static const char *routes_at(smf_arena *arena, const smf_op_plan *op, int64_t rows, aspect shown,
                             smf_compute_capability runs_on) {
    return written(arena, write_routes, &(calls){op, rows, shown, runs_on});
}

static int64_t end_of_range(const smf_op_plan *op, int64_t rows) {
    int64_t end = op->max_tokens;
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++)
        if (route->max_rows >= rows)
            end = smf_min(end, route->min_rows > rows ? route->min_rows - 1 : route->max_rows);
    return end;
}

/* Compares routes over the row counts that both plans accept, merging ranges that change alike. */
static void compare_routes(smf_changes *changes, const smf_op_plan *before, const smf_op_plan *after,
                           aspect shown, smf_compute_capability runs_on) {
    smf_arena *arena = changes->arena;
    int64_t limit = smf_min(before->max_tokens, after->max_tokens);
    for (int64_t first = 1, last = 0; last < limit; first = last + 1) {
        const char *was = routes_at(arena, before, first, shown, runs_on),
                   *is = routes_at(arena, after, first, shown, runs_on);
        do
            last = smf_min(end_of_range(before, last + 1), end_of_range(after, last + 1));
        while (last < limit && strcmp(was, routes_at(arena, before, last + 1, shown, runs_on)) == 0 &&
               strcmp(is, routes_at(arena, after, last + 1, shown, runs_on)) == 0);
        add_if_different(changes, (smf_change){.op = after->desc.name,
                                               .what = shown == NUMERICS ? "numerics" : "route",
                                               .first_row = first,
                                               .last_row = last,
                                               .before = was,
                                               .after = is,
                                               .changes_numerics = shown == NUMERICS});
    }
}

static void compare_op(smf_changes *changes, const smf_op_plan *before, const smf_op_plan *after,
                       smf_compute_capability runs_on) {
    const char *name = after->desc.name;
    compare_descs(changes, &before->desc, &after->desc);
    compare_routes(changes, before, after, NUMERICS, runs_on);
    compare_routes(changes, before, after, VARIANTS, runs_on);
    compare_numbers(
        changes,
        (smf_change){.op = name, .what = "max_tokens", .breaks = after->max_tokens < before->max_tokens},
        before->max_tokens, after->max_tokens);
    compare_numbers(
        changes,
        (smf_change){.op = name, .what = "alignment_bytes", .breaks = after->alignment > before->alignment},
        before->alignment, after->alignment);
    if (smf_kind_uses_context(smf_kind_of(after->desc.kind)))
        compare_numbers(changes,
                        (smf_change){.op = name,
                                     .what = "max_context",
                                     .breaks = after->max_context < before->max_context},
                        before->max_context, after->max_context);
}

static void compare_ops(smf_changes *changes, const smf_target_plan *before, const smf_target_plan *after,
                        smf_compute_capability runs_on) {
    for (size_t i = 0; i < before->op_count; i++) {
        const smf_op_plan *was = &before->ops[i], *is = smf_target_op(after, was->desc.name, i);
        if (is)
            compare_op(changes, was, is, runs_on);
        else
            smf_add_change(
                changes,
                (smf_change){.op = was->desc.name, .what = "op", .before = was->desc.name, .breaks = true});
    }
    for (size_t i = 0; i < after->op_count; i++) {
        const char *name = after->ops[i].desc.name;
        if (!smf_target_op(before, name, i))
            smf_add_change(changes, (smf_change){.op = name, .what = "op", .after = name});
    }
}

static bool is_stored_alike(const smf_blob *a, const smf_blob *b) {
    return a->stored_size == b->stored_size && (!a->bytes || memcmp(a->bytes, b->bytes, a->stored_size) == 0);
}

/* Mixes the unpacked code into the digest, since another release of zstd may compress it differently. */
static uint64_t mix_image(smf_changes *changes, uint64_t digest, const smf_blob *image) {
    char *code = NULL;
    smf_status status = image->bytes ? smf_blob_unpack(image, &code, NULL) : SMF_OK;
    *changes->list.failed |= status == SMF_ERROR_MEMORY;
    digest = status == SMF_OK ? XXH3_64bits_withSeed(code, image->size, digest)
                              : XXH3_64bits_withSeed(image->bytes, image->stored_size, digest);
    free(code);
    return digest;
}

static const char *code_digest(smf_changes *changes, const smf_kernel *kernel, bool with_ptx) {
    uint64_t digest = mix_image(changes, 0, &kernel->cubin);
    if (with_ptx)
        digest = mix_image(changes, digest, &kernel->ptx);
    return smf_arena_printf(changes->arena, "%016llx", (unsigned long long)digest);
}

static void write_parameters(smf_text *text, const void *subject) {
    const smf_kernel *kernel = subject;
    for (size_t i = 0; i < kernel->custom.parameter_count; i++)
        smf_text_append(text, "%s%u", i ? "," : "", kernel->custom.parameter_bytes[i]);
}

/* A user's kernel has no numerics signature, so any change of its code may change its results. */
static void compare_kernel(smf_changes *changes, const smf_kernel *was, const smf_kernel *is, bool with_ptx) {
    const char *name = is->name;
    bool is_custom = smf_kernel_is_custom(is);
    if (!is_custom && !smf_kernel_is_custom(was) && changes->scope.outcomes_only)
        return;
    if (!is_stored_alike(&was->cubin, &is->cubin) || !is_stored_alike(&was->ptx, &is->ptx))
        add_if_different(changes, (smf_change){.kernel = name,
                                               .what = "code",
                                               .before = code_digest(changes, was, with_ptx),
                                               .after = code_digest(changes, is, with_ptx),
                                               .changes_numerics = is_custom});
    add_if_different(changes, (smf_change){.kernel = name,
                                           .what = "entry",
                                           .before = smf_kernel_entry(was),
                                           .after = smf_kernel_entry(is),
                                           .changes_numerics = is_custom});
    add_if_different(changes, (smf_change){.kernel = name,
                                           .what = "parameter_bytes",
                                           .before = written(changes->arena, write_parameters, was),
                                           .after = written(changes->arena, write_parameters, is),
                                           .breaks = true});
    compare_numbers(changes, (smf_change){.kernel = name, .what = "registers"}, was->registers,
                    is->registers);
    compare_numbers(changes, (smf_change){.kernel = name, .what = "cubin_bytes"}, (int64_t)was->cubin.size,
                    (int64_t)is->cubin.size);
    compare_numbers(changes,
                    (smf_change){.kernel = name,
                                 .what = "shared_bytes",
                                 .breaks = is_custom && is->shared_bytes < was->shared_bytes},
                    smf_kernel_shared_bytes(was), smf_kernel_shared_bytes(is));
}

static void compare_kernels(smf_changes *changes, const smf_target_plan *before,
                            const smf_target_plan *after) {
    for (size_t i = 0; i < before->kernel_count; i++) {
        const smf_kernel *was = &before->kernels[i], *is = smf_target_kernel(after, was->name);
        if (is)
            compare_kernel(changes, was, is, before->keep_ptx && after->keep_ptx);
        else
            smf_add_change(changes, (smf_change){.kernel = was->name,
                                                 .what = "kernel",
                                                 .before = was->name,
                                                 .breaks = smf_kernel_is_custom(was)});
    }
    for (size_t i = 0; i < after->kernel_count; i++) {
        const char *name = after->kernels[i].name;
        if (!smf_target_kernel(before, name))
            smf_add_change(changes, (smf_change){.kernel = name, .what = "kernel", .after = name});
    }
}

static void compare_versions(smf_changes *changes, const char *what, int before, int after) {
    compare_settings(changes, what, before ? smf_cuda_version_text(before).text : "",
                     after ? smf_cuda_version_text(after).text : "");
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

void smf_compare_plans(smf_changes *changes, const smf_target_plan *before, const smf_target_plan *after,
                       smf_compute_capability runs_on) {
    bool was_exact = smf_target_plan_is_bit_exact(before, runs_on),
         is_exact = smf_target_plan_is_bit_exact(after, runs_on);
    add_if_different(changes, (smf_change){.what = "prefix_continuation_bit_exact",
                                           .before = truth(was_exact),
                                           .after = truth(is_exact),
                                           .breaks = !is_exact});
    compare_ops(changes, before, after, runs_on);
    if (after->cc == SMF_CC_NONE)
        return;
    compare_settings(changes, "device_name", before->device_name, after->device_name);
    compare_versions(changes, "min_driver", before->min_driver, after->min_driver);
    compare_versions(changes, "nvrtc_version", before->nvrtc_version, after->nvrtc_version);
    compare_settings(changes, "nvrtc_build_id", before->nvrtc_build_id, after->nvrtc_build_id);
    compare_settings(changes, "ptx", truth(before->keep_ptx), truth(after->keep_ptx));
    compare_kernels(changes, before, after);
}
