/* The laws of laws.h over seeded samples. SMF_PLAN_SEEDS=N or FIRST-LAST takes the place of a test's seeds:
 *     SMF_PLAN_SEEDS=1-100000 build/tests/test-plan --filter 'properties/of_any_plan' */
#include "plan/laws.h"

#include "config/limits.h"

#include <smforge/builder.h>

#include <cuda.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const sample_bounds up_to_the_limits = {SMF_LIMIT_WIDTH,  SMF_LIMIT_HEADS,   SMF_LIMIT_HEAD_DIM,
                                               SMF_LIMIT_TOKENS, SMF_LIMIT_CONTEXT, .ops = 4,
                                               .models = true};
static const sample_bounds one_op = {SMF_LIMIT_WIDTH,      SMF_LIMIT_HEADS,   SMF_LIMIT_HEAD_DIM,
                                     SMF_LIMIT_TOKENS,     SMF_LIMIT_CONTEXT, .ops = 1,
                                     .nvrtc = CUDA_VERSION};
static const sample_bounds simulated = {.width = 4096,
                                        .heads = 80,
                                        .head_dim = 320,
                                        .tokens = 400,
                                        .context = 1500,
                                        .ops = 1,
                                        .nvrtc = CUDA_VERSION};

/* Lists of laws end with NULL. */
static plan_law *const of_plans[] = {routes_cover_each_row_count_once,
                                     every_variant_is_routed_or_has_a_reason,
                                     kernels_fit_the_device,
                                     tensor_cores_are_used_where_they_can_be,
                                     the_flag_agrees_with_the_signatures,
                                     only_the_work_sets_the_bits,
                                     planning_again_gives_the_same,
                                     valid_calls_launch_legally,
                                     NULL};
static plan_law *const of_code[] = {it_compiles_within_the_device, NULL};
static plan_law *const of_results[] = {it_passes_verify, NULL};

static smf_status check_sample(const sample *drawn, plan_law *const *laws, bool *is_planned,
                               smf_error *error) {
    smf_plan *plan = NULL;
    smf_error refusal;
    *is_planned = sample_plan(drawn, SMF_PLAN_BEST, &plan, &refusal) == SMF_OK;
    smf_status status = *is_planned ? SMF_OK : the_refusal_is_justified(drawn, &refusal, error);
    for (; *is_planned && status == SMF_OK && *laws; laws++)
        status = (*laws)(drawn, plan, error);
    smf_plan_destroy(plan);
    return status;
}

static void report_failure(const sample *drawn, const char *message) {
    const char *folder = test_text("%s/tests/failed-plan-%" PRIu64, SMF_BINARY_DIR, drawn->seed);
    scratch_file("profile.yaml", sample_profile(drawn));
    run_command("mkdir -p '%s' && cp -- * '%s'", folder, folder);
    cr_expect_fail("SMF_PLAN_SEEDS=%" PRIu64 ": %s\nfor %s/profile.yaml:\n%s", drawn->seed, message, folder,
                   sample_profile(drawn));
}

static void sweep(plan_law *const *laws, const sample_bounds *bounds, uint64_t first, uint64_t last) {
    const char *given = getenv("SMF_PLAN_SEEDS");
    int numbers = given ? sscanf(given, "%" SCNu64 "-%" SCNu64, &first, &last) : 2;
    last = numbers == 1 ? first : last;
    cr_assert(numbers > 0 && first <= last, "SMF_PLAN_SEEDS must be a number, or a range such as 1-1000");
    uint64_t planned = 0;
    for (uint64_t seed = first; seed <= last; seed++) {
        smf_error error;
        bool is_planned = false;
        sample drawn = sample_draw(seed, bounds);
        if (check_sample(&drawn, laws, &is_planned, &error) != SMF_OK)
            report_failure(&drawn, error.message);
        planned += is_planned;
    }
    cr_assert(given || 4 * planned >= 3 * (last - first + 1), "only %" PRIu64 " samples had a plan", planned);
}

Test(properties, of_any_plan) {
    sweep(of_plans, &up_to_the_limits, 1, 200);
}

Test(properties, of_compiled_plans) {
    sweep(of_code, &one_op, 1, 3);
}

Test(slow_properties, of_any_plan) {
    sweep(of_plans, &up_to_the_limits, 201, 1500);
}

Test(slow_properties, of_compiled_plans) {
    sweep(of_code, &one_op, 4, 33);
}

Test(slow_properties, of_simulated_plans) {
    sweep(of_results, &simulated, 1, 8);
}

/* Found by a wider sweep: the largest plain tile spilled there. */
Test(properties, of_plain_tiles_on_sm_100) {
    smf_error error;
    bool is_planned = false;
    sample drawn = {.target = "b200",
                    .device = smf_device_properties_default(),
                    .limits = "",
                    .exclude = {"*_8x16x*", "*_32x32x*"},
                    .work = "ops: [{name: op, gemm: {n: 4096, k: 4096, dtype: f32}}]\n"};
    ASSERT_OK(smf_device_describe(drawn.target, &drawn.device, &error));
    ASSERT_OK(check_sample(&drawn, of_code, &is_planned, &error));
    cr_assert(is_planned);
}
