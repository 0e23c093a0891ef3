/* Choosing a device that an engine runs on. */
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "device/survey.h"

#include <smforge/engine.h>

smf_status smf_engine_annotate_device(const smf_engine *engine, const smf_device_properties *probed,
                                      const smf_bind_options *options, smf_device_properties *annotated,
                                      smf_error *error) {
    smf_binding binding = {.struct_size = sizeof binding};
    smf_error why = {0};
    smf_status status = smf_engine_check(engine, probed, options, &binding, &why);
    if (status != SMF_OK && status != SMF_ERROR_UNSUPPORTED)
        return SMF_FAIL(error, status, "%s", why.message);
    smf_device_properties device;
    SMF_TRY(smf_sized_read(&device, sizeof device, probed, "smf_device_properties", error));
    smf_format(device.unavailable_reason, sizeof device.unavailable_reason, "%s", why.message);
    device.prefix_continuation_bit_exact = binding.prefix_continuation_bit_exact;
    return smf_sized_write(annotated, &device, sizeof device, "smf_device_properties", error);
}

typedef struct wanted_binding {
    const smf_engine *engine;
    const smf_bind_options *options;
} wanted_binding;

static smf_status annotate(smf_device_properties *device, const void *user, smf_error *error) {
    const wanted_binding *wanted = user;
    return smf_engine_annotate_device(wanted->engine, device, wanted->options, device, error);
}

smf_status smf_engine_select_device(const smf_engine *engine, smf_driver *driver,
                                    const smf_selection_request *request, const smf_bind_options *options,
                                    smf_device_properties *device, smf_error *error) {
    return smf_select_amended(driver, request, annotate, &(wanted_binding){engine, options}, device, error);
}
