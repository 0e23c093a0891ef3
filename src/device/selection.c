#include "device/survey.h"

#include "base/arithmetic.h"
#include "base/sized.h"
#include "target/fields.h"
#include "target/spelling.h"

typedef struct requirement {
    const char *name;
    smf_device_field asked;   /* in smf_selection_request */
    smf_device_field offered; /* in smf_capabilities; unset for gpu, which the backend answers */
} requirement;

#define ASKED(name) #name, SMF_DEVICE_FIELD(smf_selection_request, require_##name, BOOL)
#define OFFERED(member) SMF_DEVICE_FIELD(smf_capabilities, member, BOOL)

static const requirement requirements[] = {
    {ASKED(gpu), {0}},
    {ASKED(fp16), OFFERED(supports_fp16)},
    {ASKED(bf16), OFFERED(supports_bf16)},
    {ASKED(fp8), OFFERED(supports_fp8)},
    {ASKED(tensor_cores), OFFERED(tensor_cores)},
    {ASKED(unified_memory), OFFERED(unified_memory)},
    {ASKED(peer_access), OFFERED(peer_access)},
};

static const smf_backend backends_by_priority[] = {SMF_BACKEND_CUDA, SMF_BACKEND_CPU};

smf_selection_request smf_selection_request_any(void) {
    return (smf_selection_request){0};
}

smf_selection_request smf_selection_request_require_gpu(void) {
    return (smf_selection_request){.require_gpu = true};
}

smf_selection_request smf_selection_request_pinned(smf_backend backend) {
    return (smf_selection_request){.pin = backend};
}

static smf_status add_one(smf_selection_request *request, const char *name, smf_error *error) {
    smf_suggestion suggestion = {.word = name};
    char all[128];
    smf_text list = smf_text_over(all, sizeof all);
    for (size_t i = 0; i < SMF_COUNT_OF(requirements); i++) {
        const requirement *row = &requirements[i];
        if (smf_same_name(name, row->name) || smf_same_name(name, row->asked.name)) {
            smf_device_field_set_number(&row->asked, request, true);
            return SMF_OK;
        }
        smf_suggestion_offer(&suggestion, row->name);
        smf_text_append_item(&list, ", ", row->name);
    }
    smf_capability_flag flag;
    if (smf_capability_flag_parse(name, &flag, NULL) == SMF_OK) {
        request->require_flags = smf_capability_flags_with(request->require_flags, flag);
        return SMF_OK;
    }
    for (int i = 0; i < SMF_FLAG_COUNT; i++)
        smf_suggestion_offer(&suggestion, smf_capability_flag_name((smf_capability_flag)i));
    if (suggestion.best)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "unknown requirement '%s'; did you mean '%s'?", name,
                        suggestion.best);
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "unknown requirement '%s'; use %s, or a capability flag such as Float64", name, all);
}

smf_status smf_selection_request_add(smf_selection_request *request, const char *names, smf_error *error) {
    if (!request || !names)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_selection_request_add needs a request and names");
    smf_selection_request extended = *request;
    for (char name[64]; smf_next_word(&names, name, sizeof name);)
        SMF_TRY(add_one(&extended, name, error));
    *request = extended;
    return SMF_OK;
}

/* Returns the part of a request that the device does not meet. */
static smf_selection_request unmet_part(const smf_selection_request *request,
                                        const smf_device_properties *device) {
    smf_selection_request unmet = {
        .pin = request->pin == device->backend ? SMF_BACKEND_NONE : request->pin,
        .require_flags = smf_capability_flags_missing(device->flags, request->require_flags),
    };
    for (size_t i = 0; i < SMF_COUNT_OF(requirements); i++) {
        const requirement *row = &requirements[i];
        bool is_offered = row->offered.name ? smf_device_field_number(&row->offered, &device->capabilities)
                                            : device->backend == SMF_BACKEND_CUDA;
        smf_device_field_set_number(&row->asked, &unmet,
                                    smf_device_field_number(&row->asked, request) && !is_offered);
    }
    return unmet;
}

static bool asks_the_unknown(const smf_selection_request *request) {
    uint64_t unknown = request->require_flags >> SMF_FLAG_COUNT;
    for (size_t i = 0; i < SMF_COUNT_OF(request->reserved); i++)
        unknown |= request->reserved[i];
    return unknown != 0;
}

smf_status smf_selection_request_check(const smf_selection_request *request,
                                       const smf_device_properties *given, smf_error *error) {
    if (!request || !given)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_selection_request_check needs a request and a device");
    const smf_device_properties known = smf_known_properties(given), *device = &known;
    if (asks_the_unknown(request))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the request has a requirement that smforge %s does not know; start from "
                        "smf_selection_request_any, or upgrade the library",
                        SMF_VERSION);
    if (device->unavailable_reason[0])
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s", device->unavailable_reason);
    smf_selection_request unmet = unmet_part(request, device), nothing = smf_selection_request_any();
    if (smf_selection_request_equal(&unmet, &nothing))
        return SMF_OK;
    if (unmet.pin != SMF_BACKEND_NONE)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "the request is pinned to the %s backend",
                        smf_backend_name(unmet.pin));
    if (unmet.require_gpu)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "the request needs a GPU, and %s is not one",
                        device->name);
    char lacks[512];
    smf_selection_request_format(&unmet, lacks, sizeof lacks);
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s lacks %s", device->name, lacks);
}

bool smf_selection_request_is_satisfied_by(const smf_selection_request *request,
                                           const smf_device_properties *device) {
    return smf_selection_request_check(request, device, NULL) == SMF_OK;
}

bool smf_selection_request_equal(const smf_selection_request *a, const smf_selection_request *b) {
    if (!a || !b)
        return a == b;
    for (size_t i = 0; i < SMF_COUNT_OF(requirements); i++)
        if (smf_device_field_number(&requirements[i].asked, a) !=
            smf_device_field_number(&requirements[i].asked, b))
            return false;
    return a->pin == b->pin && a->require_flags == b->require_flags;
}

size_t smf_selection_request_format(const smf_selection_request *request, char *text, size_t size) {
    static const smf_selection_request any;
    smf_text out = smf_text_over(text, size);
    request = request ? request : &any;
    for (size_t i = 0; i < SMF_COUNT_OF(requirements); i++)
        if (smf_device_field_number(&requirements[i].asked, request))
            smf_text_append_item(&out, ", ", requirements[i].name);
    if (request->require_flags) {
        char flags[512];
        smf_capability_flags_format(request->require_flags, flags, sizeof flags);
        smf_text_append_item(&out, ", ", flags);
    }
    if (request->pin != SMF_BACKEND_NONE) {
        smf_text_append_item(&out, ", ", "pinned to ");
        smf_text_append(&out, "%s", smf_backend_name(request->pin));
    }
    if (out.length == 0)
        smf_text_append(&out, "any");
    return out.length;
}

static smf_status read_device(const smf_device_properties *devices, size_t index,
                              smf_device_properties *device, smf_error *error) {
    return smf_sized_read(device, sizeof *device, smf_sized_at(devices, index), "smf_device_properties",
                          error);
}

static void append_reason(const smf_selection_request *request, const smf_device_properties *device,
                          smf_error *error) {
    smf_error reason = {0};
    smf_selection_request_check(request, device, &reason);
    smf_error_append(error, "\n  %s", smf_backend_name(device->backend));
    if (device->backend == SMF_BACKEND_CUDA && device->ordinal >= 0)
        smf_error_append(error, ":%d", device->ordinal);
    smf_error_append(error, ": %s", reason.message);
}

smf_status smf_select_among(const smf_device_properties *devices, size_t count,
                            const smf_selection_request *request, size_t *index, smf_error *error) {
    if ((!devices && count > 0) || !request || !index)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_select_among needs devices, a request and a result");
    smf_device_properties device;
    for (size_t rank = 0; rank < SMF_COUNT_OF(backends_by_priority); rank++) {
        for (size_t i = 0; i < count; i++) {
            SMF_TRY(read_device(devices, i, &device, error));
            if (device.backend == backends_by_priority[rank] &&
                smf_selection_request_is_satisfied_by(request, &device)) {
                *index = i;
                return SMF_OK;
            }
        }
    }
    char asked[512];
    smf_selection_request_format(request, asked, sizeof asked);
    smf_error_set(error, SMF_ERROR_UNSUPPORTED, "no device meets the request (%s)", asked);
    for (size_t i = 0; i < count && read_device(devices, i, &device, NULL) == SMF_OK; i++)
        append_reason(request, &device, error);
    return SMF_ERROR_UNSUPPORTED;
}

smf_status smf_select_amended(smf_driver *driver, const smf_selection_request *request,
                              smf_amend_device *amend, const void *user, smf_device_properties *device,
                              smf_error *error) {
    smf_selection_request asked = request ? *request : smf_selection_request_any();
    smf_survey_kind kind = asked.pin == SMF_BACKEND_CPU ? SMF_SURVEY_CPU_ONLY : SMF_SURVEY_STAND_INS;
    smf_survey found;
    size_t index = 0;
    smf_status status = smf_survey_take(driver, kind, &found, error);
    for (size_t i = 0; amend && status == SMF_OK && i < found.count; i++)
        status = amend(&found.devices[i], user, error);
    if (status == SMF_OK)
        status = smf_select_among(found.devices, found.count, &asked, &index, error);
    if (status == SMF_OK)
        status =
            smf_sized_write(device, &found.devices[index], sizeof *device, "smf_device_properties", error);
    smf_survey_release(&found);
    return status;
}

smf_status smf_select_device(smf_driver *driver, const smf_selection_request *request,
                             smf_device_properties *device, smf_error *error) {
    return smf_select_amended(driver, request, NULL, NULL, device, error);
}
