// The settings of control.h, from the environment or from a call. No other file reads the environment.
#include "driver/state.h"

#include "internal/engines.h"

#include <errno.h>
#include <smforge/config.h>
#include <stdio.h>

enum {
    DEFAULT_DRIVER = 13000,
    LONGEST_DEVICE_NAME = 4096
};

#define BAD_SETTING(...) SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

// The next item of a list with commas, without spaces around it. False at the end.
static bool next_item(const char **list, sim_text *item) {
    *list += strspn(*list, ", ");
    *item = (sim_text){*list, (int)sim_min(strcspn(*list, ","), LONGEST_DEVICE_NAME)};
    *list += item->length;
    while (item->length > 0 && item->start[item->length - 1] == ' ') {
        item->length--;
    }
    return item->length > 0;
}

static bool read_number(const char **at, uint64_t largest, uint64_t *value) {
    if (**at < '0' || **at > '9') {
        return false;
    }
    char *end = NULL;
    errno = 0;
    *value = strtoull(*at, &end, 10);
    *at = end;
    return errno == 0 && *value <= largest;
}

static CUresult parse_devices(sim_devices *devices, const char *list, uint32_t sm_count) {
    for (sim_text item; next_item(&list, &item);) {
        char name[LONGEST_DEVICE_NAME + 1];
        (void)snprintf(name, sizeof name, "%.*s", SIM_TEXT_ARGUMENTS(item));
        if (devices->count == SIM_MAX_DEVICES) {
            return BAD_SETTING("the simulator has at most %d devices", SIM_MAX_DEVICES);
        }
        sim_device *device = SIM_APPEND(*devices);
        if (!device) {
            return SIM_OUT_OF_MEMORY();
        }
        smf_error error;
        device->properties = smf_device_properties_default();
        if (smf_device_describe(name, &device->properties, &error) != SMF_OK) {
            return BAD_SETTING("%s", error.message);
        }
        if (device->properties.backend != SMF_BACKEND_CUDA) {
            return BAD_SETTING("%s is not a GPU, so it cannot be simulated", name);
        }
        device->properties.sm_count = sm_count ? (int32_t)sm_count : device->properties.sm_count;
    }
    return CUDA_SUCCESS;
}

// failure = name ("#" number)? "=" number
static bool parse_failure(sim_text item, sim_failure *failure) {
    size_t length = strcspn(item.start, "#=,");
    const char *at = item.start + length;
    uint64_t code = 0;
    if (*at == '#' && (at++, !read_number(&at, UINT64_MAX, &failure->call) || failure->call == 0)) {
        return false;
    }
    if (*at != '=' || (at++, !read_number(&at, CUDA_ERROR_UNKNOWN, &code)) || code == 0 ||
        at != item.start + item.length) {
        return false;
    }
    failure->code = (CUresult)code;
    length = sim_min(length, strcspn(item.start, "_"));
    return strncmp(item.start, "cu", 2) == 0 &&
           snprintf(failure->name, sizeof failure->name, "%.*s", (int)length, item.start) < SIM_NAME_SIZE;
}

static CUresult parse_failures(sim_failures *failures, const char *list) {
    for (sim_text item; next_item(&list, &item);) {
        sim_failure *failure = SIM_APPEND(*failures);
        if (!failure) {
            return SIM_OUT_OF_MEMORY();
        }
        if (!parse_failure(item, failure)) {
            return BAD_SETTING("SMFORGE_SIM_FAIL: '%.*s' is not like cuInit=34 or cuMemAlloc#2=2",
                               SIM_TEXT_ARGUMENTS(item));
        }
        if (!sim_has_entry_point(failure->name)) {
            return BAD_SETTING("SMFORGE_SIM_FAIL: the simulator has no call %s", failure->name);
        }
    }
    return CUDA_SUCCESS;
}

static void remove_devices(void) {
    while (sim.objects) {
        sim_object_destroy(sim.objects);
    }
    free(sim.devices.items);
    sim.devices = (sim_devices){0};
}

static bool differs(const char *now, const char *wanted) {
    return !now || strcmp(now, wanted) != 0;
}

// The caller may still hold a text from get_settings, so one that has not changed stays where it is.
static void adopt_text(const char **text, char *wanted) {
    if (differs(*text, wanted)) {
        free((char *)*text);
        *text = wanted;
    } else {
        free(wanted);
    }
}

// Changes nothing unless both lists are good.
static CUresult replace_lists(const char *device_text, const char *failure_text, uint32_t sm_count) {
    if (sm_count > INT16_MAX) {
        return BAD_SETTING("the SM count is at most %d", INT16_MAX);
    }
    bool new_devices = differs(sim.settings.devices, device_text) || sm_count != sim.settings.sm_count;
    sim_devices devices = {0};
    sim_failures failures = {0};
    if (parse_failures(&failures, failure_text) != CUDA_SUCCESS ||
        parse_devices(&devices, new_devices ? device_text : "", sm_count) != CUDA_SUCCESS) {
        free(devices.items);
        free(failures.items);
        return sim.error.code;
    }
    if (new_devices) {
        remove_devices();
        sim.devices = devices;
    }
    if (failures.count > 0 || sim.failures.count > 0) {
        sim.call_counts.count = 0;
    }
    free(sim.failures.items);
    sim.failures = failures;
    return CUDA_SUCCESS;
}

// A card that came after the default driver gets the newest one.
static uint32_t default_driver(void) {
    for (size_t i = 0; i < sim.devices.count; i++) {
        const smf_architecture *serving =
            smf_architecture_serving(smf_device_cc(&sim.devices.items[i].properties));
        if (serving && serving->min_driver > DEFAULT_DRIVER) {
            return (uint32_t)smf_newest_driver();
        }
    }
    return DEFAULT_DRIVER;
}

static bool apply_settings(const smf_sim_settings *settings) {
    char *devices = strdup(settings->devices ? settings->devices : "");
    char *failures = strdup(settings->failures ? settings->failures : "");
    CUresult result =
        devices && failures ? replace_lists(devices, failures, settings->sm_count) : SIM_OUT_OF_MEMORY();
    if (result != CUDA_SUCCESS) {
        free(devices);
        free(failures);
        return false;
    }
    adopt_text(&sim.settings.devices, devices);
    adopt_text(&sim.settings.failures, failures);
    sim.settings.sm_count = settings->sm_count;
    sim.settings.seed = settings->seed;
    sim.settings.threads = settings->threads;
    sim.settings.quiet = settings->quiet;
    sim.settings.driver_version = settings->driver_version ? settings->driver_version : default_driver();
    sim.bad_environment.code = CUDA_SUCCESS;
    return true;
}

static uint64_t number_from(const char *variable, uint64_t largest) {
    const char *text = getenv(variable);
    const char *at = text;
    uint64_t value = 0;
    if (text && *text && (!read_number(&at, largest, &value) || *at)) {
        (void)BAD_SETTING("%s is '%s', not a whole number from 0 to %llu", variable, text,
                          (unsigned long long)largest);
    }
    return value;
}

static uint32_t version_from(const char *variable) {
    const char *text = getenv(variable);
    int version = 0;
    smf_error error;
    if (text && *text && smf_cuda_version_parse(text, &version, &error) != SMF_OK) {
        (void)BAD_SETTING("%s: %s", variable, error.message);
    }
    return (uint32_t)version;
}

void sim_read_environment(void) {
    sim.configured = true;
    sim.error.code = CUDA_SUCCESS;
    smf_sim_settings settings = {.devices = getenv("SMFORGE_SIM_DEVICES"),
                                 .failures = getenv("SMFORGE_SIM_FAIL")};
    settings.sm_count = (uint32_t)number_from("SMFORGE_SIM_SM_COUNT", INT16_MAX);
    settings.driver_version = version_from("SMFORGE_SIM_DRIVER_VERSION");
    settings.seed = number_from("SMFORGE_SIM_SEED", UINT64_MAX);
    settings.threads = (uint32_t)number_from("SMFORGE_SIM_THREADS", UINT32_MAX);
    settings.quiet = number_from("SMFORGE_SIM_QUIET", 1);
    if (sim.error.code == CUDA_SUCCESS && apply_settings(&settings)) {
        return;
    }
    sim.settings.driver_version = DEFAULT_DRIVER;
    sim.bad_environment.code = CUDA_SUCCESS;
    // A device's message alone names no variable, since a tool may have given that list.
    bool names_variable = strncmp(sim.error.message, "SMFORGE_SIM_", strlen("SMFORGE_SIM_")) == 0;
    sim_error_set(&sim.bad_environment, sim.error.code, "%s%s",
                  names_variable ? "" : "SMFORGE_SIM_DEVICES: ", sim.error.message);
}

void sim_forget_everything(void) {
    remove_devices();
    sim_log_clear();
    sim_pool_free(&sim.pool);
    free(sim.failures.items);
    free(sim.call_counts.items);
    free((char *)sim.settings.devices);
    free((char *)sim.settings.failures);
    uintptr_t handles_made = sim.handles_made;
    // The heap comes last and is empty by now; clearing it would touch half a megabyte.
    memset(&sim, 0, offsetof(sim_driver, heap));
    sim.handles_made = handles_made;
}

SIM_EXPORT void smf_sim_get_settings(smf_sim_settings *settings) {
    sim_lock();
    *settings = sim.settings;
    sim_unlock();
}

SIM_EXPORT bool smf_sim_configure(const smf_sim_settings *settings) {
    sim_lock();
    bool applied = apply_settings(settings);
    sim_unlock();
    return applied;
}

SIM_EXPORT void smf_sim_reset(void) {
    sim_lock();
    sim_forget_everything();
    sim_read_environment();
    sim_unlock();
}

SIM_EXPORT void smf_sim_sample_blocks(uint64_t limit) {
    sim_lock();
    sim.sample_limit = limit;
    sim_unlock();
}
