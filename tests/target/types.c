#include "base/arithmetic.h"
#include "support/support.h"
#include "target/derive.h"
#include "target/fields.h"

static smf_error error;

Test(compute_capability, values_are_fixed_and_their_text_reads_back) {
    cr_assert(SMF_CC_NONE == 0 && SMF_CC_CURRENT == 1 && SMF_CC_SM75 == 75 && SMF_CC_SM120 == 120);
    cr_assert_eq(sizeof(smf_compute_capability), sizeof(int32_t));
    char text[16];
    smf_compute_capability read;
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        smf_compute_capability_format(smf_compute_capability_at(i), text, sizeof text);
        ASSERT_OK(smf_compute_capability_parse(text, &read, &error));
        cr_assert(smf_compute_capability_equal(read, smf_compute_capability_at(i)));
        cr_assert_not(smf_compute_capability_equal(read, smf_compute_capability_at(i + 1)));
    }
    cr_assert_eq(smf_compute_capability_format(SMF_CC_CURRENT, text, 4), strlen("current"));
    cr_assert_str_eq(text, "cur");
    ASSERT_OK(smf_compute_capability_parse("native", &read, &error));
    cr_assert_eq(read, SMF_CC_CURRENT);
}

Test(compute_capability, each_wrong_spelling_has_its_own_advice) {
    static const char *const cases[][2] = {
        {"kNONE", "no target was given"},
        {"sm_70", "older than the oldest target, sm_75"},
        {"sm_85", "the nearest is sm_86"},
        {"12", "ambiguous"},
        {"8.x", "as in sm_86"},
        {"8.60", "as in sm_86"},
        {"", "as in sm_86"},
        {"sm_99999999999999", "as in sm_86"},
    };
    smf_compute_capability cc = SMF_CC_SM80;
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        ASSERT_FAILS(smf_compute_capability_parse(cases[i][0], &cc, &error), SMF_ERROR_INPUT, cases[i][1]);
    cr_assert_eq(cc, SMF_CC_SM80);
}

Test(capabilities, the_default_is_the_cpu_profile) {
    smf_capabilities cpu = smf_capabilities_cpu(), by_default = smf_capabilities_default();
    cr_assert(smf_capabilities_equal(&cpu, &by_default));
    char text[512];
    smf_capabilities_format(&cpu, text, sizeof text);
    cr_assert_str_eq(text, "supports_fp16=false supports_bf16=false supports_fp8=false tensor_cores=false "
                           "peer_access=false unified_memory=true cluster_launch=false async_copy=false "
                           "max_threads_per_block=1024 max_shared_mem_per_block=49152 warp_size=1");
}

Test(capabilities, any_reduced_precision_is_mixed_precision) {
    cr_assert_not(smf_supports_mixed_precision(&(smf_capabilities){.tensor_cores = true}));
    cr_assert(smf_supports_mixed_precision(&(smf_capabilities){.supports_fp16 = true}));
    cr_assert(smf_supports_mixed_precision(&(smf_capabilities){.supports_bf16 = true}));
    cr_assert(smf_supports_mixed_precision(&(smf_capabilities){.supports_fp8 = true}));
}

Test(capabilities, tensor_cores_need_all_three_sizes_in_sixteens) {
    smf_capabilities with = {.tensor_cores = true}, without = {.supports_fp16 = true};
    cr_assert(smf_can_use_tensor_cores(&with, 16, 4096, 48));
    cr_assert(smf_can_use_tensor_cores(&with, 0, 0, 0));
    cr_assert_not(smf_can_use_tensor_cores(&with, 1, 16, 16));
    cr_assert_not(smf_can_use_tensor_cores(&with, 16, 24, 16));
    cr_assert_not(smf_can_use_tensor_cores(&with, 16, 16, 8));
    cr_assert_not(smf_can_use_tensor_cores(&without, 16, 16, 16));
}

Test(flags, all_eighteen_have_names_that_read_back) {
    cr_assert_eq(SMF_FLAG_COUNT, 18);
    smf_capability_flag read;
    for (int flag = 0; flag < SMF_FLAG_COUNT; flag++) {
        ASSERT_OK(smf_capability_flag_parse(smf_capability_flag_name(flag), &read, &error));
        cr_assert_eq((int)read, flag);
    }
    ASSERT_OK(smf_capability_flag_parse("multi_gpu", &read, &error));
    cr_assert_eq(read, SMF_FLAG_MULTI_GPU);
    ASSERT_FAILS(smf_capability_flag_parse("Flaot64", &read, &error), SMF_ERROR_INPUT, "mean 'Float64'");
    ASSERT_FAILS(smf_capability_flag_parse("x", &read, &error), SMF_ERROR_INPUT, "are Float64, Int64");
}

Test(flags, sets_tell_what_is_missing) {
    smf_capability_flags one = smf_capability_flags_with(0, SMF_FLAG_INT64);
    smf_capability_flags two = smf_capability_flags_with(one, SMF_FLAG_RAY_TRACING);
    cr_assert(smf_capability_flags_has(two, SMF_FLAG_INT64) &&
              !smf_capability_flags_has(two, SMF_FLAG_FLOAT16));
    cr_assert(smf_capability_flags_satisfies(two, one) && !smf_capability_flags_satisfies(one, two));
    cr_assert_eq(smf_capability_flags_with(one, 99), one);
    char text[64];
    smf_capability_flags_format(smf_capability_flags_missing(one, two), text, sizeof text);
    cr_assert_str_eq(text, "RayTracing");
    smf_capability_flags_format(0, text, sizeof text);
    cr_assert_str_eq(text, "none");
}

static const char *flags_lost(int major, int minor, smf_gpu_traits traits) {
    smf_device_properties gpu = {.compute_capability_major = major,
                                 .compute_capability_minor = minor,
                                 .warp_size = 32,
                                 .shared_memory_per_block_bytes = 49152};
    smf_gpu_derive(&gpu, &traits);
    char text[512];
    smf_capability_flags_format(~gpu.flags, text, sizeof text);
    return test_text("%s", text);
}

Test(flags, each_follows_from_the_table_or_the_driver) {
    smf_gpu_traits all = {
        .managed_memory = true, .unified_addressing = true, .cooperative_launch = true, .has_siblings = true};
    cr_assert_str_eq(flags_lost(12, 0, all), "none");
    cr_assert_str_eq(flags_lost(9, 0, all), "RayTracing");
    cr_assert_str_eq(flags_lost(7, 5, all), "SubgroupReduce");
    cr_assert_str_eq(flags_lost(5, 0, all), "SubgroupReduce, Float16, TensorCores, RayTracing");
    cr_assert_str_eq(flags_lost(12, 0, (smf_gpu_traits){0}),
                     "CooperativeGroups, IndirectCommands, PersistentKernels, UnifiedMemory, MultiGpu");
    all.has_watchdog = true;
    cr_assert_str_eq(flags_lost(12, 0, all), "PersistentKernels");
}

Test(properties, a_prohibited_device_is_unavailable) {
    smf_device_properties gpu = {.compute_capability_major = 8};
    smf_gpu_derive(&gpu, &(smf_gpu_traits){.is_prohibited = true});
    ASSERT_CONTAINS(gpu.unavailable_reason, "compute mode");
}

Test(properties, defaults_are_zero_and_unknown) {
    smf_device_properties device = smf_device_properties_default();
    char text[2048];
    smf_device_properties_format(&device, text, sizeof text);
    ASSERT_CONTAINS(text, "name=\"\" kind=unknown");
    for (const smf_device_field *field = smf_properties_fields; field->name; field++)
        cr_assert_eq(smf_device_field_number(field, &device), 0, "%s", field->name);
}

/* A member that the field table misses would show here as a run of bytes that equality ignores. */
Test(properties, equality_sees_every_member) {
    const smf_device_properties same = smf_device_properties_default();
    size_t ignored = 0;
    for (size_t byte = sizeof same.struct_size; byte < sizeof same; byte++) {
        smf_device_properties other = same;
        ((unsigned char *)&other)[byte] ^= 1;
        bool is_past_a_texts_end = false;
        for (const smf_device_field *field = smf_properties_fields; field->name; field++)
            is_past_a_texts_end |= field->type == SMF_DEVICE_FIELD_TEXT && byte > field->offset &&
                                   byte < field->offset + field->size;
        ignored += !is_past_a_texts_end && smf_device_properties_equal(&same, &other);
    }
    size_t padding = offsetof(smf_device_properties, total_memory_bytes) -
                     offsetof(smf_device_properties, shared_memory_per_block_bytes) - sizeof(uint32_t) +
                     offsetof(smf_device_properties, shared_memory_optin_bytes) -
                     offsetof(smf_device_properties, unavailable_reason) - sizeof same.unavailable_reason;
    cr_assert_eq(ignored, padding);
}

Test(properties, prefill_leaves_the_last_token_unless_it_is_bit_exact) {
    smf_device_properties exact = {.prefix_continuation_bit_exact = true}, inexact = {0};
    cr_assert_eq(smf_prefill_rows(&exact, 10), 10);
    cr_assert_eq(smf_prefill_rows(&inexact, 10), 9);
    cr_assert_eq(smf_prefill_rows(&inexact, 1), 0);
    cr_assert_eq(smf_prefill_rows(&inexact, 0), 0);
}
