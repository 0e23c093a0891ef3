#include "simulator.h"

#include "internal/support.h"
#include "sim/driver_for.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

/* Gives -1 and sets errno if that fails. */
static int copy_to_memory(const char *path) {
    int original = open(path, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return -1;
    int copy = memfd_create("libsmforge-sim.so", MFD_CLOEXEC);
    ssize_t copied = -1;
    while (copy >= 0 && (copied = sendfile(copy, original, NULL, INT32_MAX / 2)) > 0)
        continue;
    int cause = errno;
    close(original);
    if (copy >= 0 && copied < 0)
        close(copy);
    errno = cause;
    return copied < 0 ? -1 : copy;
}

/* Like a driver, the library has one list of devices, and a kernel's fault sticks. A copy of it for each
 * context keeps them apart, also from a simulator that stands in as $SMFORGE_DRIVER. */
smf_status py_simulator_open(py_simulator *simulator, const char *library, const char *device,
                             const smf_engine *engine, smf_driver **driver, smf_error *error) {
    simulator->in_use = PyThread_allocate_lock();
    if (!simulator->in_use)
        return SMF_FAIL_MEMORY(error);
    simulator->file = copy_to_memory(library);
    if (simulator->file < 0)
        return SMF_FAIL(error, SMF_ERROR_DRIVER, "cannot read the simulator %s: %s; reinstall smforge",
                        library, strerror(errno));
    char path[32];
    smf_format(path, sizeof path, "/proc/self/fd/%d", simulator->file);
    simulator->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!simulator->library)
        close(simulator->file);
    if (!simulator->library || !smf_sim_control_load(simulator->library, &simulator->control))
        return SMF_FAIL(error, SMF_ERROR_DRIVER, "cannot load the simulator %s: %s", library, dlerror());

    smf_sim_settings settings;
    simulator->control.get_settings(&settings);
    settings.devices = device;
    settings.quiet = true;
    smf_sim_driver_for(smf_engine_plan(engine), &settings);
    if (!simulator->control.configure(&settings))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s", simulator->control.last_error());
    return smf_driver_open(path, driver, error);
}

void py_simulator_close(py_simulator *simulator) {
    if (simulator->in_use)
        PyThread_free_lock(simulator->in_use);
    if (simulator->library) {
        /* The loader knows the copy by its descriptor, so that stays open until now. */
        dlclose(simulator->library);
        close(simulator->file);
    }
    *simulator = (py_simulator){0};
}

void py_simulator_explain(const py_simulator *simulator, smf_error *error) {
    if (simulator->control.last_error && error->status == SMF_ERROR_DRIVER &&
        *simulator->control.last_error())
        smf_error_append(error, "; the simulator says: %s", simulator->control.last_error());
}
