/* The JSON document of `smforge check`. */
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "config/fleet.h"
#include "config/json_writer.h"
#include "engine/cure.h"
#include "engine/engine.h"
#include "engine/hardware.h"
#include "ops/kind.h"
#include "plan/documents.h"
#include "target/cuda_version.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <string.h>

enum {
    TEXT_BYTES = 256
};

/* Describes how two operations differ in type, such as "input is f16, not bf16". Returns NULL if equal. */
static const char *difference_of(const smf_op_desc *op, const smf_op_plan *counterpart, smf_arena *arena) {
    if (!counterpart)
        return NULL;
    const smf_op_desc *other = &counterpart->desc;
    const struct {
        const char *name;
        smf_dtype here, there;
    } operands[] = {
        {"input", op->input_dtype, other->input_dtype},
        {smf_kind_of(op->kind)->has_cache ? "cache" : "weight", op->weight_dtype, other->weight_dtype},
        {"output", op->output_dtype, other->output_dtype},
    };
    char buffer[TEXT_BYTES];
    smf_text text = smf_text_over(buffer, sizeof buffer);
    for (size_t i = 0; i < SMF_COUNT_OF(operands); i++)
        if (operands[i].here != operands[i].there)
            smf_text_append(&text, "%s%s %s instead of %s", text.length ? ", " : "", operands[i].name,
                            smf_dtype_name(operands[i].here), smf_dtype_name(operands[i].there));
    return text.length ? smf_arena_strdup(arena, buffer) : NULL;
}

/* Names each operand whose type in one plan is not that in the other, with both types; NULL if none is. A
 * caller that passes one set of types to every device is then wrong on some. */
static const char *differing_types(const smf_target_plan *plan, const smf_target_plan *other,
                                   smf_arena *arena) {
    const char **differences = smf_arena_alloc(arena, plan->op_count, sizeof *differences), *all = NULL;
    for (size_t i = 0; differences && i < plan->op_count; i++)
        differences[i] =
            difference_of(&plan->ops[i].desc, smf_target_op(other, plan->ops[i].desc.name, i), arena);
    for (size_t i = 0; differences && i < plan->op_count; i++) {
        const char *difference = differences[i];
        if (!difference)
            continue;
        char buffer[TEXT_BYTES];
        smf_text names = smf_text_over(buffer, sizeof buffer);
        for (size_t j = i; j < plan->op_count; j++) {
            if (differences[j] && strcmp(differences[j], difference) == 0) {
                smf_text_append_item(&names, ", ", plan->ops[j].desc.name);
                differences[j] = NULL;
            }
        }
        all = smf_arena_printf(arena, "%s%s%s%s: %s", all ? all : "", all ? "; " : "", buffer,
                               names.length >= sizeof buffer ? "..." : "", difference);
    }
    return all;
}

/* The reference device with whose types the others are compared, and each plan's cached difference. */
typedef struct type_comparison {
    smf_arena arena;
    const smf_target_plan *reference;
    const char *label;
    struct {
        const smf_target_plan *plan;
        const char *difference;
    } known[SMF_MAX_ARCHITECTURES + 1];
    size_t known_count;
} type_comparison;

static const char *difference_from_reference(type_comparison *types, const smf_target_plan *plan) {
    for (size_t i = 0; i < types->known_count; i++)
        if (types->known[i].plan == plan)
            return types->known[i].difference;
    const char *difference = differing_types(plan, types->reference, &types->arena);
    if (types->known_count <= SMF_MAX_ARCHITECTURES) {
        types->known[types->known_count].plan = plan;
        types->known[types->known_count++].difference = difference;
    }
    return difference;
}

/* Picks the first device that has the profile's base types (those of the CPU), else the first that runs. */
static void choose_reference(const smf_fleet *fleet, const smf_engine *engine, type_comparison *types) {
    const smf_target_plan *chosen = NULL;
    types->reference = smf_engine_target(engine, SMF_CC_NONE);
    for (size_t i = 0; i < smf_fleet_count(fleet); i++) {
        smf_binding binding = {.struct_size = sizeof binding};
        if (smf_engine_check(engine, smf_fleet_at(fleet, i), NULL, &binding, NULL) != SMF_OK)
            continue;
        const smf_target_plan *plan = smf_engine_target(engine, binding.target);
        bool has_base_types = !difference_from_reference(types, plan);
        if (!chosen || has_base_types) {
            chosen = plan;
            types->label = smf_fleet_label(fleet, i);
        }
        if (has_base_types)
            break;
    }
    types->reference = chosen;
    types->known_count = 0;
}

static void write_remark(smf_json list, const char *remark) {
    if (*remark)
        smf_json_string(list, NULL, remark);
}

/* Returns the oldest driver that loads the device's code, or "" if it loads neither a cubin nor PTX. */
static smf_version_text oldest_driver(const smf_engine *engine, const smf_device_properties *device,
                                      const smf_binding *binding) {
    if (binding->via != SMF_CODE_CUBIN && binding->via != SMF_CODE_PTX)
        return (smf_version_text){""};
    int for_code = smf_driver_needed(smf_engine_target(engine, binding->target), binding->via);
    return smf_cuda_version_text((int)smf_max(for_code, smf_oldest_driver_for(smf_device_cc(device))));
}

typedef struct known_records {
    const smf_plan *plan;
    smf_hardware_record **of_target;
    smf_status status;
    smf_error *error;
} known_records;

/* Returns NULL without memory. The result is kept, since a fleet has many devices for each target. */
static const smf_hardware_record *records_of(known_records *known, const smf_target_plan *target,
                                             smf_arena *arena) {
    smf_hardware_record **records = &known->of_target[target - known->plan->targets];
    if (*records)
        return *records;
    *records = smf_arena_alloc(arena, target->kernel_count, sizeof **records);
    for (size_t i = 0; *records && known->status == SMF_OK && i < target->kernel_count; i++)
        known->status = smf_hardware_record_of(&target->kernels[i], &(*records)[i], known->error);
    return *records;
}

/* Lists smforge's own kernels, each with the card that has run this very code. */
static void write_kernels(smf_json list, const smf_target_plan *target, smf_code_form via,
                          const smf_hardware_record *records) {
    for (size_t i = 0; records && i < target->kernel_count; i++) {
        if (smf_kernel_is_custom(&target->kernels[i]))
            continue;
        const smf_image_record *loaded = via == SMF_CODE_PTX ? &records[i].ptx : &records[i].cubin;
        const smf_image_record *ran = loaded->card ? loaded : &records[i].ptx;
        char digest[sizeof "0123456789abcdef"];
        smf_format(digest, sizeof digest, "%016" PRIx64, loaded->digest);
        smf_json kernel = smf_json_object(list, NULL);
        smf_json_string(kernel, "name", target->kernels[i].name);
        smf_json_string(kernel, "digest", digest);
        smf_json_string(kernel, "ran_on", ran->card ? ran->card : "");
        smf_json_string(kernel, "ran_as",
                        !ran->card ? "" : smf_code_form_name(ran == loaded ? via : SMF_CODE_PTX));
    }
}

static bool write_device(smf_json out, const smf_fleet *fleet, size_t index, const smf_engine *engine,
                         type_comparison *types, known_records *known) {
    const smf_device_properties *device = smf_fleet_at(fleet, index);
    smf_binding binding = {.struct_size = sizeof binding};
    smf_error refusal = {0};
    bool runs = smf_engine_check(engine, device, NULL, &binding, &refusal) == SMF_OK;
    smf_json_string(out, "device", smf_fleet_label(fleet, index));
    smf_json_string(out, "device_name", device->name);
    smf_json_string(out, "driver_version", device->driver_version);
    smf_json_string(out, "min_driver", runs ? oldest_driver(engine, device, &binding).text : "");
    smf_json_bool(out, "runs", runs);
    smf_json_string(out, "target", runs ? smf_target_name(binding.target).text : "");
    smf_json_string(out, "via", runs ? smf_code_form_name(binding.via) : "");
    smf_json_string(out, "reason", refusal.message);
    smf_json_bool(out, "prefix_continuation_bit_exact", binding.prefix_continuation_bit_exact);
    smf_json kernels = smf_json_array(out, "kernels");
    if (runs && binding.via != SMF_CODE_CPU) {
        const smf_target_plan *target = smf_engine_target(engine, binding.target);
        write_kernels(kernels, target, binding.via, records_of(known, target, &types->arena));
    }
    write_remark(smf_json_array(out, "notes"), smf_fleet_note(fleet, index));
    smf_json warnings = smf_json_array(out, "warnings");
    write_remark(warnings, binding.warning);
    write_remark(warnings, smf_fleet_warning(fleet, index));
    if (runs)
        smf_known_faults_write(warnings, smf_engine_target(engine, binding.target));
    const char *difference =
        runs ? difference_from_reference(types, smf_engine_target(engine, binding.target)) : NULL;
    if (difference)
        write_remark(warnings, smf_arena_printf(
                                   &types->arena,
                                   "its operand types differ from those on %s (%s); rebuild with one dtype "
                                   "for both, or pass each its own types and check them separately",
                                   types->label, difference));
    return runs;
}

smf_status smf_check_document(const smf_fleet *fleet, const smf_engine *engine, json_object **document,
                              smf_error *error) {
    type_comparison types = {0};
    const smf_plan *plan = smf_engine_plan(engine);
    known_records known = {plan, smf_arena_alloc(&types.arena, plan->target_count, sizeof(void *)), SMF_OK,
                           error};
    if (!known.of_target)
        return SMF_FAIL_MEMORY(error);
    choose_reference(fleet, engine, &types);
    bool failed = false, passed = true;
    smf_json root = smf_json_report(&failed), devices = smf_json_array(root, "devices");
    for (size_t i = 0; i < smf_fleet_count(fleet); i++)
        passed &= write_device(smf_json_object(devices, NULL), fleet, i, engine, &types, &known);
    smf_json_bool(root, "passed", passed);
    failed |= types.arena.failed;
    smf_arena_release(&types.arena);
    return smf_json_hand_over(root, known.status, document, error);
}

smf_status smf_fleet_check(const smf_fleet *fleet, const smf_engine *engine, char **json, smf_error *error) {
    if (smf_fleet_count(fleet) == 0 || !engine || !json)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_fleet_check needs a fleet with a device, an engine and a place for the text");
    json_object *document = NULL;
    SMF_TRY(smf_check_document(fleet, engine, &document, error));
    return smf_json_to_text(document, json, error);
}
