/* A plan as the JSON document of `smforge plan` and `smforge inspect`. */
#include "plan/documents.h"

#include "base/arithmetic.h"
#include "config/json_writer.h"
#include "engine/known_faults.h"
#include "ops/kind.h"
#include "target/cuda_version.h"
#include "target/spelling.h"

#include <smforge/builder.h>

enum {
    MOST_NAMED_OPS = 8
};

static void write_route(smf_json out, const smf_target_plan *target, const smf_op_plan *op,
                        const smf_route *route) {
    smf_json rows = smf_json_array(out, "rows");
    smf_json_integer(rows, NULL, route->min_rows);
    smf_json_integer(rows, NULL, route->max_rows);
    smf_json_string(out, "when", route->when);
    smf_json_string(out, "variant", route->variant);
    smf_json_bool(out, "tensor_cores", route->numerics.mma != SMF_MMA_NONE);

    int64_t shared_bytes = 0;
    smf_json kernels = smf_json_array(out, "kernels");
    for (size_t i = 0; i < route->launch_count; i++) {
        const smf_kernel *kernel = &target->kernels[route->launches[i].kernel];
        smf_json_string(kernels, NULL, kernel->name);
        shared_bytes = smf_max(shared_bytes, smf_kernel_shared_bytes(kernel));
    }
    smf_json_integer(out, "shared_bytes", shared_bytes);

    char signature[256];
    smf_numerics_format(&route->numerics, op->desc.input_dtype, target->cc, signature, sizeof signature);
    smf_json_string(out, "numerics", signature);
}

static void write_field(smf_json out, const smf_field *field, double value) {
    const char *key = smf_field_key(field);
    switch (field->type) {
    case SMF_FIELD_INTEGER: smf_json_integer(out, key, (int64_t)value); break;
    case SMF_FIELD_REAL: smf_json_number(out, key, value); break;
    case SMF_FIELD_FLAG: smf_json_bool(out, key, value != 0); break;
    case SMF_FIELD_NEGATED_FLAG: smf_json_bool(out, key, value == 0); break;
    case SMF_FIELD_CHOICE: smf_json_string(out, key, smf_choice_name(field->choices, (int64_t)value)); break;
    }
}

void smf_op_desc_write(smf_json out, const smf_op_desc *desc) {
    smf_json_string(out, "name", desc->name);
    const smf_kind *kind = smf_kind_of(desc->kind);
    smf_json_string(out, "kind", kind->reported_name ? kind->reported_name(desc) : kind->name);
    smf_json_string(out, "call", kind->name);
    smf_json_string(out, "dtype", smf_dtype_name(desc->input_dtype));
    smf_json_string(out, "weight_dtype", smf_dtype_name(desc->weight_dtype));
    smf_json_string(out, "output_dtype", smf_dtype_name(desc->output_dtype));
    for (const smf_field *field = kind->fields; field->member.name; field++) {
        double value = smf_field_get(field, desc);
        const smf_dtype *dtype = (const smf_dtype *)((const char *)desc + field->zero_is_dtype.offset);
        if (field->zero_is_dtype.name && value == 0)
            smf_json_string(out, smf_field_key(field), smf_dtype_name(*dtype));
        else
            write_field(out, field, value);
    }
}

static void write_rejections(smf_json out, smf_json seen, const smf_rejection *rejections, size_t count) {
    smf_json rejected = smf_json_array(out, "rejected");
    for (size_t i = 0; i < count; i++) {
        smf_json rejection = smf_json_object(rejected, NULL);
        smf_json_string(rejection, "variant", rejections[i].variant);
        smf_json_string(rejection, "reason", rejections[i].reason);
        smf_json_share_last(rejected, seen);
    }
}

static void write_op(smf_json out, smf_json seen, const smf_target_plan *target, const smf_op_plan *op) {
    smf_op_desc_write(out, &op->desc);
    smf_json_integer(out, "max_tokens", op->max_tokens);
    smf_json_integer(out, "max_context", op->max_context);
    smf_json_integer(out, "alignment_bytes", op->alignment);
    smf_json_bool(out, "prefix_continuation_bit_exact", smf_op_plan_is_bit_exact(op, target->cc));
    smf_json_string(out, "tensor_core_rule", op->tensor_core_rule);
    smf_json routes = smf_json_array(out, "routes");
    for (size_t i = 0; i < op->route_count; i++) {
        write_route(smf_json_object(routes, NULL), target, op, &op->routes[i]);
        smf_json_share_last(routes, seen);
    }
    write_rejections(out, seen, op->rejections, op->rejection_count);
}

static void write_custom_part(smf_json out, smf_json seen, const smf_kernel *kernel) {
    smf_json_integer(out, "alternative", kernel->custom.alternative);
    smf_json_string(out, "entry", kernel->custom.entry);
    smf_json requirements = smf_json_array(out, "require");
    const char *names = kernel->custom.require ? kernel->custom.require : "";
    for (char word[64]; smf_next_word(&names, word, sizeof word);)
        smf_json_string(requirements, NULL, word);
    write_rejections(out, seen, kernel->custom.rejections, kernel->custom.rejection_count);
}

static void write_kernel(smf_json out, smf_json seen, const smf_kernel *kernel) {
    smf_json_string(out, "name", kernel->name);
    smf_json_string(out, "source", kernel->source);
    smf_json_strings(out, "defines", &kernel->defines);
    smf_json_bool(out, "architecture_specific", kernel->architecture_specific);
    smf_json_bool(out, "family_specific", kernel->family_specific);
    smf_json_integer(out, "threads", kernel->threads);
    smf_json_integer(out, "shared_bytes", smf_kernel_shared_bytes(kernel));
    smf_json_integer(out, "register_budget", kernel->register_budget);
    if (smf_kernel_is_custom(kernel))
        write_custom_part(smf_json_object(out, "custom"), seen, kernel);
    if (!kernel->cubin.bytes)
        return;
    smf_json_integer(out, "registers", kernel->registers);
    smf_json_integer(out, "static_shared_bytes", kernel->static_shared_bytes);
    smf_json_integer(out, "cubin_bytes", (int64_t)kernel->cubin.size);
    smf_json_integer(out, "ptx_bytes", (int64_t)kernel->ptx.size);
    smf_json_integer(out, "stored_bytes", (int64_t)(kernel->cubin.stored_size + kernel->ptx.stored_size));
}

static bool uses_warp_products(const smf_op_plan *op) {
    for (size_t i = 0; i < op->route_count; i++)
        if (op->routes[i].numerics.mma == SMF_MMA_WARP)
            return true;
    return false;
}

static void note_warp_products(smf_json notes, const smf_target_plan *target) {
    SMF_SCOPED_ARENA(arena);
    const char *names = NULL;
    size_t count = 0;
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++)
        if (uses_warp_products(op) && ++count <= MOST_NAMED_OPS)
            names = names ? smf_arena_printf(&arena, "%s, %s", names, op->desc.name) : op->desc.name;
    if (count > MOST_NAMED_OPS)
        names = smf_arena_printf(&arena, "%s and %zu more", names, count - MOST_NAMED_OPS);
    if (names)
        smf_json_string(notes, NULL,
                        smf_arena_printf(&arena,
                                         "served by mma.sync, well below the peak of tcgen05 in prefill: %s",
                                         names));
    *notes.failed |= arena.failed;
}

/* Unlike a warning, a note has no cure, and so never fails --strict. */
static void write_notes(smf_json notes, const smf_target_plan *target) {
    const smf_architecture *architecture = smf_architecture_find(target->cc);
    for (size_t i = 0; i < target->notes.count; i++)
        smf_json_string(notes, NULL, target->notes.items[i]);
    if (architecture && (architecture->features & SMF_FEATURE_TCGEN05))
        note_warp_products(notes, target);
}

void smf_known_faults_write(smf_json list, const smf_target_plan *target) {
    SMF_SCOPED_ARENA(arena);
    smf_strings faults = smf_known_faults(target, &arena);
    for (size_t i = 0; i < faults.count; i++)
        smf_json_string(list, NULL, faults.items[i]);
    *list.failed |= arena.failed;
}

static void write_gpu_settings(smf_json out, const smf_target_plan *target) {
    smf_json_string(out, "device_name", target->device_name);
    smf_json_bool(out, "ptx", target->keep_ptx);
    smf_json_string(out, "min_driver",
                    target->min_driver ? smf_cuda_version_text(target->min_driver).text : "");
    if (target->rates.sm_count) {
        smf_json_integer(out, "sm_count", target->rates.sm_count);
        smf_json_integer(out, "memory_bandwidth_bytes_per_second", target->rates.bytes_per_second);
        smf_json_integer(out, "tensor_flops_per_second", target->rates.tensor_flops_per_second);
    }
    if (target->nvrtc_version) {
        smf_json_string(out, "nvrtc_version", smf_cuda_version_text(target->nvrtc_version).text);
        smf_json_string(out, "nvrtc_build_id", target->nvrtc_build_id);
    }
}

static void write_target(smf_json out, smf_json seen, const smf_target_plan *target) {
    smf_json_string(out, "target", smf_target_name(target->cc).text);
    if (target->cc != SMF_CC_NONE)
        write_gpu_settings(out, target);
    smf_json_bool(out, "prefix_continuation_bit_exact", smf_target_plan_is_bit_exact(target, target->cc));
    smf_json_strings(out, "warnings", &target->warnings);
    smf_known_faults_write(smf_json_array(out, "known_faults"), target);
    write_notes(smf_json_array(out, "notes"), target);
    smf_json ops = smf_json_array(out, "ops"), kernels = smf_json_array(out, "kernels");
    for (size_t i = 0; i < target->op_count; i++)
        write_op(smf_json_object(ops, NULL), seen, target, &target->ops[i]);
    for (size_t i = 0; i < target->kernel_count; i++)
        write_kernel(smf_json_object(kernels, NULL), seen, &target->kernels[i]);
}

static void write_provenance(smf_json out, const smf_provenance *provenance) {
    smf_json_string(out, "profile_digest", provenance->profile_digest);
    smf_json metadata = smf_json_object(out, "metadata"), absent = smf_json_array(out, "absent_targets");
    for (size_t i = 0; i < provenance->metadata.count; i++)
        smf_json_string(metadata, provenance->metadata.items[i].key, provenance->metadata.items[i].value);
    for (size_t i = 0; i < provenance->absent_target_count; i++)
        smf_json_string(absent, NULL, smf_target_name(provenance->absent_targets[i].cc).text);
}

json_object *smf_plan_document(const smf_plan *plan) {
    bool failed = false;
    smf_json root = smf_json_report(&failed), seen = {json_object_new_object(), &failed};
    failed |= !seen.node;
    smf_json_string(root, "name", plan->name);
    write_provenance(root, &plan->provenance);
    smf_json_strings(root, "unchecked_kernels", &plan->unchecked_kernels);
    smf_json_strings(root, "unsupported", &plan->unsupported);
    smf_json targets = smf_json_array(root, "targets");
    for (size_t i = 0; i < plan->target_count; i++)
        write_target(smf_json_object(targets, NULL), seen, &plan->targets[i]);
    write_target(smf_json_object(root, "cpu"), seen, &plan->cpu);
    json_object_put(seen.node);
    return smf_json_finish(root);
}

smf_status smf_plan_to_json(const smf_plan *plan, char **json, smf_error *error) {
    if (!plan || !json)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_plan_to_json needs a plan and a place for the text, not NULL");
    return smf_json_to_text(smf_plan_document(plan), json, error);
}
