/* diff without devices, against diff for each card and driver in turn. */
#include "cli/commands.h"

#include "base/arithmetic.h"
#include "engine/engine.h"

#include <smforge/smforge.h>

static smf_error error;
static smf_engine *whole;

static void build_whole(void) {
    scratch_file("p.yaml",
                 "targets: [75, 80, 89, 120]\ntokens: 8\nops: [{name: g, gemm: {n: 64, k: 512}}]\n");
    output_of("smforge build p.yaml -o whole");
    ASSERT_OK(smf_engine_open(scratch_path("whole"), &whole, &error));
}

static void close_whole(void) {
    smf_engine_close(whole);
}

TestSuite(diff_drivers, .init = build_whole, .fini = close_whole);

/* For each of the four targets, the NVRTC that is said to have built it, or 0 to leave it out. */
typedef struct versions {
    int of[4];
} versions;

static smf_engine *built_by(versions nvrtc) {
    smf_plan plan = *smf_engine_plan(whole);
    smf_target_plan targets[SMF_COUNT_OF(nvrtc.of)];
    size_t count = 0;
    for (size_t i = 0; i < SMF_COUNT_OF(targets); i++) {
        targets[count] = plan.targets[i];
        targets[count].nvrtc_version = nvrtc.of[i];
        count += nvrtc.of[i] != 0;
    }
    plan.targets = targets;
    plan.target_count = count;
    smf_engine *engine = NULL;
    ASSERT_OK(smf_engine_from_plan(&plan, &engine, &error));
    return engine;
}

static void save(versions nvrtc, const char *name) {
    smf_engine *engine = built_by(nvrtc);
    ASSERT_OK(smf_engine_save(engine, scratch_path(name), &error));
    smf_engine_close(engine);
}

Test(diff_drivers, a_newer_nvrtc_loses_the_older_drivers) {
    save((versions){{12090}}, "old");
    save((versions){{13000}}, "new");
    assert_refused("smforge diff old new --fail-on breaking", 1, "breaking");
    output_of("smforge diff new old --fail-on numerics,breaking");
    ASSERT_CONTAINS(output_of("smforge diff old new --fail-on numerics"),
                    "with drivers before 580 (CUDA 13.0)");

    const char *report = output_of("smforge diff old new --json");
    cr_assert_str_eq(json_at(report, "/changes/1/device"), "t4@12.0");
    cr_assert_str_eq(json_at(report, "/changes/1/group"), "0");
    cr_assert_str_eq(json_at(report, "/groups/0/before_driver"), "13.0");
    ASSERT_CONTAINS(json_at(report, "/groups/0/devices"), "gtx-1650");
    output_of("smforge check old --device t4@12.0 && ! smforge check new --device t4@12.0");
}

static smf_fleet *every_card_and_driver(void) {
    static const char *const drivers[] = {"12.0", "12.2", "12.4", "12.6", "12.8",
                                          "12.9", "13.0", "13.1", "13.9"};
    smf_fleet *fleet = NULL;
    ASSERT_OK(smf_fleet_create(&fleet, &error));
    for (size_t i = 0; smf_catalogue_name(i); i++)
        for (size_t d = 0; d < SMF_COUNT_OF(drivers); d++)
            ASSERT_OK(smf_fleet_add(fleet, smf_catalogue_name(i), drivers[d], &error));
    return fleet;
}

Test(diff_drivers, the_verdict_is_that_of_every_card_on_every_driver) {
    static const versions builds[] = {
        {{12040}},
        {{12090}},
        {{13000}},
        {{13090}},
        {{12040, 13000}},
        {{12040, 12040}},
        {{0, 12040, 13000}},
        {{0, 12040, 0, 12080}},
        {{0, 12040, 0, 12090}},
    };
    smf_fleet *fleet = every_card_and_driver();
    size_t verdicts[2][2] = {{0}};
    for (size_t i = 0; i < SMF_COUNT_OF(builds) * SMF_COUNT_OF(builds); i++) {
        smf_engine *before = built_by(builds[i / SMF_COUNT_OF(builds)]),
                   *after = built_by(builds[i % SMF_COUNT_OF(builds)]);
        smf_diff_summary grouped = {.struct_size = sizeof grouped}, one_by_one = grouped;
        ASSERT_OK(smf_engine_diff(before, after, NULL, &grouped, NULL, &error));
        ASSERT_OK(smf_engine_diff(before, after, fleet, &one_by_one, NULL, &error));
        cr_assert_eq(grouped.numerics_changed, one_by_one.numerics_changed, "pair %zu", i);
        cr_assert_eq(grouped.breaking, one_by_one.breaking, "pair %zu", i);
        verdicts[grouped.numerics_changed][grouped.breaking]++;
        smf_engine_close(before);
        smf_engine_close(after);
    }
    cr_assert(verdicts[0][0] > SMF_COUNT_OF(builds) && verdicts[0][1] && verdicts[1][0] && verdicts[1][1]);
    smf_fleet_destroy(fleet);
}
