/* Which of an engine's code runs on a device, and what to change if none does. */
#include "base/arithmetic.h"
#include "base/sized.h"
#include "base/text.h"
#include "device/requirements.h"
#include "engine/cure.h"
#include "engine/engine.h"
#include "target/cuda_version.h"

/* From worst to best. */
typedef enum match {
    NO_MATCH,
    BY_PTX,
    BY_COMPATIBLE_CUBIN,
    BY_EXACT_CUBIN,
} match;

typedef struct question {
    const smf_device_properties *device;
    smf_compute_capability cc;
    int driver; /* 0 if unknown, which passes for new enough */
    smf_bind_options options;
} question;

/* What holds for all kernels of a target together. */
typedef struct target_code {
    bool has_cubins, has_ptx, is_architecture_specific, is_family_specific;
    int64_t shared_bytes;
    int32_t threads;
} target_code;

const char *smf_code_form_name(smf_code_form form) {
    static const char *const names[] = {"none", "cubin", "ptx", "cpu"};
    return (unsigned)form <= SMF_CODE_CPU ? names[form] : "unknown";
}

int smf_driver_needed(const smf_target_plan *target, smf_code_form via) {
    return via == SMF_CODE_PTX ? target->nvrtc_version : target->nvrtc_version / 1000 * 1000;
}

static target_code code_of(const smf_target_plan *target) {
    target_code code = {.has_cubins = true, .has_ptx = true};
    for (size_t i = 0; i < target->kernel_count; i++) {
        const smf_kernel *kernel = &target->kernels[i];
        code.has_cubins &= kernel->cubin.bytes != NULL;
        code.has_ptx &= kernel->ptx.bytes != NULL;
        code.is_architecture_specific |= kernel->architecture_specific;
        code.is_family_specific |= kernel->family_specific;
        code.shared_bytes = smf_max(code.shared_bytes, smf_kernel_shared_bytes(kernel));
        code.threads = (int32_t)smf_max(code.threads, kernel->threads);
    }
    return code;
}

static bool architecture_fits(const question *q, smf_compute_capability cc, const target_code *code,
                              smf_text *why) {
    int64_t allowed = q->device->shared_memory_optin_bytes;
    if (allowed == 0)
        allowed = smf_architecture_serving(q->cc)->shared_optin_per_block;
    if (cc > q->cc)
        smf_text_append(why, "its code is newer than the card");
    else if (code->is_family_specific && !smf_cubin_carries_over(cc, q->cc))
        smf_text_append(why, "it uses instructions that only the family of sm_%d has", (int)cc);
    else if (code->is_family_specific && code->is_architecture_specific && cc != q->cc)
        smf_text_append(why, "its kernels run on sm_%d alone, and NVRTC %s is the first to serve its family",
                        (int)cc, smf_cuda_version_text(SMF_FIRST_NVRTC_WITH_FAMILIES).text);
    else if (code->is_architecture_specific && cc != q->cc)
        smf_text_append(why, "it uses instructions that only sm_%d has", (int)cc);
    else if (code->shared_bytes > allowed)
        smf_text_append(why, "it needs %lld B of shared memory, and the card allows %lld",
                        (long long)code->shared_bytes, (long long)allowed);
    else if (q->device->max_threads_per_block > 0 && code->threads > q->device->max_threads_per_block)
        smf_text_append(why, "it needs %d threads in a block, and the card allows %d", code->threads,
                        q->device->max_threads_per_block);
    else
        return true;
    return false;
}

static bool meets_requirements(const question *q, const smf_target_plan *target, smf_text *why) {
    for (size_t i = 0; i < target->kernel_count; i++) {
        const smf_kernel *kernel = &target->kernels[i];
        smf_error lack;
        if (kernel->custom.require &&
            smf_requirements_check(kernel->custom.require, q->device, &lack) != SMF_OK) {
            smf_text_append(why, "%s, which its kernel %s requires", lack.message, kernel->name);
            return false;
        }
    }
    return true;
}

/* NULL if the cubins run, given a new enough driver. */
static const char *cubin_obstacle(const question *q, smf_compute_capability cc, const target_code *code) {
    if (!code->has_cubins)
        return "it has no cubins";
    if (cc == q->cc)
        return NULL;
    if (cc / 10 != q->cc / 10)
        return "its cubins are for another major architecture";
    if (!smf_cubin_carries_over(cc, q->cc))
        return "cubins do not carry over between Tegra and other cards";
    return q->options.forbid_compatible_cubin ? "the bind options forbid a compatible cubin" : NULL;
}

static const char *ptx_obstacle(const question *q, const target_code *code) {
    if (q->options.forbid_ptx)
        return "the bind options forbid PTX";
    return code->has_ptx ? NULL : "it has no PTX (ptx: false)";
}

/* Notes in the refusal what would let this target run. */
static match match_target(const question *q, const smf_target_plan *target, smf_text *why,
                          smf_refusal *refusal) {
    target_code code = code_of(target);
    if (!architecture_fits(q, target->cc, &code, why) || !meets_requirements(q, target, why))
        return NO_MATCH;
    const char *no_cubin = cubin_obstacle(q, target->cc, &code), *no_ptx = ptx_obstacle(q, &code);
    if (no_cubin && no_ptx) {
        smf_text_append(why, "%s, and %s", no_cubin, no_ptx);
        refusal->is_forbidden |=
            code.has_ptx || (code.has_cubins && smf_cubin_carries_over(target->cc, q->cc));
        return NO_MATCH;
    }
    int needed = (int)smf_max(smf_driver_needed(target, no_cubin ? SMF_CODE_PTX : SMF_CODE_CUBIN),
                              smf_oldest_driver_for(q->cc));
    if (q->driver == 0 || q->driver >= needed)
        return no_cubin ? BY_PTX : target->cc == q->cc ? BY_EXACT_CUBIN : BY_COMPATIBLE_CUBIN;
    smf_text_append(why, "its %s from NVRTC %s, and the driver has CUDA %s",
                    no_cubin ? "PTX comes" : "cubins come", smf_cuda_version_text(target->nvrtc_version).text,
                    smf_cuda_version_text(q->driver).text);
    if (refusal->driver_needed == 0 || needed < refusal->driver_needed)
        refusal->driver_needed = needed;
    refusal->has_cubins |= !no_cubin;
    return NO_MATCH;
}

/* The cure stands before the reasons, which may be cut short. */
static smf_status refuse(const smf_plan *plan, const question *q, const smf_refusal *refusal,
                         const char *reasons, smf_error *error) {
    if (!error)
        return SMF_ERROR_UNSUPPORTED;
    char cure[sizeof error->message];
    smf_text cure_text = smf_text_over(cure, sizeof cure);
    smf_append_cure(&cure_text, plan, refusal);
    if (q->driver && q->driver < smf_architecture_serving(q->cc)->min_driver)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "a driver with CUDA %s is too old for %s (sm_%d); %s",
                        smf_cuda_version_text(q->driver).text, q->device->name, (int)q->cc, cure);
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "the engine has no code that runs on %s (sm_%d); %s (%s)",
                    q->device->name, (int)q->cc, cure, *reasons ? reasons : "it has no GPU target");
}

static smf_status choose_target(const smf_engine *engine, const question *q, smf_binding *binding,
                                smf_error *error) {
    const smf_plan *plan = smf_engine_plan(engine);
    char reasons[sizeof error->message];
    smf_text why = smf_text_over(reasons, sizeof reasons);
    match best = NO_MATCH;
    smf_refusal refusal = {
        .engine = engine, .device = q->device, .driver = q->driver, .options = &q->options};
    for (size_t i = 0; i < plan->target_count; i++) {
        const smf_target_plan *target = &plan->targets[i];
        if (q->options.target != SMF_CC_NONE && q->options.target != target->cc)
            continue;
        smf_text_append(&why, "%ssm_%d: ", why.length ? "; " : "", (int)target->cc);
        match found = match_target(q, target, &why, &refusal);
        if (found != NO_MATCH && found >= best) { /* of equals, the later is the nearer architecture */
            best = found;
            binding->target = target->cc;
            binding->via = found == BY_PTX ? SMF_CODE_PTX : SMF_CODE_CUBIN;
        }
    }
    return best != NO_MATCH ? SMF_OK : refuse(plan, q, &refusal, reasons, error);
}

static bool uses_tensor_cores(const smf_target_plan *target) {
    for (size_t i = 0; i < target->op_count; i++)
        if (smf_op_plan_uses_mma(&target->ops[i]))
            return true;
    return false;
}

static void write_warning(const question *q, const smf_target_plan *target, smf_binding *binding) {
    smf_text warning = smf_text_over(binding->warning, sizeof binding->warning);
    int cc = (int)target->cc, serving = (int)smf_architecture_serving(q->cc)->cc;
    bool is_second_best = cc != serving && serving == (int)q->cc && q->options.target == SMF_CC_NONE;
    if (!q->device->has_tensor_cores && uses_tensor_cores(target))
        smf_text_append(
            &warning,
            "%.200s has no tensor cores, so it emulates those of the sm_%d plan; an engine with a card "
            "of its kind in targets (gtx-1650, or a saved probe) is much faster",
            q->device->name, cc);
    else if (is_second_best && !binding->prefix_continuation_bit_exact &&
             smf_target_plan_is_bit_exact(target, target->cc))
        smf_text_append(
            &warning,
            "the sm_%d plan is not bit-exact on this card, whose tensor cores round otherwise; add "
            "sm_%d to targets",
            cc, serving);
    else if (is_second_best && binding->via == SMF_CODE_PTX)
        smf_text_append(
            &warning,
            "the driver must compile the PTX of sm_%d, whose plan is for another card; add sm_%d to "
            "targets",
            cc, serving);
}

static smf_status check_gpu(const smf_engine *engine, question *q, smf_binding *binding, smf_error *error) {
    q->cc = smf_device_cc(q->device);
    if (q->device->driver_version[0])
        SMF_TRY(smf_cuda_version_parse(q->device->driver_version, &q->driver, error));
    if (!smf_architecture_serving(q->cc))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "no target serves %s (sm_%d); use a card of sm_%d or later, or the CPU backend",
                        q->device->name, (int)q->cc, (int)smf_compute_capability_at(0));
    if (q->options.target == SMF_CC_CURRENT)
        q->options.target = q->cc;
    if (q->options.target != SMF_CC_NONE && !smf_engine_target(engine, q->options.target))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the engine has no target sm_%d; add it to targets and rebuild, or bind another",
                        (int)q->options.target);
    SMF_TRY(choose_target(engine, q, binding, error));
    const smf_target_plan *target = smf_engine_target(engine, binding->target);
    binding->prefix_continuation_bit_exact = smf_target_plan_is_bit_exact(target, q->cc);
    write_warning(q, target, binding);
    return SMF_OK;
}

static smf_status check_cpu(const smf_engine *engine, const question *q, smf_binding *binding,
                            smf_error *error) {
    if (q->options.target != SMF_CC_NONE)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the CPU backend cannot run a GPU target's code; leave the bind option target unset");
    binding->via = SMF_CODE_CPU;
    binding->prefix_continuation_bit_exact =
        smf_target_plan_is_bit_exact(smf_engine_target(engine, SMF_CC_NONE), SMF_CC_NONE);
    return SMF_OK;
}

static smf_status check_device(const smf_engine *engine, const smf_device_properties *given,
                               const smf_bind_options *options, smf_binding *binding, smf_error *error) {
    if (!engine || !given)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the engine or the device is NULL");
    smf_device_properties device;
    question q = {.device = &device};
    SMF_TRY(smf_sized_read(&device, sizeof device, given, "smf_device_properties", error));
    SMF_TRY(smf_sized_read(&q.options, sizeof q.options, options, "smf_bind_options", error));
    if (device.unavailable_reason[0])
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s", device.unavailable_reason);
    if (device.backend == SMF_BACKEND_CUDA)
        return check_gpu(engine, &q, binding, error);
    if (device.backend == SMF_BACKEND_CPU)
        return check_cpu(engine, &q, binding, error);
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                    "the device has no backend; take it from smf_device_probe or smf_select_device");
}

smf_status smf_engine_check(const smf_engine *engine, const smf_device_properties *device,
                            const smf_bind_options *options, smf_binding *binding, smf_error *error) {
    smf_binding found = {.struct_size = sizeof found};
    smf_status status = check_device(engine, device, options, &found, error);
    if (binding)
        SMF_TRY(smf_sized_write(binding, &found, sizeof found, "smf_binding", error));
    return status;
}
