#include "cli/simulator.h"

#include "internal/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

smf_status cli_simulator_path(char *path, size_t size, smf_error *error) {
    static const char *const folders[] = {"", SMF_LIBRARY_FOLDER};
    char program[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    for (size_t i = 0; slash && i < SMF_COUNT_OF(folders); i++) {
        smf_format(path, size, "%.*s%slibsmforge-sim.so", (int)(slash + 1 - program), program, folders[i]);
        if (access(path, R_OK) == 0)
            return SMF_OK;
    }
    return SMF_FAIL(error, SMF_ERROR_DRIVER,
                    "libsmforge-sim.so is not beside %s; build the target smforge-sim, or copy it there",
                    program);
}

/* The driver API can refuse a bad name only with a code, so check the names here and give a full message. */
static smf_status check_device_names(const char *list, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_strings names = {0};
    smf_status status = smf_strings_split(&names, &arena, list, error);
    for (size_t i = 0; status == SMF_OK && i < names.count; i++) {
        smf_device_properties device = smf_device_properties_default();
        status = smf_device_describe(names.items[i], &device, error);
        if (status != SMF_OK && strchr(names.items[i], '@'))
            smf_error_append(
                error, ". Simulated devices share one driver, whose version SMFORGE_SIM_DRIVER_VERSION sets");
    }
    return status;
}

smf_status cli_use_simulator(const char *devices, smf_error *error) {
    char path[PATH_MAX];
    SMF_TRY(smf_prefix_failure(check_device_names(devices, error), error, "--sim: "));
    SMF_TRY(cli_simulator_path(path, sizeof path, error));
    if (setenv("SMFORGE_DRIVER", path, 1) != 0 || setenv("SMFORGE_SIM_DEVICES", devices, 1) != 0)
        return SMF_FAIL_MEMORY(error);
    return SMF_OK;
}
