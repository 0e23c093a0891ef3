#include "plan/changes.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "plan/plan_json.h"
#include "target/cuda_version.h"

#include <string.h>
#include <xxhash.h>

void smf_add_change(smf_changes *changes, smf_change change) {
    smf_json out = smf_json_object(changes->list, NULL);
    smf_json_string(out, "target", changes->target);
    smf_json_string(out, "device", changes->device);
    smf_json_string(out, "op", change.op);
    smf_json_string(out, "what", change.what);
    smf_json_string(out, "before", change.before);
    smf_json_string(out, "after", change.after);
    smf_json_bool(out, "numerics_changed", change.changes_numerics);
    changes->count++;
    changes->numerics_changed |= change.changes_numerics;
}

static void add_if_different(smf_changes *changes, smf_change change) {
    if (strcmp(change.before ? change.before : "", change.after ? change.after : "") != 0)
        smf_add_change(changes, change);
}

static void compare_numbers(smf_changes *changes, const char *op, const char *what, long long before,
                            long long after) {
    add_if_different(changes, (smf_change){op, what, smf_arena_printf(changes->arena, "%lld", before),
                                           smf_arena_printf(changes->arena, "%lld", after), false});
}

/* Field by field as reports give them, so that a new field needs no line here. Each one shapes the result. */
static void compare_descs(smf_changes *changes, const smf_op_desc *before, const smf_op_desc *after) {
    bool first_failed = false, second_failed = false;
    smf_json first = smf_json_root(&first_failed), second = smf_json_root(&second_failed);
    smf_op_desc_write(first, before);
    smf_op_desc_write(second, after);
    if (first_failed || second_failed) {
        *changes->list.failed = true;
    } else {
        struct json_object_iterator end = json_object_iter_end(second.node);
        for (struct json_object_iterator at = json_object_iter_begin(second.node);
             !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
            const char *key = json_object_iter_peek_name(&at);
            add_if_different(changes,
                             (smf_change){after->name, key,
                                          json_object_get_string(json_object_object_get(first.node, key)),
                                          json_object_get_string(json_object_iter_peek_value(&at)), true});
        }
    }
    json_object_put(first.node);
    json_object_put(second.node);
}

typedef enum aspect {
    VARIANTS,
    NUMERICS
} aspect;

/* The routes that calls of this many rows may take, as text. */
static const char *routes_at(smf_arena *arena, const smf_op_plan *op, int64_t rows, aspect shown,
                             smf_compute_capability runs_on) {
    bool is_uniform = shown == NUMERICS && smf_op_plan_is_bit_exact(op, runs_on);
    const char *text = "";
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++) {
        if (rows < route->min_rows || rows > route->max_rows)
            continue;
        char signature[256];
        smf_numerics_format(&route->numerics, op->desc.input_dtype, runs_on, signature, sizeof signature);
        if (is_uniform)
            return smf_arena_strdup(arena, signature);
        /* Where the order follows the batch, it may follow the tile too. */
        const char *name = shown == VARIANTS ? route->variant
                           : route->numerics.depends_on_batch
                               ? smf_arena_printf(arena, "%s in %s", signature, route->variant)
                               : signature;
        if (!route->when)
            return smf_arena_printf(arena, "%s%s", text, name);
        text = smf_arena_printf(arena, "%s%s if %s, else ", text, name, route->when);
    }
    return text;
}

static int64_t end_of_range(const smf_op_plan *op, int64_t rows) {
    int64_t end = op->max_tokens;
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++)
        if (route->max_rows >= rows)
            end = smf_min(end, route->min_rows > rows ? route->min_rows - 1 : route->max_rows);
    return end;
}

/* Over the row counts that both accept, in the longest ranges that change alike. */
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
        const char *what = shown == NUMERICS ? "numerics" : "route";
        if (first > 1 || last < limit)
            what = smf_arena_printf(arena, "%s for rows %lld-%lld", what, (long long)first, (long long)last);
        add_if_different(changes, (smf_change){after->desc.name, what, was, is, shown == NUMERICS});
    }
}

static void compare_ops(smf_changes *changes, const smf_op_plan *before, const smf_op_plan *after,
                        smf_compute_capability runs_on) {
    compare_descs(changes, &before->desc, &after->desc);
    compare_routes(changes, before, after, NUMERICS, runs_on);
    compare_routes(changes, before, after, VARIANTS, runs_on);
    compare_numbers(changes, after->desc.name, "tokens.max", before->max_tokens, after->max_tokens);
    if (after->desc.kind == SMF_OP_ATTENTION)
        compare_numbers(changes, after->desc.name, "context", before->max_context, after->max_context);
}

static const smf_op_plan *find_op(const smf_target_plan *target, const char *name) {
    for (size_t i = 0; i < target->op_count; i++)
        if (strcmp(target->ops[i].desc.name, name) == 0)
            return &target->ops[i];
    return NULL;
}

static bool same_blob(const smf_blob *a, const smf_blob *b) {
    return a->stored_size == b->stored_size &&
           (a->stored_size == 0 || memcmp(a->bytes, b->bytes, a->stored_size) == 0);
}

static const char *code_of(smf_arena *arena, const smf_kernel *kernel) {
    const char *size =
        smf_arena_printf(arena, "%d registers, %zu B of cubin %08x", kernel->registers, kernel->cubin.size,
                         XXH32(kernel->cubin.bytes, kernel->cubin.stored_size, 0));
    return smf_kernel_is_custom(kernel)
               ? smf_arena_printf(arena, "%s in %s, %s", kernel->custom.entry, kernel->source, size)
               : size;
}

/* A user's kernel has no numerics signature, so any change of its code may change its results. */
static void compare_kernels(smf_changes *changes, const smf_target_plan *before,
                            const smf_target_plan *after) {
    smf_arena *arena = changes->arena;
    for (const smf_kernel *was = before->kernels; was < before->kernels + before->kernel_count; was++) {
        const smf_kernel *is = smf_target_kernel(after, was->name);
        if (!is)
            smf_add_change(changes, (smf_change){.what = "kernel", .before = was->name});
        else if (!same_blob(&was->cubin, &is->cubin) ||
                 strcmp(smf_kernel_entry(was), smf_kernel_entry(is)) != 0 ||
                 (before->keep_ptx && after->keep_ptx && !same_blob(&was->ptx, &is->ptx)))
            smf_add_change(changes,
                           (smf_change){NULL, smf_arena_printf(arena, "code of %s", is->name),
                                        code_of(arena, was), code_of(arena, is), smf_kernel_is_custom(is)});
        if (is && smf_kernel_is_custom(is))
            compare_numbers(changes, NULL, smf_arena_printf(arena, "shared_bytes of %s", is->name),
                            was->shared_bytes, is->shared_bytes);
    }
    for (size_t i = 0; i < after->kernel_count; i++)
        if (!smf_target_kernel(before, after->kernels[i].name))
            smf_add_change(changes, (smf_change){.what = "kernel", .after = after->kernels[i].name});
}

static const char *nvrtc_of(smf_arena *arena, const smf_target_plan *target) {
    return smf_arena_printf(arena, "%s (build %.8s)", smf_cuda_version_text(target->nvrtc_version).text,
                            target->nvrtc_build_id ? target->nvrtc_build_id : "");
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

void smf_compare_plans(smf_changes *changes, const smf_target_plan *before, const smf_target_plan *after,
                       smf_compute_capability runs_on) {
    add_if_different(changes, (smf_change){NULL, "prefix_continuation_bit_exact",
                                           truth(smf_target_plan_is_bit_exact(before, runs_on)),
                                           truth(smf_target_plan_is_bit_exact(after, runs_on)), false});
    for (const smf_op_plan *was = before->ops; was < before->ops + before->op_count; was++) {
        const smf_op_plan *is = find_op(after, was->desc.name);
        if (is)
            compare_ops(changes, was, is, runs_on);
        else
            smf_add_change(changes, (smf_change){.op = was->desc.name,
                                                 .what = "operation",
                                                 .before = smf_op_kind_name(was->desc.kind)});
    }
    for (const smf_op_plan *is = after->ops; is < after->ops + after->op_count; is++)
        if (!find_op(before, is->desc.name))
            smf_add_change(changes, (smf_change){.op = is->desc.name,
                                                 .what = "operation",
                                                 .after = smf_op_kind_name(is->desc.kind)});
    if (after->cc == SMF_CC_NONE)
        return;
    add_if_different(changes,
                     (smf_change){NULL, "planned for", before->device_name, after->device_name, false});
    add_if_different(changes, (smf_change){NULL, "NVRTC", nvrtc_of(changes->arena, before),
                                           nvrtc_of(changes->arena, after), false});
    add_if_different(changes,
                     (smf_change){NULL, "ptx", truth(before->keep_ptx), truth(after->keep_ptx), false});
    compare_kernels(changes, before, after);
}
