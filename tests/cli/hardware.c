/* What check says of the code that has run on a real card. */
#include "cli/commands.h"

#include "engine/hardware.h"

#define STORED SMF_SOURCE_DIR "/tests/release/0.1.0/stored.engine"

/* The kernel's entry for the first device, as "CARD/FORM". */
static const char *run_of(const char *report, const char *kernel) {
    for (int i = 0;; i++) {
        const char *entry = test_text("/devices/0/kernels/%d", i);
        if (strcmp(json_at(report, test_text("%s/name", entry)), kernel) == 0)
            return test_text("%s/%s", json_at(report, test_text("%s/ran_on", entry)),
                             json_at(report, test_text("%s/ran_as", entry)));
        cr_assert_lt(i, 100, "the report lacks %s", kernel);
    }
}

Test(hardware, the_kernels_that_ran_are_claimed_in_the_form_that_ran) {
    const char *report = output_of("smforge check " STORED " --device h100 --json");
    cr_expect_str_eq(run_of(report, "norm_vector_bf16"), "H200/cubin");
    cr_expect_str_eq(run_of(report, "attention_prefill_wgmma_bf16_d64_g2_192x128_w12"), "/");
    cr_expect_null(strstr(report, "\"ramp\""), "a user's kernel is listed");
    ASSERT_CONTAINS(output_of("smforge check " STORED " --device h100"), "kernels that a card has run");
}

Test(hardware, a_kernel_that_changed_under_its_name_is_not_claimed) {
    scratch_file("norm.yaml", "targets: sm_90\ndtype: bf16\nops: [{name: op, norm: {width: 64}}]\n");
    output_of("smforge build norm.yaml -o e");
    cr_expect_str_eq(run_of(output_of("smforge check e --device h100 --json"), "norm_vector_bf16"), "/");
    ASSERT_CONTAINS(output_of("smforge check e --device h100"), " 0 of 1");
}

Test(hardware, the_manual_has_the_same_table) {
    const char *page = read_text_file(SMF_SOURCE_DIR "/docs/verify.md");
    const char *row = strstr(page, "| Card | Code | Loaded as | Kernels |");
    cr_assert_not_null(row);
    row = strchr(strchr(row, '\n') + 1, '\n') + 1;
    for (const smf_hardware_run *run = smf_hardware_runs; run->card; run++, row = strchr(row, '\n') + 1) {
        const char *cells = test_text("| %s | sm_%d | %s | %zu |", run->card, (int)run->target,
                                      smf_code_form_name(run->via), run->count);
        cr_expect_eq(strncmp(row, cells, strlen(cells)), 0, "docs/verify.md lacks the row %s", cells);
    }
    cr_expect_eq(*row, '\n', "docs/verify.md has a row that the library lacks");
}
