#include "cli/fleet.h"

#include "base/text.h"
#include "config/catalogue.h"
#include "target/cuda_version.h"

#include <string.h>
#include <unistd.h>

typedef struct reader {
    smf_arena *arena;
    cli_fleet *fleet;
    smf_error *error;
} reader;

static smf_status add(const reader *in, const char *name, const char *mark, smf_device_properties device,
                      const char *driver) {
    if (driver && device.backend == SMF_BACKEND_CUDA) {
        int version = 0;
        SMF_TRY(smf_cuda_version_parse(driver, &version, in->error));
        smf_format(device.driver_version, sizeof device.driver_version, "%s",
                   smf_cuda_version_text(version).text);
    }
    /* What was saved may be about another engine or driver; smf_engine_check finds every reason anew. */
    device.unavailable_reason[0] = '\0';
    cli_fleet_device *devices =
        smf_arena_grow(in->arena, in->fleet->devices, in->fleet->count, sizeof *devices);
    if (!devices)
        return SMF_FAIL_MEMORY(in->error);
    devices[in->fleet->count++] =
        (cli_fleet_device){smf_arena_printf(in->arena, "%s%s", name, mark ? mark : ""), name, device};
    in->fleet->devices = devices;
    return SMF_OK;
}

static bool describe_saved(const reader *in, const char *path, int ordinal, smf_device_properties *device) {
    return smf_device_describe(smf_arena_printf(in->arena, "%s#%d", path, ordinal), device, NULL) == SMF_OK;
}

static smf_status read_entry(const reader *in, const char *entry, const char *driver) {
    const char *mark = access(entry, F_OK) == 0 ? NULL : strrchr(entry, '@'), *name = entry;
    if (mark) {
        name = smf_arena_printf(in->arena, "%.*s", (int)(mark - entry), entry);
        driver = mark + 1;
    }
    smf_device_properties device = smf_device_properties_default();
    if (smf_equal_ignoring_case(name, "cpu")) {
        SMF_TRY(smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &device, in->error));
    } else if (smf_is_probe_path(name) && describe_saved(in, name, 1, &device)) {
        for (int ordinal = 0; describe_saved(in, name, ordinal, &device); ordinal++)
            SMF_TRY(add(in, smf_arena_printf(in->arena, "%s#%d", name, ordinal), mark, device, driver));
        return SMF_OK;
    } else {
        SMF_TRY(smf_device_describe(name, &device, in->error));
    }
    return add(in, name, mark, device, driver);
}

smf_status cli_read_fleet(const cli_call *call, const char *list, smf_arena *arena, cli_fleet *fleet,
                          smf_error *error) {
    smf_strings entries = {0};
    SMF_TRY(cli_split_list("device", list, arena, &entries, error));
    const char *driver = cli_value(call, "driver");
    if (driver && entries.count == 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--driver applies to devices; name them with --device");
    reader in = {arena, fleet, error};
    for (size_t i = 0; i < entries.count; i++)
        SMF_TRY(read_entry(&in, entries.items[i], driver));
    return smf_arena_status(arena, error);
}
