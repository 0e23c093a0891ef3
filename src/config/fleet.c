/* Lists of devices and their drivers, as people write them. */
#include "config/fleet.h"

#include "base/arena.h"
#include "base/sized.h"
#include "base/text.h"
#include "config/catalogue.h"
#include "config/device_json.h"
#include "config/limits.h"
#include "target/architecture.h"
#include "target/cuda_version.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

typedef struct member {
    const char *label, *name;
    const char *note, *warning; /* or empty */
    smf_device_properties device;
} member;

struct smf_fleet {
    smf_arena arena;
    member *members;
    uint64_t *identities; /* of each member's card and driver */
    size_t count;
};

smf_status smf_fleet_create(smf_fleet **fleet, smf_error *error) {
    if (!fleet)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_fleet_create needs a place for the fleet, not NULL");
    *fleet = calloc(1, sizeof **fleet);
    return *fleet ? SMF_OK : SMF_FAIL_MEMORY(error);
}

void smf_fleet_destroy(smf_fleet *fleet) {
    if (fleet)
        smf_arena_release(&fleet->arena);
    free(fleet);
}

static uint64_t identity_of(const smf_device_properties *device, const char *driver) {
    char text[512];
    smf_format(text, sizeof text, "%s/%d/%d/%llu/%llu/%.32s", device->name, (int)smf_device_cc(device),
               device->sm_count, (unsigned long long)device->total_memory_bytes,
               (unsigned long long)device->memory_bandwidth_bytes_per_second, driver);
    return XXH3_64bits(text, strlen(text));
}

static smf_status store(smf_fleet *fleet, const member *added, uint64_t identity, smf_error *error) {
    smf_arena *arena = &fleet->arena;
    member *members = smf_arena_grow(arena, fleet->members, fleet->count, sizeof *members);
    uint64_t *identities = smf_arena_grow(arena, fleet->identities, fleet->count, sizeof *identities);
    if (arena->failed) {
        arena->failed = false; /* a later call may fare better */
        return SMF_FAIL_MEMORY(error);
    }
    members[fleet->count] = *added;
    identities[fleet->count++] = identity;
    fleet->members = members;
    fleet->identities = identities;
    return SMF_OK;
}

static const char *driver_warning(const char *driver, int version, smf_arena *arena) {
    int newest = smf_newest_driver();
    if (driver && !smf_cuda_version_is_plausible(version))
        return smf_arena_printf(
            arena,
            "driver %s is read as CUDA %s, which no driver is known to have (the newest has %s); "
            "give the driver's number or the CUDA version that nvidia-smi shows",
            driver, smf_cuda_version_text(version).text, smf_cuda_version_text(newest).text);
    if (!driver || !smf_driver_is_past_table(driver))
        return "";
    return smf_arena_printf(
        arena,
        "driver %s is newer than any that smforge %s knows, so it is taken to have CUDA %s, "
        "as release %d has; give the CUDA version that nvidia-smi shows in its place",
        driver, SMF_VERSION, smf_cuda_version_text(newest).text, smf_driver_release(newest));
}

static smf_status append(smf_fleet *fleet, const smf_fleet_entry *given, smf_device_properties device,
                         const char *assumed, smf_error *error) {
    bool is_gpu = device.backend == SMF_BACKEND_CUDA;
    const char *driver = !is_gpu ? NULL : given->driver ? given->driver : given->default_driver;
    int version = 0;
    if (driver) {
        SMF_TRY(smf_cuda_version_parse(driver, &version, error));
        smf_format(device.driver_version, sizeof device.driver_version, "%s",
                   smf_cuda_version_text(version).text);
    }
    uint64_t identity = identity_of(&device, driver ? driver : device.driver_version);
    for (size_t i = 0; given->skips_repeats && i < fleet->count; i++)
        if (fleet->identities[i] == identity)
            return SMF_OK;
    if (given->skips_repeats && fleet->count >= SMF_LIMIT_INVENTORY_DEVICES)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "more than the limit of %d distinct cards and drivers; split the file",
                        SMF_LIMIT_INVENTORY_DEVICES);
    smf_arena *arena = &fleet->arena;
    bool lacks_driver = given->expects_driver && is_gpu && !device.driver_version[0];
    member added = {
        .label = smf_arena_printf(arena, "%s%s%s", given->name, given->driver ? "@" : "",
                                  given->driver ? given->driver : ""),
        .name = smf_arena_strdup(arena, given->name),
        .note = smf_arena_printf(arena, "%s%s%s", assumed, *assumed && lacks_driver ? "; " : "",
                                 lacks_driver ? "no driver was found in its row, so a recent one is assumed"
                                              : ""),
        .warning = driver_warning(driver, version, arena),
        .device = device,
    };
    return store(fleet, &added, identity, error);
}

/* What was saved may be about another engine or driver; smf_engine_check finds every reason anew. */
static smf_status append_described(smf_fleet *fleet, const smf_fleet_entry *given,
                                   smf_device_properties device, const char *assumed, smf_error *error) {
    device.unavailable_reason[0] = '\0';
    return append(fleet, given, device, assumed, error);
}

static smf_status add_saved_gpus(smf_fleet *fleet, smf_fleet_entry given, smf_error *error) {
    const char *path = given.name;
    SMF_SCOPED_ARENA(file);
    smf_saved_probe probe = {0};
    SMF_TRY(smf_saved_probe_load(path, &file, &probe, error));
    for (int i = 0; i < probe.count; i++) {
        given.name = probe.count > 1 ? smf_arena_printf(&file, "%s#%d", path, i) : path;
        SMF_TRY(smf_arena_status(&file, error));
        SMF_TRY(append_described(fleet, &given, probe.gpus[i], "", error));
    }
    return SMF_OK;
}

smf_status smf_fleet_add_entry(smf_fleet *fleet, const smf_fleet_entry *entry, smf_error *error) {
    if (smf_is_probe_path(entry->name) && access(entry->name, F_OK) == 0)
        return add_saved_gpus(fleet, *entry, error);
    smf_described described = {.device = smf_device_properties_default()};
    bool is_cpu = smf_equal_ignoring_case(entry->name, "cpu");
    if (is_cpu && entry->driver)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "the CPU has no driver; drop '@%s'", entry->driver);
    SMF_TRY(is_cpu ? smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &described.device, error)
                   : smf_describe(entry->name, entry->hint, &described, error));
    return append_described(fleet, entry, described.device, described.assumed, error);
}

/* entry = name ["@" driver], where a path may have an @ of its own. */
static void read_entry(const char *text, smf_arena *scratch, smf_fleet_entry *entry) {
    const char *mark = strrchr(text, '@');
    entry->name = text;
    if (mark && !smf_is_probe_path(mark) && access(text, F_OK) != 0) {
        entry->name = smf_arena_printf(scratch, "%.*s", (int)(mark - text), text);
        entry->driver = mark + 1;
    }
}

static smf_status add_list(smf_fleet *fleet, const char *list, const char *driver, smf_arena *scratch,
                           smf_error *error) {
    smf_strings entries = {0};
    SMF_TRY(smf_strings_split(&entries, scratch, list, error));
    for (size_t i = 0; i < entries.count; i++) {
        smf_fleet_entry entry = {.default_driver = driver};
        read_entry(entries.items[i], scratch, &entry);
        SMF_TRY(smf_arena_status(scratch, error));
        SMF_TRY(smf_fleet_add_entry(fleet, &entry, error));
    }
    return SMF_OK;
}

smf_status smf_fleet_add(smf_fleet *fleet, const char *list, const char *driver_version, smf_error *error) {
    if (!fleet || !list)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_fleet_add needs a fleet and a list, not NULL");
    int driver = 0;
    if (driver_version)
        SMF_TRY(smf_cuda_version_parse(driver_version, &driver, error));
    size_t count = fleet->count;
    SMF_SCOPED_ARENA(scratch);
    smf_status status = add_list(fleet, list, driver_version, &scratch, error);
    if (status != SMF_OK)
        smf_fleet_truncate(fleet, count);
    return status;
}

smf_status smf_fleet_add_device(smf_fleet *fleet, const char *label, const smf_device_properties *device,
                                smf_error *error) {
    if (!fleet || !label || !device)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_fleet_add_device needs a fleet, a label and a device, not NULL");
    smf_device_properties copy;
    SMF_TRY(smf_sized_read(&copy, sizeof copy, device, "smf_device_properties", error));
    return append(fleet, &(smf_fleet_entry){.name = label}, copy, "", error);
}

void smf_fleet_truncate(smf_fleet *fleet, size_t count) {
    fleet->count = count;
}

size_t smf_fleet_count(const smf_fleet *fleet) {
    return fleet ? fleet->count : 0;
}

const char *smf_fleet_label(const smf_fleet *fleet, size_t index) {
    return index < smf_fleet_count(fleet) ? fleet->members[index].label : NULL;
}

const char *smf_fleet_note(const smf_fleet *fleet, size_t index) {
    return index < smf_fleet_count(fleet) ? fleet->members[index].note : NULL;
}

const char *smf_fleet_warning(const smf_fleet *fleet, size_t index) {
    return index < smf_fleet_count(fleet) ? fleet->members[index].warning : NULL;
}

smf_status smf_fleet_device(const smf_fleet *fleet, size_t index, smf_device_properties *device,
                            smf_error *error) {
    if (index >= smf_fleet_count(fleet))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the fleet has %zu devices, so none has the index %zu",
                        smf_fleet_count(fleet), index);
    return smf_sized_write(device, smf_fleet_at(fleet, index), sizeof *device, "smf_device_properties",
                           error);
}

const smf_device_properties *smf_fleet_at(const smf_fleet *fleet, size_t index) {
    return &fleet->members[index].device;
}

const char *smf_fleet_name(const smf_fleet *fleet, size_t index) {
    return fleet->members[index].name;
}
