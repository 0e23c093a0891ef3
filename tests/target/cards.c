/* Cards by the names that tools and people give them. */
#include "base/arithmetic.h"
#include "support/support.h"
#include "support/table.h"
#include "target/architecture.h"
#include "target/cards/card.h"

#include <smforge/config.h>

static smf_error error;

static smf_card found(const char *name) {
    smf_card card;
    cr_assert_eq(smf_card_find(name, (smf_card_hint){0}, &card), SMF_CARD_FOUND, "%s: %s", name, card.remark);
    return card;
}

static smf_device_properties properties_of(const char *name) {
    smf_card card = found(name);
    return smf_card_properties(&card);
}

static const char *refusal_of(const char *name) {
    smf_device_properties device = smf_device_properties_default();
    cr_assert_eq(smf_device_describe(name, &device, &error), SMF_ERROR_INPUT, "%s is %s", name, device.name);
    return error.message;
}

Test(cards, agree_with_the_outside_table) {
    for (table_row row = table_open("fleet/cards.tsv"); table_next(&row);) {
        const char *name = table_cell(&row, "name");
        smf_device_properties gpu = properties_of(name);
        cr_assert_str_eq(test_text("%d.%d", gpu.compute_capability_major, gpu.compute_capability_minor),
                         table_cell(&row, "cc"), "%s", name);
        cr_assert_eq(gpu.has_tensor_cores, strcmp(table_cell(&row, "tensor_cores"), "yes") == 0, "%s", name);
        if (*table_cell(&row, "sm_count"))
            cr_assert_eq(gpu.sm_count, table_number(&row, "sm_count"), "%s", name);
    }
}

Test(cards, each_key_means_its_own_row_and_each_probe_finds_its_rate) {
    for (const smf_product *product = smf_products; product < smf_products + smf_product_count; product++) {
        cr_assert_str_eq(found(product->key).product->key, product->key);
        smf_device_properties gpu = properties_of(product->key);
        cr_assert_eq(gpu.has_tensor_cores, product->mma_flops > 0, "%s", product->key);
        cr_assert_eq(smf_device_mma_flops(&gpu), product->mma_flops, "%s", product->key);
        cr_assert_gt(gpu.memory_bandwidth_bytes_per_second, 0, "%s", product->key);
    }
}

Test(cards, each_reported_name_has_its_compute_capability) {
    for (const smf_product *product = smf_products; product < smf_products + smf_product_count; product++)
        cr_assert_eq(found(product->name).product->cc, product->cc, "%s", product->name);
}

Test(cards, spellings_of_one_product_agree) {
    static const char *const cases[][2] = {
        {"NVIDIA-H100-PCIe-SHARED", "h100-pcie"},
        {"gpu_8x_h100_sxm5", "h100"},
        {"H100:8", "h100"},
        {"4 \xC3\x97 H100 NVL", "h100-nvl"},
        {"NVIDIAH10080GBHBM3", "h100"},
        {"H 100", "h100"},
        {"NVIDIA_TESLA_A100", "a100"},
        {"a100-80", "a100-80gb"},
        {"A100 80 GB PCI-E", "a100-80gb-pcie"},
        {"NVIDIA Ampere A100 SXM4 40GB", "a100-sxm"},
        {"nvidia-l4-vws", "l4"},
        {"L40", "l40"},
        {"L40 S", "l40s"},
        {"NVIDIA\xC2\xAE L40S\xE2\x84\xA2", "l40s"},
        {"A6000", "rtx-a6000"},
        {"RTX6000Ada", "rtx-6000-ada"},
        {"Quadro-RTX-6000-SHARED", "quadro-rtx-6000"},
        {"RTX 6000 Pro Max-Q", "rtx-pro-6000-max-q"},
        {"RTX 3090 FE", "rtx-3090"},
        {"RTX 3050 4GB", "rtx-3050-laptop"},
        {"Tesla a100-mig-1g", "a100-mig-1g"},
        {"4090", "rtx-4090"},
        {"RTX4090D", "rtx-4090-d"},
        {"RTX 4090 Mobile", "rtx-4090-laptop"},
        {"RTX 3080 Max-Q", "rtx-3080-laptop"},
        {"GeForce RTX 3050Ti", "rtx-3050-ti-laptop"},
        {"rtx 4070 super ti", "rtx-4070-ti-super"},
        {"RTX 3080 12G", "rtx-3080-12gb"},
        {"NVIDIA H20-3e", "h20-3e"},
        {"GB200 NVL72", "gb200"},
        {"DGX Spark", "gb10"},
        {"Jetson Nano 4GB", "jetson-nano"},
        {"NVIDIA Jetson Orin Nano Developer Kit", "orin-nano-8gb"},
        {"Jetson AGX Thor", "thor"},
        {"gpu:a100:4(S:0-1)", "a100"},
        {"gres:gpu:h100:8(IDX:0,2-7)", "h100"},
        {"H100x8", "h100"},
        {"L40Sx4", "l40s"},
        {"H100 NVL \xC3\x97 2", "h100-nvl"},
        {"A100X 80GB", "a100x"},
        {"8GB Jetson TX2", "jetson-tx2"},
        {"RTX A6000 Ada", "rtx-6000-ada"},
        {"A4000 Ada", "rtx-4000-ada"},
        {"A100/40GB", "a100"},
        {"A100/PCIe/80GB", "a100-80gb-pcie"},
        {"4070S", "rtx-4070-super"},
        {"4070TiS", "rtx-4070-ti-super"},
        {"RTX 4090M", "rtx-4090-laptop"},
        {"H100 80GB HBM2e", "h100-pcie"},
        {"H100 HBM2e", "h100-pcie"},
        {"H100 PCIe HBM3", "h100-pcie"},
        {"GH200 HBM3e", "gh200-144gb"},
        {"RTX 6000 96GB", "rtx-pro-6000"},
        {"Quadro RTX 5000 16GB", "quadro-rtx-5000"},
        {"GRID RTX6000P-24Q", "quadro-rtx-6000"},
        {"GRID RTX6000-4Q", "quadro-rtx-6000"},
        {"NVIDIA RTX6000-Ada-48Q", "rtx-6000-ada"},
        {"GRID A100DX-80C", "a100-80gb"},
        {"NVIDIA H100-80C", "h100-pcie"},
        {"NVIDIA H100XM-80C", "h100"},
        {"NVIDIA RTX Pro 6000 Blackwell DC-48Q", "rtx-pro-6000"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        cr_assert_str_eq(found(cases[i][0]).product->key, cases[i][1], "%s is %s", cases[i][0],
                         found(cases[i][0]).product->key);
}

Test(cards, a_slice_has_its_own_sms_and_its_share_of_the_bandwidth) {
    static const struct {
        const char *name, *whole;
        int sm_count, eighths;
    } cases[] = {
        {"NVIDIA-A100-SXM4-80GB-MIG-3g.40gb", "a100-80gb", 42, 4},
        {"a100_1g.5gb", "a100", 14, 1},
        {"NVIDIA A30 MIG 2g.12gb", "a30", 28, 4},
        {"NVIDIA H100 80GB HBM3 MIG 1g.20gb", "h100", 26, 2},
        {"NVIDIA H100 PCIe MIG 3g.40gb", "h100-pcie", 46, 4},
        {"NVIDIA B200 MIG 1g.23gb+me", "b200", 18, 1},
        {"RTX PRO 6000 MIG 1g.24gb+gfx", "rtx-pro-6000", 46, 2},
        {"A100 MIG 1c.3g.20gb", "a100", 14, 4},
        {"GRID A100D-2-20C", "a100-80gb-pcie", 28, 2},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_device_properties slice = properties_of(cases[i].name), whole = properties_of(cases[i].whole);
        cr_assert_eq(slice.sm_count, cases[i].sm_count, "%s", cases[i].name);
        cr_assert_eq(slice.memory_bandwidth_bytes_per_second,
                     whole.memory_bandwidth_bytes_per_second / 8 * (uint64_t)cases[i].eighths, "%s",
                     cases[i].name);
        cr_assert_eq(properties_of(slice.name).sm_count, slice.sm_count, "%s", slice.name);
    }
    ASSERT_CONTAINS(refusal_of("L4 MIG 1g.5gb"), "name the whole card");
}

Test(cards, every_slice_that_a_refusal_lists_exists) {
    for (const smf_product *product = smf_products; product < smf_products + smf_product_count; product++) {
        if (product->mig == SMF_MIG_NONE)
            continue;
        const char *list =
            test_text("%s", strstr(refusal_of(test_text("%s MIG 5g.9gb", product->key)), " are "));
        for (const char *slice = list + strlen(" are"); slice; slice = strchr(slice + 1, ' '))
            found(test_text("%s MIG %.*s", product->key, (int)strcspn(slice, ","), slice));
    }
}

/* The ratings are NVIDIA's, dense and with f32 sums. */
Test(cards, tensor_rates_are_near_the_ratings) {
    static const struct {
        const char *name;
        double teraflops;
    } cases[] = {{"t4", 65},   {"a100", 312}, {"a10", 125},   {"a10g", 70},      {"l4", 121},
                 {"l40", 181}, {"l40s", 362}, {"l20", 119.5}, {"rtx-4090", 165}, {"rtx-5090", 209.5}};
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_device_properties gpu = properties_of(cases[i].name);
        double rate = 1e-9 * smf_device_mma_flops(&gpu) * gpu.sm_count * gpu.clock_khz;
        cr_assert_float_eq(rate / cases[i].teraflops, 1, 0.01, "%s has %g", cases[i].name, rate);
    }
}

Test(cards, what_a_name_leaves_open_is_said) {
    ASSERT_CONTAINS(found("Orin").remark, "8 SMs are assumed, and cards of this name have 4 to 16");
    ASSERT_CONTAINS(found("NVIDIA GeForce RTX 3080").remark, "68 to 70");
    ASSERT_CONTAINS(found("RTX 4090 48GB").remark, "no version with 48 GB");
    ASSERT_CONTAINS(found("NVIDIA A10-24Q").remark, "vGPU");
    ASSERT_CONTAINS(found("NVIDIA H20 MIG 1g.12gb").remark, "assumed");
    ASSERT_CONTAINS(found("H100 80GB").remark, "114 to 132");
    ASSERT_CONTAINS(found("H200 HBM2e").remark, "type of memory");
    static const char *const clear[] = {
        "Jetson AGX Orin 64GB",  "RTX 3080 10GB",   "h100",         "NVIDIA L4",
        "NVIDIA H100 80GB HBM3", "H100 80GB HBM2e", "H100 SXM 80GB"};
    for (size_t i = 0; i < SMF_COUNT_OF(clear); i++)
        cr_assert_str_empty(found(clear[i]).remark, "%s", clear[i]);
}

Test(cards, a_name_of_several_generations_is_not_guessed) {
    ASSERT_CONTAINS(
        refusal_of("RTX 6000"),
        "quadro-rtx-6000 (sm_75), rtx-a6000 (sm_86), rtx-6000-ada (sm_89), rtx-pro-6000 (sm_120)");
    ASSERT_CONTAINS(refusal_of("RTX 6000 48GB"), "rtx-a6000 (sm_86), rtx-6000-ada (sm_89)");
    ASSERT_CONTAINS(refusal_of("NVIDIA RTX6000-48Q"), "rtx-a6000 (sm_86), rtx-6000-ada (sm_89)");
    ASSERT_CONTAINS(refusal_of("RTX 4000 16GB"), "rtx-a4000 (sm_86)");
    ASSERT_CONTAINS(refusal_of("RTX 5000 24GB"), "rtx-a5000 (sm_86)");
    smf_card card;
    cr_assert_eq(smf_card_find("RTX 6000", (smf_card_hint){.cc = 89}, &card), SMF_CARD_FOUND);
    cr_assert_str_eq(card.product->key, "rtx-6000-ada");
    cr_assert_eq(smf_card_find("RTX 6000 48GB", (smf_card_hint){.cc = 86}, &card), SMF_CARD_FOUND);
    cr_assert_str_eq(card.product->key, "rtx-a6000");
}

Test(cards, no_card_of_another_compute_capability_is_suggested) {
    static const char *const unknown[] = {
        "rtx-6090", "rtx-4040",       "gb400",         "h300",     "gb100",  "l50",        "rtx-450",
        "t5",       "RTX 4000 Rubin", "RTX A5500 Ada", "RTX 5800", "RTX 40", "Quadro 2000"};
    for (size_t i = 0; i < SMF_COUNT_OF(unknown); i++)
        cr_assert_null(strstr(refusal_of(unknown[i]), "did you mean"), "%s", error.message);
    ASSERT_CONTAINS(refusal_of("Jetson Nano Super"), "did you mean 'orin-nano-super'");
    ASSERT_CONTAINS(refusal_of("Jetson Nano 8GB"), "did you mean 'orin-nano-8gb'");
    ASSERT_CONTAINS(refusal_of("RTX 5500"), "did you mean 'rtx-a5500'");
    ASSERT_CONTAINS(refusal_of("rxt-4060"), "did you mean 'rtx-4060'");
    ASSERT_CONTAINS(refusal_of("GTX 3060"), "did you mean 'rtx-3060'");
    ASSERT_CONTAINS(refusal_of("rtx-390"), "did you mean 'rtx-3090'");
    ASSERT_CONTAINS(refusal_of("rtx-3091"), "did you mean 'rtx-3090'");
    ASSERT_CONTAINS(refusal_of("bg200"), "did you mean 'gb200'");
    ASSERT_CONTAINS(refusal_of("orim"), "did you mean 'orin'");
}
