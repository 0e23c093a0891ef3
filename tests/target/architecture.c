#include "target/architecture.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "support/support.h"
#include "support/table.h"
#include "target/cuda_version.h"

#include <smforge/config.h>

static smf_error error;

Test(architecture, the_table_agrees_with_nvidias_documents) {
    static const struct {
        const char *column;
        smf_feature feature;
    } features[] = {
        {"cp_async", SMF_FEATURE_CP_ASYNC}, {"bf16_mma", SMF_FEATURE_BF16_MMA},
        {"fp8_mma", SMF_FEATURE_FP8_MMA},   {"clusters", SMF_FEATURE_CLUSTERS},
        {"tma", SMF_FEATURE_TMA},           {"wgmma", SMF_FEATURE_WGMMA},
        {"tcgen05", SMF_FEATURE_TCGEN05},
    };
    size_t index = 0;
    for (table_row row = table_open("data/architectures.tsv"); table_next(&row); index++) {
        smf_compute_capability cc;
        ASSERT_OK(smf_compute_capability_parse(table_cell(&row, "cc"), &cc, &error));
        const smf_architecture *ours = smf_architecture_find(cc);
        cr_assert_eq(ours->max_threads_per_sm, table_number(&row, "max_threads_per_sm"));
        cr_assert_eq(ours->max_blocks_per_sm, table_number(&row, "max_blocks_per_sm"));
        cr_assert_eq(ours->registers_per_sm, table_number(&row, "regs_per_sm"));
        cr_assert_eq(ours->shared_per_sm, table_number(&row, "smem_per_sm"));
        cr_assert_eq(ours->shared_optin_per_block, table_number(&row, "smem_optin_per_block"));
        cr_assert_eq(ours->shared_reserved_per_block, table_number(&row, "smem_reserved_per_block"));
        for (size_t i = 0; i < SMF_COUNT_OF(features); i++)
            cr_assert_eq((ours->features & features[i].feature) != 0,
                         strcmp(table_cell(&row, features[i].column), "no") != 0, "%s on %s",
                         smf_feature_name(features[i].feature), ours->name);
    }
    cr_assert_eq(smf_compute_capability_at(index + 2), SMF_CC_NONE, "that table lacks only sm_88 and sm_107");
}

/* The figures are those of cuda::arch_traits in CCCL, as CUDA 13.5 ships it. */
Test(architecture, sm_88_and_sm_107_have_nvidias_limits) {
    const smf_architecture *sm88 = smf_architecture_find(SMF_CC_SM88),
                           *sm107 = smf_architecture_find(SMF_CC_SM107);
    cr_assert(sm88->max_threads_per_sm == 1536 && sm88->max_blocks_per_sm == 16);
    cr_assert_eq(sm88->shared_optin_per_block, 101376);
    cr_assert(sm107->max_threads_per_sm == 1024 && sm107->max_blocks_per_sm == 16);
    cr_assert_eq(sm107->shared_optin_per_block, 232448);
}

Test(architecture, each_typical_card_is_of_its_target) {
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        const smf_architecture *architecture = smf_architecture_find(smf_compute_capability_at(i));
        smf_device_properties card = smf_device_properties_default();
        ASSERT_OK(smf_device_describe(architecture->name, &card, &error));
        cr_assert_eq(smf_device_cc(&card), architecture->cc);
        cr_assert(card.has_tensor_cores && card.clock_khz > 0 && card.memory_bandwidth_bytes_per_second > 0);
        cr_assert(card.is_integrated || !architecture->is_tegra);
        cr_assert_gt(smf_driver_release(architecture->min_driver), 0);
    }
}

Test(architecture, an_unknown_one_is_served_by_portable_code_below_it) {
    cr_assert_null(smf_architecture_serving(70));
    cr_assert_eq(smf_architecture_serving(87)->cc, SMF_CC_SM87);
    cr_assert_eq(smf_architecture_serving(111)->cc, SMF_CC_SM107, "Tegra code is not for other cards");
    cr_assert_eq(smf_architecture_serving(91)->cc, SMF_CC_SM89, "sm_90a code runs nowhere else");
    cr_assert_eq(smf_architecture_serving(130)->cc, SMF_CC_SM121);
}

static bool has_tensor_cores(const char *name, int major, int minor) {
    smf_device_properties card = {.compute_capability_major = major, .compute_capability_minor = minor};
    smf_format(card.name, sizeof card.name, "%s", name);
    return smf_device_features(&card) & SMF_FEATURE_TENSOR_CORES;
}

Test(architecture, only_its_name_tells_that_a_turing_card_has_no_tensor_cores) {
    static const char *const without[] = {
        "NVIDIA GeForce GTX 1630",
        "GeForce GTX 1660 SUPER",
        "NVIDIA GeForce MX450",
        "NVIDIA T400 4GB",
        "NVIDIA T600",
        "Quadro T1000",
        "NVIDIA T1200 Laptop GPU",
        "Quadro T2000",
    };
    static const char *const with[] = {"Tesla T4",  "NVIDIA T4G",      "Tesla T40",
                                       "TITAN RTX", "Quadro RTX 4000", "NVIDIA GeForce RTX 2080 Ti"};
    for (size_t i = 0; i < SMF_COUNT_OF(without); i++)
        cr_assert_not(has_tensor_cores(without[i], 7, 5), "%s", without[i]);
    for (size_t i = 0; i < SMF_COUNT_OF(with); i++)
        cr_assert(has_tensor_cores(with[i], 7, 5), "%s", with[i]);
    cr_assert(has_tensor_cores("NVIDIA GeForce MX570", 8, 6));
    cr_assert(has_tensor_cores("Tesla V100", 7, 0));
    cr_assert_not(has_tensor_cores("Tesla P100", 6, 0));
}

Test(cuda_version, drivers_are_named_by_cuda_version_or_by_number) {
    static const struct {
        const char *text;
        int version;
    } cases[] = {
        {"13.0", 13000},    {"13", 13000},     {"12.4", 12040},       {"12.4.1", 12040}, {"12.10", 12100},
        {"580", 13000},     {"R570", 12080},   {"535.183.01", 12020}, {"552.22", 12040}, {"540.4.0", 12060},
        {"540.3.0", 12020}, {"539.19", 12020}, {"610.47", 13030},     {"616.92", 13040}, {"620.70.06", 13050},
    };
    int version = 0;
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        ASSERT_OK(smf_cuda_version_parse(cases[i].text, &version, &error));
        cr_assert_eq(version, cases[i].version, "%s gave %d", cases[i].text, version);
    }
    static const char *const wrong[] = {"", "new", "12,4", "12.", "1", "200", "12040", "-580", "1.2.3.4"};
    for (size_t i = 0; i < SMF_COUNT_OF(wrong); i++)
        ASSERT_FAILS(smf_cuda_version_parse(wrong[i], &version, &error), SMF_ERROR_INPUT, "such as 12.8");
    cr_assert_str_eq(smf_cuda_version_text(12080).text, "12.8");
}

Test(cuda_version, agrees_with_the_outside_table) {
    for (table_row row = table_open("fleet/drivers.tsv"); table_next(&row);) {
        const char *driver = table_cell(&row, "driver");
        int version = 0;
        ASSERT_OK(smf_cuda_version_parse(driver, &version, &error));
        cr_assert_str_eq(smf_cuda_version_text(version).text, table_cell(&row, "cuda"), "%s", driver);
        cr_assert_not(smf_driver_is_past_table(driver), "%s", driver);
    }
}
