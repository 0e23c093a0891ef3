#include "cli/report.h"
#include "cli/values.h"
#include "harness/gpu.h"
#include "internal/builder.h"
#include "internal/support.h"

#include <stdio.h>
#include <stdlib.h>

static smf_status read_request(const cli_call *call, smf_selection_request *request, smf_error *error) {
    static const smf_backend backends[] = {SMF_BACKEND_CUDA, SMF_BACKEND_CPU};
    int backend = -1;
    SMF_TRY(cli_choice(call, "backend", &backend, error));
    request->pin = backend < 0 ? SMF_BACKEND_NONE : backends[backend];
    const char *requirements = cli_value(call, "require");
    return requirements ? smf_selection_request_add(request, requirements, error) : SMF_OK;
}

static smf_status select_device(const smf_survey *found, const smf_selection_request *request, int *selected,
                                smf_error *error) {
    const smf_error *problem = &found->driver_problem;
    if (problem->status != SMF_OK && request->pin == SMF_BACKEND_CUDA)
        return SMF_FAIL(error, problem->status, "%s", problem->message);
    size_t index = 0;
    smf_status status = smf_select_among(found->devices, found->count, request, &index, error);
    if (status == SMF_OK)
        *selected = (int)index;
    else if (problem->status != SMF_OK)
        smf_error_append(error, "\n  cuda: %s", problem->message);
    return status;
}

static void print_names(const char *title, json_object *device, const char *key) {
    json_object *items = cli_member(device, key);
    printf("    %s:", title);
    if (json_object_is_type(items, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC(items, member) {
            if (json_object_is_type(member.val, json_type_boolean) && json_object_get_boolean(member.val))
                printf(" %s", member.key);
        }
    }
    CLI_EACH(item, items) {
        printf(" %s", json_object_get_string(item));
    }
    putchar('\n');
}

static void print_device(json_object *device, size_t index, bool is_selected) {
    json_object *properties = cli_member(device, "properties");
    double gibibytes = cli_number(properties, "total_memory_bytes") / (1 << 30);
    printf("%c %zu %s: %s\n", is_selected ? '*' : ' ', index, cli_string(device, "backend"),
           cli_string(properties, "name"));
    if (*cli_string(properties, "driver_version"))
        printf("    sm_%lld%lld, %s, %lld SMs, %.1f GiB, %lld KiB of shared memory for a block, driver for "
               "CUDA %s\n",
               cli_int(properties, "compute_capability_major"),
               cli_int(properties, "compute_capability_minor"), cli_string(properties, "kind"),
               cli_int(properties, "sm_count"), gibibytes,
               cli_int(properties, "shared_memory_optin_bytes") / 1024,
               cli_string(properties, "driver_version"));
    else
        printf("    %lld threads, %.1f GiB\n", cli_int(properties, "sm_count"), gibibytes);
    print_names("capabilities", device, "capabilities");
    print_names("flags", device, "flags");
    printf("    prefix_continuation_bit_exact: %s\n",
           cli_string(properties, "prefix_continuation_bit_exact"));
    if (*cli_string(properties, "unavailable_reason"))
        printf("    unavailable: %s\n", cli_string(properties, "unavailable_reason"));
}

static void print_text(json_object *report) {
    if (cli_bool(report, "simulated"))
        puts("The CUDA devices are simulated.");
    if (*cli_string(report, "driver_problem"))
        printf("No CUDA devices: %s\n", cli_string(report, "driver_problem"));
    CLI_EACH(device, cli_member(report, "devices")) {
        print_device(device, device_index, cli_int(report, "selected") == (long long)device_index);
    }
    CLI_EACH(note, cli_member(report, "notes")) {
        printf("note: %s\n", json_object_get_string(note));
    }
}

static void write_request(smf_json out, const smf_selection_request *request) {
#define WRITE(name) smf_json_bool(out, #name, request->name)
    WRITE(require_gpu);
    WRITE(require_fp16);
    WRITE(require_bf16);
    WRITE(require_fp8);
    WRITE(require_tensor_cores);
    WRITE(require_unified_memory);
    WRITE(require_peer_access);
#undef WRITE
    smf_json_string(out, "pin", request->pin == SMF_BACKEND_NONE ? "" : smf_backend_name(request->pin));
    smf_json flags = smf_json_array(out, "require_flags");
    for (int flag = 0; flag < SMF_FLAG_COUNT; flag++)
        if (smf_capability_flags_has(request->require_flags, (smf_capability_flag)flag))
            smf_json_string(flags, NULL, smf_capability_flag_name((smf_capability_flag)flag));
}

/* Adds a note on what the simulator assumed about each card that it was given by name. */
static void write_notes(smf_json notes, const char *simulated) {
    SMF_SCOPED_ARENA(arena);
    smf_strings names = {0};
    if (simulated && smf_strings_split(&names, &arena, simulated, NULL) == SMF_OK) {
        for (size_t i = 0; i < names.count; i++) {
            char assumed[512];
            if (smf_device_assumptions(names.items[i], assumed, sizeof assumed) > 0)
                smf_json_string(notes, NULL, smf_arena_printf(&arena, "%s: %s", names.items[i], assumed));
        }
    }
    *notes.failed |= arena.failed;
}

/* The report is worth most when nothing qualifies, so it is printed then too. */
static smf_status select_and_print(const cli_call *call, const smf_survey *found,
                                   const smf_selection_request *request, smf_error *error) {
    int selected = -1;
    smf_status selection = select_device(found, request, &selected, error);
    json_object *devices = NULL;
    SMF_TRY(smf_devices_document(found->devices, found->count, selected, &devices, error));
    bool failed = false;
    smf_json report = {devices, &failed};
    write_request(smf_json_object(report, "request"), request);
    smf_json_string(report, "reason", selection == SMF_OK ? "" : error->message);
    smf_json_bool(report, "simulated", harness_is_simulator(found->driver));
    write_notes(smf_json_array(report, "notes"),
                harness_is_simulator(found->driver) ? getenv("SMFORGE_SIM_DEVICES") : NULL);
    smf_json_string(report, "driver_problem", found->driver_problem.message);
    SMF_TRY(cli_print_report(call, smf_json_finish(report), print_text, error));
    return selection;
}

static smf_status run(const cli_call *call, smf_error *error) {
    smf_selection_request request = smf_selection_request_any();
    SMF_TRY(read_request(call, &request, error));
    smf_engine *engine = NULL;
    if (cli_value(call, "engine"))
        SMF_TRY(smf_engine_open(cli_value(call, "engine"), &engine, error));
    smf_survey found;
    smf_status status = smf_survey_take(NULL, SMF_SURVEY_STRICT, &found, error);
    for (size_t i = 0; engine && status == SMF_OK && i < found.count; i++)
        status = smf_engine_annotate_device(engine, &found.devices[i], NULL, &found.devices[i], error);
    if (status == SMF_OK)
        status = select_and_print(call, &found, &request, error);
    smf_survey_release(&found);
    smf_engine_close(engine);
    return status;
}

const cli_command cli_probe_command = {
    .name = "probe",
    .summary = "Show this machine's devices, and mark the one that would be selected.",
    .details = "Saved with --json, the report names a target in profiles, --target and --sim.",
    .options = {{.name = "engine",
                 .value = "ENGINE",
                 .help = "say whether each device can run this engine, and bit-exactly"},
                {.name = "require",
                 .value = "LIST",
                 .help = "gpu, fp16, bf16, fp8, tensor_cores, unified_memory, peer_access or flags"},
                {.name = "backend",
                 .value = "NAME",
                 .choices = "cuda|cpu",
                 .help = "select only from this backend"}},
    .run = run,
};
