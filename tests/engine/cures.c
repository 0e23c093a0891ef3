/* Each alternative that a refusal offers is followed, on toy engines, and must make the engine run. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "support/support.h"
#include "support/toy_plan.h"
#include "target/cuda_version.h"

#include <smforge/config.h>

#include <stdlib.h>

/* The build and the machine, as far as a cure can change them. */
typedef struct situation {
    smf_compute_capability targets[2]; /* the second may be none */
    bool keeps_ptx;
    int nvrtc, min_driver, driver;
    smf_device_properties card;
} situation;

static smf_error error;

/* With min_driver, a build may take the last NVRTC of that major version. */
static int nvrtc_for(const situation *s, smf_compute_capability cc) {
    const smf_architecture *architecture = smf_architecture_find(cc);
    if (s->min_driver && smf_max(s->min_driver, architecture->min_driver) < 13000)
        return 12090;
    return s->nvrtc;
}

static bool can_be_built(const situation *s) {
    for (size_t i = 0; i < SMF_COUNT_OF(s->targets) && s->targets[i]; i++)
        if (nvrtc_for(s, s->targets[i]) < smf_architecture_find(s->targets[i])->min_nvrtc)
            return false;
    return true;
}

static smf_status check(const situation *s) {
    smf_compute_capability a = s->targets[0], b = s->targets[1];
    smf_plan *plan = !b ? TOY_PLAN(a) : a < b ? TOY_PLAN(a, b) : TOY_PLAN(b, a);
    for (smf_target_plan *target = plan->targets; target < plan->targets + plan->target_count; target++) {
        target->nvrtc_version = nvrtc_for(s, target->cc);
        target->keep_ptx = s->keeps_ptx;
        for (size_t i = 0; !s->keeps_ptx && i < target->kernel_count; i++)
            target->kernels[i].ptx = (smf_blob){0};
    }
    smf_device_properties card = s->card;
    smf_format(card.driver_version, sizeof card.driver_version, "%s", smf_cuda_version_text(s->driver).text);
    smf_engine *engine = toy_engine(plan);
    smf_status status = smf_engine_check(engine, &card, NULL, NULL, &error);
    smf_engine_close(engine);
    return status;
}

static bool read_version(const char *cure, const char *phrase, int *version) {
    const char *at = strstr(cure, phrase);
    if (at) {
        at += strlen(phrase);
        ASSERT_OK(
            smf_cuda_version_parse(test_text("%.*s", (int)strspn(at, "0123456789."), at), version, &error));
    }
    return at != NULL;
}

static situation following(situation s, const char *cure) {
    read_version(cure, "update the driver to CUDA ", &s.driver);
    read_version(cure, "data-centre card CUDA ", &s.driver);
    read_version(cure, "min_driver: ", &s.min_driver);
    read_version(cure, "NVRTC ", &s.nvrtc);
    s.keeps_ptx |= strstr(cure, "ptx: true") != NULL;
    if (strstr(cure, "add sm_"))
        s.targets[1] = (smf_compute_capability)strtol(strstr(cure, "add sm_") + strlen("add sm_"), NULL, 10);
    return s;
}

static size_t follow_every_cure(const situation *s) {
    if (!can_be_built(s) || check(s) == SMF_OK)
        return 0;
    const char *message = test_text("%s", error.message), *cures = strstr(message, "); ") + strlen("); ");
    const char *reasons = strstr(cures, " (sm_");
    cures = test_text("%.*s", (int)(reasons ? reasons - cures : (ptrdiff_t)strlen(cures)), cures);
    size_t count = 0;
    for (const char *cure = cures; cure; count++) {
        const char *next = strstr(cure, ", or ");
        situation cured = following(*s, next ? test_text("%.*s", (int)(next - cure), cure) : cure);
        cr_assert(can_be_built(&cured), "cure %zu cannot be built: %s", count + 1, message);
        cr_assert_eq(check(&cured), SMF_OK, "cure %zu of '%s' leads to: %s", count + 1, message,
                     error.message);
        cure = next ? next + strlen(", or ") : NULL;
    }
    return count;
}

static situation situation_of(smf_compute_capability target, int nvrtc, const char *card, int driver) {
    situation s = {{target}, true, nvrtc, .driver = driver, .card = smf_device_properties_default()};
    ASSERT_OK(smf_device_describe(card, &s.card, &error));
    return s;
}

Test(cures, every_alternative_works_when_it_is_followed) {
    static const smf_compute_capability targets[] = {SMF_CC_SM80, SMF_CC_SM89, SMF_CC_SM100};
    static const char *const cards[] = {"t4",   "a100", "orin",     "l4",   "h100",
                                        "b300", "thor", "rtx-5090", "vr200"};
    static const int nvrtcs[] = {12040, 12090, 13000, 13050}, drivers[] = {11040, 12020, 12080, 13000, 13040};
    size_t followed = 0;
    for (size_t t = 0; t < SMF_COUNT_OF(targets); t++)
        for (size_t c = 0; c < SMF_COUNT_OF(cards); c++)
            for (size_t n = 0; n < SMF_COUNT_OF(nvrtcs); n++)
                for (size_t d = 0; d < 2 * SMF_COUNT_OF(drivers); d++) {
                    situation s = situation_of(targets[t], nvrtcs[n], cards[c], drivers[d / 2]);
                    s.keeps_ptx = d % 2;
                    followed += follow_every_cure(&s);
                }
    cr_assert_gt(followed, 500);
}

static const char *refusal_of(int nvrtc, const char *card, int driver) {
    situation s = situation_of(SMF_CC_SM80, nvrtc, card, driver);
    cr_assert_eq(check(&s), SMF_ERROR_UNSUPPORTED);
    return error.message;
}

Test(cures, ptx_that_is_too_new_takes_a_target_or_an_older_nvrtc) {
    ASSERT_CONTAINS(refusal_of(13050, "h100", 13000),
                    "add sm_90 to targets and rebuild, or build with NVRTC 13.0");
    cr_assert_null(strstr(error.message, "min_driver"));
}

Test(cures, cuda_compat_is_offered_only_where_it_installs) {
    ASSERT_CONTAINS(refusal_of(13000, "a100", 12040), "cuda-compat-13-0");
    cr_assert_null(strstr(refusal_of(13000, "rtx-3090", 12040), "cuda-compat"), "not on a GeForce");
    cr_assert_null(strstr(refusal_of(13000, "a100", 12030), "cuda-compat"), "not on branch 545");
    cr_assert_null(strstr(refusal_of(13000, "b200", 12040), "cuda-compat"), "not where the card is unknown");
}
